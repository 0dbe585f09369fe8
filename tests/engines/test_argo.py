import json

import pytest

from tests import builders as b
from tests.engines.shapes import ending, judged, orphans, outcome, place, stopped
from tests.story import Story

ARGO = "workflows.argoproj.io/"
DONE = {"main": b.exited(), "wait": b.exited()}


def workflow(phase="Running", spec=None, metadata=None, **status):
    status = {"phase": phase, "startedAt": b.stamp(0), **status}
    parts = {"spec": spec or {}, "status": status, "metadata": metadata or {}}
    return b.resource("argoproj.io/v1alpha1", "Workflow", "wf", **parts)


def pod(node="wf[0].step", run="wf", labels=None, annotations=None, **fields):
    fields.setdefault("containers", {"wait": b.running(), "main": b.running()})
    fields.setdefault("owner", workflow())
    named = {ARGO + "node-name": node, ARGO + "node-id": "wf-1"} if node else {}
    labels = {ARGO + "workflow": run, **(labels or {})}
    return b.pod(labels=labels, annotations=named | (annotations or {}), **fields)


def task_result(outputs, **metadata):
    metadata = metadata or {"labels": {ARGO + "workflow": "wf"}}
    parts = {"metadata": metadata, "outputs": outputs}
    return b.resource("argoproj.io/v1alpha1", "WorkflowTaskResult", "wf-1", **parts)


@pytest.mark.parametrize(
    ("node", "stage", "attempt", "index"),
    [
        ("wf", "wf", 1, None),
        ("wf(2)", "wf", 3, None),
        ("wf.wf", "wf", 1, None),
        ("wf[3].step(1)", "step", 2, None),
        ("wf.task(7:item)", "task", 1, 7),
        ("wf.task(7:)(0)", "task", 1, 7),
        ("wf.task(7:name:a.b,size:[1])(2)", "task", 3, 7),
        ("wf.task(7:two\nlines)", "task", 1, 7),
        ("wf.task(7:f(1))", "task", 1, 7),
        ("wf.task(7:f(1))(3)", "task", 4, 7),
        ("wf[0].outer[1].inner(1)", "outer[1].inner", 2, None),
        ("wf.outer(1:a).inner", "outer(1:a).inner", 1, None),
        ("wf.outer(1:a).inner(2:b)(1)", "outer(1:a).inner", 2, 2),
        ("wf(1)[0].step", "step", 1, None),
        ("step(4:a)(1)", "step", 2, 4),
    ],
)
def test_a_node_name_gives_stage_attempt_and_index(node, stage, attempt, index):
    assert place(pod(node)) == ("argo", "wf", stage, attempt, index)


def test_a_workflows_name_may_hold_dots():
    assert place(pod("a.b", run="a.b"))[2] == "a.b"
    assert place(pod("a.b[0].step", run="a.b"))[2] == "step"


def test_a_pod_with_no_node_name_is_a_stage_of_its_own():
    assert place(pod(None, name="wf-123")) == ("argo", "wf", "wf-123", 1, None)


@pytest.mark.parametrize("component", ["agent", "artifact-gc"])
def test_argos_own_pods_are_no_stages(component):
    assert judged(pod(labels={ARGO + "component": component})).engine == "pod"


@pytest.mark.parametrize(
    ("phase", "containers", "expected"),
    [
        ("Running", DONE | {"wait": b.running()}, "Running"),
        ("Failed", DONE | {"wait": b.exited(1)}, "Failed"),
        ("Running", DONE | {"db": b.running()}, "Succeeded"),
        ("Failed", DONE | {"db": b.exited(137)}, "Succeeded"),
        ("Failed", DONE | {"db": b.exited(143)}, "Succeeded"),
        ("Failed", DONE | {"db": b.exited(1)}, "Failed"),
        ("Failed", DONE | {"artifact-plugin-s3": b.exited(1)}, "Succeeded"),
        ("Failed", {"main": b.exited(), "supervisor": b.exited(1)}, "Failed"),
    ],
)
def test_main_and_wait_decide_and_a_sidecar_may_only_be_killed(phase, containers, expected):
    assert judged(pod(phase=phase, containers=containers)).phase == expected


def test_every_container_of_a_container_set_decides():
    last = {"kubectl.kubernetes.io/default-container": "b"}
    containers = {"wait": b.running(), "a": b.running(), "b": b.exited()}
    assert judged(pod(containers=containers, annotations=last)).phase == "Running"
    failed = judged(pod(containers=containers | {"a": b.exited(2)}, annotations=last))
    assert (failed.phase, failed.failure.container) == ("Failed", "a")


def test_outputs_come_from_the_task_result_and_outlive_it():
    outputs = {"result": "42", "exitCode": "0", "parameters": [{"name": "rows", "value": "7"}]}
    result = task_result(outputs | {"artifacts": [{"s3": {"secretKeySecret": "vault"}}]})
    story = Story().see(pod(phase="Succeeded", containers=DONE), 11).see(result, 12)
    story.see(result, 13, "DELETED")
    assert story.stage().outputs == {"result": "42", "rows": "7"}
    assert "vault" not in repr(story.log)


def test_a_task_result_with_no_label_is_placed_by_its_owner():
    result = task_result({"result": "42"}, ownerReferences=[b.reference_to(workflow())])
    assert Story().see(result).see(pod()).stage().outputs == {"result": "42"}


def test_old_releases_put_outputs_in_an_annotation():
    outputs = {ARGO + "outputs": json.dumps({"parameters": [{"name": "rows", "value": "7"}]})}
    assert judged(pod(annotations=outputs)).outputs == {"rows": "7"}


@pytest.mark.parametrize("owner", [workflow(), None], ids=["referenced", "unreferenced"])
@pytest.mark.parametrize("strategy", ["Stop", "Terminate"])
def test_a_pod_that_a_shutdown_signals_is_cancelled(strategy, owner):
    spec = {"shutdown": strategy}
    signalled = {"main": b.exited(143, at=21), "wait": b.exited(at=22)}
    story = Story().see(workflow()).see(pod(owner=owner), 1).see(workflow(spec=spec), 20)
    story.see(pod(phase="Failed", containers=signalled, owner=owner), 22)
    story.see(workflow("Failed", spec), 23).wait(30)
    assert outcome(story.stage()) == ("Cancelled", "OwnerStopped")
    assert story.endings() == [("Cancelled", "owner")]
    assert (story.run().reason, story.run().failure) == ("Cancelled", None)


def test_an_exit_handler_that_fails_after_a_stop_has_failed():
    handler = pod("wf.onExit", phase="Failed", containers=DONE | {"main": b.exited(1)})
    story = Story().see(workflow(spec={"shutdown": "Stop"})).see(handler, 11)
    assert outcome(story.stage()) == ("Failed", "NonZeroExit")


def test_a_suspended_workflow_does_not_explain_a_deleted_pod():
    story = stopped(pod(), workflow(spec={"suspend": True}))
    assert outcome(story.stage()) == ("Failed", "PodDeleted")


@pytest.mark.parametrize(
    "owner",
    [
        workflow(spec={"activeDeadlineSeconds": 25}),
        workflow("Failed", {"activeDeadlineSeconds": 25}, finishedAt=b.stamp(29), message="child"),
    ],
    ids=["pod-first", "workflow-first"],
)
def test_a_pod_deleted_at_the_deadline_fails_for_good(owner):
    stage = stopped(pod(), owner).stage()
    assert (*outcome(stage), stage.failure.retryable) == ("Failed", "DeadlineExceeded", False)


@pytest.mark.parametrize(
    ("owner", "phase", "code"),
    [
        (workflow(), "Running", None),
        (workflow("Succeeded"), "Succeeded", None),
        (workflow("Error"), "Failed", "NonZeroExit"),
        (workflow("Failed", message="Max duration limit exceeded"), "Failed", "NonZeroExit"),
        (workflow("Failed", message="Step exceeded its deadline"), "Failed", "DeadlineExceeded"),
        (workflow("Failed", message="Stopped with strategy 'Stop'"), "Cancelled", None),
        (
            workflow("Failed", {"activeDeadlineSeconds": 60}, finishedAt=b.stamp(29)),
            "Failed",
            "NonZeroExit",
        ),
    ],
)
def test_the_workflow_gives_the_runs_verdict(owner, phase, code):
    run = ending(pod(phase="Failed", containers=DONE | {"main": b.exited(1)}), owner)
    assert (run.phase, run.failure and run.failure.code) == (phase, code)


@pytest.mark.parametrize(("owner", "expected"), [(workflow(), ["work-1"]), (None, [])])
def test_only_a_pod_that_refers_to_a_deleted_workflow_is_its_orphan(owner, expected):
    story = Story().see(workflow()).see(pod(owner=owner), 1).see(workflow(), 2, "DELETED")
    assert orphans(story.wait(200)) == expected


def test_a_stop_cancels_the_pod_though_wait_fails_in_the_same_second():
    containers = {"wait": b.exited(1, at=21), "main": b.exited(143, at=21)}
    story = Story().see(workflow("Running", {"shutdown": "Stop"}), 20)

    assert story.see(pod(phase="Failed", containers=containers), 22).stage().phase == "Cancelled"
