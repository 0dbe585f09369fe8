"""Decides from the log which pods qualify for deletion. It deletes nothing."""

import msgspec

from podwire import times
from podwire.consumers.tracking import owners
from podwire.consumers.tracking.context import Outcome, PodObservation, View
from podwire.consumers.tracking.state import Action, entry_id
from podwire.consumers.verdicts import containers
from podwire.schemas import status


class Plan(msgspec.Struct):
    record: status.Cleanup
    profile: str
    owner: str
    owner_uid: str
    deciding: list[str]
    unsafe: str


class CleanupView(View):
    name = "cleanup"

    def pod_seen(self, observation: PodObservation) -> None:
        context, actions = self.context, self.context.state.actions
        name = entry_id(self.name, observation.id)
        known, reason = actions.get(name), self._qualifies(observation)
        # An armed action has a deadline only once its pod has gone. A restore of etcd undoes that.
        if known and known.kind == reason and not (known.armed and known.due is not None):
            return
        if known:
            # Our own deletion can come back through the log before its outcome is stored.
            going = observation.attempt.gone or observation.subject.pod.deletion_at
            if going and known.armed and not known.done and context.settings.cleanup.delete:
                due = context.watched + context.settings.state.keep_runs
                context.state.save(actions, name, known, context.watcher, due)
                return
            actions.drop(name)
        if reason:
            action = Action(
                key=observation.run.key,
                watcher=context.watcher,
                consumer=self.name,
                kind=reason,
                subject=msgspec.Raw(msgspec.json.encode(self._plan(observation, reason))),
            )
            context.state.save(actions, name, action, context.watcher, self._due(reason))

    def gap_ended(self) -> None:
        """A delay that began during the gap starts again, and does not also last the gap."""
        state, watcher = self.context.state, self.context.watcher
        for name, action in state.actions.items():
            waits = action.consumer == self.name and action.watcher == watcher and not action.armed
            if waits and action.due is not None and action.due > (due := self._due(action.kind)):
                state.save(state.actions, name, action, watcher, due)

    def action_due(self, name: str, action: Action) -> None:
        if action.armed:  # Its pod went long ago, and no outcome came.
            self.context.state.actions.drop(name)
            return
        context, plan = self.context, msgspec.json.decode(action.subject, type=Plan)
        if action.kind == "orphan" and context.is_unsynced(plan.profile):
            # Its owner may be a namesake that the watch has yet to deliver.
            state = context.state
            state.save(state.actions, name, action, context.watcher, context.retry_at)
            return
        action.armed, action.done = True, bool(plan.unsafe)
        self._publish(plan, Outcome("skipped", plan.unsafe) if plan.unsafe else Outcome("planned"))

    def action_ended(self, name: str, action: Action, outcome: Outcome) -> None:
        if outcome.result == "held" and action.held:
            return
        action.held, action.done = outcome.result == "held", outcome.result != "held"
        self._publish(msgspec.json.decode(action.subject, type=Plan), outcome)
        state = self.context.state
        attempt = state.attempts.get(name.partition("|")[2])
        if action.done and (attempt is None or attempt.gone):
            state.actions.drop(name)
        else:  # Keep it while the pod exists, so that it is not planned again.
            state.actions.put(name, action)

    def _due(self, reason: str) -> int:
        cleanup = self.context.settings.cleanup
        delay = cleanup.orphan_grace if reason == "orphan" else cleanup.finished_delay
        return self.context.watched + delay

    def _qualifies(self, observation: PodObservation) -> status.CleanupReason | None:
        attempt, pod = observation.attempt, observation.subject.pod
        if attempt.gone or pod.deletion_at or observation.run.degraded:
            return None
        if not pod.loosely_owned and owners.is_lost(self.context.state, attempt):
            return "orphan"
        # The kubelet stops native sidecars by itself.
        if attempt.exited and any(c.role == "main" for c in containers.still_running(pod)):
            return "finished"
        return None

    def _plan(self, observation: PodObservation, reason: status.CleanupReason) -> Plan:
        attempt, subject = observation.attempt, observation.subject
        running = ", ".join(container.name for container in containers.still_running(subject.pod))
        evidence = f"its work has ended, and {running} keeps it running"
        unsafe = ""
        if reason == "orphan":
            evidence = f"its owner {attempt.owner} is gone"
        elif (kind := subject.profile.owner_kind(attempt.owner)) and kind.counts_deletions:
            unsafe = f"{evidence}; its {kind.kind} would count a deletion as a failure"
        elif not subject.profile.delete_finished:
            unsafe = f"{evidence}; the profile {subject.profile.name} leaves that to the engine"
        fields = self.context.stage_fields(observation)
        record = status.Cleanup(**fields, reason=reason, outcome="planned", message=evidence)
        deciding = [container.name for container in subject.deciding]
        return Plan(
            record, subject.profile.name, attempt.owner, attempt.owner_uid, deciding, unsafe
        )

    def _publish(self, plan: Plan, outcome: Outcome) -> None:
        record = msgspec.structs.replace(
            plan.record,
            time=times.to_datetime(self.context.now),
            outcome=outcome.result,
            message=outcome.message or plan.record.message,
        )
        self.context.publish(record)
