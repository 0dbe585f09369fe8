"""Fetches what an owner's watch has yet to bring, when a live read shows that it lags.

A live read gives only the present. If a name has been reused, or its owner is gone, the verdict
that came first is still on its way, and would arrive too late to end its run.
"""

import contextlib
import time
from collections.abc import Mapping

from podwire.errors import PodwireError
from podwire.kube import objects
from podwire.kube.api import NETWORK_ERRORS, Api
from podwire.kube.resources import Resource

# The server sends what a new watch has missed at once, but nothing marks the end of it.
_SILENCE_SECONDS = 0.3
_LONGEST_SECONDS = 5

Event = objects.WatchEvent[objects.Owner]


def since(
    api: Api, resource: Resource, namespace: str, version: str, present: Mapping[str, str]
) -> dict[str, list[Event]]:
    """The changes of each name in `present`, up to its resourceVersion there, or its deletion.

    After a failure it gives what it has: the watch itself then reports any gap.
    """
    found: dict[str, list[Event]] = {name: [] for name in present}
    awaited = set(present)
    query = {"watch": "true", "resourceVersion": version}
    if len(present) == 1:
        query["fieldSelector"] = f"metadata.name={next(iter(present))}"
    with (
        contextlib.suppress(PodwireError, ValueError, *NETWORK_ERRORS),
        contextlib.closing(api.watch(resource.path(namespace), query)) as stream,
    ):
        began = heard_at = time.monotonic()
        while (awaited or not stream.drained) and not stream.ended:
            for line in stream.read(_SILENCE_SECONDS):
                event = objects.decode(line, Event)
                meta = event.object.metadata
                if meta.name in found:
                    heard_at = time.monotonic()
                    found[meta.name].append(event)
                    awaited.add(meta.name)
                    if present[meta.name] == _version_after(event):
                        awaited.remove(meta.name)
            now = time.monotonic()
            is_quiet = stream.drained and now - heard_at > _SILENCE_SECONDS
            if is_quiet or now - began > _LONGEST_SECONDS:
                break
    return found


def _version_after(event: Event) -> str:
    return "" if event.type == "DELETED" else event.object.metadata.resource_version
