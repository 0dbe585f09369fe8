"""Waits for what another thread or process does."""

import time


def until(probe, timeout=60, describe=lambda: ""):
    """The first true value of `probe`. The timeout only ends a failure; nothing is timed."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, f"it never happened\n{describe()}"
        time.sleep(0.05)
    return value
