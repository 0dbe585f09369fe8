"""Puts a record of the log into one line of words."""

from podwire import times
from podwire.schemas import log

_GONE = {
    "deleted": "is gone",
    "left": "left the watcher's selector or namespaces",
    "vanished": "went away during a gap",
    "missing": "was not found by a live read",
}
_INTENTS = {
    "stop": "is stopping",
    "suspend": "is suspended",
    "deadline": "has passed its deadline",
    "delete": "is being deleted",
    "over": "is finishing",
}


def of_pod(record: log.PodChange) -> str:
    pod = record.pod
    if record.change in ("left", "vanished"):
        return _GONE[record.change]
    parts = [_GONE["deleted"]] if record.change == "deleted" else []
    parts.append(_with(pod.phase or "no phase", pod.reason, pod.message))
    if pod.node and not any(container.state for container in pod.containers):
        parts.append(f"on node {pod.node}")
    if pod.deletion_at and record.change != "deleted":
        parts.append("being deleted")
    parts += [_with(f"{c.type}={c.status}", c.reason, c.message) for c in pod.conditions]
    parts += [_container(container) for container in pod.containers if container.state]
    return "; ".join(parts)


def of_owner(record: log.OwnerChange) -> str:
    owner = record.owner
    if owner.scope == "outputs":
        return _GONE.get(record.change, "holds outputs" if owner.outputs else "")
    said = f"says {owner.phase}" if owner.phase else _INTENTS.get(owner.intent, "is active")
    if record.change in _GONE:
        return _GONE[record.change]
    return _with(said, owner.reason, owner.message)


def of_gap(gap: log.Gap) -> str:
    length = times.format_duration(gap.time - gap.since)
    return f"changes of {gap.watch} may be missing for {length}: {gap.reason}"


def _container(container: log.Container) -> str:
    restarts = f" after {container.restarts} restarts" if container.restarts else ""
    if container.state == "terminated":
        return _with(f"{container.name} exited {container.exit_code}{restarts}", container.reason)
    # The two pull reasons alternate, and the verdict's line gives their message.
    reason = "ErrImagePull" if container.reason == "ImagePullBackOff" else container.reason
    return _with(f"{container.name} {container.state}{restarts}", reason)


def _with(text: str, reason: str, message: str = "") -> str:
    detail = ": ".join(filter(None, (reason, message.strip())))
    return f"{text} ({detail})" if detail else text
