"""PodRuns on the test API server, where the test plays the kubelet."""

import contextlib
import subprocess
import sys

import yaml

from tests import builders, waiting
from tests.cluster import now
from tests.consumers.launcher.runs import manifest
from tests.servers import ApiError

_PLURALS = {
    "CustomResourceDefinition": "customresourcedefinitions",
    "ValidatingAdmissionPolicy": "validatingadmissionpolicies",
    "ValidatingAdmissionPolicyBinding": "validatingadmissionpolicybindings",
}
_installed = {}


def install(cluster, *flags):
    """As `podwire crd | kubectl apply -f -` does."""
    server = cluster.server
    if _installed.get(server) == flags:
        return
    command = [sys.executable, "-c", "from podwire.cli.main import main; main()", "crd", *flags]
    for item in yaml.safe_load_all(subprocess.check_output(command)):
        path = f"/apis/{item['apiVersion']}/{_PLURALS[item['kind']]}/{item['metadata']['name']}"
        server.request(
            "PATCH", f"{path}?fieldManager=t&force=true", item, "application/apply-patch+yaml"
        )

    def is_served():
        with contextlib.suppress(ApiError):
            return server.request("POST", f"{Runs(cluster).path()}?dryRun=All", manifest("probe"))

    waiting.until(is_served)
    _installed[server] = flags


class Runs:
    def __init__(self, cluster):
        self.cluster, self.request, self.until = cluster, cluster.server.request, waiting.until

    def path(self, name=""):
        collection = f"/apis/podwire.dev/v1alpha1/namespaces/{self.cluster.namespace}/podruns"
        return f"{collection}/{name}" if name else collection

    def submit(self, *stages, name="job", **spec):
        return self.request("POST", self.path(), manifest(name, *stages, **spec))

    def change(self, name="job", **spec):
        self.request("PATCH", self.path(name), {"spec": spec})

    def get(self, name="job"):
        return next(
            (run for run in self.listed("podruns") if run["metadata"]["name"] == name), None
        )

    def reaches(self, name="job", **wanted):
        def status():
            found = self.get(name).get("status", {})
            return found if wanted.items() <= found.items() else None

        return self.until(status)

    def listed(self, plural):
        root = {"podruns": "apis/podwire.dev/v1alpha1", "ingresses": "apis/networking.k8s.io/v1"}
        path = f"/{root.get(plural, 'api/v1')}/namespaces/{self.cluster.namespace}/{plural}"
        return self.request("GET", path)["items"]

    def pods(self):
        return [{"apiVersion": "v1", "kind": "Pod", **pod} for pod in self.listed("pods")]

    def schedule(self, count=1):
        """Waits for that many new pods, and runs them on a node."""

        def new():
            found = [pod for pod in self.pods() if not pod["spec"].get("nodeName")]
            return found if len(found) >= count else None

        return [self.bind(pod) for pod in self.until(new)]

    def bind(self, pod):
        binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": "node-1"}}
        self.request("POST", f"{self.cluster.path(pod)}/binding", binding)
        names = [container["name"] for container in pod["spec"]["containers"]]
        return self.cluster.set_status(
            pod, "Running", dict.fromkeys(names, builders.running(now()))
        )

    def let_stop(self, pod):
        """Waits for its deletion, and does what the kubelet then does."""
        self.until(lambda: self.cluster.is_deleted(pod))
        self.kill(pod)

    def kill(self, pod):
        states = {
            c["name"]: builders.exited(143, since=now(), at=now())
            for c in pod["spec"]["containers"]
        }
        self.cluster.set_status(pod, "Failed", states)
        with contextlib.suppress(ApiError):  # The launcher may have let it go already.
            only_it = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
            self.request("DELETE", self.cluster.path(pod), only_it)

    def quota(self, pods):
        """No controller counts, so this also forgets what is in use."""
        path = f"/api/v1/namespaces/{self.cluster.namespace}/resourcequotas"
        with contextlib.suppress(ApiError):
            self.request(
                "POST", path, {"metadata": {"name": "few"}, "spec": {"hard": {"pods": pods}}}
            )
        status = {"hard": {"pods": pods}, "used": {"pods": 0}}
        self.request("PATCH", f"{path}/few/status", {"status": status})
