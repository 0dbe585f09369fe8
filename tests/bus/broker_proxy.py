"""A proxy for one broker, which can give the answers of a cluster that is recovering."""

import contextlib
import math
import socket
import socketserver
import struct
import threading

from tests.servers.ports import LOOPBACK

_METADATA, _OFFSET_FETCH = 3, 9
# In a Metadata answer, the brokers follow the size, the header and the throttle time.
_BROKERS_AT = 13
_NO_BROKERS = b"\x01"


class BrokerProxy(socketserver.ThreadingTCPServer):
    """Each of `offset_errors` goes into one answer to OffsetFetch.

    After `metadata_answers`, Metadata lists no broker, as when every broker is fenced.
    """

    daemon_threads = True

    def __init__(self, broker):
        super().__init__((LOOPBACK, 0), _Connection)
        self.broker_port, self.port = int(broker.rpartition(":")[2]), self.server_address[1]
        self.bootstrap = f"{LOOPBACK}:{self.port}"
        self.offset_errors, self.metadata_answers = [], math.inf
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def changed(self, request, answer):
        [api_key] = struct.unpack_from(">h", request, 4)
        answer = answer.replace(_address(self.broker_port), _address(self.port))
        if api_key == _OFFSET_FETCH and self.offset_errors:
            # The group's error code is followed by two empty lists of tagged fields.
            return answer[:-4] + struct.pack(">h", self.offset_errors.pop(0)) + answer[-2:]
        self.metadata_answers -= api_key == _METADATA
        if api_key == _METADATA and self.metadata_answers < 0:
            # The broker's address is followed by a null rack and an empty list of tagged fields.
            rest = answer.partition(_address(self.port))[2][2:]
            body = answer[4:_BROKERS_AT] + _NO_BROKERS + rest
            return struct.pack(">i", len(body)) + body
        return answer


class _Connection(socketserver.StreamRequestHandler):
    def handle(self):
        with (
            contextlib.suppress(OSError, struct.error),
            socket.create_connection((LOOPBACK, self.server.broker_port)) as broker,
            broker.makefile("rb") as answers,
        ):
            while True:
                broker.sendall(request := _frame(self.rfile))
                self.wfile.write(self.server.changed(request, _frame(answers)))


def _frame(stream):
    size = stream.read(4)
    return size + stream.read(*struct.unpack(">i", size))


def _address(port):
    return LOOPBACK.encode() + struct.pack(">i", port)
