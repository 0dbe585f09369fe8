"""From an API write to its record on workflow-status, read-committed, at 500 changes a second.

The timed writes go through the API, and each changes its run's phase. The rest of the changes
are copies, since a small machine's API server cannot take 500 writes a second.
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import load, rig
from podwire import queries
from podwire.schemas import topics

_RATE, _TIMED_RATE, _SECONDS = 500, 50, 12
_STEPS = (load.CREATED, load.RUNNING, load.ENDED)


def measure(rounds: int) -> None:
    with rig.started() as bench:
        bench.watcher()
        bench.consumer("status")
        with queries.Follower(bench.site.bus, topics.WORKFLOW_STATUS, queries.RunFilter()) as runs:
            _one_round(bench, runs, _SECONDS)  # Warms up the broker.
            results = [_one_round(bench, runs, _SECONDS) for _ in range(rounds)]
    head = ["changes a second", "median, ms", "p99, ms", "worst, ms"]
    rig.print_table(head, [[rig.spread(figures) for figures in zip(*results, strict=True)]])


def _one_round(bench: rig.Rig, runs: queries.Follower, seconds: int) -> tuple[float, ...]:
    timed = list(load.lives(load.pods(_TIMED_RATE * seconds // len(_STEPS)), _STEPS, _TIMED_RATE))
    rest = list(load.lives(load.pods((_RATE - _TIMED_RATE) * seconds // len(load.LIFE))))
    sent_at: dict[tuple[str, str], float] = {}

    def stamped():
        for pod, step in load.paced(timed, _TIMED_RATE):
            ending = "Failed" if pod.fails else "Succeeded"
            phase = {load.CREATED: "Pending", load.RUNNING: "Running", load.ENDED: ending}[step]
            sent_at[pod.run, phase] = time.monotonic()
            yield pod, step

    began, took = time.monotonic(), []
    with ThreadPoolExecutor(2) as pool:
        writers = [
            pool.submit(bench.writes.play, stamped()),
            pool.submit(bench.copies.play, load.paced(rest, _RATE - _TIMED_RATE)),
        ]
        while len(took) < len(timed):
            if time.monotonic() - began > 10 * seconds:
                raise RuntimeError(f"only {len(took)} of {len(timed)} changes came through")
            for _, run in runs.poll():
                if sent := sent_at.pop((run.run, run.phase), None):
                    took.append((time.monotonic() - sent) * 1000)
        for writer in writers:
            writer.result()
    rate = (len(timed) + len(rest)) / (time.monotonic() - began)
    return rate, statistics.median(took), statistics.quantiles(took, n=100)[-1], max(took)
