"""PodRuns as a user would write them, and what is built from them."""

import contextlib
from importlib import resources

import msgspec
import yaml

from podwire.podruns import checks, pods
from podwire.schemas.podrun import PodRun
from podwire.settings import loading
from tests import waiting
from tests.servers import ApiError

UID = "7d3c1f0e-5b7a-4c55-9d0e-2f6a8b1c4e90"


def container(name="main", **fields):
    return {"name": name, "image": "work", **fields}


def stage(*containers, name="work", spec=None, metadata=None, **fields):
    template = {"spec": {"containers": list(containers or [container()]), **(spec or {})}}
    return {
        "name": name,
        "template": template | ({"metadata": metadata} if metadata else {}),
    } | fields


def manifest(*stages, metadata=None, **spec):
    return {
        "apiVersion": "podwire.dev/v1alpha1",
        "kind": "PodRun",
        "metadata": {"name": "resize", **(metadata or {})},
        "spec": {"stages": list(stages or [stage()]), **spec},
    }


def run(*stages, metadata=None, **spec):
    about = {"namespace": "batch", "uid": UID, **(metadata or {})}
    return msgspec.convert(manifest(*stages, metadata=about, **spec), PodRun)


def settings(**launcher):
    return loading.from_mapping({"cluster": "home", "launcher": launcher})


def builder(only_stage=None, *, site=None, **more):
    whole, platform = run(only_stage or stage(), **more), settings(**(site or {}))
    assert checks.problems_of_writing(whole, platform) == []
    return pods.Builder(whole, whole.spec.stages[0], platform)


def install_crd(server):
    text = (resources.files("podwire.schemas") / "podruns.crd.yaml").read_text()
    try:
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        server.request("POST", path, yaml.safe_load(text))
    except ApiError as error:
        assert error.status == 409, error

    def is_served():
        with contextlib.suppress(ApiError):
            return server.request("GET", "/apis/podwire.dev/v1alpha1/podruns?limit=1")

    waiting.until(is_served)


def path(namespace, name=""):
    return f"/apis/podwire.dev/v1alpha1/namespaces/{namespace}/podruns/{name}".rstrip("/")


def finished(phase, **more):
    """The status that the launcher writes at the end."""
    condition = {"type": "Finished", "status": "True", "reason": phase}
    condition["lastTransitionTime"] = "2026-01-31T12:00:00Z"
    return {"status": {"phase": phase, "conditions": [condition], **more}}
