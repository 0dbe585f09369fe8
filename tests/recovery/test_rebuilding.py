"""A consumer's state is made again from the log, and nothing is published twice."""

import contextlib

import pytest

from podwire.cli import roles
from podwire.consumers import registry
from podwire.consumers.tracking.attempts import Attempts
from podwire.errors import BadInput, Unreachable
from podwire.schemas import codec, log, topics
from podwire.watcher.publisher import Publisher
from podwire.watcher.store import PodEntry
from tests import builders
from tests.builders import exited, pod
from tests.consumers.running import NEVER, consuming, expire_log, life_of, publish
from tests.consumers.webhook.receiver import Receiver
from tests.recovery.operating import (
    Teller,
    catch_up,
    meaning_of,
    overwrite_state,
    rebuild,
    state_of,
)


def history(site, run):
    return [(r.epoch, r.sequence, r.phase) for r in site.read("workflow-status") if r.run == run]


def stage(run, name, *, declared="", **fields):
    labels = {"podwire.dev/run": run, "podwire.dev/stage": name}
    annotations = {"podwire.dev/stages": declared} if declared else {}
    return pod(f"{run}-{name}", labels=labels, annotations=annotations, **fields)


@pytest.mark.parametrize("name", ["status", "failures", "cleanup"])
def test_a_sound_state_is_made_again_as_it_was_and_nothing_is_published(site, name):
    roles.feed(site.settings, "demo", site.bus, NEVER)
    catch_up(site, name)
    group = registry.CONSUMERS[name].group(site.settings)
    before = state_of(site, group)

    assert rebuild(site, name)["published"] == 0
    assert list(meaning_of(state_of(site, group))) == list(meaning_of(before))


@pytest.mark.parametrize(
    ("each_bus", "damage", "complaint"),
    [
        ("embedded", None, "is missing"),
        ("embedded", b"junk", "did not write"),
        ("embedded", "newer", "a newer podwire"),
        pytest.param("kafka", "newer", "a newer podwire", marks=pytest.mark.servers),
    ],
    indirect=["each_bus"],
)
def test_a_damaged_state_is_refused_and_rebuilt_with_each_ending_once(
    each_bus, monkeypatch, damage, complaint
):
    site, (started, ended) = each_bus, life_of("open")
    publish(site, [*life_of("done"), started])
    catch_up(site)
    with monkeypatch.context() as newer:
        newer.setattr(codec, "STATE_FORMAT", codec.STATE_FORMAT + 1)
        overwrite_state(site, codec.encode_state(1) if damage == "newer" else damage)
    publish(site, [ended])
    with pytest.raises(BadInput, match=f"{complaint}.*`podwire rebuild status`"):
        catch_up(site)

    assert rebuild(site)["published"] == 0
    catch_up(site)

    assert (
        history(site, "done") == history(site, "open") == [(1, 1, "Running"), (1, 2, "Succeeded")]
    )
    assert len(site.read("stage-status")) == 4


@contextlib.contextmanager
def a_bug_in_the_step(monkeypatch):
    """It fails on any pod that has ended."""
    sound = Attempts.pod_changed

    def faulty(self, key, record, avro):
        assert not record.pod.containers[0].finished_at
        sound(self, key, record, avro)

    with monkeypatch.context() as patch:
        patch.setattr(Attempts, "pod_changed", faulty)
        yield


def test_a_dead_letter_is_redriven_once_and_its_run_is_healed(each_bus, monkeypatch):
    site = each_bus
    publish(site, life_of("run"))
    with a_bug_in_the_step(monkeypatch):
        catch_up(site)
        assert rebuild(site)["degraded"] == 1
    assert len(site.read("dead-letters")) == 1

    code, command = site.run("rebuild", "status")

    assert (code, command.stdout) == (
        0,
        "status: 1 runs in its state, 1 healed, 0 degraded; published 2 records and 0 gaps\n",
    )
    assert rebuild(site)["published"] == 0
    runs = [(run.sequence, run.phase, run.degraded) for run in site.read("workflow-status")]
    assert runs == [(1, "Running", False), (2, "Running", True), (3, "Succeeded", False)]
    assert [record.phase for record in site.read("stage-status")] == ["Running", "Succeeded"]


def test_a_run_that_other_rules_ended_does_not_end_again(site):
    teller = Teller(site)
    teller.story.see(stage("run", "a", containers={"main": exited()}), 10).wait(700)
    teller.tell()
    catch_up(site)
    site.configure(engines=[{"name": "podwire", "quiet": "30m"}])

    rebuild(site)
    teller.story.wait(3600)
    teller.tell()
    catch_up(site)

    assert site.endings() == [("run", "Succeeded", "quiet")]


def test_a_run_that_began_before_the_log_keeps_what_the_state_knew(site):
    teller, first = Teller(site), stage("run", "a", declared="a,b", containers={"main": exited()})
    teller.story.see(first, 10).see(first, 11, "DELETED").see(stage("run", "b", declared="a,b"), 12)
    teller.tell()
    catch_up(site)
    expire_log(site)
    teller.story.see(stage("run", "b", declared="a,b", containers={"main": exited(at=50)}), 50)
    teller.tell()

    rebuild(site)
    catch_up(site)

    assert site.endings() == [("run", "Succeeded", "stages")]


def test_with_no_state_and_a_cut_log_epochs_go_on_and_old_endings_stay_single(site):
    teller = Teller(site)
    old = stage("old", "a", declared="a", containers={"main": exited()})
    teller.story.see(old, 10).see(
        stage("again", "a", declared="a", containers={"main": exited()}), 10
    )
    teller.tell()
    catch_up(site)
    expire_log(site)
    second = {"uid": "second", "created": 100, "declared": "a"}
    teller.story.see(stage("again", "a", **second), 100)
    teller.tell()
    catch_up(site)
    overwrite_state(site, None)
    teller.story.see(old, 150, "DELETED")
    teller.story.see(stage("again", "a", containers={"main": exited(at=200)}, **second), 200)
    teller.tell()

    rebuild(site)
    catch_up(site)

    assert history(site, "again")[-2:] == [(2, 2, "Running"), (2, 3, "Succeeded")]
    assert [run for run, _, _ in site.endings()] == ["again", "again", "old"]
    for topic in ("workflow-status", "stage-status"):
        ids = {(r.epoch, r.run_id) for r in site.read(topic) if r.run == "again"}
        assert sorted(epoch for epoch, _ in ids) == [1, 2]


def test_a_stage_that_began_in_the_lost_records_keeps_its_run_from_going_quiet(site):
    teller = Teller(site)
    teller.story.see(stage("run", "a", containers={"main": exited()}), 10)
    teller.tell()
    catch_up(site)
    teller.story.see(stage("run", "b", created=20), 20)
    teller.tell()
    expire_log(site)
    teller.story.wait(100).wait(5000)
    teller.story.see(stage("run", "b", created=20, containers={"main": exited(1, at=6000)}), 6000)
    teller.story.wait(7000)
    teller.tell()
    with pytest.raises(Unreachable, match="`podwire rebuild status` reports the gap"):
        catch_up(site)

    rebuild(site)

    assert site.endings() == [("run", "Failed", "quiet")]
    [gap] = site.read("pod-events", log.Gap)
    assert gap.since <= builders.millis(20) <= gap.time


def test_lost_offsets_are_crossed_and_each_run_meets_its_true_end(each_bus, cluster):
    site = each_bus.configure(watcher={"tick": "100ms"})
    pods = {name: cluster.start_pod(name) for name in ("lasts", "ends", "goes")}
    job = cluster.create_job("job")
    site.start("watcher", *cluster.flags)
    with consuming(site):
        site.until(lambda: len({run.run for run in site.read("workflow-status")}) == 4)
        # A partition with no committed offset has none to lose.
        partitions = site.bus.partitions(topics.POD_EVENTS)
        site.until(lambda: len(site.bus.committed("status", topics.POD_EVENTS)) == partitions)
    cluster.finish(pods["ends"])
    cluster.complete_job(job)
    cluster.delete(pods["goes"])
    pods["comes"] = cluster.start_pod("comes")
    site.until(
        lambda: [r.pod.name for r in site.read("pod-events", log.PodChange)].count("comes") > 1
    )
    site.until(lambda: site.read("pod-events", log.OwnerChange)[-1].owner.phase)
    expire_log(site)
    with consuming(site) as running, pytest.raises(Unreachable, match="retention has removed"):
        running.result(90)
    site.until(lambda: len(site.read("pod-events", (log.PodChange, log.OwnerChange))) >= 4)

    assert rebuild(site)["gaps"]

    assert ("ends", "Succeeded", "stages") in site.endings()
    assert {gap.watcher for gap in site.read("pod-events", log.Gap)} == {"default/rebuild"}
    phases = {record.pod: record.phase for record in site.read("stage-status")}
    assert phases == {
        "lasts": "Running",
        "comes": "Running",
        "ends": "Succeeded",
        "goes": "Unknown",
    }
    with consuming(site):
        cluster.finish(pods["lasts"])
        site.until(lambda: len(site.endings()) == 3)
    assert sorted(site.endings()) == [
        ("ends", "Succeeded", "stages"),
        ("job", "Succeeded", "owner"),
        ("lasts", "Succeeded", "stages"),
    ]


def test_a_webhooks_final_events_are_sent_again_once(each_bus):
    site = each_bus
    with Receiver() as receiver:
        hook = {"name": "ci", "url": receiver.url, "topics": ["workflow-status"], "max_pending": 1}
        site.configure(webhooks=[hook], bus={"partitions": 1})
        publish(site, [*life_of("first"), life_of("second")[0]])
        receiver.answer = lambda event: 503
        catch_up(site, "webhook")
        assert len(site.read("dead-letters")) == 2
        receiver.answer = lambda event: 204

        assert [rebuild(site, "webhook")["requeued"] for _ in range(2)] == [1, 0]

        with consuming(site, "webhook"):
            site.until(lambda: receiver.phases("first") and receiver.phases("second"))
        assert (receiver.phases("first"), receiver.phases("second")) == (["Succeeded"], ["Running"])


def test_it_refuses_while_the_consumer_runs(site, kafka):
    site.configure(bus={"brokers": kafka.bootstrap})
    publish(site, life_of("run"))

    with consuming(site):
        site.until(site.endings)
        with pytest.raises(BadInput, match="status is running"):
            rebuild(site)


def test_it_refuses_in_the_consumers_own_pod_too(site, kafka):
    site.configure(bus={"brokers": kafka.bootstrap, "properties": {"group.instance.id": "pod"}})
    publish(site, life_of("run"))

    with consuming(site):
        site.until(site.endings)
        code, process = site.run("rebuild", "status")

    assert (code, "status is running" in process.stderr) == (2, True)


def test_a_record_of_a_newer_podwire_stops_it_before_it_changes_anything(site):
    publish(site, life_of("run"))
    catch_up(site)
    before = state_of(site)
    publish(site, [life_of("run")[0]._replace(value=b"\xc3\x01" + bytes(20))])

    with pytest.raises(codec.UnknownSchema):
        rebuild(site)
    assert state_of(site) == before


def test_it_waits_for_a_running_watcher_to_repeat_its_pods(site):
    with contextlib.closing(Publisher(site.bus, "default/all", NEVER)) as watcher:
        watcher.store.pods.put(
            "uid", PodEntry("default/batch/podwire/run", "podwire", "batch", "p")
        )
        publish(site, life_of("other"))
        expire_log(site)
        watcher.publish([("default/all", log.Tick(1, "default/all"))])

    with pytest.raises(Unreachable, match="has yet to repeat pods"):
        rebuild(site)
