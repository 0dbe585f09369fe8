"""An API server on loopback that misbehaves on cue, in ways that a real one rarely does."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

HANG, DROP = object(), object()


class ScriptedApi:
    """Answers requests with the replies in `script`, in order, and then hangs.

    A reply is a dict (a body), a tuple (status, body, headers), or a list (a watch's chunks, where
    HANG goes silent, DROP cuts the connection, and a function is called).
    """

    def __init__(self, directory, *script):
        self.queries = []
        self.closed = threading.Event()
        self.script = queue.SimpleQueue()
        for reply in script:
            self.script.put(reply)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.api = self
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        self.kubeconfig = write_kubeconfig(
            directory, f"http://127.0.0.1:{self._server.server_port}"
        )

    def close(self):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()


def write_kubeconfig(directory, server):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "users": [{"name": "c", "user": {"token": "t"}}],
    }
    (directory / "kubeconfig").write_text(json.dumps(config))
    return str(directory / "kubeconfig")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        api = self.server.api
        api.queries.append(dict(parse_qsl(urlsplit(self.path).query)))
        reply = [HANG] if api.script.empty() else api.script.get()
        if isinstance(reply, list):
            self._stream(reply)
            return
        status, body, headers = (200, reply, {}) if isinstance(reply, dict) else reply
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, chunks):
        self.close_connection = True
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks:
            if chunk is HANG:
                self.server.api.closed.wait()
            if chunk in (HANG, DROP):
                return
            if callable(chunk):
                chunk()
                continue
            data = chunk if isinstance(chunk, bytes) else json.dumps(chunk).encode() + b"\n"
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass
