from podwire.schemas import status
from tests.builders import condition, exited, millis, pod, resource, running, stamp, waiting
from tests.consumers.scenes import Scene, attempt, failed, first_seen, pending

BOUND = {"conditions": [condition("PodScheduled", at=5)], "startTime": stamp(5)}
SPOT = {"topology.kubernetes.io/zone": "eu-1a", "karpenter.sh/capacity-type": "spot"}
NODE = resource("v1", "Node", "node-1", metadata={"labels": SPOT})


def durations(scene):
    failure = scene.stage().failure
    return failure.queued_seconds, failure.starting_seconds, failure.running_seconds


def test_a_failure_says_where_and_what_ran():
    item = failed(exited(137, "OOMKilled"))
    item["spec"]["containers"][0]["resources"] = {"limits": {"memory": "64Mi", "cpu": 2}}
    failure = Scene().see(NODE).see(item, 10).stage().failure
    assert (failure.node, failure.zone, failure.capacity) == ("node-1", "eu-1a", "spot")
    assert (failure.image, failure.container) == ("registry.example/work:1", "main")
    assert failure.limits == {"memory": "64Mi", "cpu": "2"}
    assert "limit: 64Mi" in failure.hint


def test_a_nodes_zone_is_remembered_after_the_node_has_gone():
    scene = Scene().see(NODE).see(pod()).see(NODE, 5, "DELETED").see(pod(deleted=9), 9)
    assert (scene.stage().failure.zone, scene.stage().failure.capacity) == ("eu-1a", "spot")


def test_a_failure_says_how_long_it_queued_started_and_ran():
    assert durations(first_seen(failed(exited(1, since=12, at=42), status=BOUND))) == (5, 7, 30)


def test_a_pod_with_no_node_has_only_queued():
    item = pending(None, spec={"nodeName": ""}, deleted=100)
    assert durations(first_seen(item)) == (100, None, None)


def test_a_start_in_1970_feeds_no_duration():
    state = exited(128, "StartError", at=9)
    state["state"]["terminated"]["startedAt"] = "1970-01-01T00:00:00Z"
    assert durations(first_seen(failed(state, status=BOUND))) == (5, 4, None)


def test_a_crash_loop_gives_the_times_of_its_last_run():
    last = exited(1, since=50, at=52)["state"]
    state = waiting("CrashLoopBackOff", restarts=3) | {"lastState": last}
    assert durations(first_seen(pod(containers={"main": state}, status=BOUND))) == (5, 45, 2)


def test_log_links_are_filled_in_and_escaped():
    links = [
        {"name": "a", "url": "https://logs.example/${namespace}/${pod}/${container}?q=${stage}"},
        {"name": "b", "url": "https://logs.example/?$$t=${start}&u=${start_unix}&v=${end_ms}"},
    ]
    item = failed(status=BOUND, labels={"podwire.dev/run": "r", "podwire.dev/stage": "a&b /é#"})
    found = first_seen(item, log_links=links).stage().failure.log_links
    times = f"2026-03-01T12%3A00%3A05.000Z&u={millis(5) // 1000}&v={millis(10)}"
    assert [(link.name, link.url) for link in found] == [
        ("a", "https://logs.example/batch/work-1/main?q=a%26b%20%2F%C3%A9%23"),
        ("b", f"https://logs.example/?$t={times}"),
    ]


def test_chosen_labels_are_on_every_record():
    labels = attempt("work-1")["metadata"]["labels"] | {"team": "data", "other": "x"}
    item = pod(containers={"main": exited(1), "istio-proxy": running()}, labels=labels)
    scene = first_seen(item, labels=["team", "absent"]).wait(1000)
    kinds = {status.StageStatus, status.WorkflowStatus, status.StageFailure, status.Completion}
    assert {type(record) for record in scene.published} == {*kinds, status.Cleanup}
    assert all(record.labels == {"team": "data"} for record in scene.published)
