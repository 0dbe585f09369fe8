"""The Kafka bus. Nothing outside this package imports confluent_kafka."""

from podwire.bus.kafka.bus import KafkaBus

__all__ = ["KafkaBus"]
