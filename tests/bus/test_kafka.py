"""What only Kafka can get wrong."""

import contextlib
import gc
import threading
import time
import weakref
from concurrent.futures import Future
from types import SimpleNamespace

import confluent_kafka
import pytest
from confluent_kafka import admin

from podwire import bus as buses
from podwire import times
from podwire.bus import base
from podwire.bus.kafka import member as kafka_member
from podwire.bus.kafka.writer import KafkaWriter
from podwire.errors import BadInput
from podwire.schemas import log, topics
from podwire.settings.model import BusSettings
from tests import waiting

INPUT, STATE = topics.POD_EVENTS, topics.state_of("test")
NEVER = threading.Event()
# No test lasts as long as this session.
NAMED = {"group.instance.id": "pod-1", "session.timeout.ms": 290_000}


@pytest.fixture
def connect(kafka, prefix):
    def connected(partitions=4, **properties):
        settings = BusSettings(
            brokers=kafka.bootstrap, prefix=prefix, partitions=partitions, properties=properties
        )
        bus = buses.connect(settings)
        bus.ensure(INPUT)
        return bus

    return connected


@pytest.fixture
def leave_open(kafka, prefix):
    """Has another producer begin a transaction on partition 0, and not end it."""

    def left(topic, milliseconds=60_000, writer="other"):
        producer = confluent_kafka.Producer(
            {
                "bootstrap.servers": kafka.bootstrap,
                "transactional.id": prefix + writer,
                "transaction.timeout.ms": milliseconds,
                "log_level": 0,
            }
        )
        producer.init_transactions(30)
        producer.begin_transaction()
        producer.produce(prefix + topic.name, b"never committed", b"a", 0)
        producer.flush(30)
        return producer

    return left


def write(bus, *records):
    with contextlib.closing(bus.writer("writer", NEVER)) as writer:
        writer.commit(records)


def read(bus, topic=INPUT):
    return [message for batch in base.to_end(bus.reader(topic)) for message in batch]


def test_keys_are_partitioned_as_java_does_whatever_the_properties_say(connect):
    bus = connect(partitions=7, partitioner="consistent")
    # The murmur2 hashes that Kafka's own client tests pin.
    hashes = {b"21": -973932308, b"foobar": -790332482, b"abc": 479470107}
    write(bus, *(base.Outgoing(INPUT, key, b"x") for key in hashes))

    placed = {message.key: message.partition for message in read(bus)}

    assert placed == {key: (value & 0x7FFFFFFF) % 7 for key, value in hashes.items()}


def test_records_are_cloud_events_whose_id_follows_from_their_content(connect, kafka, prefix):
    ticks = [log.Tick(time, "east/all") for time in (1, 1, 2)]
    write(connect(), *(base.outgoing("east/all", tick, 0) for tick in ticks))
    consumer = confluent_kafka.Consumer({"bootstrap.servers": kafka.bootstrap, "group.id": "x"})
    consumer.assign([confluent_kafka.TopicPartition(prefix + INPUT.name, 0, 0)])

    first, same, other = [dict(message.headers()) for message in consumer.consume(3, 30)]
    consumer.close()

    assert first["ce_id"] == same["ce_id"] != other["ce_id"]
    assert (first["ce_specversion"], first["ce_source"]) == (b"1.0", b"/podwire/east")
    assert (first["ce_type"], first["content-type"]) == (b"dev.podwire.Tick", b"application/avro")


def test_state_is_read_past_a_dead_writers_open_transaction(connect, leave_open):
    bus = connect()
    bus.ensure(STATE, 1)
    leave_open(STATE, milliseconds=3000)
    write(bus, base.Outgoing(STATE, b"b", b"committed later", 0))

    assert bus.load(STATE, 0, NEVER) == {b"b": b"committed later"}


@pytest.mark.parametrize("since", [None, 1])
def test_a_reader_is_behind_until_it_has_all_that_was_committed(connect, leave_open, since):
    bus = connect(1)
    write(bus, base.Outgoing(INPUT, b"run", b"before"))
    slow = leave_open(INPUT)
    write(bus, base.Outgoing(INPUT, b"run", b"after"))
    reader = bus.reader(INPUT, since=since)

    early = waiting.until(lambda: reader.poll(0.1)) + reader.poll(0.5)
    assert not reader.caught_up
    slow.abort_transaction(30)

    late = [message for batch in base.to_end(reader) for message in batch]
    assert [message.value for message in early + late] == [b"before", b"after"]


def test_an_open_transaction_lets_nothing_older_into_a_read_since_a_time(connect, leave_open):
    bus = connect(1)
    slow = leave_open(INPUT)
    write(bus, base.Outgoing(INPUT, b"run", b"older"))
    with contextlib.closing(bus.reader(INPUT, since=times.now() + 1)) as reader:
        slow.abort_transaction(30)
        write(bus, base.Outgoing(INPUT, b"run", b"newer"))

        assert [m.value for m in waiting.until(lambda: reader.poll(0.1))] == [b"newer"]


def test_a_transaction_that_stays_open_is_named_as_what_holds_a_reader(
    connect, leave_open, monkeypatch
):
    bus = connect(2)
    leave_open(INPUT)
    monkeypatch.setattr("podwire.bus.kafka.reader._HANGING_TRANSACTION_SECONDS", 0)

    with pytest.raises(base.Interrupted, match="a transaction on partition 0 stays open"):
        read(bus)


def test_a_member_that_lost_its_partitions_cannot_commit(connect):
    bus = connect(1, **{"session.timeout.ms": 1500, "heartbeat.interval.ms": 300,
                        "max.poll.interval.ms": 1500})  # fmt: skip
    bus.ensure(topics.FAILURES)
    write(bus, base.Outgoing(INPUT, b"run", b"x"))
    with contextlib.closing(bus.join("group", INPUT, NEVER)) as stalled:
        [message] = waiting.until(lambda: stalled.poll(0.1).messages)
        with contextlib.closing(bus.join("group", INPUT, NEVER)) as successor:
            waiting.until(lambda: successor.poll(0.1).messages)
            successor.commit([base.Outgoing(topics.FAILURES, b"run", b"once")], {0: 1})

            with pytest.raises(base.Rebalanced):
                stalled.commit([base.Outgoing(topics.FAILURES, b"run", b"twice")], {0: 1})

    assert message.offset == 0
    assert [message.value for message in read(bus, topics.FAILURES)] == [b"once"]


def test_a_named_member_takes_the_place_of_its_dead_self_without_a_timeout(connect, leave_open):
    bus = connect(1, **NAMED)
    write(bus, base.Outgoing(INPUT, b"run", b"x"))
    with contextlib.closing(bus.join("group", INPUT, NEVER)) as former:
        waiting.until(lambda: former.poll(0.1).messages)
        leave_open(INPUT, writer="group.pod-1", milliseconds=600_000)

        with contextlib.closing(bus.join("group", INPUT, NEVER)) as restarted:
            waiting.until(lambda: restarted.poll(0.1).messages)
            restarted.commit([base.Outgoing(INPUT, b"run", b"once")], {0: 1})

            with pytest.raises(base.Rebalanced):
                former.commit([base.Outgoing(INPUT, b"run", b"twice")], {0: 1})
            with pytest.raises(base.Rebalanced):  # Now with a producer that is not fenced.
                former.commit([base.Outgoing(INPUT, b"run", b"twice")], {0: 1})
            time.sleep(2)  # For a heartbeat, so that the news comes while it restores.
            with pytest.raises(base.Interrupted, match="pod-1 has joined group twice"):
                waiting.until(lambda: former.poll(0.1) is None)

    assert [message.value for message in read(bus)] == [b"x", b"once"]


def test_a_named_member_that_stops_cleanly_gives_up_its_partitions(connect):
    with contextlib.closing(connect(2, **NAMED).join("group", INPUT, NEVER)) as stopping:
        waiting.until(lambda: stopping.poll(0.1).assigned)

    other = connect(2, **NAMED | {"group.instance.id": "pod-2"})
    with contextlib.closing(other.join("group", INPUT, NEVER)) as successor:
        assert waiting.until(lambda: successor.poll(0.1).assigned) == [0, 1]


def test_a_member_skips_nothing_after_a_rebalance_that_overtakes_a_slow_fetch(connect):
    bus = connect(2, **{"heartbeat.interval.ms": 100, "fetch.wait.max.ms": 3000})
    sent, got = [b"%d" % number for number in range(40)], []
    with contextlib.closing(bus.join("group", INPUT, NEVER)) as member:
        write(bus, *(base.Outgoing(INPUT, b"run", b"x", part) for part in (0, 1)))
        waiting.until(lambda: member.poll(0.1).messages)
        member.commit([], {0: 1, 1: 1})
        with contextlib.closing(bus.writer("writer", NEVER)) as writer:
            with contextlib.closing(bus.join("group", INPUT, NEVER)) as other:
                waiting.until(lambda: [member.poll(0.05), other.poll(0.05)][1].assigned)
                member.poll(0.5)
            waiting.until(lambda: member.poll(0.05).assigned == [0, 1])
            for value in sent:
                writer.commit([base.Outgoing(INPUT, b"run", value, 0)])
                got += [message.value for message in member.poll(0.05).messages]

            def has_the_last():
                writer.commit([base.Outgoing(INPUT, b"run", b"last", 0)])
                got.extend(message.value for message in member.poll(0.2).messages)
                return b"last" in got

            waiting.until(has_the_last)

    assert [value for value in got if value != b"last"] == sent


@pytest.fixture
def producers(monkeypatch):
    """Those that are open. Each event in `hangs` holds up one sending of offsets."""
    found = SimpleNamespace(open=weakref.WeakSet(), hangs=[])

    class Watched(confluent_kafka.Producer):
        def __init__(self, config):
            super().__init__(config)
            found.open.add(self)

        def send_offsets_to_transaction(self, *arguments):
            if found.hangs:
                found.hangs.pop().wait()
            return super().send_offsets_to_transaction(*arguments)

    monkeypatch.setattr("podwire.bus.kafka.writer.Producer", Watched)
    gc.disable()  # A producer must not wait for the collector to be closed.
    yield found
    gc.enable()


def test_a_member_whose_offsets_never_return_goes_on_with_a_new_producer(connect, producers):
    producers.hangs.append(hang := threading.Event())
    bus = connect(1, **{"transaction.timeout.ms": 6000})
    bus.ensure(topics.FAILURES)
    write(bus, base.Outgoing(INPUT, b"run", b"x"))
    with contextlib.closing(bus.join("group", INPUT, NEVER)) as member:
        waiting.until(lambda: member.poll(0.1).messages)
        with pytest.raises(base.Rebalanced):
            member.commit([base.Outgoing(topics.FAILURES, b"run", b"abandoned")], {0: 1})

        waiting.until(lambda: member.poll(0.1).messages)
        member.commit([base.Outgoing(topics.FAILURES, b"run", b"once")], {0: 1})
        assert len(producers.open) == 2
    hang.set()

    waiting.until(lambda: not producers.open)
    assert [message.value for message in read(bus, topics.FAILURES)] == [b"once"]


def test_a_group_leaves_at_most_two_producers_behind(connect, producers, monkeypatch):
    monkeypatch.setattr("podwire.bus.kafka.writer._CALL_SECONDS", 0.2)
    producers.hangs += [hang := threading.Event()] * 2
    bus = connect(1, **{"transaction.timeout.ms": 1000})
    with contextlib.closing(bus.join("group", INPUT, NEVER)) as member:
        waiting.until(lambda: member.assignment(0.1))
        with pytest.raises(base.Rebalanced):
            member.commit([], {0: 0})
        with pytest.raises(base.Interrupted, match="coordinator of the group group"):
            member.commit([], {0: 0})
    assert len(producers.open) == 2
    hang.set()

    waiting.until(lambda: not producers.open)


def test_a_member_with_no_partitions_cannot_commit(connect):
    member = connect(1).join("group", INPUT, NEVER)
    with contextlib.closing(member), pytest.raises(base.Rebalanced):
        member.commit([], {0: 1})


def test_a_consumer_stops_when_retention_has_taken_unread_records(connect, kafka, prefix):
    bus = connect(1)
    write(bus, *[base.Outgoing(INPUT, b"run", b"x")] * 5)
    with contextlib.closing(bus.join("group", INPUT, NEVER)) as member:
        waiting.until(lambda: member.poll(0.1).messages)
        member.commit([], {0: 1})
    client = admin.AdminClient({"bootstrap.servers": kafka.bootstrap})
    [deletion] = client.delete_records(
        [confluent_kafka.TopicPartition(prefix + INPUT.name, 0, 3)]
    ).values()
    deletion.result()

    assert bus.is_trimmed(INPUT, 0)
    member = bus.join("group", INPUT, NEVER)
    with contextlib.closing(member), pytest.raises(base.OffsetsLost):
        waiting.until(lambda: member.poll(0.1).messages)


def test_a_reader_that_retention_overtakes_says_so(connect, kafka, prefix, caplog):
    bus = connect(1, **{"queued.min.messages": 1, "max.partition.fetch.bytes": 1})
    with contextlib.closing(bus.writer("writer", NEVER)) as writer:
        writer.commit([base.Outgoing(INPUT, b"run", b"first")])
        slow = bus.reader(INPUT)
        waiting.until(lambda: slow.poll(0.1))
        for number in range(10):  # It fetches no more while it holds one that is unread.
            writer.commit([base.Outgoing(INPUT, b"run", b"%d" % number)])
        end = waiting.until(lambda: (end := bus.bounds(INPUT)[0][1]) == 22 and end)
        writer.commit([base.Outgoing(INPUT, b"run", b"last")])
    client = admin.AdminClient({"bootstrap.servers": kafka.bootstrap})
    [deletion] = client.delete_records(
        [confluent_kafka.TopicPartition(prefix + INPUT.name, 0, end)]
    ).values()
    deletion.result()

    assert [message.value for message in read(bus)] == [b"last"]
    assert "retention" not in caplog.text
    with contextlib.closing(slow):
        waiting.until(lambda: b"last" in [message.value for message in slow.poll(0.1)])
    assert (slow.overtaken, caplog.text.count("retention has removed")) == (True, 1)


def test_a_commit_that_hangs_is_logged_once(connect, monkeypatch, caplog):
    bus = connect(1)
    monkeypatch.setattr(kafka_member, "_SLOW_COMMIT_SECONDS", 0.02)

    def hang(*arguments):
        waiting.until(lambda: "no answer to a commit" in caplog.text)
        time.sleep(0.1)

    monkeypatch.setattr(KafkaWriter, "try_commit", hang)
    with contextlib.closing(bus.join("group", INPUT, NEVER)) as member:
        waiting.until(lambda: member.assignment(0.1))
        member.commit([], {0: 0})

    assert caplog.text.count("no answer to a commit") == 1


def test_a_state_topic_that_is_not_compacted_is_refused(connect, kafka, prefix):
    client = admin.AdminClient({"bootstrap.servers": kafka.bootstrap})
    client.create_topics([admin.NewTopic(prefix + STATE.name, 1)])[prefix + STATE.name].result()
    bus = connect()
    waiting.until(lambda: bus.partitions(STATE))

    with pytest.raises(BadInput, match="set it to compact"):
        bus.ensure(STATE)


def test_an_unknown_property_is_named(connect):
    with pytest.raises(BadInput, match=r"sasl\.usernme"):
        connect(**{"sasl.usernme": "x"})


def test_state_does_not_load_as_empty_when_a_leader_fails_to_give_its_end(connect, monkeypatch):
    bus, real = connect(), admin.AdminClient.list_offsets
    bus.ensure(STATE, 1)
    with contextlib.closing(bus.writer("test", NEVER)) as writer:
        writer.commit([base.Outgoing(STATE, b"key", b"value", 0)])

    def unanswered(client, request, **options):
        monkeypatch.setattr(admin.AdminClient, "list_offsets", real)
        (answer := Future()).set_result(SimpleNamespace(offset=confluent_kafka.OFFSET_INVALID))
        return dict.fromkeys(request, answer)

    monkeypatch.setattr(admin.AdminClient, "list_offsets", unanswered)

    assert bus.load(STATE, 0, NEVER) == {b"key": b"value"}


def test_reading_since_a_time_skips_nothing_when_a_leader_fails_to_answer(connect, monkeypatch):
    bus, real = connect(), admin.AdminClient.list_offsets
    bus.ensure(STATE, 1)
    with contextlib.closing(bus.writer("test", NEVER)) as writer:
        writer.commit([base.Outgoing(STATE, b"key", b"value", 0)])

    def unanswered(client, request, **options):
        if admin.OffsetSpec.latest() in request.values():
            return real(client, request, **options)
        monkeypatch.setattr(admin.AdminClient, "list_offsets", real)
        (answer := Future()).set_result(SimpleNamespace(offset=confluent_kafka.OFFSET_INVALID))
        return dict.fromkeys(request, answer)

    monkeypatch.setattr(admin.AdminClient, "list_offsets", unanswered)

    batches = base.to_end(bus.reader(STATE, since=1))
    assert [message.value for batch in batches for message in batch] == [b"value"]


def test_a_join_that_gets_no_answer_is_given_up_and_can_be_tried_again(connect, monkeypatch):
    bus = connect()

    def is_assigned(member):
        return member.poll(0.1).assigned

    # The coordinator answers no JoinGroup until this member, which has stopped polling, rejoins.
    with contextlib.closing(bus.join("group", INPUT, NEVER)) as first:
        waiting.until(lambda: is_assigned(first))
        with monkeypatch.context() as patch:
            patch.setattr(kafka_member, "_JOIN_SECONDS", 2)
            with (
                contextlib.closing(bus.join("group", INPUT, NEVER)) as second,
                pytest.raises(base.Interrupted, match="has not joined group after 2s"),
            ):
                waiting.until(lambda: is_assigned(second), timeout=20)

    with contextlib.closing(bus.join("group", INPUT, NEVER)) as again:
        waiting.until(lambda: is_assigned(again) == [0, 1, 2, 3])
