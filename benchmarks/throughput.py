"""CPU for each event: the watcher, its peers and the consumers, side by side on one stream."""

import contextlib
import functools
import math
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import chart, load, peers, rig
from benchmarks.rig import Rig

WATCHER = "podwire watcher"
_PODS = 400
_IDLE_SECONDS = 20

Costs = dict[str, float]  # Microseconds for each event, by process.


class _Race:
    def __init__(self, bench: Rig, stack: contextlib.ExitStack) -> None:
        self._rig = bench
        self._peers = {
            name: stack.enter_context(contextlib.closing(peers.Peer(name, bench)))
            for name in peers.NAMES
        }
        self._watchers = {WATCHER: bench.watcher().popen}
        self._consumers = {name: bench.consumer(name).popen for name in rig.CONSUMERS}
        for name, peer in self._peers.items():
            peer.await_word("ready")
            self._watchers[name] = peer.popen
        self.processes: dict[str, subprocess.Popen] = self._watchers | self._consumers
        self.rates: list[float] = []

    def through_the_api(self) -> Costs:
        return self._live(self._rig.writes, load.lives(load.pods(_PODS // 3)), 100)

    def through_etcd(self) -> Costs:
        return self._live(self._rig.copies, load.lives(load.pods(_PODS)), 500)

    def left_out(self) -> Costs:
        chosen, marker = load.pods(100), load.marker()
        self._rig.copies.play(load.lives([*chosen, marker], [load.RUNNING]))
        self._rig.copies.play([(marker, load.DELETED)])
        self._await_all(len(chosen) + 2, marker)
        changes = load.lives(chosen, [load.RELABELLED] * (_PODS * len(load.LIFE) // len(chosen)))
        return self._live(self._rig.copies, changes, 500)

    def backlog(self) -> Costs:
        """All are frozen while the events are written. Then each catches up alone."""
        marker = load.marker()
        changes = [*load.lives(load.pods(2 * _PODS)), *load.lives([marker])]
        for process in self._watchers.values():
            process.send_signal(signal.SIGSTOP)
        _play(self._rig.copies, changes, math.inf)
        before, after = self._cpu(), {}
        for name, process in self._watchers.items():
            process.send_signal(signal.SIGCONT)
            waiting = [name, *self._consumers] if name == WATCHER else [name]
            after.update(self._finish(len(changes), marker, one) for one in waiting)
        return _costs(before, after, len(changes))

    def stop_consumers(self) -> None:
        """With them, two cores could not keep up the rate."""
        for consumer in self._consumers.values():
            consumer.terminate()
        self._consumers, self.processes = {}, self._watchers

    def idle(self) -> dict[str, float]:
        before = self._cpu()
        time.sleep(_IDLE_SECONDS)
        return {name: (now - before[name]) / _IDLE_SECONDS for name, now in self._cpu().items()}

    def _live(self, writer: load.Writer, changes: Iterable[load.Change], rate: float) -> Costs:
        marker = load.marker()
        changes = [*changes, *load.lives([marker])]
        before, began = self._cpu(), time.monotonic()
        _play(writer, changes, rate)
        self.rates.append(len(changes) / (time.monotonic() - began))
        published = sum(step != load.RELABELLED for _, step in changes)
        return _costs(before, self._await_all(published, marker), len(changes))

    def _await_all(self, published: int, marker: load.Pod) -> dict[str, float]:
        """The CPU that each had used when it finished."""
        finish = functools.partial(self._finish, published, marker)
        with ThreadPoolExecutor(len(self._peers)) as pool:
            theirs = pool.map(finish, self._peers)
            return dict(map(finish, [WATCHER, *self._consumers])) | dict(theirs)

    def _finish(self, published: int, marker: load.Pod, name: str) -> tuple[str, float]:
        if name == WATCHER:
            self._rig.await_published(published)
        elif name in self._peers:
            self._peers[name].await_word(marker.name)
        else:
            self._rig.await_consumed(name)
        return name, rig.cpu(self.processes[name])

    def _cpu(self) -> dict[str, float]:
        return {name: rig.cpu(process) for name, process in self.processes.items()}


def _play(writer: load.Writer, changes: list[load.Change], rate: float) -> None:
    """The last two delete the marker, which must come after all the rest."""
    writer.play(load.paced(changes[:-2], rate))
    writer.play(changes[-2:])


def _costs(before: dict[str, float], after: dict[str, float], events: int) -> Costs:
    return {name: (after[name] - before[name]) / events * 1e6 for name in before}


def measure(rounds: int, chart_file: Path | None) -> None:
    with rig.started() as bench, contextlib.ExitStack() as stack:
        race = _Race(bench, stack)
        race.through_etcd()  # Warms up all of them, and the broker.
        columns = {"backlog": [race.backlog() for _ in range(rounds)]}
        names, idle = list(race.processes), race.idle()
        race.stop_consumers()
        for title, one_round in [
            ("{:.0f} a second", race.through_etcd),
            ("{:.0f} a second, by the API", race.through_the_api),
            ("left out, {:.0f} a second", race.left_out),
        ]:
            race.rates.clear()
            results = [one_round() for _ in range(rounds)]
            columns[title.format(statistics.median(race.rates))] = results
        print(f"CPU in µs for each event, of {bench.copies.mean_size / 1000:.1f} KB on average\n")
        _print(columns, names, idle)
    if chart_file:
        shown = {title: results for title, results in columns.items() if "left out" not in title}
        chart_file.write_text(chart.draw(shown, [WATCHER, *peers.NAMES]))


def _print(columns: dict[str, list[Costs]], names: list[str], idle: dict[str, float]) -> None:
    def cells(name: str, figure: Callable[[Costs], float], digits: int) -> list[str]:
        return [
            rig.spread([figure(costs) for costs in results], digits) if name in results[0] else ""
            for results in columns.values()
        ]

    rig.print_table(
        ["", *columns, "idle, of a core"],
        ([n, *cells(n, lambda costs, n=n: costs[n], 0), f"{idle[n]:.1%}"] for n in names),
    )
    rig.print_table(
        ["as a multiple of the watcher's", *columns],
        ([n, *cells(n, lambda costs, n=n: costs[n] / costs[WATCHER], 2)] for n in names[1:]),
    )
