"""Why a run stands as it does: what was seen, which rule fired, and what it still waits for."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Literal

import msgspec

from podwire import times
from podwire.consumers.tracking import grounds, stages
from podwire.consumers.tracking.state import Run, entry_id
from podwire.replay import timeline
from podwire.replay.pipeline import Pipeline
from podwire.schemas import log, status
from podwire.settings.model import Settings

_GROUNDS = {
    "owner": "its owner ended it",
    "stages": "its declared stages ended it",
    "quiet": "it went quiet, so its latest attempts decided, and the ending is inferred",
}
_MAX_LISTED = 20


class Moment(msgspec.Struct, frozen=True):
    time: datetime
    kind: Literal["seen", "verdict", "run", "cleanup"]
    subject: str
    text: str


class Explanation(msgspec.Struct):
    key: str
    pod: str | None = None
    run: status.WorkflowStatus | None = None
    why: str = ""
    waiting_for: list[str] = []
    next_steps: list[str] = []
    stages: dict[str, status.StageStatus] = {}
    timeline: list[Moment] = []


class Explainer:
    def __init__(self, settings: Settings, wanted: Callable[[str], bool], pod: str = "") -> None:
        """Explains the `wanted` runs whole, and of other runs the pod with that name."""
        self._pipeline = Pipeline(settings)
        self._quiet = {profile.name: profile.quiet for profile in settings.engines}
        self._wanted, self._pod = wanted, pod
        self._found: dict[str, Explanation] = {}
        self._names: dict[str, str] = {}
        self._last_said: dict[tuple[str, str], str] = {}
        self._early_warnings: dict[str, list[log.PodWarning]] = {}

    def take(self, key: str, record: log.LogRecord) -> None:
        if key not in self._found and isinstance(record, log.PodChange | log.OwnerChange):
            if self._wanted(key):
                self._found[key] = Explanation(key)
            elif isinstance(record, log.PodChange) and record.pod.name == self._pod:
                self._found[key] = Explanation(key, self._pod)
        self._note_seen(key, record)
        for derived_key, derived in self._pipeline.apply(key, record):
            if found := self._found.get(derived_key):
                self._note_derived(found, derived)

    def finish(self) -> Iterator[Explanation]:
        for found in self._found.values():
            run = self._pipeline.state.runs.get(found.key)
            if found.run and found.run.ended_by:
                found.why = f"{_GROUNDS[found.run.ended_by]}: {found.run.message}"
            elif run:
                found.why = "it has not ended"
                found.waiting_for = [*self._pods_awaited(found), *self._ending_awaited(run)]
            found.next_steps = _next_steps(found)
            if found.run or found.stages:
                yield found

    def _note_seen(self, key: str, record: log.LogRecord) -> None:
        if isinstance(record, log.Gap):
            for found in self._found.values():
                if not (found.run and found.run.ended_by):
                    self._add(found, record.time, "watcher", timeline.of_gap(record))
        elif isinstance(record, log.PodWarning) and record.pod_uid not in self._names:
            self._early_warnings = {
                record.pod_uid: [*self._early_warnings.get(record.pod_uid, ()), record]
            }
        elif found_run := self._found.get(key):
            self._note_change(found_run, record)

    def _note_change(self, found: Explanation, record: log.LogRecord) -> None:
        if isinstance(record, log.PodChange) and found.pod in (None, record.pod.name):
            self._names[record.pod.uid] = record.pod.name
            for warning in self._early_warnings.pop(record.pod.uid, ()):
                self._note_change(found, warning)
            self._add(found, record.time, record.pod.name, timeline.of_pod(record))
        elif isinstance(record, log.OwnerChange):
            self._add(found, record.time, record.owner.id, timeline.of_owner(record))
        elif isinstance(record, log.PodWarning):
            text = f"Warning {record.reason}: {record.message.strip()}"
            moment = Moment(
                times.to_datetime(record.time), "seen", self._names[record.pod_uid], text
            )
            found.timeline.append(moment)

    def _add(self, found: Explanation, time: int, subject: str, text: str) -> None:
        if text and self._last_said.get((found.key, subject)) != text:
            self._last_said[found.key, subject] = text
            found.timeline.append(Moment(times.to_datetime(time), "seen", subject, text))

    def _note_derived(self, found: Explanation, record: status.RunRecord) -> None:
        if isinstance(record, status.WorkflowStatus):
            before, found.run = found.run, record
            if before is None or (before.epoch, before.phase) != (record.epoch, record.phase):
                ground = f", on the ground {record.ended_by}" if record.ended_by else ""
                epoch = f" (epoch {record.epoch})" if record.epoch > 1 else ""
                text = f"{record.phase}{ground}{epoch}"
                found.timeline.append(Moment(record.time, "run", record.run, text))
        elif isinstance(record, status.StageStatus) and found.pod in (None, record.pod):
            found.stages[record.pod_uid] = record
            if record.rule not in ("pending", "kubelet-silent", "slow-start") or record.failure:
                found.timeline.append(Moment(record.time, "verdict", record.pod, _verdict(record)))
        elif isinstance(record, status.Cleanup) and found.pod in (None, record.pod):
            text = f"{record.reason} pod, deletion {record.outcome}: {record.message}"
            found.timeline.append(Moment(record.time, "cleanup", record.pod, text))

    def _pods_awaited(self, found: Explanation) -> Iterator[str]:
        state = self._pipeline.state
        unfinished = [
            s for s in found.stages.values() if s.phase in ("Pending", "Running", "Stuck")
        ]
        for stage in unfinished[:_MAX_LISTED]:
            text = f"pod {stage.pod}, which is {stage.phase}"
            text += f" ({stage.reason})" if stage.reason else ""
            attempt = state.attempts.get(entry_id(found.key, stage.pod_uid))
            if stage.phase == "Stuck":
                text += ", to recover or to be deleted"
            elif attempt and attempt.verdict and attempt.due is not None:
                at = times.format_instant(attempt.due + state.clock(attempt.watcher).gaps)
                text += f"; the rule {attempt.verdict.rule} makes it Stuck at {at}"
            yield text
        if len(unfinished) > _MAX_LISTED:
            yield f"{len(unfinished) - _MAX_LISTED} more unfinished pods"

    def _ending_awaited(self, run: Run) -> Iterator[str]:
        if run.owner:
            suspended = ", which is suspended," if run.owner.said.intent == "suspend" else ""
            yield f"its owner {run.owner.said.id}{suspended} to give a verdict"
            return
        for name, tally in list(run.declared.items())[:_MAX_LISTED]:
            if not tally.seen:
                yield f"the first pod of stage {name}"
            elif not (tally.unfinished or stages.has_succeeded(tally) or stages.has_failed(tally)):
                missing = stages.needed(tally) - tally.succeeded
                yield f"another attempt at stage {name}, which needs {missing} more to succeed"
        prospect = grounds.prospect(run, 0, self._quiet.get(run.profile, 0))
        if prospect and run.due is not None:
            at = times.format_instant(run.due + self._pipeline.state.clock(run.watcher).gaps)
            yield f"a new pod; with none, it ends on the ground {prospect.ground} at {at}"


def _verdict(stage: status.StageStatus) -> str:
    text = f"{stage.phase}, by the rule {stage.rule}"
    if failure := stage.failure:
        retry = "retryable" if failure.retryable else "not retryable"
        text += f" ({failure.code}, {retry}, blame {failure.blame})"
    evidence = ": ".join(filter(None, (stage.reason, stage.message)))
    outputs = ", ".join(f"{key}={value}" for key, value in stage.outputs.items())
    return (
        text
        + (f", on {evidence}" if evidence else "")
        + (f"; outputs {outputs}" if outputs else "")
    )


def open_failures(found: Explanation) -> list[status.StageStatus]:
    """Failures of this epoch that no later attempt has replaced."""
    latest = {
        (stage.stage, stage.index): stage
        for stage in sorted(found.stages.values(), key=lambda stage: stage.attempt)
        if found.pod or not found.run or stage.epoch == found.run.epoch
    }
    return [stage for stage in latest.values() if stage.failure]


def _next_steps(found: Explanation) -> list[str]:
    run = found.run
    if run and run.phase == "Succeeded" and not found.pod:
        return []
    failures = [run.failure] if run and run.failure and not found.pod else []
    failures += [stage.failure for stage in open_failures(found) if stage.failure]
    return list(dict.fromkeys(failure.hint for failure in failures if failure.hint))[:_MAX_LISTED]
