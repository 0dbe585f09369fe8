"""A proxy for one broker, which can make its group coordinator answer OffsetFetch with an error."""

import contextlib
import socket
import socketserver
import struct
import threading

from tests.servers.ports import LOOPBACK

_OFFSET_FETCH = 9


class CoordinatorProxy(socketserver.ThreadingTCPServer):
    """Each of `errors` goes into one answer."""

    daemon_threads = True

    def __init__(self, broker):
        super().__init__((LOOPBACK, 0), _Connection)
        self.broker_port, self.port = int(broker.rpartition(":")[2]), self.server_address[1]
        self.bootstrap = f"{LOOPBACK}:{self.port}"
        self.errors = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.StreamRequestHandler):
    def handle(self):
        proxy = self.server
        with (
            contextlib.suppress(OSError, struct.error),
            socket.create_connection((LOOPBACK, proxy.broker_port)) as broker,
            broker.makefile("rb") as answers,
        ):
            while True:
                broker.sendall(request := _frame(self.rfile))
                answer = _frame(answers).replace(_address(proxy.broker_port), _address(proxy.port))
                if struct.unpack_from(">h", request, 4) == (_OFFSET_FETCH,) and proxy.errors:
                    # The group's error code is followed by two empty lists of tagged fields.
                    answer = answer[:-4] + struct.pack(">h", proxy.errors.pop(0)) + answer[-2:]
                self.wfile.write(answer)


def _frame(stream):
    size = stream.read(4)
    return size + stream.read(*struct.unpack(">i", size))


def _address(port):
    return LOOPBACK.encode() + struct.pack(">i", port)
