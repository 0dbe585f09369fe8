"""Checks what cleanup, webhooks and write-back did outside the topics."""

import collections

import orjson

from tests.chaos import log_checks, receiver
from tests.chaos.ledger import Delivery


def check_cleanup(ledger, cleanups, seen, findings):
    _check_deletions(ledger, seen, findings)
    owners = {pod.uid: (run, one) for run, one in ledger.owners() for pod in one.pods}
    for _, record in cleanups:
        run, owner = owners.get(record.pod_uid, (None, None))
        if owner and not run.rewound and (record.reason, record.outcome) == ("orphan", "planned"):
            findings.counts["orphans planned"] += 1
            if log_checks.seconds_before(ledger, record.time.timestamp(), owner.deleted):
                findings.add("false orphan", f"{record.pod} was planned while its owner lived")


def _check_deletions(ledger, seen, findings):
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
                # An API server that dies within a deletion leaves the rest of it to the kubelet.
                if pod.uid in asked and seen.deletion_timestamps.get(pod.uid):
                    findings.counts["deletions that only a kubelet could finish"] += 1
                else:
                    findings.add("not cleaned up", pod.name)


def check_webhooks(ledger, derived, findings):
    due, given_up = _events_due(derived), _given_up(derived)
    findings.counts["webhook events checked"] = len(due)
    findings.counts["webhook events dead-lettered"] = len(given_up)
    for name in undelivered(ledger, derived):
        findings.add("wrong webhook", f"{name} was neither delivered nor dead-lettered")
    ids, names = {}, {}
    for one in (*ledger.deliveries, *given_up):
        if due.get(one.name) != one.outcome:
            findings.add("wrong webhook", f"{one.name} says {one.outcome}, unlike the topics")
        if ids.setdefault(one.name, one.id) != one.id:
            findings.add("wrong webhook", f"{one.name} has two ids")
        if names.setdefault(one.id, one.name) != one.name:
            findings.add("wrong webhook", f"{one.name} has the id of {names[one.id]}")
    passed, latest = {one.name for one in given_up}, collections.Counter()
    for one in ledger.deliveries:
        key, sequence = one.name
        if one.accepted and isinstance(sequence, int) and one.name not in passed:
            passed.add(one.name)
            if sequence < latest[key]:
                findings.add("wrong webhook", f"{one.name} first came after {latest[key]}")
            latest[key] = sequence


def undelivered(ledger, derived):
    accepted = [one for one in list(ledger.deliveries) if one.accepted]
    done = {one.name for one in (*accepted, *_given_up(derived))}
    return [name for name in _events_due(derived) if name not in done]


def is_undelivered_event(letter):
    return letter.role == "webhook" and letter.offset < 0


def _events_due(derived):
    statuses, completions = (derived[topic] for topic in receiver.TOPICS)
    due = {(key, record.sequence): record.phase for key, record in statuses}
    return due | {(key, record.pod_uid): record.succeeded for key, record in completions}


def _given_up(derived):
    letters = [letter for _, letter in derived["dead-letters"] if is_undelivered_event(letter)]
    return [Delivery.of(orjson.loads(letter.value), accepted=False) for letter in letters]


def check_write_backs(ledger, unknown, findings):
    """`unknown` has the UIDs of pods whose true ending podwire could not see."""
    owners = {owner.uid: (run, owner) for run, owner in ledger.owners()}
    for write in ledger.write_backs:
        run, owner = owners.get(write.owner_uid, (None, None))
        if not owner or run.rewound:
            continue
        findings.counts["write-backs checked"] += 1
        ended = [pod for pod in owner.pods if pod.phase and pod.ends_at < len(pod.history)]
        true = {pod.phase for pod in ended if pod.history[pod.ends_at].sent <= write.change.acked}
        if any(pod.uid in unknown for pod in owner.pods):
            true.add("Failed")
        if write.phase not in true:
            findings.add("wrong write-back", f"{run.key} got {write.phase}, which no pod was")
        elif owner.verdict and owner.verdict.acked < write.change.sent:
            findings.add("wrong write-back", f"{run.key} was written to after its verdict")
