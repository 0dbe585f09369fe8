"""Every kind of client goes on after Kafka has told it that there are no brokers."""

import contextlib
import math
import threading
import time

import pytest

from podwire import bus as buses
from podwire.bus import base
from podwire.schemas import topics
from podwire.settings.model import BusSettings
from tests import waiting

INPUT = topics.POD_EVENTS
NEVER = threading.Event()
PROPERTIES = {
    "topic.metadata.refresh.interval.ms": 100,
    "metadata.max.age.ms": 60_000,
    "metadata.recovery.strategy": "none",  # Otherwise a race decides whether it recovers by itself.
    "statistics.interval.ms": 200,
    "transaction.timeout.ms": 3000,
}


@pytest.fixture
def place(prefix):
    return {"prefix": prefix, "partitions": 1}


@pytest.fixture
def direct(kafka, place):
    bus = buses.connect(BusSettings(brokers=kafka.bootstrap, **place))
    bus.ensure(INPUT)
    write(bus, b"before")
    return bus


@pytest.fixture
def bus(direct, proxy, place):
    return buses.connect(BusSettings(brokers=proxy.bootstrap, **place, properties=PROPERTIES))


def write(bus, value):
    with contextlib.closing(bus.writer("direct", NEVER)) as writer:
        writer.commit([base.Outgoing(INPUT, b"run", value)])


def fence_the_broker(proxy):
    """For long enough that each client asks for metadata."""
    proxy.metadata_answers = 0
    time.sleep(1.5)
    proxy.metadata_answers = math.inf


def values(messages):
    return [message.value for message in messages]


@pytest.mark.parametrize(
    "ask", [lambda bus: bus.bounds(INPUT), lambda bus: bus.ensure(topics.FAILURES)]
)
def test_the_admin_client(bus, proxy, monkeypatch, ask):
    for module in ("admin", "bus"):
        monkeypatch.setattr(f"podwire.bus.kafka.{module}.REQUEST_SECONDS", 2)
    bus.bounds(INPUT)
    proxy.metadata_answers = 0
    bus.partitions(topics.FAILURES)  # It lists the topics.
    proxy.metadata_answers = math.inf

    def answer():
        with contextlib.suppress(base.Interrupted):
            return ask(bus)

    assert waiting.until(answer)


@pytest.mark.parametrize("answers", [1, 2])
def test_a_broker_that_is_fenced_while_a_client_connects(
    direct, proxy, place, monkeypatch, answers
):
    monkeypatch.setattr("podwire.bus.kafka.admin.REQUEST_SECONDS", 2)
    settings, proxy.metadata_answers = BusSettings(brokers=proxy.bootstrap, **place), answers

    with contextlib.suppress(base.Interrupted):
        buses.connect(settings).check_writable(INPUT)

    assert proxy.metadata_answers < 0
    proxy.metadata_answers = math.inf
    assert buses.connect(settings).partitions(INPUT) == 1


def test_a_reader_goes_on_where_it_was(bus, direct, proxy):
    with contextlib.closing(bus.reader(INPUT)) as reader:
        assert values(waiting.until(lambda: reader.poll(0.1))) == [b"before"]
        fence_the_broker(proxy)
        write(direct, b"after")

        assert values(waiting.until(lambda: reader.poll(0.1))) == [b"after"]


@pytest.mark.parametrize("transactional", [True, False])
def test_a_member_goes_on_from_its_last_commit(bus, direct, proxy, transactional):
    with contextlib.closing(bus.join("group", INPUT, NEVER, transactional=transactional)) as member:
        outputs = [base.Outgoing(INPUT, b"run", b"output")] * transactional

        def read_and_commit():
            with contextlib.suppress(base.Rebalanced):
                if messages := member.poll(0.1).messages:
                    member.commit(outputs, {0: messages[-1].offset + 1})
                return values(messages)

        assert waiting.until(read_and_commit) == [b"before"]
        fence_the_broker(proxy)
        write(direct, b"after")

        assert waiting.until(read_and_commit) == [*values(outputs), b"after"]


def test_a_writer_asks_to_be_replaced(bus, direct, proxy):
    stop = threading.Event()
    (timer := threading.Timer(60, stop.set)).daemon = True
    timer.start()
    with contextlib.closing(bus.writer("writer", stop)) as writer:
        writer.commit([base.Outgoing(INPUT, b"run", b"first")])
        fence_the_broker(proxy)

        with pytest.raises(base.Interrupted):
            writer.commit([base.Outgoing(INPUT, b"run", b"second")])
