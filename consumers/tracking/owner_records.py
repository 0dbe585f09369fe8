"""Applies owners' records to their runs and pods.

A Job can be recreated before the pod watch has shown how its predecessor ended. The new Job's
records are then deferred until that ending is published, or until the log has a pod of its own.
"""

from podwire.consumers.tracking import kept_outputs, owners
from podwire.consumers.tracking.attempts import Attempts
from podwire.consumers.tracking.context import Context
from podwire.consumers.tracking.runs import Runs
from podwire.consumers.tracking.state import OwnerState, Run, entry_id
from podwire.schemas import codec, log, topics

_MAX_DEFERRED_BYTES = 64 << 10

_AboutOwner = log.OwnerChange | log.PodWarning


class OwnerRecords:
    def __init__(self, context: Context, runs: Runs, attempts: Attempts) -> None:
        self._context, self._state = context, context.state
        self._runs, self._attempts = runs, attempts

    def apply(self, key: str, record: _AboutOwner) -> None:
        run = self._state.runs.get(key)
        if run and isinstance(record, log.OwnerChange) and self._has_pods_already(run, record):
            if run.is_ending:
                self._end_now(run)
                self.apply_deferred(key)
            run = self._state.runs[key]
        if isinstance(record, log.OwnerChange) and record.owner.api:
            if owner := self._runs.engine_answered(key, record.owner):
                self._attempts.review_held(owner)
        elif run and self._is_deferring(run) and _is_of_next_owner(run, record):
            self._defer(run, record)
        elif isinstance(record, log.OwnerChange):
            self._owner_changed(key, record)
        elif owner := self._state.owners.get(entry_id(key, record.owner)):  # noqa: SIM102
            if owner.said.uid in ("", record.owner_uid):
                self._runs.owner_event(owner, record)

    def before_pod(self, key: str, pod: log.Pod) -> None:
        """Starts the epoch of a deferred owner if this is its first pod."""
        while (run := self._state.runs.get(key)) and run.deferred:
            attempt = self._state.attempts.get(entry_id(key, pod.uid))
            if (attempt and attempt.epoch) or not any(_owns(r, pod) for r in _deferred(run)):
                return
            self._end_now(run)
            self.apply_deferred(key)

    def apply_deferred(self, key: str) -> None:
        while (run := self._state.runs.get(key)) and run.deferred and not run.is_ending:
            records, run.deferred = _deferred(run), []
            self._state.runs.put(key, run)
            for record in records:
                # A deadline that is noticed late is older than the records that waited for it.
                self._context.now = max(self._context.now, record.time)
                self.apply(key, record)

    def _has_pods_already(self, run: Run, record: log.OwnerChange) -> bool:
        """Whether this is a next owner whose pods came before it. They then leave this epoch."""
        said = record.owner
        if record.change != "added" or not run.owner or not _is_of_next_owner(run, record):
            return False
        if said.api or run.is_asked or self._context.only_hosts_run(said):
            return False
        if not run.owner_uid or said.created_at <= run.owner.said.created_at:
            return False
        return self._attempts.hand_over(run, said.id, lambda pod: _owns(record, pod))

    def _is_deferring(self, run: Run) -> bool:
        """After a hosting Job or an engine's answer, another Job is a retry, not a new epoch."""
        if not (run.is_ending and run.owner and self._context.max_lag):
            return False
        return not run.is_asked and not self._context.only_hosts_run(run.owner.said)

    def _defer(self, run: Run, record: _AboutOwner) -> None:
        run.deferred = [*run.deferred, codec.of(topics.POD_EVENTS).encode(record)]
        self._state.runs.put(run.key, run)
        if sum(map(len, run.deferred)) > _MAX_DEFERRED_BYTES:
            self._end_now(run)

    def _end_now(self, run: Run) -> None:
        self._attempts.release(self._state.held_attempts.members(run.key))
        self._runs.end_now(run)

    def _owner_changed(self, key: str, record: log.OwnerChange) -> None:
        run, said = self._state.runs.get(key), record.owner
        had_verdict = run and run.owner and run.owner.said.phase and not run.is_asked
        if had_verdict and said.scope == "run" and record.change == "modified" and not said.phase:
            # It is being run again, as by `argo retry`, so its last epoch ends at once.
            self._attempts.release(self._state.held_attempts.members(key))
        name = entry_id(key, said.id)
        before = self._state.owners.get(name)
        is_replaced = before is not None and said.uid not in ("", before.said.uid)
        if before and is_replaced and before.said.phase and said.scope == "stage":
            # A gang restarts under the same names. Only the old owner shows which pod ended it.
            held = self._state.held_attempts.unordered(key)
            self._attempts.release(sorted(held & self._state.attempts_of_owner.unordered(name)))
        owner = owners.apply(self._context, key, kept_outputs.of_owner(self._context, record))
        if owner is None:
            return
        if owner.said.scope == "queue":
            self._runs.workload_changed(owner)
            self._attempts.review_held(owner)
            return
        if owner.said.scope == "stage":
            self._runs.stage_owner_changed(owner)
        epoch_starts_at = self._runs.owner_changed(owner) if owner.said.scope == "run" else None
        # Judging all its pods is costly, so a mere change of status does not do it.
        if epoch_starts_at is not None or not before or _identity(before) != _identity(owner):
            self._attempts.owner_changed(owner, epoch_starts_at)
        if not before or _reason_to_stop(before) != _reason_to_stop(owner):
            self._attempts.review_held(owner)


def _deferred(run: Run) -> list[_AboutOwner]:
    return [codec.of(topics.POD_EVENTS).decode(encoded) for encoded in run.deferred]


def _is_of_next_owner(run: Run, record: _AboutOwner) -> bool:
    if isinstance(record, log.PodWarning):
        return bool(run.deferred) and record.owner_uid != run.owner_uid
    said = record.owner
    return said.scope == "run" and said.uid not in ("", run.owner_uid, *run.former_owners)


def _owns(record: _AboutOwner, pod: log.Pod) -> bool:
    """Whether the pod belongs to this owner: by UID if it gives one, or else by creation time."""
    if not isinstance(record, log.OwnerChange):
        return False
    said = record.owner
    if pod.owner_uid and pod.owner == said.id:
        return pod.owner_uid == said.uid
    return 0 < said.created_at <= pod.created_at


def _identity(owner: OwnerState) -> tuple[object, ...]:
    return owner.absent, owner.said.uid, owner.said.outputs


def _reason_to_stop(owner: OwnerState) -> tuple[object, ...]:
    said = owner.said
    return said.intent, said.phase, said.deadline_at, said.resumed_at, owner.absent
