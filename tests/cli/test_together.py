import gzip
import json

from tests import builders as b
from tests.cli import histories


def test_the_bus_publishes_what_a_replay_derives(podwire, demo_bus):
    replayed = podwire("replay", "demo", "-o", "json")
    for topic in ("stage-status", "workflow-status", "completions", "failures", "cleanups"):
        published = podwire("tail", topic, "-e", "-o", "json", *demo_bus)
        assert published.values(topic) == replayed.values(topic)


def test_the_demo_leaves_nothing_on_the_default_bus(podwire):
    assert "nightly" in podwire("up", "--from", "demo").out
    assert podwire("get").out == ""


def test_a_file_that_is_fed_again_takes_effect_once_even_when_gzipped(podwire, save, tmp_path):
    podwire("up", "--from", save("r.jsonl", *histories.run("a")))
    once = podwire("tail", "pod-events", "--run", "a", "-e").out
    (tmp_path / "r.gz").write_bytes(gzip.compress((tmp_path / "r.jsonl").read_bytes()))
    again = podwire("up", "--from", "r.gz")
    assert "Succeeded" in again.out and "on this bus already" in again.err
    assert podwire("tail", "pod-events", "--run", "a", "-e").out == once != ""


def test_a_run_that_is_piped_in_twice_ends_once(podwire):
    events = "".join(json.dumps(event) for event in histories.run("a")).encode()
    for _ in range(2):
        podwire("up", "--from", "-", stdin=events)
    published = podwire("tail", "workflow-status", "-e", "-o", "json").values("workflow-status")
    assert [run["phase"] for run in published if run["ended_by"]] == ["Succeeded"]


def test_feeding_a_file_again_can_move_its_clock_on(podwire, save):
    save("r.jsonl", b.event(histories.unschedulable("a"), 0, "ADDED"))
    assert "1 pending" in podwire("up", "--from", "r.jsonl").out
    assert "1 stuck" in podwire("up", "--from", "r.jsonl", "--now", b.stamp(3600)).out


def test_a_file_that_is_cut_off_still_shows_its_runs(podwire, save):
    result = podwire("up", "--from", save("r.jsonl", *histories.run("a"), '{"type": "ADD'))
    assert "line 3: the value that starts here is cut off" in result.refusal
    assert "Succeeded" in result.out
