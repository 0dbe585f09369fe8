"""Tells a deleted pod from one that stopped matching the label selector, by a background GET.

A watch reports both as DELETED. A missing deletionTimestamp suggests the second, but is no proof.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from podwire.errors import PodwireError
from podwire.kube import objects, resources
from podwire.kube.api import Api
from podwire.schemas import log
from podwire.watcher.informers.stalls import Stalls

_PARALLEL_READS = 4
_MAX_WAIT_SECONDS = 10


class _Check(NamedTuple):
    key: str
    record: log.PodChange
    is_gone: Future[bool]
    started_at: float
    on_deleted: Callable[[], None] | None


class DeletionChecks:
    """Changes a `deleted` record to `left`, unless a GET shows that the pod is gone."""

    def __init__(self, api: Api, stalls: Stalls) -> None:
        self._api, self._stalls = api, stalls
        self._pool = ThreadPoolExecutor(_PARALLEL_READS, "pod-read")
        self._checks: list[_Check] = []

    def start(
        self, key: str, record: log.PodChange, on_deleted: Callable[[], None] | None = None
    ) -> None:
        """The record must not be published while `key` is in `pending_runs`."""
        is_gone = self._pool.submit(self._is_gone, record.pod)
        self._checks.append(_Check(key, record, is_gone, time.monotonic(), on_deleted))

    def pending_runs(self) -> set[str]:
        return {check.key for check in self._checks}

    def poll(self, *, give_up: bool = False) -> None:
        """Finish the checks that have an answer or have timed out, or with `give_up`, all."""
        checks, self._checks = self._checks, []
        for check in checks:
            is_answered = check.is_gone.done()
            has_timed_out = self._stalls.seconds_since(check.started_at) > _MAX_WAIT_SECONDS
            if is_answered and check.is_gone.result():
                if check.on_deleted:
                    check.on_deleted()
            elif is_answered or give_up or has_timed_out:
                check.is_gone.cancel()
                check.record.change = "left"
            else:
                self._checks.append(check)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _is_gone(self, pod: log.Pod) -> bool:
        try:
            found = self._api.get(resources.PODS, pod.namespace, pod.name)
            return not found or objects.decode(found, objects.Resource).metadata.uid != pod.uid
        except (PodwireError, ValueError):
            return False
