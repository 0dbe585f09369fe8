"""Creates librdkafka clients, and converts their errors to podwire's."""

import logging
import re
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException, Producer

from podwire.bus.base import Interrupted
from podwire.bus.kafka import msk, refusals
from podwire.errors import BadInput, Unreachable

logger = logging.getLogger(__name__)

Client = TypeVar("Client")

REQUEST_SECONDS = 10

# librdkafka prints fatal errors at every log level. podwire reports them itself.
_DISCARD = logging.getLogger("librdkafka")
_DISCARD.disabled = True
# Errors that follow each other within this time are one outage, unless a commit came between.
_OUTAGE_SECONDS = 120
_LOG_AT_MOST_EVERY_SECONDS = 30
# The broker's name and the connection's state, which librdkafka adds to its messages.
_NOISE = re.compile(r"^\S+/(bootstrap|\d+): | \(after \d+ms in state .*$")
_SECRET = re.compile(r"password|secret|passphrase|key\.pem|jaas|oauthbearer\.config")
# A shorter secret is not redacted: it would match inside ordinary words, and so be guessable.
_MIN_SECRET_LENGTH = 6


class Clients:
    def __init__(self, properties: Mapping[str, str], prefix: str) -> None:
        self.brokers = properties["bootstrap.servers"]
        self.prefix = prefix
        self.instance = properties.get("group.instance.id", "")
        self.connected = False
        self.last_error: KafkaError | None = None
        # By group, the threads that were abandoned in a call that never returned.
        self.abandoned_threads: dict[str, list[threading.Thread]] = {}
        self._properties = properties
        self._iam = msk.IamLogin(self.brokers) if msk.is_chosen(properties) else None
        self._failed_logins = refusals.Streak()
        self._logged_at = self._failed_at = float("-inf")
        self._outage_is_logged = False
        self._secrets = [
            value
            for name, value in properties.items()
            if _SECRET.search(name) and len(value) >= _MIN_SECRET_LENGTH
        ]

    def make(
        self,
        kind: Callable[[dict[str, Any]], Client],
        *,
        defaults: Mapping[str, Any] | None = None,
        required: Mapping[str, Any] | None = None,
    ) -> Client:
        """Create a client. The user's properties override `defaults`, but not `required`."""
        quiet = {"client.id": "podwire", "log_level": 0, "error_cb": self._on_error}
        if not {"debug", "log_level"} & self._properties.keys():
            quiet["logger"] = _DISCARD
        network = {"socket.keepalive.enable": True, "socket.nagle.disable": True}
        config = {**quiet, **network, **(defaults or {}), **self._properties, **(required or {})}
        try:
            _check_tls(config)
            return kind(self._iam.configure(config) if self._iam else config)
        except KafkaException as error:
            cause = self._message(error.args[0])
            advice = "; check that the file exists and is PEM" if ".location fail" in cause else ""
            raise BadInput(f"bad Kafka property: {cause}{advice}") from None

    def failure(self, doing: str, error: KafkaError, *, has_lasted: bool = False) -> Unreachable:
        kind = Unreachable if has_lasted or refusals.is_refusal(error) else Interrupted
        if error.code() in (KafkaError._TRANSPORT, KafkaError._TIMED_OUT):
            error = self.last_error or error
        cause, advice = self._message(error), refusals.advice(error)
        return kind(f"cannot {doing} Kafka at {self.brokers}: {cause}; {advice}")

    def check_login(self) -> None:
        """Raise if authentication keeps failing.

        librdkafka retries it for ever, and reports it only to the error callback.
        """
        if refusal := self._failed_logins.refusal():
            raise self.failure("log in to", refusal, has_lasted=True)

    def unreachable(self) -> Unreachable:
        return self.failure("reach", KafkaError(KafkaError._TIMED_OUT))

    def setting(self, name: str, default: int) -> int:
        return int(self._properties.get(name, default))

    def note_commit(self) -> None:
        self._outage_is_logged, self.last_error = False, None
        self._failed_logins.end()

    def note_wait(self) -> None:
        self._failed_at = time.monotonic()
        self._log_outage(f"no answer to a commit from {self.brokers}")

    def _on_error(self, error: KafkaError) -> None:
        now = time.monotonic()
        if now - self._failed_at > _OUTAGE_SECONDS:
            self._outage_is_logged = False
        self._failed_at = now
        if refusals.is_handshake_error(error):
            self._failed_logins.add(error)
        if error.code() != KafkaError._ALL_BROKERS_DOWN or not self.last_error:
            self.last_error = error  # "All brokers down" would hide the earlier, specific error.
        if self.connected and not error.fatal():
            self._log_outage(self._message(error))

    def _log_outage(self, cause: str) -> None:
        now = time.monotonic()
        if not self._outage_is_logged and now - self._logged_at > _LOG_AT_MOST_EVERY_SECONDS:
            self._logged_at, self._outage_is_logged = now, True
            logger.warning("Kafka: %s; retrying", cause)

    def _message(self, error: KafkaError) -> str:
        """The error's message, without secrets: librdkafka quotes some values that it rejects."""
        text = error.str()
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return " ".join(_NOISE.sub("", text).split())


def _check_tls(config: Mapping[str, Any]) -> None:
    """Loads the certificates and keys in a client that has no login and no brokers.

    With OIDC, librdkafka starts a thread before it loads them. If they then fail to load, it frees
    that thread's queue twice, and aborts the process.
    """
    is_oidc = str(config.get("sasl.oauthbearer.method")).lower() == "oidc"
    if is_oidc and str(config.get("security.protocol")).lower() == "sasl_ssl":
        tls = {name: value for name, value in config.items() if name.startswith("ssl")}
        Producer({**tls, "security.protocol": "SSL", "log_level": 0})
