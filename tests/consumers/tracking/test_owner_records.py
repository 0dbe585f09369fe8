"""A name is reused, and the next owner's pod reaches the log before that owner does."""

import pytest

from podwire.schemas import status
from tests.builders import exited, job, running
from tests.consumers.scenes import Scene, job_pod, job_that, seconds
from tests.engines import cyclone
from tests.engines.shapes import orphans

NEXT = cyclone.workflow_run(uid="next", created=50)


def stage_pod(name, created, state):
    pod = cyclone.pod(uid=name, created=created, containers={"csc-co": state})
    pod["metadata"]["name"] = name
    return pod


def endings(scene):
    ended = [run for run in scene.of(status.WorkflowStatus) if run.ended_by]
    return [(r.phase, r.failed_pod or "", {p: n for p, n in r.counts.items() if n}) for r in ended]


@pytest.mark.parametrize("seen_as", [running(50), exited(0, at=51), exited(2, at=51)])
def test_a_pod_that_gives_no_uid_moves_to_the_owner_that_it_belongs_to(seen_as):
    first, new = cyclone.workflow_run("Failed"), stage_pod("new", 50, seen_as)
    has_failed = seen_as == exited(2, at=51)
    scene = Scene(cleanup={"orphan_grace": "1s"}).see(cyclone.workflow_run())
    scene.see(stage_pod("old", 1, exited(1)), 10).see(new, 52)
    scene.relist(first, 53).see(first, 53, "DELETED").see(NEXT, 53).wait(70)
    scene.see(stage_pod("new", 50, seen_as if has_failed else exited(0, at=51)), 70)
    phase = "Failed" if has_failed else "Succeeded"

    scene.see(cyclone.workflow_run(phase, uid="next", created=50), 71).wait(90)

    assert endings(scene) == [
        ("Failed", "old", {"Failed": 1}),
        (phase, "new" if has_failed else "", {phase: 1}),
    ]
    assert orphans(scene) == ["old"]


def test_the_next_jobs_pod_is_no_orphan_while_the_last_ending_is_held():
    second = job(uid="second", created=50)
    scene = Scene(cleanup={"orphan_grace": "1s"}).see(job())
    scene.see(job_pod("new", second, created=50), 51)

    scene.see(job_that("Failed"), 51, "DELETED").see(second, 51).wait(70)

    assert (endings(scene), orphans(scene)) == ([("Failed", "", {})], [])
    assert (scene.run().epoch, scene.run().counts["Running"]) == (2, 1)


def test_a_deferred_owners_status_is_not_dated_before_its_record():
    second = job(uid="second", created=12)
    scene = Scene().see(job()).see(job_pod("old", job(), created=1), 1)
    scene.see(job(), 10, "DELETED").relist(second, 30)

    scene.relist(job_that("Complete", uid="second", created=12), 40).wait(60)

    statuses = [run for run in scene.of(status.WorkflowStatus) if run.epoch == 2]
    assert [run.phase for run in statuses] == ["Pending", "Succeeded"]
    assert [seconds(run) for run in statuses] == [30, 45]


def test_an_earlier_owners_pod_that_is_logged_late_is_not_counted_in_the_next_epoch():
    first = cyclone.workflow_run()
    scene = Scene().see(first).see(first, 40, "DELETED").see(NEXT, 50).wait(60)

    scene.relist(stage_pod("old", 1, running(2)), 61)
    scene.relist(stage_pod("new", 50, exited(0, at=51)), 61)
    scene.see(cyclone.workflow_run("Succeeded", uid="next", created=50), 62).wait(90)

    assert endings(scene) == [("Cancelled", "", {}), ("Succeeded", "", {"Succeeded": 1})]
