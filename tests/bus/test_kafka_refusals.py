"""What trying again cannot mend ends a command with one line, and is never tried for ever."""

import contextlib
import threading

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer, admin

from podwire import bus as buses
from podwire.bus import base
from podwire.bus.kafka import refusals
from podwire.bus.kafka.clients import Clients
from podwire.errors import Unreachable
from podwire.schemas import topics
from podwire.settings.model import BusSettings
from tests import waiting
from tests.servers.ports import LOOPBACK, free_ports

INPUT = topics.POD_EVENTS
NEVER = threading.Event()
RECORD = base.Outgoing(INPUT, b"run", b"x" * 5000)


@pytest.fixture
def connect(kafka, prefix):
    def connected(**properties):
        place = {"brokers": kafka.bootstrap, "prefix": prefix, "partitions": 1}
        bus = buses.connect(BusSettings(**place, properties=properties))
        bus.ensure(INPUT)
        return bus

    return connected


@contextlib.contextmanager
def refused(words):
    with pytest.raises(Unreachable, match=words) as raised:
        yield
    assert not isinstance(raised.value, base.Interrupted)


def failing_commits(monkeypatch, error):
    class Failing(Producer):
        def commit_transaction(self, seconds):
            raise KafkaException(error)

    monkeypatch.setattr("podwire.bus.kafka.writer.Producer", Failing)


@pytest.mark.parametrize("file", ["ssl.ca.location", "ssl.certificate.location"])
def test_oidc_with_a_missing_certificate_does_not_abort_the_process(site, tmp_path, file):
    nobody = f"{LOOPBACK}:{free_ports(1)[0]}"
    properties = {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.client.id": "podwire",
        "sasl.oauthbearer.client.secret": "oauth-secret",
        "sasl.oauthbearer.token.endpoint.url": f"http://{nobody}/token",
        file: tmp_path / "missing.crt",
    }

    code, process = site.run("get", "-b", nobody, *(f"-X{n}={v}" for n, v in properties.items()))

    [line] = process.stderr.splitlines()
    assert code == 2
    assert f"{file} failed" in line
    assert "check that the file exists" in line


@pytest.mark.parametrize(
    "name",
    [
        "_TRANSPORT", "_MSG_TIMED_OUT", "_DESTROY_BROKER", "FENCED_LEADER_EPOCH", "NOT_COORDINATOR",
        "NOT_ENOUGH_REPLICAS", "ILLEGAL_GENERATION", "KAFKA_STORAGE_ERROR", "UNKNOWN_TOPIC_OR_PART",
        "INVALID_TXN_STATE", "THROTTLING_QUOTA_EXCEEDED",
    ],
)  # fmt: skip
def test_what_a_recovering_cluster_says_does_not_end_a_role(name):
    error = KafkaError(getattr(KafkaError, name))

    failure = Clients({"bootstrap.servers": "broker"}, "").failure("use", error)

    assert isinstance(failure, base.Interrupted)


@pytest.mark.parametrize("name", ["UNSUPPORTED_FOR_MESSAGE_FORMAT", "UNSUPPORTED_COMPRESSION_TYPE"])
def test_refused_compression_names_the_property(connect, monkeypatch, name):
    failing_commits(monkeypatch, KafkaError(getattr(KafkaError, name), txn_requires_abort=True))

    with refused("compression.type=gzip"):
        connect().writer("writer", NEVER).commit([RECORD])


def test_a_batch_that_the_topic_cannot_hold_is_refused(connect, kafka, prefix):
    client = admin.AdminClient({"bootstrap.servers": kafka.bootstrap})
    small = admin.NewTopic(prefix + INPUT.name, 1, config={"max.message.bytes": "1000"})
    client.create_topics([small])[small.topic].result(60)

    with refused("max.message.bytes"):
        connect(**{"compression.type": "none"}).writer("writer", NEVER).commit([RECORD])


def test_a_session_timeout_that_the_broker_refuses_ends_a_member(connect):
    bus = connect(**{"session.timeout.ms": 100, "heartbeat.interval.ms": 30})

    with contextlib.closing(bus.join("group", INPUT, NEVER)) as member, refused("session.timeout"):
        waiting.until(lambda: member.poll(0.1).messages, 20)


def test_an_error_that_may_pass_is_a_refusal_once_it_has_lasted(connect, monkeypatch):
    failing_commits(monkeypatch, KafkaError(KafkaError.UNKNOWN, txn_requires_abort=True))
    monkeypatch.setattr(refusals, "LASTING_SECONDS", 0.2)

    with refused("Unknown broker error"):
        connect().writer("writer", NEVER).commit([RECORD])


def test_a_commit_that_is_never_answered_is_given_up(connect, monkeypatch):
    failing_commits(monkeypatch, KafkaError(KafkaError._TIMED_OUT, retriable=True))
    writer = connect().writer("writer", NEVER)
    monkeypatch.setattr("podwire.bus.kafka.writer._GIVE_UP_SECONDS", 0.2)

    with contextlib.closing(writer), pytest.raises(base.Interrupted, match="cannot write to"):
        writer.commit([RECORD])


def test_failed_logins_count_only_while_they_keep_coming(monkeypatch):
    now, streak = [0], refusals.Streak()
    monkeypatch.setattr(refusals, "time", type("Clock", (), {"monotonic": lambda: now[0]}))

    def is_refused_after(*moments):
        for now[0] in moments:
            streak.add(KafkaError(KafkaError._AUTHENTICATION))
        return streak.refusal() is not None

    assert not is_refused_after(0, 30, 60, 90)
    assert not is_refused_after(200, 230, 260, 290)
    assert is_refused_after(320)
    streak.end()
    assert not is_refused_after(321)


def test_a_timeout_is_not_blamed_on_an_outage_that_is_over():
    clients = Clients({"bootstrap.servers": "broker"}, "")
    clients.last_error = KafkaError(KafkaError._TRANSPORT, "Connection refused")
    during = clients.unreachable()

    clients.note_commit()

    assert "Connection refused" in str(during)
    assert "Timed out" in str(clients.unreachable())
