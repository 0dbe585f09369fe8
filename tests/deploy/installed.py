"""A release on the test API server. No kubelet runs there, so tests start its pods' commands."""

import contextlib

from tests import waiting
from tests.deploy.chart import CHART, helm
from tests.servers import ApiError


class Installed:
    """In a new namespace that enforces the restricted Pod Security level."""

    def __init__(self, server, directory):
        self._server, self._directory = server, directory
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        body = {"metadata": {"generateName": "home-", "labels": labels}}
        self.home = server.request("POST", "/api/v1/namespaces", body)["metadata"]["name"]
        self._where = ["--kubeconfig", server.kubeconfig, "--namespace", self.home]

    def install(self, values):
        helm("upgrade", "--install", "podwire", CHART, *self._where, values=values)

    def uninstall(self):
        helm("uninstall", "podwire", *self._where)

    def kubeconfig(self, role):
        """That of the role's account, once the server's authorizer knows all its bindings."""
        account = f"podwire-{role}"
        waiting.until(lambda: all(self._may(account, *right) for right in self._samples(account)))
        path = f"/api/v1/namespaces/{self.home}/serviceaccounts/{account}/token"
        token = self._server.request("POST", path, {"spec": {}})["status"]["token"]
        return self._server.write_kubeconfig(self._directory / account, {"token": token})

    def get(self, root, plural, name=""):
        with contextlib.suppress(ApiError):
            return self._server.request("GET", f"/{root}/namespaces/{self.home}/{plural}/{name}")
        return None

    def dry_run(self, template):
        path = f"/api/v1/namespaces/{self.home}/pods?dryRun=All&fieldValidation=Strict"
        self._server.request("POST", path, template | {"metadata": {"name": "trial"}})

    def _samples(self, account):
        """The first rule of each of its roles, with the namespace."""
        for plural in ("roles", "clusterroles"):
            path = f"/apis/rbac.authorization.k8s.io/v1/{plural}"
            for role in self._server.request("GET", path)["items"]:
                if role["metadata"]["name"] == f"{self.home}:{account}":
                    yield role["metadata"].get("namespace", ""), role["rules"][0]

    def _may(self, account, namespace, rule):
        attributes = {
            "namespace": namespace,
            "group": rule["apiGroups"][0],
            "resource": rule["resources"][0],
            "name": rule.get("resourceNames", [""])[0],
            "verb": rule["verbs"][0],
        }
        user = f"system:serviceaccount:{self.home}:{account}"
        review = {"spec": {"user": user, "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self._server.request("POST", path, review)["status"]["allowed"]
