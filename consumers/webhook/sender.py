"""One POST, signed as Standard Webhooks says. A URL may hold a secret, so none is ever shown."""

import base64
import hmac
import logging
import time
from typing import NamedTuple

import msgspec
import urllib3

from podwire import files
from podwire.bus import http
from podwire.consumers.webhook import events
from podwire.errors import BadInput
from podwire.settings.subscribers import Webhook

logger = logging.getLogger(__name__)

CONNECTIONS = 4

_SHORTEST_SECRET = 24
_LONGEST_BODY_READ = 65_536
_LONGEST_RETRY_AFTER = 300


class Refusal(NamedTuple):
    problem: str
    retry_after: int = 0


class Sender:
    def __init__(self, hook: Webhook) -> None:
        self._url = hook.url
        self._pool = http.pool(hook.ca_file, hook.timeout / 1000, CONNECTIONS)
        self._secrets = _read_secrets(hook.secret_file) if hook.secret_file else []
        if not self._secrets:
            logger.warning("webhook %s has no secret_file, so its events are unsigned", hook.name)

    def send(self, event: msgspec.Raw) -> Refusal | None:
        body, event_id, now = bytes(event), events.envelope(event).id, int(time.time())
        headers = {
            "content-type": "application/cloudevents+json; charset=utf-8",
            "user-agent": "podwire",
            "webhook-id": event_id,
            "webhook-timestamp": str(now),
        }
        if self._secrets:
            signatures = (sign(secret, event_id, now, body) for secret in self._secrets)
            headers["webhook-signature"] = " ".join(signatures)
        try:
            response = self._pool.request(
                "POST", self._url, body=body, headers=headers, redirect=False, preload_content=False
            )
        except urllib3.exceptions.HTTPError as error:
            return Refusal(http.cause(error))
        _finish(response)
        if 200 <= response.status < 300:
            return None
        asked = response.headers.get("retry-after", "")
        seconds = min(int(asked[:9]), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
        return Refusal(f"it answers HTTP {response.status}", seconds)


def sign(secret: bytes, event_id: str, timestamp: int, body: bytes) -> str:
    digest = hmac.digest(secret, f"{event_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def _finish(response: urllib3.BaseHTTPResponse) -> None:
    """The body means nothing. A short one is read only to keep the connection."""
    if response.length_remaining is not None and response.length_remaining <= _LONGEST_BODY_READ:
        response.drain_conn()
    else:
        response.close()
    response.release_conn()


def _read_secrets(path: str) -> list[bytes]:
    """Several are signed with side by side, while receivers move from one to the next."""
    try:
        words = files.read_text(path).split()
        secrets = [base64.b64decode(word.removeprefix("whsec_"), validate=True) for word in words]
    except ValueError:
        secrets = []
    if not secrets or min(map(len, secrets)) < _SHORTEST_SECRET:
        raise BadInput(
            f"{path} must hold a base64 secret of at least {_SHORTEST_SECRET} bytes: "
            'make one with echo "whsec_$(openssl rand -base64 32)"'
        )
    return secrets
