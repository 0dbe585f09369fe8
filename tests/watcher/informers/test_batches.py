"""What a batch says about its watches. No informer runs: each test sets their state."""

import threading
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from podwire.kube import objects
from podwire.kube.api import ApiError
from podwire.kube.deltas import Changed, ListStarted
from podwire.schemas import log
from podwire.settings import loading
from podwire.watcher import watches
from podwire.watcher.buffering import deletion_checks, owner_lookups
from podwire.watcher.handlers.translator import Translator
from podwire.watcher.informers import group, stalls
from podwire.watcher.informers.informer import Synced
from podwire.watcher.store import WatcherStore
from tests import builders


class Watches:
    def __init__(self, monkeypatch):
        self.now = 1
        clock = SimpleNamespace(monotonic=lambda: self.now, sleep=lambda seconds: None)
        threads = SimpleNamespace(Thread=lambda **options: SimpleNamespace(start=lambda: None))
        monkeypatch.setattr(group, "time", clock)
        monkeypatch.setattr(stalls, "time", clock)
        monkeypatch.setattr(owner_lookups, "time", clock)
        monkeypatch.setattr(deletion_checks, "time", clock)
        monkeypatch.setattr(group, "threading", threads)
        self.reads = []
        pool = SimpleNamespace(submit=self._submit)
        monkeypatch.setattr(owner_lookups, "ThreadPoolExecutor", lambda *_: pool)
        monkeypatch.setattr(deletion_checks, "ThreadPoolExecutor", lambda *_: pool)
        plan = {watch.name: watch for watch in watches.plan(loading.from_mapping({}))}
        starts = [(plan[name], ListStarted("")) for name in ("pods", "events", "jobs.batch")]
        self.group = group.Informers(None, starts, threading.Event())
        self.pods, self.events, self.jobs = self.take(at=1).synced

    def see_a_new_pod(self):
        """Its Job is not in the log, so a lookup starts."""
        translator = Translator(loading.from_mapping({}), WatcherStore(), "w", "ignored")
        self.lookups = owner_lookups.OwnerLookups(None, translator, self.group)
        labels = {"batch.kubernetes.io/job-name": "job"}
        pod = objects.from_plain(builders.pod(labels=labels, owner=builders.job()), objects.Pod)
        records = translator.pods.handle(pod, deleted=False)
        self.lookups.consider(pod.metadata, translator.store.pods[pod.metadata.uid], records[0][1])
        return records

    def take(self, at):
        """The main loop has run all the while."""
        while self.now + 0.5 < at:
            self.take_after_a_stall(self.now + 0.5)
        return self.take_after_a_stall(at)

    def take_slowly(self, at):
        """Each commit has taken 1.5 s."""
        while self.now + 1.5 < at:
            self.take_after_a_stall(self.now + 1.5)
        return self.take_after_a_stall(at)

    def take_after_a_stall(self, at):
        self.now = at
        return self.group.take(0)

    def _submit(self, *_):
        self.reads.append(Future())
        return self.reads[-1]


@pytest.mark.parametrize(
    ("events_failed_at", "at", "is_awaited"), [(100, 185, True), (100, 195, False), (5, 185, False)]
)
def test_verdicts_wait_for_events_after_a_long_outage_of_the_server(
    monkeypatch, events_failed_at, at, is_awaited
):
    one = Watches(monkeypatch)
    one.pods.problem, one.pods.failing_since = "it is down", 100
    one.events.problem, one.events.failing_since = "it is down", events_failed_at
    one.take(at=160)
    one.pods.problem, one.pods.failing_since, one.pods.synced = "", None, Synced(at, 161)

    assert (log.EVENT_KIND in one.take(at).unsynced) == is_awaited


@pytest.mark.parametrize(("jobs_failed_at", "waits"), [(100, True), (5, False)])
def test_a_new_pod_waits_for_its_owner_after_a_long_outage(monkeypatch, jobs_failed_at, waits):
    one = Watches(monkeypatch)
    one.pods.problem, one.pods.failing_since = "it is down", 100
    one.jobs.problem, one.jobs.failing_since = "it is down", jobs_failed_at
    one.take(at=160)
    one.pods.problem, one.pods.failing_since = "", None
    batch = one.take(at=161)

    records = one.see_a_new_pod()

    assert one.lookups.order(records, batch.synced) == ([] if waits else records)


def test_verdicts_wait_for_events_after_a_long_stall_of_the_bus(monkeypatch):
    one = Watches(monkeypatch)
    one.take(at=100)
    one.events.problem, one.events.failing_since = "it is down", 101

    assert log.EVENT_KIND in one.take_after_a_stall(at=160).unsynced
    assert log.EVENT_KIND not in one.take(at=195).unsynced


def test_a_stall_does_not_use_up_a_pods_wait_for_its_owner(monkeypatch):
    one = Watches(monkeypatch)
    records = one.see_a_new_pod()
    assert one.lookups.order(records, one.take(at=2).synced) == []

    assert one.lookups.order([], one.take_after_a_stall(at=100).synced) == []
    assert one.lookups.order([], one.take(at=127).synced) == []
    assert len(one.lookups.order([], one.take(at=129).synced)) == len(records)


def test_a_stall_does_not_use_up_the_check_of_a_deletion(monkeypatch):
    one = Watches(monkeypatch)
    [(key, record)] = one.see_a_new_pod()
    checks = deletion_checks.DeletionChecks(None, one.group.stalls)
    checks.start(key, record)

    one.take_after_a_stall(at=100)
    checks.poll()
    assert checks.pending_runs() == {key}
    one.take(at=111)
    checks.poll()
    assert record.change == "left"


def test_slow_commits_do_not_keep_a_failing_kind_from_being_set_aside(monkeypatch):
    one = Watches(monkeypatch)
    one.jobs.problem, one.jobs.failing_since = "it answers 500", 1

    assert "Job.batch" not in one.take_slowly(at=7).unsynced
    assert "Job.batch" in one.take_slowly(at=10).unsynced


def test_slow_commits_do_not_make_a_pod_wait_for_its_owner_for_ever(monkeypatch):
    one = Watches(monkeypatch)
    records = one.see_a_new_pod()

    assert one.lookups.order(records, one.take_slowly(at=43).synced) == []
    assert len(one.lookups.order([], one.take_slowly(at=49).synced)) == len(records)


def test_a_failed_read_is_retried_as_soon_as_the_watch_resumes(monkeypatch):
    one = Watches(monkeypatch)
    one.see_a_new_pod()
    one.jobs.problem, one.jobs.failing_since = "it is down", 1
    one.lookups.order([], one.take(at=2).synced)
    one.reads[0].set_exception(ApiError(500, "it is down"))
    one.lookups.order([], one.take(at=2.1).synced)
    assert len(one.reads) == 1

    one.jobs.problem, one.jobs.failing_since = "", None
    one.lookups.order([], one.take(at=2.2).synced)

    assert len(one.reads) == 2


def test_an_owners_record_that_overtakes_a_waiting_pod_is_marked_as_catching_up(monkeypatch):
    one = Watches(monkeypatch)
    synced = one.take(at=2).synced
    pod_records = one.see_a_new_pod()
    assert one.lookups.order(pod_records, synced) == []
    keys = ["default/batch/job/job", "default/batch/job/other"]
    owner = log.Owner("Job/job", "uid", "job")
    owners = [(key, log.OwnerChange(1, "w", "modified", False, owner)) for key in keys]

    assert [record.catching_up for _, record in one.lookups.order(owners, synced)] == [True, False]


def test_a_delta_that_waited_for_room_in_the_queue_makes_its_batch_late(monkeypatch):
    one = Watches(monkeypatch)
    one.take(at=60)
    one.group._queue.put((one.pods.watch, Changed([], "8", is_current=True), 2))

    assert [one.take(at).is_late for at in (60.1, 60.2)] == [True, False]
