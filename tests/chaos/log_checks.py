"""Compares pod-events with the ledger, change by change.

A gap excuses little. It excuses a state of a pod only if that state both began and was replaced
while the gap lasted, since the list after the gap shows every other. How long it lasted is not
taken from its notice, but from the changes that the watcher saw live on either side of it.
"""

import collections
import itertools
import math
from dataclasses import dataclass, field

from podwire.schemas import log
from tests.chaos.ledger import PODS

_SLACK = 1
_SLACK_UNDER_SKEW = 4


@dataclass
class Gap:
    """Notices for one resource with no tick between them count as one."""

    since: float
    until: float
    after: float = -math.inf
    before: float = math.inf


@dataclass
class Seen:
    """What the log holds of the ledger."""

    gaps: dict = field(default_factory=lambda: collections.defaultdict(list))
    # For each pod's UID, the places in its history that have a record, and that record's time.
    steps: dict = field(default_factory=lambda: collections.defaultdict(dict))
    decided: set = field(default_factory=set)  # Owners whose verdict or deletion has a record.
    deletion_timestamps: dict = field(default_factory=dict)  # As of each pod's last record.
    vanished: set = field(default_factory=set)
    excused: set = field(default_factory=set)


def check(ledger, partitions, findings):
    """`partitions` holds each partition's keys and records, in order."""
    seen, pods = Seen(), {pod.uid: (run, pod) for run in ledger.runs for pod in run.pods}
    _read_notices(ledger, partitions, seen, findings)
    homes = {}
    for number, records in enumerate(partitions):
        passed, latest, said_gone = 0, {}, {}
        for key, record, opens_gap in _marking_gaps(records, PODS):
            passed += opens_gap
            if isinstance(record, log.PodChange) and record.pod.uid in pods:
                run, pod = pods[record.pod.uid]
                if homes.setdefault(key, number) != number:
                    findings.add("out of order", f"{key} is on two partitions")
                if not run.rewound:
                    _read_change(pod, record, passed, latest, seen, findings)
                said_gone[pod.uid] = record.change in ("deleted", "vanished")
                seen.deletion_timestamps[pod.uid] = record.pod.deletion_at
        _check_last_words(ledger, pods, said_gone, findings)
    _share_bounds(seen.gaps[PODS])
    _read_owners(ledger, partitions, seen, findings)
    _check_ticks(ledger, partitions[0], findings)
    for run, pod in pods.values():
        if not run.rewound:
            _check_missed(ledger, pod, seen, findings)
    return seen


def notice_covers(ledger, gap, change):
    slack = _SLACK_UNDER_SKEW if _is_skewed(ledger, change) else _SLACK
    return gap.since - slack <= change.acked and change.sent <= gap.until + slack


def is_in_a_gap(ledger, seen, change):
    gaps = seen.gaps[PODS]
    return any(_holds(gap, [change]) and notice_covers(ledger, gap, change) for gap in gaps)


def seconds_before(ledger, instant, change):
    """By how much a time in the log precedes a write, or 0. No write at all is infinitely late."""
    if change is None:
        return math.inf
    early = change.sent - instant
    return early if early > (_SLACK_UNDER_SKEW if _is_skewed(ledger, change) else _SLACK) else 0


def _is_skewed(ledger, change):
    return any(skew.start <= change.acked and change.sent <= skew.end for skew in ledger.skews)


def _check_ticks(ledger, records, findings):
    ticks = [record.time / 1000 for _, record in records if isinstance(record, log.Tick)]
    for outage in ledger.outages:
        if not any(outage.due_by <= tick <= outage.end for tick in ticks):
            findings.add("held back", f"no tick came while {outage.resource} answered 500")


def _read_owners(ledger, partitions, seen, findings):
    owners = {owner.uid: (run, owner) for run, owner in ledger.owners() if not run.rewound}
    for _, record in itertools.chain(*partitions):
        if not isinstance(record, log.OwnerChange) or record.owner.uid not in owners:
            continue
        run, owner = owners[record.owner.uid]
        is_gone = record.change in ("deleted", "missing", "vanished")
        if is_gone and seconds_before(ledger, record.time / 1000, owner.deleted):
            findings.add("false ending", f"{run.key} is logged {record.change} while it lived")
        if record.owner.phase or record.change == "deleted":
            seen.decided.add(owner.uid)
        elif not is_gone and owner.uid in seen.decided:
            findings.add("out of order", f"{run.key} is logged unfinished after its verdict")


def _marking_gaps(records, resource):
    is_open = False
    for key, record in records:
        is_notice = isinstance(record, log.Gap) and _resource_of(record) == resource
        yield key, record, is_notice and not is_open
        is_open = is_notice or (is_open and not isinstance(record, log.Tick))


def _resource_of(notice):
    return notice.watch.partition(".")[0]


def _read_notices(ledger, partitions, seen, findings):
    notices = [[r for _, r in records if isinstance(r, log.Gap)] for records in partitions]
    if any(other != notices[0] for other in notices):
        findings.add("wrong gap notice", "the partitions do not all have the same notices")
    for resource in {_resource_of(notice) for notice in notices[0]}:
        gaps = seen.gaps[resource]
        for _, record, opens_gap in _marking_gaps(partitions[0], resource):
            if opens_gap:
                gaps.append(Gap(record.since / 1000, record.time / 1000))
            elif isinstance(record, log.Gap) and _resource_of(record) == resource:
                gaps[-1].since = min(gaps[-1].since, record.since / 1000)
                gaps[-1].until = record.time / 1000
        findings.counts["gaps"] += len(gaps)
        if len(gaps) > (losses := ledger.losses.get(resource, 0)):
            problem = f"{len(gaps)} gaps in {resource}, whose history was lost {losses} times"
            findings.add("wrong gap notice", problem)


def _read_change(pod, record, passed, latest, seen, findings):
    versions = [change.version for change in pod.changes]
    if record.change in ("deleted", "vanished"):
        step = len(pod.changes)
    elif record.resource_version in versions:
        step = versions.index(record.resource_version)
    elif record.pod.deletion_at:  # A deletion's first half.
        step = len(pod.changes) - 0.5
    else:
        findings.add("doubled", f"{pod.name} never had the version {record.resource_version}")
        return
    if step in seen.steps[pod.uid] or (step == len(pod.changes) and pod.uid in seen.vanished):
        findings.add("doubled", f"change {step} of {pod.name} is in the log twice")
    elif step < latest.get(pod.uid, 0):
        findings.add("out of order", f"change {step} of {pod.name} follows {latest[pod.uid]}")
    latest[pod.uid] = step
    if record.change == "vanished":
        seen.vanished.add(pod.uid)
        return
    seen.steps[pod.uid].setdefault(step, record.time / 1000)
    if not record.catching_up and step in range(len(pod.history)):
        change, gaps = pod.history[step], seen.gaps[PODS]
        if passed < len(gaps):
            gaps[passed].after = max(gaps[passed].after, change.sent)
        if 0 < passed <= len(gaps):
            gaps[passed - 1].before = min(gaps[passed - 1].before, change.acked)


def _check_last_words(ledger, pods, said_gone, findings):
    for uid, gone in said_gone.items():
        if gone == (uid in ledger.survivors):
            word = "gone, but it is there" if gone else "there, but it is gone"
            findings.add("lost", f"the log says that {pods[uid][1].name} is {word}")


def _check_missed(ledger, pod, seen, findings):
    history, steps = pod.history, seen.steps[pod.uid]
    fully_excused = True
    for step, change in enumerate(history):
        if change.is_noise:
            continue
        if step in steps:
            findings.counts["pod changes in the log"] += 1
            continue
        hidden = [change] if change is pod.deleted else history[step : step + 2]
        replaced = change is pod.deleted or len(hidden) == 2
        gaps = [gap for gap in seen.gaps[PODS] if _holds(gap, hidden)]
        if not gaps or not replaced:
            findings.add("gap without notice", f"change {step} of {pod.name} is not in the log")
            fully_excused = False
            continue
        findings.counts["pod changes hidden by a gap"] += 1
        if not all(any(notice_covers(ledger, gap, one) for gap in gaps) for one in hidden):
            times = f"{gaps[0].since:.1f} to {gaps[-1].until:.1f}"
            problem = f"change {step} of {pod.name}, at {change.sent:.1f}, is outside {times}"
            findings.add("wrong gap notice", problem)
    if fully_excused:
        seen.excused.add(pod.uid)


def _share_bounds(gaps):
    """Where nothing was seen live between two gaps, each takes its bound from the other."""
    for earlier, later in itertools.pairwise(gaps):
        later.after = max(later.after, earlier.after)
    for later, earlier in itertools.pairwise(reversed(gaps)):
        earlier.before = min(earlier.before, later.before)


def _holds(gap, changes):
    return all(gap.after <= change.acked and change.sent <= gap.before for change in changes)
