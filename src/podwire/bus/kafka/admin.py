"""The admin client: connects to the brokers, and lists, describes and creates topics."""

import logging
import threading
import time
from collections.abc import Container
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection, admin

from podwire.bus.base import Interrupted
from podwire.bus.kafka.clients import REQUEST_SECONDS, Clients
from podwire.bus.properties import topic_config
from podwire.errors import Unreachable
from podwire.schemas.topics import POD_EVENTS, Topic
from podwire.settings.model import BusSettings

logger = logging.getLogger(__name__)

_SLOW_REQUEST_SECONDS = 3 * REQUEST_SECONDS
_REFUSED_CONFIG = (
    KafkaError.INVALID_CONFIG,
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_REQUEST,
)
# Some hosted services do not describe topics.
_CONFIG_IS_HIDDEN = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError._UNSUPPORTED_FEATURE,
)


class Admin:
    def __init__(self, settings: BusSettings, properties: dict[str, str]) -> None:
        self._settings = settings
        self.clients = Clients(properties, settings.prefix)
        self.client = self.clients.make(admin.AdminClient)
        self._replaced_at = time.monotonic()
        self._connect()

    def broker_count(self) -> int:
        return len(self._metadata().brokers)

    def sizes(self) -> dict[str, int]:
        """The partition count of every topic that this user may see."""
        return {name: len(found.partitions) for name, found in self._metadata().topics.items()}

    def replicas(self) -> dict[str, int]:
        """The replication factor of every visible topic: the lowest among its partitions."""
        return {
            name: min((len(part.replicas) for part in found.partitions.values()), default=0)
            for name, found in self._metadata().topics.items()
        }

    def create(self, topic: Topic, partitions: int, *, dry_run: bool = False) -> None:
        name, config = self.clients.prefix + topic.name, topic_config(topic, self._settings)

        def try_create(unless: Container[int] = ()) -> bool:
            new = admin.NewTopic(name, partitions, self._settings.replicas or -1, config=config)
            [future] = self.client.create_topics(
                [new], request_timeout=_SLOW_REQUEST_SECONDS, validate_only=dry_run
            ).values()
            code = self.code_of(future)
            if code != KafkaError.TOPIC_ALREADY_EXISTS:
                self.result(future, f"create {name} on", unless)
            return code not in unless

        # Amazon MSK's Express brokers do not list segment.ms as a config that may be set.
        if not try_create(unless=_REFUSED_CONFIG if "segment.ms" in config else ()):
            del config["segment.ms"]
            try_create()
            logger.warning(
                "Kafka refuses segment.ms, so %s goes without it; restarts may be slower", name
            )

    def config(self, name: str) -> dict[str, str]:
        """The topic's config, or an empty one if this user may not read it."""
        [future] = self.client.describe_configs(
            [admin.ConfigResource("topic", name)], request_timeout=_SLOW_REQUEST_SECONDS
        ).values()
        found = self.result(future, f"describe {name} on", unless=_CONFIG_IS_HIDDEN)
        return {key: entry.value for key, entry in (found or {}).items()}

    def result(self, future: Future[Any], doing: str, unless: Container[int] = ()) -> Any:
        """The request's result, or None if it failed with a code in `unless`."""
        if (error := _error_of(future)) is None:
            return future.result()
        if error.code() in unless:
            return None
        raise self._failure(doing, error)

    def code_of(self, future: Future[Any]) -> int | None:
        """The request's error code, or None if it succeeded."""
        error = _error_of(future)
        return None if error is None else error.code()

    def replace_client(self) -> None:
        """Called after a request got no answer, since a client that has no brokers left stays so.

        The old one is kept until other threads' requests have timed out.
        """
        if time.monotonic() - self._replaced_at > REQUEST_SECONDS:
            self._replaced_at = time.monotonic()
            old, self.client = self.client, self.clients.make(admin.AdminClient)
            keeper = threading.Timer(_SLOW_REQUEST_SECONDS + REQUEST_SECONDS, lambda: old)
            keeper.daemon = True
            keeper.start()

    def _metadata(self) -> admin.ClusterMetadata:
        try:
            # Asking for one topic by name could make the broker create it with its defaults.
            return self.client.list_topics(timeout=REQUEST_SECONDS)
        except KafkaException as error:
            raise self._failure("list topics on", error.args[0]) from error

    def _connect(self) -> None:
        """Asks about a topic, as `describe_cluster` aborts the process if no broker is listed."""
        deadline = time.monotonic() + REQUEST_SECONDS
        asked = TopicCollection([self.clients.prefix + POD_EVENTS.name])
        [future] = self.client.describe_topics(asked, request_timeout=REQUEST_SECONDS).values()
        while not future.done() and time.monotonic() < deadline:
            self.client.poll(0.01)
            error = self.clients.last_error
            if error and error.code() == KafkaError._AUTHENTICATION:
                break
        # The broker's own error codes are positive, and show that it was reached.
        if not future.done() or (self.code_of(future) or 0) < 0:
            raise self.clients.unreachable()
        self.clients.connected = True

    def _failure(self, doing: str, error: KafkaError) -> Unreachable:
        self.client.poll(0)
        failure = self.clients.failure(doing, error)
        if isinstance(failure, Interrupted):
            self.replace_client()
        return failure


def _error_of(future: Future[Any]) -> KafkaError | None:
    """The request's error, if any. It waits a little longer than the request's own timeout."""
    try:
        future.result(_SLOW_REQUEST_SECONDS + REQUEST_SECONDS)
    except KafkaException as error:
        cause: KafkaError = error.args[0]
        return cause
    except TimeoutError:
        return KafkaError(KafkaError._TIMED_OUT)
    return None
