import json

import pytest

from podwire.consumers.verdicts import outputs
from podwire.schemas import status
from tests.builders import exited, pod, waiting
from tests.consumers.scenes import Scene, first_seen, pending

ANNOTATION = "podwire.dev/outputs"


def done(message="", annotation=None, code=0, **others):
    annotations = None if annotation is None else {ANNOTATION: annotation}
    states = {"main": exited(code, message=message), **others}
    return pod(containers=states, annotations=annotations)


@pytest.mark.parametrize("place", ["message", "annotation"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"rows": "12"}', {"rows": "12"}),
        ('[{"key": "tag", "value": "v1"}]', {"tag": "v1"}),
        ('{"n": 1, "ok": true, "x": [1, null]}', {"n": "1", "ok": "true", "x": "[1,null]"}),
        ('\ufeff{"a": "é\\u0000"}\r\n', {"a": "é\0"}),
        ('[1, {"value": "x"}, {"key": 2}, {"key": "a"}]', {"a": ""}),
        ('[{"key": "StartedAt", "value": "x", "type": 3}]', {}),
        ('{"cut": "of', {}),
        ('{"a": "\\ud800"}', {}),
        ("all done", {}),
        ("42", {}),
        ("null", {}),
        pytest.param("[" * 2000, {}, id="deep"),
    ],
)
def test_outputs_are_a_map_of_strings_and_never_change_the_verdict(place, text, expected):
    stage = first_seen(done(**{place: text})).stage()
    assert (stage.phase, stage.outputs) == ("Succeeded", expected)


def test_the_termination_message_wins_over_the_annotation():
    item = done('{"a": "late"}', '{"a": "early", "b": "kept"}')
    assert first_seen(item).stage().outputs == {"a": "late", "b": "kept"}


def test_a_helpers_message_is_not_outputs():
    assert first_seen(done(daprd=exited(0, message='{"a": "1"}'))).stage().outputs == {}


def test_a_failed_stage_has_outputs_too():
    assert first_seen(done('{"a": "1"}', code=1)).stage().outputs == {"a": "1"}


def test_outputs_that_come_after_the_exit_are_published_and_never_taken_back():
    scene = Scene().see(done('{"a": "1"}'), 10).see(done('{"a": "1"}', '{"b": "2"}'), 11)
    scene.see(done('{"a": "1"}'), 12)
    published = [record.outputs for record in scene.of(status.StageStatus)]
    assert published == [{"a": "1"}, {"a": "1", "b": "2"}]


def test_outputs_are_capped():
    many = json.dumps({str(number): "" for number in range(outputs.MAX_OUTPUTS + 1)})
    *kept, mark = first_seen(done(annotation=many)).stage().outputs
    assert (len(kept), mark) == (outputs.MAX_OUTPUTS, "podwire.dev/truncated")


def test_the_message_of_a_container_that_waits_is_not_outputs():
    item = pending(waiting("CreateContainerError", '{"error": "no space left"}'))
    assert first_seen(item).stage().outputs == {}
