"""What the commands take: `--help`, `get` among many runs, and `replay` of a long file."""

import contextlib
import datetime
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import BinaryIO

from benchmarks import load, rig
from tests.web import full_bus

_PODWIRE = Path(sys.executable).with_name("podwire")
_RUNS = 50_000
_REPEATS = 11
_EVENTS_A_SECOND = 100


def quick() -> None:
    rows = [["podwire --help", _timed("--help")]]
    with rig.started() as bench:
        for bus, brokers in (("Kafka", bench.kafka.bootstrap), ("the embedded bus", "")):
            full_bus.fill(bench.site.configure(bus={"brokers": brokers}), _RUNS, 1)
            took = _timed("get", "run-31415", "--config", bench.directory / "settings.yaml")
            rows.append([f"podwire get RUN among {_RUNS:,} runs, on {bus}", took])
    rig.print_table(["", "ms"], rows)


def replay(events: int) -> None:
    with rig.started() as bench:
        copies = bench.copies
    rows = []
    for count in (events // 10, events):
        with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
            written = _write_recording(file, copies, count)
            command = [_PODWIRE, "replay", file.name, "-o", "json"]
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                # Its own usage would count the memory of this process, which forked it.
                with contextlib.suppress(IndexError):
                    peak = rig.peak_megabytes(process)
                time.sleep(0.1)
        _, status, usage = ended
        if status:
            raise RuntimeError("the replay failed")
        cost = (usage.ru_utime + usage.ru_stime) / written * 1e6
        rows.append([f"{written:,}", f"{cost:.0f}", f"{peak:.0f}"])
    rig.print_table(["events replayed", "µs an event", "peak MB"], rows)


def _write_recording(file: BinaryIO, copies: load.Copies, events: int) -> int:
    changes = load.lives(load.pods(math.ceil(events / len(load.LIFE))))
    began, count = datetime.datetime.now(datetime.UTC), 0
    for count, change in enumerate(changes, 1):
        received = began + datetime.timedelta(seconds=count / _EVENTS_A_SECOND)
        stamp = received.isoformat(timespec="milliseconds").encode()
        file.write(b'{"receivedAt":"%b",%b\n' % (stamp, copies.served(*change)[1:]))
    file.flush()
    return count


def _timed(*arguments: str | Path) -> str:
    took = []
    for _ in range(1 + _REPEATS):
        began = time.monotonic()
        subprocess.run([_PODWIRE, *arguments], check=True, capture_output=True)
        took.append((time.monotonic() - began) * 1000)
    return rig.spread(took[1:])  # The first may have had to compile.
