import pytest

from tests.consumers.admission import stand_in
from tests.consumers.launcher import live
from tests.servers import ApiServer


@pytest.fixture(scope="module")
def api_server():
    """Not the session's, since these tests install and remove Kueue."""
    with ApiServer() as server:
        yield server


@pytest.fixture
def runs(cluster):
    live.install(cluster)
    return live.Runs(cluster)


@pytest.fixture
def kueue(cluster, request):
    return stand_in.Kueue(cluster, getattr(request, "param", stand_in.VERSIONS))
