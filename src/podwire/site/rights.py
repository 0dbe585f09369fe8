"""What each role asks of the Kubernetes API, with the features that the settings turn on."""

from typing import NamedTuple

from podwire.consumers import registry
from podwire.engines.claims import Claims
from podwire.kube import resources
from podwire.kube.resources import Resource
from podwire.settings.model import Settings
from podwire.site import needs
from podwire.watcher import watches
from podwire.watcher.informer import Watch

_WORKFLOW_RUNS = Resource("cyclone.dev/v1alpha1", "workflowruns")
_WITHOUT = {
    resources.NODES: "failures will name no zone or capacity",
    resources.EVENTS: "causes that only Events give, such as a failed mount, will be missed",
}


class Right(NamedTuple):
    """`without` is what is lost if it is refused. With none, the role cannot do its job."""

    verbs: tuple[str, ...]
    resource: Resource
    namespace: str = ""
    name: str = ""
    without: str = ""


_IDENTITY = Right(
    ("get",),
    resources.NAMESPACES,
    "",
    "kube-system",
    "podwire cannot tell one cluster from another",
)


def of(role: str, settings: Settings) -> list[Right]:
    if role == needs.WATCHER:
        return [*map(_to_follow, watches.plan(settings)), _IDENTITY]
    if role not in registry.CONSUMERS or not registry.CONSUMERS[role].acts(settings):
        return []
    watcher = settings.watcher
    of_pods = sorted(set(watcher.namespaces)) or [""]
    of_owners = sorted({*of_pods, *watcher.owner_namespaces}) if watcher.namespaces else [""]
    if role == "cleanup":
        kinds = [kind for kind in Claims(settings.engines).owner_kinds() if kind.scope != "outputs"]
        kept = "their orphans will never be deleted"
        return [
            *(Right(("get", "delete"), resources.PODS, namespace) for namespace in of_pods),
            *(
                Right(("get",), Resource(kind.api_version, kind.plural), namespace, without=kept)
                for kind in kinds
                for namespace in of_owners
            ),
            _IDENTITY,
        ]
    if role == "writeback":
        return [
            *(Right(("get",), resources.PODS, namespace) for namespace in of_pods),
            *(Right(("get", "patch"), _WORKFLOW_RUNS, namespace) for namespace in of_owners),
            _IDENTITY,
        ]
    return []


def _to_follow(watch: Watch) -> Right:
    resource, namespace = watch.resource, watch.namespace
    if resource in _WITHOUT:
        return Right(("list", "watch"), resource, namespace, without=_WITHOUT[resource])
    without = "what they say of their runs will be missed" if watch.owner else ""
    return Right(("get", "list", "watch"), resource, namespace, without=without)
