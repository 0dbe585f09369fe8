"""Programs in containers. The testcontainers reaper removes them if the test process is killed."""

import tempfile
from pathlib import Path
from typing import Any, Self

from docker.errors import DockerException
from testcontainers.core.container import DockerContainer

from tests.servers import backend
from tests.servers.errors import ServerError
from tests.servers.ports import LOOPBACK


class Container:
    def __init__(self, image: str, *, port: int | None = None, **options: Any) -> None:
        """`port` is published under the same number; `options` go to DockerContainer."""
        self._container = DockerContainer(image, **options)
        if port is not None:
            # with_bind_ports cannot name an address, and would publish on every interface.
            self._container.ports[f"{port}/tcp"] = (LOOPBACK, port)

    def __enter__(self) -> Self:
        try:
            self._container.__enter__()
        except DockerException as error:
            raise ServerError(
                f"cannot run {self._container.image} ({backend.VARIABLE}=native needs no Docker): "
                f"{error}"
            ) from error
        return self

    def __exit__(self, *_: object) -> None:
        self._container.stop()

    def restart(self) -> None:
        self._container.get_wrapped_container().restart(timeout=0)

    def is_running(self) -> bool:
        self._container.reload()
        return self._container.status == "running"

    def output(self) -> str:
        return self._container.get_wrapped_container().logs().decode(errors="replace")

    def read_file(self, path: Path) -> bytes:
        with tempfile.TemporaryDirectory() as directory:
            copy = Path(directory, path.name)
            self._container.copy_from_container(str(path), copy)
            return copy.read_bytes()
