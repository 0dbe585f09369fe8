"""What an unfinished pod is waiting for, and so which grace period applies."""

import re

from podwire import rules, times
from podwire.consumers.verdicts import containers, endings
from podwire.consumers.verdicts.facts import Finding, Subject, Warnings
from podwire.rules import Group
from podwire.schemas import log
from podwire.schemas.status import StagePhase
from podwire.settings.values import matches_any

RECOVERED_AFTER = times.MINUTE

# Names of images, objects and URLs can hold any word, so they are taken out before matching.
_NAMES = re.compile(r"""\\?"[^"\s]*"|(?<!\S)\S*/\S*""")


def find(subject: Subject, now: int, crash_loop_restarts: int) -> Finding:
    pod = subject.pod
    started = pod.phase == "Running" or containers.any_started(subject.deciding)
    phase: StagePhase = "Running" if started else "Pending"
    if pod.reason == "NodeLost" or pod.phase == "Unknown":
        return _timed(phase, "node-unreachable", pod.reason or "NodeLost", pod.message)
    return (
        _crash_loop(subject, phase, now, crash_loop_restarts)
        or _waiting_container(subject, phase)
        or (None if started else _scheduling(pod))
        or Finding(phase, "running" if started else "pending")
    )


def names_a_cause(pull_message: str, image: str) -> bool:
    rule = _wait_rule("ErrImagePull", pull_message, image)
    return rule.name != "image-pull"


def says_volume_is_missing(mount_message: str) -> bool:
    return _wait_rule("FailedMount", mount_message).name == "volume-missing"


def _crash_loop(subject: Subject, phase: StagePhase, now: int, restarts: int) -> Finding | None:
    for container in subject.pod.containers:
        if container.restarts < restarts or not _blocks_the_stage(subject, container):
            continue
        last = container.last_exit
        recovers_at = 0
        if container.state == "running":
            recovers_at = container.started_at + RECOVERED_AFTER
            if recovers_at <= now:
                continue
        elif container.state == "terminated":
            if containers.final_exit(subject.pod, container):
                continue
            last = containers.current_exit(container)
        elif container.reason not in ("CrashLoopBackOff", "RunContainerError", ""):
            continue
        rule = rules.BY_NAME["crash-loop"]
        message = f"container {container.name} keeps restarting"
        if last:
            message += f"; it last exited with code {last.code} ({last.reason or 'no reason'})"
            if last.code or last.reason == "OOMKilled":
                by_exit = endings.of_exit(container, last).rule
                rule = by_exit if by_exit and by_exit.name != "exit-code" else rule
        code = last.code if last else None
        reason = "CrashLoopBackOff"
        return Finding(
            phase, rule.name, rule, reason, message, container, code, "crash", recovers_at
        )
    return None


def _blocks_the_stage(subject: Subject, container: log.Container) -> bool:
    if container.role == "main":
        return any(container is decides for decides in subject.deciding)
    return not containers.any_running(subject.deciding)


def _waiting_container(subject: Subject, phase: StagePhase) -> Finding | None:
    pod, warnings = subject.pod, subject.warnings
    waiting = [container for container in pod.containers if container.state == "waiting"]
    if not waiting:
        return None
    if containers.any_running(subject.deciding):
        # The work goes on without a helper, but a coordinator waits for ever for its workload.
        waiting = [
            container
            for container in waiting
            if _blocks_the_stage(subject, container)
            or (container.role == "main" and not matches_any(container.name, subject.helpers))
        ]
    troubled = [
        _trouble(container, phase, warnings)
        for container in waiting
        if container.reason not in ("CrashLoopBackOff", *rules.CREATING_REASONS)
    ]
    if troubled:  # One container's long grace period must not hide another's short one.
        return min(troubled, key=lambda finding: (finding.rule and finding.rule.grace) or 0)
    for container in waiting:
        if container.reason == "CrashLoopBackOff":
            return Finding(phase, "restarting", None, container.reason, container.message)
    initializing = any(c.role == "init" and c.state == "running" for c in pod.containers)
    if not waiting or initializing:
        return None
    container = waiting[0]
    mounting = warnings.mount and not containers.any_started(pod.containers)
    reason = "FailedMount" if mounting else container.reason
    message = warnings.mount if mounting else container.message
    rule = _wait_rule(reason, message)
    return Finding(
        phase, rule.name, rule, reason, message, container, wait=f"{container.name}/create"
    )


def _trouble(container: log.Container, phase: StagePhase, warnings: Warnings) -> Finding:
    reason, message, image = container.reason, container.message, container.image
    pulling = reason in rules.PULL_REASONS
    if pulling and not names_a_cause(message, image):
        message = warnings.pulls.get(image, message)
    rule = _wait_rule(reason, message, image)
    wait = f"{container.name}/{'pull' if pulling else reason}"
    return Finding(phase, rule.name, rule, reason, message, container, wait=wait)


def _scheduling(pod: log.Pod) -> Finding | None:
    if pod.node:
        silent = not any(container.state for container in pod.containers)
        return _timed("Pending", "kubelet-silent", "", "") if silent else None
    for condition in pod.conditions:
        if condition.type == "PodScheduled" and condition.status == "False":
            if condition.reason == "SchedulingGated":
                return Finding("Pending", "gated", None, condition.reason, condition.message)
            reason = condition.reason or "Unschedulable"
            return _timed("Pending", "unschedulable", reason, condition.message)
    return None


def _timed(phase: StagePhase, name: str, reason: str, message: str) -> Finding:
    return Finding(phase, name, rules.BY_NAME[name], reason, message, wait=name)


def _wait_rule(reason: str, message: str, image: str = "") -> rules.Rule:
    cause = _NAMES.sub(" ", message.replace("i/o ", ""))
    if image and image in cause:
        cause = re.sub(rf"(?<![\w-]){re.escape(image)}(?![\w-])", " ", cause)
    rule = rules.first_match(Group.WAIT, reason, cause)
    assert rule
    return rule
