import pytest

from tests.consumers.running import BUSES, on_bus


@pytest.fixture(params=BUSES)
def each_bus(request, site):
    """The site, with few partitions and quick rebalances."""
    on_bus(request, site).configure(bus={"partitions": 2})
    if site.settings.bus.brokers:
        site.configure(bus={"properties": {"heartbeat.interval.ms": 200, "fetch.wait.max.ms": 50}})
    return site
