"""Gives an attempt its verdict, from the rules and from how long it has waited."""

import msgspec

from podwire import rules
from podwire.consumers.tracking.context import Context
from podwire.consumers.tracking.state import Attempt, Verdict
from podwire.consumers.verdicts import endings, policy, reports, waits
from podwire.consumers.verdicts.facts import Finding, Subject, failure
from podwire.rules import Group
from podwire.schemas import log

_LOST = {
    "vanished": "the pod went away while podwire was not watching",
    "left": "the pod left the watcher's selector or namespaces",
}


def judge(
    context: Context, attempt: Attempt, record: log.PodChange, subject: Subject
) -> tuple[Verdict, int | None]:
    """The verdict of an attempt that is not final, and the watched time at which to look again."""
    ended = endings.find(subject)
    if ended is None and record.change in _LOST:
        lost = failure(rules.BY_NAME["vanished"], "Vanished", _LOST[record.change])
        ended = lost._replace(phase="Unknown")
    if ended is None:
        return _unfinished(context, attempt, record, subject)
    attempt.wait = ""
    before = attempt.verdict
    if before and before.phase == "Stuck" and before.failure and _keeps_its_cause(ended):
        still_runs = reports.may_still_run(subject, ended._replace(phase="Failed"))
        cause = msgspec.structs.replace(before.failure, may_still_run=still_runs)
        return msgspec.structs.replace(before, phase="Failed", failure=cause), None
    if ended.rule is None:
        return _plain(ended), None
    rule = _rule(context, attempt, subject, ended)
    return _failed(context, attempt, record, subject, ended, rule), None


def _keeps_its_cause(ended: Finding) -> bool:
    """A stuck pod was deleted, by hand, by the cluster, or by an owner that gave up on it."""
    disrupted = ended.rule is not None and ended.rule.group is Group.DISRUPTION
    return disrupted or ended.basis == "deleted" or ended.reason == "RunOver"


def _unfinished(
    context: Context, attempt: Attempt, record: log.PodChange, subject: Subject
) -> tuple[Verdict, int | None]:
    finding = waits.find(subject, context.now, context.settings.rules.crash_loop_restarts)
    before = attempt.verdict
    if finding.wait != attempt.wait:
        since = context.now
        if before is None:  # A waiting state has no timestamp of its own.
            stamp = record.conditions_changed_at or record.pod.created_at or since
            since = min(max(stamp, context.state.clock(context.watcher).gap_ended_at), since)
        attempt.wait, attempt.waiting_since = finding.wait, since - context.gaps
    elif finding.wait and before and before.phase == "Stuck":
        rule = _rule(context, attempt, subject, finding)
        if rule.name == before.rule:
            return before, _recheck(context, finding)
    if finding.rule is None:
        return _plain(finding), None
    rule = _rule(context, attempt, subject, finding)
    runs_out = attempt.waiting_since + (rule.grace or 0)
    # While the watcher is behind, the recovery may be the next record.
    if runs_out > context.watched or (rule.grace and not context.in_step):
        recheck = _recheck(context, finding)
        return _plain(finding._replace(basis=rule.name)), min(runs_out, recheck or runs_out)
    stuck = finding._replace(phase="Stuck", reason=finding.reason or rule.code)
    return _failed(context, attempt, record, subject, stuck, rule), _recheck(context, finding)


def _recheck(context: Context, finding: Finding) -> int | None:
    return finding.recheck_at - context.gaps if finding.recheck_at else None


def _rule(context: Context, attempt: Attempt, subject: Subject, finding: Finding) -> rules.Rule:
    engine = log.RunKey.parse(attempt.key).engine
    return policy.rule_for(finding, subject, engine, context.settings.rules)


def _plain(finding: Finding) -> Verdict:
    return Verdict(
        phase=finding.phase, rule=finding.basis, reason=finding.reason, message=finding.message
    )


def _failed(
    context: Context,
    attempt: Attempt,
    record: log.PodChange,
    subject: Subject,
    finding: Finding,
    rule: rules.Rule,
) -> Verdict:
    report = reports.of_pod(
        finding,
        rule,
        subject,
        record=msgspec.structs.replace(record, zone=attempt.zone, capacity=attempt.capacity),
        key=log.RunKey.parse(attempt.key),
        stage=attempt.stage,
        now=context.now,
        links=context.settings.log_links,
    )
    return msgspec.structs.replace(_plain(finding), rule=rule.name, failure=report)
