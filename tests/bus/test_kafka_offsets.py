"""Reading a group's committed offsets while its coordinator moves, loads or refuses."""

import gc

import psutil
import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition, admin

from podwire import bus as buses
from podwire.bus import base
from podwire.bus.kafka import access
from podwire.bus.kafka.admin import Admin
from podwire.errors import Unreachable
from podwire.schemas import topics
from podwire.settings.model import BusSettings
from tests import waiting

INPUT = topics.POD_EVENTS
COMMITTED = {1: 7}


@pytest.fixture
def connect(kafka, proxy, prefix):
    buses.connect(BusSettings(brokers=kafka.bootstrap, prefix=prefix, partitions=2)).ensure(INPUT)
    consumer = Consumer({"bootstrap.servers": kafka.bootstrap, "group.id": f"{prefix}group"})
    consumer.commit(offsets=[TopicPartition(prefix + INPUT.name, 1, 7)], asynchronous=False)
    consumer.close()
    return lambda: buses.connect(BusSettings(brokers=proxy.bootstrap, prefix=prefix))


@pytest.mark.parametrize(
    "name", ["NOT_COORDINATOR", "COORDINATOR_NOT_AVAILABLE", "COORDINATOR_LOAD_IN_PROGRESS"]
)
def test_offsets_are_asked_for_again_when_the_coordinator_is_not_ready(connect, proxy, name):
    proxy.offset_errors = [getattr(KafkaError, name)] * 4

    assert connect().committed("group", INPUT) == COMMITTED
    assert proxy.offset_errors == []


def test_a_coordinator_that_is_never_ready_is_an_outage(connect, proxy, monkeypatch):
    bus = connect()
    proxy.offset_errors = [KafkaError.NOT_COORDINATOR] * 1000

    with monkeypatch.context() as patch, pytest.raises(base.Interrupted, match="group's offsets"):
        patch.setattr("podwire.bus.kafka.offsets._GIVE_UP_SECONDS", 1)
        bus.committed("group", INPUT)

    proxy.offset_errors = []
    assert bus.committed("group", INPUT) == COMMITTED


def test_a_refusal_is_not_asked_again(connect, proxy):
    proxy.offset_errors = [KafkaError.GROUP_AUTHORIZATION_FAILED]

    with pytest.raises(Unreachable, match="grant this user the ACLs") as raised:
        connect().committed("group", INPUT)

    assert not isinstance(raised.value, base.Interrupted)


def test_one_client_serves_every_call_and_ends_with_the_bus(connect):
    gc.collect()
    process, bus = psutil.Process(), connect()
    before = {thread.id for thread in process.threads()}
    bus.committed("group", INPUT)
    started = {thread.id for thread in process.threads()} - before

    answers = [bus.committed("group", INPUT) for _ in range(3)]
    kept = started & {thread.id for thread in process.threads()}
    del bus

    assert answers == [COMMITTED] * 3
    assert kept
    waiting.until(lambda: not kept & {thread.id for thread in process.threads()})


def test_trying_a_groups_acls_creates_no_group_and_no_topic(kafka, prefix):
    properties = {"bootstrap.servers": kafka.bootstrap}

    allowed = access.on_group(Admin(BusSettings(prefix=prefix), properties), f"{prefix}group")

    client = admin.AdminClient(properties)
    groups = [group.group_id for group in client.list_consumer_groups().result(60).valid]
    names = [*groups, *client.list_topics(timeout=60).topics]
    assert allowed == {"Describe", "Read"}
    assert [name for name in names if name.startswith(prefix)] == []
