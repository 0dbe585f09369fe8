from tests.consumers.launcher.runs import stage
from tests.consumers.launcher.test_plan import World


def test_a_suspension_lasts_until_a_pod_that_it_stopped_has_its_verdict():
    world = World(stage(retry={"maxSystemFailures": 0}))
    world.run.spec.suspend = True
    world.settle()
    pod = world.find()
    pod["status"]["phase"] = "Failed"
    world.run.spec.suspend = False
    world.settle()
    assert world.status.condition("Suspended")
    world.judge(pod, "PodDeleted")
    world.settle()
    assert (world.status.phase, world.made) == ("Running", [(0, 1), (0, 1)])
