"""Kueue's Workloads, in the states that its controller leaves them in."""

from tests import builders as b

NO_QUOTA = "couldn't assign flavors to pod set main: insufficient unused quota for cpu"
PREEMPTED = "Preempted to accommodate a workload due to prioritization in the ClusterQueue"


def workload(owner, *conditions, name="workload", template=None, spec=None, created=0, **status):
    pod_sets = [{"name": "main", "count": 1, "template": template or {}}]
    return b.resource(
        "kueue.x-k8s.io/v1beta2",
        "Workload",
        name,
        created=created,
        metadata={"ownerReferences": [b.reference_to(owner)]},
        spec={"queueName": "team-a", "podSets": pod_sets, **(spec or {})},
        status={"conditions": list(conditions), **status},
    )


def waiting(owner, **fields):
    return workload(owner, b.condition("QuotaReserved", "False", "Pending", NO_QUOTA), **fields)


def admitted(owner, at, *more, **fields):
    reserved = [b.condition(kind, reason=kind, at=at) for kind in ("QuotaReserved", "Admitted")]
    return workload(owner, *reserved, *more, admission={"clusterQueue": "main"}, **fields)


def preempted(owner, at):
    return admitted(owner, 0, b.condition("Evicted", "True", "Preempted", PREEMPTED, at))


def readmitted(owner, at):
    return admitted(owner, at, b.condition("Evicted", "False", "QuotaReserved", at=at))


def history():
    """A Job that waits for 20 s, runs, and at 50 s is preempted."""
    held = b.job("train", spec={"suspend": True})
    seen = [(held, 1), (waiting(held), 1), (admitted(held, 20), 20), (b.job("train"), 20)]
    return [b.event(*each) for each in (*seen, (preempted(held, 50), 50), (held, 60))]
