"""Past a limit something is cut and marked, and every record and entry of state still fits."""

import json
import resource
import subprocess
import sys

import pytest

from podwire.bus import base
from podwire.kube import objects
from podwire.schemas import codec, log, topics
from tests import builders as b
from tests.engines import cyclone
from tests.story import Story

# Six bytes each in JSON, and four in UTF-8.
CONTROL, WIDE = "\x01", "😀"


def containers(count, code=0, message=""):
    return {f"c{number}": b.exited(code, message=message) for number in range(count)}


def task_result(value):
    parts = {"metadata": {"labels": {"workflows.argoproj.io/workflow": "run"}}}
    outputs = {"parameters": [{"name": "big", "value": value}]}
    return b.resource(
        "argoproj.io/v1alpha1", "WorkflowTaskResult", "work-1", outputs=outputs, **parts
    )


def declaring(number):
    stages = ",".join(f"{number}-{stage}-{CONTROL * 400}" for stage in range(100))
    return b.pod(f"pod-{number}", annotations={"podwire.dev/stages": stages})


LARGEST = {
    "messages": lambda: [b.pod(containers=containers(600, 1, CONTROL * 5000))],
    "annotations": lambda: [b.pod(annotations={"podwire.dev/note": CONTROL * 250_000})],
    "outputs": lambda: [
        b.pod(
            containers={n: b.exited(message=json.dumps({n: WIDE * 300})) for n in containers(400)}
        )
    ],
    "an owner's outputs": lambda: [task_result('"' * 700_000)],
    "optional stages": lambda: [
        cyclone.workflow_run(stages={f"{n}{CONTROL * 250}": {"trivial": True} for n in range(999)})
    ],
    "declared stages": lambda: [declaring(number) for number in range(9)],
}


@pytest.mark.parametrize("case", LARGEST)
def test_no_object_makes_a_record_or_state_that_the_bus_would_refuse(case):
    story = Story()
    for item in LARGEST[case]():
        story.see(item, 20)
    records = [*(record for _, record in story.wait(30).log), *story.published]
    encoded = [codec.of(topics.OF_RECORD[type(record)]).encode(record) for record in records]
    encoded += [value for _, value in story.step.state.take_changes() if value]
    assert max(map(len, encoded)) < base.MAX_RECORD_BYTES


def test_the_largest_outputs_that_kubernetes_takes_in_an_annotation_arrive_whole():
    outputs = {"table": "x" * 260_000}
    pod = b.pod(annotations={"podwire.dev/outputs": json.dumps(outputs)})
    assert Story().see(pod).stage().outputs == outputs


def test_outputs_that_were_cut_say_so():
    pod = b.pod(labels={"workflows.argoproj.io/workflow": "run"})
    story = Story().see(pod).see(task_result("x" * 700_000))
    assert story.stage().outputs == {log.TRUNCATED_KEY: "true"}


def test_one_failure_among_too_many_containers_is_kept_and_the_cut_is_marked():
    story = Story().see(b.pod(containers=containers(700) | {"last": b.exited(3)}))
    assert (story.stage().failure.container, story.log[-1][1].pod.truncated) == ("last", True)


def test_an_annotation_that_rules_read_is_not_crowded_out():
    noise = {f"podwire.dev/a{number}": "" for number in range(300)}
    story = Story().see(b.pod(annotations=noise | {"podwire.dev/outputs": '{"a": "b"}'}))
    assert story.stage().outputs == {"a": "b"}
    assert log.TRUNCATED_KEY in story.log[-1][1].pod.annotations


def test_one_object_that_is_nested_too_deeply_does_not_spoil_its_list():
    deep = b'{"metadata": {"name": "deep ]"}, "spec": {"a": %b, "b": 1}}' % (
        b"[" * 9000 + b"]" * 9000
    )
    body = b'{"metadata": {}, "items": [%b, {"metadata": {"name": "next"}}]}' % deep
    first, second = objects.decode(body, objects.Page[objects.Owner]).items
    assert (first.metadata.name, first.at("spec.b"), second.metadata.name) == ("deep ]", 1, "next")


def test_the_largest_inputs_are_answered_under_a_cap_on_memory_and_cpu(tmp_path):
    env = [{"name": f"V{number}", "value": f"value-{number:08}"} for number in range(60)]
    specs = [{"name": name, "env": env} for name in containers(400)]
    pods = [
        b.pod("a", containers=containers(5000, 1, "m" * 200)),
        b.pod("b", containers=containers(400, 1, "m" * 2000), spec={"containers": specs}),
        b.pod("c", containers=containers(1, 1, "a" * 20_000_000)),
    ]
    lines = [*(json.dumps(b.event(pod)) for pod in pods), "[" * 1_000_000]
    (tmp_path / "large.jsonl").write_text("\n".join(lines))
    rule = {"name": "slow", "match": {"message": "(a+)+b"}, "retryable": True}
    settings = {"rules": {"custom": [rule]}, "security": {"redact": ["(a*)*b|a"]}}
    (tmp_path / "settings.yaml").write_text(json.dumps(settings))

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    command = [sys.executable, "-c", "from podwire.cli.main import main; main()", "replay"]
    arguments = ["large.jsonl", "-o", "json", "--config", "settings.yaml"]
    ended = subprocess.run(
        [*command, *arguments], cwd=tmp_path, preexec_fn=cap, capture_output=True, check=False
    )

    printed = [json.loads(line) for line in ended.stdout.splitlines()]
    assert [line["value"]["pod"] for line in printed if line["topic"] == "failures"] == list("abc")
    assert (ended.returncode, len(ended.stderr.splitlines())) == (2, 1)
    assert b"line 4: the JSON is nested too deeply" in ended.stderr
