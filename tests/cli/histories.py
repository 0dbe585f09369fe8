"""Small recordings, as lists of watch events."""

from tests import builders as b


def pod(run, name=None, *, code=None, at=0, message="", **fields):
    """The pod of a run of one stage: running, or ended with `code`."""
    own = {
        "labels": {"podwire.dev/run": run, "podwire.dev/stage": "work"},
        "annotations": {"podwire.dev/stages": "work"},
        "created": at,
    }
    if code is not None:
        own["phase"] = "Failed" if code else "Succeeded"
        own["containers"] = {"main": b.exited(code, at=at + 10, since=at, message=message)}
    return b.pod(name or f"{run}-1", **own | fields)


def run(name, code=0, *, at=0, message="", **fields):
    return [
        b.event(pod(name, at=at, **fields), at, "ADDED"),
        b.event(pod(name, code=code, at=at, message=message, **fields), at + 10),
    ]


def unschedulable(name):
    reason = b.condition("PodScheduled", "False", "Unschedulable", "0/1 nodes are available")
    waiting = {"phase": "Pending", "containers": {"main": None}, "spec": {"nodeName": ""}}
    return pod(name, **waiting, status={"conditions": [reason]})
