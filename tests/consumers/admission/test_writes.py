"""Giving quota back as Kueue expects it."""

import pytest

from podwire import times
from podwire.consumers.admission import writes
from tests.consumers.admission import scenes as s

LATER = times.parse_instant(s.START) + 90 * times.SECOND


def released(reason, *more, **fields):
    def evict(workload):
        return s.with_conditions(s.evicted(workload, reason), *more)

    status = writes.release(s.workload(s.job(), s.admitted, evict, **fields), LATER)
    return status, {each["type"]: each for each in status["conditions"]}


@pytest.mark.parametrize(
    ("eviction", "status", "reason"),
    [
        ("Preempted", "True", "Preempted"),
        ("NodeFailures", "True", "NodeFailures"),
        ("PodsReadyTimeout", "False", "PodsReadyTimeout"),
        ("DeactivatedDueToAdmissionCheck", "False", "Deactivated"),
    ],
)
def test_only_some_evictions_requeue_at_once(eviction, status, reason):
    requeued = released(eviction)[1]["Requeued"]
    assert (requeued["status"], requeued["reason"]) == (status, reason)


def test_the_time_admitted_is_added_to_the_earlier_admissions():
    status, _ = released("Preempted", status={"accumulatedPastExecutionTimeSeconds": 10})
    assert (status["admission"], status["accumulatedPastExecutionTimeSeconds"]) == (None, 100)


@pytest.mark.parametrize("active", [True, False])
def test_an_order_to_deactivate_is_kept_only_until_it_is_carried_out(active):
    order = s.condition("DeactivationTarget")
    _, conditions = released("Preempted", order, spec={"active": active})
    assert ("DeactivationTarget" in conditions) == active
