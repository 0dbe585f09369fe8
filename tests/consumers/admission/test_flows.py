"""The watcher, the launcher and admission as processes. The test plays Kueue and the kubelet."""

import signal
from fractions import Fraction

import pytest

from tests.consumers.admission import scenes as s
from tests.consumers.admission.stand_in import SPOT, conditions


@pytest.fixture
def submit(site, runs, kueue):
    runs.until = site.until
    site.start("up", "--with", "launcher", *runs.cluster.flags)
    return lambda *run, **more: runs.request("POST", runs.path(), s.run(*run, **more))


@pytest.fixture
def start_admission(site, cluster, submit):
    return lambda: site.start("consumer", "admission", *cluster.flags)


def indexes(pods):
    return [int(pod["metadata"]["labels"]["podwire.dev/index"]) for pod in pods]


@pytest.mark.parametrize("kueue", [("v1beta1",)], indirect=True)
def test_runs_take_turns_and_a_draining_array_makes_room(
    site, runs, kueue, submit, start_admission
):
    start_admission()
    submit("array", s.stage(cpu="500m", array={"size": 2}))
    submit("half", s.stage(cpu="500m"))
    kueue.admit("array")
    kueue.refuse("half")
    runs.reaches("half", phase="Queued", reason="Pending", message="insufficient unused quota")
    first, last = runs.schedule(2)

    runs.cluster.finish(first)
    site.until(lambda: kueue.usage() == Fraction(1, 2))
    kueue.admit("half")
    (pod,) = runs.schedule()
    assert pod["spec"]["nodeSelector"] == {"pool": "batch"}
    assert SPOT in pod["spec"]["tolerations"]

    runs.cluster.finish(last)
    runs.cluster.finish(pod, 1)
    site.until(lambda: all("Finished" in conditions(each) for each in kueue.workloads()))
    finished = [conditions(kueue.of(name))["Finished"][1] for name in ("array", "half")]
    assert finished == ["Succeeded", "Failed"]


def test_a_preempted_array_repeats_nothing_and_uses_no_attempt(
    site, runs, kueue, submit, start_admission
):
    admission = start_admission()
    submit("array", s.stage(array={"size": 4, "parallelism": 2}, maxAttempts=1))
    kueue.admit("array")
    for pod in runs.schedule(2):
        runs.cluster.finish(pod)
    interrupted = runs.schedule(2)

    kueue.write("array", s.evicted)
    runs.let_stop(interrupted[0])
    admission.stop(signal.SIGKILL)
    start_admission()
    runs.reaches("array", phase="Queued", reason="Preempted", active=1)
    assert kueue.usage() > 0
    runs.let_stop(interrupted[1])
    site.until(lambda: kueue.usage() == 0)

    kueue.admit("array")
    resumed = runs.schedule(2)
    assert indexes(resumed) == indexes(interrupted) == [2, 3]
    for pod in resumed:
        runs.cluster.finish(pod)
    runs.reaches("array", phase="Succeeded")
    assert site.until(site.endings) == [("array", "Succeeded", "owner")]
    ended = sorted(stage.phase for stage in site.read("stage-status") if stage.final)
    assert ended == ["Cancelled"] * 2 + ["Succeeded"] * 4


def test_cancel_suspend_and_delete_give_quota_back_after_the_pods(
    site, runs, kueue, submit, start_admission
):
    start_admission()
    names = ("cancelled", "deleted", "suspended")
    for name in names:
        submit(name)
        kueue.admit(name)
    pods = runs.schedule(3)

    runs.change("cancelled", cancel=True)
    runs.request("DELETE", runs.path("deleted"))
    runs.change("suspended", suspend=True)
    site.until(lambda: all(map(runs.cluster.is_deleted, pods)))
    site.until(lambda: "deletionTimestamp" in kueue.of("deleted")["metadata"])
    assert kueue.usage() == Fraction(3, 10)
    for pod in pods:
        runs.kill(pod)
    site.until(lambda: kueue.usage() == 0)
    assert [bool(kueue.of(name)) for name in names] == [True, False, False]

    runs.change("suspended", suspend=False)
    kueue.admit("suspended")
    assert len(runs.schedule()) == 1
