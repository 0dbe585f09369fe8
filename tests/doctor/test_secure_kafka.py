"""A broker with TLS and an authorizer, where podwire has only what `podwire topics` printed."""

import base64
import contextlib
import http.server
import itertools
import json
import re
import shlex
import threading
import time

import pytest
from confluent_kafka import admin

from podwire import bus as buses
from podwire.bus import base
from podwire.bus.base import Interrupted
from podwire.bus.kafka import refusals
from podwire.client import Client, MissedRun, WorkflowStatus
from podwire.doctor import needs
from podwire.errors import Unreachable
from podwire.schemas import topics
from podwire.settings.model import BusSettings
from tests import waiting
from tests.builders import pod
from tests.consumers.webhook.receiver import Receiver
from tests.cronjobs import cronjob
from tests.monitoring.probes import Probes
from tests.servers.ports import LOOPBACK
from tests.servers.secure_kafka import PASSWORD, USER, SecureKafka
from tests.story import Story

pytestmark = pytest.mark.servers

SCRAM_PASSWORD = "scram-secret"
CONSUMERS = ("status", "completion", "failures", "cleanup", "notify")
RESOURCES = {
    "--topic": admin.ResourceType.TOPIC,
    "--group": admin.ResourceType.GROUP,
    "--transactional-id": admin.ResourceType.TRANSACTIONAL_ID,
}


@pytest.fixture(scope="module")
def broker():
    with SecureKafka() as running:
        client = admin.AdminClient({"bootstrap.servers": running.bootstrap})
        scram = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
        users = [
            admin.UserScramCredentialUpsertion(f"podwire-{role}", scram, SCRAM_PASSWORD.encode())
            for role in needs.all_roles()
        ]
        finish(client.alter_user_scram_credentials(users))
        yield running


@pytest.fixture
def provide(broker, site, podwire, monkeypatch):
    """Does what the printed commands say, without starting a JVM for each."""
    monkeypatch.setenv("PODWIRE_BUS_PARTITIONS", "2")
    monkeypatch.setenv("PODWIRE_BUS_CREATE_TOPICS", "false")

    def apply(*arguments, leaving_out="nothing"):
        topics, acls = [], []
        for line in podwire("topics", "--print", "commands", *arguments)[1].splitlines():
            words = shlex.split(line, comments=True)
            pairs = list(itertools.pairwise(words))
            if line.startswith("kafka-topics.sh"):
                topics.append(new_topic(pairs))
            elif line.startswith("kafka-acls.sh"):
                acls += [acl for acl in bindings(pairs) if not acl.name.endswith(leaving_out)]
        client = admin.AdminClient({"bootstrap.servers": broker.bootstrap})
        finish(client.create_acls(acls))
        finish(client.create_topics(topics))
        # The broker applies changes in order, so the ACLs hold once the topics show.
        names = {topic.topic for topic in topics}
        waiting.until(lambda: names <= client.list_topics(timeout=30).topics.keys())

    return apply


def finish(futures):
    for future in futures.values():
        future.result(60)


def new_topic(pairs):
    config = dict(value.split("=") for flag, value in pairs if flag == "--config")
    return admin.NewTopic(dict(pairs)["--topic"], int(dict(pairs)["--partitions"]), config=config)


def bindings(pairs):
    flags = dict(pairs)
    pattern = admin.ResourcePatternType[flags.get("--resource-pattern-type", "literal").upper()]
    operations = [admin.AclOperation[name.upper()] for flag, name in pairs if flag == "--operation"]
    user, allow = flags["--allow-principal"], admin.AclPermissionType.ALLOW
    return [
        admin.AclBinding(RESOURCES[flag], name, pattern, user, "*", operation, allow)
        for flag, name in pairs
        for operation in operations
        if flag in RESOURCES
    ]


def flags(properties):
    return [f"-X{name}={value}" for name, value in properties.items()]


@pytest.fixture
def scram(broker, monkeypatch):
    """The flags of a role's own user. Its password comes from a variable, as from a Secret."""
    monkeypatch.setenv("PODWIRE_KAFKA_SASL_PASSWORD", SCRAM_PASSWORD)
    login = broker.client("SCRAM") | {"sasl.mechanism": "SCRAM-SHA-512"}
    return lambda role: flags(login | {"sasl.username": f"podwire-{role}"})


def troubles(output):
    findings = map(json.loads, output.splitlines())
    return [finding["message"] for finding in findings if finding["status"] != "ok"]


def test_each_role_works_over_scram_with_only_its_printed_acls(
    provide, podwire, scram, site, cluster, request
):
    request.addfinalizer((receiver := Receiver()).__exit__)
    route = {"name": "team", "url": receiver.url.replace("http", "json"), "group_wait": "0s"}
    site.configure(cleanup={"delete": True, "finished_delay": "0s"}, notifications=[route])
    provide("-n", cluster.namespace)
    roles = [site.start("watcher", *cluster.flags, *scram("watcher"))]
    roles += [site.start("consumer", name, *cluster.flags, *scram(name)) for name in CONSUMERS]
    cluster.finish(cluster.start_pod("oom"), 137, "OOMKilled")
    lingers = cluster.finish(cluster.start_pod("lingers", containers=("main", "istio-proxy")))

    def has(topic, word):
        return word in podwire("tail", topic, "--no-follow", "-o", "json", *scram("reader"))[1]

    site.until(lambda: has("failures", "OOMKilled") and has("completions", "istio-proxy"))
    site.until(lambda: has("cleanups", '"deleted"') and has("workflow-status", "Succeeded"))
    site.until(lambda: "oom failed" in str(receiver.accepted))

    assert cluster.is_deleted(lingers)
    assert podwire("wait", "oom", *scram("reader"))[0] == 1
    assert podwire("replay", "--diff", *scram("reader"))[0] == 0
    for role in ("watcher", "status", "notify", "reader"):
        code, output, _ = podwire("doctor", role, "-o", "json", *cluster.flags, *scram(role))
        assert (code, troubles(output)) == (0, [])
    assert [process.stop() for process in roles] == [0] * 6
    assert not any(SCRAM_PASSWORD in process.stderr for process in roles)


def test_status_goes_on_with_the_acls_of_the_first_release(broker, provide, podwire, scram, site):
    provide("status", leaving_out=("missed-runs", "cronjob-status"))
    client = admin.AdminClient({"bootstrap.servers": broker.bootstrap})
    only_seen = [("--topic", f"{site.settings.bus.prefix}missed-runs"), ("--operation", "Describe")]
    finish(client.create_acls(bindings([*only_seen, ("--allow-principal", "User:podwire-status")])))
    status = site.start("consumer", "status", *scram("status"))
    site.until(lambda: "cronjob-status" in status.stderr)
    site.configure(bus={"brokers": broker.bootstrap})
    story = Story().see(cronjob(), 1).wait(200).see(pod(), 201)
    with contextlib.closing(site.bus.writer("test", threading.Event())) as writer:
        writer.commit([base.outgoing(key, record, 0) for key, record in story.log])

    site.until(lambda: site.read("workflow-status"))

    assert (len(story.of(MissedRun)), site.read("missed-runs")) == (2, [])
    assert status.stderr.count("publishes nothing to") == 2
    code, output, _ = podwire("doctor", "status", "-o", "json", *scram("status"))
    assert (code, len(troubles(output))) == (0, 2)


def test_offsets_of_a_hidden_group_are_refused_each_time(broker, provide, site):
    provide("reader", leaving_out=".status")
    login = broker.client("SCRAM") | {"sasl.mechanism": "SCRAM-SHA-512"}
    login |= {"sasl.username": "podwire-reader", "sasl.password": SCRAM_PASSWORD}
    prefix, brokers = site.settings.bus.prefix, login.pop("bootstrap.servers")
    bus = buses.connect(BusSettings(brokers=brokers, prefix=prefix, properties=login))

    for _ in range(2):
        with pytest.raises(Unreachable, match="grant this user the ACLs"):
            bus.committed("status", topics.POD_EVENTS)


def test_a_subscriber_needs_no_transactional_id(broker, provide, site):
    provide("reader")
    prefix, client = (
        site.settings.bus.prefix,
        admin.AdminClient({"bootstrap.servers": broker.bootstrap}),
    )
    group = [("--group", f"{prefix}subscriber.audit.workflow-status"), ("--operation", "Read")]
    finish(client.create_acls(bindings([*group, ("--allow-principal", "User:podwire-reader")])))
    site.configure(bus={"brokers": broker.bootstrap})
    login = broker.client("SCRAM") | {"sasl.mechanism": "SCRAM-SHA-512"}
    login |= {"sasl.username": "podwire-reader", "sasl.password": SCRAM_PASSWORD}
    with contextlib.closing(site.bus.writer("test", threading.Event())) as writer:
        for run in ("first", "second"):
            [record] = Story().see(pod(run, labels={"podwire.dev/run": run})).of(WorkflowStatus)
            writer.commit([base.outgoing(f"default/batch/podwire/{run}", record, 0)])

    def next_run():
        subscriber = Client(properties=login, prefix=prefix)
        with subscriber.subscribe(WorkflowStatus, group="audit") as runs:
            return runs.poll(90).run

    assert [next_run(), next_run()] == ["first", "second"]


@pytest.mark.parametrize("command", [("consumer", "status"), ("get",)])
def test_a_wrong_password_gives_one_line_without_it(site, scram, monkeypatch, command):
    monkeypatch.setenv("PODWIRE_KAFKA_SASL_PASSWORD", "hunter2-is-wrong")

    code, process = site.run(*command, "-v", *scram("status"))

    [line] = process.stderr.splitlines()
    assert (code, process.stdout) == (3, "")
    assert "Authentication failed" in line
    assert "check the credentials" in line
    assert "hunter2" not in line


def test_a_password_that_is_withdrawn_ends_a_reader(broker, provide, site, monkeypatch):
    monkeypatch.setattr(refusals, "LASTING_SECONDS", 0)
    provide("reader", "--user", "leaver")
    client, mechanism = (
        admin.AdminClient({"bootstrap.servers": broker.bootstrap}),
        admin.ScramMechanism.SCRAM_SHA_512,
    )
    user = admin.UserScramCredentialUpsertion(
        "leaver", admin.ScramCredentialInfo(mechanism, 4096), SCRAM_PASSWORD.encode()
    )
    finish(client.alter_user_scram_credentials([user]))
    login = broker.client("SCRAM") | {"sasl.mechanism": "SCRAM-SHA-512"}
    login |= {"sasl.username": "leaver", "sasl.password": SCRAM_PASSWORD}

    def is_known():
        found = client.describe_user_scram_credentials().result(60)
        return "leaver" in found

    waiting.until(is_known)
    bus = site.configure(bus={"properties": login}).bus
    finish(
        client.alter_user_scram_credentials(
            [admin.UserScramCredentialDeletion("leaver", mechanism)]
        )
    )
    waiting.until(lambda: not is_known())

    with (
        pytest.raises(Unreachable, match="check the credentials") as raised,
        contextlib.closing(bus.reader(topics.FAILURES)) as reader,
    ):
        waiting.until(lambda: reader.poll(0.1))
    assert not isinstance(raised.value, Interrupted)


@pytest.mark.parametrize(
    ("withheld", "lacking"),
    [
        (".stage-status", "Write on topic {}stage-status"),
        (".status.", "Write on transactional-id {}status.*"),
        (".readers", "Describe on group {}readers"),
    ],
)
def test_a_withheld_acl_is_named_by_the_doctor(provide, podwire, scram, site, withheld, lacking):
    provide("status", leaving_out=withheld)

    code, output, error = podwire("doctor", "status", "-o", "json", *scram("status"))

    assert (code, "FATAL" in error) == (1, False)
    assert troubles(output)[-1] == f"status lacks {lacking.format(site.settings.bus.prefix)}"


def test_a_group_that_may_only_be_described_is_named_by_the_doctor(
    broker, provide, podwire, scram, site
):
    group = f"{site.settings.bus.prefix}status"
    client = admin.AdminClient({"bootstrap.servers": broker.bootstrap})
    only_seen = [("--group", group), ("--operation", "Describe")]
    finish(client.create_acls(bindings([*only_seen, ("--allow-principal", "User:podwire-status")])))
    provide("status", leaving_out=group)

    code, output, _ = podwire("doctor", "status", "-o", "json", *scram("status"))

    assert (code, f"Read on group {group}" in troubles(output)[-1]) == (1, True)


def test_a_role_that_may_create_nothing_says_what_to_ask_for(podwire, scram, monkeypatch, site):
    refused = site.run("consumer", "status", *scram("status"))
    monkeypatch.setenv("PODWIRE_BUS_CREATE_TOPICS", "false")
    told_not_to = site.run("consumer", "status", *scram("status"))

    for expected, (code, process) in {3: refused, 2: told_not_to}.items():
        [line] = process.stderr.splitlines()
        assert code == expected
        assert "pod-events" in line
        assert "podwire topics --print commands" in line


@pytest.fixture
def token_endpoint():
    """An OIDC provider of unsigned tokens that last ten seconds. It lists what it has issued."""
    issued = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            claims = {"sub": USER, "exp": int(time.time()) + 10}
            parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
            token = "".join(base64.urlsafe_b64encode(p).decode().rstrip("=") + "." for p in parts)
            issued.append(self.headers["Authorization"])
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": token}).encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{LOOPBACK}:{server.server_port}/token", issued
        server.shutdown()


@pytest.mark.parametrize("listener", ["PLAIN", "MTLS", "OAUTH"])
def test_other_ways_of_logging_in(broker, provide, podwire, tmp_path, token_endpoint, listener):
    credentials = {
        "PLAIN": {"sasl.mechanism": "PLAIN", "sasl.username": USER, "sasl.password": PASSWORD},
        "MTLS": {
            "ssl.certificate.location": broker.user_certificate,
            "ssl.key.location": broker.user_key,
        },
        "OAUTH": oauth(token_endpoint[0]),
    }
    file, login = tmp_path / "kafka.properties", broker.client(listener) | credentials[listener]
    file.write_text("".join(f"{name}={value}\n" for name, value in login.items()))
    provide("status", "--user", USER)

    code, output, _ = podwire("doctor", "status", "-o", "json", "-F", file)

    assert (code, troubles(output)) == (0, [])
    assert "status has the ACLs that it needs" in output


def oauth(url):
    return {
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.client.id": USER,
        "sasl.oauthbearer.client.secret": "oauth-secret",
        "sasl.oauthbearer.token.endpoint.url": url,
    }


# It stops the broker, so it comes last.
def test_roles_renew_their_tokens_and_outlive_the_broker(
    broker, provide, site, cluster, token_endpoint, monkeypatch
):
    url, issued = token_endpoint
    probes = Probes()
    provide("--user", USER, "-n", cluster.namespace)
    monkeypatch.setenv("PODWIRE_MONITORING_LISTEN", probes.address)
    login = flags(broker.client("OAUTH") | oauth(url))
    roles = site.start("up", *cluster.flags, *login)
    site.until(lambda: roles.stderr.count("reading partitions") == 4 and probes.is_ready())
    at_first = len(issued)

    broker.stop()

    # Which of the two a consumer says depends on whether it was caught in a commit.
    site.until(lambda: re.search("status: (cannot reach|committing to)", probes.get("/readyz")[1]))
    site.until(lambda: "watcher: committing to Kafka at" in probes.get("/readyz")[1])
    site.until(lambda: len(issued) > at_first)
    assert probes.is_alive()
    assert "oauth-secret" not in roles.stderr + probes.get("/readyz")[1]
