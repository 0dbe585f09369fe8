"""Stands between podwire and the harness's API server, to spoil answers and to note its writes."""

import collections
import contextlib
import http.client
import json
import secrets
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.chaos import client
from tests.chaos.ledger import PODS, WORKFLOW_RUNS, Change, Deletion, WriteBack
from tests.servers.ports import LOOPBACK

_BROKEN = (OSError, http.client.HTTPException)
_PASSED_ON = ("Accept", "Content-Type", "User-Agent")


def status(code):
    reason = "Expired" if code == 410 else http.client.responses[code].replace(" ", "")
    return {"kind": "Status", "apiVersion": "v1", "code": code, "reason": reason}


def _says_history_is_lost(line):
    return line.startswith(b'{"type":"ERROR"') and json.loads(line)["object"]["code"] in (410, 504)


class Stream:
    """One open watch. `spoil`, once set, is given each line in place of `send`."""

    def __init__(self, resource, handler):
        self.resource, self._handler = resource, handler
        self.opened_at = time.time()
        self.spoil = None
        self.first_spoiled_version = ""
        self.spoiled, self.ended = threading.Event(), threading.Event()

    def send(self, data):
        self._handler.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def note_spoiled(self, line):
        if not self.first_spoiled_version:
            about = json.loads(line)["object"].get("metadata", {})
            self.first_spoiled_version = about.get("resourceVersion", "")
        self.spoiled.set()

    def cut(self):
        with contextlib.suppress(OSError):
            self._handler.connection.shutdown(socket.SHUT_RDWR)

    def is_abandoned(self):
        try:
            return not self._handler.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except OSError:
            return True


class Proxy(ThreadingHTTPServer):
    """`refuse(method, resource, is_watch)`, once set, may give a status to answer with."""

    request_queue_size = 128

    def __init__(self, server, book):
        super().__init__((LOOPBACK, 0), _Handler)
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.connect, self.real_token = client.connector(server), server.limited_token
        self.book = book
        self.token = secrets.token_hex(8)
        self.refuse = None
        self.broken_kind = ""  # Every request for this resource gets a 500.
        self.loses_answers = False
        self.answers = collections.Counter()
        self._streams = set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.cut()
        self.server_close()

    def streams(self, resource=None):
        live = [stream for stream in list(self._streams) if not stream.is_abandoned()]
        return [stream for stream in live if resource in (None, stream.resource)]

    def cut(self, resource=None):
        for stream in self.streams(resource):
            stream.cut()

    @contextlib.contextmanager
    def holding(self, stream):
        self._streams.add(stream)
        try:
            yield
        finally:
            self._streams.discard(stream)
            stream.ended.set()

    def handle_error(self, request, address):
        """Killed clients and cut connections are the point."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.closing(self.server.connect(300)) as self._upstream:
            super().handle()

    def log_message(self, *arguments):
        pass

    def _serve(self):
        proxy, (target, _, query) = self.server, self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        resource = target.rpartition("/")[2]
        is_watch = "watch=true" in query and "allowWatchBookmarks" in query
        if proxy.refuse and (code := proxy.refuse(self.command, resource, is_watch)):
            return self._answer(code, json.dumps(status(code)).encode(), resource)
        if proxy.broken_kind and proxy.broken_kind in target.split("/"):
            return self._answer(500, json.dumps(status(500)).encode(), resource)
        sent, response = time.time(), None
        try:
            response = self._forward(body)
        finally:
            refused = response is not None and 400 <= response.status < 500
            if self.command == "DELETE" and f"/{PODS}/" in target and not refused:
                role = self.headers["Authorization"].rpartition(".")[2]
                proxy.book.note_deletion(Deletion(role, resource, Change(sent, time.time())))
        if "watch=true" in query and response.status == 200:
            return self._relay(response, Stream(resource if is_watch else "", self))
        answer = response.read()
        if self.command == "PATCH" and f"/{WORKFLOW_RUNS}/" in target and response.status == 200:
            self._note_write_back(json.loads(body), Change(sent, time.time()))
        if proxy.loses_answers and self.command != "GET" and "/leases" not in target:
            return self._answer(504, json.dumps(status(504)).encode(), resource)
        return self._answer(response.status, answer, resource)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _note_write_back(self, patch, change):
        for stage in patch["status"]["stages"].values():
            write = WriteBack(patch["metadata"]["uid"], stage["status"]["phase"], change)
            self.server.book.write_backs.append(write)

    def _forward(self, body):
        headers = {name: self.headers[name] for name in _PASSED_ON if name in self.headers}
        # A token ends in its holder's role. An old one is left for the server to refuse.
        given = self.headers.get("Authorization", "")
        is_current = given.startswith(f"Bearer {self.server.token}.")
        headers["Authorization"] = f"Bearer {self.server.real_token}" if is_current else given
        self._upstream.request(self.command, self.path, body or None, headers)
        return self._upstream.getresponse()

    def _answer(self, code, body, resource):
        self.server.answers[code] += 1
        if code == 410:
            self.server.book.note_loss(resource)
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if code == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(body)

    def _relay(self, response, stream):
        self.close_connection = True
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with self.server.holding(stream), contextlib.suppress(*_BROKEN):
            for line in response:
                if stream.spoil:
                    stream.note_spoiled(line)
                    stream.spoil(stream, line)
                    continue
                if _says_history_is_lost(line):
                    self.server.book.note_loss(stream.resource)
                stream.send(line)
            stream.send(b"")
