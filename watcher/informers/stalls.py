"""Times the watcher's limits. It leaves out the stalls of the bus and of the whole API server."""

import collections
import time

_MAX_STALLS = 1000


class Stalls:
    def __init__(self) -> None:
        self._periods = collections.deque[tuple[float, float]](maxlen=_MAX_STALLS)

    def add(self, began: float, ended: float) -> None:
        """Call it in the order of `ended`. A period that touches the last one extends it."""
        while self._periods and began <= self._periods[-1][1]:
            began = min(began, self._periods.pop()[0])
        if began < ended:
            self._periods.append((began, ended))

    def seconds_since(self, start: float) -> float:
        """Monotonic seconds since `start`, without those of stalls."""
        seconds = time.monotonic() - start
        for began, ended in reversed(self._periods):
            if ended <= start:
                break
            seconds -= ended - max(began, start)
        return seconds
