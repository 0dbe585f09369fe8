"""A PodRun: podwire's own owner object, as a user writes it."""

from typing import Any, Literal

import msgspec

from podwire.schemas.podrun_status import Status

API_VERSION = "podwire.dev/v1alpha1"
KIND = "PodRun"
PLURAL = "podruns"

FINALIZER = "podwire.dev/launcher"
# On every pod, Service and Ingress of a run.
UID_LABEL = "podwire.dev/podrun-uid"
# On a pod until its outcome is recorded, so that the launcher lists only those.
HELD_LABEL = "podwire.dev/held"
NAME_ANNOTATION = "podwire.dev/podrun"
# Only on a pod in another namespace, or another cluster, than its PodRun.
NAMESPACE_ANNOTATION = "podwire.dev/podrun-namespace"
CLUSTER_ANNOTATION = "podwire.dev/podrun-cluster"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"


class _Part(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    pass


class Array(_Part, kw_only=True):
    size: int | None = None
    indexes: list[int] | None = None
    parallelism: int = 0
    min_successes: int | None = None
    min_success_ratio: float | None = None


class RetryPolicy(_Part, kw_only=True):
    backoff_seconds: int = 10
    max_backoff_seconds: int = 600
    max_system_failures: int = 5
    memory_factor: float | None = None
    avoid_failed_nodes: bool = False


class Stage(_Part, kw_only=True):
    name: str
    template: dict[str, Any]
    array: Array | None = None
    max_attempts: int = 1
    optional: bool = False
    retry: RetryPolicy = msgspec.field(default_factory=RetryPolicy)
    on_stuck: Literal["Fail", "Wait"] = "Fail"


class Identity(_Part, kw_only=True):
    user: str
    groups: list[str] = []


class Abort(_Part, kw_only=True):
    patch: dict[str, Any]
    delete_on_error: bool = True


class Spec(_Part, kw_only=True):
    stages: list[Stage]
    suspend: bool = False
    cancel: bool = False
    active_deadline_seconds: int | None = None
    ttl_seconds_after_finished: int | None = None
    delete_pods: bool | None = None
    abort: Abort | None = None
    create_as: Identity | None = None


class Metadata(_Part, kw_only=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: list[str] = []
    owner_references: list[dict[str, Any]] = []


class PodRun(_Part, kw_only=True):
    metadata: Metadata
    spec: Spec
    status: Status = msgspec.field(default_factory=Status)
