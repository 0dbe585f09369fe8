"""Reads that settle what the watches alone cannot.

Watches of different kinds are not ordered with each other, so a cancelled run's pods can die
before their owner's change arrives. The owner is then read afresh, and logged first.
"""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from podwire import rules
from podwire.backoff import Backoff
from podwire.bus.base import Stopping
from podwire.engines.claims import NamedOwner
from podwire.errors import PodwireError, Unreachable
from podwire.kube import objects, resources
from podwire.kube.api import Api, ApiError
from podwire.schemas import log
from podwire.watcher import owner_history
from podwire.watcher.known import KnownPod, UnreadOwner
from podwire.watcher.owner_history import Doubt
from podwire.watcher.translator import Keyed, Translator
from podwire.watcher.watches import Watches

logger = logging.getLogger(__name__)

# Job and Tekton delete pods first and write why just after, so a read at once would be too early.
_OWNER_LAG_SECONDS = 0.1
_PARALLEL_READS = 8
_MAX_UNREAD = 1000
_PATIENCE_SECONDS = 30
_IMPATIENT_SECONDS = 180


class LiveReads:
    def __init__(
        self, api: Api, translator: Translator, watches: Watches, stop: threading.Event
    ) -> None:
        self._api, self._translator, self._watches, self._stop = api, translator, watches, stop
        self._is_readable: dict[resources.Resource, bool] = {}
        self._pool = ThreadPoolExecutor(_PARALLEL_READS, "owner-read")
        self._doubted: dict[str, Doubt] = {}
        self._unread = translator.known.unread
        self._impatient_until: dict[resources.Resource, float] = {}
        self._read_after = 0.0
        self._retries, self._retry_at = Backoff(1, 60, calm=180), 0.0

    def still_exists(self, meta: objects.Meta) -> bool:
        """For a DELETED with no deletionTimestamp. With no answer, the outcome stays unknown."""
        try:
            found = self._api.get(resources.PODS, meta.namespace, meta.name)
            return bool(found and objects.decode(found, objects.Resource).metadata.uid == meta.uid)
        except (PodwireError, ValueError):
            return True

    def consider(self, meta: objects.Meta, known: KnownPod, record: log.PodChange) -> None:
        """Note the owners to read before this record is published."""
        was_ending, known.ending = known.ending, _is_ending(record)
        profile = self._translator.claims.by_name.get(known.profile)
        unexplained = known.ending and not was_ending and _was_stopped(record)
        if not profile or not record.pod.owner or not (unexplained or record.change == "added"):
            return
        if record.pod.loosely_owned:  # That a read misses such an owner would prove nothing.
            return
        for kind in profile.owners:
            named = self._translator.claims.owner_of_kind(kind, meta)
            if not named:
                continue
            entry_id = f"{named.namespace}/{named.id}"
            owner = self._translator.known.owners.get(entry_id)
            doubt = Doubt(named, known, pod_is_new=True)
            is_covered = self._watches.covers(named)
            was_watched = owner_history.position(self._translator.known, doubt)
            # A watch that was refused for a moment, as by a starting server, is the most behind.
            if not is_covered and not (unexplained and (owner or was_watched)):
                if was_watched and not owner:
                    self._put_off(entry_id, doubt)
                continue
            # Without a UID, a new pod may belong to a new owner of the same name.
            unsure = not owner or (owner.uid != named.uid if named.uid else not record.catching_up)
            if unexplained and owner and not owner.stopping:
                self._read_after = self._read_after or time.monotonic() + _OWNER_LAG_SECONDS
            elif not unsure:
                continue
            earlier = self._doubted.get(entry_id)
            is_new = record.change == "added" or bool(earlier and earlier.pod_is_new)
            is_new |= not owner and (not is_covered or entry_id in self._unread)
            died = unexplained or bool(earlier and earlier.pod_died)
            self._doubted[entry_id] = Doubt(named, known, is_new, died)

    def read_owners(self) -> list[Keyed]:
        if self._unread and time.monotonic() >= self._retry_at:
            self._doubt_again()
        if not self._doubted:
            return []
        doubted, self._doubted = self._doubted, {}
        time.sleep(max(self._read_after - time.monotonic(), 0))
        self._read_after = 0
        translator = self._translator
        translator.catching_up = True
        self._read_all(list(doubted.values()))
        records = owner_history.catch_up(self._api, translator, doubted, self._pool)
        for entry_id, doubt in doubted.items():
            named = doubt.named
            if not isinstance(doubt.found, Exception):
                self._unread.drop(entry_id)
            if doubt.found is None:
                records += translator.owner_missing(doubt.pod, named)
            elif isinstance(doubt.found, objects.Owner):
                records += translator.owner(named.kind, doubt.found, deleted=False)
            else:
                logger.warning("cannot read %s in %s: %s", named.id, named.namespace, doubt.found)
                self._put_off(entry_id, doubt)
        return records

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _put_off(self, entry_id: str, doubt: Doubt) -> None:
        if entry_id not in self._unread and len(self._unread) < _MAX_UNREAD:
            unread = UnreadOwner(doubt.pod.key, doubt.pod.profile, doubt.named.uid)
            self._unread.put(entry_id, unread)

    def _doubt_again(self) -> None:
        """No watch will ever speak of an owner that was gone before it was first seen."""
        self._retry_at = time.monotonic() + self._retries.next_delay()
        for entry_id, unread in list(self._unread.items()):
            namespace, kind_name, name = entry_id.split("/", 2)
            profile = self._translator.claims.by_name.get(unread.profile)
            kind = profile.owner_kind(kind_name) if profile else None
            if kind is None or entry_id in self._translator.known.owners:
                self._unread.drop(entry_id)
                continue
            named = NamedOwner(kind, namespace, name, unread.uid)
            pod = KnownPod(unread.key, unread.profile, namespace, "")
            self._doubted.setdefault(entry_id, Doubt(named, pod, pod_is_new=True))

    def _read_all(self, doubts: list[Doubt]) -> None:
        """A verdict is final, so a passing fault is waited out, though not again and again."""
        began = time.monotonic()
        while True:
            list(self._pool.map(self._read, doubts))
            doubts = [doubt for doubt in doubts if self._may_pass(doubt)]
            if not doubts:
                return
            if (now := time.monotonic()) - began > _PATIENCE_SECONDS:
                for doubt in doubts:
                    self._impatient_until[doubt.resource] = now + _IMPATIENT_SECONDS
                    self._is_readable[doubt.resource] = False
                return
            if self._stop.wait(1):
                raise Stopping

    def _read(self, doubt: Doubt) -> None:
        try:
            found = self._api.get(doubt.resource, doubt.named.namespace, doubt.named.name)
            doubt.found = None if found is None else objects.decode(found, objects.Owner)
            self._is_readable[doubt.resource] = True
            self._impatient_until.pop(doubt.resource, None)
        except (PodwireError, ValueError) as error:
            doubt.found = error

    def _may_pass(self, doubt: Doubt) -> bool:
        if time.monotonic() < self._impatient_until.get(doubt.resource, 0):
            return False
        if isinstance(doubt.found, ApiError) and doubt.found.status in (403, 404):
            # Rights and kinds are away for a moment when they are replaced.
            return doubt.pod_died and self._was_readable(doubt)
        return isinstance(doubt.found, Unreachable)

    def _was_readable(self, doubt: Doubt) -> bool:
        """Until this process has read the kind itself, the stored state tells."""
        known = self._translator.known
        was_seen = f"{doubt.named.namespace}/{doubt.named.id}" in known.owners
        was_watched = bool(owner_history.position(known, doubt))
        return self._is_readable.get(doubt.resource, was_seen or was_watched)


def _is_ending(record: log.PodChange) -> bool:
    return record.pod.phase in ("Succeeded", "Failed") or _was_stopped(record)


def _was_stopped(record: log.PodChange) -> bool:
    if record.pod.deletion_at or record.change == "deleted":
        return True
    for container in record.pod.containers:
        if container.exit_code in rules.SIGNAL_EXITS and container.reason != "OOMKilled":
            return True
    return False
