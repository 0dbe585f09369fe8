"""A run's life: its epochs, its counts, its one ending in each epoch, and its expiry."""

from typing import get_args

from podwire import times
from podwire.consumers.tracking import grounds, queues, stages
from podwire.consumers.tracking.context import Context, to_datetime
from podwire.consumers.tracking.state import Attempt, OwnerState, Run, Verdict
from podwire.consumers.verdicts.facts import BY_KUEUE
from podwire.schemas import log, status
from podwire.settings.profile import Profile

_NO_COUNTS = dict.fromkeys(get_args(status.StagePhase), 0)
_FORMER_OWNERS = 8


class Runs:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._state = context.state

    def admit(self, attempt: Attempt, pod: log.Pod, profile: Profile) -> Run:
        """Place a new pod in its run, which may start the run or its next epoch."""
        run = self._get(attempt.key, profile.name, pod.created_at)
        kind = profile.owner_kind(pod.owner)
        uid = pod.owner_uid if kind and kind.scope == "run" else ""
        belongs = True
        if uid and run.owner_uid not in ("", uid):
            has_live_owner = run.owner is not None and not run.owner.absent
            is_older = uid in run.former_owners or pod.created_at < run.started_at
            belongs = not has_live_owner and not is_older
            if belongs:
                run = self._next_epoch(run, pod.created_at, uid)
        elif not run.owner and self._is_over(run) and (pod.created_at or run.time) >= run.boundary:
            run = self._next_epoch(run, pod.created_at, uid)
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
        stages.declare(self._state, run, attempt, pod, profile)
        stages.enter(self._state, run, attempt, pod, profile)

    def phase_changed(
        self, run: Run, attempt: Attempt, pod: log.Pod, before: Verdict | None, after: Verdict
    ) -> None:
        if not attempt.counted or attempt.epoch != run.epoch or run.ended_by:
            self.review(run)
            return
        context = self._context
        run.counts = dict(run.counts)  # Restored runs share theirs.
        if before:
            run.counts[before.phase] -= 1
        run.counts[after.phase] = run.count(after.phase) + 1
        run.changed_at = context.watched
        stages.record(self._state, run, attempt, pod, after, context.now)
        if after.final:
            # By the cluster's clock, since it is compared with pods' creation times.
            exits = [container.finished_at for container in pod.containers]
            ended_at = max([pod.deletion_at - pod.deletion_grace * times.SECOND, *exits])
            run.boundary = max(
                run.boundary, ended_at if ended_at > 0 else context.now // 1000 * 1000
            )
        if not run.held:
            if after.phase == "Stuck" and after.failure:
                run.reason, run.message = after.failure.code, f"{pod.name}: {after.message}"
            elif after.reason == BY_KUEUE:
                run.reason, run.message = after.reason, f"{pod.name}: {after.message}"
            elif not run.count("Stuck"):
                run.reason = run.message = ""
        self.review(run, changed=True)

    def owner_changed(self, owner: OwnerState) -> int | None:
        """Returns, if this starts an epoch, the time from which pods belong to it."""
        said = owner.said
        run = self._get(owner.key, said.profile, said.created_at)
        is_another = bool(said.uid) and run.owner_uid not in ("", said.uid)
        is_older = said.uid in run.former_owners or said.created_at < _owner_created_at(run)
        # An absence that is only inferred cannot start an epoch: nothing is known to have run.
        if is_another and (is_older or not said.created_at):
            return None
        # Nor can it replace a deletion that was seen, whose verdict may be waiting for a tick.
        if owner.inferred and not is_another and run.owner and run.owner.gone:
            return None
        over = run.ended_by or (run.owner and run.owner.said.phase)
        starts_at = None
        if is_another or (over and not said.phase and not owner.absent):
            starts_at = said.created_at if is_another else max(run.boundary, said.created_at)
            run = self._next_epoch(run, said.created_at if is_another else 0, said.uid)
        if not run.owner and not run.counts:  # Its Workload was logged first.
            run.started_at = min(run.started_at, said.created_at or run.started_at)
        run.owner, run.owner_uid = owner, said.uid or run.owner_uid
        run.labels = run.labels | self._context.chosen_labels(said.labels)
        held = queues.held_by(said)
        changed = (held[0] or run.held) and held != (run.reason, run.message)
        if changed and not run.ended_by:
            (run.reason, run.message), run.held = held, bool(held[0])
        self.review(run, changed=bool(changed))
        return starts_at

    def workload_changed(self, workload: OwnerState) -> None:
        context, said = self._context, queues.standing(workload)
        if said.state == "finished" and workload.key not in self._state.runs:
            return
        run = self._get(workload.key, workload.said.profile, workload.said.created_at)
        if not run.ended_by:
            changed = queues.note(self._state, run, said, context.now)
            run.changed_at = context.watched if changed else run.changed_at
            self.review(run, changed=changed)

    def review(self, run: Run, *, changed: bool = False) -> None:
        """End the run if it has ended, publish it if its phase moved, and set its deadline."""
        context = self._context
        run.time = max(run.time, context.now)
        due = None
        if not run.ended_by:
            prospect = self._prospect(run)
            if prospect and prospect.at <= context.watched and self._has_all_the_news(run):
                self._end(run, prospect.ground)
            else:
                due = prospect.at if prospect else None
                self._report_progress(run, changed)
        if run.ended_by and not run.pods and (run.owner is None or run.owner.absent):
            due = context.watched + context.settings.state.keep_runs
        self._state.save(self._state.runs, run.key, run, context.watcher, due)

    def deadline_passed(self, run: Run) -> None:
        if run.ended_by:
            self._state.runs.drop(run.key)
        else:
            self.review(run)

    def publish_counts(self, key: str) -> None:
        self._publish(self._state.runs[key])

    def degrade(self, key: str) -> None:
        if (run := self._state.runs.get(key)) and not run.degraded:
            run.degraded = True
            self._state.runs.put(key, run)
            if not run.ended_by:
                self._publish(run)

    def _get(self, key: str, profile: str, created_at: int) -> Run:
        context = self._context
        return self._state.runs.get(key) or Run(
            key=key,
            watcher=context.watcher,
            profile=profile,
            time=context.now,
            started_at=created_at or context.now,
        )

    def _prospect(self, run: Run) -> grounds.Prospect | None:
        quiet = self._context.profile(run.profile).quiet
        return grounds.prospect(run, self._context.watched, quiet)

    def _is_over(self, run: Run) -> bool:
        """It has ended, or only waits for a tick to say so."""
        if run.ended_by or not run.counts:
            return bool(run.ended_by)
        prospect = self._prospect(run)
        return bool(
            prospect and prospect.ground == "stages" and prospect.at <= self._context.watched
        )

    def _has_all_the_news(self, run: Run) -> bool:
        """An ending is never revised, so it waits a tick for pods whose last change is late."""
        context = self._context
        if context.at_tick:
            return True
        return context.in_step and not (run.owner and (run.unfinished or not run.counts))

    def _report_progress(self, run: Run, changed: bool) -> None:
        started = run.count("Running", "Unknown", "Succeeded", "Failed") > 0
        if not run.announced or (started and run.phase == "Pending"):
            run.phase = "Running" if started else "Pending"
            self._publish(run)
        elif changed or run.unpublished:
            run.unpublished = True
            self._state.unpublished_runs.discard(run.watcher, run.key)
            self._state.unpublished_runs.add(self._context.watcher, run.key)

    def _next_epoch(self, run: Run, started_at: int, owner_uid: str) -> Run:
        if not run.ended_by:
            prospect = self._prospect(run)
            self._end(run, "owner" if run.owner else prospect.ground if prospect else "quiet")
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
        )
        queues.note(self._state, following, None, self._context.now)
        self._state.runs.put(run.key, following)
        return following

    def _end(self, run: Run, ground: status.Ground) -> None:
        ending = grounds.ending(self._state, run, ground)
        run.phase, run.ended_by = ending.phase, ground
        run.reason, run.message = ending.reason, ending.message
        if ground == "quiet":
            run.boundary = self._context.now // 1000 * 1000
        self._publish(run, ending)
        stages.forget(self._state, run)
        # An ended run is kept for long, so it is kept small.
        run.message, run.counts, run.queue = "", {}, None

    def _publish(self, run: Run, ending: grounds.Ending | None = None) -> None:
        run.sequence += 1
        run.time = max(run.time, self._context.now)
        run.announced, run.unpublished = True, False
        self._state.unpublished_runs.discard(run.watcher, run.key)
        self._state.runs.put(run.key, run)
        if not self._context.run_views:
            return
        slot = ending.slot if ending else None
        reason, message = queues.hold_up(run)
        record = status.WorkflowStatus(
            **self._context.run_fields(run),
            sequence=run.sequence,
            phase=run.phase,
            ended_by=run.ended_by,
            inferred=ending is not None and ending.inferred,
            degraded=run.degraded,
            started_at=to_datetime(run.started_at),
            counts=_NO_COUNTS | run.counts,
            reason=reason,
            message=message,
            queue=queues.report(run, self._context.now),
            failure=ending.failure if ending else None,
            failed_stage=slot.stage if slot else None,
            failed_pod=slot.failed_pod if slot else None,
        )
        for view in self._context.run_views:
            view.run_changed(record)


def _owner_created_at(run: Run) -> int:
    return run.owner.said.created_at if run.owner else 0
