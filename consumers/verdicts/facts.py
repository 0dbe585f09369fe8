"""What the rules take in, and what they give back."""

from typing import NamedTuple

import msgspec

from podwire import rules
from podwire.schemas import log
from podwire.schemas.status import StagePhase
from podwire.settings.profile import Profile

BY_KUEUE = "QueueStopped"  # The reason of a pod that Kueue stopped.


class Warnings(msgspec.Struct, gc=False, omit_defaults=True):
    """What Events or earlier states have said of a pod, and its latest state may not show."""

    evicted: str | None = None
    evicted_at: int = 0
    mount: str = ""
    pulls: dict[str, str] = {}  # The last known cause for each image.


class Stop(NamedTuple):
    """An owner's reason to stop its pods."""

    intent: log.Intent = ""
    owner: str = ""
    since: int = 0
    deadline_at: int = 0
    ahead: bool = False  # It may have been logged before its own cause.
    unexplained: bool = False  # No pod of the run has ended, so none has ended the owner.
    resumed_at: int = 0
    eviction: str = ""  # Why Kueue has evicted the run, if it has.


class Subject(NamedTuple):
    """A pod, with all that is known around it."""

    pod: log.Pod
    profile: Profile
    deciding: list[log.Container]
    helpers: tuple[str, ...]
    deleted: bool
    warnings: Warnings
    stop: Stop
    seen_at: int


class Finding(NamedTuple):
    """With a rule, it is a failure: a final one, or one that is waiting out its grace period."""

    phase: StagePhase
    basis: str
    rule: rules.Rule | None = None
    reason: str = ""
    message: str = ""
    container: log.Container | None = None
    exit_code: int | None = None
    wait: str = ""  # Names the state whose age the grace period measures.
    recheck_at: int = 0


def failure(
    rule: rules.Rule,
    reason: str,
    message: str,
    container: log.Container | None = None,
    exit_code: int | None = None,
) -> Finding:
    return Finding("Failed", rule.name, rule, reason or rule.code, message, container, exit_code)
