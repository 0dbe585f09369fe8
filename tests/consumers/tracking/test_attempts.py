import msgspec
import pytest

from podwire.schemas import status
from tests.builders import exited, millis, pod, running, waiting
from tests.consumers.scenes import SYSTEM, Scene, attempt, job_pod, kind_of, pending


def come_back(scene, at, name="work-1", **changes):
    key, last = scene.last_record(name)
    returned = msgspec.structs.replace(last.pod, **changes)
    record = msgspec.structs.replace(last, time=millis(at), change="added", pod=returned)
    return scene.append(key, record)


def numbers(scene):
    return {record.pod: record.attempt for record in scene.of(status.StageStatus)}


def test_an_attempt_is_published_only_when_it_has_news():
    scene = Scene().see(pending(None)).see(pending(waiting("ContainerCreating")), 1)
    scene.see(pending(waiting("PodInitializing")), 2).see(pod(), 3)
    scene.see(pod(annotations={"podwire.dev/optional": "true"}), 4)
    shown = [(record.phase, record.reason) for record in scene.of(status.StageStatus)]
    assert shown == [("Pending", ""), ("Pending", "ContainerCreating"), ("Running", "")]


def test_attempts_are_counted_for_each_stage_and_index():
    scene = Scene()
    for name, index in [("a-1", 0), ("a-2", 1), ("a-3", 0), ("b-1", 0)]:
        scene.see(attempt(name, index=index))
    assert numbers(scene) == {"a-1": 1, "a-2": 1, "a-3": 2, "b-1": 1}


def test_a_label_gives_the_attempt_and_counting_goes_on_from_it():
    scene = Scene().see(attempt("a-1", number=4)).see(attempt("a-2"))
    assert numbers(scene) == {"a-1": 4, "a-2": 5}


def test_a_jobs_parallel_pods_are_first_attempts_until_one_fails():
    scene = Scene().see(job_pod("a")).see(job_pod("b"))
    scene.see(job_pod("a", phase="Failed", containers={"main": exited(1)}), 10)
    assert numbers(scene.see(job_pod("c"), 11)) == {"a": 1, "b": 1, "c": 2}


def test_a_pod_is_its_uid():
    scene = Scene().see(pod(uid="old", deleted=5), 5).see(pod(uid="new", created=6), 6)
    shown = [(r.pod_uid, r.attempt, r.phase) for r in scene.of(status.StageStatus)]
    assert shown == [("old", 1, "Failed"), ("new", 2, "Running")]


@pytest.mark.parametrize("change", ["vanished", "left"])
def test_a_lost_pod_is_unknown_until_it_returns(change):
    scene = Scene().see(pod()).lose(at=50, change=change)
    stage = scene.stage()
    assert (stage.phase, stage.final, kind_of(stage)) == ("Unknown", False, SYSTEM)
    assert (stage.failure.code, stage.failure.may_still_run) == ("Vanished", True)
    come_back(scene, 60, phase="Succeeded", containers=[])
    assert scene.phases() == ["Running", "Unknown", "Succeeded"]
    assert scene.stage().attempt == 1
    assert scene.wait(9000).endings() == [("Succeeded", "quiet")]


def test_a_lost_pod_is_remembered_for_longer_than_a_finished_one():
    scene = Scene(state={"keep_pods": "1m", "keep_runs": "1h"})
    come_back(scene.see(pod()).lose(at=50, change="left").wait(300), 300)
    assert (scene.stage().phase, scene.stage().attempt) == ("Running", 1)


def test_a_finished_pod_that_vanishes_stays_finished():
    scene = Scene().see(attempt("work-1", exited(0)), 10).lose(at=50)
    assert scene.phases() == ["Succeeded"]


def test_a_finished_pod_that_left_and_returned_is_not_forgotten_while_it_is_there():
    scene = Scene().see(pod(containers={"main": exited(0), "daprd": running()}), 10)
    come_back(scene.lose(at=20, change="left"), 30).wait(5000)
    come_back(scene, 5000)
    assert len(scene.of(status.StageStatus)) == 1
