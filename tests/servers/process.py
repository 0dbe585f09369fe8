"""Native programs that never outlive the process that started them."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import psutil

from tests.servers.errors import ServerError

SUPERVISOR = Path(__file__).with_name("supervisor.py")


class Process:
    def __init__(
        self, command: Sequence[str | Path], environment: Mapping[str, str] | None = None
    ) -> None:
        self._command = command
        self._environment = environment

    def __enter__(self) -> Self:
        # Appending keeps the program's writes in place while `output` moves the shared offset.
        self._log = tempfile.TemporaryFile("a+b")
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._log.close()

    def restart(self) -> None:
        self.kill()
        self.start()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Its connections stay open, and nothing is answered."""
        [program] = psutil.Process(self._supervisor.pid).children()
        program.suspend()
        try:
            yield
        finally:
            program.resume()

    def wait(self) -> int:
        return self._supervisor.wait()

    def is_running(self) -> bool:
        return self._supervisor.poll() is None

    def output(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def read_file(self, path: Path) -> bytes:
        return path.read_bytes()

    def start(self) -> None:
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", SUPERVISOR, *self._command],
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # a signal to our process group must not take the supervisor
        )

    def kill(self) -> None:
        # Closing the pipe is not enough: a forked worker may hold a copy of it.
        self._supervisor.terminate()
        with self._supervisor:
            pass


def run(
    purpose: str, command: Sequence[str | Path], environment: Mapping[str, str] | None = None
) -> None:
    with Process(command, environment) as process:
        if process.wait() != 0:
            raise ServerError(f"{purpose} failed:\n{process.output()}")
