"""The transactional log between the roles: Kafka, or SQLite for one machine."""

from podwire.bus.base import Bus
from podwire.bus.framed import FramedBus
from podwire.bus.framing import Framing
from podwire.settings.model import BusSettings


def connect(settings: BusSettings) -> Bus:
    """Kafka where brokers are given, and otherwise the embedded bus."""
    registry = None
    if settings.schema_registry.url:
        from podwire.bus.schema_registry import SchemaRegistry

        registry = SchemaRegistry(settings.schema_registry)
    return FramedBus(_transport(settings), Framing(settings, registry))


def _transport(settings: BusSettings) -> Bus:
    from podwire.bus import properties

    client_properties = properties.resolve(settings)
    if client_properties.get("bootstrap.servers"):
        from podwire.bus.kafka import KafkaBus

        return KafkaBus(settings, client_properties)
    from podwire.bus.embedded import EmbeddedBus

    return EmbeddedBus(settings)
