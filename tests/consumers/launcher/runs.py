"""PodRuns as users write them, and verdicts as the log gives them."""

from podwire import rules
from podwire.consumers.launcher.view import Judged
from podwire.schemas import status

CODES = {"Flaky": (True, "user"), "NonZeroExit": (False, "user")}


def stage(name="work", container=None, **fields):
    main = {"name": "main", "image": "work", **(container or {})}
    return {"name": name, "template": {"spec": {"containers": [main]}}, **fields}


def manifest(name="job", *stages, labels=None, **spec):
    return {
        "apiVersion": "podwire.dev/v1alpha1",
        "kind": "PodRun",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"stages": list(stages) or [stage()], **spec},
    }


def verdict(pod, outcome, *, phase="Failed", time=0):
    """`outcome` is a phase that is no failure, or a failure's code."""
    meta = pod["metadata"]
    failure = None
    if outcome in ("Succeeded", "Cancelled"):
        phase = outcome
    else:
        known = next((rule for rule in rules.TABLE if rule.code == outcome), None)
        retryable, blame = CODES.get(outcome) or (known.retryable, known.blame)
        node = pod["spec"].get("nodeName")
        failure = status.Failure(
            code=outcome, rule="test", retryable=retryable, blame=blame, node=node
        )
    return Judged(
        run_uid=meta["labels"]["podwire.dev/podrun-uid"],
        pod=meta["name"],
        pod_uid=meta["uid"],
        phase=phase,
        failure=failure,
        time=time,
        pod_phase=pod.get("status", {}).get("phase", ""),
    )
