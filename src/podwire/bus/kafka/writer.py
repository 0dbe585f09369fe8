"""Transactions: one call writes a whole batch, so none is ever open across a poll."""

import functools
import logging
import threading
from collections.abc import Callable, Sequence

from confluent_kafka import KafkaError, KafkaException, Producer

from podwire.backoff import Backoff
from podwire.bus.base import Fenced, Outgoing, Stopping
from podwire.bus.kafka.clients import Clients

logger = logging.getLogger(__name__)

# Short enough to notice a request to stop; a call that times out is repeated.
_CALL_SECONDS = 3
_FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)
_NEVER_PASSES = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.INVALID_RECORD)


class Aborted(Exception):
    """Nothing was written, and the producer can go on."""


class KafkaWriter:
    def __init__(self, clients: Clients, name: str, stop: threading.Event) -> None:
        self._clients, self._stop = clients, stop
        self._id = clients.prefix + name
        self._producer = clients.make(
            Producer,
            defaults={
                # A crashed writer's open transaction holds up every reader for this long.
                "transaction.timeout.ms": 15_000,
                "linger.ms": 20,  # A commit sends at once, so this adds no delay.
                "compression.type": "lz4",
                "retry.backoff.ms": 10,
                "queue.buffering.max.kbytes": 32_768,
            },
            required={"transactional.id": self._id, "partitioner": "murmur2_random"},
        )
        try:
            self._call(self._producer.init_transactions)
        except KafkaException as error:
            raise self._lasting(error.args[0]) from error

    def commit(self, records: Sequence[Outgoing]) -> None:
        backoff = Backoff(first=0.1, longest=5)
        while True:
            try:
                return self.try_commit(records)
            except Aborted as cause:
                logger.warning("Kafka aborted a transaction (%s); writing it again", cause)
                if self._stop.wait(backoff.next_delay()):
                    raise Stopping from cause

    def try_commit(
        self, records: Sequence[Outgoing], offsets: tuple[object, object] | None = None
    ) -> None:
        """`offsets` are a consumer's positions and its group metadata."""
        producer = self._producer
        try:
            producer.begin_transaction()
            self._produce(records)
            if offsets:
                self._call(functools.partial(producer.send_offsets_to_transaction, *offsets))  # type: ignore[arg-type]
            self._call(producer.commit_transaction)
        except KafkaException as exception:
            error: KafkaError = exception.args[0]
            self._abort(error)
            raise Aborted(error.str()) from exception

    def serve(self) -> None:
        """An idle producer reports its errors only when polled."""
        self._producer.poll(0)

    def close(self) -> None:
        self._producer.purge()
        self._producer.flush(0)

    def _produce(self, records: Sequence[Outgoing]) -> None:
        produce, prefix = self._producer.produce, self._clients.prefix
        for topic, key, value, partition, headers in records:
            while True:
                try:
                    produce(prefix + topic.name, value, key, partition, headers=headers)
                    break
                except BufferError:
                    self._producer.poll(0.1)

    def _call(self, step: Callable[[float], object]) -> None:
        """A step that timed out may yet succeed, so it is repeated and never abandoned."""
        while True:
            try:
                step(_CALL_SECONDS)
                return
            except KafkaException as error:
                if not error.args[0].retriable():
                    raise
                self._producer.poll(0)
                if self._stop.wait(0.05):
                    raise Stopping from error

    def _abort(self, error: KafkaError) -> None:
        if error.fatal() or error.code() in _NEVER_PASSES or "AUTHORIZATION" in error.name():
            raise self._lasting(error)
        try:
            self._call(self._producer.abort_transaction)
        except KafkaException as failed:
            raise self._lasting(failed.args[0]) from failed

    def _lasting(self, error: KafkaError) -> Exception:
        if error.code() in _FENCED or "fenced" in error.str().lower():
            return Fenced(
                f"another process has taken over as {self._id}, or this one stalled past its "
                "transaction timeout; give watchers of different clusters a --cluster-name each"
            )
        return self._clients.failure("write to", error)
