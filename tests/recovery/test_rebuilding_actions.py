"""A rebuild leaves the launcher, admission and write-back with all that they still have to do."""

import msgspec
import pytest

from podwire.consumers import registry
from podwire.consumers.tracking.state import State
from podwire.recovery.retained import uid_of
from podwire.schemas import podrun
from tests import builders as b
from tests.consumers.launcher import live
from tests.consumers.launcher.runs import stage
from tests.consumers.running import expire_log
from tests.engines import cyclone
from tests.recovery.operating import Teller, catch_up, overwrite_state, rebuild, state_of

DAY = 24 * 3600
EXPECTED = {"launcher": ["verdict", "wake"], "admission": ["wake"], "writeback": ["stage"]}


def pod_run(*conditions, **status):
    parts = {"spec": {}, "status": {"conditions": list(conditions), **status}}
    return b.resource(podrun.API_VERSION, podrun.KIND, "resize", **parts)


def its_pod(**fields):
    labels = {podrun.UID_LABEL: "uid-resize", "podwire.dev/stage": "work"}
    named = {podrun.NAME_ANNOTATION: "resize"}
    return b.pod("resize-work-1", labels=labels, annotations=named, owner=pod_run(), **fields)


def start_pods(site):
    teller = Teller(site)
    teller.story.see(pod_run()).see(cyclone.workflow_run()).see(its_pod(), 1).see(cyclone.pod(), 1)
    return teller


def end_pods(teller):
    teller.story.see(its_pod(phase="Failed", containers={"main": b.exited(1)}), 12)
    teller.story.see(cyclone.pod(phase="Succeeded", containers={"csc-co": b.exited()}), 12)
    teller.tell()


def group_of(site, name):
    return registry.CONSUMERS[name].group(site.settings)


def to_do(site, name):
    """Each stored action's kind, run and subject. A wake's subject only tells it from the next."""
    stored = [State(entries).actions.values() for entries in state_of(site, group_of(site, name))]
    return sorted(
        (each.kind, each.key, None if each.kind == "wake" else msgspec.json.decode(each.subject))
        for actions in stored
        for each in actions
    )


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("state", ["sound", "damaged"])
def test_what_was_still_to_be_done_is_still_to_be_done(site, name, state):
    end_pods(start_pods(site))
    catch_up(site, name)
    before = to_do(site, name)
    if state == "damaged":
        overwrite_state(site, b"junk", group_of(site, name))

    rebuild(site, name)

    assert [kind for kind, _, _ in before] == EXPECTED[name]
    assert to_do(site, name) == before


@pytest.mark.parametrize("name", EXPECTED)
def test_a_pod_that_ended_in_lost_records_is_acted_on(site, name):
    teller = start_pods(site)
    teller.tell()
    catch_up(site, name)
    end_pods(teller)
    expire_log(site)
    # As the watcher repeats what retention has removed.
    latest = {uid_of(r): (key, r) for key, r in teller.story.log if key != r.watcher}
    teller.story.log += latest.values()
    teller.tell()

    assert rebuild(site, name)["gaps"]

    assert [kind for kind, _, _ in to_do(site, name)] == EXPECTED[name]


def test_a_run_that_ended_long_ago_is_looked_at_again_for_its_time_to_live(site):
    teller, ended = Teller(site), b.condition("Finished", reason="Succeeded", at=20)
    teller.story.see(pod_run()).see(pod_run(ended, phase="Succeeded"), 20).wait(100).wait(3 * DAY)
    teller.tell()
    catch_up(site, "launcher")
    overwrite_state(site, None, group_of(site, "launcher"))

    rebuild(site, "launcher")

    assert to_do(site, "launcher") == [("wake", "default/batch/podrun/resize", None)]


def test_a_launcher_whose_state_was_lost_counts_each_failure_once_and_ends_its_run(site, cluster):
    live.install(cluster)
    runs = live.Runs(cluster)
    runs.until = site.until
    site.start("watcher", *cluster.flags)
    launcher = site.start("consumer", "launcher", *cluster.flags)
    runs.submit(stage(maxAttempts=3, retry={"backoffSeconds": 0}))
    cluster.finish(*runs.schedule(), 137, "OOMKilled")
    [second] = runs.schedule()
    launcher.stop()
    cluster.finish(second, 137, "OOMKilled")
    overwrite_state(site, None, group_of(site, "launcher"))

    rebuild(site, "launcher")
    site.start("consumer", "launcher", *cluster.flags)

    [third] = runs.schedule()
    assert third["metadata"]["labels"]["podwire.dev/attempt"] == "3"
    cluster.finish(third)
    assert runs.reaches(phase="Succeeded")["progress"] == "1/1"
    assert len(runs.pods()) == 3
