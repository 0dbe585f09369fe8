import pytest

from tests import builders as b
from tests.engines.shapes import deleted, ending, judged, orphans, outcome, place, stopped
from tests.story import Story

LABELS = {"execution-id": "exec", "node-id": "n0"}
PRIMARY = {"primary_container_name": "task"}


def workflow(phase=1, name="exec", **parts):
    kind = ("flyte.lyft.com/v1alpha1", "FlyteWorkflow")
    return b.resource(*kind, name, status={"phase": phase}, **parts)


def pod(env=None, **fields):
    made = b.pod(labels=LABELS, owner=workflow() | {"kind": "flyteworkflow"}, **fields)
    made["spec"]["containers"][-1]["env"] = [{"name": k, "value": v} for k, v in env or []]
    return made


def test_env_gives_attempt_and_index_and_no_other_value_reaches_the_log():
    env = [("TOKEN", "hush"), ("FLYTE_ATTEMPT_NUMBER", "1"), ("FLYTE_K8S_ARRAY_INDEX", "0")]
    assert place(pod(env)) == ("flyte", "exec", "n0", 2, 0)
    assert place(pod()) == ("flyte", "exec", "n0", 1, None)
    assert "hush" not in repr(Story().see(pod(env)).log)


@pytest.mark.parametrize(
    ("annotations", "containers", "phase"),
    [
        (PRIMARY, {"task": b.exited(), "flyte-copilot-sidecar": b.running()}, "Succeeded"),
        (PRIMARY, {"task": b.running(), "other": b.exited(1)}, "Running"),
        ({}, {"task": b.exited(), "flyte-copilot-uploader": b.running()}, "Running"),
        ({}, {"task": b.exited(), "flyte-copilot-uploader": b.exited(1)}, "Failed"),
        (PRIMARY, {"renamed": b.exited()}, "Succeeded"),
    ],
)
def test_the_primary_container_decides_or_else_all_do(annotations, containers, phase):
    assert judged(pod(annotations=annotations, containers=containers)).phase == phase


@pytest.mark.parametrize(
    ("said", "run_phase", "deleted_pod"),
    [
        (workflow(1), "Running", ("Failed", "PodDeleted")),
        (workflow(3), "Succeeded", ("Cancelled", "RunOver")),
        (workflow(4), "Running", ("Cancelled", "RunOver")),
        (workflow(5), "Failed", ("Cancelled", "RunOver")),
        (workflow(6), "Cancelled", ("Cancelled", "OwnerStopped")),
        (deleted(workflow(1), 29), "Running", ("Cancelled", "OwnerDeleted")),
    ],
)
def test_the_flyte_workflow_gives_verdict_and_intent(said, run_phase, deleted_pod):
    assert ending(pod(), said).phase == run_phase
    assert outcome(stopped(pod(), said).stage()) == deleted_pod


def test_a_workflow_is_placed_by_its_execution_id_before_its_name():
    said = workflow(3, "other-name", metadata={"labels": {"execution-id": "exec"}})
    assert ending(b.pod(labels=LABELS), said).phase == "Succeeded"


def test_an_owner_reference_in_lower_case_counts():
    story = Story().see(workflow()).see(pod(), 1).see(workflow(), 2, "DELETED")
    assert orphans(story.wait(200)) == ["work-1"]
