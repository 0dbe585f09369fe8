"""Finds the connected user's authorized operations, without needing the right to read ACLs."""

import uuid
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicCollection, TopicPartition

from podwire.bus.kafka import offsets
from podwire.bus.kafka.admin import Admin
from podwire.bus.kafka.clients import REQUEST_SECONDS

_TOPIC_ERRORS = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED)


def on_topic(admin: Admin, name: str) -> set[str] | None:
    """The operations allowed, or None if there is no such topic or the broker does not say."""
    [future] = admin.client.describe_topics(
        TopicCollection([name]), include_authorized_operations=True, request_timeout=REQUEST_SECONDS
    ).values()
    if admin.code_of(future) == KafkaError.UNKNOWN_TOPIC_OR_PART:
        return None
    denied = [KafkaError.TOPIC_AUTHORIZATION_FAILED]
    return _operations(admin.result(future, f"describe {name} on", unless=denied))


def on_group(admin: Admin, name: str) -> set[str] | None:
    """Fetches and commits an offset of a topic that does not exist, so that nothing is stored.

    It is None if the answer to the commit shows neither a grant nor a refusal.
    """
    consumer = offsets.consumer_of(admin.clients, name)
    missing = [TopicPartition(f"{admin.clients.prefix}doctor.{uuid.uuid4().hex}", 0, 0)]
    if error := _group_error(lambda: offsets.fetch(consumer, missing)):
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return set()
        raise admin.clients.failure(f"describe the group {name} on", error)
    if error := _group_error(lambda: consumer.commit(offsets=missing, asynchronous=False)):
        return {"Describe"} if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED else None
    return {"Describe", "Read"}


def on_transactions(admin: Admin, prefix: str) -> set[str]:
    """Test write access to transactional ids by initialising one.

    Kafka has no other way to ask. Initialising fences the id's holder, so this uses an id that no
    role has.
    """
    producer = admin.clients.make(Producer, required={"transactional.id": f"{prefix}doctor"})
    try:
        producer.init_transactions(3 * REQUEST_SECONDS)
    except KafkaException as error:
        if "AUTHORIZATION" in error.args[0].name():
            return set()
        raise admin.clients.failure("start a transaction on", error.args[0]) from error
    return {"Write"}


def _group_error(call: Callable[[], object]) -> KafkaError | None:
    """The call's error, unless it is about the topic: the broker checks the group first."""
    try:
        call()
    except KafkaException as exception:
        error: KafkaError = exception.args[0]
        return None if error.code() in _TOPIC_ERRORS else error
    return None


def _operations(description: Any) -> set[str] | None:
    if description is None:
        return set()
    allowed = description.authorized_operations or ()
    return {operation.name.title().replace("_", "") for operation in allowed} or None
