import gzip

import pytest

from podwire import bus as buses
from scripts import freeze
from scripts.samples import roles
from tests.cli.conftest import podwire  # noqa: F401


@pytest.fixture(params=sorted(freeze.RELEASES.iterdir()), ids=lambda path: path.name)
def release(request):
    """The directory of one release's samples."""
    return request.param


@pytest.fixture
def settings(release, tmp_path):
    """They name a copy of that release's embedded bus."""
    (tmp_path / "bus.db").write_bytes(gzip.decompress((release / "bus.db.gz").read_bytes()))
    return roles.settings_in(release, tmp_path)


@pytest.fixture
def bus(settings):
    return buses.connect(settings.bus)


@pytest.fixture
def flags(release, settings):
    return ["--config", release / "settings.json", "--data-dir", settings.bus.data_dir]
