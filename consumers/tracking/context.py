"""The View base class, and the context that the tracker and its views share."""

import functools
import hashlib
import sys
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import msgspec

from podwire import times
from podwire.consumers.tracking.state import Action, Attempt, Run, State, Verdict
from podwire.consumers.verdicts.facts import Subject
from podwire.schemas import cronjobs, log, status
from podwire.settings.model import Settings
from podwire.settings.profile import Profile

# Cached, since the records of one batch have the same time.
to_datetime = functools.lru_cache(maxsize=256)(times.to_datetime)


class PodObservation(msgspec.Struct, frozen=True, gc=False):
    """An attempt and its latest verdict, as views get them."""

    id: str
    attempt: Attempt
    verdict: Verdict
    subject: Subject
    run: Run


class Outcome(NamedTuple):
    """The result of an action."""

    result: str = "done"
    message: str = ""


class View:
    """A consumer's event handlers. The tracker calls them, and they publish or store actions."""

    name: ClassVar[str]

    def __init__(self, context: "Context") -> None:
        self.context = context

    def needs_outputs(self, attempt: Attempt) -> bool:
        """Whether it may still read `attempt.outputs`. Once false for an attempt, it stays so."""
        return False

    def pod_seen(self, observation: PodObservation) -> None:
        """Called after any change of the pod or of its owner."""

    def stage_changed(self, observation: PodObservation, before: Verdict | None) -> None:
        """Called when the attempt's phase, reason or outputs change."""

    def coordinator_exited(self, observation: PodObservation) -> None:
        """Called at most once for a pod, when its deciding containers have exited."""

    def run_changed(self, record: status.WorkflowStatus) -> None: ...

    def run_missed(self, record: cronjobs.MissedRun) -> None: ...

    def cronjob_changed(self, record: cronjobs.CronJobStatus) -> None:
        """Also called when nothing changed, but retention would soon remove its last record."""

    def republish(self, record: status.WorkflowStatus | PodObservation) -> None:
        """Called when nothing changed, but retention would soon remove its last record."""

    def owner_changed(self, key: str, profile: str) -> None:
        """Called for every record of that run's owners and Kueue Workloads."""

    def gap_ended(self) -> None:
        """Called when a gap has moved the current watcher's watched time back."""

    def action_due(self, name: str, action: Action) -> None: ...

    def action_ended(self, name: str, action: Action, outcome: Outcome) -> None: ...


def new_id(key: str, epoch: int, uid: str) -> str:
    """`uid` is that of the epoch's owner or first pod. Every consumer derives the same id."""
    return hashlib.blake2b(f"{key}|{epoch}|{uid}".encode(), digest_size=12).hexdigest()


def id_of(run: Run, epochs_ago: int = 0) -> str:
    """The run_id of the run's current epoch, or of an earlier one."""
    if epochs_ago > 0:
        return run.former_ids[-epochs_ago] if epochs_ago <= len(run.former_ids) else ""
    if not run.id:  # State of format 1 has none.
        run.id = new_id(run.key, run.epoch, run.owner_uid or str(run.started_at))
    return run.id


class Context:
    def __init__(self, settings: Settings, state: State, views: Sequence[type[View]]) -> None:
        self.settings = settings
        self.state = state
        self.published: list[tuple[str, Any]] = []
        self.now = 0
        self.watcher = ""
        self.gaps = 0
        self.has_synced = True  # No change from before `now` is still on its way.
        self.at_tick = False
        self.max_lag: int = settings.rules.max_lag
        self.retry_at = 0  # During a tick, a watched time that only a later tick reaches.
        self.waiting_runs: frozenset[str] = (
            frozenset()
        )  # During a tick: those that wait for a lookup.
        self.helpers = (*settings.rules.helpers, *settings.rules.extra_helpers)
        self.rules_hash = settings.rules_hash()
        self._profiles = {profile.name: profile for profile in settings.engines}
        self._hosted = [
            profile
            for profile in settings.engines
            if profile.enabled and profile.selector.keys
            if any(kind.only_hosts_run for kind in profile.owners)
        ]
        self.set_views([view(self) for view in views])

    def set_views(self, views: Sequence[View]) -> None:
        self.views = views
        self.run_views = [v for v in views if type(v).run_changed is not View.run_changed]

    def needs_outputs(self, attempt: Attempt) -> bool:
        return any(view.needs_outputs(attempt) for view in self.views)

    @property
    def watched(self) -> int:
        """`now` in watched time, which leaves out the watcher's gaps."""
        return self.now - self.gaps

    def use_clock_of(self, watcher: str) -> None:
        self.watcher, self.gaps = sys.intern(watcher), self.state.clock(watcher).gaps

    def profile(self, name: str) -> Profile:
        """An engine that only the watcher's settings describe gets the defaults."""
        if name not in self._profiles:
            self._profiles[name] = Profile(name=name, run=[])
        return self._profiles[name]

    def only_hosts_run(self, owner: log.Owner) -> bool:
        kind = self.profile(owner.profile).owner_kind(owner.id)
        return kind is not None and kind.only_hosts_run

    def engine_of_job(self, owner: log.Owner) -> Profile | None:
        """The engine that a plain Job hosts a run of, if only the Job has that engine's labels."""
        if owner.profile != "job" or not owner.labels:
            return None
        return next((each for each in self._hosted if each.selector.matches(owner.labels)), None)

    def is_unsynced(self, profile: str, *, stage_owners: bool = True) -> bool:
        """Whether the watch of one of this profile's owners is failing."""
        unsynced = self.state.clock(self.watcher).unsynced
        owners = self.profile(profile).owners if unsynced else ()
        kinds = (kind for kind in owners if stage_owners or kind.scope != "stage")
        return any(f"{kind.kind}.{kind.group}".rstrip(".") in unsynced for kind in kinds)

    def publish(self, record: status.RunRecord) -> None:
        self.published.append((status.key_of(record), record))

    def chosen_labels(self, labels: dict[str, str]) -> dict[str, str]:
        chosen = self.settings.labels
        return {name: labels[name] for name in chosen if name in labels} if chosen else {}

    def run_fields(self, run: Run) -> dict[str, Any]:
        cluster, namespace, engine, name = log.RunKey.parse(run.key)
        return {
            "cluster": cluster,
            "namespace": namespace,
            "engine": engine,
            "run": name,
            "epoch": run.epoch,
            "run_id": id_of(run),
            "time": to_datetime(self.now),
            "rules_hash": self.rules_hash,
            "labels": run.labels,
            "schedule": run.schedule or None,
            "due_at": to_datetime(run.due_at) if run.due_at else None,
            "display_name": run.display_name or None,
            "workflow": run.workflow or None,
        }

    def stage_fields(self, observation: PodObservation) -> dict[str, Any]:
        attempt, pod = observation.attempt, observation.subject.pod
        return self.run_fields(observation.run) | {
            "epoch": attempt.epoch,
            "run_id": id_of(observation.run, observation.run.epoch - attempt.epoch),
            "labels": observation.run.labels | self.chosen_labels(pod.labels),
            "stage": attempt.stage,
            "attempt": attempt.number,
            "index": None if attempt.index == log.NO_INDEX else attempt.index,
            "pod": pod.name,
            "pod_namespace": pod.namespace,
            "pod_uid": pod.uid,
        }
