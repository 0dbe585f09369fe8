"""Compares the topics with the ledger, and with a clean replay of the log. It does no I/O."""

import collections
import dataclasses
from typing import NamedTuple

from podwire.replay import pipeline
from podwire.schemas import topics
from tests.chaos import log_checks

_FINAL_TOPICS = {"stage-status": "final", "failures": "final", "completions": "pod_uid"}


class Topics(NamedTuple):
    """Keys and records, as a read-committed subscriber gets them."""

    partitions: list  # Of pod-events.
    derived: dict  # By topic.


def check(ledger, published, settings, findings):
    findings.counts["pod changes"] = ledger.pod_changes
    seen = log_checks.check(ledger, published.partitions, findings)
    endings = _pod_endings(published.derived, findings)
    run_endings = _run_endings(published.derived["workflow-status"], findings)
    for run in ledger.runs:
        findings.counts["PodRuns"] += "/podrun/" in run.key
        for kind, text in run.problems:
            findings.add(kind, text)
        if run.rewound:
            findings.counts["runs undone by a restore, whose endings are not judged"] += 1
        elif run.key:
            tied = [pod for pod in run.pods if _lost_a_tie(pod, seen, endings)]
            if tied:
                findings.counts["successes that a gap left tied with their deletion"] += len(tied)
                run = dataclasses.replace(run, phase=run.phase and "Failed")
            rest = [pod for pod in run.pods if pod not in tied]
            hidden = [_check_pod(pod, seen, endings, findings) for pod in rest]
            _check_run(ledger, run, run_endings[run.key], any(hidden), seen, findings)
    _check_deletions(ledger, findings)
    _check_replay(published, settings, findings)
    for _, letter in published.derived["dead-letters"]:
        findings.add("crash", f"a dead letter: {letter.reason}")


def _pod_endings(derived, findings):
    """For each topic and pod, its ending. `phase` holds the pod's last phase."""
    found = {topic: {} for topic in (*_FINAL_TOPICS, "phase")}
    for topic, mark in _FINAL_TOPICS.items():
        for _, record in derived[topic]:
            if record.pod_uid in found[topic]:
                kind = "doubled" if getattr(record, mark) else "out of order"
                findings.add(kind, f"{record.pod} has a record on {topic} after its ending")
            elif getattr(record, mark):
                found[topic][record.pod_uid] = record
            if topic == "stage-status":
                found["phase"][record.pod_uid] = record.phase
    return found


def _run_endings(records, findings):
    endings, last = collections.defaultdict(list), {}
    for key, record in records:
        before, name = last.get(key), key.partition("/")[2]
        if record.sequence != (expected := before.sequence + 1 if before else 1):
            kind = "lost" if record.sequence > expected else "doubled"
            findings.add(kind, f"{name} has the sequence {record.sequence} in place of {expected}")
        if before and (record.epoch, record.time) < (before.epoch, before.time):
            findings.add("out of order", f"{name} goes back at {record.sequence}")
        elif before and before.ended_by and record.epoch == before.epoch:
            kind = "doubled" if record.ended_by else "out of order"
            findings.add(kind, f"{name} has a record after its ending")
        elif record.ended_by:
            endings[name].append(record)
        last[key] = record
    return endings


def _lost_a_tie(pod, seen, endings):
    """Its exit and its deletion bear the same second, and a gap hid which came first."""
    final = endings["stage-status"].get(pod.uid)
    return (
        pod.phase == "Succeeded"
        and final is not None
        and final.rule in ("deleted", "stopped-by-owner")
        and pod.uid in seen.excused
        and pod.ends_at not in seen.steps[pod.uid]
        and pod.deleted is not None
        and int(pod.deleted.sent) <= int(pod.history[pod.ends_at].sent)
    )


def _check_pod(pod, seen, endings, findings):
    """Returns whether a gap hid its ending."""
    if not pod.phase or pod.ends_at >= len(pod.history):
        return False
    final, steps = endings["stage-status"].get(pod.uid), seen.steps[pod.uid]
    if pod.uid in seen.excused and all(step < pod.ends_at - 0.5 for step in steps):
        findings.counts["pod endings hidden by a gap"] += 1
        if (phase := endings["phase"].get(pod.uid)) != ("Unknown" if steps else None):
            findings.add("wrong ending", f"{pod.name} vanished in a gap, and is {phase}")
        return True
    findings.counts["pod endings checked"] += 1
    if final is None:
        findings.add("lost", f"{pod.name} has no ending on stage-status")
    elif final.phase != pod.phase:
        findings.add("wrong ending", f"{pod.name} is {final.phase} ({final.rule}), not {pod.phase}")
    else:
        for topic, is_due in (("completions", pod.exited), ("failures", pod.phase == "Failed")):
            if is_due != (pod.uid in endings[topic]):
                kind = "lost" if is_due else "wrong ending"
                findings.add(kind, f"{pod.name} has {'no' if is_due else 'a'} record on {topic}")
    return False


def _check_run(ledger, run, endings, has_hidden_pod, seen, findings):
    """An ending that a gap hid may be missing or inferred. It may never be wrong and certain."""
    if run.owners:
        due = [(one.phase, _is_hidden(ledger, one, seen)) for one in run.owners if one.phase]
    else:
        due = [(run.phase, has_hidden_pod)] if run.phase else []
    for _, hidden in due:
        findings.counts["run endings hidden by a gap" if hidden else "run endings checked"] += 1
    if not _match(due, endings, "owner" if run.owners else "stages"):
        required = sum(not hidden for _, hidden in due)
        kind = "wrong ending"
        if not required <= len(endings) <= len(due):
            kind = "lost" if len(endings) < required else "doubled"
        got = [f"{e.phase} by {e.ended_by}{' (inferred)' * e.inferred}" for e in endings]
        findings.add(kind, f"{run.key} ended {got}, not {[phase for phase, _ in due]}")


def _is_hidden(ledger, owner, seen):
    """Its ending could be seen from its verdict, or else from its creation, until its deletion."""
    span = [owner.verdict or owner.created, owner.deleted]
    return owner.deleted is not None and any(
        all(log_checks.notice_covers(ledger, gap, change) for change in span)
        for gap in seen.gaps[owner.resource]
    )


def _match(due, endings, ground):
    if not due:
        return not endings
    (phase, hidden), first = due[0], endings[0] if endings else None
    fits = first and (
        (first.phase, first.ended_by) == (phase, ground) or (hidden and first.inferred)
    )
    return bool(fits and _match(due[1:], endings[1:], ground)) or (
        hidden and _match(due[1:], endings, ground)
    )


def _check_deletions(ledger, findings):
    asked = set()
    for deletion in ledger.deletions:
        if not (pod := ledger.by_name.get(deletion.name)):
            continue
        asked.add(pod.uid)
        start, end = pod.deletable
        if deletion.change.acked < start + pod.grace or deletion.change.sent > end:
            findings.add("wrong deletion", f"{deletion.role} deleted {pod.name}")
    findings.counts["deletions by cleanup"] = len(asked)
    for run in ledger.runs:
        for pod in () if run.rewound else run.pods:
            if pod.uid not in ledger.survivors and not pod.deleted:
                findings.add("wrong deletion", f"{pod.name} is gone, and the load did not do it")
            elif pod.uid in ledger.survivors and pod.left_to_cleanup:
                findings.add("not cleaned up", pod.name)


def _check_replay(published, settings, findings):
    replayed = collections.defaultdict(list)
    for records in published.partitions:
        for key, record in pipeline.derive(settings, records):
            replayed[topics.OF_RECORD[type(record)].name].append((key, record))
    for topic in topics.STATUS:
        live, clean = (_by_key(source[topic.name]) for source in (published.derived, replayed))
        findings.counts["records compared with the replay"] += sum(map(len, clean.values()))
        for key in sorted(live.keys() | clean.keys()):
            if live[key] != clean[key]:
                sizes = f"{len(live[key])} records, and {len(clean[key])} in the replay"
                findings.add("unlike the replay", f"{key} on {topic.name}: {sizes}")


def _by_key(records):
    """A replay deletes nothing, so of cleanup's records only the plans can be compared."""
    found = collections.defaultdict(list)
    for key, record in records:
        if getattr(record, "outcome", "planned") == "planned":
            found[key].append(record)
    return found
