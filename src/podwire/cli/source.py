"""The history that a debugging command reads: a recording, or the log on the bus."""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from podwire import times
from podwire.bus.base import Bus
from podwire.cli import live, terminal
from podwire.cli.options import Invocation
from podwire.errors import BadInput
from podwire.replay import recording
from podwire.replay.history import History
from podwire.replay.playback import Playback
from podwire.replay.recording import Seen
from podwire.schemas import log
from podwire.settings.model import Settings
from podwire.watcher.translator import Keyed


class Source:
    def __init__(
        self,
        invocation: Invocation,
        path: str | None,
        name: str | None,
        *,
        now: int | None = None,
        until: int | None = None,
    ) -> None:
        self.invocation, self.path, self.name, self.until = invocation, path, name, until
        self.wanted = invocation.run_filter(name, by_labels=not path)
        self.shows_progress = True
        self.dump_is_current = False  # Whether a dump, which has no clock, is judged as of now.
        self._now = now
        self._trimmed = False
        self._buffered: list[Seen | Keyed] | None = None

    @functools.cached_property
    def bus(self) -> Bus:
        return self.invocation.bus()

    def keep_for_a_second_reading(self) -> None:
        if self.path and not Path(recording.locate(self.path)).is_file():
            self._buffered = list(recording.read(self.path))

    def streams(
        self, settings: Settings, wanted: Callable[[str], bool] | None = None
    ) -> Iterator[Iterator[Keyed]]:
        """Each needs a step of its own. From the bus, only the wanted runs are read."""
        located = Path(recording.locate(self.path or "-"))
        size = located.stat().st_size if located.is_file() else None
        with live.progress("Replaying", size, shown=self.shows_progress) as advance:
            if self.path:
                yield self._from_file(self.path, settings, advance)
                return
            history = History(self.bus, advance)
            for records in history.partitions(wanted or self.wanted.wants, self.until):
                yield self._moved_on(records)
        self._trimmed = history.trimmed
        for cut in itertools.islice(history.cuts.values(), 10):
            terminal.note(str(cut))
        if len(history.cuts) > 10:
            terminal.note(f"and so for {len(history.cuts) - 10} more runs")

    def not_found(self, what: str = "run") -> BadInput:
        place = {None: None, "-": "standard input"}.get(self.path, self.path)
        where = f"in {place}" if place else f"on {self.bus.description}"
        cut = "; retention has removed the oldest records" if self._trimmed else ""
        return BadInput(f"no {what} {f'{self.name!r} ' if self.name else ''}{where}{cut}")

    def _from_file(
        self, path: str, settings: Settings, advance: Callable[[int], None]
    ) -> Iterator[Keyed]:
        playback = Playback(settings)
        items = recording.read(path, advance) if self._buffered is None else self._buffered
        for keyed in playback.records(items, self._now):
            if self.until is None or keyed[1].time < self.until:
                yield keyed
        if self.dump_is_current and self._now is None and not playback.has_own_clock:
            yield from playback.ticks(times.now())

    def _moved_on(self, records: Iterator[Keyed]) -> Iterator[Keyed]:
        watchers: dict[str, None] = {}
        for keyed in records:
            watchers[keyed[1].watcher] = None
            yield keyed
        if self._now is not None:
            yield from ((watcher, log.Tick(self._now, watcher)) for watcher in watchers)
