import pytest

from tests.consumers.launcher import live


@pytest.fixture
def runs(cluster):
    live.install(cluster)
    return live.Runs(cluster)


@pytest.fixture
def start(site, runs):
    """Starts the watcher, the consumers and the launcher, with these launcher settings."""

    def start(**launcher):
        site.configure(launcher=launcher, cleanup={"finished_delay": "0s"})
        runs.until = site.until
        return site.start("up", "--with", "launcher", *runs.cluster.flags)

    return start
