"""Fetches what an owner's watch has yet to bring, when a live read shows that it lags.

A live read gives only the present. If a name has been reused, or its owner is gone, the verdict
that came first is still on its way, and would arrive too late to end its run.
"""

import collections
import contextlib
import dataclasses
import time
from collections.abc import Mapping
from concurrent.futures import Executor

from podwire.engines.claims import NamedOwner
from podwire.errors import PodwireError, Unreachable
from podwire.kube import objects
from podwire.kube.api import NETWORK_ERRORS, Api
from podwire.kube.resources import Resource
from podwire.watcher.known import Known, KnownPod
from podwire.watcher.news import is_newer
from podwire.watcher.translator import Keyed, Translator

# The server sends what a new watch has missed at once, but nothing marks the end of it.
_SILENCE_SECONDS = 0.3
_LONGEST_SECONDS = 5

Event = objects.WatchEvent[objects.Owner]


@dataclasses.dataclass(slots=True)
class Doubt:
    """An owner that a pod names, and what a live read found."""

    named: NamedOwner
    pod: KnownPod
    pod_is_new: bool
    pod_died: bool = False
    found: objects.Owner | Exception | None = None

    @property
    def resource(self) -> Resource:
        return Resource(self.named.kind.api_version, self.named.kind.plural)


def catch_up(
    api: Api, translator: Translator, doubts: Mapping[str, Doubt], pool: Executor
) -> list[Keyed]:
    """The records that must come before those of the reads."""
    lagging: dict[tuple[Resource, str], list[Doubt]] = collections.defaultdict(list)
    for entry_id, doubt in doubts.items():
        if _lags(translator.known, entry_id, doubt):
            lagging[doubt.resource, doubt.named.namespace].append(doubt)
    histories = [
        pool.submit(_changes, api, group, position(translator.known, group[0]))
        for group in lagging.values()
    ]
    records = []
    for group, history in zip(lagging.values(), histories, strict=True):
        for doubt in group:
            events = history.result()[doubt.named.name]
            if _would_overtake(translator.known, doubt, events):
                doubt.found = Unreachable("the changes that came before did not arrive")
            if events and events[-1].type == "DELETED":
                events.pop()  # Forgotten now, it would be logged afresh when the watch brings it.
            elif events and doubt.found is None:
                doubt.found = events[-1].object  # It has come since the read.
            for event in events:
                deleted = event.type == "DELETED"
                records += translator.owner(doubt.named.kind, event.object, deleted=deleted)
    return records


def _would_overtake(known: Known, doubt: Doubt, events: list[Event]) -> bool:
    """Once the read is logged, the watch's word on an earlier owner of that name is dropped.

    Only a dying pod's verdict, which cannot wait, is worth that risk, and only if none is known.
    """
    if not _falls_short(events, _version_of(doubt.found)):
        return False
    return not doubt.pod_died or f"{doubt.named.namespace}/{doubt.named.id}" in known.owners


def _falls_short(events: list[Event], present: str) -> bool:
    """Whether the change that a read found, if it found an owner, is still to come."""
    return is_newer(present, _version_of(events[-1].object)) if events else bool(present)


def _lags(known: Known, entry_id: str, doubt: Doubt) -> bool:
    logged, reached = known.owners.get(entry_id), position(known, doubt)
    if isinstance(doubt.found, objects.Owner):
        live = doubt.found.metadata
        return (not logged or logged.uid != live.uid) and is_newer(live.resource_version, reached)
    # Where a pod only dies, an owner that is not known was seen to go.
    return doubt.found is None and bool(reached and (logged or doubt.pod_is_new))


def position(known: Known, doubt: Doubt) -> str:
    """Where the owner's watch stands; nothing if it has never been served, or is listing."""
    name, checkpoints = str(doubt.resource), known.checkpoints
    saved = checkpoints.get(f"{name} in {doubt.named.namespace}") or checkpoints.get(name)
    return saved.resource_version if saved else ""


def _changes(api: Api, doubts: list[Doubt], version: str) -> dict[str, list[Event]]:
    """By name, for owners of one kind and namespace, up to what their reads found.

    After a failure it gives what it has.
    """
    path = doubts[0].resource.path(doubts[0].named.namespace)
    present = {doubt.named.name: _version_of(doubt.found) for doubt in doubts}
    found: dict[str, list[Event]] = {name: [] for name in present}
    awaited = set(present)
    query = {"watch": "true", "resourceVersion": version}
    if len(present) == 1:
        query["fieldSelector"] = f"metadata.name={next(iter(present))}"
    with (
        contextlib.suppress(PodwireError, ValueError, *NETWORK_ERRORS),
        contextlib.closing(api.watch(path, query)) as stream,
    ):
        began = heard_at = time.monotonic()
        while (awaited or not stream.drained) and not stream.ended:
            for line in stream.read(_SILENCE_SECONDS):
                event = objects.decode(line, Event)
                meta = event.object.metadata
                if meta.name in found:
                    heard_at = time.monotonic()
                    found[meta.name].append(event)
                    awaited.add(meta.name)
                    is_gone = event.type == "DELETED"
                    if present[meta.name] == _version_of(None if is_gone else event.object):
                        awaited.remove(meta.name)
            now = time.monotonic()
            is_quiet = stream.drained and now - heard_at > _SILENCE_SECONDS
            is_due = any(_falls_short(found[name], present[name]) for name in present)
            if (is_quiet and not is_due) or now - began > _LONGEST_SECONDS:
                break
    return found


def _version_of(owner: object) -> str:
    return owner.metadata.resource_version if isinstance(owner, objects.Owner) else ""
