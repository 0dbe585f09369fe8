"""Cyclone's objects, for the tests of its profile and of write-back."""

from tests import builders as b

LABELS = {"pod.kubernetes.io/created-by": "cyclone", "pod.kubernetes.io/kind": "workload"}
RESULTS = "stage.cyclone.dev/execution-results"


def pod(results=None, stage="build", **fields):
    annotations = {
        "workflowrun.cyclone.dev/name": "release",
        "stage.cyclone.dev/name": stage,
        "cyclone.dev/meta-namespace": "meta",
        **({} if results is None else {RESULTS: results}),
    }
    defaults = {"labels": LABELS, "containers": {"main": b.running(), "csc-co": b.running()}}
    return b.pod(f"release-{stage}", annotations=annotations, **defaults | fields)


def workflow_run(phase="Running", reason="", stages=None, namespace="meta", **parts):
    status = {"overall": {"phase": phase, "reason": reason}, "stages": stages}
    kind = ("cyclone.dev/v1alpha1", "WorkflowRun")
    return b.resource(*kind, "release", namespace=namespace, status=status, **parts)
