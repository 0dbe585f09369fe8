"""Memory, restart and the cost of an event in the largest cluster, and in wide runs."""

import contextlib
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks import load, peers, rig
from tests.processes import Process

_SAMPLE = 400  # Pods whose lives give the cost of an event.


def cluster(rounds: int, pods: int, consumers: list[str]) -> None:
    with rig.started() as bench:
        roles = {"watcher": bench.watcher()} | {n: bench.consumer(n) for n in consumers}
        rows, live = [], 0
        for size in (pods // 10, pods):
            # In slices, so that the watcher follows them as it would a growing cluster.
            while (more := min(size - live, 5000)) > 0:
                _cost(bench, roles, list(load.lives(load.pods(more), [load.RUNNING])), paced=False)
                live += more
            costs = [
                _cost(bench, roles, list(load.lives(load.pods(_SAMPLE)))) for _ in range(rounds)
            ]
            rows.append([f"{size:,} pods: µs an event", *_spreads(costs)])
            rows.append([f"{size:,} pods: peak MB", *(_peak(role) for role in roles.values())])
        rig.print_table(["", *roles], rows)
        rig.print_table(
            [f"at {pods:,} pods", "seconds", "peak MB"], _restarts(bench, roles, rounds)
        )


def wide_runs(rounds: int, consumers: list[str]) -> None:
    """All pods of a run are live at once. Both sizes have as many pods in all."""
    with rig.started() as bench:
        roles = {"watcher": bench.watcher()} | {n: bench.consumer(n) for n in consumers}
        steps, total = (load.RUNNING, load.ENDED), 10_000
        costs: dict[int, list[list[float]]] = {total // 10: [], total: []}
        for _ in range(rounds):
            for size, found in costs.items():
                changes = list(load.lives(load.pods(total, size), steps, total))
                found.append(_cost(bench, roles, changes, paced=False))
    rows = ([f"runs of {size:,} pods: µs an event", *_spreads(c)] for size, c in costs.items())
    rig.print_table(["", *roles], rows)


def slow_kafka() -> None:
    """The broker is frozen for 5 s at a time, and then answers for a moment."""
    rows = []
    with rig.started() as bench, ThreadPoolExecutor(1) as pool:
        watcher = bench.watcher()
        for _ in range(3):
            changes, began = list(load.lives(load.pods(1500))), time.monotonic()
            writing = pool.submit(bench.copies.play, load.paced(changes, 1000))
            while not writing.done():
                with bench.kafka.frozen():
                    time.sleep(5)
                time.sleep(0.1)
            writing.result()
            bench.await_published(len(changes))
            rows.append([f"{len(changes):,}", f"{time.monotonic() - began:.0f}", _peak(watcher)])
    rig.print_table(["events, all published", "seconds", "watcher's peak MB so far"], rows)


def _cost(
    bench: rig.Rig, roles: dict[str, Process], changes: list[load.Change], *, paced: bool = True
) -> list[float]:
    before = [rig.cpu(role.popen) for role in roles.values()]
    bench.copies.play(load.paced(changes, 500) if paced else changes)
    bench.await_published(len(changes))
    for name in list(roles)[1:]:
        bench.await_consumed(name)
    after = [rig.cpu(role.popen) for role in roles.values()]
    return [(b - a) / len(changes) * 1e6 for a, b in zip(before, after, strict=True)]


def _restarts(bench: rig.Rig, roles: dict[str, Process], rounds: int) -> Iterator[list[str]]:
    """Each is killed, and timed from its new start until it has dealt with one new pod."""

    def restart(name: str) -> float:
        roles[name].popen.kill()
        bench.copies.play(load.lives(load.pods(1), [load.RUNNING]))
        began = time.monotonic()
        is_watcher = name == "watcher"
        roles[name] = bench.start_watcher() if is_watcher else bench.start_consumer(name)
        bench.await_published(1)
        if not is_watcher:
            bench.await_consumed(name)
        return time.monotonic() - began

    def row(title: str, name: str, times: int) -> list[str]:
        return [title, rig.spread([restart(name) for _ in range(times)], 1), _peak(roles[name])]

    yield row("watcher, restart", "watcher", rounds)
    # A change of scope makes it list again, as expired history does. The new pod comes last.
    bench.site.configure(watcher={"all_pods": True})
    yield row("watcher, restart and relist", "watcher", 1)
    yield from (row(f"{name}, restart", name, 1) for name in list(roles)[1:])
    for role in roles.values():
        role.stop()
    began = time.monotonic()
    with contextlib.closing(peers.Peer(peers.GO_PROTOBUF, bench)) as peer:
        peer.await_word("ready")
        yield [f"{peers.GO_PROTOBUF}, start", f"{time.monotonic() - began:.1f}", _peak(peer)]


def _spreads(costs: list[list[float]]) -> list[str]:
    return [rig.spread(figures) for figures in zip(*costs, strict=True)]


def _peak(process: Process | peers.Peer) -> str:
    return f"{rig.peak_megabytes(process.popen):,.0f}"
