"""The CRD, and all that is built from a PodRun, before a real API server."""

import json
from pathlib import Path

import pytest
import yaml

from podwire.kube.api import Api
from podwire.podruns import pods
from tests.podruns import written
from tests.podruns.test_companions import SITE, WHOLE
from tests.podruns.written import container, manifest, stage
from tests.servers import ApiError


@pytest.fixture(scope="module", autouse=True)
def crd(api_server):
    written.install_crd(api_server)


@pytest.mark.parametrize(
    ("wrong", "problem"),
    [
        (manifest(stages=[]), "spec.stages"),
        (manifest(stage(), stage()), "spec.stages[1]: Duplicate value"),
        (manifest(stage(name="Work")), "spec.stages[0].name"),
        (manifest(stage(maxAttempts=0)), "spec.stages[0].maxAttempts"),
        (manifest(stage(retry={"memoryFactor": 1})), "spec.stages[0].retry.memoryFactor"),
        (manifest(stage(array={"size": 100_001})), "spec.stages[0].array.size"),
        (manifest(stage(array={"parallelism": 2})), "give either size or indexes"),
        (manifest(stage(array={"indexes": [1], "minSuccesses": 2})), "array.minSuccesses"),
        (manifest(stage(array={"size": 2, "minSuccesses": 1, "minSuccessRatio": 1})), "not both"),
        (manifest(stage(resources={"limits": {"memory": "1GB"}})), "resources.limits.memory"),
        (manifest(stage(resources={"limits": {"cpu": -1}})), "resources.limits.cpu"),
        (manifest(stage(services=[{"name": "a"}])), "give either ports or spec"),
    ],
)
def test_the_server_refuses_a_wrong_podrun(api_server, namespace, wrong, problem):
    with pytest.raises(ApiError) as refusal:
        api_server.request("POST", written.path(namespace), wrong)
    assert (refusal.value.status, problem in str(refusal.value)) == (422, True), refusal.value


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"stages": [stage(container(image="other"))]}, "spec.stages"),
        ({"stages": [stage(spec={"hostPID": True})]}, "spec.stages"),
        ({"stages": [stage(), stage(name="more")]}, "spec.stages"),
        ({"inputs": {"a": "b"}}, "spec.inputs"),
        ({"env": None}, "spec.env"),
        ({"createAs": {"user": "root"}}, "spec.createAs"),
        ({"abort": {"patch": {"spec": {"activeDeadlineSeconds": 2}}}}, "spec.abort"),
        ({"cancel": False}, "cannot be undone"),
        ({"cancel": None}, "cannot be undone"),
    ],
)
def test_what_a_run_does_cannot_change_and_nor_can_its_cancellation(
    api_server, namespace, change, problem
):
    abort = {"patch": {"spec": {"activeDeadlineSeconds": 1}}}
    api_server.request(
        "POST", written.path(namespace), manifest(cancel=True, env={"A": "b"}, abort=abort)
    )
    with pytest.raises(ApiError, match=problem):
        api_server.request("PATCH", written.path(namespace, "resize"), {"spec": change})


def test_a_run_can_be_steered_and_kubectl_shows_how_far_it_is(api_server, namespace):
    path, queue = written.path(namespace, "resize"), {"kueue.x-k8s.io/queue-name": "team-a"}
    example = yaml.safe_load((Path(__file__).parents[2] / "examples" / "podrun.yaml").read_text())
    example |= {"metadata": {"name": "resize", "labels": queue}, "status": {"phase": "Succeeded"}}
    assert "status" not in api_server.request("POST", written.path(namespace), example)
    steering = {
        "suspend": True,
        "activeDeadlineSeconds": 9,
        "ttlSecondsAfterFinished": 9,
        "cancel": True,
    }
    assert (
        api_server.request("PATCH", path, {"spec": steering})["spec"] == example["spec"] | steering
    )
    status = {"phase": "Running", "progress": "3/20", "active": 4, "reason": "Why", "message": "So"}
    api_server.request("PATCH", f"{path}/status", {"status": status})
    accept = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
    table = json.loads(Api(str(api_server.kubeconfig)).request("GET", path, headers=accept))
    shown = dict(
        zip((c["name"] for c in table["columnDefinitions"]), table["rows"][0]["cells"], strict=True)
    )
    assert shown.pop("Age")
    assert shown == {"Name": "resize", "Queue": "team-a"} | {
        k.title(): v for k, v in status.items()
    }


def test_the_largest_run_can_still_be_changed(api_server, namespace):
    stages = [stage(name=f"s{n}", services=[{"ports": [1]}] * 16) for n in range(64)]
    stages[0]["array"] = {"indexes": list(range(20_000)), "parallelism": 1}
    api_server.request("POST", written.path(namespace), manifest(*stages))
    patched = api_server.request(
        "PATCH", written.path(namespace, "resize"), {"spec": {"cancel": True}}
    )
    assert patched["spec"]["cancel"]


def test_the_server_takes_all_that_is_built(api_server, namespace):
    everything = stage(
        container(
            "Main", ports=[{"containerPort": 80}], resources={"requests": {"gpu": 1, "storage": 1}}
        ),
        {
            "image": "up",
            "args": ["--to-output-prefix", "x"],
            "resources": {"requests": {"cpu": 0.5}},
        },
        name="s" * 63,
        array={"indexes": [999_999_999]},
        services=[
            {"name": "web", "ports": [80, 81], "type": kind}
            if kind == "Headless"
            else {"ports": [80], "type": kind}
            for kind in ("Headless", "NodePort")
        ],
        ingresses=[{"ports": [80, 65535], "tls": True}, {"spec": WHOLE}],
    )
    run = written.run(everything, metadata={"name": "9." * 126 + "z", "namespace": namespace})
    builder = pods.Builder(run, run.spec.stages[0], written.settings(**SITE))
    pod = builder.pod(999_999_999, 1000, memory="1Gi", avoid_nodes=["a", "b"])
    created = []
    for each in (pod, *builder.companions(pod, written.UID)):
        root = "apis" if "/" in each["apiVersion"] else "api"
        plural = {"Pod": "pods", "Service": "services", "Ingress": "ingresses"}[each["kind"]]
        path = f"/{root}/{each['apiVersion']}/namespaces/{namespace}/{plural}"
        created.append(
            api_server.request("POST", f"{path}?fieldValidation=Strict&dryRun=All", each)["kind"]
        )
    assert created == ["Pod", *["Service"] * 3, *["Ingress"] * 2]
