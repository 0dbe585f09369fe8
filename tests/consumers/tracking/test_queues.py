"""A run of any engine that waits for Kueue says so, and is neither stuck nor failed."""

import pytest

from podwire import times
from podwire.schemas import log, status
from tests import builders as b
from tests import kueue
from tests.engines.shapes import deleted, outcome
from tests.story import Story

HELD = b.job(spec={"suspend": True})
GATED = {
    "phase": "Pending",
    "containers": {"main": None},
    "spec": {"nodeName": ""},
    "status": {"conditions": [b.condition("PodScheduled", "False", "SchedulingGated")]},
}
STAGE = {"metadata": {"labels": {"podwire.dev/run": "run", "podwire.dev/stage": "later"}}}


def at(seconds):
    return times.to_datetime(b.millis(seconds))


def job_pod(name="job-a", **fields):
    return b.pod(name, labels={}, owner=HELD, **fields)


@pytest.mark.parametrize("order", [1, -1])
def test_a_queued_job_says_where_why_and_since_when(order):
    first, second = [HELD, kueue.waiting(HELD)][::order]
    run = Story().see(first, 1).see(second, 2).wait(5).run()
    assert (run.run, run.phase, run.reason) == ("job", "Pending", "Queued")
    assert run.message == f"it waits in the queue team-a: {kueue.NO_QUOTA}"
    assert run.queue == status.Queue(
        name="team-a",
        waiting_since=at(0),
        reason="Pending",
        message=kueue.NO_QUOTA,
        queued_seconds=5,
    )


def test_a_preempted_job_has_cancelled_pods_and_its_waits_add_up():
    story = Story().see(HELD, 1).see(kueue.waiting(HELD), 1).see(kueue.admitted(HELD, 20), 20)
    assert story.wait(20).run().reason == ""
    story.see(b.job(), 20).see(job_pod(created=21), 22).wait(30)
    assert (story.run().reason, story.run().queue.waiting_since) == ("", None)
    story.see(kueue.preempted(HELD, 50), 50).see(HELD, 50)
    story.see(deleted(job_pod(created=21), 50), 51).wait(60)
    assert outcome(story.stage()) == ("Cancelled", "QueueStopped")
    assert story.stage().message == f"Kueue stopped it: {kueue.PREEMPTED}"
    assert (story.run().reason, story.run().queue.reason) == ("Preempted", "Preempted")
    assert story.run().queue.waiting_since == at(50)
    story.see(kueue.readmitted(HELD, 150), 150).see(b.job("job", b.condition("Complete")), 200)
    ended = story.wait(210).run()
    assert (ended.phase, ended.queue.queued_seconds) == ("Succeeded", 120)
    assert story.of(status.StageFailure) == []


def test_a_pod_seen_to_die_only_after_its_owner_resumed_was_still_suspended():
    resumed = b.job("job", b.condition("Suspended", "False", "JobResumed", at=40))
    story = Story().see(b.job(), 1).see(job_pod(), 1).see(resumed, 60)
    story.see(deleted(job_pod(), 30), 60).see(deleted(job_pod("late", created=41), 50), 60)
    assert outcome(story.stage("job-a")) == ("Cancelled", "OwnerSuspended")
    assert outcome(story.stage("late")) == ("Failed", "PodDeleted")


def test_a_run_that_is_suspended_and_gives_up_its_workload_says_suspended():
    story = Story().see(b.job(), 1).see(kueue.admitted(HELD, 1), 1).see(HELD, 9).wait(20)
    assert story.see(kueue.admitted(HELD, 1), 21, "DELETED").wait(30).run().reason == "Suspended"


def test_a_workload_first_seen_admitted_still_gives_its_wait_once():
    story = Story().see(b.job(), 100).see(kueue.admitted(HELD, 40), 100)
    story.see(kueue.admitted(HELD, 40, b.condition("PodsReady")), 101).wait(110)
    assert story.run().queue == status.Queue(name="team-a", cluster_queue="main", queued_seconds=40)


def test_quota_without_its_admission_checks_is_still_a_wait():
    checks = [{"name": "provision", "state": "Pending", "message": "no nodes yet"}]
    reserved = kueue.workload(HELD, b.condition("QuotaReserved"), admissionChecks=checks)
    queue = Story().see(reserved, 1).run().queue
    assert queue.reason == "UnsatisfiedAdmissionChecks"
    assert queue.message.endswith("provision: no nodes yet")


def test_a_run_whose_next_stage_is_queued_does_not_go_quiet():
    job = b.job("later", spec={"suspend": True, "template": STAGE})
    story = Story().see(b.pod(phase="Succeeded", containers={"main": b.exited()}), 10)
    story.see(kueue.waiting(job, template=STAGE, created=11), 11).wait(7200)
    assert (story.run().run, story.run().reason, story.endings()) == ("run", "Queued", [])
    story.see(kueue.waiting(job, template=STAGE, created=11), 7201, "DELETED").wait(7700)
    assert story.endings() == []
    assert story.wait(7900).endings() == [("Succeeded", "quiet")]


def test_a_run_that_leaves_its_queue_without_a_pod_did_not_succeed():
    workload = kueue.waiting(b.job("later"), template=STAGE)
    story = Story().see(workload, 1).see(workload, 9, "DELETED").wait(1000)
    assert story.endings() == [("Cancelled", "quiet")]


@pytest.mark.parametrize("order", [1, -1])
def test_a_gated_pod_is_queued_and_never_stuck(order):
    pod = b.pod(**GATED)
    first, second = [pod, kueue.waiting(pod)][::order]
    story = Story().see(first, 1).see(second, 2).wait(86400)
    assert (story.stage().phase, story.run().reason) == ("Pending", "Queued")


def test_a_pod_that_kueue_itself_stops_is_cancelled():
    mark = b.condition("TerminationTarget", "True", "WorkloadEvicted", kueue.PREEMPTED, 30)
    story = Story().see(b.pod(), 1).see(b.pod(deleted=30, status={"conditions": [mark]}), 30)
    assert outcome(story.stage()) == ("Cancelled", "QueueStopped")
    assert story.wait(40).run().reason == "QueueStopped"


def test_waits_that_overlap_count_once():
    pods = [b.pod(name, **GATED) for name in "ab"]
    story = Story()
    for pod in pods:
        story.see(pod, 1).see(kueue.waiting(pod, name=pod["metadata"]["name"]), 1)
    assert story.see(kueue.admitted(pods[0], 10, name="a"), 10).wait(20).run().reason == "Queued"
    run = story.see(kueue.admitted(pods[1], 30, name="b"), 30).wait(40).run()
    assert (run.reason, run.queue.queued_seconds) == ("", 30)


def test_a_workload_of_an_unwatched_owner_makes_no_run():
    other = b.resource("jobset.x-k8s.io/v1alpha2", "JobSet", "set")
    assert Story().see(kueue.waiting(other), 1).wait(10).published == []


def test_a_change_that_no_status_shows_still_reaches_the_log():
    story = Story().see(kueue.admitted(HELD, 1), 1)
    story.see(kueue.admitted(HELD, 1, b.condition("PodsReady")), 2)
    story.see(kueue.admitted(HELD, 1, b.condition("PodsReady"), reclaimablePods=[]), 2)
    assert sum(isinstance(record, log.OwnerChange) for _, record in story.log) == 2
