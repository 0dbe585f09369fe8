"""What every request must pass, and the headers that every answer gets."""

import hashlib
import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_MAX_TARGET_BYTES = 4096
_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class Guard:
    """The page's own files hold no data, so only the API asks for the token."""

    def __init__(self, app: ASGIApp, token: str, *, only_local_names: bool) -> None:
        self._app, self._only_local_names = app, only_local_names
        self._token = _digest(token) if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if scope["method"] not in ("GET", "HEAD"):
            return problem(405, "the API is read-only: use GET", {"allow": "GET, HEAD"})
        if headers.get("content-length", "0") != "0" or "transfer-encoding" in headers:
            return problem(413, "a request takes no body", {"connection": "close"})
        if len(scope["raw_path"]) + len(scope["query_string"]) > _MAX_TARGET_BYTES:
            return problem(414, f"the address is longer than {_MAX_TARGET_BYTES} bytes")
        # Any site can point a name of its own at 127.0.0.1, and would then be of this origin.
        if self._only_local_names and not _is_local(headers.get("host", "")):
            return problem(421, "open this page as localhost, or set web.behind_proxy")
        if self._token and scope["path"].startswith("/api/"):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if not hmac.compare_digest(_digest(given), self._token) or scheme.lower() != "bearer":
                message = "send web.token in the header Authorization: Bearer TOKEN"
                return problem(401, message, {"www-authenticate": "Bearer"})
        return None


def problem(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)


def _digest(token: str) -> bytes:
    """Digests have one length, so comparing them does not give away the token's."""
    return hashlib.sha256(token.strip().encode()).digest()


def _is_local(host: str) -> bool:
    found = _HOST.fullmatch(host.lower())
    name = (found["v6"] or found["name"]) if found else ""
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
