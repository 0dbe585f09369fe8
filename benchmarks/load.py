"""Takes pods of real size through a kubelet's sequence of updates, on a real API server."""

import copy
import gzip
import json
from concurrent.futures import ThreadPoolExecutor

from podwire.kube import resources
from podwire.kube.api import Api
from podwire.replay import recording

_WRITERS = 8
_PATCH = {"Content-Type": "application/merge-patch+json"}


class Load:
    """Each pod is a copy of one in the bundled recording, with that pod's own statuses."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        with gzip.open(recording.locate(recording.DEMO)) as file:
            objects = [json.loads(line)["object"] for line in file]
        life = [o for o in objects if o["kind"] == "Pod" and o["metadata"]["name"] == "oom"]
        self._pod = life[-1]
        self._statuses = [pod["status"] for pod in life if "containerStatuses" in pod["status"]]

    def run(self, pods: int) -> None:
        with ThreadPoolExecutor(_WRITERS) as pool:
            list(pool.map(self.one_life, (f"pod-{number}" for number in range(pods))))

    def one_life(self, name: str) -> None:
        pod = copy.deepcopy(self._pod)
        labels = pod["metadata"]["labels"] | {"podwire.dev/run": name}
        annotations = pod["metadata"]["annotations"]
        pod["metadata"] = {"name": name, "labels": labels, "annotations": annotations}
        # Workflow engines add about this much, which the recording's small pods lack.
        env = [{"name": f"ENGINE_SETTING_{n}", "value": f"value-{n}-of-{name}"} for n in range(3)]
        pod["spec"]["containers"][0]["env"] = env
        self._api.request("POST", resources.PODS.path(self._namespace), body=pod)
        path = resources.PODS.path(self._namespace, name)
        for status in self._statuses:
            self._api.request("PATCH", f"{path}/status", body={"status": status}, headers=_PATCH)
        self._api.request("DELETE", path)
