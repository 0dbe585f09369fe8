import pytest

from podwire.consumers.tracking.context import Outcome
from podwire.schemas import log, status
from tests.builders import exited, job, millis, pod, running
from tests.consumers.scenes import WATCHER, Scene, job_pod, job_that, seconds

LINGERING = {"main": exited(0), "istio-proxy": running()}


def cleanups(scene):
    scene.published += [record for _, record in scene.step.take_published()]
    return [(r.reason, r.outcome, seconds(r)) for r in scene.of(status.Cleanup)]


def to_do(scene):
    return [(name, action) for name, action in scene.step.actions(changed_only=False) if action]


def orphaned(**settings):
    return Scene(**settings).see(job()).see(job_pod()).see(job(), 20, "DELETED")


@pytest.mark.parametrize(("delay", "at"), [("30s", 40), ("0s", 10)])
def test_a_finished_pod_is_planned_once_after_the_delay(delay, at):
    scene = Scene(cleanup={"finished_delay": delay}).see(pod(containers=LINGERING), 10).wait(50)
    scene.see(pod(containers=LINGERING, annotations={"podwire.dev/optional": "x"}), 60).wait(900)
    assert cleanups(scene) == [("finished", "planned", at)]
    assert [action.armed for _, action in to_do(scene)] == [True]


@pytest.mark.parametrize(
    "then",
    [
        pod(phase="Succeeded", containers={"main": exited(0), "istio-proxy": exited(0, at=20)}),
        pod(containers=LINGERING, deleted=20),
    ],
)
def test_a_finished_pod_that_stops_in_time_is_left_alone(then):
    scene = Scene().see(pod(containers=LINGERING), 10).see(then, 20).wait(900)
    assert (cleanups(scene), to_do(scene)) == ([], [])


def test_a_pod_with_a_deciding_container_that_still_runs_has_not_finished():
    scene = Scene().see(pod(containers={"a": exited(1), "b": running()}), 10).wait(900)
    assert (scene.stage().phase, cleanups(scene)) == ("Failed", [])


def test_native_sidecars_are_left_to_the_kubelet():
    item = pod(containers={"main": exited(0)}, init={"proxy": running()})
    item["spec"]["initContainers"][0]["restartPolicy"] = "Always"
    assert cleanups(Scene().see(item, 10).wait(900)) == []


@pytest.mark.parametrize(
    ("item", "why"),
    [
        (job_pod(containers=LINGERING), "would count a deletion as a failure"),
        (pod(containers=LINGERING, owner=job()), "would count a deletion as a failure"),
        (pod(containers=LINGERING, labels={"armada_job_id": "a"}), "leaves that to the engine"),
    ],
)
def test_a_finished_pod_is_skipped_where_deleting_it_is_unsafe(item, why):
    scene = Scene().see(item, 10).wait(900)
    assert (cleanups(scene), to_do(scene)) == ([("finished", "skipped", 40)], [])
    assert why in scene.of(status.Cleanup)[0].message


def test_an_orphan_is_planned_after_its_grace_period():
    assert cleanups(orphaned().wait(900)) == [("orphan", "planned", 80)]


def test_a_pod_whose_owner_has_another_uid_is_an_orphan():
    scene = Scene().see(job()).see(job_pod()).see(job(uid="second", created=20), 20)
    assert cleanups(scene.wait(900)) == [("orphan", "planned", 80)]


def test_a_gap_does_not_run_out_an_orphans_grace_period():
    assert cleanups(orphaned().gap(30, 530).wait(900)) == [("orphan", "planned", 580)]


def test_a_grace_period_that_began_during_a_gap_starts_again_at_its_end():
    scene = Scene().see(job()).see(job_pod()).see(job(), 520, "DELETED").gap(30, 530)
    assert cleanups(scene.wait(2000)) == [("orphan", "planned", 590)]


def test_no_orphan_is_planned_while_the_watch_of_its_owners_kind_is_failing():
    second = job(uid="second", created=10)
    scene = Scene().see(job()).see(job_pod(owner=second, created=10), 10)
    scene.append(WATCHER, log.Tick(millis(100), WATCHER, unsynced=["Job.batch"]))
    scene.relist(second, 101).append(WATCHER, log.Tick(millis(200), WATCHER))
    assert cleanups(scene) == []


@pytest.mark.parametrize("then", [job_pod(deleted=30), pod("job-a", labels={})])
def test_a_pod_that_is_deleted_or_released_in_time_is_no_orphan(then):
    scene = orphaned().see(then, 30).wait(900)
    assert (cleanups(scene), to_do(scene)) == ([], [])


@pytest.mark.parametrize(
    "items",
    [
        [pod()],
        [pod(phase="Succeeded", containers={"main": exited(0)})],
        [job_pod()],
        [job(), job_pod(), job_that("Failed")],
        [job(), job_pod(owner=job(uid="second")), job(uid="second")],
    ],
    ids=["no owner", "a quiet ending", "an unseen owner", "an ended owner", "a late owner"],
)
def test_only_an_owner_that_is_gone_makes_an_orphan(items):
    scene = Scene()
    for item in items:
        scene.see(item, 10)
    assert (cleanups(scene.wait(9000)), to_do(scene)) == ([], [])


def test_each_outcome_is_published_once_and_only_a_hold_is_tried_again():
    scene = orphaned(cleanup={"delete": True}).wait(80)
    for at, result in [(81, "held"), (82, "held"), (83, "deleted")]:
        [(name, action)] = to_do(scene)
        scene.step.settle(name, action, Outcome(result), millis(at))
    scene.step.settle(name, action, Outcome("deleted"), millis(84))
    assert cleanups(scene)[1:] == [("orphan", "held", 81), ("orphan", "deleted", 83)]
    assert to_do(scene) == []


def test_a_deletion_is_reported_though_the_log_shows_it_first():
    scene = orphaned(cleanup={"delete": True}).wait(80)
    [(name, action)] = to_do(scene)
    scene.see(job_pod(deleted=81), 81, "DELETED")
    scene.step.settle(name, action, Outcome("deleted"), millis(82))
    assert cleanups(scene)[-1] == ("orphan", "deleted", 82)
    assert scene.step.state.actions == {}


@pytest.mark.parametrize("settled", ["before the deletion", "after it", "after the restore", None])
def test_a_pod_that_a_restore_brings_back_is_planned_again_whenever_the_outcome_came(settled):
    scene = orphaned(cleanup={"delete": True}).wait(80)
    [(name, action)] = to_do(scene)

    for moment, item, at in [
        ("before the deletion", job_pod(deleted=81), 81),
        ("after it", job_pod(), 90),
        ("after the restore", job_pod(), 91),
    ]:
        if settled == moment:
            scene.step.settle(name, action, Outcome("deleted"), millis(at))
        scene.relist(item, at)

    assert [at for _, outcome, at in cleanups(scene.wait(900)) if outcome == "planned"] == [80, 150]
    assert len(to_do(scene)) == 1
