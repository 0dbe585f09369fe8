"""News of pods that are not known yet, kept until their own watch brings them."""

import collections
from typing import Generic, TypeVar

from podwire import times

T = TypeVar("T")

_HOLD_FOR = 2 * times.MINUTE
_MAX_PODS = 20_000


class Held(Generic[T]):
    def __init__(self, for_each_pod: int, hold_for: int = _HOLD_FOR) -> None:
        self._for_each_pod, self._hold_for = for_each_pod, hold_for
        self._by_pod: collections.OrderedDict[str, tuple[int, list[T]]] = collections.OrderedDict()

    def add(self, pod_uid: str, item: T, now: int) -> None:
        held = self._by_pod
        held[pod_uid] = now, [*self.take(pod_uid), item][-self._for_each_pod :]
        while len(held) > _MAX_PODS or now - next(iter(held.values()))[0] > self._hold_for:
            held.popitem(last=False)

    def take(self, pod_uid: str) -> list[T]:
        found = self._by_pod.pop(pod_uid, None)
        return found[1] if found else []
