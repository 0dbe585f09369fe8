"""The checker is given small histories that are right, and then the same with one thing wrong."""

import msgspec
import pytest

from tests.chaos import faults, ledger, podruns, soak
from tests.chaos.histories import History
from tests.chaos.ledger import Cause, Change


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

    assert history.found() == {"wrong ending", "wrong counts"}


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


@pytest.mark.parametrize(
    ("exit_code", "deleted_at", "found"),
    [(0, 19.9, set()), (0, 20.1, {"wrong ending"}), (1, 19.9, set()), (1, 20.1, {"wrong cause"})],
)
def test_a_gap_excuses_an_exit_taken_for_a_deletion_only_within_one_second(
    history, exit_code, deleted_at, found
):
    history.pod("before", 8)
    tied = history.pod("tied", 18, logged=(), deleted_at=deleted_at)
    if exit_code:
        tied.phase = history.ledger.runs[-1].phase = "Failed"
        tied.cause = Cause("NonZeroExit", False, "tied", exit_code)
    history.gap(10, 20)
    for step, change in ((1, "added"), (2, "deleted")):
        history.record("tied", step, 20, change)
        history.log[-1][1].resource_version = "while it is deleted"
        pod = history.log[-1][1].pod
        pod.deletion_at = pod.containers[0].finished_at = 19_000
        pod.phase, pod.containers[0].exit_code = tied.phase, exit_code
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


@pytest.mark.parametrize(("deletion_at", "is_found"), [(3000, False), (0, True)])
def test_a_pod_whose_deletion_has_begun_is_left_to_the_kubelet(history, deletion_at, is_found):
    pod = history.pod("one", 1, logged=(0, 1))
    pod.deletable, pod.left_to_cleanup, history.ledger.survivors = (2, 9), True, {"one"}
    history.ledger.note_deletion(ledger.Deletion("cleanup", "one", Change(3, 3)))
    history.log[-1][1].pod.deletion_at = deletion_at

    assert ("not cleaned up" in history.found()) == is_found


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


@pytest.mark.parametrize(
    ("statuses", "found"),
    [
        ([{"admission": {"clusterQueue": "main"}}], set()),
        ([], {"not admitted"}),
        ([{}], {"not admitted"}),
    ],
)
def test_a_queued_run_may_have_a_pod_only_while_its_workload_holds_quota(statuses, found):
    witness = podruns.Witness(run := ledger.Run("n/podrun/one"))

    witness.see_quota([{"status": status} for status in statuses], [launched("a", 0)])

    assert {kind for kind, _ in run.problems} == found


@pytest.mark.parametrize(("is_noise", "found"), [(True, set()), (False, {"gap without notice"})])
def test_the_log_may_leave_out_only_the_changes_that_are_noise(history, is_noise, found):
    pod = history.pod("one", 1)
    pod.changes.append(Change(2.5, 2.5, "flap", is_noise))

    assert history.found() == found


def test_a_seed_fixes_the_faults_and_a_full_run_has_every_one():
    known = list(faults.catalogue(on_kafka=True, layout="apart").values())
    planned = faults.plan(known, 220, seed=1)

    assert planned == faults.plan(known, 220, seed=1) != faults.plan(known, 220, seed=2)
    assert (len(planned), set(planned)) == (220, set(known))
    assert "restore etcd" in [fault.name for fault in faults.plan(known, 3, seed=1)]


def test_the_soak_tells_a_slow_leak_from_a_size_that_fills_and_stays():
    assert soak.levels_off("memory", [min(60 + minute, 68) for minute in range(30)])
    assert not soak.levels_off("memory", [60 + minute / 3 for minute in range(30)])
