import pytest

from podwire.schemas import log, status
from tests.builders import condition, exited, job, millis, pod, waiting
from tests.consumers.scenes import (
    PERMANENT,
    Scene,
    disrupted,
    first_seen,
    job_pod,
    job_that,
    kind_of,
    pending,
    seconds,
)

BAD_CONFIG = waiting("CreateContainerConfigError", 'secret "s" not found')  # It has 180 s.


def stuck_at(scene):
    return [seconds(r) for r in scene.wait(9000).of(status.StageStatus) if r.phase == "Stuck"]


def test_a_wait_counts_from_when_it_was_first_seen():
    scene = Scene().see(pending(waiting("ContainerCreating"))).see(pending(BAD_CONFIG), 100)
    assert stuck_at(scene) == [280]


def test_a_pod_first_seen_waiting_counts_from_its_latest_condition():
    conditions = [condition("PodScheduled", at=10), condition("Ready", "False", at=50)]
    assert stuck_at(first_seen(pending(BAD_CONFIG, status={"conditions": conditions}))) == [230]


def test_a_reworded_message_does_not_restart_the_wait():
    reworded = waiting("CreateContainerConfigError", 'configmap "c" not found')
    assert stuck_at(Scene().see(pending(BAD_CONFIG)).see(pending(reworded), 100)) == [180]


def test_a_stuck_pod_can_recover():
    scene = Scene().see(pending(BAD_CONFIG)).see(pod(), 200)
    assert scene.phases() == ["Pending", "Stuck", "Running"]
    assert scene.stage().failure is None


@pytest.mark.parametrize("said", [None, disrupted("EvictionByEvictionAPI", 200)])
def test_a_stuck_pod_that_is_deleted_fails_with_the_same_cause(said):
    scene = Scene().see(pending(BAD_CONFIG))
    stage = scene.see(pending(BAD_CONFIG, deleted=200, status=said), 200).stage()
    assert (stage.phase, stage.failure.code, kind_of(stage)) == ("Failed", "BadConfig", PERMANENT)


def test_a_crash_loop_that_is_deleted_just_after_an_exit_keeps_its_cause():
    parts = {"containers": {"main": exited(1, restarts=3)}, "spec": {"restartPolicy": "OnFailure"}}
    scene = Scene().see(pod(**parts), 10).see(pod(**parts, deleted=20), 20)
    assert (scene.phases(), scene.stage().failure.code) == (["Stuck", "Failed"], "CrashLoop")


def test_a_stuck_pod_of_a_suspended_run_is_cancelled():
    parts = {"phase": "Pending", "containers": {"main": BAD_CONFIG}}
    scene = Scene().see(job()).see(job_pod(**parts)).see(job(spec={"suspend": True}), 200)
    assert scene.see(job_pod(**parts, deleted=201), 201).phases()[-2:] == ["Stuck", "Cancelled"]


def test_a_stuck_pod_whose_owner_gives_up_on_it_fails_with_the_same_cause():
    parts = {"phase": "Pending", "containers": {"main": BAD_CONFIG}}
    scene = Scene().see(job()).see(job_pod(**parts)).see(job_that("FailureTarget", at=200), 200)
    stage = scene.see(job_pod(**parts, deleted=201), 201).stage()
    assert (stage.phase, stage.rule) == ("Failed", "bad-config")


def test_time_inside_a_gap_runs_out_no_grace_period():
    assert stuck_at(Scene().see(pending(BAD_CONFIG)).gap(60, 1060)) == [1180]


def test_gaps_that_overlap_count_once():
    scene = Scene().see(pending(BAD_CONFIG)).gap(60, 1060).gap(70, 1070, "jobs")
    assert stuck_at(scene) == [1190]


def test_a_gap_with_no_known_start_stops_no_clock():
    assert stuck_at(Scene().see(pending(BAD_CONFIG)).gap(None, 60)) == [180]


def test_a_wait_that_a_gap_hid_counts_from_the_end_of_the_gap():
    scene = Scene().gap(10, 1000).relist(pending(BAD_CONFIG, created=20), 1000)
    assert stuck_at(scene) == [1180]


def test_a_wait_that_began_before_its_gap_was_reported_is_not_put_off_by_all_of_it():
    scene = Scene().see(pod()).relist(pending(BAD_CONFIG), 999).gap(10, 1000, "jobs")
    assert stuck_at(scene) == [1180]


def test_a_pod_does_not_get_stuck_while_its_recovery_may_be_on_its_way():
    scene = Scene().see(pod("other")).relist(pending(BAD_CONFIG), 500).relist(pod(), 500)
    assert scene.wait(600).phases("work-1") == ["Pending", "Running"]


def test_another_watchers_ticks_and_gaps_do_not_count():
    scene = Scene().see(pending(BAD_CONFIG))
    scene.append("default/other", log.Gap(millis(900), "default/other", millis(1)))
    scene.append("default/other", log.Tick(millis(5000), "default/other"))
    assert scene.phases() == ["Pending"]
    assert stuck_at(scene) == [180]


def test_a_pods_timer_stays_with_its_watcher_when_another_reports_its_owner():
    scene = Scene().see(job_pod(phase="Pending", containers={"main": BAD_CONFIG}))
    key, owner = Scene().see(job(), 5).log[-1]
    owner.watcher = "default/other"
    assert stuck_at(scene.append(key, owner)) == [180]
