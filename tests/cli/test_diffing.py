import pytest

from podwire import bus, times
from podwire.bus import base
from podwire.schemas import log
from podwire.settings import loading
from tests import builders as b
from tests.cli import histories


@pytest.fixture(autouse=True)
def files(save):
    save("r.jsonl", *histories.run("a", 75), *histories.run("b", 1, at=20))
    save("new.yaml", "rules: {retryable_exit_codes: [75]}")


def test_other_settings_list_only_the_verdicts_that_change(podwire):
    result = podwire("replay", "r.jsonl", "--diff", "--config", "new.yaml", "-o", "json")
    changes = [
        (c["subject"], c["before"]["retryable"], c["after"]["retryable"]) for c in result.json
    ]
    assert changes == [("epoch 1", False, True), ("pod a-1", False, True)]
    assert result.code == 1 and "2 of 4 verdicts differ from the default settings" in result.err


def test_the_same_settings_on_both_sides_exit_0(podwire):
    assert podwire("replay", "r.jsonl", "--config", "new.yaml", "--against", "new.yaml")[:2] == (
        0,
        "",
    )


def test_standard_input_serves_both_sides(podwire, tmp_path):
    events = (tmp_path / "r.jsonl").read_bytes()
    result = podwire("replay", "-", "--diff", "--config", "new.yaml", stdin=events)
    assert result.code == 1 and "NonZeroExit (retryable, user)" in result.out


def test_the_output_of_an_earlier_build_can_be_the_other_side(podwire, save):
    save("earlier.jsonl", podwire("replay", "r.jsonl", "-o", "json").out)
    assert podwire("replay", "r.jsonl", "--against", "earlier.jsonl").code == 0
    assert podwire("replay", "r.jsonl", "--against", "earlier.jsonl", "--config=new.yaml").code == 1


def test_a_recording_is_refused_as_the_other_side(podwire, save):
    save("log.jsonl", podwire("record", "--from", "r.jsonl").out)
    for recording in ("log.jsonl", "r.jsonl"):
        assert (
            "--against takes settings"
            in podwire("replay", "r.jsonl", "--against", recording).refusal
        )


def test_the_log_is_compared_with_what_was_published(podwire, demo_bus):
    assert podwire("replay", "--diff", *demo_bus)[:2] == (0, "")
    podwire("up", "--from", "r.jsonl")
    assert podwire("replay", "--diff", "--config", "new.yaml").code == 1
    assert podwire("replay", "--diff", "--config", "new.yaml", "--run", "b").code == 0


def test_what_the_consumers_have_not_read_yet_is_no_difference(podwire):
    podwire("up", "--from", "r.jsonl")
    pod = log.Pod(uid="new", name="new", profile="podwire", phase="Running")
    unread = base.outgoing("default/batch/podwire/c", log.PodChange(b.millis(99), "w", pod=pod))
    writer = bus.connect(loading.load().bus).writer("test", None)
    writer.commit([unread])
    writer.close()
    assert "podwire/c" in podwire("replay", "-o", "json").out
    assert podwire("replay", "--diff")[:2] == (0, "")


def test_a_run_that_retention_took_from_one_topic_only_is_no_difference(podwire, save, monkeypatch):
    podwire("up", "--from", "r.jsonl")
    later = times.now() + 8 * times.DAY
    monkeypatch.setattr(times, "now", lambda: later)
    podwire("up", "--from", save("owner.jsonl", b.event(b.job(created=99), 99, "ADDED")))
    assert "a-1" in podwire("tail", "stage-status", "-e").out
    assert podwire("replay", "--diff")[:2] == (0, "")
