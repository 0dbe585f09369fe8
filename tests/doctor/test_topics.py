import json
import os
import re
import subprocess
from types import SimpleNamespace

import pytest
import yaml
from confluent_kafka import admin

from podwire.consumers import registry
from podwire.consumers.runtime.spec import ConsumerSpec
from podwire.consumers.status import StatusView
from podwire.doctor import topic_checks
from podwire.errors import Unreachable
from podwire.schemas import topics
from tests import waiting


def printed(podwire, *arguments):
    return json.loads(podwire("topics", "--print", "json", "--prefix", "p.", *arguments)[1])


def test_every_topic_and_consumer_is_printed_with_no_broker(podwire, monkeypatch):
    class Audit(StatusView):
        name = "audit"

    monkeypatch.setitem(registry.CONSUMERS, "audit", ConsumerSpec(name="audit", view=Audit))

    order = printed(podwire, "--cluster-name", "east", "-n", "ml")

    sizes = {topic["name"]: topic["partitions"] for topic in order["topics"]}
    assert sizes.keys() >= {f"p.{name}" for name in topics.PUBLIC} | {"p.state.cleanup.east"}
    assert (sizes["p.state.audit"], sizes["p.state.watcher.east.ns-ml"]) == (6, 1)
    users = {acl["user"].removeprefix("podwire-") for acl in order["acls"]}
    assert users == {"watcher", "reader", *registry.CONSUMERS}


def test_only_the_watcher_writes_the_log_and_a_reader_writes_nothing(podwire):
    writes = [acl for acl in printed(podwire)["acls"] if "Write" in acl["operations"]]

    assert [acl["user"] for acl in writes if acl["name"] == "p.pod-events"] == ["podwire-watcher"]
    assert "podwire-reader" not in {acl["user"] for acl in writes}


def test_roles_that_share_a_user_share_its_acls(podwire):
    acls = printed(podwire, "watcher", "status", "--user", "one")["acls"]

    assert [acl["operations"] for acl in acls if acl["name"] == "p.pod-events"] == [
        ["Read", "Write"]
    ]


def test_the_commands_are_a_script_that_keeps_a_user_in_one_piece(podwire, tmp_path):
    for tool in ("kafka-topics.sh", "kafka-acls.sh"):
        (tmp_path / tool).write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
        (tmp_path / tool).chmod(0o755)
    script = podwire("topics", "watcher", "--print", "commands", "--user", "CN={role},O=Al's $X")[1]

    words = subprocess.check_output(
        ["sh", "-c", script, "sh", "--bootstrap-server", "b:1"],
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        text=True,
    ).splitlines()

    assert words[:3] == ["--bootstrap-server", "b:1", "--create"]
    assert "User:CN=watcher,O=Al's $X" in words


def test_strimzi_resources_have_names_that_kubernetes_allows(podwire):
    flags = ("--prefix", "My_Team.", "--strimzi-cluster", "main", "--strimzi-auth", "tls")

    *created, user = yaml.safe_load_all(podwire("topics", "status", "--print=strimzi", *flags)[1])

    assert created[0]["spec"]["topicName"] == "My_Team.pod-events"
    assert all(re.fullmatch("[a-z0-9-]+", topic["metadata"]["name"]) for topic in created)
    assert user["metadata"] == {"name": "podwire-status", "labels": {"strimzi.io/cluster": "main"}}
    assert user["spec"]["authentication"] == {"type": "tls"}
    assert user["spec"]["authorization"]["acls"][-1] == {
        "resource": {"type": "transactionalId", "name": "My_Team.status.", "patternType": "prefix"},
        "operations": ["Write"],
    }


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["stauts", "--print", "json"], "did you mean 'status'"),
        (["--create", "--print", "json"], "either --create or --print"),
        (["--print", "strimzi", "--user", "CN=a"], "cannot name a KafkaUser"),
        (["--print", "commands", "--user", ""], "--user takes a name"),
        ([], "add -b HOST:PORT"),
    ],
)
def test_bad_input_gets_one_line(podwire, arguments, said):
    code, output, error = podwire("topics", *arguments)

    assert (code, output, error.count("\n")) == (2, "", 1)
    assert said in error


def test_topics_are_missing_until_created_and_are_created_once(podwire, kafka, site):
    flags = ("status", "-b", kafka.bootstrap)
    site.configure(bus={"brokers": kafka.bootstrap}).bus.ensure(topics.POD_EVENTS, 2)

    before, first = podwire("topics", *flags), podwire("topics", "--create", *flags)
    again = podwire("topics", "--create", *flags)

    assert (before[0], before[1].count("is missing")) == (1, 6)
    assert (first[0], first[2].count("created")) == (0, 6)
    assert (again[0], again[2]) == (0, "")
    assert "state.status: partitions=2, cleanup.policy=compact" in again[1]


def test_topics_made_wrongly_are_reported_with_their_fix(podwire, kafka, site):
    prefix = site.settings.bus.prefix
    client = admin.AdminClient({"bootstrap.servers": kafka.bootstrap})
    wrong = [
        admin.NewTopic(f"{prefix}pod-events", 2, config={"retention.ms": "3600000"}),
        admin.NewTopic(f"{prefix}failures", 1, config={"cleanup.policy": "compact"}),
        admin.NewTopic(f"{prefix}state.failures", 1, config={"cleanup.policy": "compact"}),
    ]
    for future in client.create_topics(wrong).values():
        future.result(60)
    waiting.until(lambda: {t.topic for t in wrong} <= client.list_topics(timeout=30).topics.keys())

    code, output, _ = podwire("topics", "failures", "--create", "-b", kafka.bootstrap, "-o", "json")

    log, failures, letters, state = map(json.loads, output.splitlines())
    assert (code, letters["status"]) == (1, "ok")
    assert (log["status"], log["fix"].split()[-1]) == ("warning", "retention.ms=604800000")
    assert (failures["status"], failures["fix"].split()[-1]) == ("problem", "cleanup.policy=delete")
    assert "has 1 partitions, and needs 2" in state["message"]


@pytest.mark.parametrize(
    ("flags", "version"), [((), "v1"), (("--strimzi-api=v1beta2",), "v1beta2")]
)
def test_strimzi_resources_have_the_version_that_is_asked_for(podwire, flags, version):
    resources = yaml.safe_load_all(podwire("topics", "--print=strimzi", *flags)[1])

    assert {each["apiVersion"] for each in resources} == {f"kafka.strimzi.io/{version}"}


def test_a_topic_that_needs_more_replicas_than_it_has_is_a_problem(podwire, kafka, site):
    name = f"{site.settings.bus.prefix}pod-events"
    client = admin.AdminClient({"bootstrap.servers": kafka.bootstrap})
    client.create_topics([admin.NewTopic(name, 1, config={"min.insync.replicas": "2"})])[
        name
    ].result(60)
    waiting.until(lambda: name in client.list_topics(timeout=30).topics)

    code, output, _ = podwire("topics", "watcher", "--create", "-b", kafka.bootstrap)

    assert (code, output.count("problem"), output.count("warning")) == (1, 1, 0)
    assert f"{name} has min.insync.replicas=2, but replicas=1" in output


@pytest.mark.parametrize(
    ("replicas", "in_sync", "said"),
    [
        (1, "1", "has one replica"),
        (1, None, "has one replica"),
        (3, "1", "has min.insync.replicas=1"),
        (3, "2", None),
        (3, None, None),
    ],
)
def test_several_brokers_and_a_topic_on_one_disk_give_a_warning(site, replicas, in_sync, said):
    name = f"{site.settings.bus.prefix}pod-events"
    config = {"cleanup.policy": "delete", "min.insync.replicas": in_sync} if in_sync else {}
    brokers = SimpleNamespace(
        broker_count=lambda: 3,
        sizes=lambda: {name: 3},
        replicas=lambda: {name: replicas},
        config=lambda _: config,
    )

    found = topic_checks.check(brokers, site.settings, [topics.POD_EVENTS], may_be_created=False)

    troubles = [(each.status, said in each.message) for each in found if each.status != "ok"]
    assert troubles == ([("warning", True)] if said else [])


def test_a_state_topic_is_created_without_a_segment_ms_that_is_refused(
    kafka, site, monkeypatch, caplog
):
    refused = {"cleanup.policy": "compact", "segment.ms": "-5"}
    monkeypatch.setattr("podwire.bus.kafka.admin.topic_config", lambda *_: dict(refused))
    bus = site.configure(bus={"brokers": kafka.bootstrap}).bus

    assert bus.ensure(topics.state_of("status"), 2) == 2
    assert caplog.text.count("refuses segment.ms") == 1
    assert bus.ensure(topics.state_of("status")) == 2  # It checks that the topic is compacted.

    refused["cleanup.policy"] = "no-such-policy"
    with pytest.raises(Unreachable, match="no-such-policy"):
        bus.ensure(topics.state_of("other"))
    assert caplog.text.count("refuses segment.ms") == 1
