"""Creates the topics on Kafka, and checks the ones that are there."""

import time
from collections.abc import Iterator, Sequence

from podwire import times
from podwire.bus.kafka import access
from podwire.bus.kafka.admin import Admin
from podwire.bus.kafka.clients import REQUEST_SECONDS
from podwire.bus.properties import topic_config
from podwire.doctor import needs
from podwire.errors import Unreachable
from podwire.monitoring.findings import Finding
from podwire.schemas import topics
from podwire.schemas.topics import Topic
from podwire.settings.model import Settings

_CREATE = "run `podwire topics --create` as a user who may, or `podwire topics --print commands`"


def create(admin: Admin, settings: Settings, wanted: Sequence[Topic]) -> list[str]:
    """Creates the missing topics, and returns their names."""
    prefix, sizes = settings.bus.prefix, admin.sizes()
    of_log = sizes.get(prefix + topics.POD_EVENTS.name, 0)
    missing = {prefix + topic.name: topic for topic in wanted if prefix + topic.name not in sizes}
    for topic in missing.values():
        admin.create(topic, needs.partitions_of(topic, settings, of_log))
    deadline = time.monotonic() + REQUEST_SECONDS
    while missing.keys() - admin.sizes().keys() and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(missing)


def check(
    admin: Admin, settings: Settings, wanted: Sequence[Topic], *, may_be_created: bool
) -> Iterator[Finding]:
    prefix, sizes = settings.bus.prefix, admin.sizes()
    of_log = sizes.get(prefix + topics.POD_EVENTS.name, 0)
    replicas = admin.replicas()
    brokers = admin.broker_count()
    for topic in wanted:
        name, partitions = prefix + topic.name, needs.partitions_of(topic, settings, of_log)
        if name in sizes:
            config = admin.config(name)
            yield _existing(settings, topic, config, sizes[name], partitions)
            yield from _replication(name, config, replicas.get(name, 0), brokers)
        elif access.on_topic(admin, name) == set():
            fix = "grant the ACLs that `podwire topics --print commands` shows"
            yield _lacking(topic, f"{name} is hidden from this user", fix)
        elif may_be_created:
            yield _creatable(admin, topic, name, partitions)
        else:
            yield _lacking(topic, f"{name} is missing", _CREATE)


def _lacking(topic: Topic, message: str, fix: str) -> Finding:
    if topic.optional:
        return Finding("topics", "warning", f"{message}, so podwire goes without it", fix)
    return Finding("topics", "problem", message, fix)


def _creatable(admin: Admin, topic: Topic, name: str, partitions: int) -> Finding:
    try:
        admin.create(topic, partitions, dry_run=True)
    except Unreachable as error:
        return _lacking(topic, str(error).rpartition("; ")[0], _CREATE)
    return Finding("topics", "ok", f"{name} will be created when a role starts")


def _existing(
    settings: Settings, topic: Topic, config: dict[str, str], size: int, wanted: int
) -> Finding:
    name = settings.bus.prefix + topic.name
    expected, alter = topic_config(topic, settings.bus), _alter(name)
    # The watcher's state uses only its first partition, so any number will do.
    if topic.compacted and not topic.name.startswith("state.watcher.") and size != wanted:
        return Finding(
            "topics",
            "problem",
            f"{name} has {size} partitions, and needs {wanted} as pod-events has",
            f"if it is still empty, create it again with {wanted}; otherwise use another --prefix",
        )
    if not config.get("cleanup.policy"):
        message = f"{name} exists; this user may not read its configuration"
        return Finding("topics", "ok", message)
    if (policy := config["cleanup.policy"]) != expected["cleanup.policy"]:
        message = f"{name} has cleanup.policy={policy}, which would lose records"
        fix = f"{alter} cleanup.policy={expected['cleanup.policy']}"
        return Finding("topics", "problem", message, fix)
    kept = int(config.get("retention.ms") or -1)
    if not topic.compacted and 0 <= kept < settings.bus.retention:
        message = f"{name} keeps records for {kept / times.HOUR:.3g}h, less than bus.retention"
        fix = f"{alter} retention.ms={expected['retention.ms']}"
        return Finding("topics", "warning", message, fix)
    return Finding("topics", "ok", f"{name}: partitions={size}, cleanup.policy={policy}")


def _replication(
    name: str, config: dict[str, str], replicas: int, brokers: int
) -> Iterator[Finding]:
    in_sync = int(config.get("min.insync.replicas") or 0)  # 0 if this user may not read it.
    more = "give it 3 replicas with kafka-reassign-partitions.sh, and set bus.replicas: 3"
    if in_sync > replicas > 0:
        message = f"{name} has min.insync.replicas={in_sync}, but replicas={replicas}"
        fix = more if brokers >= in_sync else f"{_alter(name)} min.insync.replicas={replicas}"
        yield Finding("topics", "problem", message, fix)
    elif brokers > 1 and replicas == 1:
        yield Finding("topics", "warning", f"{name} has one replica, so one disk can lose it", more)
    elif brokers > 1 and in_sync == 1:
        message = f"{name} has min.insync.replicas=1, so one disk can lose what was committed"
        fix = f"{_alter(name)} min.insync.replicas=2"
        yield Finding("topics", "warning", message, fix if replicas > 2 else f"{more}; then {fix}")


def _alter(name: str) -> str:
    return f"kafka-configs.sh --alter --entity-type topics --entity-name {name} --add-config"
