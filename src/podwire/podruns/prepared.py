"""A PodRun's problems and its stages' builders, worked out once for all the passes over it."""

import copy
import dataclasses
import functools
import hashlib

import msgspec

from podwire.podruns import checks, pods
from podwire.schemas.podrun import PodRun
from podwire.settings.model import Settings

# Those that are busy at one time. Each may hold a few times its 512 KiB.
_MOST_RUNS = 64


class Prepared:
    def __init__(self, run: PodRun, settings: Settings) -> None:
        self._run, self._settings = run, settings

    @functools.cached_property
    def problems(self) -> list[str]:
        return checks.problems(self._run, self._settings)

    @functools.cached_property
    def builders(self) -> dict[str, pods.Builder]:
        """By stage. Only for a run with no problems."""
        run = self._run
        return {stage.name: pods.Builder(run, stage, self._settings) for stage in run.spec.stages}


@dataclasses.dataclass(frozen=True, slots=True)
class _Key:
    digest: bytes
    settings_id: int  # Settings are frozen but cannot be hashed. The key keeps them alive.
    run: PodRun = dataclasses.field(compare=False)
    settings: Settings = dataclasses.field(compare=False)


def of(run: PodRun, settings: Settings) -> Prepared:
    """Stages cannot change, but the labels and annotations that pods inherit can."""
    metadata = msgspec.structs.replace(run.metadata, resource_version="", finalizers=[])
    written = PodRun(metadata=metadata, spec=run.spec)
    digest = hashlib.sha256(msgspec.json.encode(written)).digest()
    return _prepare(_Key(digest, id(settings), written, settings))


@functools.lru_cache(maxsize=_MOST_RUNS)
def _prepare(key: _Key) -> Prepared:
    return Prepared(copy.deepcopy(key.run), key.settings)
