"""PodRuns, and Workloads in each state that Kueue leaves them in."""

import copy

import msgspec

from podwire.consumers.admission import podruns, writes
from podwire.consumers.admission.workload import Workload
from podwire.schemas.podrun import QUEUE_LABEL, PodRun
from podwire.settings import loading
from podwire.settings.model import Settings

V1BETA2 = "kueue.x-k8s.io/v1beta2"
START = "2026-01-01T00:00:00Z"


def stage(name="work", *, cpu="100m", spec=None, **fields):
    resources = {"requests": {"cpu": cpu, "memory": "64Mi"}}
    container = {"name": "main", "image": "work", "resources": resources}
    return {
        "name": name,
        "template": {"spec": {"containers": [container], **(spec or {})}},
        **fields,
    }


def run(name="resize", *stages, queue="team-a", labels=None, metadata=None, **spec):
    labels = ({QUEUE_LABEL: queue} if queue else {}) | (labels or {})
    return {
        "apiVersion": "podwire.dev/v1alpha1",
        "kind": "PodRun",
        "metadata": {"name": name, "labels": labels, **(metadata or {})},
        "spec": {"stages": list(stages) or [stage()], **spec},
    }


def job(source=None, status=None, **settings):
    source = copy.deepcopy(source or run()) | {"status": status or {}}
    source["metadata"] |= {"namespace": "default", "uid": "run-uid"}
    chosen = loading.from_mapping(settings) if settings else Settings()
    return podruns.as_job(msgspec.convert(source, PodRun), chosen)


def condition(kind, status="True", reason=None, message=""):
    fields = {"type": kind, "status": status, "reason": reason or kind, "message": message}
    return fields | {"lastTransitionTime": START}


def with_conditions(status, *conditions):
    kept = {each["type"]: each for each in (*status.get("conditions", ()), *conditions)}
    return status | {"conditions": list(kept.values())}


def reserved(workload, flavor="batch"):
    """The status after Kueue reserves quota for all that is not reclaimable."""
    status = workload.get("status", {})
    reclaimed = {each["name"]: each["count"] for each in status.get("reclaimablePods", ())}
    assignments = [
        {
            "name": each["name"],
            "flavors": {"cpu": flavor, "memory": flavor},
            "count": each["count"] - reclaimed.get(each["name"], 0),
        }
        for each in workload["spec"]["podSets"]
    ]
    status = status | {"admission": {"clusterQueue": "shared", "podSetAssignments": assignments}}
    not_evicted = condition("Evicted", "False", "QuotaReserved")
    return with_conditions(status, condition("QuotaReserved"), not_evicted)


def admitted(workload, flavor="batch"):
    return with_conditions(reserved(workload, flavor), condition("Admitted"))


def evicted(workload, reason="Preempted", message="Preempted for urgent work"):
    return with_conditions(workload["status"], condition("Evicted", "True", reason, message))


def workload(of, *changes, uid="w1", metadata=None, spec=None, status=None):
    """As it is created for that job, after each change of its status."""
    body = writes.new(of, V1BETA2, (of.priority_class, 0))
    body["metadata"] |= {"uid": uid, "name": uid, **(metadata or {})}
    body["spec"] |= spec or {}
    for change in changes:
        body["status"] = change(body)
    body["status"] = body.get("status", {}) | (status or {})
    return msgspec.convert(body, Workload)


def merged(target, patch):
    """A JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        result[key] = merged(result.get(key), value)
    return {key: value for key, value in result.items() if value is not None}
