"""A consumer group member that commits its outputs and offsets in one transaction.

After a rebalance or an aborted transaction, the caller discards its state and resumes from the
committed offsets.

With `group.instance.id` (static membership), a restarted member takes over its partitions at once
and aborts the transaction that it left open. Without it, both wait for a timeout.

A non-transactional member has no producer, and only commits offsets.
"""

import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Mapping, Sequence

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    TopicPartition,
)

from podwire.bus.base import (
    Delivery,
    Fenced,
    Interrupted,
    OffsetsLost,
    Outgoing,
    Rebalanced,
    Stopping,
)
from podwire.bus.kafka import reader
from podwire.bus.kafka.clients import REQUEST_SECONDS, Clients
from podwire.bus.kafka.statistics import MemberStatistics
from podwire.bus.kafka.writer import Aborted, KafkaWriter
from podwire.schemas.topics import Topic

logger = logging.getLogger(__name__)

_JOIN_SECONDS = 60
_LEAVE_SECONDS = 2
_SLOW_COMMIT_SECONDS = 10


class KafkaMember:
    def __init__(
        self,
        clients: Clients,
        group: str,
        topic: Topic,
        stop: threading.Event,
        *,
        transactional: bool = True,
    ) -> None:
        self._clients, self._group, self._stop = clients, group, stop
        self._topic, self._has_added_fields = clients.prefix + topic.name, topic.has_added_fields
        self.resumed_at: dict[int, int] = {}
        self._assigned: list[int] = []
        self._must_restore = False
        self._group_metadata: object = None
        self._joining_since = time.monotonic()
        self._writer = self._new_writer() if transactional else None
        self._subscribe()
        self._committing_since: float | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._watch_commits, daemon=True).start()

    def poll(self, timeout: float) -> Delivery:
        if self._writer:
            self._writer.serve()
        self._clients.check_login()
        if self._statistics.has_no_brokers:
            self._replace_consumer()
        fetched = reader.fetch(self._consumer, 0 if self._must_restore else timeout)
        self._raise_if_not_joined()
        if self._must_restore:
            # The records will be fetched again, but a fatal error is reported only once.
            for error in filter(None, (raw.error() for raw in fetched)):
                self._raise_if_lasting(error)
            self._must_restore = not self._seek_to_committed()
            return Delivery([] if self._must_restore else self._assigned, [])
        messages = []
        for raw in fetched:
            error = raw.error()
            if error is None:
                messages.append(reader.as_message(raw, self._has_added_fields))
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                if reader.is_out_of_range(error):
                    raise OffsetsLost(self._topic)
                self._must_restore = True
            else:
                self._raise_if_lasting(error)
        return Delivery(None, messages)

    def assignment(self, timeout: float) -> list[int] | None:
        self._clients.check_login()
        raw = self._consumer.poll(timeout)
        if raw is not None and (error := raw.error()):
            self._raise_if_lasting(error)
        # Seeking blocks until the previous owner's transaction ends.
        return self._assigned if self._group_metadata and self._seek_to_committed() else None

    def commit(self, records: Sequence[Outgoing], offsets: Mapping[int, int]) -> None:
        # The group fences a stale member only if offsets are sent, so callers always give some.
        positions = [TopicPartition(self._topic, *position) for position in offsets.items()]
        if self._group_metadata is None:  # Its partitions were revoked.
            raise Rebalanced
        self._committing_since = time.monotonic()
        try:
            if self._writer:
                self._commit_transaction(self._writer, records, positions)
            elif records:
                raise TypeError("only a transactional member writes records")
            else:
                self._commit_offsets(positions)
        finally:
            self._committing_since = None

    def pause(self, partition: int) -> None:
        self._consumer.pause([TopicPartition(self._topic, partition)])

    def close(self) -> None:
        self._closed.set()
        if self._writer:
            self._writer.close()
        if self._clients.instance:
            self._leave()
        self._consumer.close()

    def _subscribe(self) -> None:
        statistics = MemberStatistics(self._clients, self._topic)
        self._consumer = self._clients.make(
            Consumer,
            defaults={
                **reader.FETCH_DEFAULTS,
                "session.timeout.ms": 10_000,
                "heartbeat.interval.ms": 1_500,
                "socket.timeout.ms": (3 if self._writer else 1) * REQUEST_SECONDS * 1000,
                "statistics.interval.ms": 2_000,
                "stats_cb": statistics.take,
            },
            required={
                **reader.READ_COMMITTED,
                "group.id": self._clients.prefix + self._group,
                "group.instance.id": self._clients.instance or None,
                "group.protocol": "classic",
                "partition.assignment.strategy": "range",
                "auto.offset.reset": "error",
            },
        )
        self._statistics = statistics
        self._consumer.subscribe(
            [self._topic], on_assign=self._on_assign, on_revoke=self._on_revoke
        )

    def _replace_consumer(self) -> None:
        lost = self._consumer
        self._subscribe()
        lost.close()
        self._on_revoke(lost, [])

    def _commit_transaction(
        self, writer: KafkaWriter, records: Sequence[Outgoing], positions: list[TopicPartition]
    ) -> None:
        try:
            writer.try_commit(records, (positions, self._group_metadata))
        except (Aborted, Fenced, Interrupted) as cause:
            logger.info(
                "%s: a transaction did not commit (%s); restoring", self._group, _why(cause)
            )
            self._must_restore = True
            if not isinstance(cause, Aborted):
                writer.close()
                self._writer = self._new_writer()
            raise Rebalanced from cause

    def _commit_offsets(self, positions: list[TopicPartition]) -> None:
        """Commit without a transaction. session.timeout.ms and socket.timeout.ms bound the call."""
        try:
            answers = self._consumer.commit(offsets=positions, asynchronous=False)
            errors = [part.error for part in answers if part.error]
        except KafkaException as failed:
            errors = [failed.args[0]]
        for error in errors:
            self._raise_if_lasting(error)
        if errors:
            logger.info("%s: offsets did not commit (%s)", self._group, errors[0].str())
            self._must_restore = True
            raise Rebalanced
        self._clients.note_commit()

    def _leave(self) -> None:
        """Leave the group. `close` alone keeps a static member's slot, which no new pod reuses."""
        deadline = time.monotonic() + _LEAVE_SECONDS
        with contextlib.suppress(KafkaException):
            self._consumer.unsubscribe()
            while self._consumer.memberid() and time.monotonic() < deadline:
                self._consumer.poll(0.02)

    def _raise_if_not_joined(self) -> None:
        """A restarted broker can lose a JoinGroup, which librdkafka would await for 5 minutes.

        A subscriber does wait, since another member's handler may take that long to return.
        """
        is_joining = self._writer is not None and self._group_metadata is None
        if is_joining and time.monotonic() - self._joining_since > _JOIN_SECONDS:
            raise Interrupted(f"it has not joined {self._group} after {_JOIN_SECONDS}s")

    def _raise_if_lasting(self, error: KafkaError) -> None:
        # A member also fences itself, when a stalled broker takes its requests out of order.
        if self._clients.instance and "fenced by other consumer" in error.str():
            raise Interrupted(
                f"the group.instance.id {self._clients.instance} has joined {self._group} twice "
                "(if this repeats, give each process its own)"
            )
        reader.raise_if_lasting(self._clients, self._topic, error)

    def _watch_commits(self) -> None:
        """Log a slow commit: sending offsets can block for a whole outage without any error."""
        while not self._closed.wait(_SLOW_COMMIT_SECONDS / 2):
            since = self._committing_since
            if since is not None and time.monotonic() - since > _SLOW_COMMIT_SECONDS:
                self._clients.note_wait()

    def _new_writer(self) -> KafkaWriter:
        name = self._clients.instance or uuid.uuid4().hex[:12]
        return KafkaWriter(self._clients, f"{self._group}.{name}", self._stop, self._group)

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._assigned = sorted(part.partition for part in partitions)
        self._must_restore = True
        # Keep the group metadata from now. An evicted member's has no generation, and brokers would
        # accept a commit without one.
        self._group_metadata = consumer.consumer_group_metadata()
        # Assign nothing until `_seek_to_committed`. Assigning at the end offset would lose records:
        # librdkafka may retry that offset lookup later, and then jump to the end.
        consumer.assign([])

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._assigned, self._group_metadata = [], None
        self._must_restore, self._joining_since = True, time.monotonic()

    def _seek_to_committed(self) -> bool:
        if not self._assigned:
            return True
        wanted = [TopicPartition(self._topic, partition) for partition in self._assigned]
        try:
            # This blocks until the previous owner's transaction ends, so state is loaded after it.
            committed = self._consumer.committed(wanted, timeout=REQUEST_SECONDS)
        except KafkaException as error:
            self._raise_if_lasting(error.args[0])
            committed = []
        if not committed or any(part.error for part in committed):
            if self._stop.wait(0.2):
                raise Stopping
            return False
        self.resumed_at = {part.partition: part.offset for part in committed if part.offset > 0}
        for part in committed:
            part.offset = part.offset if part.offset >= 0 else OFFSET_BEGINNING
        self._consumer.assign(committed)
        self._consumer.resume(committed)
        return True


def _why(cause: Exception) -> str:
    """Why a commit failed. Fencing counts as a timeout: the next poll finds a duplicate id."""
    return "it timed out" if isinstance(cause, Fenced) else str(cause)[:200]
