"""A final verdict waits for the other watches, and only where they could change it."""

import itertools

import pytest

from podwire.schemas import log, status
from tests.builders import condition, exited, job, millis, pod, running, stamp, waiting
from tests.consumers.scenes import WATCHER, Scene, failed, job_pod, job_that, pending, seconds
from tests.engines import cyclone

ON_FAILURE = {"restartPolicy": "OnFailure"}


def finals(scene):
    return [(s.pod, s.phase, seconds(s)) for s in scene.so_far(status.StageStatus) if s.final]


def counted(item, limit=0, **counts):
    item["spec"]["backoffLimit"] = limit
    item["status"] |= counts
    return item


def gave_up(at, limit=0, **counts):
    return counted(job_that("Failed", "BackoffLimitExceeded", at), limit, **counts)


def ended(name, state, **parts):
    return job_pod(name, phase="Failed", containers={"main": state}, **parts)


def outcome(scene):
    run = scene.run()
    return run.failure.code, run.failed_pod, {phase: n for phase, n in run.counts.items() if n}


def every_order(pods, owners):
    """Each merge of the two watches, with all of it inside two seconds."""
    for places in itertools.combinations(range(len(pods) + len(owners)), len(owners)):
        left = {False: list(pods), True: list(owners)}
        scene = Scene().see(job())
        for place in range(len(pods) + len(owners)):
            scene.see(left[place in places].pop(0), 100 + place / 10)
        yield scene.wait(120)


@pytest.mark.parametrize("state", [exited(0), exited(1), exited(137, "OOMKilled")])
def test_a_plain_exit_is_published_at_once(state):
    assert [at for *_, at in finals(Scene().see(pod(containers={"main": state}), 10))] == [10]


def test_a_job_ends_at_once_when_its_counts_are_met():
    done = job_pod(phase="Succeeded", containers={"main": exited(0)})
    scene = Scene().see(job()).see(done, 10).see(counted(job_that("Complete"), succeeded=1), 10)
    assert scene.endings() == [("Succeeded", "owner")]


def test_a_deletion_waits_five_seconds_and_then_for_a_tick():
    scene = Scene().see(pod()).see(pod(deleted=10), 10).wait(14.9)
    assert finals(scene) == []
    assert finals(scene.wait(60)) == [("work-1", "Failed", 15)]


def test_a_deletion_that_its_owner_explains_waits_no_longer():
    scene = Scene().see(job()).see(job_pod()).see(job_pod(deleted=10), 10)
    assert finals(scene.see(job(spec={"suspend": True}), 11)) == [("job-a", "Cancelled", 11)]


def test_no_lag_holds_nothing():
    assert finals(Scene(rules={"max_lag": 0}).see(pod(deleted=10), 10)) == [
        ("work-1", "Failed", 10)
    ]


def test_the_end_of_a_recording_releases_verdicts_and_runs_out_no_grace():
    scene = Scene(rules={"grace": {"image-pull": "1s"}}).see(job()).see(job_pod(deleted=10), 10)
    scene.see(pending(waiting("ErrImagePull"), created=10), 10).see(gave_up(11, failed=2), 10)
    scene.append(WATCHER, log.Tick(millis(10), WATCHER, final=True))
    assert (finals(scene), scene.endings()) == ([("job-a", "Failed", 10)], [("Failed", "owner")])
    assert scene.stage("work-1").phase == "Pending"


def test_a_failing_watch_holds_back_only_its_own_runs():
    flyte = pod("flyte", labels={"execution-id": "run", "node-id": "n0"}, deleted=10)
    scene = Scene().see(job()).see(job_pod(deleted=10), 10).see(flyte, 10)
    scene.append(WATCHER, log.Tick(millis(900), WATCHER, unsynced=["Job.batch"]))
    assert [name for name, *_ in finals(scene)] == ["flyte"]
    scene.relist(job(spec={"suspend": True}), 901)
    assert finals(scene)[-1][:2] == ("job-a", "Cancelled")


@pytest.mark.parametrize(
    ("last", "phase"),
    [({"containers": {"main": exited(0, at=10)}}, "Succeeded"), ({"deleted": 10}, "Failed")],
)
def test_a_failing_watch_of_jobs_does_not_hold_back_stages_that_are_plain_pods(last, phase):
    declared = {"podwire.dev/stages": "work"}
    scene = Scene().see(pod(annotations=declared))
    scene.relist(pod(annotations=declared, **last), 10)

    scene.append(WATCHER, log.Tick(millis(60), WATCHER, unsynced=["Job.batch"]))

    assert scene.endings_so_far() == [(phase, "stages")]


def test_a_failing_watch_of_jobs_holds_back_a_stage_that_is_a_job_and_a_quiet_ending():
    labels = {"podwire.dev/run": "other", "batch.kubernetes.io/job-name": "job"}
    scene = Scene().see(pod("plain", containers={"main": exited(0, at=10)}), 10)
    scene.see(pod("owned", labels=labels, owner=job(), deleted=10), 10)

    scene.append(WATCHER, log.Tick(millis(9000), WATCHER, unsynced=["Job.batch"]))

    assert ([name for name, *_ in finals(scene)], scene.endings_so_far()) == (["plain"], [])
    assert len(scene.wait(20_000).endings()) == 2


def test_a_gap_does_not_prolong_a_hold():
    scene = Scene().see(pod()).see(pod(deleted=1000), 1000).gap(10, 1001)
    assert finals(scene.wait(1006)) == [("work-1", "Failed", 1005)]


def test_a_retry_gives_the_last_cause_and_every_count_in_any_order():
    pods = [ended("a", exited(1, at=99)), job_pod("b", created=99)]
    pods.append(ended("b", exited(137, "OOMKilled", at=100), created=99))
    for scene in every_order(pods, [gave_up(100, 1, failed=2)]):
        assert outcome(scene) == ("OOMKilled", "b", {"Failed": 2})


@pytest.mark.parametrize("stamped", [99, 100, 101])
def test_the_pods_that_a_job_tears_down_are_cancelled_in_any_order(stamped):
    pods = [job_pod("b"), ended("a", exited(1, at=97)), job_pod("b", deleted=100)]
    pods.append(ended("b", exited(143, at=101), deleted=100))
    target = job_that("FailureTarget", "BackoffLimitExceeded", stamped)
    for scene in every_order(pods, [target, gave_up(stamped, failed=2)]):
        assert outcome(scene) == ("NonZeroExit", "a", {"Failed": 1, "Cancelled": 1})


@pytest.mark.parametrize("stamped", [100, 101])
def test_a_deleted_pod_that_fails_its_job_is_its_cause_in_any_order(stamped):
    pods = [job_pod("a"), job_pod("b"), job_pod("a", deleted=100), job_pod("b", deleted=stamped)]
    # The kubelet's last delete moves the stamp to after the exit.
    pods.append(ended("b", exited(1, at=102), deleted=103, grace=0))
    for scene in every_order(pods, [gave_up(stamped, failed=2)]):
        assert outcome(scene) == ("PodDeleted", "a", {"Failed": 1, "Cancelled": 1})


@pytest.mark.parametrize("role", ["containers", "init"])
@pytest.mark.parametrize(
    "state",
    [running(99, 1), waiting("CrashLoopBackOff", restarts=1), exited(137, since=99, at=101, restarts=1)],
)  # fmt: skip
def test_a_pod_that_was_failing_in_place_fails_by_its_last_real_exit(state, role):
    parts = {
        "containers": {"main": None},
        role: {"main": state | {"lastState": exited(3, at=98)["state"]}},
    }
    pods = [job_pod("a", spec=ON_FAILURE, deleted=100, **parts)]
    for scene in every_order(pods, [gave_up(100, failed=1)]):
        assert outcome(scene) == ("NonZeroExit", "a", {"Failed": 1})
        assert scene.run().failure.exit_code == 3


@pytest.mark.parametrize(("restarts", "phase"), [(1, "Failed"), (0, "Cancelled")])
@pytest.mark.parametrize("change", ["missing", "vanished"])
def test_a_pod_that_was_failing_in_place_fails_if_its_jobs_end_was_not_seen(
    change, restarts, phase
):
    last = {"lastState": exited(3, at=98)["state"]} if restarts else {}
    item = job_pod(
        "a", spec=ON_FAILURE, containers={"main": running(99, restarts) | last}, deleted=100
    )
    identity = log.Owner("Job/job", "uid-job", "job", "run")
    scene = Scene().append(
        "default/batch/job/job", log.OwnerChange(millis(105), WATCHER, change, True, identity)
    )
    assert scene.relist(item, 105).wait(130).stage("a").phase == phase


def test_a_pod_that_had_recovered_is_cancelled_with_the_rest():
    recovered = {"main": running(20, 1) | {"lastState": exited(3)["state"]}}
    pods = [
        ended("a", exited(1, at=99)),
        job_pod("b", spec=ON_FAILURE, containers=recovered, deleted=100),
    ]
    for scene in every_order(pods, [gave_up(100, failed=2)]):
        assert outcome(scene) == ("NonZeroExit", "a", {"Failed": 1, "Cancelled": 1})


@pytest.mark.parametrize(("limit", "cause"), [(0, "a"), (1, "b"), (2, "c")])
def test_the_failure_that_went_over_the_backoff_limit_is_the_cause(limit, cause):
    scene = Scene().see(job())
    for name in "abc":
        scene.see(job_pod(name))
    for at, name in enumerate("abc", 97):
        scene.see(ended(name, exited(1, at=at)), at)
    assert scene.see(gave_up(100, limit, failed=3), 100).run().failed_pod == cause


def test_an_exit_handler_is_not_the_cause():
    labels = {"workflows.argoproj.io/workflow": "flow"}
    flow = job("flow") | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow"}
    handler = labels | {"workflows.argoproj.io/on-exit": "true"}
    scene = Scene().see(flow).see(failed(name="work", labels=labels, owner=flow), 10)
    scene.see(failed(exited(2, at=50), name="notify", labels=handler, owner=flow, created=20), 50)
    scene.see(flow | {"status": {"phase": "Failed", "finishedAt": stamp(55)}}, 55)
    assert scene.wait(70).run().failed_pod == "work"


def test_the_next_job_of_a_name_waits_for_the_last_ones_pods():
    first, second = counted(job_that("Complete"), succeeded=1), job(uid="second", created=11)
    scene = (
        Scene().see(job()).see(job_pod()).see(first, 10).see(first, 10, "DELETED").see(second, 11)
    )
    scene.see(job_pod(phase="Succeeded", containers={"main": exited(0)}), 13)
    ending, following = scene.so_far(status.WorkflowStatus)[-2:]
    assert (ending.phase, ending.counts["Succeeded"], ending.epoch) == ("Succeeded", 1, 1)
    assert (following.phase, following.owner_uid, following.epoch) == ("Pending", "second", 2)


def test_a_replacement_that_comes_during_a_hold_is_a_retry():
    scene = Scene().see(job()).see(job_pod("a")).see(job_pod("a", deleted=10), 10)
    assert scene.see(job_pod("b", created=11), 11).stage("b").attempt == 2


def test_a_bare_pod_that_is_made_again_during_a_hold_starts_an_epoch():
    scene = (
        Scene().see(pod("once", labels={})).see(pod("once", labels={}, deleted=10), 10, "DELETED")
    )
    scene.see(pod("once", labels={}, uid="again", created=11), 11)
    assert (scene.endings(), scene.run().epoch) == ([("Failed", "stages")], 2)


def test_a_reason_that_the_kubelet_adds_during_a_hold_is_heard():
    shutdown = {"reason": "Terminated", "conditions": [condition("DisruptionTarget", at=11)]}
    scene = Scene().see(pod()).see(pod(containers={"main": exited(143)}), 10)
    assert (
        scene.see(failed(exited(143), status=shutdown), 11).stage().failure.code == "NodeShutdown"
    )


@pytest.mark.parametrize("pod_is_first", [False, True])
def test_a_pod_that_gives_no_owner_uid_joins_the_next_owner_of_the_name(pod_is_first):
    first, second = cyclone.workflow_run(), cyclone.workflow_run(uid="second", created=11)
    old, new = cyclone.pod(), cyclone.pod(stage="again", created=11)
    scene = Scene().see(first).see(old).see(first, 10, "DELETED")
    for item in (new, second) if pod_is_first else (second, new):
        scene.see(item, 11)
    run = scene.wait(200).run()
    assert (scene.endings(), run.epoch, run.counts["Running"]) == ([("Cancelled", "owner")], 2, 1)
    assert [each.pod for each in scene.of(status.Cleanup)] == [old["metadata"]["name"]]


def test_pods_that_come_long_after_their_jobs_end_are_still_cancelled():
    scene = Scene().see(job()).see(gave_up(100, failed=2), 100).wait(200)
    scene.see(ended("a", exited(1, at=99)), 200).see(job_pod("b", deleted=100), 200)
    assert scene.wait(220).stage("b").phase == "Cancelled"


def test_a_run_whose_records_wait_in_the_watcher_does_not_end():
    scene = Scene().see(job()).see(gave_up(100, failed=1), 100)
    scene.append(WATCHER, log.Tick(millis(130), WATCHER, waiting_runs=["default/batch/job/job"]))
    assert scene.endings() == []
    assert outcome(scene.see(ended("a", exited(1)), 131)) == ("NonZeroExit", "a", {"Failed": 1})


@pytest.mark.parametrize(("second_created", "cause"), [(0, "release-a"), (98, "release-b")])
def test_of_failures_close_together_the_first_is_the_cause_unless_the_engine_went_on(
    second_created, cause
):
    def stage(name, at, created=0):
        containers = {"csc-co": exited(1, at=at)}
        return cyclone.pod(stage=name, phase="Failed", containers=containers, created=created)

    scene = Scene().see(cyclone.workflow_run()).see(stage("a", 98), 98)
    scene.see(stage("b", 99, second_created), 99).see(cyclone.workflow_run("Failed"), 100)
    assert scene.wait(110).run().failed_pod == cause


@pytest.mark.parametrize(
    ("seen", "verdict"), [(exited(3, at=90), ("NonZeroExit", 3)), (running(), ("CrashLoop", None))]
)
def test_a_pod_fails_in_place_though_the_kubelet_has_dropped_its_last_state(seen, verdict):
    def showing(state, **parts):
        return job_pod(spec=ON_FAILURE, containers={"main": state}, **parts)

    pods = [showing(seen), showing(running(92, 1)), showing(running(92, 1), deleted=100)]
    for scene in every_order(pods, [gave_up(100, failed=1)]):
        assert (scene.run().failure.code, scene.run().failure.exit_code) == verdict
