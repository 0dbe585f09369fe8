"""Keeps a PodRun from lending its author the launcher's rights.

Only the API server knows who wrote a PodRun, so an admission policy asks it whether that author
could create the pods. The launcher starts only runs that were admitted under that policy.
"""

import json
from typing import Any

import msgspec
import orjson

from podwire.kube import resources
from podwire.kube.api import Api
from podwire.schemas import podrun
from podwire.settings.model import Settings

NAME = "podruns.podwire.dev"

_API_VERSION = "admissionregistration.k8s.io/v1"
POLICIES = resources.Resource(_API_VERSION, "validatingadmissionpolicies")
BINDINGS = resources.Resource(_API_VERSION, "validatingadmissionpolicybindings")
_INSTALL = (
    "run `podwire crd | kubectl apply -f -` with the launcher's settings, and submit it again"
)
# Changing these only stops or resumes what the author had the right to start.
_FREE_FIELDS = ("suspend", "cancel", "activeDeadlineSeconds", "ttlSecondsAfterFinished")


def manifests(settings: Settings) -> list[dict[str, Any]]:
    """The policy and its binding."""
    rule = {
        "apiGroups": ["podwire.dev"],
        "apiVersions": ["*"],
        "operations": ["CREATE", "UPDATE"],
        "resources": [podrun.PLURAL],
    }
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "changes-its-pods", "expression": _changes_its_pods()}],
        "variables": [{"name": "namespace", "expression": _pod_namespace(settings)}],
        "validations": _validations(),
    }
    binding = {"policyName": NAME, "validationActions": ["Deny"]}
    return [
        {"apiVersion": _API_VERSION, "kind": kind, "metadata": {"name": NAME}, "spec": spec}
        for kind, spec in (
            ("ValidatingAdmissionPolicy", policy),
            ("ValidatingAdmissionPolicyBinding", binding),
        )
    ]


def doubt(api: Api, run: podrun.PodRun, settings: Settings) -> str:
    """Why its author may not have been checked, or nothing."""
    if settings.launcher.trust_authors:
        return ""
    found = [api.get(resource, "", NAME) for resource in (POLICIES, BINDINGS)]
    policy, binding = (orjson.loads(item) if item else None for item in found)
    if not policy or not binding or "Deny" not in binding["spec"]["validationActions"]:
        return f"no admission policy checks that a PodRun's author may create pods: {_INSTALL}"
    checked = {variable["expression"] for variable in policy["spec"].get("variables", ())}
    if _pod_namespace(settings) not in checked:
        return f"the admission policy checks another namespace than the pods': {_INSTALL}"
    installed = max(item["metadata"]["creationTimestamp"] for item in (policy, binding))
    if (run.metadata.creation_timestamp or "") < installed:
        return "it is older than the admission policy that checks its author: submit it again"
    return ""


def _pod_namespace(settings: Settings) -> str:
    """As a CEL expression. No namespace's name holds a star."""
    parts = settings.launcher.pods.namespace_for("*").split("*")
    return " + request.namespace + ".join(map(json.dumps, parts))


def _changes_its_pods() -> str:
    fields = [field.encode_name for field in msgspec.structs.fields(podrun.Spec)]
    paths = [f"spec.?{field}" for field in fields if field not in _FREE_FIELDS]
    paths += ["metadata.?labels", "metadata.?annotations"]
    return " || ".join(["oldObject == null", *(f"object.{p} != oldObject.{p}" for p in paths)])


def _validations() -> list[dict[str, str]]:
    def may(group: str, plural: str, verb: str = "create") -> str:
        check = f"authorizer.group('{group}').resource('{plural}').namespace(variables.namespace)"
        # With createAs, the API server judges each request by that identity's rights.
        return f"has(object.spec.createAs) || {check}.check('{verb}').allowed()"

    def lacks(field: str) -> str:
        return f"object.spec.stages.all(s, !has(s.{field}) || size(s.{field}) == 0)"

    def refusal(what: str) -> str:
        return f"'this PodRun needs the right to {what} in namespace ' + variables.namespace"

    identity = "object.spec.createAs"
    account = f"{identity}.user.split(':')"
    impersonates = "authorizer.group('').resource('{}'){}.name({}).check('impersonate').allowed()"
    may_be_user = (
        f"{identity}.user == request.userInfo.username || "
        f"({identity}.user.startsWith('system:serviceaccount:') && size({account}) == 4 ? "
        + impersonates.format("serviceaccounts", f".namespace({account}[2])", f"{account}[3]")
        + " : "
        + impersonates.format("users", "", f"{identity}.user")
        + ")"
    )
    may_be_groups = (
        f"!has({identity}.groups) || {identity}.groups.all(g, g in request.userInfo.groups || "
        + impersonates.format("groups", "", "g")
        + ")"
    )
    needs = (
        (may("", "pods"), refusal("create pods")),
        (f"!has(object.spec.abort) || {may('', 'pods', 'patch')}", refusal("patch pods")),
        (
            f"({lacks('services')} && {lacks('ingresses')}) || {may('', 'services')}",
            refusal("create services"),
        ),
        (
            f"{lacks('ingresses')} || {may('networking.k8s.io', 'ingresses')}",
            refusal("create ingresses"),
        ),
        (
            f"!has({identity}) || (({may_be_user}) && ({may_be_groups}))",
            "'spec.createAs needs the right to impersonate that user and those groups'",
        ),
    )
    return [
        {"expression": expression, "messageExpression": message, "reason": "Forbidden"}
        for expression, message in needs
    ]
