"""Lays the user's settings over what the built-in rules found."""

import dataclasses

from podwire import rules
from podwire.consumers.verdicts.facts import Finding, Subject
from podwire.settings.model import Match, RuleSettings


def rule_for(finding: Finding, subject: Subject, engine: str, settings: RuleSettings) -> rules.Rule:
    """The finding's rule, changed by the settings and then by the first custom rule to match."""
    rule = finding.rule
    assert rule
    exited = rule.name in ("exit-code", "crash-loop")
    if exited and finding.exit_code in settings.retryable_exit_codes:
        rule = dataclasses.replace(rules.BY_NAME["retryable-exit-code"], code=rule.code)
    timed_as = "crash-loop" if finding.wait == "crash" else finding.basis
    if (grace := settings.grace.get(timed_as)) is not None:
        rule = dataclasses.replace(rule, grace=grace)
    for custom in settings.custom:
        if _matches(custom.match, finding, rule, subject, engine):
            return dataclasses.replace(
                rule,
                name=custom.name,
                retryable=rule.retryable if custom.retryable is None else custom.retryable,
                blame=custom.blame or rule.blame,
                grace=rule.grace if custom.grace is None else custom.grace,
                hint=_hint(custom.hint, custom.name, rule, custom.retryable),
            )
    return rule


def _hint(given: str | None, name: str, rule: rules.Rule, retryable: bool | None) -> str:
    if given is not None:
        return given.replace("{", "{{").replace("}", "}}")
    if retryable is None or retryable == rule.retryable:
        return rule.hint
    return f"The rule {name} marks this as {'worth' if retryable else 'not worth'} a retry."


def _matches(
    match: Match, finding: Finding, rule: rules.Rule, subject: Subject, engine: str
) -> bool:
    codes = [match.exit_code] if isinstance(match.exit_code, int) else match.exit_code
    container = finding.container.name if finding.container else ""
    # The two pull reasons alternate, so a rule that names either must hold for both.
    reasons = rules.PULL_REASONS if finding.reason in rules.PULL_REASONS else (finding.reason,)
    return (
        match.engine in (None, engine)
        and match.namespace in (None, subject.pod.namespace)
        and match.container in (None, container)
        and match.code in (None, rule.code)
        and (codes is None or finding.exit_code in codes)
        and (match.selector is None or match.selector.matches(subject.pod.labels))
        and (match.reason is None or any(match.reason.extract(r) is not None for r in reasons))
        and (match.message is None or match.message.extract(finding.message) is not None)
    )
