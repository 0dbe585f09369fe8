import json

import pytest

from tests import builders as b
from tests.engines.shapes import ending, judged, orphans, outcome, place, stopped
from tests.story import Story

IN_PIPELINE = {"tekton.dev/pipelineRun": "ci"}
ALONE = {"tekton.dev/taskRun": "ci-build"}


def owner(kind, name, succeeded, reason, spec, metadata):
    conditions = [b.condition("Succeeded", succeeded, reason, at=29)]
    status = {"startTime": b.stamp(0), "conditions": conditions}
    return b.resource("tekton.dev/v1", kind, name, spec=spec, status=status, metadata=metadata)


def pipeline_run(succeeded="Unknown", reason="Running", **spec):
    return owner("PipelineRun", "ci", succeeded, reason, spec, {})


def task_run(succeeded="Unknown", reason="Running", metadata=None, **spec):
    metadata = {"labels": IN_PIPELINE} if metadata is None else metadata
    return owner("TaskRun", "ci-build", succeeded, reason, spec, metadata)


def pod(name="ci-build-pod", task="build", run="ci-build", **fields):
    labels = IN_PIPELINE | {"tekton.dev/pipelineTask": task, "tekton.dev/taskRun": run}
    defaults = {"labels": labels, "owner": task_run(), "containers": {"step-a": b.running()}}
    return b.pod(name, **defaults | fields)


@pytest.mark.parametrize(
    ("name", "task", "run", "attempt", "index"),
    [
        ("ci-build-pod", "build", "ci-build", 1, None),
        ("ci-build-pod-retry2", "build", "ci-build", 3, None),
        ("ci-build-4-pod-retry1", "build", "ci-build-4", 2, 4),
        ("ci-build-1-pod", "build-1", "ci-build-1", 1, None),
        ("ci-build-1-0-pod", "build-1", "ci-build-1-0", 1, 0),
        ("ci-ci-3-pod", "ci", "ci-ci-3", 1, 3),
    ],
)
def test_names_give_the_attempt_and_the_matrix_index(name, task, run, attempt, index):
    assert place(pod(name, task, run)) == ("tekton", "ci", task, attempt, index)


def test_a_task_run_outside_a_pipeline_is_a_run_of_its_own():
    labels = ALONE | {"tekton.dev/task": "kaniko"}
    assert place(pod(labels=labels)) == ("tekton", "ci-build", "kaniko", 1, None)


def test_an_affinity_assistant_is_no_stage():
    assert judged(b.pod(labels=IN_PIPELINE)).engine == "pod"


@pytest.mark.parametrize(
    ("phase", "second", "sidecar", "expected"),
    [
        ("Running", b.running(), b.exited(1), "Running"),
        ("Running", b.exited(), b.running(), "Succeeded"),
        ("Running", b.exited(1), b.running(), "Failed"),
        ("Succeeded", b.exited(0, "OOMKilled"), b.exited(), "Failed"),
        ("Failed", b.exited(), b.exited(), "Failed"),
    ],
)
def test_every_step_decides_and_no_sidecar_does(phase, second, sidecar, expected):
    containers = {"step-a": b.exited(), "step-b": second, "sidecar-db": sidecar}
    assert judged(pod(phase=phase, containers=containers)).phase == expected


def test_outputs_are_the_task_results_and_a_later_step_wins():
    def step(*entries):
        listed = [dict(zip(("key", "value", "type"), entry, strict=True)) for entry in entries]
        return b.exited(message=json.dumps(listed))

    first = step(("digest", "old", 1), ("url", "u", "TaskRunResult"), ("StartedAt", "t", 3))
    second = step(("digest", "new", 1), ("private", "x", 4), ("artifacts", "{}", 5))
    stage = judged(pod(containers={"step-a": first, "step-b": second}))
    assert stage.outputs == {"digest": "new", "url": "u"}


CANCELLED, TIMED_OUT = ("Cancelled", "OwnerStopped"), ("Failed", "DeadlineExceeded")
BY_PIPELINE = "TaskRun cancelled as the PipelineRun it belongs to has timed out."


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (task_run(), ("Failed", "PodDeleted")),
        (task_run(status="TaskRunCancelled"), CANCELLED),
        (task_run("False", "TaskRunCancelled"), CANCELLED),
        (task_run("False", "TaskRunTimeout"), TIMED_OUT),
        (task_run(timeout="25s"), TIMED_OUT),
        (task_run(timeout="0s"), ("Failed", "PodDeleted")),
        (task_run(timeout="1h0m0s"), ("Failed", "PodDeleted")),
        (task_run(status="TaskRunCancelled", statusMessage=BY_PIPELINE), TIMED_OUT),
        (pipeline_run(status="Cancelled"), CANCELLED),
        (pipeline_run(status="CancelledRunFinally"), CANCELLED),
        (pipeline_run(status="StoppedRunFinally"), ("Failed", "PodDeleted")),
        (pipeline_run("False", "PipelineRunTimeout"), TIMED_OUT),
    ],
)
def test_the_owners_say_why_a_pod_was_deleted(said, expected):
    assert outcome(stopped(pod(), said).stage()) == expected


def test_a_pod_with_no_owner_reference_still_hears_its_pipeline_run():
    story = stopped(pod(owner=None), pipeline_run(status="Cancelled"))
    assert outcome(story.stage()) == CANCELLED


def test_a_task_run_with_no_label_is_placed_by_its_owner():
    metadata = {"ownerReferences": [b.reference_to(pipeline_run())]}
    story = stopped(pod(), task_run(metadata=metadata, status="TaskRunCancelled"))
    assert outcome(story.stage()) == CANCELLED


@pytest.mark.parametrize(
    ("said", "phase"),
    [
        (pipeline_run("True", "Completed"), "Succeeded"),
        (pipeline_run("False", "Failed"), "Failed"),
        (pipeline_run("False", "PipelineRunTimeout"), "Failed"),
        (pipeline_run("False", "Cancelled"), "Cancelled"),
        (pipeline_run("Unknown", "CancelledRunningFinally"), "Running"),
        (task_run("False", "Failed"), "Running"),
    ],
)
def test_only_the_pipeline_run_ends_a_pipeline(said, phase):
    assert ending(pod(), said).phase == phase


@pytest.mark.parametrize(
    ("succeeded", "reason", "phase"),
    [
        ("True", "Succeeded", "Succeeded"),
        ("False", "Failed", "Failed"),
        ("False", "TaskRunCancelled", "Cancelled"),
        ("Unknown", "ToBeRetried", "Running"),
    ],
)
def test_a_task_run_outside_a_pipeline_ends_its_run(succeeded, reason, phase):
    assert ending(pod(labels=ALONE), task_run(succeeded, reason, {})).phase == phase


def test_a_pod_that_was_released_from_its_task_run_is_no_orphan():
    story = Story().see(pipeline_run()).see(pod(owner=None), 1).see(pipeline_run(), 2, "DELETED")
    assert orphans(story.wait(200)) == []
