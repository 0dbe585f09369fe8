"""Takes a consumer's connection state and lag from librdkafka's statistics, at no extra request."""

import time
from typing import Any

import orjson

from podwire.bus.kafka.clients import Clients
from podwire.monitoring import health


class Statistics:
    """Tells whether a consumer has dropped every broker, and so has to be replaced.

    While every broker is fenced, Kafka's metadata lists none. librdkafka then drops those that it
    knows, and may never return to `bootstrap.servers`.
    """

    has_no_brokers = False

    def take(self, text: str) -> None:
        self._read(orjson.loads(text))

    def _read(self, report: dict[str, Any]) -> None:
        sources = {broker["source"] for broker in report["brokers"].values()}
        self.has_no_brokers = sources.isdisjoint({"configured", "learned"})


class MemberStatistics(Statistics):
    """Also reports the role's lag, and that Kafka is unreachable."""

    def __init__(self, clients: Clients, topic: str) -> None:
        self._clients, self._topic = clients, topic
        self._down_since: float | None = None
        self._pulse = health.current()
        self._pulse.problems["kafka"] = self._problems

    def _read(self, report: dict[str, Any]) -> None:
        super()._read(report)
        if any(broker["state"] == "UP" for broker in report["brokers"].values()):
            self._down_since = None
        else:
            self._down_since = self._down_since or time.monotonic()
        partitions = report["topics"].get(self._topic, {}).get("partitions", {})
        self._pulse.lag = sum(_lag(part) for part in partitions.values() if part["desired"])

    def _problems(self) -> list[str]:
        since = self._down_since
        if since is None or time.monotonic() - since < health.PATIENCE_SECONDS:
            return []
        return [str(self._clients.unreachable())]


def _lag(partition: dict[str, Any]) -> int:
    """Lag from the position read. librdkafka's uses the commit, so a marker keeps it at 1."""
    read = max(partition["app_offset"], partition["committed_offset"], partition["lo_offset"], 0)
    return int(max(partition["ls_offset"] - read, 0))
