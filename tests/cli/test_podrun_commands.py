import contextlib
import re
import threading
from pathlib import Path

import pytest
import yaml

from podwire.kube.api import Api
from tests import servers, waiting
from tests.podruns import written
from tests.podruns.written import container, manifest, stage

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def no_kubeconfig(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture
def runs(cluster):
    written.install_crd(cluster.server)
    return lambda: {
        run["metadata"]["name"]: run
        for run in cluster.server.request("GET", written.path(cluster.namespace))["items"]
    }


@contextlib.contextmanager
def playing_the_launcher(cluster, name, *statuses, then_delete=False):
    path = written.path(cluster.namespace, name)

    def exists():
        with contextlib.suppress(servers.ApiError):
            return cluster.server.request("GET", path)

    def play():
        waiting.until(exists)
        for status in statuses:
            cluster.server.request("PATCH", f"{path}/status", status)
        if then_delete:
            cluster.server.request("DELETE", path)

    thread = threading.Thread(target=play)
    thread.start()
    yield
    thread.join()


def test_a_dry_run_lists_what_every_first_attempt_would_create(podwire, save):
    array = stage(
        array={"size": 3, "parallelism": 1},
        services=[{"ports": [80]}],
        resources={"limits": {"cpu": 9}},
    )
    platform = "launcher: {resources: {defaults: {memory: 1Gi}, limits: {cpu: 0.5}}}"
    flags = [
        save("run.json", manifest(array, stage(name="b"))),
        "--config",
        save("s.yaml", platform),
    ]
    result = podwire("submit", *flags, "--dry-run", "-o", "json")
    [listed] = result.json
    assert (result.code, listed["apiVersion"], listed["kind"]) == (0, "v1", "List")
    assert [each["kind"] for each in listed["items"]] == ["Pod", "Service"] * 3 + ["Pod"]
    [main] = listed["items"][0]["spec"]["containers"]
    assert main["resources"]["limits"] == {"cpu": "0.5", "memory": "1Gi"}
    assert "the cpu limit was clamped from 9 to the platform's limit, 0.5" in result.err
    assert yaml.safe_load(podwire("submit", *flags, "--dry-run", "-o", "yaml").out) == listed
    names = [f"{each['kind'].lower()}/{each['metadata']['name']}" for each in listed["items"]]
    assert podwire("submit", *flags, "--dry-run").out.split() == names


def test_yaml_quotes_what_kubectl_would_take_for_a_number_or_a_switch(podwire):
    printed = podwire(
        "submit", "--image", "a", "--dry-run", "-o", "yaml", "--", "y", "1e3", "089"
    ).out
    assert re.findall(r"- '(\w+)'", printed) == ["y", "1e3", "089"]


def test_a_plain_command_needs_no_file(podwire):
    flags = "--image example.com:5000/tools/My_Tool:1 --array 2 --memory 1Gi --env A=b=c -n batch"
    result = podwire(
        "submit", *flags.split(), "--dry-run", "-ojson", "--", "ls", "-n", "{{.index}}"
    )
    _, pod = result.json[0]["items"]
    [main] = pod["spec"]["containers"]
    assert (pod["metadata"]["name"][:8], pod["metadata"]["namespace"]) == ("my-tool-", "batch")
    assert (main["command"], main["env"][-1]) == (["ls", "-n", "1"], {"name": "A", "value": "b=c"})
    assert main["resources"]["limits"] == {"memory": "1Gi"}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("", "give a PodRun's file, or --image"),
        ("missing.yaml", "cannot read missing.yaml"),
        ("-", "standard input holds no PodRun"),
        ("run.yaml --array 3", "--array goes with --image"),
        ("--image a --parallelism 3", "add --array N"),
        ("--image a --array 0", "array.size: expected a whole number >= 1"),
        ("--image a --memory 1GB", "resources.requests.memory: '1GB' is not a quantity"),
        ("--image a --env A", "--env takes NAME=VALUE"),
        ("--image a --timeout 1s", "add --wait"),
        ("--image a --wait --dry-run", "nothing to wait for"),
        ("--image a -n a -n b", "one namespace"),
    ],
)
def test_bad_usage_is_refused_before_any_cluster_is_asked(podwire, arguments, problem):
    assert problem in podwire("submit", *arguments.split()).refusal


def test_the_example_and_the_podruns_in_the_docs_are_right(podwire):
    blocks = re.findall(
        r"```yaml\n(apiVersion.*?)```", (ROOT / "docs" / "podruns.md").read_text(), re.DOTALL
    )
    assert blocks
    for text in [*blocks, (ROOT / "examples" / "podrun.yaml").read_text()]:
        result = podwire("submit", "-", "--dry-run", stdin=text.encode())
        assert (result.code, result.err) == (0, "")


def test_a_missing_crd_is_named(podwire, save, cluster, monkeypatch):
    # The shared server may have the CRD, so ask it for a kind that it cannot have.
    request = Api.request
    monkeypatch.setattr(
        Api,
        "request",
        lambda api, verb, path, **more: request(
            api, verb, path.replace("podwire.dev", "absent.test"), **more
        ),
    )
    for arguments in (["submit", save("run.json", manifest())], ["cancel", "resize"]):
        result = podwire(*arguments, *cluster.flags)
        assert (result.code, "has no PodRun CRD" in result.err) == (3, True)


def test_submit_creates_what_was_written(podwire, save, cluster, runs):
    named = manifest(
        stage(container(args=["{{.index}}"]), array={"size": 2}), createAs={"user": "ann"}
    )
    generated = manifest(metadata={"name": "", "generateName": "nightly-"})
    result = podwire(
        "submit", "-f", save("runs.json", named, generated), "-o", "name", *cluster.flags
    )
    first, second = result.out.split()
    assert (result.code, first, second[:8], set(runs())) == (
        0,
        "resize",
        "nightly-",
        {first, second},
    )
    assert runs()["resize"]["spec"] == named["spec"]


def test_one_run_that_the_server_refuses_starts_none(podwire, save, cluster, runs):
    assert (
        podwire("submit", save("a.json", manifest()), *cluster.flags).out
        == "podrun/resize created\n"
    )
    both = save("b.json", manifest(metadata={"name": "new"}), manifest())
    assert '"resize" already exists' in podwire("submit", both, *cluster.flags).refusal
    assert list(runs()) == ["resize"]
    elsewhere = podwire("submit", "a.json", *cluster.flags[:2], "-n", "nowhere")
    assert 'namespaces "nowhere" not found' in elsewhere.refusal


@pytest.mark.parametrize(("phase", "code"), [("Succeeded", 0), ("Failed", 1), ("Cancelled", 1)])
def test_wait_exits_by_the_ending_even_if_the_run_is_deleted_at_once(
    podwire, save, cluster, runs, phase, code
):
    running = {"status": {"phase": "Running", "progress": "0/1", "notes": ["clamped\x1b"]}}
    with playing_the_launcher(
        cluster, "resize", running, written.finished(phase), then_delete=True
    ):
        result = podwire("submit", save("run.json", manifest()), "--wait", "-ojson", *cluster.flags)
    [ended] = result.json
    assert (result.code, ended["status"]["phase"]) == (code, phase)
    assert result.err.splitlines()[1:] == ["podwire: clamped\\x1b", "podwire: resize Running 0/1"]


def test_wait_follows_every_run_and_fails_if_one_is_deleted(podwire, save, cluster, runs):
    file = save("runs.json", manifest(), manifest(metadata={"name": "other"}))
    with (
        playing_the_launcher(cluster, "resize", then_delete=True),
        playing_the_launcher(cluster, "other", written.finished("Succeeded")),
    ):
        result = podwire("submit", file, "--wait", *cluster.flags)
    assert result.code == 1
    assert "podrun/other Succeeded\n" in result.out
    assert "podrun/resize Cancelled: Deleted" in result.out


def test_a_timeout_leaves_the_run_alone(podwire, cluster, runs):
    result = podwire(
        "submit", "--image=a", "--name=slow", "--wait", "--timeout=0.3s", *cluster.flags
    )
    assert (result.code, "slow has not started after 0.3s" in result.err) == (124, True)
    assert "cancel" not in runs()["slow"]["spec"]


def test_cancel_marks_each_run_that_has_not_ended(podwire, save, cluster, runs):
    podwire(
        "submit", save("runs.json", manifest(), manifest(metadata={"name": "done"})), *cluster.flags
    )
    cluster.server.request(
        "PATCH", written.path(cluster.namespace, "done/status"), written.finished("Failed")
    )
    result = podwire("cancel", "typo", "podrun/resize", "done", "resize", *cluster.flags)
    assert '"typo" not found' in result.refusal
    assert result.out.splitlines() == [
        "podrun/resize cancelled",
        "podrun/done has already ended: Failed",
        "podrun/resize cancelled",
    ]
    assert {name: run["spec"].get("cancel") for name, run in runs().items()} == {
        "resize": True,
        "done": None,
    }
