"""What each role asks of the Kubernetes API, with the features that the settings turn on."""

from collections.abc import Iterator
from typing import NamedTuple

from podwire.consumers import registry
from podwire.consumers.launcher import rights as authors
from podwire.engines.claims import Claims
from podwire.kube import resources
from podwire.kube.resources import Resource
from podwire.settings.model import Settings
from podwire.site import needs
from podwire.watcher import election, watches, workloads
from podwire.watcher.news import Watch

_WORKFLOW_RUNS = Resource("cyclone.dev/v1alpha1", "workflowruns")
_RUN_STATUS = resources.POD_RUNS._replace(plural="podruns/status")
_WORKLOADS = Resource(workloads.KIND.api_version, workloads.KIND.plural)
_WITHOUT = {
    _WORKLOADS: "a run that waits in a Kueue queue will not say so",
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
        return [*map(_to_follow, watches.plan(settings)), *_to_be_elected(settings), _IDENTITY]
    if role not in registry.CONSUMERS or not registry.CONSUMERS[role].acts(settings):
        return []
    if role == "launcher":
        return [*_to_launch(settings), _IDENTITY]
    if role == "admission":
        return [*_to_admit(settings), _IDENTITY]
    of_pods, of_owners = sorted(set(settings.watcher.namespaces)) or [""], _of_owners(settings)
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


def pod_namespaces(settings: Settings) -> dict[str, str]:
    """For each namespace whose PodRuns are watched, that of their pods. "" is all of them."""
    defaults = settings.launcher.pods
    fixed = defaults.namespace if defaults.namespace_for("*") == defaults.namespace else ""
    return {own: defaults.namespace_for(own) if own else fixed for own in _of_owners(settings)}


def launchable(settings: Settings) -> dict[str, str]:
    """Those of `pod_namespaces` whose pods are watched too."""
    watched, found = settings.watcher.namespaces, pod_namespaces(settings)
    return {own: theirs for own, theirs in found.items() if not watched or theirs in watched}


def _of_owners(settings: Settings) -> list[str]:
    watcher = settings.watcher
    return sorted({*watcher.namespaces, *watcher.owner_namespaces}) if watcher.namespaces else [""]


def _to_be_elected(settings: Settings) -> Iterator[Right]:
    if namespace := settings.election.namespace:
        yield Right(("create",), resources.LEASES, namespace)
        yield Right(("get", "update"), resources.LEASES, namespace, election.lease_name(settings))


def _to_launch(settings: Settings) -> Iterator[Right]:
    places = launchable(settings)
    for namespace in places:
        yield Right(("get", "patch", "delete"), resources.POD_RUNS, namespace)
        yield Right(("patch",), _RUN_STATUS, namespace)
    for resource in () if settings.launcher.trust_authors else (authors.POLICIES, authors.BINDINGS):
        yield Right(("get",), resource, "", authors.NAME)
    verbs = ("get", "create", "delete", "deletecollection")
    for namespace in () if settings.launcher.remote.enabled else sorted(set(places.values())):
        yield Right((*verbs, "list", "patch"), resources.PODS, namespace)
        for resource in (resources.SERVICES, resources.INGRESSES):
            yield Right(verbs, resource, namespace, without="a PodRun that asks for one cannot run")


def _to_admit(settings: Settings) -> Iterator[Right]:
    for namespace in launchable(settings):
        yield Right(("get",), resources.POD_RUNS, namespace)
        yield Right(("patch",), _RUN_STATUS, namespace)
        yield Right(
            ("update",),
            resources.POD_RUNS._replace(plural="podruns/finalizers"),
            namespace,
            without="a cluster that guards owner references will refuse its Workloads",
        )
        yield Right(("get", "list", "create", "patch", "delete"), _WORKLOADS, namespace)
        yield Right(("patch",), _WORKLOADS._replace(plural="workloads/status"), namespace)
        yield Right(("create",), resources.EVENTS, namespace, without="PodRuns will get no Events")
    for plural in ("resourceflavors", "workloadpriorityclasses"):
        yield Right(("get",), _WORKLOADS._replace(plural=plural))
    yield Right(("get", "list"), Resource("scheduling.k8s.io/v1", "priorityclasses"))


def _to_follow(watch: Watch) -> Right:
    resource, namespace = watch.resource, watch.namespace
    if resource in _WITHOUT and not watch.owner:
        return Right(("list", "watch"), resource, namespace, without=_WITHOUT[resource])
    without = "what they say of their runs will be missed" if watch.owner else ""
    without = _WITHOUT.get(resource, without)
    return Right(("get", "list", "watch"), resource, namespace, without=without)
