import contextlib
import threading
import types

import pytest

from podwire import times
from podwire.schemas import log
from podwire.watcher import clock
from podwire.watcher.publisher import Publisher

TRUE_START = 1_000 * times.DAY


@pytest.fixture
def world(monkeypatch):
    """`elapsed` is true time, and `skew` is how wrong the host's wall clock is."""
    world = types.SimpleNamespace(elapsed=0, skew=0)
    world.true = lambda: TRUE_START + world.elapsed
    monkeypatch.setattr(times, "now", lambda: world.true() + world.skew)
    monotonic = types.SimpleNamespace(monotonic=lambda: world.elapsed / times.SECOND)
    monkeypatch.setattr(clock, "time", monotonic)
    return world


@pytest.mark.parametrize("skew", [-times.HOUR, times.HOUR])
def test_a_host_with_a_wrong_clock_keeps_the_api_servers_time(world, skew):
    world.skew = skew

    assert clock.LogClock(TRUE_START - 5000, world.true).now() == TRUE_START


def test_a_host_that_agrees_with_the_api_server_keeps_its_own_finer_time(world):
    world.skew = 700

    assert clock.LogClock(0, world.true).now() == TRUE_START + 700


def test_a_log_that_is_ahead_neither_goes_back_nor_stops_and_is_met_in_the_end(world):
    log_clock = clock.LogClock(TRUE_START + times.MINUTE, lambda: None)
    read = [TRUE_START + times.MINUTE]

    for _ in range(700):
        world.elapsed += times.SECOND
        read.append(log_clock.now())
        assert read[-1] - read[-2] >= 899

    assert read[-1] == world.true()


def test_a_successor_starts_from_the_last_tick_and_not_from_the_last_change(site):
    ahead = times.now() + times.HOUR
    with contextlib.closing(Publisher(site.bus, "a/all", threading.Event())) as first:
        first.publish([("a/all", log.Tick(ahead, "a/all"))])

    with contextlib.closing(Publisher(site.bus, "a/all", threading.Event())) as second:
        assert clock.LogClock(second.last_time, lambda: None).now() >= ahead
