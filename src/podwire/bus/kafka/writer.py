"""Transactions: one call writes a whole batch, so none is ever open across a poll."""

import concurrent.futures
import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Sequence

from confluent_kafka import KafkaError, KafkaException, Producer

from podwire.backoff import Backoff
from podwire.bus.base import Fenced, Interrupted, Outgoing, Stopping
from podwire.bus.kafka.clients import Clients, is_refusal

logger = logging.getLogger(__name__)

# Short enough to notice a request to stop; a call that times out is repeated.
_CALL_SECONDS = 3
# A crashed writer's open transaction holds up every reader for this long.
_TRANSACTION_MS = 15_000
_FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)


class Aborted(Exception):
    """Nothing was written, and the producer can go on."""


class KafkaWriter:
    def __init__(self, clients: Clients, name: str, stop: threading.Event) -> None:
        self._clients, self._stop = clients, stop
        self._id = clients.prefix + name
        self._producer = clients.make(
            Producer,
            defaults={
                "transaction.timeout.ms": _TRANSACTION_MS,
                "linger.ms": 20,  # A commit sends at once, so this adds no delay.
                "compression.type": "snappy",  # lz4 is slow to set up for each small batch.
                "retry.backoff.ms": 10,
                "queue.buffering.max.kbytes": 32_768,
            },
            required={"transactional.id": self._id, "partitioner": "murmur2_random"},
        )
        self._timeout = clients.setting("transaction.timeout.ms", _TRANSACTION_MS) / 1000
        self._busy_since: tuple[float, float] | None = None
        try:
            self._call(self._producer.init_transactions)
        except KafkaException as error:
            raise self._lasting(error.args[0]) from error

    def commit(self, records: Sequence[Outgoing]) -> None:
        backoff, is_first = Backoff(first=0.1, longest=2), True
        while True:
            try:
                return self.try_commit(records)
            except Aborted as cause:
                if is_first:
                    logger.warning("Kafka aborted a transaction (%s); writing it again", cause)
                is_first = False
                if self._stop.wait(backoff.next_delay()):
                    raise Stopping from cause

    def try_commit(
        self, records: Sequence[Outgoing], offsets: tuple[object, object] | None = None
    ) -> None:
        """`offsets` are a consumer's positions and its group metadata."""
        producer = self._producer
        self._busy_since = self._busy_since or (time.monotonic(), time.time())
        try:
            producer.begin_transaction()
            self._produce(records)
            if offsets:
                self._send(functools.partial(producer.send_offsets_to_transaction, *offsets))  # type: ignore[arg-type]
            self._call(producer.commit_transaction)
        except KafkaException as exception:
            error: KafkaError = exception.args[0]
            self._abort(error)
            raise Aborted(error.str()) from exception
        self._busy_since = None
        self._clients.note_commit()

    def serve(self) -> None:
        """An idle producer reports its errors only when polled."""
        with contextlib.suppress(KafkaException):  # The next commit meets a fatal one again.
            self._producer.poll(0)

    def close(self) -> None:
        with contextlib.suppress(KafkaException):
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
                    if self._stop.is_set():
                        raise Stopping from None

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

    def _send(self, offsets: Callable[[float], object]) -> None:
        """If its coordinator dies, this call can block for good, whatever its timeout.

        It is then left behind with its producer. Nothing commits that transaction, so it expires.
        """
        sent: concurrent.futures.Future[None] = concurrent.futures.Future()

        def send() -> None:
            try:
                self._call(offsets)
            except BaseException as error:
                sent.set_exception(error)
            else:
                sent.set_result(None)

        threading.Thread(target=send, daemon=True).start()
        if not concurrent.futures.wait([sent], self._timeout).done:
            raise Interrupted(f"offsets were not taken within {self._timeout:.0f}s")
        sent.result()

    def _abort(self, error: KafkaError) -> None:
        if error.fatal() or is_refusal(error):
            raise self._lasting(error)
        try:
            self._call(self._producer.abort_transaction)
        except KafkaException as failed:
            raise self._lasting(failed.args[0]) from failed

    def _lasting(self, error: KafkaError) -> Exception:
        """This producer is of no more use. The kind of error says whether another could be."""
        if error.code() not in _FENCED and "fenced" not in error.str().lower():
            return self._clients.failure("write to", error)
        # Brokers fence a transaction that times out just as they fence a replaced writer.
        if (seconds := self._busy_for()) >= self._timeout:
            return Interrupted(f"a transaction timed out after {seconds:.0f}s")
        return Fenced(
            f"another process has taken over as {self._id}; give watchers of different clusters "
            "a --cluster-name each, and standbys an election.namespace"
        )

    def _busy_for(self) -> float:
        """The monotonic clock stands still while a machine sleeps, so both are asked."""
        if self._busy_since is None:
            return 0
        return max(time.monotonic() - self._busy_since[0], time.time() - self._busy_since[1])
