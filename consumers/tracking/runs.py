"""Tracks each run: its epochs, its pod counts, its one ending in each epoch, and its expiry."""

from collections.abc import Callable

import msgspec

from podwire import times
from podwire.consumers.tracking import (
    blockers,
    holds,
    queues,
    run_endings,
    stages,
    workflow_status,
)
from podwire.consumers.tracking.context import Context, id_of, new_id
from podwire.consumers.tracking.state import Attempt, OwnerState, Run, Verdict, entry_id
from podwire.consumers.verdicts import containers, milestones
from podwire.consumers.verdicts.facts import BY_KUEUE, Subject
from podwire.schemas import log, status
from podwire.settings.profile import Profile

_FORMER_OWNERS = 8


class Runs:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._state = context.state

    def admit(self, attempt: Attempt, pod: log.Pod, profile: Profile) -> Run:
        """Places a new pod in its run, which may start the run or its next epoch."""
        kind = profile.owner_kind(pod.owner)
        uid = pod.owner_uid if kind and kind.scope == "run" else ""
        run = self._get(attempt.key, profile.name, pod.created_at, uid or pod.uid)
        belongs = True
        if kind and kind.only_hosts_run and not run.ended_by:
            pass  # Every Job of an open run is one of its attempts.
        elif uid and run.owner_uid not in ("", uid):
            has_live_owner = run.owner is not None and not run.owner.absent
            has_live_owner &= not (kind and kind.only_hosts_run)
            is_older = uid in run.former_owners or pod.created_at < run.started_at
            belongs = not has_live_owner and not is_older
            if belongs:
                run = self._next_epoch(run, pod.created_at, uid)
        elif self._follows_ending(run, pod, uid):
            run = self._next_epoch(run, pod.created_at, uid, pod.uid)
        elif not uid and run.former_owners and 0 < pod.created_at < _owner_created_at(run):
            belongs = False  # It is an earlier owner's.
        elif not uid and run.is_ending and run.owner and run.owner.gone:
            belongs = pod.created_at <= run.awaited_from  # Or else it is the next owner's.
        run.pods += 1
        attempt.key, attempt.epoch, attempt.number = run.key, run.epoch, pod.attempt or 1
        if belongs and not run.ended_by:
            run.owner_uid = run.owner_uid or uid
            self.count_in(run, attempt, pod, profile)
        self._state.runs.put(run.key, run)
        return run

    def count_in(self, run: Run, attempt: Attempt, pod: log.Pod, profile: Profile) -> None:
        attempt.epoch, attempt.counted = run.epoch, True
        run.started_at = min(run.started_at, pod.created_at or run.started_at)
        run.labels = self._context.chosen_labels(pod.labels) | run.labels
        # Its Job may own one stage, and not the run.
        if owner := self._state.owners.get(entry_id(run.key, pod.owner)):
            _note_schedule(run, owner.said)
        _note_names(run, run.display_name or pod.display_name, run.workflow or pod.workflow)
        attempt.replaceable = False
        was_refused = run.refusal is not None
        blockers.note_pod(run, pod)
        run.unpublished |= was_refused and run.refusal is None
        stages.declare(self._state, run, attempt, pod, profile)
        stages.enter(self._state, run, attempt, pod, profile)

    def note_record(self, run: Run, attempt: Attempt, record: log.PodChange, known: bool) -> None:
        """Stores the times that show whether a pod caused its run's end or was stopped by it.

        `known` is true if an earlier record already showed the pod's deletion or its end.
        """
        if attempt.epoch != run.epoch or not (attempt.counted or run.ended_by):
            return
        before = (run.failure_at, run.deletion_at)
        is_going = record.pod.deletion_at or record.change == "deleted"
        if not (known and is_going):  # The kubelet's final delete changes deletionTimestamp.
            run.failure_at = max(run.failure_at, milestones.last_failure_at(record))
        if is_going and not known:
            attempt.other_deletion_at = run.deletion_at
            run.deletion_at = containers.deleted_at(record.pod) or record.time
        if before != (run.failure_at, run.deletion_at):
            self._state.runs.put(run.key, run)

    @staticmethod
    def counts(run: Run, attempt: Attempt) -> bool:
        return attempt.counted and attempt.epoch == run.epoch and not run.ended_by

    def phase_changed(
        self, run: Run, attempt: Attempt, subject: Subject, before: Verdict | None, after: Verdict
    ) -> None:
        if not self.counts(run, attempt):
            self.review(run)
            return
        context, pod = self._context, subject.pod
        if before:
            run.counts[before.phase] -= 1
        run.counts[after.phase] = run.count(after.phase) + 1
        # The wait of an inferred success counts towards the quiet period.
        seen_at = min(subject.record.time, context.now) - context.gaps
        run.changed_at = max(run.changed_at, seen_at) if after.inferred else context.watched
        if run.is_ending:
            run.awaited_from = context.now
        stages.record(self._state, run, attempt, pod, after, context.now)
        if after.final:
            # By the cluster's clock, since it is compared with pods' creation times.
            exits = [container.finished_at for container in pod.containers]
            ended_at = max([containers.deleted_at(pod), *exits])
            run.boundary = max(
                run.boundary, ended_at if ended_at > 0 else context.now // 1000 * 1000
            )
            run.finished_at = max(run.finished_at, milestones.finished_at(subject))
        kind = subject.profile.owner_kind(pod.owner)
        if (
            kind
            and kind.only_hosts_run
            and stages.slot_of(self._state, attempt).latest[2] == pod.uid
        ):
            run.is_proven = after.phase == "Succeeded" and not after.inferred
            was_lost = after.final and after.failure is not None and after.failure.blame == "system"
            lost_at = min(run.boundary, context.now) - context.gaps
            run.retry_until = lost_at + subject.profile.quiet if was_lost else 0
        if not run.held:
            if after.reason == BY_KUEUE:
                run.reason, run.message = after.reason, f"{pod.name}: {after.message}"
            else:
                run.reason = run.message = ""
        self.review(run, changed=True)

    def owner_changed(self, owner: OwnerState) -> int | None:
        """Applies the run's owner. If that starts an epoch, returns when its pods start from."""
        said = owner.said
        run = self._get(owner.key, said.profile, said.created_at, said.uid)
        is_another = bool(said.uid) and run.owner_uid not in ("", said.uid)
        is_older = said.uid in run.former_owners or said.created_at < _owner_created_at(run)
        # An older owner cannot start an epoch. Nor can one that was only ever found missing.
        if is_another and (is_older or not said.created_at):
            return None
        if is_another and not run.ended_by and self._context.only_hosts_run(said):
            run.former_owners = (*run.former_owners, run.owner_uid)[-_FORMER_OWNERS:]
            run.owner, run.owner_uid = run.owner if run.is_asked else None, said.uid
            is_another = False  # It is a retry.
        if run.is_asked and not (is_another and said.created_at >= run.boundary):
            run.owner_uid = run.owner_uid or said.uid
            self._state.runs.put(run.key, run)
            self.stage_owner_changed(owner)  # The engine has the last word, and not this Job.
            return None
        # An inferred absence must not replace a seen deletion, whose ending may await a tick.
        if owner.inferred and not is_another and run.owner and run.owner.gone:
            return None
        over = run.ended_by or (run.owner and run.owner.said.phase)
        starts_at = None
        if is_another or (over and not said.phase and not owner.absent):
            starts_at = said.created_at if is_another else max(run.boundary, said.created_at)
            run = self._next_epoch(run, said.created_at if is_another else 0, said.uid)
        if not run.owner and not run.counts:  # Its Workload was logged first.
            run.started_at = min(run.started_at, said.created_at or run.started_at)
        was_ending = run.is_ending
        # A copy, since the owner's deadline changes without the run being stored again.
        run.owner = msgspec.structs.replace(owner, due=None)
        run.owner_uid = said.uid or run.owner_uid
        if run.is_ending and not was_ending:
            run.awaited_from = self._context.now
        if not run.ended_by:
            self._note_refusal(run, lambda: blockers.note_owner(self._context, run, owner))
        run.labels = run.labels | self._context.chosen_labels(said.labels)
        _note_schedule(run, said)
        _note_names(run, said.display_name or run.display_name, said.workflow or run.workflow)
        self.review(run, changed=_note_hold(run, said))
        return starts_at

    def engine_answered(self, key: str, said: log.Owner) -> OwnerState | None:
        """Makes the API's resource the run's owner. Only a new pod or Job starts an epoch."""
        context = self._context
        run = self._get(key, said.profile, 0, "")
        before = run.owner.said if run.owner and run.is_asked else None
        if run.ended_by or (before and (before.phase or before == said or said.api == "asked")):
            return None
        run.owner = owner = OwnerState(key=key, watcher=context.watcher, said=said)
        if said.phase:
            run.awaited_from = context.now
            run.boundary = max(run.boundary, said.since or context.now // 1000 * 1000)
        if said.api == "unavailable" and not (before and before.api == said.api):
            run.changed_at = context.watched  # The quiet period starts again.
        _note_names(run, said.display_name or run.display_name, said.workflow or run.workflow)
        self.review(run, changed=_note_hold(run, said))
        return owner

    def stage_owner_changed(self, owner: OwnerState) -> None:
        """A stage's owner affects its run only by reporting that it cannot create its pod."""
        said, run = owner.said, self._state.runs.get(owner.key)
        if blockers.is_refused(said) or (run and run.refusal and run.refusal.owner == said.id):
            run = self._get(owner.key, said.profile, said.created_at, said.uid)
            if not run.ended_by:
                self._note_refusal(run, lambda: blockers.note_owner(self._context, run, owner))
                self.review(run)

    def owner_event(self, owner: OwnerState, event: log.PodWarning) -> None:
        said = owner.said
        run = self._get(owner.key, said.profile, said.created_at, said.uid)
        if not run.ended_by and (said.scope == "stage" or said.uid == run.owner_uid):
            self._note_refusal(run, lambda: blockers.note_event(self._context, run, event))
            if run.refusal:  # The Event may have come after the owner's own end.
                blockers.note_owner(self._context, run, owner)
            self.review(run)

    def workload_changed(self, workload: OwnerState) -> None:
        context, said = self._context, queues.standing(workload)
        if said.state == "finished" and workload.key not in self._state.runs:
            return
        owner = workload.said
        run = self._get(workload.key, owner.profile, owner.created_at, owner.uid)
        if not run.ended_by:
            changed = queues.note(self._state, run, said, context.now)
            run.changed_at = context.watched if changed else run.changed_at
            self.review(run, changed=changed)

    def review(self, run: Run, *, changed: bool = False) -> None:
        """Ends the run if that is due, publishes it if its phase changed, and sets its deadline."""
        context = self._context
        run.time = max(run.time, context.now)
        due = None
        if not run.ended_by:
            due = self._end_if_due(run)
        if not run.ended_by:
            if run.refusal:
                before = blockers.summary(run.refusal)
                refusal_due = blockers.review_refusal(context, run)
                changed |= before != blockers.summary(run.refusal)
                due = min((at for at in (due, refusal_due) if at is not None), default=None)
            self._report_progress(run, changed)
        if run.ended_by and not run.pods and (not run.owner or run.owner.absent or run.is_asked):
            due = context.watched + context.settings.state.keep_runs
        self._state.save(self._state.runs, run.key, run, context.watcher, due)

    def deadline_passed(self, run: Run) -> None:
        if run.ended_by:
            self._state.runs.drop(run.key)
        else:
            self.review(run)

    def end_now(self, run: Run) -> None:
        """Ends the run without waiting for its pods' last records."""
        if not run.ended_by:
            pending = self._pending_ending(run)
            self._end(run, "owner" if run.owner else pending.ended_by if pending else "quiet")

    def adopt(self, run: Run, last: status.WorkflowStatus) -> None:
        """Makes a replayed run follow on from the last record that was published for it."""
        run.sequence = max(run.sequence, last.sequence)
        if last.epoch != run.epoch:
            return
        run.id = last.run_id or run.id
        if last.ended_by and not run.ended_by:
            # Other rules ended it, and an ending is never published twice.
            ended_at = times.from_datetime(last.time)
            self._context.use_clock_of(run.watcher)
            self._context.now = max(run.time, ended_at)
            run.phase, run.ended_by, run.unpublished = last.phase, last.ended_by, False
            run.boundary = max(run.boundary, ended_at // 1000 * 1000)
            self._shrink(run)
            self.review(run)

    def publish_counts(self, key: str) -> None:
        self._publish(self._state.runs[key])

    def republish(self, run: Run) -> None:
        run.republished_at = self._context.now
        self._count_record(run)
        record = workflow_status.of(self._context, run)
        for view in self._context.views:
            view.republish(record)

    def degrade(self, key: str) -> None:
        if (run := self._state.runs.get(key)) and not run.degraded:
            run.degraded = True
            self._state.runs.put(key, run)
            if not run.ended_by:
                self._publish(run)

    def _get(self, key: str, profile: str, created_at: int, uid: str) -> Run:
        context = self._context
        return self._state.runs.get(key) or Run(
            key=key,
            watcher=context.watcher,
            profile=profile,
            time=context.now,
            started_at=created_at or context.now,
            id=new_id(key, 1, uid or str(context.now)),
            republished_at=context.now,
        )

    def _note_refusal(self, run: Run, note: Callable[[], None]) -> None:
        before = blockers.summary(run.refusal)
        note()
        run.unpublished |= before != blockers.summary(run.refusal)

    def _pending_ending(self, run: Run) -> run_endings.PendingEnding | None:
        quiet = self._context.profile(run.profile).quiet
        return run_endings.pending(run, self._context.watched, quiet)

    def _follows_ending(self, run: Run, pod: log.Pod, owner_uid: str) -> bool:
        """Whether the pod starts the next epoch of a run that no Kubernetes object owns."""
        if run.is_asked:
            return bool(run.ended_by) and not owner_uid and pod.created_at > run.boundary
        return not run.owner and self._is_over(run) and (pod.created_at or run.time) >= run.boundary

    def _is_over(self, run: Run) -> bool:
        """Whether the run has ended, or will at the next tick."""
        if run.ended_by or not run.counts:
            return bool(run.ended_by)
        pending = self._pending_ending(run)
        return bool(
            pending and pending.ended_by == "stages" and pending.at <= self._context.watched
        )

    def _end_if_due(self, run: Run) -> int | None:
        """Returns the watched time at which to check again, or None if no deadline applies."""
        pending = self._pending_ending(run)
        if pending is None or run.key in self._state.held_attempts:
            return None
        due = holds.of_run(self._context, run, pending)
        if due is None:
            self._end(run, pending.ended_by)
        return due

    def _report_progress(self, run: Run, changed: bool) -> None:
        started = run.count("Running", "Unknown", "Succeeded", "Failed") > 0
        if not run.announced or (started and run.phase == "Pending"):
            run.phase = "Running" if started else "Pending"
            self._publish(run)
        elif changed or run.unpublished:
            run.unpublished = True
            self._state.unpublished_runs.discard(run.watcher, run.key)
            self._state.unpublished_runs.add(self._context.watcher, run.key)

    def _next_epoch(self, run: Run, started_at: int, owner_uid: str, pod_uid: str = "") -> Run:
        self.end_now(run)
        formers = [uid for uid in (*run.former_owners, run.owner_uid) if uid not in ("", owner_uid)]
        following = Run(
            key=run.key,
            watcher=run.watcher,
            profile=run.profile,
            time=run.time,
            started_at=started_at or self._context.now,
            epoch=run.epoch + 1,
            sequence=run.sequence,
            pods=run.pods,
            owner_uid=owner_uid,
            former_owners=tuple(formers[-_FORMER_OWNERS:]),
            id=new_id(run.key, run.epoch + 1, owner_uid or pod_uid),
            former_ids=(*run.former_ids, id_of(run))[-_FORMER_OWNERS:],
            republished_at=self._context.now,
            deferred=run.deferred,
        )
        if run.is_asked and run.owner and not run.owner.said.phase:
            following.owner = run.owner  # The watcher still follows it, and logs only changes.
            _note_hold(following, run.owner.said)
        queues.note(self._state, following, None, self._context.now)
        self._state.runs.put(run.key, following)
        return following

    def _end(self, run: Run, ended_by: status.EndedBy) -> None:
        ending = run_endings.ending(self._context, run, ended_by)
        run.phase, run.ended_by = ending.phase, ended_by
        run.reason, run.message = ending.reason, ending.message
        if ended_by == "quiet":
            run.boundary = self._context.now // 1000 * 1000
        self._publish(run, ending)
        self._shrink(run)

    def _shrink(self, run: Run) -> None:
        """An ended run stays in state for long, so drop all that it no longer needs."""
        stages.forget(self._state, run)
        run.message, run.counts, run.queue, run.refusal = "", {}, None, None
        run.samples = None
        run.republished_at = run.awaited_from = run.newest_pod_at = run.finished_at = 0

    def _publish(self, run: Run, ending: run_endings.Ending | None = None) -> None:
        self._count_record(run)
        if self._context.run_views:
            record = workflow_status.of(self._context, run, ending)
            for view in self._context.run_views:
                view.run_changed(record)

    def _count_record(self, run: Run) -> None:
        id_of(run)  # Every consumer stores it, whether or not it publishes.
        run.sequence += 1
        run.time = max(run.time, self._context.now)
        run.announced, run.unpublished = True, False
        self._state.unpublished_runs.discard(run.watcher, run.key)
        self._state.runs.put(run.key, run)


def _note_schedule(run: Run, said: log.Owner) -> None:
    if said.schedule and not run.schedule:
        run.schedule, run.due_at = said.schedule, said.due_at
        run.unpublished |= run.announced and not run.ended_by


def _note_hold(run: Run, said: log.Owner) -> bool:
    """Shows why the owner is suspended or waiting. Returns whether that changed."""
    held = queues.held_by(said)
    changed = bool(held[0] or run.held) and held != (run.reason, run.message)
    if changed and not run.ended_by:
        (run.reason, run.message), run.held = held, bool(held[0])
    return changed


def _note_names(run: Run, display_name: str, workflow: str) -> None:
    """Leaves out a name that only repeats the run's, as Tekton gives an embedded pipeline."""
    if (display_name, workflow) != (run.display_name, run.workflow):
        own = log.RunKey.parse(run.key).run
        names = ["" if name == own else name for name in (display_name, workflow)]
        if names != [run.display_name, run.workflow]:
            run.display_name, run.workflow = names
            run.unpublished |= run.announced and not run.ended_by


def _owner_created_at(run: Run) -> int:
    return run.owner.said.created_at if run.owner else 0
