"""One partition's step: a record in; records to publish, changed state and actions out.

It does no I/O and reads no clock. Kafka, the embedded bus, replay and the tests all run this.
"""

import logging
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

    def apply(self, key: str, record: log.LogRecord) -> list[str]:
        """Returns what went wrong, if anything did. The runs concerned are then degraded."""
        context, self._faults = self._context, []
        context.watcher, context.gaps = record.watcher, self.state.clock(record.watcher).gaps
        context.at_tick = isinstance(record, log.Tick)
        context.in_step = not getattr(record, "catching_up", isinstance(record, log.PodWarning))
        self._set_time(key, record.time)
        try:
            match record:
                case log.PodChange():
                    self._attempts.pod_changed(key, record)
                case log.Tick():
                    self._tick(record)
                case log.OwnerChange():
                    self._owner(key, record)
                case log.PodWarning():
                    self._attempts.warning(key, record)
                case log.Gap():
                    self._gap(record)
                case _:
                    assert_never(record)
        except Exception as error:  # One odd record must not stop its partition.
            self._fault(key, error)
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
        epoch_starts_at = self._runs.owner_changed(owner) if owner.said.scope == "run" else None
        # Its pods are visited only for these rare changes, never for each change of its status.
        if epoch_starts_at is not None or not before or _matters(before) != _matters(owner):
            self._attempts.owner_changed(owner, epoch_starts_at)

    def _gap(self, gap: log.Gap) -> None:
        clock = self.state.clock(gap.watcher)
        clock.gaps += max(gap.time - max(gap.since, clock.gap_ended_at), 0)
        clock.gap_ended_at = max(clock.gap_ended_at, gap.time)
        self.state.clocks.put(gap.watcher, clock)

    def _tick(self, tick: log.Tick) -> None:
        clock = self.state.clock(tick.watcher)
        if tick.cluster_uid != clock.cluster_uid:
            clock.cluster_uid = tick.cluster_uid
            self.state.clocks.put(tick.watcher, clock)
        for due, name, entry in self.state.due_by(tick.watcher, tick.time - clock.gaps):
            self._set_time(entry.key, due + clock.gaps)
            try:
                self._deadline_passed(name, entry)
            except Exception as error:
                self._fault(entry.key, error)
        self._context.now = tick.time
        self._runs.publish_counts()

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

    def _fault(self, key: str, error: Exception) -> None:
        logger.debug("a step failed", exc_info=error)
        self._faults.append(f"the step failed for {key}: {type(error).__name__}: {error}")
        self._runs.degrade(key)
        for name, action in self.state.actions.items():
            if action.key == key:
                self.state.actions.put(name, action)  # So that it is withdrawn.


def _matters(owner: OwnerState) -> tuple[object, ...]:
    return owner.absent, owner.said.uid, owner.said.outputs
