"""Reads a group's committed offsets, with a consumer that never joins the group.

The admin client has calls for groups, but they crash the process if the coordinator moves or
disconnects: librdkafka then follows a null pointer, or frees the request twice.
"""

import time

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from podwire.bus.kafka import refusals
from podwire.bus.kafka.clients import REQUEST_SECONDS, Clients

_GIVE_UP_SECONDS = 3 * REQUEST_SECONDS
# A refusal to name the coordinator shows only after a call has timed out.
_FIRST_TIMEOUT_SECONDS = 0.5


class GroupOffsets:
    """Keeps a consumer for each group until a call fails, since it reports a refusal only once."""

    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._idle: dict[str, Consumer] = {}

    def committed(self, group: str, partitions: list[TopicPartition]) -> dict[int, int]:
        consumer = self._idle.pop(group, None) or consumer_of(self._clients, group)
        try:
            found = fetch(consumer, partitions)
        except KafkaException as error:
            raise self._clients.failure("read a group's offsets from", error.args[0]) from error
        self._idle[group] = consumer
        return {part.partition: part.offset for part in found if part.offset >= 0}


def consumer_of(clients: Clients, group: str) -> Consumer:
    return clients.make(
        Consumer,
        defaults={
            "reconnect.backoff.ms": 20,  # It also delays the first connection to the coordinator.
            "session.timeout.ms": REQUEST_SECONDS * 1000,  # These two bound a commit.
            "socket.timeout.ms": REQUEST_SECONDS * 1000,
        },
        required={
            "group.id": group,
            "enable.auto.commit": False,
            "isolation.level": "read_uncommitted",  # Or it waits for open transactions.
        },
    )


def fetch(consumer: Consumer, partitions: list[TopicPartition]) -> list[TopicPartition]:
    """The committed offsets. It retries every error but a refusal, until its time is up."""
    deadline, timeout = time.monotonic() + _GIVE_UP_SECONDS, _FIRST_TIMEOUT_SECONDS
    while True:
        errors: list[KafkaError]
        try:
            found = consumer.committed(partitions, timeout=timeout)
            errors = [part.error for part in found if part.error]
        except KafkaException as exception:
            errors = [exception.args[0]]
        events = [error for event in consumer.consume(100, 0) if (error := event.error())]
        if not errors:
            return found
        refusal = next(filter(refusals.is_refusal, errors + events), None)
        if refusal or time.monotonic() > deadline:
            raise KafkaException(refusal or errors[0])
        time.sleep(0.1)
        timeout = min(2 * timeout, REQUEST_SECONDS)
