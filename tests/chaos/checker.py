"""Compares the topics with the ledger, and with a clean replay of the log. It does no I/O."""

import collections
import dataclasses
from typing import NamedTuple

from podwire.recordings import pipeline
from podwire.schemas import topics
from tests.chaos import action_checks, log_checks, run_checks

_FINAL_TOPICS = {"stage-status": "final", "failures": "final", "completions": "pod_uid"}


class Topics(NamedTuple):
    """Keys and records, as a read-committed subscriber gets them."""

    partitions: list  # Of pod-events.
    derived: dict  # By topic.


def check(ledger, published, settings, findings):
    check_topics(ledger, published, settings, findings)
    action_checks.check_webhooks(ledger, published.derived, findings)


def check_topics(ledger, published, settings, findings):
    findings.counts["pod changes"] = ledger.pod_changes
    seen = log_checks.check(ledger, published.partitions, findings)
    endings = _pod_endings(published.derived, findings)
    run_endings = _run_endings(published.derived["workflow-status"], findings)
    unknown = set()
    for run in ledger.runs:
        findings.counts["PodRuns"] += "/podrun/" in run.key
        findings.counts["admissions of PodRuns"] += run.admissions
        for kind, text in run.problems:
            findings.add(kind, text)
        if run.rewound:
            findings.counts["runs undone by a restore, whose endings are not judged"] += 1
        elif run.key:
            unknown |= _check_run(ledger, run, endings, run_endings[run.key], seen, findings)
    action_checks.check_cleanup(ledger, published.derived["cleanups"], seen, findings)
    action_checks.check_write_backs(ledger, unknown, findings)
    _check_replay(published, settings, findings)
    for _, letter in published.derived["dead-letters"]:
        if not action_checks.is_undelivered_event(letter):
            findings.add("crash", f"a dead letter for {letter.key.decode()}: {letter.reason}")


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
    rules = ("deleted", "stopped-by-owner") if pod.phase == "Succeeded" else ("deleted",)
    return (
        (pod.phase == "Succeeded" or (pod.phase == "Failed" and pod.exited))
        and final is not None
        and final.rule in rules
        and pod.uid in seen.excused
        and pod.ends_at not in seen.steps[pod.uid]
        and pod.deleted is not None
        and int(pod.deleted.sent) <= int(pod.history[pod.ends_at].sent)
    )


def _check_run(ledger, run, endings, run_endings, seen, findings):
    """Returns the UIDs of its pods whose true ending podwire could not know."""
    tied = {pod.uid for pod in run.pods if _lost_a_tie(pod, seen, endings)}
    late = {pod.uid for pod in run.pods if _is_taken_for_deleted(pod, endings)}
    if tied:
        findings.counts["exits that a gap left tied with their deletion"] += len(tied)
    if any(pod.uid in tied and pod.phase == "Succeeded" for pod in run.pods):
        run = dataclasses.replace(run, phase=run.phase and "Failed")
    if late:
        findings.counts["pods deleted long before their owner said why"] += len(late)
    unseen = {pod.uid for pod in run.pods if _restarted_unseen(pod, seen, endings)}
    if unseen:
        findings.counts["restarts whose exit a gap hid"] += len(unseen)
    doubtful = tied | late | unseen
    rest = [pod for pod in run.pods if pod.uid not in doubtful]
    hidden = {pod.uid for pod in rest if _check_pod(pod, seen, endings, findings)}
    run_checks.check(ledger, run, run_endings, hidden, doubtful, seen, findings)
    return hidden | doubtful


def _is_taken_for_deleted(pod, endings):
    """An outage held up the load between a pod's deletion and its Job's FailureTarget."""
    final = endings["stage-status"].get(pod.uid)
    return pod.owner_was_late and final is not None and final.rule == "deleted"


def _restarted_unseen(pod, seen, endings):
    """A gap hid each state that shows its last failure, and left only its count of restarts."""
    final = endings["stage-status"].get(pod.uid)
    return (
        final is not None
        and (final.phase, final.rule) == (pod.phase, "crash-loop")
        and pod.uid in seen.excused
        and bool(pod.shows_exit)
        and not any(step in seen.steps[pod.uid] for step in pod.shows_exit)
    )


def _check_pod(pod, seen, endings, findings):
    """Returns whether a gap hid its ending."""
    if not pod.phase or pod.ends_at >= len(pod.history):
        return False
    final, steps = endings["stage-status"].get(pod.uid), seen.steps[pod.uid]
    last = pod.last_telling_step
    is_partly_seen = final and any(step >= pod.ends_at for step in steps)
    if pod.uid in seen.excused and all(step < last - 0.5 for step in steps) and not is_partly_seen:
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
        if problem := run_checks.cause_problem(pod.cause, final, final.pod):
            findings.add("wrong cause", f"{pod.name} {problem}")
        for topic, is_due in (("completions", pod.exited), ("failures", pod.phase == "Failed")):
            if is_due not in (None, pod.uid in endings[topic]):
                kind = "lost" if is_due else "wrong ending"
                findings.add(kind, f"{pod.name} has {'no' if is_due else 'a'} record on {topic}")
    return False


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
