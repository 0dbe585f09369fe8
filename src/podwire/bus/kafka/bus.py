"""Topics and offsets, and the factory for readers, writers and group members."""

import contextlib
import functools
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import confluent_kafka
from confluent_kafka import IsolationLevel, TopicPartition, admin

from podwire.bus.base import Interrupted, Stopping
from podwire.bus.kafka import access
from podwire.bus.kafka.admin import Admin
from podwire.bus.kafka.clients import REQUEST_SECONDS
from podwire.bus.kafka.member import KafkaMember
from podwire.bus.kafka.offsets import GroupOffsets
from podwire.bus.kafka.reader import KafkaReader
from podwire.bus.kafka.writer import KafkaWriter
from podwire.bus.properties import topic_config
from podwire.errors import BadInput, Unreachable
from podwire.schemas.topics import Topic
from podwire.settings.model import BusSettings

_NO_SUCH_RECORD = -1


class KafkaBus:
    def __init__(self, settings: BusSettings, properties: dict[str, str]) -> None:
        self._settings = settings
        self._admin = Admin(settings, properties)
        self._clients = self._admin.clients
        self._group_offsets = GroupOffsets(self._clients)
        self._sizes: dict[str, int] = {}
        self.description = f"Kafka at {self._clients.brokers}"

    def ensure(self, topic: Topic, partitions: int | None = None) -> int:
        if self.partitions(topic):
            self._check_policy(topic)
        elif self._settings.create_topics:
            self._admin.create(topic, partitions or self._settings.partitions)
        else:
            raise BadInput(
                f"the topic {self._name(topic)} is missing, or hidden from this user, and "
                "bus.create_topics is off: `podwire topics --print commands` shows what to create"
            )
        deadline = time.monotonic() + REQUEST_SECONDS
        while not (size := self.partitions(topic)):
            if time.monotonic() > deadline:
                raise Interrupted(f"{self._name(topic)} was created, but does not appear")
            time.sleep(0.05)
        return size

    def check_writable(self, topic: Topic) -> None:
        allowed = access.on_topic(self._admin, self._name(topic))
        if allowed is not None and "Write" not in allowed:
            raise Unreachable(
                f"this user may not write to {self._name(topic)}",
                "grant the ACLs that `podwire topics --print commands` shows",
            )

    def partitions(self, topic: Topic) -> int:
        name = self._name(topic)
        if not (sizes := self._sizes).get(name):
            self._sizes = sizes = self._admin.sizes()
        return sizes.get(name, 0)

    def partition_of(self, topic: Topic, key: bytes) -> int:
        return self.place(key, self.partitions(topic))

    def place(self, key: bytes, partitions: int) -> int:
        return int(confluent_kafka.murmur2(key, partitions))

    def bounds(self, topic: Topic) -> list[tuple[int, int]]:
        chosen = range(self.partitions(topic))
        firsts = self._offsets(topic, chosen, admin.OffsetSpec.earliest())
        ends = self._ends(topic, chosen)
        return [(firsts[partition], ends[partition]) for partition in chosen]

    def is_trimmed(self, topic: Topic, partition: int) -> bool:
        return self._offsets(topic, [partition], admin.OffsetSpec.earliest())[partition] > 0

    def reader(
        self,
        topic: Topic,
        partitions: Sequence[int] | None = None,
        since: int | None = None,
        key_part: bytes = b"",
        starts: Mapping[int, int] | None = None,
    ) -> KafkaReader:
        chosen = range(self.partitions(topic)) if partitions is None else partitions
        # Start at 0, since looking up the earliest offset takes a new client half a second. If
        # retention has removed offset 0, the reader falls back to the earliest.
        firsts = dict.fromkeys(chosen, 0)
        find_ends = functools.partial(self._ends, topic, chosen)
        if since is not None:
            ends = find_ends()
            spec = admin.OffsetSpec.for_timestamp(max(since, 0))
            found = self._offsets(topic, chosen, spec, may_be_none=True)
            firsts = {part: found[part] if found[part] >= 0 else ends[part] for part in chosen}
        firsts.update(starts or {})
        return KafkaReader(self._clients, topic, firsts, find_ends, key_part)

    def load(self, topic: Topic, partition: int, stop: threading.Event) -> dict[bytes, bytes]:
        latest: dict[bytes, bytes] = {}
        ends = self._ends(topic, [partition])
        if not ends[partition]:
            return latest
        reader = KafkaReader(self._clients, topic, {partition: 0}, lambda: ends, b"")
        with contextlib.closing(reader):
            while not reader.caught_up:
                if stop.is_set():
                    raise Stopping
                for message in reader.poll(0.5):
                    if message.value:
                        latest[message.key] = message.value
                    else:
                        latest.pop(message.key, None)
        return latest

    def writer(self, name: str, stop: threading.Event) -> KafkaWriter:
        return KafkaWriter(self._clients, name, stop)

    def join(
        self, group: str, topic: Topic, stop: threading.Event, *, transactional: bool = True
    ) -> KafkaMember:
        return KafkaMember(self._clients, group, topic, stop, transactional=transactional)

    def committed(self, group: str, topic: Topic) -> dict[int, int]:
        wanted = [TopicPartition(self._name(topic), part) for part in range(self.partitions(topic))]
        return self._group_offsets.committed(self._clients.prefix + group, wanted) if wanted else {}

    def _name(self, topic: Topic) -> str:
        return self._clients.prefix + topic.name

    def _check_policy(self, topic: Topic) -> None:
        name = self._name(topic)
        policy = self._admin.config(name).get("cleanup.policy")
        wanted = topic_config(topic, self._settings)["cleanup.policy"]
        if policy not in (None, wanted):
            raise BadInput(
                f"{name} has cleanup.policy={policy}, which would lose records: set it to {wanted}"
            )

    def _ends(self, topic: Topic, partitions: Sequence[int]) -> dict[int, int]:
        return self._offsets(topic, partitions, admin.OffsetSpec.latest())

    def _offsets(
        self, topic: Topic, partitions: Sequence[int], spec: Any, *, may_be_none: bool = False
    ) -> dict[int, int]:
        """List offsets as READ_UNCOMMITTED, since an open transaction would hide later commits."""
        if not partitions:
            return {}
        name = self._name(topic)
        doing = f"find the offsets of {name} on"
        request = {TopicPartition(name, partition): spec for partition in partitions}
        deadline = time.monotonic() + REQUEST_SECONDS
        while True:
            futures = self._admin.client.list_offsets(
                request,
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=REQUEST_SECONDS,
            )
            try:
                found = {
                    part.partition: self._admin.result(future, doing).offset
                    for part, future in futures.items()
                }
                # If a leader does not answer, librdkafka returns a negative offset and no error.
                # Used as an end offset, that would make the stored state look empty.
                if min(found.values(), default=0) >= (_NO_SUCH_RECORD if may_be_none else 0):
                    return found
                self._admin.replace_client()
                raise Interrupted(f"cannot {doing} {self.description}: a leader did not answer")
            except Unreachable:  # A new partition has no leader for a moment.
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
                # Refresh the metadata, or the client keeps sending the old leader epoch.
                self._sizes = self._admin.sizes()
