"""The first connection to the brokers, and their topics."""

import time
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException, admin

from podwire.bus.kafka.clients import REQUEST_SECONDS, Clients
from podwire.bus.properties import topic_config
from podwire.errors import Unreachable
from podwire.schemas.topics import Topic
from podwire.settings.model import BusSettings


class Admin:
    def __init__(self, settings: BusSettings, properties: dict[str, str]) -> None:
        self._settings = settings
        self.clients = Clients(properties, settings.prefix)
        self.client = self.clients.make(admin.AdminClient)
        self.broker_count = self._connect()

    def sizes(self) -> dict[str, int]:
        """The partitions of every topic that this user may see."""
        try:
            # Asking for one topic by name could make the broker create it with its defaults.
            listed = self.client.list_topics(timeout=REQUEST_SECONDS).topics
        except KafkaException as error:
            raise self._failure("list topics on", error) from error
        return {name: len(found.partitions) for name, found in listed.items()}

    def create(self, topic: Topic, partitions: int, *, dry_run: bool = False) -> None:
        name, config = self.clients.prefix + topic.name, topic_config(topic, self._settings)
        new = admin.NewTopic(name, partitions, self._settings.replicas or -1, config=config)
        [future] = self.client.create_topics(
            [new], request_timeout=3 * REQUEST_SECONDS, validate_only=dry_run
        ).values()
        self.result(future, f"create {name} on", unless=KafkaError.TOPIC_ALREADY_EXISTS)

    def config(self, name: str) -> dict[str, str]:
        """Nothing, for a user who may not read it."""
        [future] = self.client.describe_configs([admin.ConfigResource("topic", name)]).values()
        found = self.result(
            future, f"describe {name} on", unless=KafkaError.TOPIC_AUTHORIZATION_FAILED
        )
        return {key: entry.value for key, entry in (found or {}).items()}

    def result(self, future: Future[Any], doing: str, unless: int | None = None) -> Any:
        try:
            return future.result()
        except KafkaException as error:
            if error.args[0].code() == unless:
                return None
            raise self._failure(doing, error) from error

    def _connect(self) -> int:
        deadline = time.monotonic() + REQUEST_SECONDS
        future = self.client.describe_cluster(request_timeout=REQUEST_SECONDS)
        while not future.done() and time.monotonic() < deadline:
            self.client.poll(0.01)
            error = self.clients.last_error
            if error and error.code() == KafkaError._AUTHENTICATION:
                break
        if not future.done() or future.exception():
            raise self.clients.unreachable()
        self.clients.connected = True
        return len(future.result().nodes)

    def _failure(self, doing: str, error: KafkaException) -> Unreachable:
        self.client.poll(0)
        return self.clients.failure(doing, error.args[0])
