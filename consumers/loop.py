"""The one loop that runs every consumer: outputs, state and offsets commit together."""

import contextlib
import logging
import threading

from podwire import times
from podwire.bus import base
from podwire.consumers.actions import Handover, Runner
from podwire.consumers.registry import Consumer
from podwire.consumers.step import Step
from podwire.errors import BadInput
from podwire.kube.api import Api
from podwire.monitoring import health, metrics
from podwire.schemas import codec, log, status, topics
from podwire.settings.model import Settings

logger = logging.getLogger(__name__)

_POSITION = "pod-events"


def run(
    consumer: Consumer, settings: Settings, bus: base.Bus, api: Api | None, stop: threading.Event
) -> None:
    """With no `api`, it does nothing to the cluster."""
    group = consumer.group(settings)
    metrics.consumer_started(consumer.view.name, consumer.publishes)
    with health.role(consumer.view.name) as pulse, contextlib.ExitStack() as cleanup:
        with pulse.waiting(f"joining its group on {bus.description}"):
            runner = consumer.runner(settings, api, stop)
            _prepare_topics(consumer, group, bus)
            member = bus.join(group, topics.POD_EVENTS, stop)
            cleanup.callback(member.close)
        loop = _Loop(consumer, settings, bus, member, runner, stop)
        while not stop.is_set():
            with contextlib.suppress(base.Rebalanced):
                loop.turn()
            pulse.beat()


def _prepare_topics(consumer: Consumer, group: str, bus: base.Bus) -> None:
    partitions = bus.ensure(topics.POD_EVENTS)
    for topic in (*consumer.publishes, topics.DEAD_LETTERS):
        bus.ensure(topic)
    stored = bus.ensure(topics.state_of(group), partitions)
    if stored != partitions:
        raise BadInput(
            f"pod-events has {partitions} partitions and the state of {group} has {stored}, which "
            "would split runs between them: start afresh under another --prefix"
        )


class _Loop:
    def __init__(
        self,
        consumer: Consumer,
        settings: Settings,
        bus: base.Bus,
        member: base.Member,
        runner: Runner | None,
        stop: threading.Event,
    ) -> None:
        self._view, self._settings = consumer.view, settings
        self._bus, self._member, self._runner, self._stop = bus, member, runner, stop
        self._state_topic = topics.state_of(consumer.group(settings))
        self._served = f"{settings.cluster}/".encode() if consumer.actor else b""
        self._codec = codec.of(topics.POD_EVENTS)
        self._steps: dict[int, Step] = {}
        self._paused: dict[int, str] = {}
        self._batch = metrics.Batch(self._view.name)
        self._pulse = health.current()
        self._pulse.problems["paused"] = lambda: list(self._paused.values())

    def turn(self) -> None:
        assigned, messages = self._member.poll(0.5)
        if assigned is not None:
            self._restore(assigned)
        self._batch = metrics.Batch(self._view.name)
        outgoing: list[base.Outgoing] = []
        touched = set()
        for message in messages:
            if message.partition in self._steps and message.partition not in self._paused:
                outgoing += self._apply(message)
                touched.add(message.partition)
        for task, outcome in self._runner.take_results() if self._runner else ():
            if step := self._steps.get(task.partition):
                step.settle(task.name, task.action, outcome, times.now())
                self._batch.outcomes.append(outcome.result)
                touched.add(task.partition)
        if touched:
            self._commit(sorted(touched), outgoing)

    def _restore(self, assigned: list[int]) -> None:
        self._steps, self._paused = {}, {}
        self._hand_over([], everything=True)
        for partition in assigned:
            with self._pulse.waiting(f"restoring the state of partition {partition}"):
                stored = self._bus.load(self._state_topic, partition, self._stop)
                self._steps[partition] = Step(self._settings, [self._view], stored)
        self._hand_over(self._actions(assigned, changed_only=False), everything=True)
        if assigned:
            logger.info(
                "%s: reading partitions %s of %s", self._view.name, assigned, self._bus.description
            )

    def _apply(self, message: base.Message) -> list[base.Outgoing]:
        step = self._steps[message.partition]
        positions = step.state.positions
        # Offsets can expire or be reset. The state knows what it has already taken in.
        if message.offset < positions.get(_POSITION, 0):
            return []
        faults = []
        try:
            record = self._codec.decode(message.value)
            if message.key.startswith(self._served):
                faults = step.apply(message.key.decode(), record)
                if record.time < self._batch.oldest_change and type(record) is not log.Tick:
                    self._batch.oldest_change = record.time
        except (codec.Garbage, UnicodeDecodeError) as error:
            faults = [str(error)]
        except codec.UnknownSchema as error:
            logger.error("%s: paused partition %d: %s", self._view.name, message.partition, error)
            self._paused[message.partition] = f"partition {message.partition} is paused: {error}"
            self._member.pause(message.partition)
            positions.put(_POSITION, message.offset)
            return []
        positions.put(_POSITION, message.offset + 1)
        return [self._dead_letter(message, fault) for fault in faults]

    def _commit(self, partitions: list[int], outgoing: list[base.Outgoing]) -> None:
        actions = self._actions(partitions, changed_only=True)
        offsets = {}
        for partition in partitions:
            step = self._steps[partition]
            published = step.take_published()
            self._batch.published += published
            outgoing += [base.outgoing(key, record) for key, record in published]
            changes = step.state.take_changes()
            outgoing += [base.Outgoing(self._state_topic, *change, partition) for change in changes]
            offsets[partition] = step.state.positions[_POSITION]
        try:
            with self._pulse.waiting(f"committing to {self._bus.description}"):
                self._member.commit(outgoing, offsets)
        except base.Rebalanced:
            self._restore([])
            raise
        self._batch.committed()
        self._hand_over(actions, everything=False)

    def _actions(self, partitions: list[int], *, changed_only: bool) -> list[Handover]:
        found = []
        for partition in partitions if self._runner else ():
            step = self._steps[partition]
            for name, action in step.actions(changed_only=changed_only):
                cluster_uid = step.state.clock(action.watcher).cluster_uid if action else ""
                found.append(Handover(partition, name, action, cluster_uid))
        return found

    def _hand_over(self, actions: list[Handover], *, everything: bool) -> None:
        if self._runner:
            self._runner.pods = sum(len(step.state.attempts) for step in self._steps.values())
            self._runner.replace(actions, everything=everything)

    def _dead_letter(self, message: base.Message, reason: str) -> base.Outgoing:
        logger.error("%s: a record went to dead-letters: %s", self._view.name, reason)
        self._batch.dead_letters += 1
        letter = status.DeadLetter(
            time=times.to_datetime(times.now()),
            role=self._view.name,
            reason=reason[:2000],
            partition=message.partition,
            offset=message.offset,
            key=message.key[:10_000],
            value=message.value[: base.MAX_RECORD_BYTES],
        )
        return base.outgoing(message.key[:1000].decode(errors="replace"), letter)
