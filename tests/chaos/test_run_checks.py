"""The checker judges when a run ended, why, and with what counts."""

from datetime import UTC, datetime

import msgspec
import pytest

from tests.chaos import evidence
from tests.chaos.histories import History
from tests.chaos.ledger import Change, Ledger, Outage, Pod, Silence


@pytest.fixture
def history():
    return History()


def with_the_ending(**fields):
    def alter(records):
        key, ending = records[-1]
        return [*records[:-1], (key, msgspec.structs.replace(ending, **fields))]

    return alter


def test_a_retried_job_with_the_right_cause_and_counts_has_no_findings(history):
    history.retried_job()

    assert history.found() == set()
    assert history.findings.counts["causes and counts checked"] == 1


@pytest.mark.parametrize(
    "truth",
    [
        {"code": "Killed"},
        {"retryable": False},
        {"pod": "a"},
        {"exit_code": 1},
        {"mentions": "quota"},
    ],
)
def test_each_part_of_a_runs_cause_is_judged(history, truth):
    owner = history.retried_job()
    owner.cause = owner.cause._replace(**truth)

    assert history.found() == {"wrong cause"}


def test_a_pods_cause_is_judged(history):
    first, _ = history.retried_job().pods
    first.cause = first.cause._replace(retryable=True)

    assert history.found() == {"wrong cause"}


@pytest.mark.parametrize(
    "counts", [{"Failed": 1}, {"Failed": 1, "Running": 1}, {"Failed": 2, "Pending": 1}]
)
def test_an_ending_counts_each_pod_in_its_phase(history, counts):
    history.retried_job()

    found = history.found("workflow-status", with_the_ending(counts=counts))

    assert found == {"wrong counts", "unlike the replay"}


@pytest.mark.parametrize(
    ("logged_at", "silence", "is_excused"),
    [(55, (5.5, 55), True), (55, (20, 55), False), (55, None, False), (6, (5.5, 55), False)],
)
def test_counts_are_excused_only_if_the_pods_ending_was_withheld_past_the_runs(
    history, logged_at, silence, is_excused
):
    history.retried_job(last_logged_at=logged_at)
    history.ledger.silences = [Silence("pods", *silence)] if silence else []

    found = history.found("workflow-status", with_the_ending(counts={"Failed": 1}, time=at(20)))

    assert ("wrong counts" not in found) == is_excused


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


@pytest.mark.parametrize(("deleted_at", "found"), [(15, set()), (40, {"false ending"})])
def test_an_owner_that_is_said_to_be_gone_before_its_deletion_is_a_false_ending(
    history, deleted_at, found
):
    history.gap(10, 20, "jobs.batch")
    owner = history.job(0, deleted_at, "vanished")
    owner.phase, owner.verdict = "Cancelled", None

    assert history.found() == found
    assert len(history.findings.by_kind["false ending"]) == 2 * len(found)  # The log's, the run's.


def test_an_owner_that_is_logged_unfinished_after_its_verdict_is_out_of_order(history):
    history.retried_job()
    history.owner_record(60, "modified")

    assert "out of order" in history.found()


def test_a_gap_does_not_excuse_a_missing_ending_whose_verdict_is_in_the_log(history):
    history.gap(0, 1, "jobs.batch")
    history.retried_job().deleted = Change(8, 8)
    history.gap(1, 60, "jobs.batch")
    history.ledger.losses["jobs"] = 2

    assert "lost" in history.found("workflow-status", lambda records: records[:-1])


@pytest.mark.parametrize(
    ("outage", "found"),
    [
        (Outage("workflowruns", 5, 8, 50), set()),
        (Outage("workflowruns", 5, 8, 9), {"held back"}),
        (Outage("jobs", 5, 8, 9), set()),
        (Outage("jobs", 60, 70, 90), {"held back"}),  # The ticks stop at 59.
    ],
)
def test_runs_must_end_and_ticks_go_on_while_another_kind_answers_500(history, outage, found):
    history.retried_job()
    history.ledger.outages.append(outage)

    kinds = history.found("workflow-status", with_the_ending(time=at(20)))

    assert kinds - {"unlike the replay"} == found


def test_a_report_gives_the_writes_and_the_records_of_a_run_at_fault(history, tmp_path):
    history.pod("staged-7", 1).phase = "Failed"
    history.pod("staged-8", 5)
    history.found()

    evidence.write_report(tmp_path, history.ledger, history.published, history.findings)

    [file] = (tmp_path / "runs").iterdir()
    assert "staged-7 is Succeeded" in (tmp_path / "findings.txt").read_text()
    assert all(word in file.read_text() for word in ("makes it Failed", "PodChange", "StageStatus"))


def test_a_version_is_dated_by_the_last_pod_change_up_to_it():
    changes = [Change(1, 1, "8"), Change(2, 2, "10"), Change(3, 3, "12")]
    ledger = Ledger(by_name={"a": Pod("uid", "a", "key", changes)})

    assert [ledger.time_of(version) for version in ("9", "10", "100")] == [1, 2, 3]
