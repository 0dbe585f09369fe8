import uuid

import pytest

from tests.bus.broker_proxy import BrokerProxy


@pytest.fixture
def prefix():
    return f"{uuid.uuid4().hex[:8]}."


@pytest.fixture
def proxy(kafka):
    with BrokerProxy(kafka.bootstrap) as started:
        yield started
