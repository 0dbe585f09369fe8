"""An owner's watch can lag behind its pods'. Here it is held back altogether."""

import contextlib
import threading
import time

import pytest

from podwire.bus.base import Stopping
from podwire.kube import objects, resources
from podwire.kube.api import Api, ApiError
from podwire.kube.stream import WatchStream
from podwire.schemas import log
from podwire.settings import loading
from podwire.watcher.intake import Intake
from podwire.watcher.known import Checkpoint, Known
from podwire.watcher.live_reads import LiveReads
from podwire.watcher.news import Changed, Watch
from podwire.watcher.translator import Translator
from tests import waiting
from tests.story import Story


class EveryKindIsWatched:
    def covers(self, owner):
        return True


@pytest.fixture
def known():
    return Known()


@pytest.fixture
def stop():
    return threading.Event()


@pytest.fixture
def pods_change(api_server, known, stop):
    with watching(api_server, known, stop) as apply:
        yield apply


@contextlib.contextmanager
def watching(api_server, known, stop):
    translator = Translator(loading.load(), known, "default/all", "ignored")
    api = Api(str(api_server.kubeconfig))
    with contextlib.closing(LiveReads(api, translator, EveryKindIsWatched(), stop)) as reads:
        intake = Intake(translator, reads, "", "")

        def apply(*pods):
            events = [
                objects.WatchEvent("MODIFIED", objects.from_plain(p, objects.Pod)) for p in pods
            ]
            news = Changed(events, "1", in_step=True)
            return intake.apply([(Watch(resources.PODS, objects.Pod), news)], in_step=True)

        yield apply


@pytest.mark.parametrize("death", ["deleted", "signalled"])
def test_a_pod_that_dies_before_its_owners_change_arrives_is_cancelled(cluster, pods_change, death):
    job = cluster.create_job("job")
    pods = [cluster.start_job_pod(f"job-{number}", job) for number in range(3)]
    records = pods_change(*pods)
    cluster.patch(job, {"spec": {"suspend": True}})

    dead = [cluster.delete(p, 30) if death == "deleted" else cluster.finish(p, 143) for p in pods]
    records += pods_change(*dead)

    assert [type(record) for _, record in records] == [log.OwnerChange, *[log.PodChange] * 3] * 2
    story = Story()
    for keyed in records:
        story.append(*keyed)
    assert {story.stage(f"job-{number}").phase for number in range(3)} == {"Cancelled"}


def test_an_owner_that_a_new_pod_names_and_that_does_not_exist_is_logged(cluster, pods_change):
    cluster.install_workflow_runs()

    (_, owner), (_, pod) = pods_change(cluster.start_cyclone_pod("stray", "never-was"))

    assert (owner.change, owner.owner.id, pod.change) == (
        "missing",
        "WorkflowRun/never-was",
        "added",
    )


@pytest.mark.parametrize("was_logged", [True, False])
@pytest.mark.parametrize("is_reused", [True, False])
def test_a_verdict_still_on_its_way_is_not_lost_to_a_read_that_finds_its_owner_gone(
    cluster, pods_change, known, was_logged, is_reused
):
    earlier = cluster.create_job("earlier")["metadata"]["resourceVersion"]
    known.checkpoints.put("jobs.batch", Checkpoint(earlier, 0, "", ""))
    job = cluster.create_job("job")
    pod = cluster.start_job_pod("job-1", job)
    records = pods_change(pod) if was_logged else []
    cluster.complete_job(job)
    cluster.server.request("DELETE", cluster.path(job), {"propagationPolicy": "Background"})

    if is_reused:
        records += pods_change(cluster.start_job_pod("job-2", cluster.create_job("job")))
    else:
        records += pods_change(cluster.delete(pod, 30))

    owners = [record for _, record in records if isinstance(record, log.OwnerChange)]
    ending = [("deleted", "Succeeded"), ("added", "")] if is_reused else [("missing", "")]
    said = [(record.change, record.owner.phase) for record in owners]
    assert said == [("added", ""), ("modified", "Succeeded"), *ending]


@pytest.mark.parametrize("history", ["late", "refused"])
def test_a_read_never_overtakes_an_earlier_owner_of_the_same_name(
    cluster, pods_change, known, monkeypatch, history
):
    def read_late(stream, timeout):
        stream.drained = time.monotonic() < silent_until
        return read(stream, timeout) if not stream.drained else time.sleep(timeout) or []

    def refuse(*arguments, **named):
        raise ApiError(429, {})

    earlier = cluster.create_job("earlier")["metadata"]["resourceVersion"]
    known.checkpoints.put("jobs.batch", Checkpoint(earlier, 0, "", ""))
    job = cluster.create_job("job")
    cluster.complete_job(job)
    cluster.server.request("DELETE", cluster.path(job), {"propagationPolicy": "Background"})
    pod = cluster.start_job_pod("job-2", cluster.create_job("job"))

    read, silent_until = WatchStream.read, time.monotonic() + 1.5
    with monkeypatch.context() as patch:
        if history == "late":
            patch.setattr(WatchStream, "read", read_late)
        else:
            patch.setattr(Api, "watch", refuse)
        records = pods_change(pod)
    if history == "refused":
        records += waiting.until(pods_change)

    said = [(r.change, r.owner.phase) for _, r in records if isinstance(r, log.OwnerChange)]
    assert said == [
        ("added", ""),
        ("modified", "Succeeded"),
        ("deleted", "Succeeded"),
        ("added", ""),
    ]


def test_an_owner_that_could_not_be_read_is_read_again(cluster, pods_change, monkeypatch):
    def refuse(*arguments, **named):
        raise ApiError(403, {})

    cluster.install_workflow_runs()
    with monkeypatch.context() as patch:
        patch.setattr(Api, "get", refuse)
        [(_, pod)] = pods_change(cluster.start_cyclone_pod("stray", "never-was"))

    [(_, owner)] = waiting.until(pods_change)

    assert (pod.change, owner.change) == ("added", "missing")


@pytest.mark.parametrize("fault", ["its watch is refused", 429, 403, 404])
def test_a_passing_fault_does_not_turn_a_cancellation_into_a_failure(
    cluster, pods_change, monkeypatch, fault
):
    def fail_once(*arguments, **named):
        monkeypatch.setattr(Api, "get", get)
        raise ApiError(fault, {})

    job, get = cluster.create_job("job"), Api.get
    pod = cluster.start_job_pod("job-1", job)
    pods_change(pod)
    cluster.patch(job, {"spec": {"suspend": True}})
    if isinstance(fault, int):
        monkeypatch.setattr(Api, "get", fail_once)
    else:
        monkeypatch.setattr(EveryKindIsWatched, "covers", lambda self, owner: False)

    (_, owner), _ = pods_change(cluster.delete(pod, 30))

    assert owner.owner.intent == "suspend"


@pytest.mark.parametrize("code", [403, 404])
def test_a_new_watcher_waits_out_the_refusal_of_a_kind_that_its_predecessor_saw(
    api_server, cluster, pods_change, known, stop, monkeypatch, code
):
    def fail_once(*arguments, **named):
        monkeypatch.setattr(Api, "get", get)
        raise ApiError(code, {})

    job, get = cluster.create_job("job"), Api.get
    pod = cluster.start_job_pod("job-1", job)
    pods_change(pod)
    cluster.patch(job, {"spec": {"suspend": True}})

    with watching(api_server, Known(dict(known.take_changes())), stop) as later_pods_change:
        monkeypatch.setattr(Api, "get", fail_once)
        records = later_pods_change(cluster.delete(pod, 30))

    assert [type(record) for _, record in records] == [log.OwnerChange, log.PodChange]


@pytest.mark.parametrize("owner_is_gone", [False, True])
def test_a_dying_pods_owner_is_read_though_it_came_while_its_watch_was_refused(
    cluster, pods_change, known, monkeypatch, owner_is_gone
):
    def refuse(*arguments, **named):
        raise ApiError(403, {})

    reached = cluster.create_job("earlier")["metadata"]["resourceVersion"]
    known.checkpoints.put("jobs.batch", Checkpoint(reached, 0, "", ""))
    monkeypatch.setattr(EveryKindIsWatched, "covers", lambda self, owner: False)
    job = cluster.create_job("job")
    pod = cluster.start_job_pod("job-1", job)
    with monkeypatch.context() as patch:
        patch.setattr(Api, "get", refuse)
        patch.setattr("podwire.backoff.Backoff.next_delay", lambda self: 3600)
        pods_change(pod)
    cluster.patch(job, {"spec": {"suspend": True}})
    if owner_is_gone:
        cluster.delete(job)

    *owners, (_, last) = pods_change(cluster.delete(pod, 30))

    assert "suspend" in [record.owner.intent for _, record in owners]
    assert type(last) is log.PodChange


def test_a_passing_fault_is_waited_out_again_once_a_lasting_one_is_over(
    cluster, pods_change, monkeypatch
):
    def fail(*arguments, **named):
        if next(faults):
            raise ApiError(503, {})
        return get(*arguments, **named)

    jobs, get = [cluster.create_job(f"job-{number}") for number in range(3)], Api.get
    pods = [cluster.start_job_pod(f"pod-{number}", job) for number, job in enumerate(jobs)]
    pods_change(*pods)
    faults = iter([True, False, True, False])
    monkeypatch.setattr(Api, "get", fail)
    monkeypatch.setattr(LiveReads, "_doubt_again", lambda self: None)
    with monkeypatch.context() as patch:
        patch.setattr("podwire.watcher.live_reads._PATIENCE_SECONDS", 0)
        pods_change(cluster.delete(pods[0], 30))
    pods_change(cluster.delete(pods[1], 30))
    cluster.patch(jobs[2], {"spec": {"suspend": True}})

    (_, owner), _ = pods_change(cluster.delete(pods[2], 30))

    assert owner.owner.intent == "suspend"


def test_an_owner_that_no_watch_will_follow_is_not_logged(cluster, pods_change, monkeypatch):
    pods_change(cluster.start_job_pod("followed-1", cluster.create_job("followed")))
    monkeypatch.setattr(EveryKindIsWatched, "covers", lambda self, owner: False)
    pod = cluster.start_job_pod("job-1", cluster.create_job("job"))

    records = pods_change(pod) + pods_change(cluster.delete(pod, 30))

    assert [type(record) for _, record in records] == [log.PodChange] * 2


def test_a_kind_that_stays_refused_is_waited_for_only_once(cluster, pods_change, stop, monkeypatch):
    def refuse(*arguments, **named):
        raise ApiError(403, {})

    job, waits = cluster.create_job("job"), []
    pods = [cluster.start_job_pod(f"job-{number}", job) for number in range(2)]
    pods_change(*pods)
    monkeypatch.setattr(Api, "get", refuse)
    monkeypatch.setattr(stop, "wait", waits.append)
    monkeypatch.setattr("podwire.watcher.live_reads._PATIENCE_SECONDS", 0)
    pods_change(cluster.delete(pods[0], 30))
    monkeypatch.setattr("podwire.watcher.live_reads._PATIENCE_SECONDS", 2)

    [(_, record)] = pods_change(cluster.delete(pods[1], 30))

    assert (record.pod.name, waits) == ("job-1", [])


def test_a_watcher_that_stops_while_it_waits_for_an_owner_leaves_the_pod_to_the_next(
    cluster, pods_change, stop, monkeypatch
):
    def fail(*arguments, **named):
        stop.set()
        raise ApiError(503, {})

    pod = cluster.start_job_pod("job-1", cluster.create_job("job"))
    pods_change(pod)
    monkeypatch.setattr(Api, "get", fail)

    with pytest.raises(Stopping):
        pods_change(cluster.delete(pod, 30))


def test_an_owner_that_comes_just_after_a_read_missed_it_is_not_logged_as_missing(
    cluster, pods_change, known, monkeypatch
):
    earlier = cluster.create_job("earlier")["metadata"]["resourceVersion"]
    known.checkpoints.put("jobs.batch", Checkpoint(earlier, 0, "", ""))
    pod = cluster.start_job_pod("job-1", cluster.create_job("job"))
    monkeypatch.setattr(Api, "get", lambda *arguments: None)

    assert [record.change for _, record in pods_change(pod)] == ["added", "added"]


def test_a_new_pods_owner_is_read_though_its_watch_is_refused_for_a_while(
    cluster, pods_change, known, monkeypatch
):
    cluster.install_workflow_runs()
    pod = cluster.start_cyclone_pod("stray", "never-was")
    reached = Checkpoint(pod["metadata"]["resourceVersion"], 0, "", "")
    known.checkpoints.put("workflowruns.cyclone.dev", reached)
    monkeypatch.setattr(EveryKindIsWatched, "covers", lambda self, owner: False)

    assert [record.change for _, record in pods_change(pod)] == ["missing", "added"]


def test_an_owner_that_could_not_be_read_is_read_by_the_next_watcher(
    api_server, cluster, pods_change, known, stop, monkeypatch
):
    def refuse(*arguments, **named):
        raise ApiError(403, {})

    cluster.install_workflow_runs()
    with monkeypatch.context() as patch:
        patch.setattr(Api, "get", refuse)
        [(key, _)] = pods_change(cluster.start_cyclone_pod("stray", "never-was"))
    restored = Known(dict(known.take_changes()))
    translator = Translator(loading.load(), restored, "default/all", "ignored")
    reads = LiveReads(Api(str(api_server.kubeconfig)), translator, EveryKindIsWatched(), stop)

    with contextlib.closing(reads):
        [(owners_key, owner)] = reads.read_owners()

    assert (owners_key, owner.change, restored.unread) == (key, "missing", {})
