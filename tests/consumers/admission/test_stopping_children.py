from dataclasses import replace

import pytest

from podwire.consumers.admission import steps
from podwire.consumers.admission.decision import decide
from tests.consumers.admission import scenes as s
from tests.consumers.admission.test_decision import CHILD, NEW, SIGNED


@pytest.mark.parametrize("state", ["suspended", "deleted"])
def test_a_child_stays_on_its_parents_workload_until_its_pods_have_stopped(state):
    signed, leaving = s.workload(NEW, s.admitted, metadata=SIGNED), replace(CHILD, **{state: True})
    signs_off = steps.SetChildren(signed, [])
    assert decide(replace(leaving, active=True), [], parent=signed) != signs_off
    assert decide(leaving, [], parent=signed) == signs_off
