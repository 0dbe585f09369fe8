"""What admission can decide to do. Each step but `Rest` is one change of one object."""

from dataclasses import dataclass

from podwire.consumers.admission.job import Verdict
from podwire.consumers.admission.workload import Workload


@dataclass(frozen=True, slots=True)
class Rest:
    """Nothing is left to do until something changes."""


@dataclass(frozen=True, slots=True)
class Hold:
    """Stop the job, or say why it stays stopped."""

    verdict: Verdict | None


@dataclass(frozen=True, slots=True)
class Create:
    pass


@dataclass(frozen=True, slots=True)
class _OfWorkload:
    workload: Workload


class Start(_OfWorkload):
    pass


class Update(_OfWorkload):
    """Give a waiting Workload the job's queue, priority and time limit."""


class Release(_OfWorkload):
    """Give back the quota of an evicted Workload, so that it queues again."""


class Delete(_OfWorkload):
    pass


class RemoveFinalizer(_OfWorkload):
    pass


@dataclass(frozen=True, slots=True)
class Finish(_OfWorkload):
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class Reclaim(_OfWorkload):
    counts: dict[str, int]


@dataclass(frozen=True, slots=True)
class SetPodsReady(_OfWorkload):
    ready: bool


@dataclass(frozen=True, slots=True)
class SetChildren(_OfWorkload):
    names: list[str]


Step = (
    Rest
    | Hold
    | Create
    | Start
    | Update
    | Release
    | Delete
    | RemoveFinalizer
    | Finish
    | Reclaim
    | SetPodsReady
    | SetChildren
)
