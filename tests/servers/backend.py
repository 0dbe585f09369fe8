"""The choice between containers and native processes."""

import os

from tests.servers.errors import ServerError

VARIABLE = "PODWIRE_TEST_SERVERS"


def use_docker() -> bool:
    choice = os.environ.get(VARIABLE, "")
    if choice not in ("", "native", "docker"):
        raise ServerError(f"{VARIABLE} must be native or docker, not {choice!r}")
    if choice == "native":
        return False
    try:
        _ping_engine()
    except Exception as error:  # the error's class depends on the transport
        if choice == "docker":
            raise ServerError(f"{VARIABLE}=docker, but no engine answers: {error}") from error
        return False
    return True


def _ping_engine() -> None:
    from testcontainers.core.docker_client import DockerClient  # slow to import

    client = DockerClient(timeout=5).client
    try:
        client.ping()
    finally:
        client.close()
