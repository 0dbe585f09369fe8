"""A launcher that dies at each of its writes in turn, or is overtaken, on a real API server."""

import contextlib
import re
import threading

import msgspec
import pytest

from podwire.consumers.launcher.launcher import Launcher
from podwire.consumers.tracking.state import Action
from podwire.kube.api import Api
from podwire.settings import loading
from tests.consumers.launcher.runs import stage, verdict

SETTINGS = loading.from_mapping({"launcher": {"workers": 1}})
OUTCOMES = {"work-0-1": "Flaky", "work-1-1": "PodDeleted", "work-2-1": "NonZeroExit"}


def note(pod, outcome):
    subject = msgspec.Raw(msgspec.json.encode(verdict(pod, outcome)))
    return Action(key="", watcher="", consumer="", kind="verdict", subject=subject)


class Killed(BaseException):
    pass


class DyingApi(Api):
    """Dies after each write that it has not made before."""

    def __init__(self, kubeconfig):
        super().__init__(kubeconfig)
        self.seen, self.dead = set(), threading.Event()

    def request(self, method, path, **options):
        if self.dead.is_set():
            raise Killed
        answer = super().request(method, path, **options)
        write = re.sub(r"\d{4}-[\d-]+T[\d:]+Z", "", repr((method, path, options)))
        if method != "GET" and "dryRun" not in write and write not in self.seen:
            self.seen.add(write)
            self.dead.set()
            raise Killed
        return answer


@pytest.mark.parametrize("cancels", [False, True])
def test_no_index_ever_has_two_live_pods_and_the_run_ends(cluster, runs, cancels):
    array = {"size": 4, "parallelism": 2, "minSuccesses": 3}
    work = stage(array=array, maxAttempts=2, retry={"backoffSeconds": 0})
    runs.submit(work, stage("web", services=[{"spec": {"ports": [{"port": 80}]}}]))
    api, notes, attempts = DyingApi(str(cluster.server.kubeconfig)), [], []

    def judge(pod, outcome):
        notes.append(note(pod, outcome))

    for turn in range(300):
        api.dead.clear()
        with contextlib.suppress(Killed):
            if Launcher(SETTINGS, api).reconcile(cluster.namespace, "job", notes) is None:
                break
        live = [pod for pod in runs.pods() if pod["status"]["phase"] in ("Pending", "Running")]
        slots = [re.sub(r"^job-(\w+)-\w+", r"\1", pod["metadata"]["name"]) for pod in live]
        assert len({slot.rpartition("-")[0] for slot in slots}) == len(slots) <= 3
        for pod, slot in zip(live, slots, strict=True):
            if pod["status"]["phase"] == "Pending":
                attempts.append(slot)
                runs.bind(pod)
            elif "deletionTimestamp" in pod["metadata"]:
                runs.kill(pod)
            elif cancels and slot == "work-0-2":
                runs.change(cancel=True)
            elif turn % 5 == 0:
                outcome = OUTCOMES.get(slot, "Succeeded")
                judge(cluster.finish(pod, int(outcome != "Succeeded")), outcome)

    run = runs.get()
    assert run["status"].get("completionTime"), repr((run["status"], attempts))
    assert len(api.seen) > 15
    assert len(attempts) == len(set(attempts))
    assert (runs.listed("services"), run["metadata"].get("finalizers", [])) == ([], [])
    if cancels:
        assert (run["status"]["phase"], runs.pods()) == ("Cancelled", [])
    else:
        assert (run["status"]["phase"], run["status"]["progress"]) == ("Succeeded", "4/5")
        assert set(attempts) == {*OUTCOMES, "work-0-2", "work-1-2", "work-3-1", "web-1"}


def test_a_launcher_that_was_overtaken_leaves_its_successors_pod_alone(cluster, runs):
    def settle(notes):
        for _ in range(3):
            Launcher(SETTINGS, Api(kubeconfig)).reconcile(cluster.namespace, "job", notes)

    class StallsAfterItsFirstRead(Api):
        def get(self, *arguments):
            found, self.get = super().get(*arguments), super().get
            settle([note(failed, "Flaky")])
            runs.schedule()
            return found

    kubeconfig = str(cluster.server.kubeconfig)
    runs.submit(stage(maxAttempts=2, retry={"backoffSeconds": 0}))
    settle([])
    failed = cluster.finish(runs.schedule()[0], 1)
    settle([])

    Launcher(SETTINGS, StallsAfterItsFirstRead(kubeconfig)).reconcile(cluster.namespace, "job", [])

    [retry] = [pod for pod in runs.pods() if pod["status"]["phase"] == "Running"]
    assert "deletionTimestamp" not in retry["metadata"]
