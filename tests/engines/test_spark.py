import pytest

from tests import builders as b
from tests.engines.shapes import ending, judged, orphans, outcome, place, stopped
from tests.story import Story

OPERATOR = {"sparkoperator.k8s.io/app-name": "pi"}


def application(state="RUNNING", **spec):
    status = {"applicationState": {"state": state}}
    kind = ("sparkoperator.k8s.io/v1beta2", "SparkApplication")
    return b.resource(*kind, "pi", spec=spec, status=status)


def pod(role, state=None, labels=None, others=None, name=None, **fields):
    labels = {"spark-role": role, "spark-app-selector": "spark-1", **(labels or {})}
    containers = {f"spark-kubernetes-{role}": state or b.running(), **(others or {})}
    return b.pod(name or role, labels=labels, containers=containers, **fields)


def operated(state=None, **fields):
    return pod("driver", state, OPERATOR, owner=application(), **fields)


def test_executors_are_the_indexes_of_one_stage():
    assert place(pod("driver")) == ("spark", "spark-1", "driver", 1, None)
    executor = pod("executor", labels={"spark-exec-id": "3"})
    assert place(executor) == ("spark", "spark-1", "executor", 1, 3)


def test_the_drivers_container_decides_beside_a_sidecar():
    assert judged(pod("driver", b.exited(), others={"logs": b.running()})).phase == "Succeeded"


@pytest.mark.parametrize(("code", "phase"), [(0, "Succeeded"), (1, "Failed")])
def test_with_no_operator_the_driver_ends_the_run_and_a_lost_executor_does_not(code, phase):
    story = Story().see(pod("driver")).see(pod("executor", b.exited(137, "OOMKilled")), 11).wait(20)
    assert (outcome(story.stage()), story.endings()) == (("Failed", "OOMKilled"), [])
    story.see(pod("driver", b.exited(code, at=30)), 30).wait(40)
    assert story.endings() == [(phase, "stages")]


def test_an_executor_that_is_scaled_down_has_not_failed():
    assert outcome(stopped(pod("executor")).stage()) == ("Cancelled", "NoLongerNeeded")


def test_under_the_operator_a_resubmission_is_the_next_attempt_of_one_run():
    story = Story().see(application()).see(operated(b.exited(1)), 11)
    again = operated(name="again", created=20)
    again["metadata"]["labels"]["spark-app-selector"] = "spark-2"
    stage = story.see(application("PENDING_RERUN"), 12).see(again, 20).wait(30).stage()
    assert (stage.run, stage.epoch, stage.attempt, story.endings()) == ("pi", 1, 2, [])


@pytest.mark.parametrize(
    ("said", "run_phase", "deleted_pod"),
    [
        (application(), "Running", ("Failed", "PodDeleted")),
        (application("FAILING"), "Running", ("Failed", "PodDeleted")),
        (application("COMPLETED"), "Succeeded", ("Cancelled", "RunOver")),
        (application("FAILED"), "Failed", ("Cancelled", "RunOver")),
        (application("INVALIDATING"), "Running", ("Cancelled", "OwnerStopped")),
        (application("SUSPENDING"), "Running", ("Cancelled", "OwnerSuspended")),
        (application(suspend=True), "Running", ("Cancelled", "OwnerSuspended")),
    ],
)
def test_the_application_gives_verdict_and_intent(said, run_phase, deleted_pod):
    assert ending(operated(), said).phase == run_phase
    assert outcome(stopped(operated(), said).stage()) == deleted_pod


def test_the_applications_label_alone_makes_no_orphan():
    story = Story().see(application()).see(operated(), 1).see(pod("executor", None, OPERATOR), 1)
    story.see(pod("driver", None, OPERATOR, name="released"), 1).see(application(), 2, "DELETED")
    assert orphans(story.wait(200)) == ["driver"]
