"""Takes every broker away, again and again, from `up`, `web` and a subscriber under load.

It exits 1 if a process ends, if threads or file descriptors grow, or if a run does not end once.
"""

import argparse
import collections
import contextlib
import itertools
import random
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from tests import waiting
from tests.cluster import Cluster
from tests.processes import Process, Site
from tests.servers import ApiServer, Kafka
from tests.servers.kafka_cluster import KafkaCluster
from tests.servers.ports import LOOPBACK, lasting_ports

_SHORT_SECONDS = (0.5, 4)
_LONG_SECONDS = (17, 20)  # A consumer gives up sending its offsets after 15 s.
_RUNS_A_SECOND = 5
_RECOVERY_SECONDS = 180
# Above the first half's median, since connections come and go, and thread pools fill.
_SLACK = {"threads": 3, "descriptors": 6}
_SUBSCRIBER = """
import sys
from podwire.client import Client, WorkflowStatus
for run in Client(config=sys.argv[1]).subscribe(WorkflowStatus, group="outages"):
    if run.ended_by:
        print(run.run, flush=True)
"""


class LoneBroker(Kafka):
    """Its ports are ones that no other program is given while it is down."""

    def __init__(self):
        port, self._controller_port = lasting_ports(2)
        super().__init__(native=True, port=port)

    @property
    def brokers(self):
        return [self._broker]

    def _configure(self, bind_host):
        controller = f"{LOOPBACK}:{self._controller_port}"
        return super()._configure(bind_host) | {
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://{controller}",
            "controller.quorum.voters": f"1@{controller}",
        }


class Load(threading.Thread):
    def __init__(self, cluster):
        super().__init__(daemon=True)
        self.finished, self.stop = [], threading.Event()
        self._cluster = cluster

    def run(self):
        for number in itertools.count():
            if self.stop.wait(1 / _RUNS_A_SECOND):
                return
            self._cluster.finish(self._cluster.start_pod(name := f"run-{number}"), number % 2)
            self.finished.append(name)


def plan(count, seed):
    """One in five is a kill, and about one in six is long."""
    chance = random.Random(seed)
    outages = [
        (n % 5 == 0, chance.uniform(*(_LONG_SECONDS if n % 20 in (0, 7, 17) else _SHORT_SECONDS)))
        for n in range(count)
    ]
    chance.shuffle(outages)
    return outages


def take_away(brokers, is_kill, seconds):
    if is_kill:
        for broker in brokers:
            broker.kill()
        time.sleep(seconds)
        for broker in brokers:
            broker.start()
    else:
        with contextlib.ExitStack() as stack:
            for broker in brokers:
                stack.enter_context(broker.frozen())
            time.sleep(seconds)


def usage(processes):
    found = {}
    for name, process in processes.items():
        live = psutil.Process(process.popen.pid)
        found[name, "threads"], found[name, "descriptors"] = live.num_threads(), live.num_fds()
    return found


def run(site, kafka, load, processes, outages):
    """What went wrong."""

    def await_ending(name):
        def has_come():
            for role, process in processes.items():
                assert process.popen.poll() is None, f"{role} ended:\n{process.stderr[-3000:]}"
            return name in processes["subscriber"].stdout.split()

        waiting.until(has_come, _RECOVERY_SECONDS, lambda: processes["up"].stderr[-3000:])

    def await_a_new_run():
        count = len(load.finished)
        waiting.until(lambda: len(load.finished) > count)
        await_ending(load.finished[-1])

    await_a_new_run()
    time.sleep(5)
    samples = [before := usage(processes)]
    print(f"{'':30}", *(f"{name} {what}" for name, what in before), sep="  ")
    print(f"{'before':30}", *before.values(), sep="\t", flush=True)
    for number, (is_kill, seconds) in enumerate(outages, start=1):
        take_away(kafka.brokers, is_kill, seconds)
        back_at = time.monotonic()
        await_a_new_run()
        what = f"{number} {'kill' if is_kill else 'stop'} {seconds:.1f}s"
        what += f", resumed in {time.monotonic() - back_at:.0f}s"
        samples.append(usage(processes))
        print(f"{what:30}", *samples[-1].values(), sep="\t", flush=True)

    first_half = samples[: len(samples) // 2 + 1]

    def grown():
        early = {key: statistics.median(each[key] for each in first_half) for key in before}
        return [key for key, n in usage(processes).items() if n > early[key] + _SLACK[key[1]]]

    with contextlib.suppress(AssertionError):  # A producer that was left behind has yet to close.
        waiting.until(lambda: not grown(), 90)
    print(f"{'after':30}", *usage(processes).values(), sep="\t")
    faults = [f"{name} has more {what} than before" for name, what in grown()]
    load.stop.set()
    load.join()
    for name in load.finished[-20:]:
        await_ending(name)
    endings = collections.Counter(name for name, *_ in site.endings())
    heard = set(processes["subscriber"].stdout.split())
    faults += [
        f"{name} ended {endings[name]} times" for name in load.finished if endings[name] != 1
    ]
    faults += [f"the subscriber missed {name}" for name in load.finished if name not in heard]
    given_up = processes["up"].stderr.count("offsets were not taken")
    print(f"{len(outages)} outages, {len(load.finished)} runs, {given_up} commits given up")
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outages", type=int, default=50)
    parser.add_argument("--brokers", type=int, choices=(1, 3), default=1)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="podwire-")))
        kafka = stack.enter_context(KafkaCluster() if options.brokers == 3 else LoneBroker())
        cluster = Cluster(stack.enter_context(ApiServer()), "default")
        site = stack.enter_context(contextlib.closing(Site(directory)))
        site.configure(bus={"brokers": kafka.bootstrap})
        command = [sys.executable, "-c", _SUBSCRIBER, directory / "settings.yaml"]
        processes = {
            "up": site.start("up", *cluster.flags),
            "web": site.start("web", "--listen", f"{LOOPBACK}:0"),
            "subscriber": Process(command, directory / "subscriber"),
        }
        stack.callback(processes["subscriber"].popen.kill)
        (load := Load(cluster)).start()
        stack.callback(load.stop.set)
        faults = run(site, kafka, load, processes, plan(options.outages, options.seed))
    print(*faults or ["nothing found"], sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
