"""Cyclone's rules for what may replace what in a WorkflowRun."""

import msgspec
import pytest

from podwire.consumers.writeback import merge
from podwire.consumers.writeback.planner import Update
from podwire.kube import objects
from tests import builders as b
from tests.engines import cyclone

TERMINATED = ["Succeeded", "Failed", "Cancelled"]
TAG = [{"key": "tag", "value": "v1"}]
SUCCESS = Update(
    namespace="meta",
    workflow_run="release",
    owner_uid="uid-release",
    stage="build",
    pod="release-build",
    pod_namespace="batch",
    pod_uid="uid-pod",
    pod_created_at=b.millis(5),
    time=b.stamp(10),
    outputs={},
    phase="Succeeded",
    reason="PodSucceed",
)


def patch(entry=None, run=None, **changes):
    run = run or cyclone.workflow_run(stages={"build": entry})
    update = msgspec.structs.replace(SUCCESS, **changes)
    return merge.stage_patch(objects.from_plain(run, objects.Owner), update)


def stored(phase, **more):
    return {"status": {"phase": phase, "lastTransitionTime": b.stamp(99)}, **more}


@pytest.mark.parametrize("entry", [None, "odd", *map(stored, ["Pending", "Running", "Waiting"])])
def test_an_ending_replaces_an_open_status_however_recent_and_keeps_its_start_time(entry):
    status = {"phase": "Succeeded", "reason": "PodSucceed", "message": None}
    assert patch(entry) == {"status": status | {"lastTransitionTime": b.stamp(10)}}


@pytest.mark.parametrize("phase", TERMINATED)
def test_a_terminated_stage_keeps_its_status_but_gains_missing_outputs(phase):
    assert patch(stored(phase)) == {}
    assert patch(stored(phase, outputs=None), outputs={"tag": "v1"}) == {"outputs": TAG}


def test_stored_outputs_are_never_replaced():
    assert "outputs" not in patch(stored("Running", outputs=TAG), outputs={"tag": "v2"})


def test_outputs_alone_create_a_running_stage_and_change_no_stored_status():
    only = {"phase": "", "reason": "", "outputs": {"tag": "v1"}}
    assert patch(**only)["status"]["phase"] == "Running"
    assert patch(stored("Pending"), **only) == {"outputs": TAG}


@pytest.mark.parametrize(
    ("entry", "written"),
    [
        (None, True),
        (stored("Running"), True),
        (stored("Pending"), False),
        (stored("Waiting"), False),
    ],
)
def test_a_deletion_fails_only_a_stage_that_is_absent_or_running(entry, written):
    assert bool(patch(entry, phase="Failed", reason="PodDeleted")) is written


@pytest.mark.parametrize(("name", "written"), [("release-build", True), ("another", False)])
def test_only_the_stages_own_pod_speaks_for_it(name, written):
    assert bool(patch(stored("Running", pod={"name": name}))) is written


@pytest.mark.parametrize(
    "run",
    [
        *map(cyclone.workflow_run, TERMINATED),
        cyclone.workflow_run(metadata={"deletionTimestamp": b.stamp(9)}),
        cyclone.workflow_run(uid="recreated"),
    ],
)
def test_a_run_that_is_terminated_deleting_or_recreated_is_left_alone(run):
    assert patch(run=run, outputs={"tag": "v1"}) == {}


@pytest.mark.parametrize(("created", "written"), [(0, True), (5, True), (6, False)])
def test_with_no_known_uid_a_run_younger_than_the_pod_is_not_its_own(created, written):
    assert bool(patch(run=cyclone.workflow_run(created=created), owner_uid="")) is written
