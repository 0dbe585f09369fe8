"""Reads a role's monitoring port, as the kubelet and Prometheus do."""

import http.client

from prometheus_client.parser import text_string_to_metric_families

from tests.servers import free_ports
from tests.servers.ports import LOOPBACK


class Probes:
    def __init__(self):
        [self._port] = free_ports(1)
        self.address = f"{LOOPBACK}:{self._port}"

    def get(self, path):
        """The status and the text. The status is 0 until something listens."""
        connection = http.client.HTTPConnection(LOOPBACK, self._port, timeout=30)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except ConnectionError:
            return 0, ""
        finally:
            connection.close()

    def is_ready(self):
        return self.get("/readyz") == (200, "ok\n")

    def is_alive(self):
        return self.get("/healthz") == (200, "ok\n")

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def total(self, name, **labels):
        """None if there is no such series."""
        values = [
            sample.value
            for sample in self.samples()
            if sample.name == f"podwire_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None
