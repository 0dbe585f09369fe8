"""What a PodRun asks Kueue for."""

import pytest

from podwire.consumers.admission import pod_sets, writes
from podwire.consumers.admission.job import Owner, PriorityClass
from tests.consumers.admission import scenes as s

ARRAY = s.run("resize", s.stage(array={"size": 10, "parallelism": 4}))


def primary(job):
    return pod_sets.asked(job)[0]["template"]["spec"]["containers"][0]


def test_only_runs_with_a_queue_a_parent_or_an_admission_are_managed_by_default():
    plain = s.run(queue="")
    child = s.run(queue="", metadata={"annotations": {"kueue.x-k8s.io/parent-workload": "w"}})
    assert not s.job(plain).managed
    assert s.job(s.run()).managed
    assert s.job(child).managed
    assert s.job(plain, {"admission": {"workload": "w", "workloadUid": "w1"}}).managed
    assert s.job(plain, admission={"manage_without_queue_name": True}).managed


def test_each_stage_is_a_pod_set_of_its_parallelism():
    run = s.run("resize", s.stage("head"), s.stage(array={"size": 10, "parallelism": 4}))
    asked = pod_sets.asked(s.job(run))
    assert [(each["name"], each["count"]) for each in asked] == [("head", 1), ("work", 4)]


def test_a_pod_set_has_the_resolved_resources_and_no_env_or_arguments():
    stage = s.stage(resources={"requests": {"cpu": "8"}})
    stage["template"]["spec"]["containers"][0]["args"] = ["--token=secret"]
    run = s.run("resize", stage, env={"TOKEN": "secret"})
    job = s.job(run, launcher={"resources": {"limits": {"cpu": "2"}}})
    assert primary(job)["resources"]["requests"] == {"cpu": "2", "memory": "64Mi"}
    assert "secret" not in str(writes.new(job, s.V1BETA2, (None, 0)))


@pytest.mark.parametrize(("limits", "memory"), [({}, "256Mi"), ({"memory": "200Mi"}, "200Mi")])
def test_quota_covers_the_largest_retry_after_oom_kills(limits, memory):
    run = s.run("resize", s.stage(maxAttempts=3, retry={"memoryFactor": 2}))
    job = s.job(run, launcher={"resources": {"limits": limits}})
    assert primary(job)["resources"]["requests"]["memory"] == memory


@pytest.mark.parametrize(
    ("progress", "needed", "ready"),
    [
        ({"active": 4, "ready": 3}, 4, False),
        ({"active": 4, "ready": 4}, 4, True),
        ({"succeeded": "0-5", "active": 4}, 4, True),
        ({"succeeded": "0-5,7", "failed": "6", "active": 1}, 2, True),
        ({"succeeded": "0-9", "active": 1}, 1, True),
        ({"succeeded": "0-9"}, 0, True),
    ],
)
def test_an_array_needs_fewer_pods_as_it_drains(progress, needed, ready):
    job = s.job(ARRAY, {"stages": [{"name": "work", **progress}]})
    assert (job.pod_sets[0].needed, job.pods_ready) == (needed, ready)


def test_the_priority_label_beats_a_pods_class():
    stages = s.stage("head"), s.stage(spec={"priorityClassName": "high"})
    assert s.job(s.run("a", *stages)).priority_class == PriorityClass("PriorityClass", "high")
    labelled = s.run("a", *stages, labels={"kueue.x-k8s.io/priority-class": "urgent"})
    assert s.job(labelled).priority_class == PriorityClass("WorkloadPriorityClass", "urgent")


def test_a_run_that_the_launcher_will_fail_asks_for_nothing():
    job = s.job(s.run("resize", s.stage(cpu="lots")))
    assert job.ending
    assert job.pod_sets == ()


def test_a_workload_matches_however_its_quantities_are_spelt_but_not_once_they_are_edited():
    job = s.job(s.run("resize", s.stage(cpu="0.5")))
    held = s.workload(job)
    container = held.spec.pod_sets[0].template["spec"]["containers"][0]
    for cpu, matches in [("500m", True), ("400m", False), ("-1", False)]:
        container["resources"] = {"requests": {"cpu": cpu, "memory": 64 * 2**20}}
        assert pod_sets.match(job, held) == matches


def test_only_settings_that_bear_on_admission_outdate_a_workload():
    held = s.workload(s.job())
    assert pod_sets.match(s.job(launcher={"pods": {"labels": {"team": "a"}}}), held)
    assert not pod_sets.match(s.job(launcher={"pods": {"node_selector": {"pool": "a"}}}), held)


def test_a_workloads_name_is_valid_however_long_its_runs():
    name = writes.name(Owner("podwire.dev/v1alpha1", "PodRun", "a", "a" * 239 + ".b" * 7, "u"))
    assert len(name) <= 253
    assert ".-" not in name
