"""The list/watch state machine for one resource in one namespace.

It yields news and keeps no objects: the known table, which is stored, finds the differences.
"""

import logging
import random
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from podwire.backoff import Backoff
from podwire.errors import PodwireError, Unreachable
from podwire.kube import objects
from podwire.kube.api import NETWORK_ERRORS, Api, ApiError
from podwire.kube.resources import Resource
from podwire.kube.stream import WatchStream
from podwire.settings.profile import OwnerKind

logger = logging.getLogger(__name__)

PAGE_SIZE = 500
# Bookmarks come about once a minute, so a longer silence may be a dead connection.
SILENCE_SECONDS = 90
# The server sends what a new watch has missed at once, but nothing marks the end of it.
_SETTLE_SECONDS = 0.3
# Waking and committing cost more than dozens of events. So a busy watch is read on a beat that
# all informers share, unless so much arrives that the server's buffers could fill.
_BEAT_SECONDS = 0.1
_BUSY_LINES = 200
_RECHECK_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Watch:
    resource: Resource
    kind: type[objects.Resource]
    namespace: str = ""
    query: Mapping[str, str] = field(default_factory=dict)
    metadata_only: bool = False
    owner: OwnerKind | None = None

    @property
    def name(self) -> str:
        return f"{self.resource} in {self.namespace}" if self.namespace else str(self.resource)

    def headers(self, *, listing: bool) -> dict[str, str]:
        # A watch that asks for the list's kind is accepted, and then closed at its first event.
        kind = "PartialObjectMetadataList" if listing else "PartialObjectMetadata"
        accept = f"application/json;as={kind};g=meta.k8s.io;v=v1"
        return {"Accept": f"{accept},application/json"} if self.metadata_only else {}


@dataclass(frozen=True, slots=True)
class ListStarted:
    """`rewound` means that resourceVersions have gone back, as after a restore of etcd."""

    reason: str
    rewound: bool = False


@dataclass(frozen=True, slots=True)
class Listed:
    items: list[Any]


@dataclass(frozen=True, slots=True)
class ListEnded:
    resource_version: str


@dataclass(frozen=True, slots=True)
class Changed:
    """A bookmark gives one with no events."""

    events: list[objects.WatchEvent[Any]]
    resource_version: str
    in_step: bool


News = ListStarted | Listed | ListEnded | Changed


class _HistoryLost(Exception):
    def __init__(self, reason: str, *, rewound: bool = False) -> None:
        self.start = ListStarted(reason, rewound)


class Informer:
    def __init__(
        self, api: Api, watch: Watch, start: str | ListStarted, stop: threading.Event
    ) -> None:
        """`start` is the resourceVersion to resume from, or why to list."""
        self.watch = watch
        self.in_step = False
        self.unavailable: ApiError | None = None
        self.problem = ""
        self.in_step_at: float | None = None
        self._api, self._stop = api, stop
        self._position = start
        self._verified = False
        self._recheck = threading.Event()
        self._event_type = objects.WatchEvent[watch.kind]  # type: ignore[name-defined]

    def recheck(self) -> None:
        """Try an unavailable resource again now."""
        self._recheck.set()

    def news(self) -> Iterator[News]:
        backoff = Backoff()
        while not self._stop.is_set():
            try:
                if isinstance(self._position, ListStarted):
                    yield from self._list(self._position)
                else:
                    yield from self._follow(self._position)
            except _HistoryLost as lost:
                self.in_step = False
                self._position = lost.start
                self._stop.wait(backoff.next_delay())
            except (PodwireError, *NETWORK_ERRORS) as error:
                self._after_failure(error, backoff)

    def _after_failure(self, error: Exception, backoff: Backoff) -> None:
        self.in_step = self._verified = False
        optional = self.watch.kind is not objects.Pod
        if isinstance(error, ApiError) and error.status in (403, 404) and optional:
            self.unavailable = error
            self._stop.wait(1)
            self._recheck.wait(_RECHECK_SECONDS)
            self._recheck.clear()
            return
        if str(error) != self.problem and not self._stop.is_set():
            logger.warning("watching %s: %s; retrying", self.watch.name, error)
        self.problem = str(error)
        self._stop.wait(max(backoff.next_delay(), getattr(error, "retry_after", 0)))

    def _list(self, start: ListStarted) -> Iterator[News]:
        page = self._page(PAGE_SIZE)
        self.unavailable = None
        yield start
        while True:
            yield Listed(self._decode_items(page.items or []))
            if not page.metadata.next_page:
                break
            page = self._page(PAGE_SIZE, page.metadata.next_page)
        yield ListEnded(page.metadata.resource_version)
        self._position, self._verified = page.metadata.resource_version, True

    def _page(self, limit: int, token: str = "") -> objects.Page[msgspec.Raw]:
        # With no resourceVersion the list is current. A stale one would invent deletions.
        query = {**self.watch.query, "limit": str(limit), **({"continue": token} if token else {})}
        body = self._api.request(
            "GET", self._path, query=query, headers=self.watch.headers(listing=True)
        )
        try:
            return objects.decode(body, objects.Page[msgspec.Raw])
        except ValueError as error:
            raise Unreachable(f"the list is not readable: {error}") from error

    def _decode_items(self, items: list[msgspec.Raw]) -> list[Any]:
        decoded = []
        for item in items:
            try:
                decoded.append(objects.decode(item, self.watch.kind))
            except ValueError as error:
                logger.warning("listing %s: skipped an unreadable item: %s", self.watch.name, error)
        return decoded

    def _follow(self, position: str) -> Iterator[News]:
        if not self._verified:
            # A watch from the future is accepted and stays silent, so a list has to tell.
            if is_newer(position, self._page(1).metadata.resource_version):
                raise _HistoryLost("the cluster went back to an earlier state", rewound=True)
            self._verified = True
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
            yield from self._read(stream, position)
        finally:
            stream.close()

    def _read(self, stream: WatchStream, position: str) -> Iterator[News]:
        opened_at = heard_at = time.monotonic()
        while not stream.ended and not self._stop.is_set():
            lines = stream.read(min(5, SILENCE_SECONDS) if self.in_step else _SETTLE_SECONDS)
            now = time.monotonic()
            in_step = stream.drained and (self.in_step or now - opened_at >= _SETTLE_SECONDS)
            if not in_step and not stream.ended:
                self.in_step = False
            if lines:
                heard_at = now
                events, position, failure = self._decode_lines(lines, position)
                yield Changed(events, position, in_step)
                self._position = position
                if failure:
                    raise failure
            elif now - heard_at > SILENCE_SECONDS:
                self.in_step = self._verified = False
                return
            if in_step:
                self.in_step, self.in_step_at, self.problem = True, now, ""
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
    def _path(self) -> str:
        return self.watch.resource.path(self.watch.namespace)


def _classified(error: ApiError) -> Exception:
    if error.status == 410:
        return _HistoryLost("the watch history expired")
    if error.status == 504 and "too large resource version" in error.message.lower():
        return _HistoryLost("the API server's cache was behind")
    return error


def is_newer(version: str, other: str) -> bool:
    """False where either is no number: only since Kubernetes 1.35 must they be."""
    return version.isdecimal() and other.isdecimal() and int(version) > int(other)
