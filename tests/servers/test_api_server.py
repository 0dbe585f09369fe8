import pytest
from kubernetes import client, config

from tests.servers import ApiError

POD = {"metadata": {"name": "job"}, "spec": {"containers": [{"name": "main", "image": "none"}]}}


def test_pod_status_can_be_patched(api_server, namespace):
    pods = f"/api/v1/namespaces/{namespace}/pods"
    assert api_server.request("POST", pods, POD)["status"]["phase"] == "Pending"
    api_server.request("PATCH", f"{pods}/job/status", {"status": {"phase": "Running"}})

    with config.new_client_from_config(str(api_server.kubeconfig)) as connection:
        pod = client.CoreV1Api(connection).read_namespaced_pod("job", namespace)
    assert pod.status.phase == "Running"


def test_failed_request_carries_its_status(api_server, namespace):
    with pytest.raises(ApiError) as caught:
        api_server.request("GET", f"/api/v1/namespaces/{namespace}/pods/absent")
    assert caught.value.status == 404


def test_limited_user_is_known_but_forbidden(api_server, namespace, tmp_path):
    path = api_server.write_kubeconfig(tmp_path / "config", {"token": api_server.limited_token})
    with (
        config.new_client_from_config(str(path)) as connection,
        pytest.raises(client.ApiException) as caught,
    ):
        client.CoreV1Api(connection).list_namespaced_pod(namespace)
    assert caught.value.status == 403


def test_restart_keeps_objects_and_expires_watches(api_server, namespace):
    pods = f"/api/v1/namespaces/{namespace}/pods"
    version = api_server.request("POST", pods, POD)["metadata"]["resourceVersion"]

    api_server.restart()

    event = api_server.request("GET", f"{pods}?watch=1&timeoutSeconds=5&resourceVersion={version}")
    assert (event["type"], event["object"]["code"]) == ("ERROR", 410)
    assert api_server.request("GET", f"{pods}/job")["metadata"]["resourceVersion"] == version
