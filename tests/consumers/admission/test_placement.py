"""What an admission adds to pods."""

import pytest

from podwire.consumers.admission import placement
from podwire.consumers.admission.job import Obstacle
from podwire.consumers.admission.workload import PodSetUpdate
from podwire.schemas.podrun_status import Placement
from tests.consumers.admission import scenes as s

SPOT, GPU = {"key": "spot", "operator": "Exists"}, {"key": "gpu", "operator": "Exists"}
FLAVORS = {"batch": PodSetUpdate(node_selector={"pool": "batch"}, tolerations=[SPOT, GPU])}


def checked(job, **update):
    check = {"name": "nodes", "state": "Ready", "podSetUpdates": [{"name": "work", **update}]}
    return s.workload(job, s.admitted, status={"admissionChecks": [check]})


def test_a_pod_set_gets_its_flavors_and_its_own_checks_updates_without_repeats():
    job = s.job(s.run("resize", s.stage("head"), s.stage(spec={"tolerations": [GPU]})))
    update = {"labels": {"a": "1"}, "annotations": {"b": "2"}, "nodeSelector": {"zone": "z"}}
    head, work = placement.admission(
        job, checked(job, **update, tolerations=[SPOT]), FLAVORS
    ).stages
    assert head == Placement(
        name="head", count=1, node_selector={"pool": "batch"}, tolerations=[SPOT, GPU]
    )
    assert work == Placement(
        name="work",
        count=1,
        labels={"a": "1"},
        annotations={"b": "2"},
        node_selector={"pool": "batch", "zone": "z"},
        tolerations=[SPOT],
    )


@pytest.mark.parametrize(("granted", "count"), [(2, 2), (0, 0), (None, 4)])
def test_the_count_is_the_admitted_one_or_else_the_specs(granted, count):
    job = s.job(s.run("resize", s.stage(array={"size": 4})))
    admitted = s.workload(job, s.admitted)
    admitted.status.admission.pod_set_assignments[0].count = granted
    assert placement.admission(job, admitted, FLAVORS).stages[0].count == count


@pytest.mark.parametrize("key", ["pool", "zone"])
def test_a_check_may_overrule_neither_a_flavor_nor_the_template(key):
    job = s.job(s.run("resize", s.stage(spec={"nodeSelector": {"zone": "z"}})))
    with pytest.raises(Obstacle, match=f"admission check nodes sets {key}=other in the node sel"):
        placement.admission(job, checked(job, nodeSelector={key: "other"}), FLAVORS)


def test_a_childs_stage_takes_its_namesake_or_else_the_first_pod_set():
    parent = s.job(s.run("parent", s.stage("head"), s.stage(array={"size": 4})))
    child = s.job(s.run("child", s.stage(array={"size": 9}), s.stage("other", array={"size": 9})))
    placed = placement.admission(child, s.workload(parent, s.admitted), FLAVORS).stages
    assert [(each.name, each.count) for each in placed] == [("work", 4), ("other", 1)]
