"""A story that can also hold what only a live watcher logs, and shorthands for common pods."""

from podwire.consumers import registry
from podwire.schemas import log, status
from tests import builders
from tests.builders import exited, millis, pod, running
from tests.story import Story

WATCHER = "default/recording"
KEY = "default/batch/podwire/run"
VIEWS = [consumer.view for consumer in registry.STANDARD]

# Whether a failure is retryable, and who is to blame.
SYSTEM, USER, PERMANENT = (True, "system"), (True, "user"), (False, "user")


class Scene(Story):
    def wait(self, until):
        """Ticks even if all the records so far were appended and none was seen."""
        return self.append(WATCHER, log.Tick(millis(until), WATCHER))

    def gap(self, since, until, watch="pods"):
        began = 0 if since is None else millis(since)
        return self.append(WATCHER, log.Gap(millis(until), WATCHER, began, watch, "expired"))

    def lose(self, name="work-1", at=0, change="vanished"):
        """As the watcher reports a pod of which it knows only the identity."""
        key, last = self.last_record(name)
        identity = log.Pod(last.pod.uid, name, last.pod.namespace, profile=last.pod.profile)
        return self.append(key, log.PodChange(millis(at), WATCHER, change, True, pod=identity))

    def last_record(self, name="work-1"):
        changes = [(key, r) for key, r in self.log if isinstance(r, log.PodChange)]
        return [(key, r) for key, r in changes if r.pod.name == name and r.resource_version][-1]

    def relist(self, item, at):
        """Log an object as a watcher that is catching up does: no tick comes with it."""
        for key, record in Story().see(item, at).log:
            if not isinstance(record, log.Tick):
                record.catching_up = True
                self.append(key, record)
        return self

    def phases(self, name=None):
        """An attempt's phases in order, with repeats left out."""
        seen = [r.phase for r in self.of(status.StageStatus) if name in (None, r.pod)]
        return [phase for at, phase in enumerate(seen) if at == 0 or phase != seen[at - 1]]

    def verdict(self, name=None):
        stage = self.stage(name)
        return stage.phase, stage.rule


def first_seen(item, at=100, change="MODIFIED", **settings):
    """One watch event is all that is known of the pod."""
    return Scene(**settings).see(item, at, change).wait(at)


def kind_of(record):
    return record.failure and (record.failure.retryable, record.failure.blame)


def seconds(record):
    return (round(record.time.timestamp() * 1000) - builders.START) / 1000


def failed(state=None, **parts):
    return pod(phase="Failed", containers={"main": state or exited(1)}, **parts)


def pending(state, **parts):
    return pod(phase="Pending", containers={"main": state}, **parts)


def disrupted(cause, at=5, **more):
    """A pod's status."""
    return {"conditions": [builders.condition("DisruptionTarget", reason=cause, at=at)], **more}


def attempt(name, state=None, *, index=None, number=None, created=0, deleted=None, **notes):
    """A pod of the stage that its name starts with. `notes` are podwire.dev annotations."""
    labels = {"run": "run", "stage": name.partition("-")[0], "index": index, "attempt": number}
    ended = (state or {}).get("state", {}).get("terminated")
    phase = "Running" if state is None else "Pending"
    if ended:
        phase = "Failed" if ended["exitCode"] else "Succeeded"
    return pod(
        name,
        phase=phase,
        containers={"main": state or running(created)},
        labels=_prefixed(labels),
        annotations=_prefixed(notes),
        created=created,
        deleted=deleted,
    )


def job_pod(name="job-a", owner=None, **parts):
    return pod(name, **{"labels": {}, "owner": owner or builders.job(), **parts})


def job_that(kind, reason="", at=20, **parts):
    return builders.job("job", builders.condition(kind, reason=reason, at=at), **parts)


def _prefixed(entries):
    named = {name.replace("_", "-"): value for name, value in entries.items() if value is not None}
    return {f"podwire.dev/{name}": str(value) for name, value in named.items()}
