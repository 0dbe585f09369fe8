"""One namespace of the test API server. No kubelet runs there, so tests play its part."""

import contextlib

from podwire import times
from tests import builders, waiting
from tests.servers import ApiError

_PLURALS = {"Pod": "pods", "Job": "jobs", "Event": "events", "WorkflowRun": "workflowruns"}
_SERVER_SET = ("uid", "resourceVersion", "creationTimestamp", "namespace")
_WORKFLOW_RUNS = {
    "metadata": {"name": "workflowruns.cyclone.dev"},
    "spec": {
        "group": "cyclone.dev",
        "scope": "Namespaced",
        "names": {"kind": "WorkflowRun", "plural": "workflowruns"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


def now():
    """The present, in the seconds that the builders take."""
    return (times.now() - builders.START) / 1000


class Cluster:
    def __init__(self, server, namespace):
        self.server, self.namespace = server, namespace
        self.flags = ["--kubeconfig", str(server.kubeconfig), "-n", namespace]

    def path(self, item, *, named=True):
        root = "apis" if "/" in item["apiVersion"] else "api"
        collection = f"/{root}/{item['apiVersion']}/namespaces/{self.namespace}"
        name = f"/{item['metadata']['name']}" if named else ""
        return f"{collection}/{_PLURALS[item['kind']]}{name}"

    def create(self, item):
        metadata = {k: v for k, v in item["metadata"].items() if k not in _SERVER_SET}
        body = {**item, "metadata": metadata}
        return self.server.request("POST", self.path(item, named=False), body)

    def get(self, item):
        try:
            return self.server.request("GET", self.path(item))
        except ApiError as error:
            assert error.status == 404
            return None

    def patch(self, item, body, subresource=""):
        return self.server.request("PATCH", self.path(item) + subresource, body)

    def delete(self, item, grace=0):
        return self.server.request("DELETE", self.path(item), {"gracePeriodSeconds": grace})

    def is_deleted(self, pod):
        live = self.get(pod)
        return live is None or "deletionTimestamp" in live["metadata"]

    def start_pod(self, name, *, containers=("main",), **fields):
        """A running pod; by default, the only stage of a run of its own name."""
        fields.setdefault("labels", {"podwire.dev/run": name, "podwire.dev/stage": "work"})
        fields.setdefault("annotations", {"podwire.dev/stages": "work"})
        states = dict.fromkeys(containers, builders.running(now()))
        pod = self.create(builders.pod(name, containers=states, **fields))
        return self.set_status(pod, "Running", states)

    def set_status(self, pod, phase, containers, **more):
        statuses = builders.container_statuses(containers)
        status = {"phase": phase, "containerStatuses": statuses, **more}
        return self.patch(pod, {"status": status}, "/status")

    def finish(self, pod, code=0, reason=None, *, container="main", message=""):
        """One container exits. The pod runs on if it has others."""
        names = [spec["name"] for spec in pod["spec"]["containers"]]
        states = dict.fromkeys(names, builders.running(now()))
        states[container] = builders.exited(code, reason, since=now(), at=now(), message=message)
        phase = "Running" if len(names) > 1 else "Failed" if code else "Succeeded"
        return self.set_status(pod, phase, states)

    def warn(self, pod, reason, message):
        event = builders.warning(pod, reason, message, now())
        event["metadata"] = {"generateName": "event-"}
        event["involvedObject"] |= {"namespace": self.namespace, "name": pod["metadata"]["name"]}
        return self.create(event)

    def create_job(self, name, **spec):
        pod_spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "work"}]}
        return self.create(builders.job(name, spec={"template": {"spec": pod_spec}, **spec}))

    def start_job_pod(self, name, job, **fields):
        labels = {"batch.kubernetes.io/job-name": job["metadata"]["name"]}
        return self.start_pod(name, labels=labels, annotations={}, owner=job, **fields)

    def complete_job(self, job):
        at = now()
        conditions = [
            builders.condition(kind, at=at) for kind in ("SuccessCriteriaMet", "Complete")
        ]
        stamps = dict.fromkeys(("startTime", "completionTime"), builders.stamp(at))
        return self.patch(job, {"status": {"conditions": conditions, **stamps}}, "/status")

    def install_workflow_runs(self):
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        with contextlib.suppress(ApiError):  # An earlier test has installed it.
            self.server.request("POST", path, _WORKFLOW_RUNS)

        def is_served():
            with contextlib.suppress(ApiError):
                return self.server.request("GET", "/apis/cyclone.dev/v1alpha1/workflowruns")

        waiting.until(is_served)

    def create_workflow_run(self, name, status=None):
        status = status or {"overall": {"phase": "Running"}}
        return self.create(
            builders.resource("cyclone.dev/v1alpha1", "WorkflowRun", name, status=status)
        )

    def start_cyclone_pod(self, name, run, stage="build", *, meta_namespace=None):
        labels = {"pod.kubernetes.io/created-by": "cyclone", "pod.kubernetes.io/kind": "workload"}
        annotations = {
            "workflowrun.cyclone.dev/name": run,
            "stage.cyclone.dev/name": stage,
            "cyclone.dev/meta-namespace": meta_namespace or self.namespace,
        }
        containers = ("main", "csc-co")
        return self.start_pod(name, labels=labels, annotations=annotations, containers=containers)

    def limited_kubeconfig(self, path, *rules):
        """For a user with only these rights here. Each rule is a group, resources and verbs."""
        rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{self.namespace}"
        granted = [
            {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
            for group, resources, verbs in rules
        ]
        self.server.request(
            "POST", f"{rbac}/roles", {"metadata": {"name": "few"}, "rules": granted}
        )
        binding = {
            "metadata": {"name": "few"},
            "roleRef": {"kind": "Role", "name": "few"},
            "subjects": [{"kind": "User", "name": "limited"}],
        }
        self.server.request("POST", f"{rbac}/rolebindings", binding)
        return self.server.write_kubeconfig(path, {"token": self.server.limited_token})
