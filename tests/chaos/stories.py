"""What happens to one run. Each story is a generator, which yields the seconds to wait.

The stories play the engines and the kubelet, and write into the ledger what must come of it.
"""

import contextlib
import math
import time

from tests import builders, cluster
from tests.chaos import ledger, podruns
from tests.chaos.client import NAMESPACE, Gone, path
from tests.chaos.ledger import JOBS, PODS, WORKFLOW_RUNS, Change

ORPHAN_GRACE = 4
_TEMPLATE = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "work"}]}}


class Story:
    def __init__(self, name, chance, client, book, lookout=None):
        self.name, self.chance, self.client, self._book = name, chance, client, book
        self.lookout, self._containers = lookout, {}
        self.run = ledger.Run("")
        book.runs.append(self.run)

    def staged(self):
        """Declared stages, one after another, until one fails or is killed."""
        stages = "abc"[: self.chance.randint(1, 3)]
        for stage in stages:
            pod = yield from self._start(**self._own_marks(stage, stages))
            fate = self.chance.choice([0] * 7 + [1, 137, None])
            if fate is None:
                self._kill(pod, "Failed")
            else:
                self._exit(pod, fate)
            self.run.phase = pod.phase
            if pod.phase == "Failed":
                break
        yield from self._tidy()

    def lingering(self):
        """A helper keeps the finished pod running."""
        pod = yield from self._start(
            containers=("main", "istio-proxy"), **self._own_marks("a", "a")
        )
        pod.deletable, pod.left_to_cleanup = (time.time(), math.inf), True
        self._exit(pod, 0)
        self.run.phase = "Succeeded"

    def owned(self):
        """Pods under a Job or a WorkflowRun, whose name may then be used again."""
        resource = self.chance.choice([JOBS, WORKFLOW_RUNS])
        for _ in range(self.chance.choice([1, 1, 2])):
            owner = self._create_owner(resource)
            codes = self.chance.choice([[0], [0], [1, 0], [1, 1]])
            for code in codes:
                pod = yield from self._start(**self._marks(owner))
                yield self.chance.choice([0] * 9 + [8 * ORPHAN_GRACE])
                self._exit(pod, code)
            self._decide(owner, pod.phase)
            yield from self._tidy()

    def meshed(self):
        """A Job would count the deletion of its finished pod as a failure, so that must stay."""
        owner = self._create_owner(JOBS)
        pod = yield from self._start(containers=("main", "istio-proxy"), **self._marks(owner))
        self._exit(pod, 0)
        yield 3 * ORPHAN_GRACE
        self._decide(owner, "Succeeded")
        yield from self._tidy()

    def cancelled(self):
        owner = self._create_owner(WORKFLOW_RUNS)
        pod = yield from self._start(**self._marks(owner))
        self._decide(owner, "Cancelled")
        self._kill(pod, "Cancelled")
        yield from self._tidy()

    def orphaned(self):
        """The owner goes. Another may take its name, and that one's pod must stay."""
        resource = self.chance.choice([JOBS, WORKFLOW_RUNS])
        pod = yield from self._orphan(resource)
        self._expect(pod, "Cancelled")
        pod.left_to_cleanup = True
        if self.chance.random() < 0.5:
            yield 1.1  # Creation times are whole seconds, and Cyclone's pods give no owner's UID.
            owner = self._create_owner(resource)
            heir = yield from self._start(**self._marks(owner))
            yield 3 * ORPHAN_GRACE
            self._exit(heir, 0)
            self._decide(owner, "Succeeded")
            yield from self._tidy()

    def released(self):
        """An orphan stops naming its owner within the grace period, which a late log misses."""
        pod = yield from self._orphan(JOBS)
        yield self.chance.uniform(0, ORPHAN_GRACE / 2)
        try:
            self._write(pod, "", {"metadata": {"ownerReferences": None}})
        except Gone:  # An outage held the release up, and cleanup came first.
            self._expect(pod, "Cancelled")
            return
        pod.deletable = (pod.deletable[0], time.time())
        yield 3 * ORPHAN_GRACE
        self._exit(pod, 0)
        yield from self._tidy()

    def marker(self, resource):
        """The second owner has no pod, so only its own watch can bring it into the log."""
        yield from self._start(**self._marks(self._create_owner(resource)))
        self.name += "-alone"
        self._create_owner(resource)

    def wreckage(self):
        """What a restore of etcd has left of the run stays a while, to tempt cleanup."""
        yield 3 * ORPHAN_GRACE
        for pod in self.run.pods:
            self.client.delete(PODS, pod.name)
        for owner in self.run.owners:
            if owner.resource == ledger.POD_RUNS:
                podruns.clear_away(self.client, owner)
            self.client.delete(owner.resource, owner.name)
        self.run.active = False

    def _orphan(self, resource):
        owner = self._create_owner(resource)
        pod = yield from self._start(**self._marks(owner))
        pod.deletable, pod.grace = (time.time(), math.inf), ORPHAN_GRACE
        self._delete_owner(owner)
        return pod

    def _own_marks(self, stage, stages):
        self.run.key = f"{NAMESPACE}/podwire/{self.name}"
        labels = {"podwire.dev/run": self.name, "podwire.dev/stage": stage}
        return {"labels": labels, "annotations": {"podwire.dev/stages": ",".join(stages)}}

    def _marks(self, owner):
        if owner.resource == JOBS:
            job = builders.job(owner.name, uid=owner.uid)
            return {"labels": {"batch.kubernetes.io/job-name": owner.name}, "owner": job}
        labels = {"pod.kubernetes.io/created-by": "cyclone", "pod.kubernetes.io/kind": "workload"}
        annotations = {
            "workflowrun.cyclone.dev/name": owner.name,
            "stage.cyclone.dev/name": "build",
            "cyclone.dev/meta-namespace": NAMESPACE,
        }
        return {"labels": labels, "annotations": annotations, "containers": ("csc-co",)}

    def _start(self, containers=("main",), **marks):
        name = f"{self.name}-{len(self.run.pods)}"
        spec = {"terminationGracePeriodSeconds": 0}  # So a deletion needs no kubelet.
        body = builders.pod(name, containers=dict.fromkeys(containers), spec=spec, **marks)
        created, change = _timed(self.client.create, PODS, _new(body))
        pod = ledger.Pod(created["metadata"]["uid"], name, self.run.key, [change])
        self.run.pods.append(pod)
        self._book.by_name[name] = pod
        self._book.pod_changes += 1
        yield self._pause()
        self._containers[name] = dict.fromkeys(containers, builders.waiting("ContainerCreating"))
        self._report(pod, "Pending", startTime=builders.stamp(cluster.now()))
        yield self._pause()
        self._containers[name] = dict.fromkeys(containers, builders.running(cluster.now()))
        self._report(pod, "Running")
        yield self._pause()
        return pod

    def _exit(self, pod, code):
        states, now = self._containers[pod.name], cluster.now()
        reason = "OOMKilled" if code == 137 else None
        states[next(iter(states))] = builders.exited(code, reason, since=now, at=now)
        self._expect(pod, "Failed" if code else "Succeeded")
        pod.exited = True
        self._report(pod, pod.phase if len(states) == 1 else "Running")

    def _kill(self, pod, phase):
        self._expect(pod, phase)
        self._delete(pod)

    def _expect(self, pod, phase):
        """The next change ends it."""
        pod.phase, pod.ends_at = phase, len(pod.changes)

    def _report(self, pod, phase, **more):
        statuses = builders.container_statuses(self._containers[pod.name])
        status = {"phase": phase, "containerStatuses": statuses, **more}
        self._write(pod, "/status", {"status": status})

    def _write(self, pod, part, body):
        _, change = _timed(self.client.request, "PATCH", path(PODS, pod.name) + part, body)
        pod.changes.append(change)
        self._book.pod_changes += 1

    def _delete(self, pod):
        sent = time.time()
        self.client.delete(PODS, pod.name)
        if not pod.deleted:
            pod.deleted = Change(sent, time.time())
            self._book.pod_changes += 1

    def _tidy(self):
        yield self.chance.choice([0, 2, 5, 20])
        for pod in self.run.pods:
            if not pod.deleted and not pod.left_to_cleanup:
                self._delete(pod)
        for owner in self.run.owners:
            if not owner.deleted:
                self._delete_owner(owner)
        yield 1.1

    def _create_owner(self, resource):
        if resource == JOBS:
            engine, body = "job", builders.job(self.name, spec={"template": _TEMPLATE})
        else:
            engine = "cyclone"
            body = builders.resource("cyclone.dev/v1alpha1", "WorkflowRun", self.name)
        self.run.key = f"{NAMESPACE}/{engine}/{self.name}"
        created, change = _timed(self.client.create, resource, _new(body))
        self.run.owners.append(
            ledger.Owner(resource, self.name, created["metadata"]["uid"], change)
        )
        return self.run.owners[-1]

    def _decide(self, owner, phase):
        target, status = path(owner.resource, owner.name), {"overall": {"phase": phase}}
        if owner.resource == JOBS:
            target, status = f"{target}/status", _job_status(phase)
        _, owner.verdict = _timed(self.client.request, "PATCH", target, {"status": status})
        owner.phase = phase

    def _delete_owner(self, owner):
        sent = time.time()
        self.client.delete(owner.resource, owner.name)
        owner.deleted, owner.phase = Change(sent, time.time()), owner.phase or "Cancelled"

    def _pause(self):
        return self.chance.uniform(0.05, 1.5)


WEIGHTS = {
    Story.staged: 10,
    Story.owned: 5,
    Story.lingering: 1,
    Story.meshed: 0.5,
    Story.cancelled: 1,
    Story.orphaned: 1.5,
    Story.released: 1,
    podruns.launched: 0.3,
}
MEAN_CHANGES = 7.9


def told(steps):
    """A story whose pod is taken away just stops: the checker judges that deletion."""
    with contextlib.suppress(Gone):
        yield from steps


def _timed(write, *arguments):
    sent = time.time()
    written = write(*arguments)
    return written, Change(sent, time.time(), written["metadata"]["resourceVersion"])


def _new(body):
    kept = ("name", "labels", "annotations", "ownerReferences")
    metadata = {name: value for name, value in body["metadata"].items() if name in kept}
    return {**body, "metadata": metadata, "status": {}}


def _job_status(phase):
    now, succeeded = cluster.now(), phase == "Succeeded"
    kinds = ("SuccessCriteriaMet", "Complete") if succeeded else ("FailureTarget", "Failed")
    stamps = ("startTime", "completionTime") if succeeded else ("startTime",)
    conditions = [builders.condition(kind, at=now) for kind in kinds]
    return {"conditions": conditions, **dict.fromkeys(stamps, builders.stamp(now))}
