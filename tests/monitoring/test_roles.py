"""What running processes report."""

import collections
import json
import re
from pathlib import Path

from podwire.monitoring import metrics
from podwire.schemas import log
from tests.monitoring.probes import Probes


def monitored(site, monkeypatch, *arguments):
    probes = Probes()
    monkeypatch.setenv("PODWIRE_MONITORING_LISTEN", probes.address)
    process = site.start(*arguments)
    site.until(probes.is_ready)
    return probes, process


def test_a_fed_recording_is_counted_once_and_logged_as_json(site, kafka, monkeypatch):
    site.configure(bus={"brokers": kafka.bootstrap}, monitoring={"log_format": "json"})
    assert [site.run("watcher", "--from", "demo")[0] for _ in range(2)] == [0, 0]
    replayed = map(json.loads, site.run("replay", "demo", "-o", "json")[1].stdout.splitlines())
    failures = [line["value"]["failure"] for line in replayed if line["topic"] == "failures"]

    probes, process = monitored(site, monkeypatch, "consumer", "failures")
    site.until(lambda: probes.total("failures_total") == len(failures))
    site.until(lambda: probes.total("consumer_lag_records", consumer="failures") == 0)

    for blame, count in collections.Counter(failure["blame"] for failure in failures).items():
        assert probes.total("failures_total", blame=blame) == count
    assert probes.total("status_latency_seconds_count", consumer="failures") > 0
    assert process.stop() == 0
    lines = [json.loads(line) for line in process.stderr.splitlines()]
    assert lines[0].keys() == {"time", "level", "logger", "message"}


def test_the_error_that_ends_a_role_is_json_too(site):
    code, process = site.configure(monitoring={"log_format": "json"}).run("watcher", "--from", "no")

    line = json.loads(process.stderr)
    assert (code, line["level"]) == (2, "error")
    assert line["message"].startswith("cannot read no")


def test_a_consumer_with_no_partitions_is_ready(site, kafka, monkeypatch):
    site.configure(bus={"brokers": kafka.bootstrap, "partitions": 1})
    both = [monitored(site, monkeypatch, "consumer", "status") for _ in range(2)]

    site.until(lambda: all(p.total("consumer_lag_records") == 0 and p.is_ready() for p, _ in both))

    assert all(probes.is_alive() for probes, _ in both)


def test_up_counts_events_endings_and_actions_with_no_label_for_a_run(site, cluster, monkeypatch):
    site.configure(cleanup={"delete": True, "finished_delay": "0s"})
    probes, process = monitored(site, monkeypatch, "up", *cluster.flags)
    cluster.finish(cluster.start_pod("lingers", containers=("main", "istio-proxy")))

    site.until(lambda: probes.total("actions_total", consumer="cleanup", outcome="deleted") == 1)
    site.until(lambda: probes.total("run_endings_total", phase="Succeeded", ended_by="stages") == 1)
    site.until(
        lambda: (
            probes.total("events_total", kind="pod") == len(site.read("pod-events", log.PodChange))
        )
    )

    assert probes.total("watch_age_seconds", resource="pods") >= 0
    assert probes.total("gaps_total", resource="pods") == 0
    assert "lingers" not in probes.get("/metrics")[1]
    assert process.stop() == 0


def test_the_docs_list_every_metric():
    docs = (Path(__file__).parents[2] / "docs" / "monitoring.md").read_text()
    names = {family.name for family in metrics.REGISTRY.collect() if "podwire" in family.name}

    assert {n.removesuffix("_total") for n in re.findall(r"\| `(podwire_\w+)`", docs)} == names
