"""Runs each informer on its own thread, merges their deltas, and tells whether all have synced.

A tick needs every watch to have synced. If a watch keeps failing, and is not the pod watch, it is
set aside: ticks go on without it, and name its kind so that only that kind's runs wait.
"""

import contextlib
import logging
import queue
import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

from podwire.engines.claims import NamedOwner
from podwire.kube import objects, resources
from podwire.kube.api import Api
from podwire.kube.deltas import Delta, ListStarted
from podwire.schemas import log
from podwire.watcher.informers import served
from podwire.watcher.informers.informer import REFUSED_SECONDS, SYNC_SECONDS, Informer, Synced
from podwire.watcher.informers.stalls import Stalls
from podwire.watcher.informers.watch import Watch
from podwire.watcher.store import group_kind

logger = logging.getLogger(__name__)

# A full queue blocks the informers, which is how a slow bus pushes back.
_QUEUE_SIZE = 8
_GATE_SECONDS = 30  # How long the first list of pods waits for the other kinds.
_SET_ASIDE_SECONDS = 5
_SAME_RESTORE_SECONDS = 60  # A watch that listed this recently is not relisted for a restore.
_BEHIND_SECONDS = 30
# When a run ends, a working watch of pods delivers some event within this window.
_BEFORE_AN_END_SECONDS, _AFTER_AN_END_SECONDS = 0.5, 1.5
_GATHER_SECONDS = 0.003  # Informers read at the same moments, so wait this long for the rest.


class Batch(NamedTuple):
    """Deltas, and how far each watch has synced once they are applied."""

    deltas: list[tuple[Watch, Delta]]
    synced: dict[Informer, Synced]
    has_synced: bool  # Every watch that is not set aside.
    is_late: bool  # The deltas may be old, since the main loop is or was stalled.
    unsynced: set[str]  # The kinds of owner that are set aside.


class Informers:
    def __init__(
        self, api: Api, starts: Iterable[tuple[Watch, str | ListStarted]], stop: threading.Event
    ) -> None:
        # Each delta comes with the time at which it was ready.
        self._queue: queue.Queue[tuple[Watch, Delta, float] | Exception] = queue.Queue(_QUEUE_SIZE)
        self._informers = [Informer(api, watch, start, stop) for watch, start in starts]
        self._stop = stop
        self._reported: set[str] = set()
        self._set_aside: set[Informer] = set()
        self._silent_since: dict[Informer, float] = {}  # See `expect_pod_changes`.
        self._started_at = self._taken_at = time.monotonic()
        self.stalls = Stalls()
        for informer in self._informers:
            threading.Thread(target=self._run, args=[api, informer], daemon=True).start()
        arguments = [api, self._informers, stop]
        threading.Thread(target=served.poll_for_new_kinds, args=arguments, daemon=True).start()

    def ages(self) -> dict[str, float]:
        """For each resource, how long ago the slowest of its watches last synced."""
        ages: dict[str, float] = {}
        for informer in self._informers:
            if not informer.unavailable:
                resource = str(informer.watch.resource)
                ages[resource] = max(ages.get(resource, 0), self._age(informer))
        return ages

    def set_aside(self) -> set[str]:
        return {str(informer.watch.resource) for informer in self._set_aside}

    def left_out(self) -> list[Watch]:
        """The watches that are forbidden, or whose kind the cluster lacks."""
        return [informer.watch for informer in self._informers if informer.unavailable]

    def problems(self) -> list[str]:
        """The reasons why no tick can be published, for the readiness probe."""
        found = []
        for informer in self._informers:
            name = informer.watch.name
            if informer.unavailable or informer in self._set_aside:
                continue
            if informer.problem:
                found.append(f"watching {name}: {informer.problem}")
            elif informer.synced == Synced():
                found.append(f"catching up with {name}")
            elif (age := self._age(informer)) > _BEHIND_SECONDS:
                found.append(f"the watch of {name} has been behind for {age:.0f}s")
        return found

    def take(self, timeout: float) -> Batch:
        """Take all that is queued. Pods come last, since the other kinds explain their changes."""
        items = []
        with contextlib.suppress(queue.Empty):
            items.append(self._queue.get(timeout=timeout))
            time.sleep(_GATHER_SECONDS)
        # Read this before emptying the queue, so that it covers only deltas in this batch.
        synced = {informer: informer.synced for informer in self._informers}
        items += [self._queue.get() for _ in range(self._queue.qsize())]
        deltas, oldest = [], self._taken_at
        for item in items:
            if isinstance(item, Exception):
                raise item
            watch, delta, ready_at = item
            if isinstance(delta, ListStarted) and delta.rewound:
                self._relist_the_rest(delta)
            deltas.append((watch, delta))
            oldest = min(oldest, ready_at)
        deltas.sort(key=lambda item: item[0].kind is objects.Pod)
        now = time.monotonic()
        self._record_stalls(now)
        behind = [one for one in synced if now - synced[one].at > SYNC_SECONDS]
        self._update_set_aside(behind)
        unsynced = {
            group_kind(one.watch.owner)
            for one in behind
            if one.watch.owner and (one in self._set_aside or self._is_briefly_refused(one))
        }
        # Events are optional, so verdicts wait for them only in the first seconds of a failure.
        if any(one.watch.kind is objects.Event and self.has_just_failed(one) for one in behind):
            unsynced.add(log.EVENT_KIND)
        has_synced = not self._reopen_silent(synced) and not any(map(self._is_awaited, behind))
        return Batch(deltas, synced, has_synced, now - oldest > SYNC_SECONDS, unsynced)

    def close(self) -> None:
        """Set `stop`, and empty the queue so that informers that are blocked on it can exit."""
        self._stop.set()
        with contextlib.suppress(Exception):
            while self.take(0.02).deltas:
                pass

    def expect_pod_changes(self, namespace: str) -> None:
        """Call it when a run ends. If the pod watch then stays silent, it is reopened."""
        now = time.monotonic()
        of_pods = [one for one in self._informers if one.watch.kind is objects.Pod]
        for informer in [one for one in of_pods if one.watch.namespace == namespace] or of_pods:
            if informer.answered_at < now - _BEFORE_AN_END_SECONDS:
                self._silent_since.setdefault(informer, now)

    def informer_of(self, owner: NamedOwner) -> Informer | None:
        """The informer that watches this owner, or None if its kind was never available."""
        resource = resources.Resource(owner.kind.api_version, owner.kind.plural)
        for informer in self._informers:
            watch = informer.watch
            if watch.resource == resource and watch.namespace in ("", owner.namespace):
                if informer.unavailable:
                    informer.recheck()
                return informer if informer.was_served or not informer.unavailable else None
        if self._first_report(f"namespace {owner.namespace}"):
            logger.warning(
                "pods name owners in the namespace %r, which is not watched, so their runs "
                "end only by going quiet; add it to watcher.owner_namespaces",
                owner.namespace,
            )
        return None

    def has_just_failed(self, informer: Informer) -> bool:
        """For a watch that is behind. A stall of the bus or the whole API server does not count."""
        if informer.unavailable and not informer.was_served:
            return False
        since = informer.failing_since or max(informer.synced.at, self._started_at)
        return self.stalls.seconds_since(since) < REFUSED_SECONDS

    def report_left_out(self) -> None:
        """Log, once each, the kinds that are absent or forbidden."""
        for status, why in ((404, "the cluster has no"), (403, "RBAC forbids watching")):
            names = [
                informer.watch.name if status == 403 else str(informer.watch.resource)
                for informer in self._informers
                if (error := informer.unavailable) and error.status == status
                if not self._is_briefly_refused(informer) or self._is_stuck(informer)
            ]
            if new := [name for name in names if self._first_report(f"{status} {name}")]:
                level = logging.WARNING if status == 403 else logging.INFO
                logger.log(level, "%s %s; going on without", why, ", ".join(new))

    def _record_stalls(self, now: float) -> None:
        """A stall is the time past `SYNC_SECONDS` between batches, or a failure of a pod watch."""
        self.stalls.add(self._taken_at + SYNC_SECONDS, now)
        self._taken_at = now
        for informer in self._informers:
            if informer.problem and informer.watch.kind is objects.Pod:
                self.stalls.add(informer.failing_since or now, now)

    def _reopen_silent(self, synced: dict[Informer, Synced]) -> bool:
        """Reopen watches that missed an expected change. True while ticks must wait for one."""
        must_wait = False
        for informer, since in list(self._silent_since.items()):
            due = since + _AFTER_AN_END_SECONDS
            if informer.answered_at > since or synced[informer].opened_at > due:
                del self._silent_since[informer]
            elif time.monotonic() > due:
                informer.reconnect(due)
                must_wait = True
        return must_wait

    def _is_awaited(self, informer: Informer) -> bool:
        # Nodes only add detail to a failure, so trouble with them holds up no tick.
        is_left_out = informer.watch.metadata_only or informer.unavailable
        return not is_left_out and informer not in self._set_aside

    def _is_stuck(self, informer: Informer) -> bool:
        """Whether it fails or hangs. A slow list or a backlog does not count."""
        since = informer.failing_since or max(informer.answered_at, informer.synced.at)
        is_long = self.stalls.seconds_since(since) > _SET_ASIDE_SECONDS
        return is_long and informer.watch.kind is not objects.Pod

    def _is_briefly_refused(self, informer: Informer) -> bool:
        return informer.unavailable is not None and self.has_just_failed(informer)

    def _update_set_aside(self, behind: list[Informer]) -> None:
        before = self._set_aside
        self._set_aside = {
            one for one in behind if not one.unavailable and (one in before or self._is_stuck(one))
        }
        for informer in self._set_aside - before:
            logger.warning(
                "setting aside %s: %s; retrying, %s",
                informer.watch.name,
                informer.problem or "the API server does not answer",
                "while only its own runs wait" if informer.watch.owner else "and going on without",
            )
        for informer in before.difference(behind):
            logger.info("the watch of %s has resumed", informer.watch.name)

    def _relist_the_rest(self, start: ListStarted) -> None:
        """A restore of etcd affects every resource, but a quiet watch may not detect it."""
        for informer in self._informers:
            is_recent = time.monotonic() - informer.listed_at < _SAME_RESTORE_SECONDS
            if informer.was_served and not is_recent:
                informer.relist(ListStarted(start.reason))

    def _age(self, informer: Informer) -> float:
        return time.monotonic() - max(informer.synced.at, self._started_at)

    def _first_report(self, subject: str) -> bool:
        is_new = subject not in self._reported and len(self._reported) < 10_000
        if is_new:
            self._reported.add(subject)
        return is_new

    def _run(self, api: Api, informer: Informer) -> None:
        if informer.watch.kind is objects.Pod:
            self._wait_for_the_rest()
        try:
            if informer.watch.api_versions:
                served.point_at_served_versions(api, [informer])
            for delta in informer.deltas():
                self._queue.put((informer.watch, delta, time.monotonic()))
        except Exception as error:  # Raised in the main loop, so that the process exits.
            self._queue.put(error)

    def _wait_for_the_rest(self) -> None:
        """Delay pods until the other kinds have synced, so that their owners are known."""
        rest = [other for other in self._informers if other.watch.kind is not objects.Pod]
        deadline = time.monotonic() + _GATE_SECONDS
        while time.monotonic() < deadline:
            if not any(self._is_awaited(other) and not other.has_synced for other in rest):
                return
            time.sleep(0.05)
