"""Topics and offsets, and the factory for readers, writers and group members."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import confluent_kafka
from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicPartition,
    admin,
)

from podwire import times
from podwire.bus.base import Stopping
from podwire.bus.kafka.clients import REQUEST_SECONDS, Clients
from podwire.bus.kafka.member import KafkaMember
from podwire.bus.kafka.reader import KafkaReader
from podwire.bus.kafka.writer import KafkaWriter
from podwire.errors import BadInput, Unreachable
from podwire.schemas.topics import Topic
from podwire.settings.model import BusSettings

_RESTORE_STALL_SECONDS = 120


class KafkaBus:
    def __init__(self, settings: BusSettings, properties: dict[str, str]) -> None:
        self._settings = settings
        self._clients = Clients(properties, settings.prefix)
        self._admin = self._clients.make(admin.AdminClient)
        self._sizes: dict[str, int] = {}
        self.description = f"Kafka at {self._clients.brokers}"
        self._connect()

    def ensure(self, topic: Topic, partitions: int | None = None) -> int:
        if self.partitions(topic):
            self._check_policy(topic)
        else:
            self._create(topic, partitions or self._settings.partitions)
        deadline = time.monotonic() + REQUEST_SECONDS
        while not (size := self.partitions(topic)):
            if time.monotonic() > deadline:
                raise Unreachable(f"{self._name(topic)} was created, but does not appear")
            time.sleep(0.05)
        return size

    def partitions(self, topic: Topic) -> int:
        name = self._name(topic)
        if not self._sizes.get(name):
            try:
                # Asking for one topic by name could make the broker create it with its defaults.
                listed = self._admin.list_topics(timeout=REQUEST_SECONDS).topics
            except KafkaException as error:
                raise self._failure("list topics on", error) from error
            self._sizes = {known: len(found.partitions) for known, found in listed.items()}
        return self._sizes.get(name, 0)

    def partition_of(self, topic: Topic, key: bytes) -> int:
        return int(confluent_kafka.murmur2(key, self.partitions(topic)))

    def is_trimmed(self, topic: Topic, partition: int) -> bool:
        return self._offsets(topic, [partition], admin.OffsetSpec.earliest())[partition] > 0

    def reader(
        self, topic: Topic, partitions: Sequence[int] | None = None, since: int | None = None
    ) -> KafkaReader:
        chosen = range(self.partitions(topic)) if partitions is None else partitions
        starts = dict.fromkeys(chosen, confluent_kafka.OFFSET_BEGINNING)
        if since is not None:
            ends = self._offsets(topic, chosen, admin.OffsetSpec.latest())
            found = self._offsets(topic, chosen, admin.OffsetSpec.for_timestamp(max(since, 0)))
            starts = {part: found[part] if found[part] >= 0 else ends[part] for part in chosen}
        return KafkaReader(self._clients, self._name(topic), starts)

    def load(self, topic: Topic, partition: int, stop: threading.Event) -> dict[bytes, bytes]:
        # A dead writer's open transaction hides what was committed after it, and the committed
        # end stops short of it too. So the target is the end of everything written.
        spec, level = admin.OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED
        target = self._offsets(topic, [partition], spec, level)[partition]
        latest: dict[bytes, bytes] = {}
        if not target:
            return latest
        reader = self.reader(topic, [partition])
        try:
            progressed_at = time.monotonic()
            while reader.positions[partition] < target:
                if stop.is_set():
                    raise Stopping
                for message in reader.poll(0.5):
                    progressed_at = time.monotonic()
                    if message.value:
                        latest[message.key] = message.value
                    else:
                        latest.pop(message.key, None)
                if time.monotonic() - progressed_at > _RESTORE_STALL_SECONDS:
                    raise Unreachable(
                        f"cannot read {self._name(topic)} to its end: a transaction on partition "
                        f"{partition} stays open; find it with kafka-transactions.sh find-hanging"
                    )
        finally:
            reader.close()
        return latest

    def writer(self, name: str, stop: threading.Event) -> KafkaWriter:
        return KafkaWriter(self._clients, name, stop)

    def join(self, group: str, topic: Topic, stop: threading.Event) -> KafkaMember:
        return KafkaMember(self._clients, group, self._name(topic), stop)

    def committed(self, group: str, topic: Topic) -> dict[int, int]:
        request = ConsumerGroupTopicPartitions(self._clients.prefix + group)
        [future] = self._admin.list_consumer_group_offsets([request]).values()
        found = self._result(future, "read a group's offsets from").topic_partitions
        return {part.partition: part.offset for part in found if part.topic == self._name(topic)}

    def _name(self, topic: Topic) -> str:
        return self._clients.prefix + topic.name

    def _connect(self) -> None:
        deadline = time.monotonic() + REQUEST_SECONDS
        future = self._admin.describe_cluster(request_timeout=REQUEST_SECONDS)
        while not future.done() and time.monotonic() < deadline:
            self._admin.poll(0.01)
            error = self._clients.last_error
            if error and error.code() == KafkaError._AUTHENTICATION:
                break
        if not future.done() or future.exception():
            raise self._clients.failure("reach", KafkaError(KafkaError._TIMED_OUT))
        self._clients.connected = True

    def _create(self, topic: Topic, partitions: int) -> None:
        config = {"cleanup.policy": "delete", "retention.ms": str(int(self._settings.retention))}
        if topic.compacted:
            # Short segments let compaction keep up, so that a restart has little to read.
            config = {"cleanup.policy": "compact", "segment.ms": str(10 * times.MINUTE)}
        new = admin.NewTopic(
            self._name(topic), partitions, self._settings.replicas or -1, config=config
        )
        [future] = self._admin.create_topics([new], request_timeout=3 * REQUEST_SECONDS).values()
        self._result(future, f"create {new.topic} on", unless=KafkaError.TOPIC_ALREADY_EXISTS)

    def _check_policy(self, topic: Topic) -> None:
        name = self._name(topic)
        [future] = self._admin.describe_configs([admin.ConfigResource("topic", name)]).values()
        config = self._result(
            future, f"describe {name} on", unless=KafkaError.TOPIC_AUTHORIZATION_FAILED
        )
        wanted = "compact" if topic.compacted else "delete"
        if config and config["cleanup.policy"].value != wanted:
            raise BadInput(
                f"{name} has cleanup.policy={config['cleanup.policy'].value}, "
                f"which would lose records: set it to {wanted}"
            )

    def _offsets(
        self,
        topic: Topic,
        partitions: Sequence[int],
        spec: Any,
        level: IsolationLevel = IsolationLevel.READ_COMMITTED,
    ) -> dict[int, int]:
        name = self._name(topic)
        request = {TopicPartition(name, partition): spec for partition in partitions}
        deadline = time.monotonic() + REQUEST_SECONDS
        while True:
            futures = self._admin.list_offsets(
                request, isolation_level=level, request_timeout=REQUEST_SECONDS
            )
            try:
                return {
                    part.partition: self._result(future, f"find the offsets of {name} on").offset
                    for part, future in futures.items()
                }
            except Unreachable:  # A new partition has no leader for a moment.
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def _result(self, future: Future[Any], doing: str, unless: int | None = None) -> Any:
        try:
            return future.result()
        except KafkaException as error:
            if error.args[0].code() == unless:
                return None
            raise self._failure(doing, error) from error

    def _failure(self, doing: str, error: KafkaException) -> Unreachable:
        self._admin.poll(0)
        return self._clients.failure(doing, error.args[0])
