"""The failure rules, as a table. The first rule of a group that matches gives the verdict.

`podwire.consumers.verdicts` decides which group applies to a pod. The docs' table and the list
of failure codes are generated from here, and a code never changes its meaning.
"""

import functools
import re
from dataclasses import dataclass
from enum import Enum, auto

from podwire.schemas.status import Blame
from podwire.times import MINUTE

# Raised with any change to how verdicts are reached that the table does not show.
REVISION = 2


class Group(Enum):
    POD = auto()  # The pod's own reason and message.
    DISRUPTION = auto()  # The DisruptionTarget condition.
    EXIT = auto()  # A container that has ended.
    WAIT = auto()  # A container that is waiting.
    NAMED = auto()  # Chosen by name, where a reason and a message cannot tell.


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    group: Group
    code: str
    retryable: bool
    blame: Blame
    shows: str
    hint: str
    reasons: str = ".*"
    messages: str = ""
    exit_codes: tuple[int, ...] = ()
    grace: int | None = None

    def matches(self, reason: str, message: str, exit_code: int | None) -> bool:
        return bool(
            (not self.exit_codes or exit_code in self.exit_codes)
            and re.fullmatch(self.reasons, reason, re.DOTALL)
            and re.search(self.messages, message, re.IGNORECASE | re.DOTALL)
        )


_SYSTEM: tuple[bool, Blame] = (True, "system")
_USER: tuple[bool, Blame] = (True, "user")
_PERMANENT: tuple[bool, Blame] = (False, "user")

SIGNAL_EXITS = (137, 143)
PULL_REASONS = ("ErrImagePull", "ImagePullBackOff")
CREATING_REASONS = ("ContainerCreating", "PodInitializing", "")
_PULLING = "|".join(PULL_REASONS)
_START_REASONS = "StartError|ContainerCannotRun|RunContainerError"
_RETRY = "Retry: the work was not at fault."

TABLE = (
    Rule(
        "storage-limit", Group.POD, "StorageLimitExceeded", *_PERMANENT,
        shows="`Evicted` for its own ephemeral storage or emptyDir limit",
        hint="Raise the ephemeral-storage limit or the emptyDir's sizeLimit, or write less.",
        reasons="Evicted",
        messages="exceeded its local ephemeral storage limit"
        "|Pod ephemeral local storage usage exceeds|Usage of EmptyDir volume",
    ),
    Rule(
        "pod-deadline", Group.POD, "DeadlineExceeded", *_PERMANENT,
        shows="`DeadlineExceeded`",
        hint="Raise the pod's activeDeadlineSeconds, or make the work faster.",
        reasons="DeadlineExceeded",
    ),
    Rule(
        "node-pressure", Group.POD, "NodePressure", *_SYSTEM,
        shows="any other `Evicted`",
        hint="Node {node} ran short. Retry; requests that match real use make this rarer.",
        reasons="Evicted",
    ),
    Rule(
        "node-refused", Group.POD, "RefusedByNode", *_SYSTEM,
        shows="`OutOf…`, `NodeAffinity`, `NodeShutdown`, or an admission or topology error",
        hint="Node {node} refused the pod. Retry, on another node if you can.",
        reasons="OutOf.*|NodeAffinity|UnexpectedAdmissionError|TopologyAffinityError|NodeShutdown",
    ),
    Rule(
        "node-shutdown", Group.POD, "NodeShutdown", *_SYSTEM,
        shows="`Terminated`, `Shutdown`, `Preempting` or `Preempted`",
        hint=f"Node {{node}} shut down or took the pod's room. {_RETRY}",
        reasons="Terminated|Shutdown|Preempting|Preempted",
    ),
    Rule(
        "preempted", Group.DISRUPTION, "Preempted", *_SYSTEM,
        shows="DisruptionTarget `PreemptionByScheduler`",
        hint="A pod of higher priority took its place. Retry, or raise its priority.",
        reasons="PreemptionByScheduler",
    ),
    Rule(
        "drained", Group.DISRUPTION, "Drained", *_SYSTEM,
        shows="DisruptionTarget `EvictionByEvictionAPI`",
        hint=f"It was evicted from node {{node}}, as in a drain or a scale-down. {_RETRY}",
        reasons="EvictionByEvictionAPI",
    ),
    Rule(
        "tainted", Group.DISRUPTION, "NodeTainted", *_SYSTEM,
        shows="DisruptionTarget `DeletionByTaintManager`",
        hint=f"Node {{node}} got a taint that the pod does not tolerate. {_RETRY}",
        reasons="DeletionByTaintManager",
    ),
    Rule(
        "node-gone", Group.DISRUPTION, "NodeGone", *_SYSTEM,
        shows="DisruptionTarget `DeletionByPodGC`",
        hint=f"Node {{node}} left the cluster. {_RETRY}",
        reasons="DeletionByPodGC",
    ),
    Rule(
        "disrupted", Group.DISRUPTION, "Disrupted", *_SYSTEM,
        shows="DisruptionTarget for any other reason",
        hint=f"The cluster stopped the pod. {_RETRY}",
    ),
    Rule(
        "out-of-memory", Group.EXIT, "OOMKilled", *_USER,
        shows="`OOMKilled`, even with exit code 0",
        hint="Container {container} ran out of memory (limit: {memory}). "
        "Raise the limit, or use less.",
        reasons="OOMKilled",
    ),
    Rule(
        "out-of-memory-at-start", Group.EXIT, "OOMKilled", *_USER,
        shows="a start error that says the process was OOM-killed",
        hint="Container {container} has too little memory to start (limit: {memory}). Raise it.",
        reasons=_START_REASONS,
        messages="OOM-killed",
    ),
    Rule(
        "bad-command", Group.EXIT, "BadCommand", *_PERMANENT,
        shows="a start error for a missing or forbidden executable",
        hint="Check that the command of container {container} is an executable in {image}.",
        reasons=_START_REASONS,
        messages=r"executable file.{0,300}not found|exec format error"
        r"|(\bexec\b|start(ing)? container process(?!.{0,200}mount))"
        r".{0,500}(no such file|permission denied|is a directory)",
    ),
    Rule(
        "start-error", Group.EXIT, "StartError", *_SYSTEM,
        shows="any other `StartError`, `ContainerCannotRun` or `RunContainerError`, "
        "or a start time in 1970",
        hint="The runtime on node {node} could not start container {container}. Retry.",
        reasons=_START_REASONS,
    ),
    Rule(
        "container-lost", Group.EXIT, "ContainerLost", *_SYSTEM,
        shows="`ContainerStatusUnknown`, `Unknown` as after a reboot, or no exit code",
        hint=f"The kubelet on node {{node}} lost track of container {{container}}. {_RETRY}",
        reasons="ContainerStatusUnknown|Unknown",
    ),
    Rule(
        "killed", Group.EXIT, "Killed", *_USER,
        shows="exit code 137 or 143, and no other sign",
        hint="A signal ended container {container}. Look for a failed liveness probe, or for a "
        "child process that ran out of memory (limit: {memory}).",
        exit_codes=SIGNAL_EXITS,
    ),
    Rule(
        "exit-code", Group.EXIT, "NonZeroExit", *_PERMANENT,
        shows="any other non-zero exit code, of an init container too",
        hint="Read the logs: kubectl logs -n {namespace} {pod} -c {container}",
    ),
    Rule(
        "retryable-exit-code", Group.NAMED, "NonZeroExit", *_USER,
        shows="an exit code in `rules.retryable_exit_codes`",
        hint="The settings mark this exit code as worth a retry.",
    ),
    Rule(
        "bad-image-name", Group.WAIT, "InvalidImage", *_PERMANENT,
        shows="`InvalidImageName` or `ErrImageNeverPull`",
        hint="Fix the image reference {image}, or its pull policy.",
        reasons="InvalidImageName|ErrImageNeverPull",
        grace=0,
    ),
    # Before image-missing, since a token server's 502 also reads "failed to authorize".
    Rule(
        "registry-busy", Group.WAIT, "RegistryUnavailable", *_SYSTEM,
        shows="a pull that hits a rate limit, a 5xx or a network error",
        hint="The registry of {image} is busy or down. Retry later, or use a mirror.",
        reasons=_PULLING,
        messages=r"Too Many Requests|toomanyrequests|pull QPS exceeded|rate limit"
        r"|(status|code|:)\s\(?5\d\d\b|Internal Server Error|Bad Gateway|Service Unavailable"
        r"|dial tcp|time-?out|timed out|deadline exceeded|connection (refused|reset)"
        r"|no such host|\bEOF\b|TLS handshake|network is unreachable|server misbehaving",
        grace=15 * MINUTE,
    ),
    Rule(
        "image-missing", Group.WAIT, "ImageNotFound", *_PERMANENT,
        shows="a pull of an image that is not found, or is refused",
        hint="Check that {image} exists, and that the pod's pull secret may read it.",
        reasons=_PULLING,
        messages=r"not found|manifest unknown|name unknown|does not exist|\bdenied\b|Unauthorized"
        r"|Forbidden|authorization failed|authentication required|no basic auth credentials",
        grace=3 * MINUTE,
    ),
    Rule(
        "image-pull", Group.WAIT, "RegistryUnavailable", *_SYSTEM,
        shows="a pull that fails with no known cause; `RegistryUnavailable`, `ImageInspectError`",
        hint="Node {node} cannot pull {image}. Check the registry, then retry.",
        reasons=f"{_PULLING}|RegistryUnavailable|ImageInspectError",
        grace=15 * MINUTE,
    ),
    Rule(
        "config-unavailable", Group.WAIT, "ConfigUnavailable", *_SYSTEM,
        shows="`CreateContainerConfigError` from a cache, a subPath or a timeout",
        hint="The kubelet on node {node} cannot prepare container {container}. Retry.",
        reasons="CreateContainerConfigError",
        messages="failed to sync .{0,50}cache|subPath|context deadline exceeded",
        grace=3 * MINUTE,
    ),
    Rule(
        "bad-config", Group.WAIT, "BadConfig", *_PERMANENT,
        shows="any other `CreateContainerConfigError`",
        hint="Create the Secret, ConfigMap or key that container {container} names, "
        "or fix its spec.",
        reasons="CreateContainerConfigError",
        grace=3 * MINUTE,
    ),
    Rule(
        "no-command", Group.WAIT, "BadCommand", *_PERMANENT,
        shows="`CreateContainerError` with no command specified",
        hint="Give container {container} a command: {image} has no entrypoint.",
        reasons="CreateContainerError",
        messages="no command specified",
        grace=3 * MINUTE,
    ),
    Rule(
        "runtime-error", Group.WAIT, "RuntimeError", *_SYSTEM,
        shows="any other `CreateContainerError`",
        hint="The runtime on node {node} cannot create container {container}. Retry elsewhere.",
        reasons="CreateContainerError",
        grace=3 * MINUTE,
    ),
    Rule(
        "volume-missing", Group.WAIT, "VolumeNotFound", *_PERMANENT,
        shows="`ContainerCreating`, and a `FailedMount` Event that says not found",
        hint="Create the Secret, ConfigMap or claim that the pod's volume names.",
        reasons="FailedMount",
        messages="not found(?! in the list of registered CSI drivers)",
        grace=3 * MINUTE,
    ),
    Rule(
        "slow-start", Group.WAIT, "StartTimeout", *_SYSTEM,
        shows="`ContainerCreating` otherwise",
        hint="A volume, the network or a pull holds up the pod on node {node}: "
        "kubectl describe pod -n {namespace} {pod}",
        reasons="|".join(("FailedMount", *CREATING_REASONS)),
        grace=30 * MINUTE,
    ),
    Rule(
        "unknown-wait", Group.WAIT, "UnknownWait", *_SYSTEM,
        shows="any other waiting reason",
        hint="See what container {container} waits for: kubectl describe pod -n {namespace} {pod}",
        grace=5 * MINUTE,
    ),
    Rule(
        "crash-loop", Group.NAMED, "CrashLoop", *_PERMANENT,
        shows="3 restarts, and not running for a minute since; the last exit's rule applies "
        "instead if it is not `exit-code`",
        hint="Read the logs: kubectl logs -n {namespace} {pod} -c {container} --previous",
        grace=0,
    ),
    Rule(
        "kubelet-silent", Group.NAMED, "KubeletSilent", *_SYSTEM,
        shows="bound to a node, and no container statuses",
        hint="Check the kubelet on node {node}, and retry elsewhere.",
        grace=10 * MINUTE,
    ),
    Rule(
        "node-unreachable", Group.NAMED, "NodeUnreachable", *_SYSTEM,
        shows="reason `NodeLost`, or phase `Unknown`",
        hint="Check node {node}. The work may still be running there.",
        grace=5 * MINUTE,
    ),
    Rule(
        "unschedulable", Group.NAMED, "Unschedulable", *_SYSTEM,
        shows="`PodScheduled` is false, and the pod is not gated",
        hint="No node fits. Add capacity, or relax the pod's requests, selectors or tolerations.",
        grace=15 * MINUTE,
    ),
    Rule(
        "deleted", Group.NAMED, "PodDeleted", *_SYSTEM,
        shows="deleted before it finished",
        hint="Someone or something deleted the pod; the audit log says who. Retry.",
    ),
    Rule(
        "vanished", Group.NAMED, "Vanished", *_SYSTEM,
        shows="gone after a gap, or left the label selector",
        hint="Its outcome was not seen. Check what it produced before you retry.",
    ),
    Rule(
        "pod-failed", Group.NAMED, "PodFailed", *_SYSTEM,
        shows="phase `Failed` and no other rule, or a signal with a pod reason not listed here",
        hint="The cause is not in a container. Look at the Events of node {node}, and retry.",
    ),
    Rule(
        "owner-deadline", Group.NAMED, "DeadlineExceeded", *_PERMANENT,
        shows="stopped by its owner's deadline",
        hint="Raise the run's deadline or timeout, or make the work faster.",
    ),
    Rule(
        "owner-failed", Group.NAMED, "OwnerFailed", *_PERMANENT,
        shows="a run whose owner says that it failed, though no pod did",
        hint="The cause is in the engine, not in a pod: read the owner's message.",
    ),
    Rule(
        "stage-missing", Group.NAMED, "StageMissing", *_SYSTEM,
        shows="a quiet run in which a declared stage, or part of an array, never had a pod",
        hint="Check whatever creates this run's pods.",
    ),
)  # fmt: skip

BY_NAME = {rule.name: rule for rule in TABLE}
CODES = sorted({rule.code for rule in TABLE})
_BY_GROUP = {group: [rule for rule in TABLE if rule.group is group] for group in Group}


# Most pods give the same few reasons, and trying each rule's patterns is slow.
@functools.lru_cache(maxsize=256)
def first_match(
    group: Group, reason: str, message: str, exit_code: int | None = None
) -> Rule | None:
    for rule in _BY_GROUP[group]:
        if rule.matches(reason, message, exit_code):
            return rule
    return None
