"""Delivers stored events. Each endpoint has its own threads, and each run its own queue there.

Only the head of a queue is ever sent, so a run's events arrive in order, and one that is refused
holds up only its run.
"""

import heapq
import itertools
import logging
import queue
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass, field

from podwire import times
from podwire.backoff import Backoff
from podwire.consumers.actions import Handover, Task
from podwire.consumers.tracking.context import Outcome
from podwire.consumers.webhook import outbox, sender
from podwire.errors import BadInput
from podwire.settings.model import Settings
from podwire.settings.subscribers import Webhook

logger = logging.getLogger(__name__)

# When this many runs fail with no success between, the fault is the endpoint's, and all wait.
_RUNS_OF_AN_OUTAGE = 8

_Results = queue.SimpleQueue[tuple[Task, Outcome]]


class Courier:
    def __init__(self, settings: Settings, stop: threading.Event) -> None:
        names = [hook.name for hook in settings.webhooks]
        if not names:
            raise BadInput("the webhook consumer has no endpoint: add one to the setting webhooks")
        for name in names:
            if names.count(name) > 1:
                raise BadInput(f"there are two webhooks named {name!r}: rename one")
        self.pods = 0
        self._results: _Results = queue.SimpleQueue()
        self._endpoints = {
            hook.name: _Endpoint(hook, self._results, stop) for hook in settings.webhooks
        }

    def replace(self, tasks: list[Handover], *, everything: bool) -> None:
        if everything:
            for endpoint in self._endpoints.values():
                endpoint.clear()
            # Once an event is sent again, all that followed it must be, or it would come last.
            self.take_results()
        for name, endpoint in self._endpoints.items():
            own = [task for task in tasks if task.name.rpartition("|")[0] == name]
            endpoint.replace(sorted(own, key=lambda task: task.name))

    def take_results(self) -> list[tuple[Task, Outcome]]:
        return [self._results.get() for _ in range(self._results.qsize())]


@dataclass(slots=True)
class _Queue:
    """For as long as it exists, it is either scheduled once or in one thread's hands."""

    key: str
    tasks: OrderedDict[str, Task] = field(default_factory=OrderedDict)
    failing_since: float | None = None


class _Endpoint:
    def __init__(self, hook: Webhook, results: _Results, stop: threading.Event) -> None:
        self._hook, self._results, self._stop = hook, results, stop
        self._sender = sender.Sender(hook)
        self._queues: dict[str, _Queue] = {}
        self._places: dict[tuple[int, str], _Queue] = {}
        self._schedule: list[tuple[float, int, _Queue]] = []
        self._order = itertools.count()
        self._changed = threading.Condition()
        self._failing: set[str] = set()
        self._outage = _backoff()
        self._paused_until = 0.0
        self._last_problem = ""
        for _ in range(sender.CONNECTIONS):
            threading.Thread(target=self._work, daemon=True).start()

    def clear(self) -> None:
        with self._changed:
            self._places.clear()
            for waiting in self._queues.values():
                waiting.tasks.clear()

    def replace(self, tasks: list[Handover]) -> None:
        with self._changed:
            for partition, name, action, _ in tasks:
                if place := self._places.pop((partition, name), None):
                    del place.tasks[name]
                if action is not None:
                    if action.key not in self._queues:
                        self._queues[action.key] = _Queue(action.key)
                        self._send_in(0, self._queues[action.key])
                    place = self._places[partition, name] = self._queues[action.key]
                    place.tasks[name] = Task(partition, name, action, _backoff())
            self._forget_emptied_queues()

    def _forget_emptied_queues(self) -> None:
        """In a long outage, `max_pending` empties them faster than they come up for a try."""
        if len(self._schedule) > 2 * len(self._places) + 100:
            for _, _, waiting in self._schedule:
                if not waiting.tasks:
                    del self._queues[waiting.key]
            self._schedule = [entry for entry in self._schedule if entry[2].tasks]
            heapq.heapify(self._schedule)

    def _send_in(self, seconds: float, waiting: _Queue) -> None:
        heapq.heappush(self._schedule, (time.monotonic() + seconds, next(self._order), waiting))
        self._changed.notify()

    def _next(self) -> tuple[_Queue, Task] | None:
        with self._changed:
            now = time.monotonic()
            wait = max(self._schedule[0][0], self._paused_until) - now if self._schedule else 1
            if wait > 0:
                self._changed.wait(min(wait, 1))
                return None
            waiting = heapq.heappop(self._schedule)[2]
            if not waiting.tasks:
                del self._queues[waiting.key]
                return None
            return waiting, next(iter(waiting.tasks.values()))

    def _work(self) -> None:
        while not self._stop.is_set():
            if (chosen := self._next()) is None:
                continue
            waiting, task = chosen
            try:
                refusal = self._sender.send(task.action.subject)
            except Exception as error:  # The event is stored, and nothing else will send it.
                refusal = sender.Refusal(f"sending failed ({type(error).__name__})")
            with self._changed:
                if refusal:
                    self._refused(waiting, task, refusal)
                else:
                    self._delivered(waiting, task)

    def _delivered(self, waiting: _Queue, task: Task) -> None:
        if len(self._failing) >= _RUNS_OF_AN_OUTAGE:
            logger.info("webhook %s: it takes events again", self._hook.name)
            self._outage, self._paused_until = _backoff(), 0
        if waiting.failing_since is not None:
            self._last_problem = ""
        self._failing.clear()
        self._end(waiting, task, Outcome(outbox.DELIVERED))

    def _refused(self, waiting: _Queue, task: Task, refusal: sender.Refusal) -> None:
        now, name = time.monotonic(), self._hook.name
        if refusal.problem != self._last_problem:
            logger.warning("webhook %s: %s; retrying", name, refusal.problem)
        self._last_problem = refusal.problem
        if len(self._failing) < _RUNS_OF_AN_OUTAGE:
            self._failing.add(waiting.key)
        elif now >= self._paused_until:
            self._paused_until = now + self._outage.next_delay()
        self._paused_until = max(self._paused_until, now + refusal.retry_after)
        if waiting.failing_since is None:
            waiting.failing_since = now
        if (now - waiting.failing_since) * times.SECOND < self._hook.give_up_after:
            self._send_in(task.backoff.next_delay(), waiting)
        else:
            logger.error("webhook %s: an event went to dead-letters: %s", name, refusal.problem)
            self._end(waiting, task, Outcome(outbox.GIVEN_UP, refusal.problem))

    def _end(self, waiting: _Queue, task: Task, outcome: Outcome) -> None:
        if waiting.tasks.get(task.name) is task:  # It may have been withdrawn on its way.
            del waiting.tasks[task.name], self._places[task.partition, task.name]
            self._results.put((task, outcome))
        waiting.failing_since = None
        self._send_in(0, waiting)


def _backoff() -> Backoff:
    return Backoff(0.5, 30, calm=3600)
