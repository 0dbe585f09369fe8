"""What the harness did, written down without any of podwire's code. Times are the harness's."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

PODS, JOBS, WORKFLOW_RUNS, POD_RUNS = "pods", "jobs", "workflowruns", "podruns"
WORKLOADS, EVENTS, CRON_JOBS = "workloads", "events", "cronjobs"


@dataclass(slots=True)
class Change:
    """One write. It took effect between `sent` and `acked`. A deletion has no `version`."""

    sent: float
    acked: float
    version: str = ""
    is_noise: bool = False  # It decides nothing, so the log may leave it out.


class Cause(NamedTuple):
    """Why a pod or a run failed. A field that is None is not judged."""

    code: str | None = None
    retryable: bool | None = None
    pod: str | None = None
    exit_code: int | None = None
    mentions: str | None = None

    def __str__(self):
        given = {name: value for name, value in self._asdict().items() if value is not None}
        return " ".join(f"{name}={value}" for name, value in given.items())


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
    cause: Cause | None = None
    exited: bool | None = False  # None if it exits as its owner tears it down.
    # For such a pod: the change that holds that exit, and whether the owner was slow to say why.
    ends_by: int = 0
    owner_was_late: bool = False
    shows_exit: range = range(0)  # If it was restarted, the changes that show its last failure.
    # When it qualifies for cleanup, how long cleanup must then wait, and whether it has to act.
    deletable: tuple[float, float] = (math.inf, math.inf)
    grace: float = 0
    left_to_cleanup: bool = False

    @property
    def last_telling_step(self):
        """No later change can alter its ending."""
        return max(self.ends_at, self.ends_by) if self.phase else math.inf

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
    cause: Cause | None = None
    pods: list[Pod] = field(default_factory=list)


@dataclass(slots=True)
class Run:
    """With owners, it ends once for each of them. Otherwise it ends as `phase`, by its stages."""

    key: str
    phase: str = ""
    pods: list[Pod] = field(default_factory=list)
    owners: list[Owner] = field(default_factory=list)
    touched_at: float = 0  # When its story last took a step, which may have been any write.
    rewound: bool = False  # A restore of etcd undid some of it.
    # Whether podwire may be writing to its objects, and what its story saw go wrong.
    active: bool = False
    admissions: int = 0
    problems: set[tuple[str, str]] = field(default_factory=set)

    @property
    def changed_at(self):
        changes = [change for pod in self.pods for change in pod.history]
        for owner in self.owners:
            changes += filter(None, (owner.created, owner.verdict, owner.deleted))
        return max([self.touched_at, *(change.acked for change in changes)])


@dataclass(slots=True)
class Deletion:
    """podwire's request to delete a pod, which the server granted or did not answer."""

    role: str
    name: str
    change: Change


class WriteBack(NamedTuple):
    """A stage's phase that podwire wrote into a WorkflowRun."""

    owner_uid: str
    phase: str
    change: Change


class Delivery(NamedTuple):
    """One request to the webhook endpoint. It was `accepted` if it got a whole status of 2xx."""

    id: str
    name: tuple  # The run's key, and then the record's sequence or its pod's UID.
    outcome: str | bool
    accepted: bool

    @classmethod
    def of(cls, event, *, accepted):
        data = event["data"]
        name, outcome = ("sequence", "phase") if "sequence" in data else ("pod_uid", "succeeded")
        return cls(event["id"], (event["subject"], data[name]), data[outcome], accepted)


class Outage(NamedTuple):
    """One kind answered 500. Other kinds' runs decided before `due_by` had to end before `end`."""

    resource: str
    start: float
    due_by: float
    end: float


class Silence(NamedTuple):
    """The proxy kept a watch's changes back, and gave no sign of it."""

    resource: str
    start: float
    end: float


@dataclass(slots=True)
class Skew:
    start: float
    end: float


@dataclass(slots=True)
class Ledger:
    runs: list[Run] = field(default_factory=list)
    by_name: dict[str, Pod] = field(default_factory=dict)
    deletions: list[Deletion] = field(default_factory=list)
    write_backs: list[WriteBack] = field(default_factory=list)
    deliveries: list[Delivery] = field(default_factory=list)
    outages: list[Outage] = field(default_factory=list)
    silences: list[Silence] = field(default_factory=list)
    faults: list[tuple[float, str]] = field(default_factory=list)  # For the reader of a report.
    skews: list[Skew] = field(default_factory=list)
    # For each resource, how often a watcher was told that its history was lost.
    losses: dict[str, int] = field(default_factory=dict)
    pod_changes: int = 0
    # The UIDs of the pods that were there at the end.
    survivors: set[str] = field(default_factory=set)

    def owners(self):
        return [(run, owner) for run in self.runs for owner in run.owners]

    def time_of(self, version):
        """When the last change of a pod up to this resourceVersion was sent."""
        changes = (change for pod in list(self.by_name.values()) for change in pod.changes)
        sent = (one.sent for one in changes if one.version and int(one.version) <= int(version))
        return max(sent, default=math.inf)

    def was_withheld(self, resource, change):
        silences = (one for one in self.silences if one.resource == resource)
        return any(one.start <= change.acked and change.sent <= one.end for one in silences)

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
        # Twice: a watcher that takes over before every kind is listed may list them all again.
        for resource in 2 * (PODS, JOBS, WORKFLOW_RUNS, POD_RUNS, WORKLOADS, CRON_JOBS):
            self.note_loss(resource)
        return undone
