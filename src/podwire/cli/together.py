"""`podwire up`: every role in one process."""

import contextlib
import functools
import logging
import sys
import tempfile
import threading
from collections.abc import Sequence

import msgspec

from podwire import bus as buses
from podwire import queries
from podwire.bus import base
from podwire.cli import live, tables, terminal
from podwire.cli.options import Invocation
from podwire.cli.roles import Roles
from podwire.consumers.registry import Consumer
from podwire.errors import BadInput
from podwire.replay import feed, recording
from podwire.schemas import topics
from podwire.watcher import loop, watches

_DEMO_SPEED = 10


def from_cluster(invocation: Invocation, consumers: Sequence[Consumer], output: str) -> None:
    settings = invocation.settings
    with terminal.stop_on_signal() as stop:
        api, bus = invocation.api(), invocation.bus()
        watches.check_access(api, watches.plan(settings))
        with Roles(stop) as roles, _follow(bus, invocation) as follower:
            roles.start(functools.partial(loop.run, settings, api, bus))
            roles.start_consumers(consumers, settings, bus, api)
            live.follow_runs(follower, output, lambda runs: stop.is_set())


def from_recording(
    invocation: Invocation,
    consumers: Sequence[Consumer],
    path: str,
    now: int | None,
    speed: float | None,
    output: str,
) -> None:
    """It has no cluster, so it takes no action."""
    settings, is_demo = invocation.settings, path == recording.DEMO
    if speed is None:
        speed = _DEMO_SPEED if is_demo and sys.stdout.isatty() else 0
    logging.getLogger("podwire.consumers").setLevel(logging.WARNING)
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(terminal.stop_on_signal())
        place = settings.bus
        if is_demo and not place.data_dir:  # The demo's runs are kept out of the user's own.
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="podwire-"))
            place = msgspec.structs.replace(place, data_dir=scratch)
        bus = buses.connect(place)
        damage: list[BadInput] = []

        def play(stop: threading.Event) -> None:
            try:
                feed.run(settings, bus, path, now, speed, stop)
            except BadInput as error:  # What came before the damage is still shown.
                damage.append(error)
            if bus.partitions(topics.POD_EVENTS):
                _wait_until_consumed(bus, [c.group(settings) for c in consumers], stop)

        with Roles(stop) as roles, _follow(bus, invocation) as follower:
            roles.start_consumers(consumers, settings, bus, None)
            player = roles.start(play)
            live.follow_runs(
                follower,
                "table" if output == "json" else output,
                lambda _: not player.is_alive(),
                print_changes=False,
            )
        runs = queries.current_runs(bus, invocation.run_filter(None, by_labels=False))
        if runs:
            tables.print_runs(runs, output)
        if damage:
            raise damage[0]
    if is_demo and output != "json":
        terminal.note("to see why a run ended as it did: podwire explain nightly --from demo")


def _follow(bus: base.Bus, invocation: Invocation) -> queries.Follower:
    wanted = invocation.run_filter(None, by_labels=False)
    return queries.Follower(bus, topics.WORKFLOW_STATUS, wanted)


def _wait_until_consumed(bus: base.Bus, groups: list[str], stop: threading.Event) -> None:
    last = {
        message.partition: message.offset
        for batch in base.to_end(bus.reader(topics.POD_EVENTS))
        for message in batch
    }
    for group in groups:
        while not stop.is_set():
            reached = bus.committed(group, topics.POD_EVENTS)
            if all(reached.get(partition, 0) > offset for partition, offset in last.items()):
                break
            stop.wait(0.1)
