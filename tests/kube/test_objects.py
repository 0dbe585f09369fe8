import pytest

from podwire.kube import objects


@pytest.mark.parametrize(
    ("written", "read"), [("1", 1), (1.0, 1), (1.5, None), ("x", None), ([], None)]
)
def test_an_exit_code_is_read_however_a_tool_spelled_it_and_never_guessed(written, read):
    detail = objects.from_plain({"exitCode": written, "reason": "Error"}, objects.StateDetail)

    assert (detail.exit_code, detail.reason) == (read, "Error")
