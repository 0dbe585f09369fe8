"""The part of Confluent's schema registry API that podwire uses, on loopback."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas = {}
        self.subjects = {}
        self.credentials = None
        self.read_only = False
        self.fails_with = None
        self.failed = 0
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def register(self, subject, schema):
        known = {text: number for number, text in self.schemas.items()}
        number = known.get(schema, 300 + len(known))
        self.schemas[number], self.subjects[subject] = schema, number
        return number

    def answer(self, method, path, body):
        match method, path.strip("/").split("/"):
            case "GET", ["schemas", "ids", number] if int(number) in self.schemas:
                return 200, {"schema": self.schemas[int(number)]}
            case "POST", ["subjects", subject] if subject in self.subjects:
                if self.schemas[self.subjects[subject]] == body["schema"]:
                    return 200, {"id": self.subjects[subject]}
            case "POST", ["subjects", subject, "versions"]:
                if self.read_only:
                    return 403, {}
                if (
                    subject in self.subjects
                    and self.schemas[self.subjects[subject]] != body["schema"]
                ):
                    return 409, {"error_code": 409}
                return 200, {"id": self.register(subject, body["schema"])}
        return 404, {"error_code": 40403}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        given = base64.b64decode(self.headers.get("authorization", "").removeprefix("Basic "))
        if registry.fails_with:
            status, answer = registry.fails_with, {}
            registry.failed += 1
        elif registry.credentials not in (None, given.decode()):
            status, answer = 401, {}
        else:
            status, answer = registry.answer(self.command, self.path, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *arguments):
        pass
