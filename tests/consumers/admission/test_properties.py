"""Admission, the launcher, Kueue and a user take turns in any order, one write at a time."""

import functools
import itertools
import json

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from podwire.consumers.admission import decision, steps
from podwire.consumers.admission.performer import Performer
from podwire.consumers.admission.podruns import PodRuns
from podwire.consumers.admission.workload import PodSetUpdate, Workload
from podwire.kube.resources import Resource
from podwire.schemas.podrun import QUEUE_LABEL
from podwire.settings.model import Settings
from tests.consumers.admission import scenes as s

SIZE = 4


@functools.cache
def job_of(text):
    return s.job(*json.loads(text))


class World:
    """Stands for the API server and for Kueue's objects, under the real performer."""

    def __init__(self):
        self.run = s.run("resize", s.stage(array={"size": SIZE, "parallelism": 3}))
        self.status, self.workloads, self.uids = {}, {}, itertools.count()
        self.pods, self.done = 0, 0
        self.performer = Performer(self, self, PodRuns(Settings(), self))

    def request(self, method, path, *, body):
        assert (method, path.rpartition("/")[2]) == ("POST", "events")

    def merge_patch(self, path, patch):
        self.status = s.merged(self.status, patch["status"])

    def resource(self):
        return Resource(s.V1BETA2, "workloads")

    def priority(self, named):
        return None, 0

    def flavor(self, name):
        return PodSetUpdate()

    def create(self, namespace, body):
        uid = f"w{next(self.uids)}"
        self.workloads[uid] = s.merged(body, {"metadata": {"uid": uid}, "status": {}})

    def patch(self, read, body):
        changed = s.merged(self.workloads.pop(read.metadata.uid), body)
        if changed["metadata"]["finalizers"] or "deletionTimestamp" not in changed["metadata"]:
            self.workloads[read.metadata.uid] = changed

    def delete(self, read):
        self.patch(read, {"metadata": {"deletionTimestamp": s.START}})

    @property
    def job(self):
        return job_of(json.dumps([self.run, self.status]))

    @property
    def read(self):
        return [msgspec.convert(each, Workload) for each in self.workloads.values()]

    @property
    def quota(self):
        return sum(
            each.spec.pod_sets[0].count - sum(r.count for r in each.status.reclaimable_pods)
            for each in self.read
            if each.holds_quota
        )

    def admission(self):
        job = self.job
        step = decision.decide(job, self.read)
        self.performer.perform(job, step)
        return step

    def launcher(self):
        """Stops one pod, or starts all that it may."""
        job = self.job
        if job.finished:
            return
        if job.started_under and not (job.suspended or job.ending or job.deleted):
            self.pods = min(self.status["admission"]["stages"][0]["count"], SIZE - self.done)
        else:
            self.pods = max(0, self.pods - 1)
        conditions = [s.condition("Active", str(self.pods > 0))]
        if not self.pods and (job.ending or self.done == SIZE):
            conditions.append(s.condition("Finished"))
        succeeded = f"0-{self.done - 1}" if self.done else ""
        stage = {"name": "work", "succeeded": succeeded, "active": self.pods}
        self.status = s.with_conditions(self.status, *conditions) | {"stages": [stage]}

    def succeed(self):
        if self.pods:
            self.pods, self.done = self.pods - 1, self.done + 1

    def admit(self):
        for each in self.read:
            if not (each.holds_quota or each.is_over):
                self.patch(each, {"status": s.admitted(self.workloads[each.metadata.uid])})

    def evict(self):
        for each in self.read:
            if each.holds_quota:
                self.patch(each, {"status": s.evicted(self.workloads[each.metadata.uid])})

    def delete_workload(self):
        for each in self.read[:1]:
            self.delete(each)

    def duplicate(self):
        for each in self.read[:1]:
            self.create("", s.merged(self.workloads[each.metadata.uid], {"status": None}))

    def suspend_or_resume(self):
        self.run["spec"]["suspend"] = not self.run["spec"].get("suspend")

    def move(self):
        self.run["metadata"]["labels"][QUEUE_LABEL] += "x"


USUAL = [World.admission] * 8 + [World.launcher] * 4 + [World.admit] * 3 + [World.succeed] * 2
UPSETS = [World.evict, World.delete_workload, World.duplicate, World.suspend_or_resume, World.move]


@settings(max_examples=60)
@given(st.randoms(use_true_random=True), st.sampled_from(["finish", "cancel", "delete"]))
def test_pods_never_outnumber_the_quota_and_all_of_it_comes_back(random, ending):
    world = World()
    for turn in random.choices(USUAL + UPSETS, k=80):
        turn(world)
        assert world.pods <= world.quota

    world.run["spec"] |= {"suspend": False, "cancel": ending == "cancel"}
    if ending == "delete":
        world.run["metadata"]["deletionTimestamp"] = s.START
    for turn in [World.admission, World.admit, World.launcher, World.succeed] * 20:
        turn(world)
        assert world.pods <= world.quota
    assert world.admission() == steps.Rest()
    assert (world.quota, world.pods) == (0, 0)
    assert not any(each.metadata.finalizers for each in world.read)
    assert ending != "finish" or world.done == SIZE
