"""Reads a pod's owner in the background when the owner's watch may be behind.

Watches of different kinds have no common order, and a dead connection looks like a quiet one. So
the owner is read when a new pod names an unknown owner, and when a pod is stopped while its owner
is not stopping. The tracker's held verdicts do not replace this: they wait for a tick, and only a
read can show that a silent watch is behind and must hold that tick back.

The result of a read is not logged ahead of the watch. It gives the resourceVersion that the watch
must reach, or shows that the owner is missing. Only a new pod's own run waits for it.
"""

import dataclasses
import logging
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from podwire import rules, times
from podwire.backoff import Backoff
from podwire.engines.claims import NamedOwner
from podwire.kube import objects, resources
from podwire.kube.api import Api, ApiError
from podwire.kube.deltas import is_newer
from podwire.schemas import log
from podwire.watcher.buffering.deletion_checks import DeletionChecks
from podwire.watcher.buffering.waiting import WaitingRecords
from podwire.watcher.handlers.base import Keyed
from podwire.watcher.handlers.owners import OwnerHandler
from podwire.watcher.handlers.translator import Translator
from podwire.watcher.informers.group import Informers
from podwire.watcher.informers.informer import SYNC_SECONDS, Informer, Synced
from podwire.watcher.informers.watch import Watch
from podwire.watcher.store import PodEntry, UnreadOwner, group_kind, owner_key

logger = logging.getLogger(__name__)

# A working watch delivers an owner's change within this time. Waiting that long saves most reads.
_WATCH_LAG_SECONDS = 0.3
_RECONNECT_SECONDS = 5
# Long enough to reopen a watch, so that a slow read alone does not mark the kind as unsynced.
_UNANSWERED_SECONDS = 3
_WARNING_SECONDS = 60
# Allows for the API server's clock, and for a watch that seems synced before its backlog arrives.
_SYNC_MARGIN_SECONDS = 30
_PARALLEL_READS = 8
_MAX_WAIT_SECONDS = 30
_MAX_WAITING = 5000
_MAX_RUNS_IN_A_TICK = 1000
_MAX_FAILING = 1000
_OF_PODS = (log.PodChange, log.PodWarning)


@dataclasses.dataclass(slots=True)
class OwnerLookup:
    named: NamedOwner
    key: str
    profile: str
    informer: Informer
    pod_is_new: bool
    blocks: bool = dataclasses.field(init=False)  # Its run's records wait for it.
    started_at: float = dataclasses.field(init=False)
    read_at: float = dataclasses.field(init=False)  # When the read began, or the next is due.
    read: Future[tuple[objects.Owner | None, float]] | None = None
    was_seen: bool = False  # The watch has delivered this owner since the read began.
    error: BaseException | None = None
    retries: Backoff | None = None
    watch_is_failing: bool = False
    stopped_again: bool = False  # Another of its pods was stopped during the lookup.

    def __post_init__(self) -> None:
        # A stopped pod's records need not wait, because the tracker holds its verdict.
        self.blocks, self.started_at = self.pod_is_new, time.monotonic()
        self.read_at = self.started_at + (0 if self.pod_is_new else _WATCH_LAG_SECONDS)

    @property
    def is_refused(self) -> bool:
        return isinstance(self.error, ApiError) and self.error.status in (403, 404)


class OwnerLookups:
    def __init__(self, api: Api, translator: Translator, informers: Informers) -> None:
        self.unsynced: set[str] = set()  # The kinds whose watches a lookup shows to be behind.
        self._api, self._translator, self._informers = api, translator, informers
        self._store = translator.store
        self._pool = ThreadPoolExecutor(_PARALLEL_READS, "owner-read")
        self._lookups: dict[str, OwnerLookup] = {}
        self._synced: Mapping[Informer, Synced] = {}  # As of the last batch that was applied.
        self._next_warning_at: dict[Informer, float] = {}
        self._waiting = WaitingRecords(self._store)
        self._deletions = DeletionChecks(api, informers.stalls)
        self._resume()

    def confirm_deletion(self, meta: objects.Meta, entry: PodEntry, record: log.PodChange) -> None:
        """Use this instead of `consider` if the pod may only have left the selector."""
        self._deletions.start(entry.key, record, lambda: self.consider(meta, entry, record))

    def consider(self, meta: objects.Meta, entry: PodEntry, record: log.PodChange) -> None:
        """Start the lookups that this record calls for."""
        was_ending, entry.ending = entry.ending, _is_ending(record)
        profile = self._translator.claims.by_name.get(entry.profile)
        is_stopped = entry.ending and not was_ending and _was_stopped(record)
        if not profile or not record.pod.owner or not (is_stopped or record.change == "added"):
            return
        if record.pod.loosely_owned:  # Such an owner may be absent with nothing wrong.
            return
        for kind in profile.owners:
            named = self._translator.claims.owner_of_kind(kind, meta)
            if not named or not (informer := self._informers.informer_of(named)):
                continue
            name = owner_key(kind, named.namespace, named.name)
            owner = self._store.owners.get(name)
            if owner and not named.uid:  # The pod may belong to a newer owner of the same name.
                unsure = not self._has_synced_past(informer, record)
            else:
                unsure = not owner or owner.uid != named.uid
            is_new = unsure and record.change == "added"
            if is_new or (is_stopped and not (owner and owner.stopping)):
                lookup = OwnerLookup(named, entry.key, entry.profile, informer, pod_is_new=is_new)
                self._start(name, lookup)

    def owner_seen(self, name: str) -> None:
        if lookup := self._lookups.get(name):
            lookup.was_seen = True

    def list_started(self, watch: Watch) -> None:
        """Discard earlier answers, since they may be from before a restore of etcd."""
        for lookup in self._lookups.values():
            if lookup.informer.watch.name == watch.name:
                lookup.read = None

    def order(self, records: list[Keyed], synced: Mapping[Informer, Synced]) -> list[Keyed]:
        """The records to publish now: all but the pod records of runs that wait for a read."""
        self.unsynced, self._synced = set(), synced
        self._deletions.poll()
        if not (self._lookups or self._waiting or self._deletions.pending_runs()):
            return records
        self._translator.catching_up = True
        owners = [keyed for keyed in records if not isinstance(keyed[1], _OF_PODS)]
        for name, lookup in list(self._lookups.items()):
            owners += self._advance(name, lookup, synced[lookup.informer])
        had_waited = self._waiting.runs()
        pods = self._hold([keyed for keyed in records if isinstance(keyed[1], _OF_PODS)])
        overtaken = had_waited | self._waiting.runs()
        for key, record in owners:  # So that its run does not end before those records come.
            if key in overtaken and isinstance(record, log.OwnerChange):
                record.catching_up = True
        return owners + pods

    def waiting_runs(self) -> list[str]:
        """The runs whose records wait, and then those whose owner a read may yet find missing."""
        waiting = self._waiting.runs()
        unread = {
            lookup.key
            for name, lookup in self._lookups.items()
            if lookup.pod_is_new and name not in self._store.owners
            if self._waited(lookup) < 2 * _MAX_WAIT_SECONDS and not lookup.is_refused
        }
        return [*sorted(waiting), *sorted(unread - waiting)][:_MAX_RUNS_IN_A_TICK]

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._deletions.close()

    def _waited(self, lookup: OwnerLookup) -> float:
        return self._informers.stalls.seconds_since(lookup.started_at)

    def _has_synced_past(self, informer: Informer, record: log.PodChange) -> bool:
        """Whether the owner's watch is past this pod's creation. It saves reads after a list."""
        lag = time.monotonic() - self._synced.get(informer, Synced()).at
        age = (record.time - record.pod.created_at) / times.SECOND
        return record.catching_up and age > lag + _SYNC_MARGIN_SECONDS

    def _resume(self) -> None:
        """Start again the reads that the last watcher did not finish."""
        for entry in self._store.waiting.values():
            if (
                entry.change
                and entry.change.change == "deleted"
                and not entry.change.pod.deletion_at
            ):
                self._deletions.start(entry.key, entry.change)
        waiting = self._waiting.runs()
        for name, unread in list(self._store.unread.items()):
            self._store.unread.drop(name)
            namespace, kind_name, owner_name = name.split("/", 2)
            profile = self._translator.claims.by_name.get(unread.profile)
            if profile is None:
                continue
            for kind in profile.owners:
                named = NamedOwner(kind, namespace, owner_name, unread.uid)
                if group_kind(kind) == kind_name and (
                    informer := self._informers.informer_of(named)
                ):
                    lookup = OwnerLookup(named, unread.key, profile.name, informer, pod_is_new=True)
                    lookup.blocks = unread.key in waiting
                    self._start(name, lookup)

    def _start(self, name: str, lookup: OwnerLookup) -> None:
        earlier = self._lookups.get(name)
        if earlier and not (lookup.pod_is_new and _is_for_another_owner(lookup, earlier)):
            earlier.stopped_again |= not lookup.pod_is_new
            if lookup.pod_is_new and _may_have_missed_reuse(earlier):
                earlier.read = None
            return
        self._lookups[name] = lookup
        if lookup.pod_is_new:
            self._store.unread.put(name, UnreadOwner(lookup.key, lookup.profile, lookup.named.uid))

    def _finish(self, name: str, lookup: OwnerLookup) -> None:
        del self._lookups[name]
        if lookup.read:
            lookup.read.cancel()
        self._store.unread.drop(name)
        if lookup.stopped_again:  # The read may be older than that stop.
            named, informer = lookup.named, lookup.informer
            again = OwnerLookup(named, lookup.key, lookup.profile, informer, pod_is_new=False)
            self._lookups[name] = again

    def _advance(self, name: str, lookup: OwnerLookup, synced: Synced) -> list[Keyed]:
        """Take the lookup one step further, without blocking."""
        now, owner = time.monotonic(), self._store.owners.get(name)
        is_explained = owner and (
            owner.uid == lookup.named.uid if lookup.pod_is_new else owner.stopping
        )
        if is_explained:
            lookup.stopped_again &= lookup.pod_is_new
            self._finish(name, lookup)
            return []
        informer = lookup.informer
        if informer.unavailable:
            informer.recheck()
        is_broken = informer.failing_since and not self._informers.has_just_failed(informer)
        if is_broken or self._waited(lookup) > _MAX_WAIT_SECONDS:
            lookup.blocks = False
            if not lookup.pod_is_new or (len(self._lookups) > _MAX_FAILING and lookup.error):
                self._finish(name, lookup)
                return []
        if lookup.read and lookup.read.done():
            if (error := lookup.read.exception()) is None:
                return self._on_answer(name, lookup, synced, *lookup.read.result())
            self._retry(lookup, error)
        # When a failing watch resumes, the cause of a failed read has probably passed too.
        has_resumed = lookup.watch_is_failing and not informer.failing_since
        lookup.watch_is_failing = bool(informer.failing_since)
        if lookup.read is None and (now >= lookup.read_at or has_resumed):
            lookup.read, lookup.read_at = self._pool.submit(self._read, lookup.named), now
            lookup.was_seen = False
        # There is no answer yet, so stop waiting once the watch has synced on a new connection.
        # After a 403 or 404 no answer will come, so the present connection is enough.
        if (synced.at if lookup.is_refused else synced.opened_at) > lookup.started_at:
            lookup.blocks = False
            if (owner or lookup.error) and not lookup.pod_is_new:
                self._finish(name, lookup)
        elif not lookup.is_refused:
            self._await_watch(lookup, synced, _UNANSWERED_SECONDS)
        return []

    def _on_answer(
        self,
        name: str,
        lookup: OwnerLookup,
        synced: Synced,
        found: objects.Owner | None,
        answered_at: float,
    ) -> list[Keyed]:
        """Act on the answer to a read. `found` is None if there is no such owner."""
        owner, named = self._store.owners.get(name), lookup.named
        checkpoint = self._store.checkpoints.get(lookup.informer.watch.name)
        if not checkpoint or not checkpoint.resource_version:  # A list is under way.
            return []
        if found and is_newer(found.metadata.resource_version, checkpoint.resource_version):
            self._await_watch(lookup, synced)
            return []
        handler = self._translator.handler_of(lookup.informer.watch)
        assert isinstance(handler, OwnerHandler)
        records: list[Keyed] = []
        if found is None and lookup.was_seen and owner:  # The answer may be stale: read again.
            lookup.read = None
            return []
        if found is None and not lookup.was_seen:
            # The watch may yet deliver the owner's last status and its deletion.
            if synced.opened_at < lookup.started_at and (owner or lookup.pod_is_new):
                lookup.informer.reconnect(lookup.started_at)
                if owner:
                    self._await_watch(lookup, synced)
                return []
            records = handler.missing(lookup.key, lookup.profile, named)
        elif found and not lookup.was_seen and not (owner and owner.uid == found.metadata.uid):
            # Under a selector, the handler ignored this owner because its run had no pod yet. Wait
            # for the watch to sync: a list from before the read would report the owner as vanished.
            if synced.at < answered_at:
                return []
            records = handler.handle(found, deleted=False)
        self._finish(name, lookup)
        return records

    def _await_watch(
        self, lookup: OwnerLookup, synced: Synced, allowed: float = SYNC_SECONDS
    ) -> None:
        """Reopen the watch. After `allowed` seconds, report its kind as unsynced."""
        now = time.monotonic()
        waited = now - lookup.started_at
        if waited > 2 * _WATCH_LAG_SECONDS:
            lookup.informer.reconnect(max(lookup.started_at, now - _RECONNECT_SECONDS))
        if waited > allowed and now - synced.at < 2 * SYNC_SECONDS:
            self.unsynced.add(group_kind(lookup.named.kind))

    def _retry(self, lookup: OwnerLookup, error: BaseException) -> None:
        """Keep trying, since an owner that was deleted before the first list produces no event."""
        named, now = lookup.named, time.monotonic()
        if now >= self._next_warning_at.get(lookup.informer, 0):
            self._next_warning_at[lookup.informer] = now + _WARNING_SECONDS
            logger.warning("cannot read %s in %s: %s; retrying", named.id, named.namespace, error)
        lookup.retries = lookup.retries or Backoff(1, 60, calm=180)
        lookup.error, lookup.read, lookup.read_at = error, None, now + lookup.retries.next_delay()

    def _read(self, named: NamedOwner) -> tuple[objects.Owner | None, float]:
        resource = resources.Resource(named.kind.api_version, named.kind.plural)
        found = self._api.get(resource, named.namespace, named.name)
        return None if found is None else objects.decode(found, objects.Owner), time.monotonic()

    def _hold(self, records: list[Keyed]) -> list[Keyed]:
        if len(self._waiting) + len(records) > _MAX_WAITING:
            self._deletions.poll(give_up=True)
            for lookup in self._lookups.values():
                lookup.blocks = False
        blocked = {lookup.key for lookup in self._lookups.values() if lookup.blocks}
        blocked |= self._deletions.pending_runs()
        return self._waiting.filter(records, blocked, self._translator.now)


def _is_for_another_owner(lookup: OwnerLookup, earlier: OwnerLookup) -> bool:
    if not earlier.pod_is_new or earlier.named.uid != lookup.named.uid:
        return True
    return not earlier.blocks and not lookup.named.uid


def _may_have_missed_reuse(lookup: OwnerLookup) -> bool:
    """Whether its owner, which pods name without a UID, has had time to be recreated since."""
    return not lookup.named.uid and time.monotonic() - lookup.read_at > SYNC_SECONDS


def _is_ending(record: log.PodChange) -> bool:
    return record.pod.phase in ("Succeeded", "Failed") or _was_stopped(record)


def _was_stopped(record: log.PodChange) -> bool:
    if record.pod.deletion_at or record.change == "deleted":
        return True
    for container in record.pod.containers:
        if container.exit_code in rules.SIGNAL_EXITS and container.reason != "OOMKilled":
            return True
    return False
