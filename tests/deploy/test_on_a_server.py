"""The chart on a real API server. No kubelet runs there, so the test starts the pods' commands."""

import pytest

from podwire.schemas import log
from tests.deploy.chart import CHART, EVERYTHING, helm
from tests.servers import ApiError

# The server lacks the Prometheus Operator's kinds.
BUILT_IN_KINDS = {**EVERYTHING, "metrics": {"dashboard": {"enabled": True}}}


@pytest.fixture
def home(api_server):
    """A namespace that enforces the restricted Pod Security level."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    body = {"metadata": {"generateName": "home-", "labels": labels}}
    return api_server.request("POST", "/api/v1/namespaces", body)["metadata"]["name"]


def install(api_server, home, values):
    where = ["--kubeconfig", api_server.kubeconfig, "--namespace", home]
    helm("upgrade", "--install", "podwire", CHART, *where, values=values)


def test_it_installs_and_upgrades_and_its_pods_pass_restricted_pod_security(api_server, home):
    pods = f"/api/v1/namespaces/{home}/pods?dryRun=All&fieldValidation=Strict"
    for values, count in (({**BUILT_IN_KINDS, "kafka": {}}, 1), (BUILT_IN_KINDS, 8)):
        install(api_server, home, values)
        found = api_server.request("GET", f"/apis/apps/v1/namespaces/{home}/deployments")["items"]
        assert len(found) == count
        for deployment in found:
            pod = deployment["spec"]["template"]
            pod["metadata"]["name"] = "trial"
            api_server.request("POST", pods, pod)

    pod["spec"]["securityContext"] = {}
    with pytest.raises(ApiError, match="violates PodSecurity"):
        api_server.request("POST", pods, pod)


def test_a_job_ends_under_the_charts_own_account(api_server, home, cluster, site, tmp_path):
    values = {
        "settings": {"watcher": {"namespaces": [cluster.namespace]}},
        "rbac": {"clusterReads": True},
    }
    install(api_server, home, values)
    account = f"/api/v1/namespaces/{home}/serviceaccounts/podwire-embedded"
    token = api_server.request("POST", f"{account}/token", {"spec": {}})["status"]["token"]
    kubeconfig = api_server.write_kubeconfig(tmp_path / "kubeconfig", {"token": token})
    site.until(lambda: _may_watch(api_server, home, cluster.namespace))

    podwire = site.configure(**values["settings"]).start("up", "--kubeconfig", kubeconfig)
    job = cluster.create_job("report")
    pod = cluster.start_job_pod("report-1", job)
    site.until(lambda: site.read("pod-events", log.PodChange))
    cluster.finish(pod)
    cluster.complete_job(job)

    assert site.until(site.endings) == [("report", "Succeeded", "owner")]
    assert "forbid" not in podwire.stderr.lower()


def _may_watch(api_server, home, namespace):
    """The server's authorizer learns of a new role a moment after it is stored."""
    asked = [{"resource": "pods", "namespace": namespace}, {"resource": "nodes"}]
    user = f"system:serviceaccount:{home}:podwire-embedded"
    return all(
        api_server.request(
            "POST",
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            {"spec": {"user": user, "resourceAttributes": {"verb": "watch", **attributes}}},
        )["status"]["allowed"]
        for attributes in asked
    )
