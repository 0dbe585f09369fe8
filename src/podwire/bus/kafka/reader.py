"""Reads partitions outside any group."""

import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import Consumer, KafkaError, TopicPartition

from podwire.bus.base import Message
from podwire.bus.kafka.clients import REQUEST_SECONDS, Clients

_BATCH = 2000
_LASTING_ERRORS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError._FATAL,
)

# A small queue keeps memory flat, and the short backoff keeps it from slowing a long read.
FETCH_DEFAULTS = {"queued.max.messages.kbytes": 8192, "fetch.queue.backoff.ms": 10}
READ_COMMITTED = {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
}


def fetch(consumer: Consumer, timeout: float) -> list[Any]:
    """Whatever has arrived. `consume` alone would wait for a full batch."""
    first = consumer.poll(timeout)
    return [] if first is None else [first, *consumer.consume(_BATCH, 0)]


def as_message(raw: Any) -> Message:
    return Message(raw.partition(), raw.offset(), raw.key() or b"", raw.value() or b"")


def raise_if_lasting(clients: Clients, topic: str, error: KafkaError) -> None:
    """librdkafka recovers from the other errors by itself."""
    if error.code() in _LASTING_ERRORS or error.fatal():
        raise clients.failure(f"read {topic} from", error)


class KafkaReader:
    def __init__(
        self, clients: Clients, topic: str, starts: Mapping[int, int], key_part: bytes
    ) -> None:
        self._clients, self._topic, self._key_part = clients, topic, key_part
        self._consumer = clients.make(
            Consumer,
            # The end of a partition shows only when a fetch has waited in vain.
            defaults={**FETCH_DEFAULTS, "fetch.wait.max.ms": 10 if key_part else 100},
            required={
                **READ_COMMITTED,
                "group.id": f"{clients.prefix}readers",  # librdkafka wants one; it is never joined.
                # Transaction markers take offsets, so only this tells where a partition ends.
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
            },
        )
        self._consumer.assign([TopicPartition(topic, *start) for start in starts.items()])
        self._behind = set(starts)
        self._heard_at = time.monotonic()
        self.positions = dict.fromkeys(starts, 0)
        self.caught_up = not starts

    def poll(self, timeout: float) -> list[Message]:
        messages, key_part = [], self._key_part
        fetched = fetch(self._consumer, timeout)
        for raw in fetched:
            error = raw.error()
            if error is None:
                if key_part in (raw.key() or b""):
                    messages.append(as_message(raw))
            elif error.code() == KafkaError._PARTITION_EOF:
                self.positions[raw.partition()] = raw.offset()
                self._behind.discard(raw.partition())
            else:
                raise_if_lasting(self._clients, self._topic, error)
        self.caught_up = not self._behind
        if fetched:
            self._heard_at = time.monotonic()
        elif self._behind and time.monotonic() - self._heard_at > 3 * REQUEST_SECONDS:
            timed_out = KafkaError(KafkaError._TIMED_OUT)
            raise self._clients.failure(f"read {self._topic} from", timed_out)
        return messages

    def close(self) -> None:
        self._consumer.close()
