"""A log that is late, old or another cluster's gets no pod with a live owner deleted."""

import copy

import pytest

from podwire.bus import base
from podwire.kube.api import Api
from tests import builders
from tests.cluster import now
from tests.consumers.running import consuming, publish
from tests.story import Story


def outcomes_of(site, api, pod, job):
    """What cleanup does when its log says that this pod's Job was deleted."""
    site.configure(cleanup={"delete": True, "orphan_grace": "100ms"})
    at = now()
    story = Story().see(job, at).see(pod, at).see(job, at + 1, "DELETED").wait(at + 10)
    publish(site, [base.outgoing(*keyed) for keyed in story.log])
    with consuming(site, "cleanup", api):
        site.until(lambda: len(site.read("cleanups")) == 2)
    return [record.outcome for record in site.read("cleanups")]


@pytest.fixture
def api(cluster):
    return Api(str(cluster.server.kubeconfig))


def remove(cluster, job):
    cluster.server.request("DELETE", cluster.path(job), {"propagationPolicy": "Background"})


def test_a_true_orphan_is_deleted(site, cluster, api):
    job = cluster.create_job("job")
    pod = cluster.start_job_pod("pod", job)
    remove(cluster, job)

    assert outcomes_of(site, api, pod, job) == ["planned", "deleted"]


def test_an_owner_watch_that_has_yet_to_show_the_new_owner_deletes_nothing(site, cluster, api):
    old = cluster.create_job("job")
    remove(cluster, old)
    pod = cluster.start_job_pod("pod", cluster.create_job("job"))

    assert outcomes_of(site, api, pod, old) == ["planned", "skipped"]
    assert not cluster.is_deleted(pod)


def test_old_records_that_are_read_again_spare_the_pod_that_has_the_name_now(site, cluster, api):
    job = cluster.create_job("job")
    old = cluster.start_job_pod("pod", job)
    remove(cluster, job)
    cluster.delete(old)
    pod = cluster.start_job_pod("pod", cluster.create_job("job"))

    assert outcomes_of(site, api, old, job) == ["planned", "skipped"]
    assert not cluster.is_deleted(pod)


def test_a_wrong_cluster_whose_uid_cannot_be_read_loses_no_namesake(site, cluster, tmp_path):
    rights = [("", "pods", "get delete"), ("batch", "jobs", "get")]
    api = Api(str(cluster.limited_kubeconfig(tmp_path / "few", *rights)))
    job = cluster.create_job("job")
    pod = cluster.start_job_pod("pod", job)
    their_job, their_pod = copy.deepcopy(job), copy.deepcopy(pod)
    their_job["metadata"]["uid"], their_pod["metadata"]["uid"] = "their-job", "their-pod"
    their_pod["metadata"]["ownerReferences"] = [builders.reference_to(their_job)]
    assert api.cluster_uid() == ""

    assert outcomes_of(site, api, their_pod, their_job) == ["planned", "skipped"]
    assert not cluster.is_deleted(pod)
