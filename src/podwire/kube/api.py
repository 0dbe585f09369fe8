"""Requests to the API server, with errors that say what to do."""

import email.utils
import functools
import http.client
import time
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

import orjson
import urllib3

from podwire import times
from podwire.errors import Unreachable
from podwire.kube import objects, resources
from podwire.kube.stream import WatchStream

NETWORK_ERRORS = (urllib3.exceptions.HTTPError, http.client.HTTPException, OSError)

# A list of values is sent as a repeated header.
Headers = Mapping[str, str | Sequence[str]]

_READ_SECONDS = 60
_MERGE_PATCH = {"Content-Type": "application/merge-patch+json"}
_ADVICE = {
    401: "check the credentials in the kubeconfig, or the service account's token",
    403: "grant that with a Role or ClusterRole, or keep to allowed namespaces with -n",
}


class ApiError(Unreachable):
    """The API server answered with an error."""

    def __init__(self, status: int, body: Any, retry_after: float = 0) -> None:
        self.status = status
        self.body: dict[str, Any] = body if isinstance(body, dict) else {}
        self.message = str(self.body.get("message") or http.client.responses.get(status, ""))
        self.retry_after = retry_after
        advice = f"; {_ADVICE[status]}" if status in _ADVICE else ""
        super().__init__(f"the API server answered {status}: {self.message}{advice}")

    def says_absent(self, name: str) -> bool:
        """Whether this very object is not found. A missing CRD or a proxy also gives a 404."""
        details = self.body.get("details")
        return self.status == 404 and isinstance(details, dict) and details.get("name") == name


class Api:
    def __init__(self, kubeconfig: str = "", context: str = "") -> None:
        from podwire.kube.connection import Connection  # Takes most of a second to import.

        self._connection = Connection(kubeconfig, context)
        self._dated = ("", 0.0)  # A response's Date header, and when it arrived.

    @property
    def server(self) -> str:
        return self._connection.server

    def server_time(self) -> int | None:
        """The API server's clock, to about a second, from the latest prompt response."""
        date, arrived_at = self._dated
        if (instant := _parse_date(date)) is None:
            return None
        return instant + round((0.5 + time.monotonic() - arrived_at) * times.SECOND)

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: object = None,
        headers: Headers | None = None,
        timeout: float = _READ_SECONDS,
    ) -> bytes:
        response = self._open(method, path, query, body, headers, timeout)
        return self._read(response)

    def get(
        self, resource: resources.Resource, namespace: str, name: str, timeout: float = 10
    ) -> bytes | None:
        """The live object, or None only if the server says that there is none of that name."""
        try:
            return self.request("GET", resource.path(namespace, name), timeout=timeout)
        except ApiError as error:
            if error.says_absent(name):
                return None
            raise

    def merge_patch(self, path: str, patch: Mapping[str, Any]) -> bytes:
        """Null removes a key, and a list is replaced whole. Returns the object as it then is."""
        return self.request("PATCH", path, body=patch, headers=_MERGE_PATCH)

    def watch(
        self, path: str, query: Mapping[str, str], headers: Headers | None = None
    ) -> WatchStream:
        return WatchStream(self._open("GET", path, query, None, headers, _READ_SECONDS))

    def cluster_uid(self) -> str:
        """What tells this cluster from any other, or nothing if it may not be read."""
        try:
            found = self.get(resources.NAMESPACES, "", "kube-system")
        except ApiError as error:
            if error.status != 403:
                raise
            return ""
        try:
            return objects.decode(found, objects.Resource).metadata.uid if found else ""
        except ValueError as error:
            raise Unreachable(f"{self.server} does not answer as an API server does") from error

    def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        body: object,
        headers: Headers | None,
        timeout: float,
    ) -> urllib3.BaseHTTPResponse:
        target = f"{path}?{urlencode(query)}" if query else path
        sent = {"Accept": "application/json", "Content-Type": "application/json", **(headers or {})}
        payload = None if body is None else orjson.dumps(body)
        sent_at = time.monotonic()
        try:
            response = self._connection.send(method, target, payload, sent, timeout)
            if response.status == 401:
                response.drain_conn()
                self._connection.reload()
                response = self._connection.send(method, target, payload, sent, timeout)
        except NETWORK_ERRORS as error:
            raise self._unreachable(error) from error
        if (arrived_at := time.monotonic()) - sent_at < 1:
            self._dated = (response.headers.get("Date", ""), arrived_at)
        if response.status < 300:
            return response
        try:
            status = orjson.loads(self._read(response))
        except orjson.JSONDecodeError:
            status = None
        retry_after = response.headers.get("Retry-After", "")
        raise ApiError(response.status, status, int(retry_after) if retry_after.isdigit() else 0)

    def _read(self, response: urllib3.BaseHTTPResponse) -> bytes:
        try:
            return response.read()
        except NETWORK_ERRORS as error:
            raise self._unreachable(error) from error
        finally:
            response.release_conn()

    def _unreachable(self, error: BaseException) -> Unreachable:
        while inner := error.__cause__ or error.__context__:
            error = inner
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        return Unreachable(
            f"cannot reach the API server at {self.server}: {cause}; "
            "check the kubeconfig's server, its certificate authority and the network"
        )


@functools.lru_cache(maxsize=1)
def _parse_date(header: str) -> int | None:
    try:
        return times.from_datetime(email.utils.parsedate_to_datetime(header))
    except (ValueError, OverflowError):
        return None
