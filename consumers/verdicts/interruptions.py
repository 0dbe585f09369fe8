"""What stopped a pod from outside: its own limits, its owner, its node, or a deletion.

Each of these outranks an exit code, unless the container had ended before it began.
"""

from collections.abc import Iterator

from podwire import rules, times
from podwire.consumers.verdicts.facts import Finding, Subject, failure
from podwire.rules import Group
from podwire.schemas import log

_OWN_LIMITS = ("storage-limit", "pod-deadline")
_CANCELLED = {
    "stop": ("OwnerStopped", "was stopped"),
    "suspend": ("OwnerSuspended", "was suspended"),
    "delete": ("OwnerDeleted", "was deleted"),
    "over": ("RunOver", "was already over"),
}


def find(subject: Subject, ended: log.Exit | None, *, succeeded: bool) -> Finding | None:
    """`ended` is the exit that would otherwise decide the stage, if there is one."""
    for began, finding in _candidates(subject, ended, succeeded):
        if ended is None:
            return finding
        if ended.finished_at >= began if ended.finished_at else not _had_succeeded(subject):
            return finding
    return None


def _had_succeeded(subject: Subject) -> bool:
    return subject.pod.phase == "Succeeded" and subject.warnings.evicted is None


def _candidates(
    subject: Subject, ended: log.Exit | None, succeeded: bool
) -> Iterator[tuple[int, Finding]]:
    """In order of rank, each with the time at which it began."""
    pod = subject.pod
    deleting = subject.deleted or bool(pod.deletion_at)
    if not (deleting or ended or pod.phase == "Failed"):
        return
    disruption = next(
        (c for c in pod.conditions if c.type == "DisruptionTarget" and c.status == "True"), None
    )
    by_node = _by_node(subject, ended, disruption)
    if by_node and by_node[1].basis in _OWN_LIMITS:
        yield by_node
    deletion_began = _deletion_began(subject, ended) if deleting else None
    if by_owner := _by_owner(subject, ended, deletion_began):
        yield by_owner
    if by_node:
        yield by_node
    if disruption:
        rule = rules.first_match(Group.DISRUPTION, disruption.reason, disruption.message)
        assert rule
        finding = failure(rule, disruption.reason, disruption.message)
        if disruption.reason == "TerminationByKubelet":
            yield _before_the_kill(pod, disruption), finding
        elif deleting or not succeeded:  # Alone, the condition is only an intention.
            yield disruption.since, finding
    if deletion_began is not None:
        if subject.profile.role == "expendable":
            yield deletion_began, Finding("Cancelled", "expendable", reason="NoLongerNeeded")
        message = "the pod was deleted before it finished"
        yield deletion_began, failure(rules.BY_NAME["deleted"], "PodDeleted", message)


def _by_node(
    subject: Subject, ended: log.Exit | None, disruption: log.Condition | None
) -> tuple[int, Finding] | None:
    pod, warnings = subject.pod, subject.warnings
    reason, message = pod.reason, pod.message
    if warnings.evicted is not None and reason in ("", "Evicted"):
        reason, message = "Evicted", message or warnings.evicted
    deadline = pod.started_at + pod.active_deadline * times.SECOND
    has_deadline = pod.started_at and pod.active_deadline
    if (
        not reason
        and has_deadline
        and ended
        and _signalled(ended)
        and ended.finished_at >= deadline
    ):
        reason = "DeadlineExceeded"
    rule = rules.first_match(Group.POD, reason, message) if reason else None
    if rule is None:
        return None
    if reason == "DeadlineExceeded" and has_deadline:
        began = deadline
    elif reason == "Evicted" and warnings.evicted_at:
        began = warnings.evicted_at
    else:
        began = _before_the_kill(pod, disruption)
    # If nothing ended after it, the exit was the kill, whatever the clocks say.
    last_exit = max((container.finished_at for container in pod.containers), default=0)
    if pod.reason and pod.phase == "Failed" and not _any_running(pod):
        began = min(began, last_exit)
    return began, failure(rule, reason, message)


def _by_owner(
    subject: Subject, ended: log.Exit | None, deletion_began: int | None
) -> tuple[int, Finding] | None:
    stop, pod, marks = subject.stop, subject.pod, subject.profile.stopped_when
    if not stop.intent and marks and marks.matches(pod.labels | pod.annotations):
        stop = stop._replace(intent="stop", owner="its run")
    if deletion_began is not None:
        began = deletion_began
        in_time = (subject.pod.deletion_at == 0) or _as_stamped(pod) >= stop.since
    elif ended and _signalled(ended):
        began = ended.finished_at
        # The owner may be over because of this very exit.
        in_time = stop.intent != "over" or (began > stop.since if stop.since else not stop.ahead)
    else:
        return None
    past_deadline = 0 < stop.deadline_at <= max(began, _as_stamped(pod))
    if stop.intent == "deadline" or (past_deadline and not stop.intent):
        message = f"the deadline of {stop.owner} ran out"
        return began, failure(rules.BY_NAME["owner-deadline"], "DeadlineExceeded", message)
    if stop.intent and in_time:
        reason, what = _CANCELLED[stop.intent]
        return began, Finding("Cancelled", "stopped-by-owner", None, reason, f"{stop.owner} {what}")
    return None


def _deletion_began(subject: Subject, ended: log.Exit | None) -> int:
    pod = subject.pod
    if not pod.deletion_at:
        # Only the DELETED shows it: any exit that the object holds came first.
        return 0 if ended is None or _signalled(ended) else ended.finished_at + 1
    if not pod.deletion_grace and ended and _signalled(ended):
        # The kubelet's last delete resets the stamps, which hides when the first one came.
        return pod.deletion_at - (pod.termination_grace + 5) * times.SECOND
    return _as_stamped(pod)


def _as_stamped(pod: log.Pod) -> int:
    return pod.deletion_at - pod.deletion_grace * times.SECOND


def _before_the_kill(pod: log.Pod, disruption: log.Condition | None) -> int:
    """The kubelet stamps the pod only after the containers have had their grace period."""
    stamp = disruption.since if disruption else 0
    stamp = stamp or max((container.finished_at for container in pod.containers), default=0)
    return stamp - (pod.termination_grace + 5) * times.SECOND


def _any_running(pod: log.Pod) -> bool:
    return any(container.state == "running" for container in pod.containers)


def _signalled(ended: log.Exit) -> bool:
    return ended.code in rules.SIGNAL_EXITS and ended.reason != "OOMKilled"
