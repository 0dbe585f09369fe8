"""Whether a stage attempt has ended, and how."""

import re

from podwire import rules
from podwire.consumers.verdicts import containers, interruptions
from podwire.consumers.verdicts.facts import Finding, Subject, failure
from podwire.rules import Group
from podwire.schemas import log
from podwire.settings.values import matches_any

_Ended = tuple[log.Container, log.Exit]
_JSON = re.compile(r'\s*(\[\s*[{\]]|\{\s*["}])')


def find(subject: Subject) -> Finding | None:
    pod = subject.pod
    failed = _first_failed(subject)
    success = None if failed else _success(subject)
    if failed:
        would_restart = containers.restarts_after(pod, failed[0], failed[1].code)
    else:
        would_restart = any(containers.restarts_after(pod, c, 0) for c in subject.deciding)
    interruption = interruptions.find(
        subject,
        failed[1] if failed else success,
        succeeded=success is not None,
        would_restart=would_restart,
    )
    if interruption:
        if failed:
            return interruption._replace(container=failed[0], exit_code=failed[1].code)
        return interruption
    if failed:
        return of_exit(*failed)
    if success:
        reason = "CoordinatorCompleted" if containers.still_running(pod) else "Completed"
        return Finding("Succeeded", "exited-zero", reason=reason)
    if pod.phase == "Failed":
        return failure(rules.BY_NAME["pod-failed"], pod.reason, pod.message)
    return None


def of_exit(container: log.Container, ended: log.Exit) -> Finding:
    reason = ended.reason
    if reason not in ("OOMKilled", "ContainerStatusUnknown"):
        # Exit code 0 is a failure only if the container never started.
        if ended.started_at == log.NEVER_STARTED or ended.code == 0:
            reason = "StartError"
        elif ended.code == -1:
            reason = "ContainerStatusUnknown"
    rule = rules.first_match(Group.EXIT, reason, ended.message, ended.code)
    assert rule
    # A termination message in JSON is outputs, not an explanation.
    said = "" if _JSON.match(ended.message) else ended.message.strip()
    message = said or f"container {container.name} exited with code {ended.code}"
    return failure(rule, ended.reason, message, container, ended.code)


def _first_failed(subject: Subject) -> _Ended | None:
    pod, profile = subject.pod, subject.profile
    inits = [container for container in pod.containers if container.role == "init"]
    if inits and any(map(_has_run, subject.deciding)):
        inits = []  # They passed, whatever the kubelet remembers of them now.
    for group in (inits, subject.deciding):
        failed = [
            (container, ended)
            for container in group
            if (ended := _exit(pod, container)) and not _is_clean(subject, ended)
        ]
        if failed:  # Later steps and helpers fail because the first did.
            return min(failed, key=_order_of_failure)
    if profile.others_can_fail and all(_exit(pod, container) for container in subject.deciding):
        for container in pod.containers:
            other = container.role == "main" and not matches_any(container.name, subject.helpers)
            ended = _exit(pod, container) if other else None
            if ended and (
                ended.reason == "OOMKilled" or ended.code not in (0, *rules.SIGNAL_EXITS)
            ):
                return container, ended
    return None


def _order_of_failure(failed: _Ended) -> tuple[float, bool]:
    """Within one second, a signal is the cause and a plain error its effect."""
    _, ended = failed
    return ended.finished_at or float("inf"), ended.code not in rules.SIGNAL_EXITS


def _has_run(container: log.Container) -> bool:
    return container.state == "running" or container.started_at > 0


def _exit(pod: log.Pod, container: log.Container) -> log.Exit | None:
    if container.reason == "RunContainerError" and container.state == "waiting":
        if containers.can_restart(pod) and containers.restarts_after(pod, container, 128):
            return None
        return log.Exit(128, container.reason, container.message)
    return containers.final_exit(pod, container)


def _is_clean(subject: Subject, ended: log.Exit) -> bool:
    started = ended.started_at > 0 or (
        ended.started_at == 0
        and (not subject.profile.needs_start_time or subject.pod.phase == "Succeeded")
    )
    return ended.code == 0 and ended.reason != "OOMKilled" and started


def _success(subject: Subject) -> log.Exit | None:
    """The last exit of the deciding containers, if they all have ended and none has failed."""
    pod = subject.pod
    if pod.phase == "Failed" and subject.profile.failed_phase_decides:
        return None
    exits = [containers.current_exit(c) for c in subject.deciding if c.state == "terminated"]
    all_ended = len(exits) == len(subject.deciding) > 0 and all(
        containers.final_exit(pod, container) for container in subject.deciding
    )
    if all_ended or pod.phase == "Succeeded":
        return max(exits, key=lambda ended: ended.finished_at, default=log.Exit())
    return None
