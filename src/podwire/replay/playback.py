"""Plays the watcher's part for a recording: the same translation, and ticks from its times."""

from collections.abc import Iterable, Iterator

from podwire import times
from podwire.errors import BadInput
from podwire.kube import objects
from podwire.replay.recording import Seen
from podwire.schemas import log
from podwire.settings.model import Settings
from podwire.settings.profile import OwnerKind
from podwire.watcher.known import Known
from podwire.watcher.translator import Keyed, Translator

# An object that is older than this when it is first seen came from a list, not from a watch.
_LISTED_AFTER = 10 * times.SECOND


class Playback:
    def __init__(self, settings: Settings, name: str = "recording") -> None:
        self.clock = 0
        self.has_own_clock = False
        self._settings = settings.watcher
        self._known = Known()
        self._watcher = f"{settings.cluster}/{name}"
        self._watchers: dict[str, None] = {}
        self._translator = Translator(settings, self._known, self._watcher, "all-are-runs")
        kinds = self._translator.claims.owner_kinds()
        self._owner_kinds = {(kind.group, kind.kind): kind for kind in kinds}
        self._owner_kinds |= {("", kind.kind): kind for kind in reversed(kinds)}
        self._unselected: dict[str, tuple[OwnerKind, objects.Owner]] = {}
        self._opening = True
        self._ticked_at = 0

    def records(self, items: Iterable[Seen | Keyed], now: int | None = None) -> Iterator[Keyed]:
        """A damaged file is played up to the damage, before its error is raised."""
        try:
            yield from self.play(items)
        except BadInput:
            yield from self.ticks(now)
            raise
        yield from self.ticks(now)

    def ticks(self, now: int | None) -> Iterator[Keyed]:
        self.clock = max(self.clock, now or 0)
        for watcher in self._watchers:
            yield watcher, log.Tick(self.clock, watcher)

    def play(self, items: Iterable[Seen | Keyed]) -> Iterator[Keyed]:
        usable, passed_over = False, ""
        for item in items:
            if not isinstance(item, Seen):
                self._watchers[item[1].watcher] = None
                self.clock, self.has_own_clock = max(self.clock, item[1].time), True
                yield item
            elif item.kind in ("Pod", "Event", "Node") or self._owner_kind(item):
                self._watchers[self._watcher] = None
                yield from self._advance(item)
                yield from self._translate(item)
                self._known.forget_changes()
            else:
                passed_over = item.kind
                continue
            usable = True
        if passed_over and not usable:
            raise BadInput(f"the recording holds no pod and no owner, only {passed_over} objects")

    def _advance(self, seen: Seen) -> Iterator[Keyed]:
        translator = self._translator
        created_at = objects.instant(seen.object.metadata.creation_timestamp)
        self.has_own_clock |= bool(seen.received_at)
        self._opening &= seen.type == "ADDED" and not seen.received_at
        time = seen.received_at or _own_time(seen, opening=self._opening) or self.clock
        self.clock = max(self.clock, time)
        # The objects that open a file show one moment, so no time passes between them.
        translator.now = time if self._opening else self.clock
        translator.catching_up = self._opening or (
            seen.type == "ADDED" and time - created_at > _LISTED_AFTER
        )
        tick = self.clock - self.clock % self._settings.tick
        if tick > self._ticked_at and not self._opening:
            self._ticked_at = tick
            yield self._watcher, log.Tick(tick, self._watcher)

    def _translate(self, seen: Seen) -> list[Keyed]:
        translator, item, deleted = self._translator, seen.object, seen.type == "DELETED"
        if seen.kind == "Pod":
            return self._pod(item, deleted)
        if seen.kind == "Event":
            return [] if deleted else translator.event(item)
        if seen.kind == "Node":
            translator.node(item, deleted=deleted)
            return []
        kind, meta = self._owner_kind(seen), item.metadata
        assert kind
        covered = [*self._settings.namespaces, *self._settings.owner_namespaces]
        if self._settings.namespaces and meta.namespace not in covered:
            return []
        # A file is in order, and may join the streams of two clusters' lifetimes.
        meta.resource_version = ""
        records = translator.owner(kind, item, deleted=deleted)
        if self._settings.selector.text and not records:
            self._unselected[f"{meta.namespace}/{kind.kind}/{meta.name}"] = (kind, item)
        return records

    def _pod(self, pod: objects.Pod, deleted: bool) -> list[Keyed]:
        meta, settings = pod.metadata, self._settings
        if settings.namespaces and meta.namespace not in settings.namespaces:
            return []
        if not settings.selector.matches(meta.labels):
            return []
        records = self._translator.pod(pod, "deleted" if deleted else "")
        if self._unselected and records and isinstance(records[-1][1], log.PodChange):
            namespace = log.RunKey.parse(records[-1][0]).namespace
            if waiting := self._unselected.pop(f"{namespace}/{records[-1][1].pod.owner}", None):
                return self._translator.owner(*waiting, deleted=False) + records
        return records

    def _owner_kind(self, seen: Seen) -> OwnerKind | None:
        return self._owner_kinds.get((seen.api_version.rpartition("/")[0], seen.kind))


def _own_time(seen: Seen, *, opening: bool) -> int:
    """The latest moment that the object itself speaks of."""
    item, meta = seen.object, seen.object.metadata
    stamps = [meta.creation_timestamp]
    if isinstance(item, objects.Pod):
        status = item.status
        stamps += [status.start_time, *(c.last_transition_time for c in status.conditions)]
        for container in (*status.init_container_statuses, *status.container_statuses):
            for state in filter(None, (container.state, container.last_state)):
                for detail in filter(None, (state.running, state.terminated)):
                    stamps += [detail.started_at, detail.finished_at]
    elif opening:
        return 0 if isinstance(item, objects.Event) else max(objects.instant(stamps[0]), 0)
    elif isinstance(item, objects.Event):
        stamps += [item.last_timestamp, item.event_time]
    elif isinstance(item, objects.Owner):
        conditions = item.at("status.conditions")
        listed = conditions if isinstance(conditions, list) else []
        found = [c.get("lastTransitionTime") for c in listed if isinstance(c, dict)]
        stamps += [s for s in (*found, item.at("status.finishedAt")) if isinstance(s, str)]
    deleted_at = objects.instant(meta.deletion_timestamp)
    deletion_began = deleted_at - max(meta.deletion_grace_period_seconds, 0) * times.SECOND
    return max(0, deletion_began, *map(objects.instant, stamps))
