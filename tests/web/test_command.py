import json
import signal
import socket

import pytest

from podwire.cli import main
from podwire.errors import BadInput
from podwire.settings.web import WebSettings
from podwire.web import server
from tests.web import recordings
from tests.web.served import Served

TOKEN = "a-token-for-these-tests"


@pytest.fixture
def refusal(capsys):
    def run(*arguments, code=2):
        assert main.run(["web", *map(str, arguments)]) == code
        [line] = capsys.readouterr().err.splitlines()
        return line

    return run


def test_beyond_loopback_it_needs_a_token_or_a_proxy(refusal, monkeypatch):
    assert "web.token" in refusal("--listen", "0.0.0.0:0")
    monkeypatch.setenv("PODWIRE_WEB_LISTEN", ":0")
    assert "web.behind_proxy" in refusal()


@pytest.mark.parametrize("settings", [WebSettings(token=TOKEN), WebSettings(behind_proxy=True)])
def test_either_lets_it_listen_beyond_loopback(settings, monkeypatch):
    asked = []

    def refuse(address, family):  # No test opens a port to the network.
        asked.append(address)
        raise PermissionError(13, "")

    monkeypatch.setattr(socket, "create_server", refuse)
    with pytest.raises(BadInput, match="Permission denied"):
        server.listen(("0.0.0.0", 80), settings)
    assert asked == [("0.0.0.0", 80)]


def test_bad_input_gets_one_line(refusal, tmp_path, monkeypatch):
    assert "HOST:PORT" in refusal("--listen", "8080")
    assert "HOST:PORT" in refusal("--listen", "127.0.0.1:99999")
    assert "absent.json" in refusal("--listen", "127.0.0.1:0", "--from", tmp_path / "absent.json")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal("--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    monkeypatch.setenv("PODWIRE_WEB_TOKEN", "two words")
    line = refusal()
    assert "PODWIRE_WEB_TOKEN" in line
    assert "two words" not in line


def test_a_bus_that_cannot_be_read_is_exit_code_3(refusal, tmp_path):
    (tmp_path / "bus.db").write_text("not a database" * 100)
    assert "embedded bus" in refusal("--listen", "127.0.0.1:0", "--data-dir", tmp_path, code=3)


def test_the_token_guards_the_api_and_is_never_printed(site):
    web = Served(site.configure(web={"token": f"{TOKEN}\n", "behind_proxy": True}), "-v")
    for wrong in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é"):
        assert web.request("/api/v1/runs", Authorization=wrong).status == 401
    through_a_proxy = {"Authorization": f"Bearer {TOKEN}", "Host": "podwire.example"}
    assert web.request("/api/v1/runs", **through_a_proxy).json["total"] == 0
    assert web.request("/healthz").body == b"ok\n"
    assert web.process.stop(signal.SIGINT) == 0
    assert TOKEN not in web.process.stderr + web.process.stdout


def test_a_damaged_recording_shows_what_it_holds(site, tmp_path):
    file = recordings.save(tmp_path / "cut.jsonl", recordings.many_runs(2))
    file.write_text(file.read_text() + '{"type": "ADD')
    web = Served(site, "--from", file)
    assert web.runs(phase="Succeeded") == ["run-1", "run-0"]
    [problem] = web.get("overview")["problems"]
    assert "cut.jsonl" in problem


def test_a_dump_is_dated_by_its_own_timestamps(site, tmp_path):
    file = tmp_path / "pod.json"
    file.write_text(json.dumps(recordings.life("run", "pod", code=1)[-1]["object"]))
    [attempt] = Served(site, "--from", file).get("attempts", key="default/batch/podwire/run")[
        "items"
    ]
    spans = [(span["phase"], span["start"][17:19]) for span in attempt["spans"]]
    assert spans == [("Pending", "00"), ("Running", "01"), ("Failed", "10")]


def test_it_follows_kafka_from_before_its_topics_exist(site, kafka, tmp_path):
    web = Served(site.configure(bus={"brokers": kafka.bootstrap}), "-n", "batch")
    assert web.runs() == []
    elsewhere = recordings.life("elsewhere", "pod", namespace="other")
    file = recordings.save(tmp_path / "runs.jsonl", recordings.many_runs(10), elsewhere)
    assert site.run("up", "--from", file)[0] == 0
    site.until(lambda: web.get("runs")["phases"] == {"Succeeded": 9, "Failed": 1})
    site.until(lambda: web.runs(node="node-3") == ["run-3"])
    for n in range(10):  # They lie on several partitions.
        explained = web.get("explanation", key=f"default/batch/podwire/run-{n}")
        assert ("NonZeroExit" in explained["why"], explained["notes"]) == (n == 9, [])
    assert web.process.stop() == 0
