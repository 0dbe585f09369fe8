"""Credentials and HTTP, from the official client. Its models are too slow, so bodies stay bytes."""

import contextlib
import logging
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import urllib3
from kubernetes import client, config

from podwire.errors import BadInput, Unreachable
from podwire.kube import kubeconfig

_CONNECT_SECONDS = 10
# Kept alive: one for each of the launcher's workers at most, and one for each watch.
_CONNECTIONS = 320


class Connection:
    def __init__(self, kubeconfig_path: str, context: str) -> None:
        self._kubeconfig_path = kubeconfig_path
        self._context = context
        self._lock = threading.Lock()
        self.reload()

    def reload(self) -> None:
        """Read the credentials again, as after a 401."""
        with self._lock:
            settings = client.Configuration()
            with _credential_errors():
                self._load(settings)
            settings.keep_alive = True
            settings.connection_pool_maxsize = _CONNECTIONS
            if not settings.verify_ssl:
                urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
            self._settings = settings
            self._pool = client.rest.RESTClientObject(settings).pool_manager
            self.server = settings.host.rstrip("/")

    def send(
        self,
        method: str,
        target: str,
        body: bytes | None,
        headers: Mapping[str, str | Sequence[str]],
        timeout: float,
    ) -> urllib3.BaseHTTPResponse:
        """The response, with its body unread."""
        with self._lock, _credential_errors():
            # Asked for each request, since this is where the client refreshes tokens.
            token = self._settings.auth_settings().get("BearerToken")
        if token and token["value"]:
            headers = {**headers, "Authorization": token["value"].strip()}
        sent = urllib3.HTTPHeaderDict()
        for name, values in {"User-Agent": "podwire", **headers}.items():
            for value in [values] if isinstance(values, str) else values:
                sent.add(name, value)
        return self._pool.urlopen(
            method,
            self.server + target,
            body=body,
            headers=sent,
            timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=timeout),
            retries=False,
            redirect=False,
            preload_content=False,
        )

    def _load(self, settings: Any) -> None:
        paths = kubeconfig.find(self._kubeconfig_path)
        if paths:
            merged = kubeconfig.merge(paths)
            context = self._context or merged["current-context"]
            known = [entry["name"] for entry in merged["contexts"]]
            if context not in known:
                problem = f"no context {context!r}" if context else "no current context"
                raise BadInput(
                    f"{paths[0]} has {problem}: give --context, one of: "
                    + (", ".join(map(str, known)) or "(it has none)")
                )
            config.load_kube_config_from_dict(merged, context, settings, persist_config=False)
        elif "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(settings)
        else:
            raise Unreachable(
                "no cluster to connect to: there is no kubeconfig, and this is not a pod; "
                "give --kubeconfig or set KUBECONFIG"
            )


class _Complaints(logging.Filter):
    """The client logs a failed exec plugin, and then carries on with no credentials."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []
        self._thread = threading.get_ident()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.thread == self._thread:
            self.messages.append(record.getMessage())
        return record.thread != self._thread


@contextlib.contextmanager
def _credential_errors() -> Iterator[None]:
    complaints = _Complaints()
    logging.root.addFilter(complaints)
    try:
        yield
    except (config.ConfigException, OSError, ValueError) as error:
        complaints.messages.append(str(error))
    finally:
        logging.root.removeFilter(complaints)
    if complaints.messages:
        raise Unreachable(
            f"cannot get credentials for the cluster: {complaints.messages[0]}; "
            "check that kubectl works with the same kubeconfig"
        )
