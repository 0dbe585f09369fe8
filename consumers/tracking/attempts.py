"""A stage attempt's life: one pod, from its first record until it is forgotten."""

import re

import msgspec

from podwire import rules
from podwire.consumers.tracking import judge, owners
from podwire.consumers.tracking.context import Context, Sighting
from podwire.consumers.tracking.runs import Runs
from podwire.consumers.tracking.state import Attempt, OwnerState, Run, Verdict, entry_id
from podwire.consumers.verdicts import containers, outputs, waits
from podwire.consumers.verdicts.facts import Subject, Warnings
from podwire.schemas import codec, log, topics

_NO_WARNINGS = Warnings()
_FAILED_PULL = re.compile(r'Failed to pull image "(?P<image>[^"]{1,512})"')
_MAX_IMAGES = 8
_MAX_PULL_BYTES = 8 << 10
_SAME_STATES = (rules.PULL_REASONS, rules.CREATING_REASONS)
_encode = msgspec.json.Encoder().encode
_from_json = msgspec.json.Decoder(log.PodChange).decode


class Attempts:
    def __init__(self, context: Context, runs: Runs) -> None:
        self._context, self._runs = context, runs
        self._state = context.state
        rules = context.settings.rules
        self._helpers = (*rules.helpers, *rules.extra_helpers)

    def pod_changed(self, key: str, record: log.PodChange, avro: bytes) -> None:
        name = entry_id(key, record.pod.uid)
        attempt = self._state.attempts.get(name) or Attempt(key=key, watcher=record.watcher)
        identity_only = record.change in ("vanished", "left") and not record.resource_version
        if not attempt.epoch:
            if not record.pod.profile or identity_only:
                return
            self._admit(name, attempt, record.pod)
        elif attempt.deleted:
            return
        elif identity_only:
            record, avro = (
                msgspec.structs.replace(last_record(attempt.last), change=record.change),
                b"",
            )
        if record.zone or record.capacity:  # Kept, since a node is often gone before its pods.
            attempt.zone, attempt.capacity = record.zone, record.capacity
        attempt.gone = record.change in ("deleted", "left", "vanished")
        attempt.deleted = record.change == "deleted"
        attempt.last = avro or _encode(record)
        self._state.attempts.put(name, attempt)  # Now, so that a fault cannot admit it twice.
        _remember_pulls(attempt, record.pod)
        if record.pod.owner or attempt.owner:
            self._follow_owner(name, attempt, record.pod)
        self._evaluate(name, attempt, record)

    def warning(self, key: str, record: log.PodWarning) -> None:
        name, context = entry_id(key, record.pod_uid), self._context
        attempt = self._state.attempts.get(name) or Attempt(key=key, watcher=record.watcher)
        known = attempt.warnings or _NO_WARNINGS
        noted = _noting(known, record)
        if noted == known or (attempt.verdict and attempt.verdict.final):
            return
        attempt.warnings = noted
        if attempt.epoch:
            self._evaluate(name, attempt, last_record(attempt.last))
        else:
            due = context.watched + context.settings.state.keep_pods
            self._state.save(self._state.attempts, name, attempt, context.watcher, due)

    def owner_changed(self, owner: OwnerState, epoch_starts_at: int | None) -> None:
        """Its existence, its identity or its outputs changed."""
        context = self._context
        for name in self._state.attempts_of_owner.members(entry_id(owner.key, owner.said.id)):
            attempt = self._state.attempts[name]
            record = last_record(attempt.last)
            pod = record.pod
            self._follow_owner(name, attempt, pod)
            is_its_own = not attempt.counted and attempt.owner_uid in ("", owner.said.uid)
            joins = bool(is_its_own and epoch_starts_at and pod.created_at >= epoch_starts_at)
            if joins:
                run = self._state.runs[owner.key]
                self._runs.count_in(run, attempt, pod, context.profile(pod.profile))
            # Another watcher may report the owner, but a pod's timers stay with its own.
            context.use_clock_of(record.watcher)
            self._evaluate(name, attempt, record, afresh=joins)

    def deadline_passed(self, name: str, attempt: Attempt) -> None:
        if attempt.epoch and not attempt.gone:
            self._evaluate(name, attempt, last_record(attempt.last))
            return
        self._state.attempts.drop(name)
        for owner in (attempt.owner, attempt.outputs_from):
            self._state.attempts_of_owner.discard(entry_id(attempt.key, owner), name)
        if attempt.epoch:
            run = self._state.runs[attempt.key]
            run.pods -= 1
            self._runs.review(run)

    def _admit(self, name: str, attempt: Attempt, pod: log.Pod) -> None:
        attempt.stage = pod.stage or log.RunKey.parse(attempt.key).run
        attempt.index, attempt.outputs_from = pod.index, pod.outputs_from
        if pod.outputs_from:
            self._state.attempts_of_owner.add(entry_id(attempt.key, pod.outputs_from), name)
        self._runs.admit(attempt, pod, self._context.profile(pod.profile))

    def _follow_owner(self, name: str, attempt: Attempt, pod: log.Pod) -> None:
        if pod.owner != attempt.owner:
            self._state.attempts_of_owner.discard(entry_id(attempt.key, attempt.owner), name)
            attempt.owner, attempt.owner_uid = pod.owner, ""
            if pod.owner:
                self._state.attempts_of_owner.add(entry_id(attempt.key, pod.owner), name)
        owner = owners.of(self._state, attempt)
        if pod.owner_uid:
            attempt.owner_uid = pod.owner_uid
        elif owner and 0 < owner.said.created_at <= pod.created_at:
            # A pod that gives no UID belongs to the latest owner that is older than itself.
            attempt.owner_uid = owner.said.uid

    def _evaluate(
        self, name: str, attempt: Attempt, record: log.PodChange, *, afresh: bool = False
    ) -> None:
        context, pod = self._context, record.pod
        run = self._state.runs[attempt.key]
        before = after = attempt.verdict
        due = None
        subject = self._subject(attempt, record, run)
        if after is None or not after.final:
            after, due = judge.judge(context, attempt, record, subject)
        if attempt.gone:
            keep = context.settings.state
            due = context.watched + (keep.keep_pods if after.final else keep.keep_runs)
        # An ending is published once, though the pod may come to count in a later epoch.
        if afresh and not (before and before.final):
            before = None
        changed = self._read_outputs(attempt, subject) | _differs(before, after)
        attempt.verdict = after
        self._state.save(self._state.attempts, name, attempt, context.watcher, due)
        sighting = Sighting(name, attempt, after, subject, run)
        exits_now = after.final and not attempt.exited and _has_exited(subject, after)
        attempt.exited |= exits_now
        for view in context.views:
            if changed:
                view.stage_changed(sighting, before)
            if exits_now:
                view.coordinator_exited(sighting)
            view.pod_seen(sighting)
        if afresh or before is None or before.phase != after.phase:
            self._runs.phase_changed(run, attempt, pod, None if afresh else before, after)

    def _subject(self, attempt: Attempt, record: log.PodChange, run: Run) -> Subject:
        pod = record.pod
        profile = self._context.profile(pod.profile)
        helpers = (*self._helpers, *profile.helpers) if profile.helpers else self._helpers
        return Subject(
            pod,
            profile,
            containers.deciding(pod, profile, helpers),
            helpers,
            record.change == "deleted",
            attempt.warnings or _NO_WARNINGS,
            owners.stop_for(self._state, attempt, pod, run),
            record.time,
        )

    def _read_outputs(self, attempt: Attempt, subject: Subject) -> bool:
        holder = None
        if attempt.outputs_from:
            holder = self._state.owners.get(entry_id(attempt.key, attempt.outputs_from))
        held = holder.said.outputs if holder and not holder.gone else ""
        found = outputs.of(subject.pod, subject.profile, subject.deciding, held)
        if attempt.outputs and attempt.verdict and attempt.verdict.final:
            # Their holder may be deleted before the pod is.
            found = outputs.within_limits(attempt.outputs | found)
        if not found or found == attempt.outputs:
            return False
        attempt.outputs = found
        return True


def last_record(last: bytes) -> log.PodChange:
    return _from_json(last) if last.startswith(b"{") else codec.of(topics.POD_EVENTS).decode(last)


def _noting(known: Warnings, record: log.PodWarning) -> Warnings:
    message = record.message
    if record.reason == "Evicted":
        return msgspec.structs.replace(known, evicted=message, evicted_at=record.first_at)
    # The kubelet follows "not found" with a timeout that names no cause.
    if record.reason == "FailedMount" and (
        waits.says_volume_is_missing(message) or not waits.says_volume_is_missing(known.mount)
    ):
        return msgspec.structs.replace(known, mount=message)
    if pull := _FAILED_PULL.match(message):
        return _noting_pull(known, pull["image"], message)
    return known


def _remember_pulls(attempt: Attempt, pod: log.Pod) -> None:
    """Older kubelets leave the cause out of the back-off message."""
    for container in pod.containers:
        if container.reason in rules.PULL_REASONS:
            known = attempt.warnings or _NO_WARNINGS
            attempt.warnings = _noting_pull(known, container.image, container.message)


def _noting_pull(known: Warnings, image: str, message: str) -> Warnings:
    if not waits.names_a_cause(message, image) or len(_encode(message)) > _MAX_PULL_BYTES:
        return known
    pulls = list((known.pulls | {image: message}).items())
    return msgspec.structs.replace(known, pulls=dict(pulls[-_MAX_IMAGES:]))


def _differs(before: Verdict | None, after: Verdict) -> bool:
    """A message that is reworded, or a wait with nothing to show, is no news."""
    if before is None or before.phase != after.phase:
        return True
    if before.rule != after.rule:
        return bool(before.reason or after.reason)
    if before.reason == after.reason:
        return False
    return not any(before.reason in same and after.reason in same for same in _SAME_STATES)


def _has_exited(subject: Subject, verdict: Verdict) -> bool:
    if verdict.phase == "Succeeded":  # Even if the pod shows no container statuses.
        return True
    return bool(subject.deciding) and all(c.state == "terminated" for c in subject.deciding)
