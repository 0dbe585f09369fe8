"""Follows live PodRuns to their ends. It needs the API server alone, and no bus."""

import threading
import time
from collections.abc import Iterator, Sequence

import msgspec

from podwire.backoff import Backoff
from podwire.errors import TimedOut, Unreachable
from podwire.kube.api import NETWORK_ERRORS, Api, ApiError
from podwire.kube.resources import POD_RUNS
from podwire.kube.stream import WatchStream
from podwire.podruns import submitting
from podwire.schemas.podrun import PodRun

_TURN_SECONDS = 0.2
_WATCH_SECONDS = 300
# Long enough for an API server to restart.
_PATIENCE_SECONDS = 120


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


def follow(
    api: Api, runs: Sequence[PodRun], timeout: float | None, stop: threading.Event | None = None
) -> Iterator[list[tuple[PodRun, bool]]]:
    """Several times a second, the runs that changed, each with whether that is its last change.

    A run that is deleted before it ends comes last as it was, with the reason `Deleted`.
    """
    started = time.monotonic()
    namespaces = dict.fromkeys(run.metadata.namespace for run in runs)
    watches = [
        _Watch(api, namespace, [run for run in runs if run.metadata.namespace == namespace])
        for namespace in namespaces
    ]
    try:
        while (busy := [watch for watch in watches if watch.pending]) and not (
            stop and stop.is_set()
        ):
            if timeout is not None and time.monotonic() - started >= timeout:
                run = next(iter(busy[0].pending.values()))
                phase = f"is still {run.status.phase}" if run.status.phase else "has not started"
                raise TimedOut(f"{run.metadata.name} {phase} after {timeout:g}s; it was left as is")
            yield [change for watch in busy for change in watch.poll(_TURN_SECONDS / len(busy))]
    finally:
        for watch in watches:
            watch.close()


class _Watch:
    """One namespace's. It starts from the first run's creation, so it sees even a brief life."""

    def __init__(self, api: Api, namespace: str, runs: list[PodRun]) -> None:
        self.pending = {run.metadata.uid: run for run in runs}
        self._api, self._namespace = api, namespace
        self._version = runs[0].metadata.resource_version
        self._only = (
            {"fieldSelector": f"metadata.name={runs[0].metadata.name}"} if len(runs) == 1 else {}
        )
        self._stream: WatchStream | None = None
        self._backoff = Backoff(longest=5)
        self._opened_at = self._retry_at = self._worked_at = time.monotonic()

    def poll(self, seconds: float) -> Iterator[tuple[PodRun, bool]]:
        if time.monotonic() < self._retry_at:
            time.sleep(seconds)
            return
        try:
            yield from self._read(seconds)
        except (Unreachable, *NETWORK_ERRORS) as error:
            self._start_again()
            if isinstance(error, ApiError) and error.status in (401, 403):
                raise
            if time.monotonic() - self._worked_at > _PATIENCE_SECONDS:
                raise Unreachable(f"lost sight of the run, which goes on: {error}") from error

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None

    def _start_again(self) -> None:
        self.close()
        self._retry_at = time.monotonic() + self._backoff.next_delay()

    def _read(self, seconds: float) -> Iterator[tuple[PodRun, bool]]:
        if self._stream is None:
            query = {"watch": "1", "timeoutSeconds": str(_WATCH_SECONDS), **self._only}
            query |= {"resourceVersion": self._version} if self._version else {}
            self._stream = self._api.watch(POD_RUNS.path(self._namespace), query)
            self._opened_at = time.monotonic()
            if not self._version:
                yield from self._vanished()
        for line in self._stream.read(seconds):
            try:
                event = msgspec.json.decode(line, type=_Event)
            except msgspec.DecodeError as error:
                raise ConnectionError("the watch stream is damaged") from error
            if event.type == "ERROR":  # History has expired, so go on from how things are now.
                self._version = ""
                raise ConnectionError("the API server ended the watch with an error")
            run = submitting.decode(self._api, event.object)
            # The objects that open a watch with no version come in no order.
            self._version = self._version and run.metadata.resource_version
            if run.metadata.uid in self.pending:
                yield self._changed(run, is_gone=event.type == "DELETED")
        self._worked_at = time.monotonic()
        # A connection that has died in silence outlives the server's timeout.
        if self._stream.ended or self._worked_at - self._opened_at > _WATCH_SECONDS + 10:
            self._start_again()

    def _vanished(self) -> Iterator[tuple[PodRun, bool]]:
        for uid, run in list(self.pending.items()):
            live = self._api.get(POD_RUNS, self._namespace, run.metadata.name)
            if live is None or submitting.decode(self._api, live).metadata.uid != uid:
                yield self._changed(run, is_gone=True)

    def _changed(self, run: PodRun, *, is_gone: bool) -> tuple[PodRun, bool]:
        self.pending[run.metadata.uid] = run
        if is_gone and not submitting.has_ended(run):
            run.status.phase, run.status.reason = "Cancelled", "Deleted"
            run.status.message = "the PodRun was deleted before it was seen to end"
        if is_last := is_gone or submitting.has_ended(run):
            del self.pending[run.metadata.uid]
        return run, is_last
