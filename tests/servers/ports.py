import socket
from contextlib import ExitStack

LOOPBACK = "127.0.0.1"


def free_ports(count: int) -> list[int]:
    """Loopback ports that nothing listens on, all held at once so that they differ."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [held.getsockname()[1] for held in sockets]


def connect(host: str, port: int) -> None:
    """Raise OSError unless something listens at the address."""
    socket.create_connection((host, port), timeout=1).close()
