import pytest

from podwire.schemas import status
from tests.builders import condition, exited, pod, running, waiting, warning
from tests.consumers.scenes import (
    PERMANENT,
    SYSTEM,
    USER,
    Scene,
    first_seen,
    kind_of,
    pending,
    seconds,
)

IMAGE = "registry.example/work:1"
MISSING = f'failed to resolve reference "{IMAGE}": {IMAGE}: not found'
BACK_OFF = f'Back-off pulling image "{IMAGE}"'
ON_FAILURE = {"restartPolicy": "OnFailure"}


def unscheduled(reason):
    said = {"conditions": [condition("PodScheduled", "False", reason)]}
    return pending(None, spec={"nodeName": ""}, status=said)


def waits(reason, message=""):
    return pending(waiting(reason, message))


def crashing(last, restarts=3, state=None):
    state = (state or waiting("CrashLoopBackOff")) | {"restartCount": restarts}
    return pod(containers={"main": state | {"lastState": last["state"]}}, spec=ON_FAILURE)


@pytest.mark.parametrize(
    ("item", "minutes", "rule", "kind"),
    [
        (waits("ErrImagePull", "429 Too Many Requests"), 15, "registry-busy", SYSTEM),
        (waits("ImagePullBackOff", MISSING), 3, "image-missing", PERMANENT),
        (waits("ImagePullBackOff", BACK_OFF), 15, "image-pull", SYSTEM),
        (waits("RegistryUnavailable"), 15, "image-pull", SYSTEM),
        (waits("ImageInspectError"), 15, "image-pull", SYSTEM),
        (waits("CreateContainerConfigError", 'secret "s" not found'), 3, "bad-config", PERMANENT),
        *(
            (waits("CreateContainerConfigError", message), 3, "config-unavailable", SYSTEM)
            for message in (
                "failed to sync secret cache: timed out waiting for the condition",
                'failed to prepare subPath for volumeMount "data"',
                "context deadline exceeded",
            )
        ),
        (waits("CreateContainerError", "no command specified"), 3, "no-command", PERMANENT),
        (waits("CreateContainerError", "name is reserved"), 3, "runtime-error", SYSTEM),
        (waits("ContainerCreating"), 30, "slow-start", SYSTEM),
        (pending({"state": {"waiting": {}}}), 30, "slow-start", SYSTEM),
        (waits("SomethingNew"), 5, "unknown-wait", SYSTEM),
        (pending(None), 10, "kubelet-silent", SYSTEM),
        (pod(status={"reason": "NodeLost"}), 5, "node-unreachable", SYSTEM),
        (pod(phase="Unknown"), 5, "node-unreachable", SYSTEM),
        (unscheduled("Unschedulable"), 15, "unschedulable", SYSTEM),
    ],
)
def test_a_wait_becomes_stuck_when_its_grace_period_runs_out(item, minutes, rule, kind):
    scene = Scene().see(item).wait(minutes * 60 - 1)
    assert scene.stage().phase in ("Pending", "Running")
    assert scene.stage().failure is None
    stage = scene.wait(minutes * 60 + 100).stage()
    assert (stage.phase, stage.final, stage.rule, kind_of(stage)) == ("Stuck", False, rule, kind)
    assert seconds(stage) == minutes * 60


@pytest.mark.parametrize("reason", ["InvalidImageName", "ErrImageNeverPull"])
def test_a_bad_image_reference_is_stuck_at_once(reason):
    stage = Scene().see(waits(reason)).stage()
    assert (stage.phase, stage.rule, kind_of(stage)) == ("Stuck", "bad-image-name", PERMANENT)


@pytest.mark.parametrize(
    "item",
    [
        unscheduled("SchedulingGated"),
        pending(waiting("PodInitializing"), init={"fetch": running()}),
    ],
)
def test_a_gate_or_a_running_init_container_has_no_timer(item):
    assert Scene().see(item).wait(86400).phases() == ["Pending"]


@pytest.mark.parametrize(
    ("message", "rule"),
    [
        ("toomanyrequests: You have reached your pull rate limit", "registry-busy"),
        ("pull QPS exceeded", "registry-busy"),
        ("failed to authorize: unexpected status: 502 Bad Gateway", "registry-busy"),
        ("authorization failed: dial tcp 192.0.2.1:443: i/o timeout", "registry-busy"),
        ("received unexpected HTTP status: 503", "registry-busy"),
        ("manifest unknown", "image-missing"),
        ("pull access denied, repository does not exist", "image-missing"),
        ("failed to authorize: unexpected status: 401 Unauthorized", "image-missing"),
        ("unexpected status: 403 Forbidden", "image-missing"),
        ("insufficient_scope: authorization failed", "image-missing"),
        ('failed to pull "r.example/app-429:1": r.example/app-429:1: not found', "image-missing"),
        ('failed to pull "r.example/timeout:502": not found', "image-missing"),
        ('Back-off pulling image "r.example/page-404:1"', "image-pull"),
        ('Back-off pulling image "unauthorized:1"', "image-pull"),
    ],
)
def test_a_pull_is_judged_by_its_cause_and_not_by_the_images_name(message, rule):
    assert first_seen(waits("ErrImagePull", message), 3600).verdict() == ("Stuck", rule)


def test_the_two_pull_reasons_are_one_state_and_the_last_cause_is_remembered():
    scene = Scene()
    for at in range(0, 240, 40):
        scene.see(waits("ErrImagePull", MISSING), at)
        scene.see(waits("ImagePullBackOff", BACK_OFF), at + 10)
    stages = [(r.phase, r.rule, seconds(r)) for r in scene.of(status.StageStatus)]
    assert stages == [("Pending", "image-missing", 0), ("Stuck", "image-missing", 180)]


def test_an_event_can_give_the_cause_of_a_pull():
    item = waits("ImagePullBackOff", BACK_OFF)
    event = warning(item, "Failed", f'Failed to pull image "{IMAGE}": manifest unknown')
    assert Scene().see(item).see(event, 1).wait(180).verdict() == ("Stuck", "image-missing")


def test_a_cause_is_not_held_against_another_image():
    mended = waits("ImagePullBackOff", "Back-off pulling image")
    mended["spec"]["containers"][0]["image"] = "registry.example/work:2"
    scene = Scene().see(waits("ErrImagePull", MISSING)).see(mended, 60).wait(300)
    assert scene.verdict() == ("Pending", "image-pull")


def test_one_containers_long_grace_period_does_not_hide_anothers_short_one():
    states = {"a": waiting("ImagePullBackOff"), "b": waiting("InvalidImageName")}
    stage = Scene().see(pod(phase="Pending", containers=states)).stage()
    assert (stage.phase, stage.failure.container) == ("Stuck", "b")


def test_init_containers_are_read_first():
    item = pending(waiting("PodInitializing"), init={"fetch": waiting("ErrImagePull", MISSING)})
    assert first_seen(item, 180).stage().failure.container == "fetch"


def test_running_work_is_not_stuck_for_want_of_a_helper():
    item = pod(containers={"main": running(), "istio-proxy": waiting("InvalidImageName")})
    assert first_seen(item, 3600).stage().phase == "Running"


def test_a_new_reason_is_shown():
    scene = Scene().see(waits("PreStartHookError")).see(waits("PostStartHookError"), 5)
    assert scene.stage().reason == "PostStartHookError"


@pytest.mark.parametrize(
    ("messages", "after", "rule"),
    [
        (['secret "s" not found'], 180, "volume-missing"),
        (['secret "s" not found', "timed out waiting for the condition"], 180, "volume-missing"),
        (["timed out waiting for the condition"], 1800, "slow-start"),
        (["driver name x not found in the list of registered CSI drivers"], 1800, "slow-start"),
    ],
)
def test_a_mount_event_says_whether_a_volume_is_missing(messages, after, rule):
    item = waits("ContainerCreating")
    scene = Scene().see(item)
    for message in messages:
        scene.see(warning(item, "FailedMount", message), 5)
    stage = scene.wait(3600).stage()
    assert (stage.phase, stage.rule, stage.reason) == ("Stuck", rule, "FailedMount")
    assert seconds(stage) == after


@pytest.mark.parametrize(
    ("last", "rule", "kind"),
    [
        (exited(2), "crash-loop", PERMANENT),
        (exited(137, "OOMKilled"), "out-of-memory", USER),
        (exited(137), "killed", USER),
        (exited(128, "StartError"), "start-error", SYSTEM),
    ],
)
def test_a_crash_loop_is_judged_by_its_last_exit(last, rule, kind):
    scene = Scene().see(crashing(last, restarts=2), 20).wait(3000)
    assert scene.stage().phase == "Running"
    stage = scene.see(crashing(last), 3000).stage()
    assert (stage.phase, stage.rule, kind_of(stage)) == ("Stuck", rule, kind)


def test_a_crash_loop_ends_after_a_minute_of_running():
    scene = Scene().see(crashing(exited(1)), 20)
    scene.see(crashing(exited(1), 4, running(100)), 100).wait(159)
    assert scene.phases() == ["Stuck"]
    assert scene.wait(160).phases() == ["Stuck", "Running"]


def test_a_helper_that_crashes_is_no_crash_loop():
    item = pod(containers={"main": running(), "daprd": waiting("CrashLoopBackOff", restarts=9)})
    assert first_seen(item, 3600).stage().phase == "Running"


@pytest.mark.parametrize("policy", ["Always", "OnFailure"])
@pytest.mark.parametrize(("code", "phase"), [(0, "Pending"), (1, "Stuck")])
def test_an_init_containers_crash_loop_ends_when_it_passes(policy, code, phase):
    parts = {"init": {"fetch": exited(code, restarts=3)}, "spec": {"restartPolicy": policy}}
    assert first_seen(pending(waiting("PodInitializing"), **parts)).stage().phase == phase
