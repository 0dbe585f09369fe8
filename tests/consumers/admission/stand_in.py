"""Small CRDs for Kueue's kinds, and a player of its controller's part."""

import contextlib
from fractions import Fraction

from podwire.schemas import quantities
from tests import waiting
from tests.consumers.admission import scenes as s
from tests.servers import ApiError

GROUP = "kueue.x-k8s.io"
VERSIONS = ("v1beta2", "v1beta1")
SPOT = {"key": "spot", "operator": "Exists"}

_ANY = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_TEXT, _NUMBER, _LIST = {"type": "string"}, {"type": "integer"}, {"type": "array", "items": _ANY}
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def _object(required=(), **properties):
    return {"type": "object", "required": list(required), "properties": properties}


def _workload_schema(version):
    """The server drops any field of the other version."""
    if version == "v1beta2":
        spec = {"priorityClassRef": _object(group=_TEXT, kind=_TEXT, name=_TEXT)}
        status = {"accumulatedPastExecutionTimeSeconds": _NUMBER}
    else:
        spec = {"priorityClassName": _TEXT, "priorityClassSource": _TEXT}
        status = {"accumulatedPastExexcutionTimeSeconds": _NUMBER}
    condition = _ANY | {"required": ["type", "status", "reason", "message", "lastTransitionTime"]}
    return _object(
        spec=_object(
            podSets=_LIST | {"maxItems": 8},
            queueName=_TEXT,
            priority=_NUMBER,
            active={"type": "boolean", "default": True},
            maximumExecutionTimeSeconds=_NUMBER | {"minimum": 1},
            **spec,
        ),
        status=_object(
            conditions=_LIST | {"items": condition},
            admission=_ANY,
            admissionChecks=_LIST,
            reclaimablePods=_LIST,
            **status,
        ),
    )


def _definition(kind, plural, served):
    versions = [
        {
            "name": version,
            "served": version in served,
            "storage": version == (served or VERSIONS)[0],
            "subresources": {"status": {}},
            "schema": {
                "openAPIV3Schema": _workload_schema(version) if kind == "Workload" else _ANY
            },
        }
        for version in VERSIONS
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced" if kind == "Workload" else "Cluster",
            "names": {"kind": kind, "plural": plural},
            "versions": versions,
        },
    }


def conditions(item):
    listed = item.get("status", {}).get("conditions", ())
    return {each["type"]: (each["status"], each["reason"]) for each in listed}


class Kueue:
    """One ClusterQueue of 1 CPU, with the flavor `batch`, and the priority class `urgent`."""

    def __init__(self, cluster, served):
        self._request, self._namespace = cluster.server.request, cluster.namespace
        self.serve(*served)

    def serve(self, *served):
        kinds = {
            "ResourceFlavor": "resourceflavors",
            "WorkloadPriorityClass": "workloadpriorityclasses",
            "Workload": "workloads",
        }
        for kind, plural in kinds.items():
            self._apply(f"{_CRDS}/{plural}.{GROUP}", _definition(kind, plural, served))
        wanted = {
            version: set(kinds.values()) if version in served else set() for version in VERSIONS
        }
        waiting.until(lambda: wanted == {version: self._served(version) for version in VERSIONS})
        if served:
            self.api_version = f"{GROUP}/{served[0]}"
            self.flavor("batch", {"pool": "batch"})
            self._define("WorkloadPriorityClass", "workloadpriorityclasses", "urgent", value=1000)

    def flavor(self, name, labels):
        spec = {"nodeLabels": labels, "tolerations": [SPOT]}
        self._define("ResourceFlavor", "resourceflavors", name, spec=spec)

    def path(self, workload=None):
        collection = f"/apis/{self.api_version}/namespaces/{self._namespace}/workloads"
        return f"{collection}/{workload['metadata']['name']}" if workload else collection

    def workloads(self):
        return self._request("GET", self.path())["items"]

    def of(self, run):
        """That run's Workload, of which it has one at most."""
        found = [w for w in self.workloads() if w["metadata"]["ownerReferences"][0]["name"] == run]
        assert len(found) <= 1
        return found[0] if found else None

    def write(self, run, change):
        """Sets the status of its Workload to `change(workload)`."""

        def written():
            with contextlib.suppress(ApiError):  # Admission wrote first.
                if workload := self.of(run):
                    body = workload | {"status": change(workload)}
                    return self._request("PUT", f"{self.path(workload)}/status", body)
            return None

        return waiting.until(written)

    def admit(self, run):
        self.write(run, s.admitted)
        assert self.usage() <= 1, "the test admitted more than there is quota for"

    def refuse(self, run):
        pending = s.condition("QuotaReserved", "False", "Pending", "insufficient unused quota")
        self.write(run, lambda workload: s.with_conditions(workload.get("status", {}), pending))

    def usage(self):
        """In CPUs, counted as Kueue does."""
        total = Fraction()
        for workload in self.workloads():
            status = workload.get("status", {})
            if "admission" in status and "Finished" not in conditions(workload):
                reclaimed = {r["name"]: r["count"] for r in status.get("reclaimablePods", ())}
                for each in workload["spec"]["podSets"]:
                    cpu = each["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"]
                    total += quantities.parse(cpu) * (
                        each["count"] - reclaimed.get(each["name"], 0)
                    )
        return total

    def _define(self, kind, plural, name, **fields):
        item = {"apiVersion": self.api_version, "kind": kind, "metadata": {"name": name}, **fields}
        self._apply(f"/apis/{self.api_version}/{plural}/{name}", item)

    def _apply(self, path, item):
        self._request("PATCH", f"{path}?fieldManager=t", item, "application/apply-patch+yaml")

    def _served(self, version):
        try:
            resources = self._request("GET", f"/apis/{GROUP}/{version}")["resources"]
        except ApiError:
            return set()
        return {each["name"] for each in resources if "/" not in each["name"]}
