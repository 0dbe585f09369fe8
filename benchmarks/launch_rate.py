"""How fast the launcher starts an array, beside a bare loop of the same creates.

python -m benchmarks.launch_rate [--pods 5000] [--workers 8] [--rounds 3]

Each measurement has an API server of its own. The watcher and the launcher are running in both, as
they would be, and the time runs from the first request until the last pod exists.
"""

import argparse
import concurrent.futures
import contextlib
import statistics
import tempfile
import time
from pathlib import Path

import msgspec

from podwire.kube import resources
from podwire.kube.api import Api
from podwire.podruns import pods
from podwire.schemas import podrun
from tests import waiting
from tests.cluster import Cluster
from tests.consumers.launcher import live
from tests.consumers.launcher.runs import manifest, stage
from tests.processes import Site
from tests.servers import ApiServer


def bare_loop(runs: live.Runs, site: Site, size: int, workers: int) -> None:
    """Its pods are the launcher's own, less the labels by which podwire would follow them."""
    run = msgspec.convert(manifest("array", stage(array={"size": size})), podrun.PodRun)
    run.metadata.namespace, run.metadata.uid = "default", "0" * 36
    builder = pods.Builder(run, run.spec.stages[0], site.settings)
    api = Api(str(runs.cluster.server.kubeconfig))

    def create(index: int) -> None:
        pod = builder.pod(index, 1)
        labels = {f"not-{key}": value for key, value in pod["metadata"]["labels"].items()}
        pod["metadata"]["labels"] = labels
        api.request("POST", resources.PODS.path("default"), body=pod)

    with concurrent.futures.ThreadPoolExecutor(workers) as pool:
        list(pool.map(create, range(size)))


def launcher(runs: live.Runs, site: Site, size: int, workers: int) -> None:
    runs.submit(stage(array={"size": size}), name="array")
    while runs.request("GET", runs.path("array")).get("status", {}).get("active") != size:
        time.sleep(0.1)


def pods_a_second(launch, size: int, workers: int) -> float:
    with (
        ApiServer() as server,
        tempfile.TemporaryDirectory() as directory,
        contextlib.closing(Site(Path(directory))) as site,
    ):
        runs = live.Runs(Cluster(server, "default"))
        live.install(runs.cluster)
        site.configure(
            watcher={"tick": "3s"}, launcher={"workers": workers, "writes_per_second": 100_000}
        )
        site.start("watcher", *runs.cluster.flags)
        site.start("consumer", "launcher", *runs.cluster.flags)
        runs.submit(name="warm-up")
        waiting.until(runs.pods)
        began = time.monotonic()
        launch(runs, site, size, workers)
        seconds = time.monotonic() - began
        assert len(runs.pods()) == size + 1
        return size / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for flag, default in (("--pods", 5000), ("--workers", 8), ("--rounds", 3)):
        parser.add_argument(flag, type=int, default=default)
    options = parser.parse_args()
    rates: dict[str, list[float]] = {"bare_loop": [], "launcher": []}
    for _ in range(options.rounds):
        for launch in (bare_loop, launcher):
            rates[launch.__name__].append(pods_a_second(launch, options.pods, options.workers))
    for name, found in rates.items():
        spread = f"{min(found):.0f} to {max(found):.0f}"
        print(f"{name}: {statistics.median(found):.0f} pods a second ({spread})")
    ratio = statistics.median(rates["launcher"]) / statistics.median(rates["bare_loop"])
    print(f"the launcher's share: {ratio:.0%}")


if __name__ == "__main__":
    main()
