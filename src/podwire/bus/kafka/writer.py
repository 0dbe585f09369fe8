"""A transactional producer. One call writes a whole batch, so no transaction spans a poll."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from podwire.backoff import Backoff
from podwire.bus.base import Fenced, Interrupted, Outgoing, Stopping
from podwire.bus.kafka import refusals
from podwire.bus.kafka.clients import Clients

logger = logging.getLogger(__name__)

# Short enough to notice a request to stop; a call that times out is repeated.
_CALL_SECONDS = 3
# The limit for all retries of one call. The role then restarts from its last commit.
_GIVE_UP_SECONDS = 120
# A crashed writer's open transaction holds up every reader for this long.
_TRANSACTION_MS = 15_000
# Closing an idle connection makes librdkafka look again for a coordinator that it has lost.
_IDLE_MS = 30_000
_MAX_ABANDONED_THREADS = 2
_FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)
# The records expired in the producer. It may have dropped every broker, so it is not used again.
_UNDELIVERED = (KafkaError._INCONSISTENT, KafkaError._MSG_TIMED_OUT, KafkaError._TIMED_OUT)


class Aborted(Exception):
    """The transaction was aborted, and the producer is still usable."""


class KafkaWriter:
    """Owns one producer, and closes it by dropping the only reference.

    `Producer.close` would first abort the transaction with no timeout, and so hang in an outage.
    """

    def __init__(self, clients: Clients, name: str, stop: threading.Event, group: str = "") -> None:
        """`group` is the consumer group whose offsets it will commit."""
        self._clients, self._stop = clients, stop
        self._id = clients.prefix + name
        self._abandoned = clients.abandoned_threads.setdefault(group, [])
        self._abandoned[:] = [thread for thread in self._abandoned if thread.is_alive()]
        if len(self._abandoned) >= _MAX_ABANDONED_THREADS:
            raise Interrupted(f"the coordinator of the group {group} does not answer")
        self._aborts = refusals.Streak()
        self._producer = clients.make(
            Producer,
            defaults={
                "transaction.timeout.ms": _TRANSACTION_MS,
                "linger.ms": 20,  # A commit sends at once, so this adds no delay.
                "compression.type": "snappy",  # lz4 is slow to set up for each small batch.
                "retry.backoff.ms": 10,
                "queue.buffering.max.kbytes": 32_768,
                **({"connections.max.idle.ms": _IDLE_MS} if group else {}),
            },
            required={"transactional.id": self._id, "partitioner": "murmur2_random"},
        )
        self._timeout = clients.setting("transaction.timeout.ms", _TRANSACTION_MS) / 1000
        self._busy_since: tuple[float, float] | None = None
        try:
            self._call(Producer.init_transactions)
        except BaseException as error:
            self.close()
            if isinstance(error, KafkaException):
                raise self._fatal_error(error.args[0]) from error
            raise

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
        self,
        records: Sequence[Outgoing],
        offsets: tuple[list[TopicPartition], object] | None = None,
    ) -> None:
        """`offsets` are a consumer's positions and its group metadata."""
        self._busy_since = self._busy_since or (time.monotonic(), time.time())
        try:
            self._producer.begin_transaction()
            self._produce(records)
            if offsets:
                self._send(*offsets)
            self._call(Producer.commit_transaction)
        except KafkaException as exception:
            error: KafkaError = exception.args[0]
            self._abort(error)
            raise Aborted(error.str()) from exception
        self._busy_since = None
        self._aborts.end()
        self._clients.note_commit()

    def serve(self) -> None:
        """Poll the producer, which reports errors only then."""
        with contextlib.suppress(KafkaException):  # The next commit raises a fatal error again.
            self._producer.poll(0)

    def close(self) -> None:
        with contextlib.suppress(AttributeError):
            del self._producer

    def _produce(self, records: Sequence[Outgoing]) -> None:
        prefix = self._clients.prefix
        for topic, key, value, partition, headers in records:
            name = prefix + topic.name
            while True:  # The queue empties at the latest when the transaction times out.
                try:
                    self._producer.produce(name, value, key, partition, headers=headers)
                    break
                except BufferError:
                    self._producer.poll(0.1)
                    if self._stop.is_set():
                        raise Stopping from None

    def _call(self, step: Callable[[Producer, float], object]) -> None:
        """Call a transaction method, and retry it while its error is retriable."""
        deadline = time.monotonic() + _GIVE_UP_SECONDS
        while True:
            try:
                step(self._producer, _CALL_SECONDS)
                return
            except KafkaException as error:
                if not error.args[0].retriable():
                    raise
                self._producer.poll(0)
                self._clients.check_login()
                if time.monotonic() > deadline:
                    raise self._clients.failure("write to", error.args[0]) from error
                if self._stop.wait(0.05):
                    raise Stopping from error

    def _send(self, positions: list[TopicPartition], group_metadata: object) -> None:
        """Add the offsets to the transaction.

        librdkafka ignores the timeout while it looks for the group coordinator. So the call runs in
        a thread, which is abandoned if it hangs and keeps the producer until it returns. That
        transaction is never committed, and expires.
        """
        deadline = time.monotonic() + self._timeout

        def send(producer: Producer, seconds: float) -> None:
            errors: list[KafkaError] = []
            thread = threading.Thread(
                target=_send_offsets,
                args=(producer, positions, group_metadata, seconds, errors),
                daemon=True,
            )
            del producer  # A traceback would otherwise keep the producer alive.
            thread.start()
            thread.join(seconds)
            while thread.is_alive() and time.monotonic() < deadline and not self._stop.is_set():
                thread.join(0.1)
            if is_stuck := thread.is_alive():
                self._abandoned.append(thread)
                self.close()
            if is_stuck and self._stop.is_set():
                raise Stopping
            if is_stuck or (errors and errors[0].retriable() and time.monotonic() > deadline):
                raise Interrupted(f"offsets were not taken within {self._timeout:.0f}s")
            if errors:
                raise KafkaException(errors[0])

        self._call(send)

    def _abort(self, error: KafkaError) -> None:
        if error.fatal() or refusals.is_refusal(error):
            raise self._fatal_error(error)
        try:
            self._call(Producer.abort_transaction)
        except KafkaException as failed:
            raise self._fatal_error(failed.args[0]) from failed
        if error.code() in _UNDELIVERED:
            raise self._clients.failure("write to", error)
        self._aborts.add(error)
        if refusal := self._aborts.refusal():
            raise self._clients.failure("write to", refusal, has_lasted=True)

    def _fatal_error(self, error: KafkaError) -> Exception:
        """The exception for a fatal producer error. Its type says whether a new one could work."""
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
        """Seconds since this commit began, by both clocks: the monotonic one stops during sleep."""
        if self._busy_since is None:
            return 0
        return max(time.monotonic() - self._busy_since[0], time.time() - self._busy_since[1])


def _send_offsets(
    producer: Producer,
    positions: list[TopicPartition],
    group_metadata: object,
    seconds: float,
    errors: list[KafkaError],
) -> None:
    """Send the offsets, and collect errors without tracebacks, which keep the producer alive."""
    try:
        producer.send_offsets_to_transaction(positions, group_metadata, seconds)
    except KafkaException as error:
        errors.append(error.args[0])
    except Exception as error:  # Otherwise the transaction would commit without its offsets.
        errors.append(KafkaError(KafkaError._INVALID_ARG, str(error)))
