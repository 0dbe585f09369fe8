"""No text in a termination message changes a verdict, or gives outputs that are not text."""

import json

from hypothesis import given
from hypothesis import strategies as st

from podwire.kube.redaction import Redactor
from tests import builders as b
from tests.fuzzing.strategies import damaged, fuzz, json_values, with_odd_values
from tests.story import Story

SOUND = st.sampled_from(
    [
        {"rows": 12, "dsn": "pg://a:b@db", "nested": {"a": [1.5]}},
        [{"key": "a", "value": "b", "type": 1}, {"key": "c", "value": ["d"]}],
        {"parameters": [{"name": "a", "value": "b"}], "result": "c"},
    ]
)
TEXTS = st.one_of(
    (json_values | with_odd_values(SOUND)).map(json.dumps),
    damaged(SOUND.map(lambda value: json.dumps(value).encode())).map(
        lambda data: data.decode(errors="replace")
    ),
)
ARGO = {"workflows.argoproj.io/workflow": "run"}


@fuzz
@given(TEXTS, TEXTS)
def test_any_text_leaves_a_success_a_success(message, annotation):
    pod = b.pod(
        labels=ARGO,
        annotations={"workflows.argoproj.io/outputs": annotation},
        containers={"main": b.exited(message=message)},
    )
    stage = Story().see(pod).stage()
    assert stage.phase == "Succeeded"
    assert {type(part) for pair in stage.outputs.items() for part in pair} <= {str}


@fuzz
@given(st.text(), st.text())
def test_a_known_secret_is_gone_whatever_surrounds_it(before, after):
    assert "s3cr3t-v4lue" not in Redactor().message(
        f"{before}s3cr3t-v4lue{after}", ["s3cr3t-v4lue"]
    )
