"""What the harness did, written down without any of podwire's code. Times are the harness's."""

import math
from dataclasses import dataclass, field

PODS, JOBS, WORKFLOW_RUNS, POD_RUNS = "pods", "jobs", "workflowruns", "podruns"


@dataclass(slots=True)
class Change:
    """One write. It took effect between `sent` and `acked`. A deletion has no `version`."""

    sent: float
    acked: float
    version: str = ""


@dataclass(slots=True)
class Pod:
    uid: str
    name: str
    key: str
    changes: list[Change] = field(default_factory=list)
    deleted: Change | None = None
    # How it must end, and which change says so. The deletion counts as the last change.
    phase: str = ""
    ends_at: int = 0
    exited: bool = False
    # When it qualifies for cleanup, how long cleanup must then wait, and whether it has to act.
    deletable: tuple[float, float] = (math.inf, math.inf)
    grace: float = 0
    left_to_cleanup: bool = False

    @property
    def history(self):
        return [*self.changes, self.deleted] if self.deleted else self.changes


@dataclass(slots=True)
class Owner:
    resource: str
    name: str
    uid: str
    created: Change
    phase: str = ""
    verdict: Change | None = None
    deleted: Change | None = None


@dataclass(slots=True)
class Run:
    """With owners, it ends once for each of them. Otherwise it ends as `phase`, by its stages."""

    key: str
    phase: str = ""
    pods: list[Pod] = field(default_factory=list)
    owners: list[Owner] = field(default_factory=list)
    rewound: bool = False  # A restore of etcd undid some of it.
    # For a PodRun: whether the launcher may be changing it, and what its kubelet saw go wrong.
    active: bool = False
    problems: set[tuple[str, str]] = field(default_factory=set)

    @property
    def changed_at(self):
        changes = [change for pod in self.pods for change in pod.history]
        for owner in self.owners:
            changes += filter(None, (owner.created, owner.verdict, owner.deleted))
        return max((change.acked for change in changes), default=0)


@dataclass(slots=True)
class Deletion:
    """podwire's request to delete a pod, which the server granted or did not answer."""

    role: str
    name: str
    change: Change


@dataclass(slots=True)
class Skew:
    start: float
    end: float


@dataclass(slots=True)
class Ledger:
    runs: list[Run] = field(default_factory=list)
    by_name: dict[str, Pod] = field(default_factory=dict)
    deletions: list[Deletion] = field(default_factory=list)
    skews: list[Skew] = field(default_factory=list)
    # For each resource, how often a watcher was told that its history was lost.
    losses: dict[str, int] = field(default_factory=dict)
    pod_changes: int = 0
    # The UIDs of the pods that were there at the end.
    survivors: set[str] = field(default_factory=set)

    def note_loss(self, resource):
        self.losses[resource] = self.losses.get(resource, 0) + 1

    def note_deletion(self, deletion):
        self.deletions.append(deletion)
        if pod := self.by_name.get(deletion.name):
            sent = pod.deleted.sent if pod.deleted else deletion.change.sent
            self.pod_changes += not pod.deleted
            pod.deleted = Change(sent, deletion.change.acked)

    def rewind(self, began, saved, restored):
        """etcd went back to a snapshot taken from `began` to `saved`. Returns the runs undone."""
        undone = [run for run in self.runs if run.active or run.changed_at >= began]
        for run in undone:
            run.rewound = True
            for pod in run.pods:
                start, end = pod.deletable
                pod.left_to_cleanup = False
                if saved < start < math.inf:
                    pod.deletable = (start, min(end, restored))
                elif end >= began:
                    pod.deletable = (start, math.inf)
        for resource in (PODS, JOBS, WORKFLOW_RUNS, POD_RUNS):
            self.note_loss(resource)
        return undone
