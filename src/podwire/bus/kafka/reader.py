"""Reads assigned partitions without joining a consumer group."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from podwire.bus.base import Interrupted, Message, OffsetsLost, added_in
from podwire.bus.kafka import refusals
from podwire.bus.kafka.clients import REQUEST_SECONDS, Clients
from podwire.bus.kafka.statistics import Statistics
from podwire.schemas.topics import Topic

logger = logging.getLogger(__name__)

_BATCH = 2000
_BATCH_BYTES = 2 << 20
_SLICE = 32  # Messages taken at a time. One may be nearly 1 MB.
_HANGING_TRANSACTION_SECONDS = 120  # Well over what a dead writer's transaction takes to expire.

# A small queue keeps memory flat, and the short backoff keeps it from slowing a long read.
FETCH_DEFAULTS = {
    "queued.max.messages.kbytes": 2048,
    "fetch.queue.backoff.ms": 10,
    # A whole fetch is queued whatever the limit above, and takes ten times its compressed size.
    "max.partition.fetch.bytes": 128 << 10,
}
READ_COMMITTED = {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
}


def fetch(consumer: Consumer, timeout: float) -> list[Any]:
    """The messages that have arrived, up to a batch. `consume` alone would wait for a full one."""
    first = consumer.poll(timeout)
    if first is None:
        return []
    fetched, size = [first], len(first)
    while len(fetched) < _BATCH and size < _BATCH_BYTES and (more := consumer.consume(_SLICE, 0)):
        fetched += more
        size += sum(map(len, more))
    return fetched


def as_message(raw: Any, has_added_fields: bool) -> Message:
    added = added_in(raw.headers()) if has_added_fields else b""  # Headers are slow to read.
    return Message(raw.partition(), raw.offset(), raw.key() or b"", raw.value() or b"", added)


def raise_if_lasting(clients: Clients, topic: str, error: KafkaError) -> None:
    """Raise for a fatal or non-retriable error. librdkafka recovers from the others by itself."""
    is_refusal = refusals.is_refusal(error) and not refusals.is_handshake_error(error)
    if is_refusal or error.code() == KafkaError._FATAL or error.fatal():
        raise clients.failure(f"read {topic} from", error)


def is_out_of_range(error: KafkaError) -> bool:
    return "range" in error.str().lower()


class KafkaReader:
    """Reads committed records, and is caught up once it passes the log end offsets.

    The last stable offset would not do. It stops at the oldest open transaction, which can hide
    later commits, and brokers acknowledge a commit before they write its markers.
    """

    def __init__(
        self,
        clients: Clients,
        topic: Topic,
        starts: Mapping[int, int],
        find_ends: Callable[[], Mapping[int, int]],
        key_part: bytes,
    ) -> None:
        self._clients, self._key_part = clients, key_part
        self._topic, self._has_added_fields = clients.prefix + topic.name, topic.has_added_fields
        self._next, self._find_ends = dict(starts), find_ends
        self.extend()
        self._fetch_wait_ms = 10 if key_part or topic.compacted else 100
        self._connect()
        self._at_last_stable_offset: set[int] = set()
        self.overtaken = False

    def seek(self, partition: int, offset: int) -> None:
        self._next[partition] = offset
        self._consumer.seek(TopicPartition(self._topic, partition, offset))

    def extend(self) -> None:
        ends = self._find_ends()
        self._behind = {part: end for part, end in ends.items() if self._next[part] < end}
        self._waited = 0.0  # Counts only time inside `poll`, as the caller may be slow.
        self.caught_up = not self._behind

    def poll(self, timeout: float) -> list[Message]:
        messages, key_part = [], self._key_part
        self._clients.check_login()
        if self._statistics.has_no_brokers:
            lost = self._consumer
            self._connect()
            lost.close()
        began = time.monotonic()
        fetched = fetch(self._consumer, timeout)
        # Records of other partitions must not hide that one is stuck.
        has_moved = not self._behind or any(raw.partition() in self._behind for raw in fetched)
        self._waited = 0 if has_moved else self._waited + time.monotonic() - began
        for raw in fetched:
            error = raw.error()
            if error is None:
                self._next[raw.partition()] = raw.offset() + 1
                if key_part in (raw.key() or b""):
                    messages.append(as_message(raw, self._has_added_fields))
            elif error.code() == KafkaError._PARTITION_EOF:
                self._at_last_stable_offset.add(raw.partition())
                self._reached(raw.partition(), raw.offset())
                self._next[raw.partition()] = raw.offset()
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._resume(raw.partition(), error)
            else:
                raise_if_lasting(self._clients, self._topic, error)
        # A partition that is written to all the time may never report an end.
        if fetched and (last := fetched[-1]).error() is None:
            self._reached(last.partition(), last.offset() + 1)
        self.caught_up = not self._behind
        self._raise_if_stalled()
        return messages

    def close(self) -> None:
        self._consumer.close()

    def _connect(self) -> None:
        statistics = Statistics()
        self._consumer = self._clients.make(
            Consumer,
            defaults={
                **FETCH_DEFAULTS,
                # Partition EOF is reported only after an empty fetch, so keep that wait short.
                "fetch.wait.max.ms": self._fetch_wait_ms,
                "statistics.interval.ms": 5_000,
                "stats_cb": statistics.take,
            },
            required={
                **READ_COMMITTED,
                # librdkafka wants a group; it is never joined.
                "group.id": f"{self._clients.prefix}readers",
                # Transaction markers take offsets, so only this tells where a partition ends.
                "enable.partition.eof": True,
                "auto.offset.reset": "error",
            },
        )
        self._statistics = statistics
        self._consumer.assign([TopicPartition(self._topic, *at) for at in self._next.items()])

    def _resume(self, partition: int, error: KafkaError) -> None:
        """Restart a partition after an offset error. An automatic reset would skip silently."""
        offset = self._next[partition]
        if is_out_of_range(error):
            # Offset 0 just means the earliest, unless the partition was already read at 0.
            if offset or partition in self._at_last_stable_offset:
                logger.warning(
                    "%s; going on from the oldest that is left", OffsetsLost(self._topic)
                )
                self.overtaken = True
            offset = OFFSET_BEGINNING
        place = [TopicPartition(self._topic, partition, offset)]
        self._consumer.incremental_unassign(place)
        self._consumer.incremental_assign(place)

    def _reached(self, partition: int, offset: int) -> None:
        if offset >= self._behind.get(partition, 0):
            self._behind.pop(partition, None)

    def _raise_if_stalled(self) -> None:
        held = self._at_last_stable_offset & self._behind.keys()
        if held and self._waited > _HANGING_TRANSACTION_SECONDS:
            raise Interrupted(
                f"cannot read {self._topic} to its end: a transaction on partition {min(held)} "
                "stays open; find it with kafka-transactions.sh find-hanging"
            )
        if not held and self._waited > 3 * REQUEST_SECONDS:
            timed_out = KafkaError(KafkaError._TIMED_OUT)
            raise self._clients.failure(f"read {self._topic} from", timed_out)
