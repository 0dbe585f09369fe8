"""An action is carried out on another thread, so the log can move on before its outcome comes."""

from podwire.consumers.tracking.context import Outcome
from tests.builders import exited, millis, running
from tests.consumers.cleanup.test_planner import cleanups, to_do
from tests.consumers.scenes import Scene
from tests.engines import cyclone


def test_the_outcome_of_a_replaced_action_does_not_settle_its_replacement():
    lingering = cyclone.pod(containers={"main": running(), "csc-co": exited(0)})
    scene = Scene(cleanup={"delete": True}).see(cyclone.workflow_run()).see(lingering, 10).wait(40)
    [(name, replaced)] = [entry for entry in to_do(scene) if entry[1].kind == "finished"]
    scene.see(cyclone.workflow_run(), 41, "DELETED")
    scene.step.settle(name, replaced, Outcome("skipped"), millis(42))
    assert cleanups(scene.wait(900)) == [("finished", "planned", 40), ("orphan", "planned", 101)]
