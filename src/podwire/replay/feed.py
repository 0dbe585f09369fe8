"""Publishes a recording to the bus, in a watcher's place."""

import contextlib
import hashlib
import itertools
import threading
import time
import uuid
from pathlib import Path

from podwire import files
from podwire.bus.base import Bus
from podwire.replay import recording
from podwire.replay.playback import Playback
from podwire.settings.model import Settings
from podwire.watcher.publisher import Publisher
from podwire.watcher.translator import Keyed

_BATCH = 2000
_LONGEST_PAUSE_SECONDS = 0.1


def run(
    settings: Settings, bus: Bus, path: str, now: int | None, speed: float, stop: threading.Event
) -> None:
    """A `speed` of 0 is as fast as it goes. A file that is fed again takes effect once."""
    name = f"recording-{_identity(path)}"
    records = Playback(settings, name).records(recording.read(path), now)
    with contextlib.closing(Publisher(bus, f"{settings.cluster}/{name}", stop)) as publisher:
        facts, batch = publisher.known.facts, list[Keyed]()

        def flush() -> None:
            facts.put("records", facts.get("records", 0) + len(batch))
            taken, batch[:] = batch[:], []
            publisher.publish(taken)

        try:
            for keyed in itertools.islice(records, facts.get("records", 0), None):
                pause = (keyed[1].time - batch[0][1].time) / 1000 / speed if speed and batch else 0
                if pause > 0.05 or len(batch) >= _BATCH:
                    flush()
                    time.sleep(min(max(pause, 0), _LONGEST_PAUSE_SECONDS))
                if stop.is_set():
                    break
                batch.append(keyed)
        finally:
            flush()


def _identity(path: str) -> str:
    located = recording.locate(path)
    if path == "-" or (Path(located).exists() and not Path(located).is_file()):
        return uuid.uuid4().hex[:12]  # A pipe can be read only once.
    digest = hashlib.blake2b(digest_size=6)
    for chunk in files.raw_chunks(located):
        digest.update(chunk)
    return digest.hexdigest()
