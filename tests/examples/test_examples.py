"""The Python examples, run as their users would, on a bus that has been through the demo."""

import contextlib
import os
import sys
from pathlib import Path

import pytest

from podwire.client import Client, StageStatus
from tests import waiting
from tests.processes import Process, Site

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def settings_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    with contextlib.closing(Site(directory)) as site, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PODWIRE_")]:
            patch.delenv(name)
        assert site.run("up", "--from", "demo")[0] == 0
    return directory / "settings.yaml"


@pytest.fixture
def start(settings_file, monkeypatch, tmp_path):
    monkeypatch.setenv("PODWIRE_CONFIG", str(settings_file))
    started = []

    def example(name, *arguments):
        command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
        started.append(Process(command, tmp_path / f"example-{len(started)}"))
        return started[-1]

    yield example
    for process in started:
        process.popen.kill()
        process.popen.wait()
        assert "Traceback" not in process.stderr, process.stderr


def printed(process, count):
    waiting.until(lambda: process.stdout.count("\n") >= count, 90, lambda: process.stderr)
    return process.stdout.splitlines()


def test_retry_takes_the_system_failures_that_are_safe_to_retry(start, tmp_path):
    failed = [run for run in Client().runs() if run.failure]
    system = {run.run: run.failure for run in failed if run.failure.blame == "system"}
    safe = {name for name, failure in system.items() if not failure.may_still_run}
    assert "node-pressure" in safe and "node-lost" in system.keys() - safe

    retry = start("retry_system_failures", "--hours", "200000", "--", "touch", "{namespace}.{run}")

    assert "batch/node-pressure: NodePressure: retried" in printed(retry, len(safe))
    assert {file.name for file in tmp_path.glob("batch.*")} == {f"batch.{name}" for name in safe}


def test_the_alert_names_each_stuck_stage_and_its_cause(start):
    with Client().subscribe(StageStatus, follow=False) as stages:
        stuck = {stage.pod_uid for stage in stages if stage.phase == "Stuck"}

    alert = start("alert_on_stuck_stages")
    waiting.until(lambda: alert.stdout.count("STUCK ") == len(stuck), 90, lambda: alert.stderr)

    [line] = [line for line in alert.stdout.splitlines() if "batch/image-not-found," in line]
    assert line.startswith("STUCK") and "ImageNotFound" in line


@pytest.mark.parametrize(
    ("run", "code", "said"),
    [("nightly", 0, "nightly: Succeeded"), ("oom", 1, "OOMKilled"), ("crash-loop", 124, "Running")],
)
def test_waiting_in_ci_exits_with_the_runs_result(start, run, code, said):
    wait = start("wait_in_ci", run, "-n", "batch", "--timeout", "0")
    assert wait.wait() == code
    assert said in wait.stdout + wait.stderr
