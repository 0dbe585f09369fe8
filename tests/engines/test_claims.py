import pytest

from tests.engines import cyclone
from tests.engines.test_trust import filed

ANY_PAIR = {"namespace_pairs": [{"pods": "*", "owners": "*"}]}


@pytest.mark.parametrize(
    ("annotation", "value", "key"),
    [
        ("cyclone.dev/meta-namespace", "meta/job", "default/batch/cyclone/release"),
        ("workflowrun.cyclone.dev/name", "release/status", "default/batch/cyclone/release/status"),
    ],
)
def test_a_name_or_a_namespace_with_a_slash_names_no_owner(annotation, value, key):
    pod = cyclone.pod()
    pod["metadata"]["annotations"][annotation] = value
    assert filed(pod, security=ANY_PAIR) == (key, "")
