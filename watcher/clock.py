"""The log's time. It never goes back, and does not depend on which host leads."""

import time
from collections.abc import Callable

from podwire import times

# The API server gives its time only to the second, so a host's clock is used while it agrees.
_TOLERANCE = 2 * times.SECOND
# A log that is ahead slows down until it is met. Standing still would stop every timer.
_SLOW_RATE = 0.9


class LogClock:
    def __init__(self, last: int, server_time: Callable[[], int | None]) -> None:
        """`last` is the latest time that is already in the log."""
        self._server_time = server_time
        self._last, self._read_at = float(last), time.monotonic()

    def now(self) -> int:
        host, server = times.now(), self._server_time()
        true = host if server is None or abs(host - server) <= _TOLERANCE else server
        read_at = time.monotonic()
        slowed = self._last + (read_at - self._read_at) * times.SECOND * _SLOW_RATE
        self._last, self._read_at = max(true, slowed), read_at
        return int(self._last)
