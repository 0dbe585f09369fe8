"""The transactional log between the roles: Kafka, or SQLite for one machine."""

from podwire.bus.base import Bus
from podwire.settings.model import BusSettings


def connect(settings: BusSettings) -> Bus:
    """Kafka where brokers are given, and otherwise the embedded bus."""
    from podwire.bus import properties

    client_properties = properties.resolve(settings)
    if client_properties.get("bootstrap.servers"):
        from podwire.bus.kafka import KafkaBus

        return KafkaBus(settings, client_properties)
    from podwire.bus.embedded import EmbeddedBus

    return EmbeddedBus(settings)
