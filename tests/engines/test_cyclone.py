import pytest

from tests import builders as b
from tests.engines import cyclone
from tests.engines.shapes import ending, judged, orphans, outcome, place, stopped
from tests.story import Story


def test_annotations_give_the_run_its_namespace_and_the_stage():
    assert place(cyclone.pod()) == ("cyclone", "release", "build", 1, None)
    assert (judged(cyclone.pod()).namespace, judged(cyclone.pod()).pod_namespace) == (
        "meta",
        "batch",
    )


def test_cyclones_own_pods_are_no_stages():
    labels = cyclone.LABELS | {"pod.kubernetes.io/kind": "gc"}
    assert judged(cyclone.pod(labels=labels)).engine == "pod"


@pytest.mark.parametrize(
    ("phase", "containers", "expected"),
    [
        ("Running", {"main": b.exited(), "csc-co": b.running()}, "Running"),
        ("Running", {"main": b.exited(1), "csc-co": b.running()}, "Running"),
        ("Running", {"main": None, "csc-co": b.exited()}, "Succeeded"),
        ("Running", {"main": b.exited(), "csc-co": b.exited(), "wsc-a": b.running()}, "Succeeded"),
        ("Running", {"main": b.running(), "csc-co": b.exited(1)}, "Failed"),
        ("Running", {"csc-co": {"state": {"terminated": {"exitCode": 0}}}}, "Failed"),
        ("Failed", {"main": b.exited(1), "csc-co": b.exited()}, "Failed"),
        ("Succeeded", {"main": None, "csc-co": None}, "Succeeded"),
    ],
)
def test_the_pods_phase_decides_or_else_the_coordinator(phase, containers, expected):
    assert judged(cyclone.pod(phase=phase, containers=containers)).phase == expected


def test_with_no_coordinator_the_workload_decides():
    containers = {"main": b.exited(), "csc-dind": b.running(), "wsc-db": b.running()}
    assert judged(cyclone.pod(containers=containers)).phase == "Succeeded"


@pytest.mark.parametrize(
    ("results", "outputs"), [('[{"key":"tag","value":"v1"}]', {"tag": "v1"}), ("[{", {}), ("", {})]
)
def test_even_a_failed_stage_has_its_outputs(results, outputs):
    stage = judged(cyclone.pod(results, containers={"csc-co": b.exited(1)}))
    assert (stage.phase, stage.outputs) == ("Failed", outputs)


@pytest.mark.parametrize(
    ("overall", "reason", "run_phase", "deleted_pod"),
    [
        ("Running", "", "Running", ("Failed", "PodDeleted")),
        ("Waiting", "ManuallyPause", "Running", ("Failed", "PodDeleted")),
        ("Succeeded", "", "Succeeded", ("Cancelled", "RunOver")),
        ("Failed", "", "Failed", ("Cancelled", "RunOver")),
        ("Failed", "Timeout", "Failed", ("Failed", "DeadlineExceeded")),
        ("Cancelled", "ManuallyStop", "Cancelled", ("Cancelled", "OwnerStopped")),
    ],
)
def test_the_workflow_run_gives_verdict_and_intent(overall, reason, run_phase, deleted_pod):
    owner = cyclone.workflow_run(overall, reason)
    assert ending(cyclone.pod(), owner).phase == run_phase
    assert outcome(stopped(cyclone.pod(), owner).stage()) == deleted_pod


def test_a_trivial_stage_is_not_blamed_for_the_run():
    story = Story()
    for at, stage in ((11, "build"), (12, "lint")):
        story.see(cyclone.pod(stage=stage, containers={"csc-co": b.exited(1)}), at)
    story.see(cyclone.workflow_run("Failed", stages={"lint": {"trivial": True}}), 13).wait(20)
    assert story.run().failed_stage == "build"


def test_a_pod_whose_workflow_run_is_deleted_is_an_orphan():
    owner = cyclone.workflow_run()
    story = Story().see(owner).see(cyclone.pod(), 1).see(owner, 2, "DELETED")
    assert orphans(story.wait(200)) == ["release-build"]


def test_a_pod_that_does_not_say_where_its_owner_is_never_becomes_an_orphan():
    owner, pod = cyclone.workflow_run(namespace="batch"), cyclone.pod()
    del pod["metadata"]["annotations"]["cyclone.dev/meta-namespace"]
    story = Story().see(owner).see(pod, 1).see(owner, 2, "DELETED").wait(200)
    assert (story.endings(), orphans(story)) == ([("Cancelled", "owner")], [])
