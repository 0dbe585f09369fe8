import pytest

from tests.builders import exited, pod, running, waiting, warning
from tests.consumers.scenes import PERMANENT, SYSTEM, USER, Scene, failed, first_seen, kind_of

NOT_ON_PATH = 'unable to start container process: exec: "nope": executable file not found in $PATH'
FORBIDDEN = 'unable to start container process: exec: "/app": permission denied'
BAD_MOUNT = (
    "unable to start container process: error during container init: "
    'error mounting "/var/x" to rootfs: no such file or directory'
)


def never_started(code, reason, message=""):
    state = exited(code, reason, message=message)
    state["state"]["terminated"]["startedAt"] = "1970-01-01T00:00:00Z"
    return state


@pytest.mark.parametrize(
    ("state", "rule", "kind"),
    [
        (exited(137, "OOMKilled"), "out-of-memory", USER),
        (exited(0, "OOMKilled"), "out-of-memory", USER),
        (exited(137), "killed", USER),
        (exited(143), "killed", USER),
        (exited(1), "exit-code", PERMANENT),
        (exited(139), "exit-code", PERMANENT),
        (never_started(128, "StartError", NOT_ON_PATH), "bad-command", PERMANENT),
        (exited(126, "ContainerCannotRun", message=FORBIDDEN), "bad-command", PERMANENT),
        (waiting("RunContainerError", NOT_ON_PATH), "bad-command", PERMANENT),
        (never_started(128, "StartError", BAD_MOUNT), "start-error", SYSTEM),
        (never_started(128, "StartError", "shim died"), "start-error", SYSTEM),
        (never_started(0, "Completed"), "start-error", SYSTEM),
        (never_started(128, "StartError", "init was OOM-killed"), "out-of-memory-at-start", USER),
        (exited(137, "ContainerStatusUnknown"), "container-lost", SYSTEM),
        (exited(255, "Unknown"), "container-lost", SYSTEM),
        ({"state": {"terminated": {}}}, "container-lost", SYSTEM),
        (running(), "pod-failed", SYSTEM),
    ],
)
def test_an_exit_gets_its_verdict(state, rule, kind):
    stage = first_seen(failed(state)).stage()
    assert (stage.phase, stage.final, stage.rule, kind_of(stage)) == ("Failed", True, rule, kind)
    assert stage.failure.rule == rule


def test_an_oom_kill_outranks_the_phase_succeeded():
    item = pod(phase="Succeeded", containers={"main": exited(0, "OOMKilled")})
    assert first_seen(item).verdict() == ("Failed", "out-of-memory")


@pytest.mark.parametrize(
    ("phase", "helper"), [("Running", running()), ("Failed", exited(1)), ("Failed", exited(137))]
)
def test_success_holds_whatever_helpers_and_the_phase_say(phase, helper):
    stage = first_seen(pod(phase=phase, containers={"main": exited(0), "daprd": helper})).stage()
    assert (stage.phase, stage.final, stage.failure) == ("Succeeded", True, None)


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_the_phase_decides_if_no_container_has_a_status(phase):
    assert first_seen(pod(phase=phase, containers={"main": None})).stage().phase == phase


def test_a_failed_init_container_is_the_cause():
    states = {"containers": {"main": waiting("PodInitializing")}, "init": {"fetch": exited(3)}}
    failure = first_seen(pod(phase="Pending", **states)).stage().failure
    assert (failure.container, failure.exit_code, failure.retryable) == ("fetch", 3, False)


@pytest.mark.parametrize(("main", "phase"), [(running(), "Running"), (exited(0), "Succeeded")])
def test_a_lost_init_status_does_not_fail_work_that_has_started(main, phase):
    item = pod(containers={"main": main}, init={"fetch": exited(137, "ContainerStatusUnknown")})
    assert first_seen(item).stage().phase == phase


def test_the_container_that_failed_first_is_the_cause():
    states = {"a": exited(1, at=20), "b": exited(137, "OOMKilled", at=10)}
    assert first_seen(pod(phase="Failed", containers=states)).stage().failure.container == "b"


def test_a_failed_pod_whose_container_waits_is_judged_by_its_last_exit():
    state = waiting("ContainerCreating") | {"lastState": exited(137, "OOMKilled")["state"]}
    assert first_seen(failed(state)).verdict() == ("Failed", "out-of-memory")


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ("disk full\n", "disk full"),
        ("[ERROR] no input", "[ERROR] no input"),
        ('{\n  "rows": 1\n}', "container main exited with code 1"),
        ("\x1b[31m\x00{pod}", "\x1b[31m\x00{pod}"),
    ],
)
def test_a_termination_message_explains_a_failure_unless_it_is_outputs(said, message):
    assert first_seen(failed(exited(1, message=said))).stage().message == message


def test_nothing_changes_a_final_phase():
    done = pod(containers={"main": exited(0), "istio-proxy": running()})
    scene = Scene().see(done, 10)
    scene.see(warning(done, "Evicted", "Usage of EmptyDir volume", at=5), 11)
    scene.see(failed(exited(137), status={"reason": "Evicted"}), 12)
    scene.see(pod(deleted=1), 13, "DELETED").see(pod(), 14)
    assert scene.phases() == ["Succeeded"]


@pytest.mark.parametrize("order", [1, -1])
def test_within_one_second_a_signal_is_the_cause_and_a_plain_error_its_effect(order):
    states = [("reader", exited(1, at=10)), ("writer", exited(137, "OOMKilled", at=10))]
    failure = first_seen(pod(phase="Failed", containers=dict(states[::order]))).stage().failure
    assert (failure.container, failure.code) == ("writer", "OOMKilled")


@pytest.mark.parametrize(("deleted", "rule"), [(15, "deleted"), (21, "exited-zero")])
def test_success_needs_the_last_deciding_container_to_exit_before_a_deletion(deleted, rule):
    states = {"quick": exited(0, at=10), "slow": exited(0, at=20)}
    assert first_seen(pod(containers=states, deleted=deleted)).stage().rule == rule
