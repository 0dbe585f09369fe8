import pytest

from tests.builders import exited, pod, waiting
from tests.consumers.scenes import (
    PERMANENT,
    SYSTEM,
    USER,
    Scene,
    failed,
    first_seen,
    kind_of,
    pending,
    seconds,
)

LABELS = {"podwire.dev/run": "run", "team": "data"}
FLAKY = failed(exited(75, message="connection reset by peer"), labels=LABELS)


def custom(name="mine", match=None, **verdict):
    return {"name": name, "match": match or {}, **verdict}


def test_a_grace_period_is_a_setting():
    scene = Scene(rules={"grace": {"slow-start": "45s"}}).see(pending(waiting("ContainerCreating")))
    assert (scene.wait(100).stage().phase, seconds(scene.stage())) == ("Stuck", 45)


@pytest.mark.parametrize(("restarts", "phase"), [(4, "Running"), (5, "Stuck")])
def test_the_restarts_that_make_a_crash_loop_are_a_setting(restarts, phase):
    item = pod(containers={"main": waiting("CrashLoopBackOff", restarts=restarts)})
    assert first_seen(item, rules={"crash_loop_restarts": 5}).stage().phase == phase


@pytest.mark.parametrize(
    ("codes", "rule", "kind"), [([75], "retryable-exit-code", USER), ([76], "exit-code", PERMANENT)]
)
def test_retryable_exit_codes_are_a_setting(codes, rule, kind):
    stage = first_seen(FLAKY, rules={"retryable_exit_codes": codes}).stage()
    assert (stage.rule, stage.failure.code, kind_of(stage)) == (rule, "NonZeroExit", kind)


@pytest.mark.parametrize(
    ("field", "matching", "other"),
    [
        ("engine", "podwire", "argo"),
        ("namespace", "batch", "prod"),
        ("selector", "team in (data,ml)", "team=web"),
        ("container", "main", "side"),
        ("code", "NonZeroExit", "Killed"),
        ("reason", "^Err", "OOM"),
        ("message", "connection (reset|refused)", "^reset"),
        ("exit_code", 75, 1),
        ("exit_code", [74, 75], [1, 2]),
    ],
)
def test_a_custom_rule_applies_where_it_matches_and_the_verdict_names_it(field, matching, other):
    def verdict(value):
        rule = custom(match={field: value}, retryable=True, blame="system")
        stage = first_seen(FLAKY, rules={"custom": [rule]}).stage()
        return stage.rule, stage.failure.rule, stage.failure.code, kind_of(stage)

    assert verdict(matching) == ("mine", "mine", "NonZeroExit", SYSTEM)
    assert verdict(other) == ("exit-code", "exit-code", "NonZeroExit", PERMANENT)


def test_the_first_rule_whose_every_field_matches_applies():
    rules = [
        custom("half", {"exit_code": 75, "namespace": "prod"}),
        custom("first", {"exit_code": 75}, hint="Ask {ops}."),
        custom("second", retryable=True),
    ]
    stage = first_seen(FLAKY, rules={"custom": rules}).stage()
    assert (stage.rule, stage.failure.hint, kind_of(stage)) == ("first", "Ask {ops}.", PERMANENT)


def test_a_rule_that_reverses_a_verdict_does_not_keep_its_advice():
    rules = {"custom": [custom(retryable=False)]}
    hint = first_seen(pod(deleted=5), rules=rules).stage().failure.hint
    assert hint == "The rule mine marks this as not worth a retry."


def test_a_custom_rule_never_makes_a_success_a_failure():
    item = pod(containers={"main": exited(0)})
    scene = first_seen(item, rules={"custom": [custom(retryable=False)]})
    assert scene.verdict() == ("Succeeded", "exited-zero")


def test_a_rule_for_one_pull_reason_holds_while_they_alternate():
    scene = Scene(rules={"custom": [custom(match={"reason": "ImagePullBackOff"}, grace="30s")]})
    for at, reason in enumerate(["ImagePullBackOff", "ErrImagePull"] * 3):
        scene.see(pending(waiting(reason)), at * 20)
    assert (scene.phases(), scene.stage().rule) == (["Pending", "Stuck"], "mine")


def test_other_rules_give_another_hash():
    changed = first_seen(FLAKY, rules={"retryable_exit_codes": [9]})
    assert changed.stage().rules_hash != first_seen(FLAKY).stage().rules_hash
