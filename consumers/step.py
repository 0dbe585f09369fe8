"""One partition's step: a record in; records to publish, changed state and actions out.

It does no I/O and reads no clock. Kafka, the embedded bus, replay and the tests all run this.
"""

import contextlib
import logging
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, assert_never

from podwire.consumers.tracking import owners
from podwire.consumers.tracking.attempts import Attempts
from podwire.consumers.tracking.context import Context, Outcome, View
from podwire.consumers.tracking.runs import Runs
from podwire.consumers.tracking.state import (
    Action,
    Attempt,
    OwnerState,
    Run,
    State,
    Timed,
    entry_id,
)
from podwire.schemas import log
from podwire.settings.model import Settings

logger = logging.getLogger(__name__)


class Step:
    def __init__(
        self,
        settings: Settings,
        views: Sequence[type[View]],
        stored: Mapping[bytes, bytes] | None = None,
    ) -> None:
        self.state = State(stored)
        self._context = Context(settings, self.state, views)
        self._views = {view.name: view for view in self._context.views}
        self._runs = Runs(self._context)
        self._attempts = Attempts(self._context, self._runs)
        self._faults: list[str] = []
        # Views refer back to the context, so a dropped state would wait for a rare full collection.
        weakref.finalize(self, self._context.drop_views)

    def apply(self, key: str, record: log.LogRecord, avro: bytes = b"") -> list[str]:
        """Returns what went wrong, if anything did. The runs concerned are then degraded.

        `avro` is the record as the log holds it, where the caller has that. It makes state smaller.
        """
        context, self._faults = self._context, []
        context.use_clock_of(record.watcher)
        context.at_tick = isinstance(record, log.Tick)
        # Events have a watch of their own, so the pod may already have moved on.
        context.in_step = not getattr(record, "catching_up", isinstance(record, log.PodWarning))
        self._set_time(key, record.time)
        try:
            match record:
                case log.PodChange():
                    self._attempts.pod_changed(key, record, avro)
                case log.Tick():
                    self._tick(record)
                case log.OwnerChange():
                    self._owner(key, record)
                    for view in context.views:
                        view.owner_changed(key, record.owner.profile)
                case log.PodWarning():
                    self._attempts.warning(key, record)
                case log.Gap():
                    self._gap(record)
                case _:
                    assert_never(record)
        except Exception as error:
            self._degrade(key, error)
        return self._faults

    def settle(self, name: str, action: Action, outcome: Outcome, now: int) -> None:
        """Take in what came of an action, unless the log has since replaced it."""
        stored = self.state.actions.get(name)
        if stored and not stored.done and stored.subject == action.subject:
            self._context.now = now
            self._views[stored.consumer].action_ended(name, stored, outcome)

    def take_published(self) -> list[tuple[str, Any]]:
        published, self._context.published = self._context.published, []
        return published

    def actions(self, *, changed_only: bool) -> Iterator[tuple[str, Action | None]]:
        """None for one that is no longer to be carried out."""
        for name in self.state.actions.changed if changed_only else self.state.actions:
            action = self.state.actions.get(name)
            run = self.state.runs.get(action.key) if action else None
            wanted = action and not action.done and not (run and run.degraded)
            yield name, action if wanted else None

    def _set_time(self, key: str, time: int) -> None:
        """A run's time never goes back, though a deadline is noticed only at the next tick."""
        run = self.state.runs.get(key)
        self._context.now = max(time, run.time) if run else time

    def _owner(self, key: str, record: log.OwnerChange) -> None:
        before = self.state.owners.get(entry_id(key, record.owner.id))
        owner = owners.apply(self._context, key, record)
        if owner is None:
            return
        if owner.said.scope == "queue":
            self._runs.workload_changed(owner)
            return
        epoch_starts_at = self._runs.owner_changed(owner) if owner.said.scope == "run" else None
        # Its pods are visited only for these rare changes, never for each change of its status.
        if epoch_starts_at is not None or not before or _matters(before) != _matters(owner):
            self._attempts.owner_changed(owner, epoch_starts_at)

    def _gap(self, gap: log.Gap) -> None:
        clock = self.state.clock(gap.watcher)
        # Each watch reports its own gap, and they overlap.
        length = gap.time - max(gap.since or gap.time, clock.gap_ended_at)
        if length > 0:
            clock.gaps, clock.gap_ended_at = clock.gaps + length, gap.time
            self.state.clocks.put(gap.watcher, clock)
            self.state.rewind(gap.watcher, gap.time - clock.gaps)

    def _tick(self, tick: log.Tick) -> None:
        clock = self.state.clock(tick.watcher)
        if tick.cluster_uid != clock.cluster_uid:
            clock.cluster_uid = tick.cluster_uid
            self.state.clocks.put(tick.watcher, clock)
        for due, name, entry in self.state.due_by(tick.watcher, tick.time - clock.gaps):
            self._set_time(entry.key, due + clock.gaps)
            with self._isolated(entry.key):
                self._deadline_passed(name, entry)
        for key in self.state.unpublished_runs.members(tick.watcher):
            self._set_time(key, tick.time)
            with self._isolated(key):
                self._runs.publish_counts(key)

    def _deadline_passed(self, name: str, entry: Timed) -> None:
        match entry:
            case Attempt():
                self._attempts.deadline_passed(name, entry)
            case Run():
                self._runs.deadline_passed(entry)
            case OwnerState():
                owners.deadline_passed(self._context, name, entry)
            case Action():
                self._views[entry.consumer].action_due(name, entry)

    @contextlib.contextmanager
    def _isolated(self, key: str) -> Iterator[None]:
        """One odd run must not stop its partition."""
        try:
            yield
        except Exception as error:
            self._degrade(key, error)

    def _degrade(self, key: str, error: Exception) -> None:
        logger.debug("a step failed", exc_info=error)
        self._faults.append(f"the step failed for {key}: {type(error).__name__}: {error}")
        actions = self.state.actions
        for name in [name for name, action in actions.items() if action.key == key]:
            actions.drop(name)
        with contextlib.suppress(Exception):  # It is marked first, and saying so may fail again.
            self._runs.degrade(key)


def _matters(owner: OwnerState) -> tuple[object, ...]:
    return owner.absent, owner.said.uid, owner.said.outputs
