"""What a native process and a container have in common."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from tests.servers.errors import ServerError

START_TIMEOUT_SECONDS = 120
OUTPUT_LINES_SHOWN = 30


class Program(Protocol):
    def restart(self) -> None: ...
    def is_running(self) -> bool: ...
    def output(self) -> str: ...
    def read_file(self, path: Path) -> bytes: ...


def await_ready(name: str, program: Program, probe: Callable[[], object]) -> None:
    """Wait until `probe` stops raising, or fail with the end of the program's output."""
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while True:
        try:
            probe()
            return
        except Exception as error:
            if not program.is_running():
                raise failure(f"{name} exited while starting", program.output()) from None
            if time.monotonic() > deadline:
                problem = f"{name} was not ready after {START_TIMEOUT_SECONDS} s ({error})"
                raise failure(problem, program.output()) from error
        time.sleep(0.1)


def failure(problem: str, output: str) -> ServerError:
    tail = output.splitlines()[-OUTPUT_LINES_SHOWN:]
    return ServerError("\n".join([f"{problem}. Its last output:", *tail]))
