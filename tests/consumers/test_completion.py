import pytest

from podwire.schemas import status
from tests.builders import exited, pod, running, waiting
from tests.consumers.scenes import Scene, failed, first_seen


@pytest.mark.parametrize(("code", "succeeded"), [(0, True), (1, False)])
def test_a_stage_is_complete_once_when_its_coordinator_exits(code, succeeded):
    main, named = exited(code, message='{"a": "1"}'), {"podwire.dev/coordinator": "main"}
    scene = Scene().see(pod(containers={"main": main, "cache": running()}, annotations=named), 10)
    scene.see(pod(containers={"main": main, "cache": exited(137)}, annotations=named), 20)
    [done] = scene.of(status.Completion)
    assert (done.succeeded, done.coordinator, done.outputs) == (succeeded, "main", {"a": "1"})
    assert done.still_running == ["cache"]


def test_a_failed_stage_is_complete_only_when_all_its_deciding_containers_have_exited():
    scene = Scene().see(pod(containers={"a": exited(1), "b": running()}), 10)
    assert scene.of(status.Completion) == []
    scene.see(pod(phase="Failed", containers={"a": exited(1), "b": exited(0, at=20)}), 20)
    assert [(r.coordinator, r.succeeded) for r in scene.of(status.Completion)] == [("a,b", False)]


def test_exit_zero_after_a_deletion_is_no_success():
    scene = Scene().see(pod(deleted=5), 5).see(pod(containers={"main": exited(0)}, deleted=5), 10)
    assert [done.succeeded for done in scene.of(status.Completion)] == [False]


def test_a_success_with_no_container_statuses_is_complete():
    scene = first_seen(pod(phase="Succeeded", containers={"main": None}))
    assert [done.succeeded for done in scene.of(status.Completion)] == [True]


@pytest.mark.parametrize(
    "item",
    [
        pod(containers={"main": running(), "istio-proxy": exited(0)}),
        pod(containers={"main": exited(1)}, spec={"restartPolicy": "OnFailure"}),
        failed(waiting("PodInitializing"), init={"fetch": exited(1)}),
    ],
)
def test_nothing_is_complete_until_the_coordinator_has_exited_for_good(item):
    assert first_seen(item).of(status.Completion) == []
