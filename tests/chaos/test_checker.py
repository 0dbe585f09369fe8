"""The checker is given small histories that are right, and then the same with one thing wrong."""

import msgspec
import pytest

from podwire.replay import pipeline
from podwire.schemas import log, topics
from podwire.settings import loading
from tests.chaos import checker, faults, ledger, podruns, soak
from tests.chaos.findings import Findings
from tests.chaos.ledger import Change

SETTINGS = loading.from_mapping({})
WATCHER = "default/all"


class History:
    """Runs of one pod, which starts, succeeds 1 s later and is deleted 1 s after that."""

    def __init__(self):
        self.ledger, self.log = ledger.Ledger(losses={"pods": 1, "jobs": 1}), []

    def pod(self, name, at, *, logged=(0, 1, 2), deleted_at=None):
        times = [at, at + 1, deleted_at or at + 2]
        changes = [Change(time, time, f"{name}{step}") for step, time in enumerate(times)]
        pod = ledger.Pod(name, name, f"n/podwire/{name}", changes[:2], changes[2])
        pod.phase, pod.ends_at, pod.exited = "Succeeded", 1, True
        self.ledger.runs.append(ledger.Run(pod.key, "Succeeded", [pod]))
        self.ledger.by_name[name] = pod
        for step in logged:
            self.record(name, step, times[step])
        return pod

    def record(self, name, step, at, change=None):
        main = log.Container("main", state="terminated" if step else "running", finished_at=step)
        pod = log.Pod(name, name, "n", 1, profile="podwire", stage="a", containers=[main])
        pod.phase, pod.annotations = ("Running", "Succeeded")[step > 0], {"podwire.dev/stages": "a"}
        record = log.PodChange(at * 1000, WATCHER, ("added", "modified", "deleted")[step], pod=pod)
        if change:
            record.change, record.catching_up = change, True
        record.resource_version = "" if change == "vanished" else f"{name}{step}"
        self.log.append((f"default/n/podwire/{name}", record))

    def job(self, verdict_at, deleted_at, last_word):
        changes = [Change(at, at) for at in (1, verdict_at, deleted_at)]
        owner = ledger.Owner("jobs", "job", "uid", changes[0], "Succeeded", *changes[1:])
        self.ledger.runs.append(ledger.Run("n/job/job", owners=[owner]))
        for at, change in ((1, "added"), (30, last_word)):
            said = log.Owner("Job/job", "uid", "job", created_at=1)
            self.log.append(
                ("default/n/job/job", log.OwnerChange(at * 1000, WATCHER, change, owner=said))
            )

    def gap(self, since, until, watch="pods"):
        self.log.append((WATCHER, log.Gap(until * 1000, WATCHER, since * 1000, watch, "expired")))

    def tick(self, at):
        self.log.append((WATCHER, log.Tick(at * 1000, WATCHER)))

    def found(self, topic="dead-letters", alter=lambda records: records):
        self.tick(100)
        derived = {name: [] for name in topics.PUBLIC}
        for key, record in pipeline.derive(SETTINGS, self.log):
            derived[topics.OF_RECORD[type(record)].name].append((key, record))
        derived[topic] = alter(derived[topic])
        self.findings = Findings()
        checker.check(self.ledger, checker.Topics([self.log], derived), SETTINGS, self.findings)
        return self.findings.kinds


@pytest.fixture
def history():
    return History()


def around_a_gap(history, hidden, *, notice=(10, 20)):
    """Pods are seen live until 10 s, and again from 21 s."""
    history.pod("before", 8)
    hidden(history)
    if notice:
        history.gap(*notice)
    if any(getattr(record, "pod", None) and record.pod.uid == "hid" for _, record in history.log):
        history.record("hid", 0, 20, "vanished")
    history.pod("after", 21)
    return history.found()


def test_a_right_history_has_no_findings(history):
    history.pod("one", 1)

    assert history.found() == set()
    assert history.findings.counts["pod endings checked"] == 1
    assert history.findings.counts["run endings checked"] == 1


@pytest.mark.parametrize("topic", ["stage-status", "workflow-status", "completions"])
@pytest.mark.parametrize(
    ("alter", "kind"), [(lambda r: r[:-1], "lost"), (lambda r: [*r, r[-1]], "doubled")]
)
def test_an_ending_must_come_exactly_once(history, topic, alter, kind):
    history.pod("one", 1)

    assert history.found(topic, alter) == {kind, "unlike the replay"}


@pytest.mark.parametrize("topic", ["stage-status", "workflow-status"])
def test_a_record_after_its_ending_is_out_of_order(history, topic):
    history.pod("one", 1)

    assert "out of order" in history.found(topic, lambda records: records[::-1])


def test_a_record_that_differs_from_the_replay_in_one_field_is_found(history):
    history.pod("one", 1)

    def reworded(records):
        return [(key, msgspec.structs.replace(record, message="?")) for key, record in records]

    assert history.found("stage-status", reworded) == {"unlike the replay"}


def test_an_ending_that_agrees_with_the_log_but_not_the_ledger_is_wrong(history):
    history.pod("one", 1).phase = "Failed"

    assert history.found() == {"wrong ending"}


@pytest.mark.parametrize(
    ("logged", "kind"),
    [((0, 1, 1, 2), "doubled"), ((1, 0, 2), "out of order"), ((0, 2), "gap without notice")],
)
def test_the_log_must_hold_each_change_once_and_in_order(history, logged, kind):
    history.pod("one", 1, logged=logged)

    assert kind in history.found()


@pytest.mark.parametrize("logged", [(), (0,)])
def test_a_gap_excuses_a_pod_that_ended_and_went_inside_it(history, logged):
    start = 9 if logged else 12

    assert around_a_gap(history, lambda h: h.pod("hid", start, logged=logged)) == set()
    assert history.findings.counts["pod endings hidden by a gap"] == 1


@pytest.mark.parametrize(("deleted_at", "found"), [(19.9, set()), (20.1, {"wrong ending"})])
def test_a_gap_excuses_a_success_taken_for_a_deletion_only_within_one_second(
    history, deleted_at, found
):
    history.pod("before", 8)
    history.pod("tied", 18, logged=(), deleted_at=deleted_at)
    history.gap(10, 20)
    for step, change in ((1, "added"), (2, "deleted")):
        history.record("tied", step, 20, change)
        pod = history.log[-1][1].pod
        pod.deletion_at = pod.containers[0].finished_at = 19_000
    history.pod("after", 21)

    assert history.found() == found


def test_nothing_is_excused_without_a_notice(history):
    found = around_a_gap(history, lambda h: h.pod("hid", 12, logged=()), notice=None)

    assert found == {"gap without notice", "lost"}


def test_a_gap_does_not_excuse_a_pod_that_was_still_there_for_the_list(history):
    found = around_a_gap(history, lambda h: h.pod("hid", 12, logged=(), deleted_at=40))

    assert found == {"gap without notice", "lost"}


def test_a_notice_cannot_excuse_more_by_claiming_a_longer_gap(history):
    found = around_a_gap(history, lambda h: h.pod("hid", 2, logged=()), notice=(1, 20))

    assert found == {"gap without notice", "lost"}


def test_a_notice_that_understates_its_gap_is_wrong(history):
    found = around_a_gap(history, lambda h: h.pod("hid", 12, logged=()), notice=(19, 20))

    assert found == {"wrong gap notice"}


def test_a_notice_with_no_loss_of_history_is_wrong(history):
    history.ledger.losses.clear()

    assert around_a_gap(history, lambda h: None) == {"wrong gap notice"}


@pytest.mark.parametrize(
    ("verdict_at", "last_word", "found"),
    [(12, "vanished", set()), (5, "vanished", {"wrong ending"}), (12, "deleted", {"wrong ending"})],
)
def test_a_gap_excuses_only_an_inferred_ending_of_an_owner_whose_verdict_it_hid(
    history, verdict_at, last_word, found
):
    history.gap(10, 20, "jobs.batch")
    history.job(verdict_at, 15, last_word)

    assert history.found() == found


@pytest.mark.parametrize(
    ("at", "found"), [(4, {"wrong deletion"}), (6, set()), (9, {"wrong deletion"})]
)
def test_a_pod_may_be_deleted_only_while_it_qualifies(history, at, found):
    history.pod("one", 1).deletable = (5, 8)
    history.ledger.deletions.append(ledger.Deletion("cleanup", "one", Change(at, at)))

    assert history.found() == found


def test_a_pod_that_no_one_deleted_must_be_there_at_the_end(history):
    history.pod("one", 1).deleted = None

    assert history.found() == {"wrong deletion"}


def test_a_pod_that_is_left_to_cleanup_must_be_gone_at_the_end(history):
    pod = history.pod("one", 1, logged=(0, 1))
    pod.deleted, pod.left_to_cleanup, history.ledger.survivors = None, True, {"one"}

    assert history.found() == {"not cleaned up"}


def launched(uid, index, phase="Running"):
    metadata = {"uid": uid, "name": uid, "labels": {"podwire.dev/index": str(index)}}
    return {"metadata": metadata, "status": {"phase": phase}}


@pytest.mark.parametrize(
    ("lists", "found"),
    [
        ([[launched("a", 0)], [launched("a", 0, "Failed"), launched("b", 0)]], set()),
        ([[launched("a", 0), launched("b", 0)]], {"launched twice"}),
        (
            [[launched("a", 0, "Succeeded")], [launched("a", 0, "Succeeded"), launched("b", 0)]],
            {"launched twice"},
        ),
        ([[launched("a", 0), launched("b", 1), launched("c", 2)]], {"launched twice"}),
        ([[launched("a", 0)], []], {"wrong deletion"}),
    ],
)
def test_the_kubelet_sees_a_pod_too_many_or_one_that_went_without_cause(lists, found):
    witness = podruns.Witness(run := ledger.Run("n/podrun/one"))
    for pods in lists:
        witness.see(pods)

    assert {kind for kind, _ in run.problems} == found


def test_a_seed_fixes_the_faults_and_a_full_run_has_every_one():
    known = list(faults.catalogue(on_kafka=True).values())
    planned = faults.plan(known, 220, seed=1)

    assert planned == faults.plan(known, 220, seed=1) != faults.plan(known, 220, seed=2)
    assert (len(planned), set(planned)) == (220, set(known))


def test_the_soak_tells_a_slow_leak_from_a_size_that_fills_and_stays():
    assert soak.levels_off("memory", [min(60 + minute, 68) for minute in range(30)])
    assert not soak.levels_off("memory", [60 + minute / 3 for minute in range(30)])
