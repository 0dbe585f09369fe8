"""Checks the broker, the topics, and the ACLs of the connected user."""

import functools
from collections.abc import Iterator, Sequence

from podwire.bus import properties
from podwire.bus.embedded import EmbeddedBus
from podwire.bus.kafka import access
from podwire.bus.kafka.admin import Admin
from podwire.doctor import needs, topic_checks
from podwire.doctor.needs import Acl
from podwire.errors import PodwireError
from podwire.monitoring import findings
from podwire.monitoring.findings import Finding
from podwire.schemas import topics
from podwire.settings.model import Settings


def check(settings: Settings, roles: Sequence[needs.Role]) -> Iterator[Finding]:
    client_properties = properties.resolve(settings.bus)
    try:
        if client_properties.get("bootstrap.servers"):
            yield from _kafka(Admin(settings.bus, client_properties), settings, roles)
        else:
            yield _embedded(settings, writes=any(role.name != needs.READER for role in roles))
    except PodwireError as error:
        yield findings.from_error("broker", error)


def _embedded(settings: Settings, *, writes: bool) -> Finding:
    bus = EmbeddedBus(settings.bus)
    if writes:
        bus.ensure(topics.DEAD_LETTERS)  # Only a write shows that the directory is usable.
    else:
        bus.partitions(topics.POD_EVENTS)
    return Finding("broker", "ok", f"no brokers are given, so podwire uses {bus.description}")


def _kafka(admin: Admin, settings: Settings, roles: Sequence[needs.Role]) -> Iterator[Finding]:
    reached = f"connected to Kafka at {admin.clients.brokers} (brokers: {admin.broker_count()})"
    yield Finding("broker", "ok", reached)
    yield from topic_checks.check(
        admin, settings, needs.topics_of(roles), may_be_created=settings.bus.create_topics
    )

    @functools.cache
    def allowed(acl: Acl) -> set[str] | None:
        if acl.resource == "topic":
            return access.on_topic(admin, acl.name)
        if acl.resource == "group":
            return access.on_group(admin, acl.name)
        return access.on_transactions(admin, acl.name) if acl.prefixed else None

    optional = {settings.bus.prefix + t.name for t in topics.PUBLIC.values() if t.optional}
    for role in roles:
        found = {acl: allowed(acl._replace(operations=())) for acl in role.acls}
        yield _acls(role, found, optional)


def _acls(role: needs.Role, allowed: dict[Acl, set[str] | None], optional: set[str]) -> Finding:
    lacking = {
        f"{operation} on {acl.resource} {acl.name}{'*' if acl.prefixed else ''}": acl.name
        for acl, operations in allowed.items()
        for operation in acl.operations
        if operations is not None and operation not in operations
    }
    if lacking:
        fix = f"run the commands from `podwire topics {role.name} --print commands --user USER`"
        message = f"{role.name} lacks {', '.join(lacking)}"
        if optional.issuperset(lacking.values()):
            return Finding("acls", "warning", f"{message}, and works without them", fix)
        return Finding("acls", "problem", message, fix)
    untried = [f"{acl.resource} {acl.name}" for acl, found in allowed.items() if found is None]
    if untried:
        message = f"{role.name} is refused nothing; cannot try {', '.join(untried)}"
        return Finding("acls", "ok", message)
    return Finding("acls", "ok", f"{role.name} has the ACLs that it needs")
