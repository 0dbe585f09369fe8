"""What the tests of every engine ask."""

from podwire.schemas import status
from tests import builders as b
from tests.story import Story


def judged(pod, **settings):
    """The status of a pod that is seen alone."""
    return Story(**settings).see(pod, 20).stage()


def place(pod, **settings):
    stage = judged(pod, **settings)
    return stage.engine, stage.run, stage.stage, stage.attempt, stage.index


def outcome(stage):
    """The phase, with the failure's code or else the reason."""
    return stage.phase, stage.failure.code if stage.failure else stage.reason


def deleted(pod, at=30):
    stamps = {"deletionTimestamp": b.stamp(at + 30), "deletionGracePeriodSeconds": 30}
    return pod | {"metadata": pod["metadata"] | stamps}


def stopped(pod, *owners, **settings):
    """A story in which the pod runs, its owners say something, and then it is deleted."""
    story = Story(**settings).see(pod, 1)
    for owner in owners:
        story.see(owner, 29)
    return story.see(deleted(pod), 30).wait(40)


def ending(pod, owner, **settings):
    """How the run stands after its owner has spoken. It is one run, with no second beside it."""
    story = Story(**settings).see(pod, 20).see(owner, 30).wait(40)
    assert len({(run.engine, run.run) for run in story.of(status.WorkflowStatus)}) == 1
    return story.run()


def orphans(story):
    return [record.pod for record in story.of(status.Cleanup) if record.reason == "orphan"]
