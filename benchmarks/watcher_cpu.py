"""CPU for each event: podwire's watcher onto Kafka, beside the official client's Watch.

Both follow one stream from a real API server, at the rate that the server sustains. CPU is each
process's user and system time, on all threads. Run it with `make bench`.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.load import Load
from podwire import queries
from podwire.kube import resources
from podwire.kube.api import Api
from podwire.schemas import log, topics
from tests.processes import Site
from tests.servers import ApiServer, Kafka


def cpu_seconds(process: subprocess.Popen) -> float:
    spent = psutil.Process(process.pid).cpu_times()
    return spent.user + spent.system


def one_round(server: ApiServer, kafka: Kafka, pods: int) -> tuple[float, float]:
    created = server.request("POST", "/api/v1/namespaces", {"metadata": {"generateName": "load-"}})
    namespace, kubeconfig = created["metadata"]["name"], str(server.kubeconfig)
    api = Api(kubeconfig)
    load = Load(api, namespace)
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        site = stack.enter_context(contextlib.closing(Site(directory)))
        site.configure(bus={"brokers": kafka.bootstrap, "partitions": 6}, watcher={"tick": "3s"})
        watcher = site.start("watcher", "--kubeconfig", kubeconfig, "-n", namespace)
        command = [sys.executable, "-m", "benchmarks.official_watch", kubeconfig, namespace]
        peer = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(peer.kill)
        peer.stdout.readline()
        site.until(lambda: "watching" in watcher.stderr)

        before, began = [cpu_seconds(watcher.popen), cpu_seconds(peer)], time.monotonic()
        load.run(pods)
        load.one_life("last")
        took = time.monotonic() - began
        peer.stdout.readline()
        theirs = cpu_seconds(peer) - before[1]
        published = published_changes(site)
        ours = cpu_seconds(watcher.popen) - before[0]
    events, size = stream_of_one_pod(api, load, namespace)
    events *= pods + 1
    # Ours is divided by the events that it published, though it also paid for the rest.
    ours, theirs = ours / published * 1e6, theirs / events * 1e6
    print(
        f"{events} events of {size / 1000:.1f} KB at {events / took:.0f}/s, {published} published: "
        f"podwire {ours:.0f} µs, official Watch {theirs:.0f} µs",
        flush=True,
    )
    return ours, theirs


def published_changes(site: Site) -> int:
    count, has_the_last = 0, False
    with queries.Follower(site.bus, topics.POD_EVENTS, queries.RunFilter()) as follower:
        while not (has_the_last and follower.caught_up):
            for _, record in follower.poll():
                if isinstance(record, log.PodChange):
                    count += 1
                    has_the_last |= (record.pod.name, record.change) == ("last", "deleted")
    return count


def stream_of_one_pod(api: Api, load: Load, namespace: str) -> tuple[int, float]:
    """How many events a pod's life gives, and their mean size."""
    path = resources.PODS.path(namespace)
    version = json.loads(api.request("GET", path))["metadata"]["resourceVersion"]
    lines: list[bytes] = []
    with contextlib.closing(
        api.watch(path, {"watch": "true", "resourceVersion": version})
    ) as watch:
        load.one_life("sample")
        while not (lines and lines[-1].startswith(b'{"type":"DELETED"')):
            lines += watch.read(1)
    return len(lines), statistics.mean(map(len, lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=1500)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with ApiServer() as server, Kafka() as kafka:
        rounds = [one_round(server, kafka, arguments.pods) for _ in range(arguments.rounds)]
    ours, theirs = (statistics.median(figures) for figures in zip(*rounds, strict=True))
    print(f"median: podwire {ours:.0f} µs, official Watch {theirs:.0f} µs: 1/{theirs / ours:.1f}")


if __name__ == "__main__":
    main()
