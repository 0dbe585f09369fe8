"""Reads that settle what the watches alone cannot.

Watches of different kinds are not ordered with each other, so a cancelled run's pods can die
before their owner's change arrives. The owner is then read afresh, and logged first.
"""

import collections
import logging
import time
from concurrent.futures import ThreadPoolExecutor

from podwire import rules
from podwire.backoff import Backoff
from podwire.engines.claims import NamedOwner
from podwire.errors import PodwireError
from podwire.kube import objects, resources
from podwire.kube.api import Api
from podwire.schemas import log
from podwire.watcher import owner_history
from podwire.watcher.informer import is_newer
from podwire.watcher.known import KnownPod
from podwire.watcher.translator import Keyed, Translator
from podwire.watcher.watches import Watches

logger = logging.getLogger(__name__)

# Job and Tekton delete pods first and write why just after, so a read at once would be too early.
_OWNER_LAG_SECONDS = 0.1
_PARALLEL_READS = 8
_MAX_UNREAD = 1000


class LiveReads:
    def __init__(self, api: Api, translator: Translator, watches: Watches) -> None:
        self._api, self._translator, self._watches = api, translator, watches
        self._pool = ThreadPoolExecutor(_PARALLEL_READS, "owner-read")
        self._doubted: dict[tuple[str, str], tuple[NamedOwner, KnownPod]] = {}
        self._of_new_pods: set[tuple[str, str]] = set()
        self._read_after = 0.0
        self._unread: dict[tuple[str, str], tuple[NamedOwner, KnownPod]] = {}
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
            if not named or not self._watches.covers(named):
                continue
            owner = self._translator.known.owners.get(f"{named.namespace}/{named.id}")
            # Without a UID, a new pod may belong to a new owner of the same name.
            unsure = not owner or (owner.uid != named.uid if named.uid else not record.catching_up)
            if unexplained and owner and not owner.stopping:
                self._read_after = self._read_after or time.monotonic() + _OWNER_LAG_SECONDS
            elif not unsure:
                continue
            self._doubted[named.namespace, named.id] = (named, known)
            if record.change == "added":
                self._of_new_pods.add((named.namespace, named.id))

    def read_owners(self) -> list[Keyed]:
        if self._unread and time.monotonic() >= self._retry_at:
            self._doubt_again()
        if not self._doubted:
            return []
        doubted, self._doubted = list(self._doubted.values()), {}
        time.sleep(max(self._read_after - time.monotonic(), 0))
        self._read_after = 0
        translator = self._translator
        translator.catching_up = True
        names = [named for named, _ in doubted]
        found = list(self._pool.map(self._read, names))
        records = self._catch_up(names, found)
        self._of_new_pods.clear()
        for (named, pod), owner in zip(doubted, found, strict=True):
            if owner is None:
                records += translator.owner_missing(pod, named)
            elif isinstance(owner, objects.Owner):
                records += translator.owner(named.kind, owner, deleted=False)
            elif len(self._unread) < _MAX_UNREAD:
                if not self._unread:
                    self._retry_at = time.monotonic() + self._retries.next_delay()
                self._unread[named.namespace, named.id] = (named, pod)
        return records

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _doubt_again(self) -> None:
        """No watch will ever speak of an owner that was gone before it was first seen."""
        unread, self._unread = self._unread, {}
        for place, doubt in unread.items():
            if "/".join(place) not in self._translator.known.owners:
                self._doubted.setdefault(place, doubt)
                self._of_new_pods.add(place)

    def _catch_up(
        self, names: list[NamedOwner], found: list[objects.Owner | Exception | None]
    ) -> list[Keyed]:
        """Logs what came between the last that the watch gave and a read of another owner."""
        lagging: dict[tuple[resources.Resource, str, str], list[tuple[NamedOwner, str]]]
        lagging = collections.defaultdict(list)
        for named, owner in zip(names, found, strict=True):
            resource = resources.Resource(named.kind.api_version, named.kind.plural)
            position = self._position(resource, named.namespace)
            known = self._translator.known.owners.get(f"{named.namespace}/{named.id}")
            if isinstance(owner, objects.Owner):
                present = owner.metadata.resource_version
                is_another = not known or known.uid != owner.metadata.uid
                lags = is_another and is_newer(present, position)
            else:  # Where a pod only dies, an owner that is not known was seen to go.
                is_new = (named.namespace, named.id) in self._of_new_pods
                present, lags = "", owner is None and bool(position and (known or is_new))
            if lags:
                lagging[resource, named.namespace, position].append((named, present))
        reads = [
            self._pool.submit(owner_history.since, self._api, kind, space, start, _by_name(wanted))
            for (kind, space, start), wanted in lagging.items()
        ]
        records = []
        for wanted, read in zip(lagging.values(), reads, strict=True):
            for named, _ in wanted:
                events = read.result()[named.name]
                for event in events:
                    # Forgotten now, the owner would be logged afresh when the watch brings it.
                    if (deleted := event.type == "DELETED") and event is events[-1]:
                        break
                    records += self._translator.owner(named.kind, event.object, deleted=deleted)
        return records

    def _position(self, resource: resources.Resource, namespace: str) -> str:
        checkpoints = self._translator.known.checkpoints
        saved = checkpoints.get(f"{resource} in {namespace}") or checkpoints.get(str(resource))
        return saved.resource_version if saved else ""

    def _read(self, named: NamedOwner) -> objects.Owner | Exception | None:
        resource = resources.Resource(named.kind.api_version, named.kind.plural)
        try:
            found = self._api.get(resource, named.namespace, named.name)
            return None if found is None else objects.decode(found, objects.Owner)
        except (PodwireError, ValueError) as error:
            logger.warning("cannot read %s in %s: %s", named.id, named.namespace, error)
            return error


def _by_name(wanted: list[tuple[NamedOwner, str]]) -> dict[str, str]:
    return {named.name: present for named, present in wanted}


def _is_ending(record: log.PodChange) -> bool:
    return record.pod.phase in ("Succeeded", "Failed") or _was_stopped(record)


def _was_stopped(record: log.PodChange) -> bool:
    if record.pod.deletion_at or record.change == "deleted":
        return True
    for container in record.pod.containers:
        if container.exit_code in rules.SIGNAL_EXITS and container.reason != "OOMKilled":
            return True
    return False
