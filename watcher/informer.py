"""The list/watch state machine for one resource in one namespace.

It yields news and keeps no objects: the known table, which is stored, finds the differences.
"""

import logging
import random
import threading
import time
from collections.abc import Iterator
from typing import Any

from podwire.backoff import Backoff
from podwire.errors import PodwireError
from podwire.kube import objects
from podwire.kube.api import NETWORK_ERRORS, Api, ApiError
from podwire.kube.stream import WatchStream
from podwire.watcher import witness
from podwire.watcher.lists import Lists
from podwire.watcher.news import (
    Changed,
    Listed,
    ListEnded,
    ListStarted,
    News,
    Repeated,
    Watch,
    is_newer,
)

logger = logging.getLogger(__name__)

# Bookmarks come about once a minute, so a longer silence may be a dead connection.
SILENCE_SECONDS = 90
# The server sends what a new watch has missed at once, but nothing marks the end of it.
_SETTLE_SECONDS = 0.3
# Waking and committing cost more than dozens of events. So a busy watch is read on a beat that
# all informers share, unless so much arrives that the server's buffers could fill.
_BEAT_SECONDS = 0.1
_BUSY_LINES = 200
_RECHECK_SECONDS = 60
# After being held up for this long, a watch no longer knows that it is in step.
_STALL_SECONDS = 3
# An outage hits every watch, so the others leave it to the pods' to say, unless theirs lasts.
_QUIET_SECONDS = 30


class _HistoryLost(Exception):
    def __init__(self, reason: str, *, rewound: bool = False) -> None:
        self.start = ListStarted(reason, rewound)


class Informer:
    def __init__(
        self, api: Api, watch: Watch, start: str | ListStarted, stop: threading.Event
    ) -> None:
        """`start` is the resourceVersion to resume from, or why to list."""
        self.watch = watch
        self._in_step = False
        self.unavailable: ApiError | None = None
        self.problem = ""
        self.in_step_at: float | None = None
        self._api, self._stop = api, stop
        self._position = start
        self._is_fresh = False  # Its position has just come from a list.
        self._failing_since: float | None = None
        self._has_complained = False
        self._rechecks = Backoff(2, _RECHECK_SECONDS / 2, calm=4 * _RECHECK_SECONDS)
        self._recheck = threading.Event()
        self._event_type = objects.WatchEvent[watch.kind]  # type: ignore[name-defined]

    @property
    def in_step(self) -> bool:
        return self._in_step and time.monotonic() - (self.in_step_at or 0) < _STALL_SECONDS

    def recheck(self) -> None:
        """Try an unavailable resource again now."""
        self._recheck.set()

    def news(self) -> Iterator[News]:
        backoff = Backoff(longest=5)
        while not self._stop.is_set():
            try:
                if isinstance(self._position, ListStarted):
                    yield from self._list(self._position)
                else:
                    yield from self._follow(self._position)
            except _HistoryLost as lost:
                self._in_step = False
                self._position = lost.start
                self._stop.wait(backoff.next_delay())
            except (PodwireError, *NETWORK_ERRORS) as error:
                self._after_failure(error, backoff)

    def _after_failure(self, error: Exception, backoff: Backoff) -> None:
        self._in_step = self._is_fresh = False
        optional = self.watch.kind is not objects.Pod
        if isinstance(error, ApiError) and error.status in (403, 404) and optional:
            self.unavailable = error
            self._stop.wait(1)
            # A server that is starting refuses for a moment what it served before.
            was_served = isinstance(self._position, str)
            self._recheck.wait(self._rechecks.next_delay() if was_served else _RECHECK_SECONDS)
            self._recheck.clear()
            return
        self._complain(error)
        self._stop.wait(max(backoff.next_delay(), getattr(error, "retry_after", 0)))

    def _complain(self, error: Exception) -> None:
        now = time.monotonic()
        if not isinstance(error, ApiError) or self._failing_since is None:
            self._failing_since = now
        is_due = self.watch.kind is objects.Pod or now - self._failing_since > _QUIET_SECONDS
        if is_due and not self._has_complained and not self._stop.is_set():
            logger.warning("watching %s: %s; retrying", self.watch.name, error)
            self._has_complained = True
        self.problem = str(error)

    def _note_in_step(self, now: float) -> None:
        if self._has_complained:
            logger.info("the watch of %s has resumed", self.watch.name)
        self._in_step, self.in_step_at, self.problem = True, now, ""
        self._failing_since, self._has_complained = None, False

    def _list(self, start: ListStarted) -> Iterator[News]:
        newest = None
        for number, page in enumerate(self._lists.pages({})):
            if number == 0:
                self.unavailable = None
                yield start
            listed = Listed(self._lists.items(page))
            newest = listed.newest(newest)
            yield listed
        yield ListEnded(page.metadata.resource_version)
        self._position, self._is_fresh = page.metadata.resource_version, True
        self.watch.trail.witness = newest

    def _repeat(self, position: str) -> Iterator[News]:
        """Listing at the watch's own position skips no change, so it makes no gap."""
        self._in_step = False
        try:
            for page in self._lists.pages(witness.exactly(position)):
                is_last = not page.metadata.next_page
                self.watch.trail.must_repeat = not is_last
                yield Repeated(self._lists.items(page), is_last)
        except ApiError as error:
            # The watch can outlast compaction, so this waits for its next position.
            logger.debug("cannot list %s at %s: %s", self.watch.name, position, error)

    def _follow(self, position: str) -> Iterator[News]:
        is_fresh, self._is_fresh = self._is_fresh, False
        latest = position if is_fresh else self._lists.latest_version()
        if not is_fresh and self._lists.went_back(position, latest):
            raise _HistoryLost("the cluster went back to an earlier state", rewound=True)
        if self.watch.trail.must_repeat:
            yield from self._repeat(position)
        query = {
            **self.watch.query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": position,
            "timeoutSeconds": str(random.randint(120, 200)),
        }
        try:
            stream = self._api.watch(self._path, query, self.watch.headers(listing=False))
        except ApiError as error:
            raise _classified(error) from None
        self.unavailable = None
        try:
            yield from self._read(stream, position, latest)
        finally:
            stream.close()

    def _read(self, stream: WatchStream, position: str, latest: str) -> Iterator[News]:
        """Changes up to `latest` were made before the watch opened, however slowly they come."""
        opened_at = heard_at = unsure_at = read_at = time.monotonic()
        trail = self.watch.trail
        repeat_was_put_off = trail.must_repeat
        while not stream.ended and not self._stop.is_set():
            if trail.must_repeat and not repeat_was_put_off:
                return
            lines = stream.read(min(1, SILENCE_SECONDS) if self.in_step else _SETTLE_SECONDS)
            now = time.monotonic()
            if now - read_at > _STALL_SECONDS:
                unsure_at = now
            read_at = now
            in_step = stream.drained and (self.in_step or now - unsure_at >= _SETTLE_SECONDS)
            if not in_step and not stream.ended:
                self._in_step = False
            if lines:
                heard_at = now
                events, position, failure = self._decode_lines(lines, position)
                if events or position != self._position:  # An error alone vouches for no time.
                    yield Changed(events, position, in_step and not is_newer(latest, position))
                self._position = position
                if events:
                    last = events[-1]
                    trail.witness = witness.of(last.object, deleted=last.type == "DELETED")
                if failure:
                    raise failure
            elif now - heard_at > SILENCE_SECONDS:
                self._in_step = False
                return
            if in_step:
                self._note_in_step(now)
                if 0 < len(lines) < _BUSY_LINES:
                    time.sleep(-time.monotonic() % _BEAT_SECONDS)
        if heard_at == opened_at and time.monotonic() - opened_at < 1 and not self._stop.is_set():
            raise ConnectionError("the watch was closed as soon as it opened")

    def _decode_lines(
        self, lines: list[bytes], position: str
    ) -> tuple[list[objects.WatchEvent[Any]], str, Exception | None]:
        events: list[objects.WatchEvent[Any]] = []
        for line in lines:
            try:
                event = objects.decode(line, self._event_type)
            except ValueError:
                return events, position, _HistoryLost("the watch sent an unreadable event")
            if event.type == "ERROR":
                status = objects.loads(line)["object"]
                return events, position, _classified(ApiError(status.get("code", 500), status))
            position = event.object.metadata.resource_version or position
            if event.type != "BOOKMARK":
                events.append(event)
        return events, position, None

    @property
    def _lists(self) -> Lists:
        return Lists(self._api, self.watch)

    @property
    def _path(self) -> str:
        return self.watch.resource.path(self.watch.namespace)


def _classified(error: ApiError) -> Exception:
    if error.status == 410:
        return _HistoryLost("the watch history expired")
    if error.status == 504 and "too large resource version" in error.message.lower():
        return _HistoryLost("the API server's cache was behind")
    return error
