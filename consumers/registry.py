"""The consumers. A new one is a view, an actor if it writes to the cluster, and a line here."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from podwire.bus.base import Bus
from podwire.consumers.actions import ActionRunner, Actor, Runner
from podwire.consumers.admission.admitter import Admitter
from podwire.consumers.admission.view import AdmissionView
from podwire.consumers.cleanup.deleter import Deleter
from podwire.consumers.cleanup.planner import CleanupView
from podwire.consumers.completion import CompletionView
from podwire.consumers.failures import FailuresView
from podwire.consumers.launcher.launcher import Launcher
from podwire.consumers.launcher.view import LauncherView
from podwire.consumers.reconciling import Pool, Reconciler
from podwire.consumers.status import StatusView
from podwire.consumers.tracking.context import View
from podwire.consumers.webhook import outbox
from podwire.consumers.webhook.courier import Courier
from podwire.consumers.writeback.planner import WritebackView
from podwire.consumers.writeback.writer import StageWriter
from podwire.kube.api import Api
from podwire.schemas import topics
from podwire.settings.model import Settings

_MakesRunner = Callable[[Settings, Api, threading.Event], Runner]


def _in_turn(make: Callable[[Settings, Api], Actor]) -> _MakesRunner:
    return lambda settings, api, stop: ActionRunner(make(settings, api), api.cluster_uid(), stop)


def _by_run(make: Callable[[Settings, Api], Reconciler]) -> _MakesRunner:
    return lambda settings, api, stop: Pool(make(settings, api), api.cluster_uid(), stop)


class Consumer(NamedTuple):
    view: type[View]
    publishes: tuple[topics.Topic, ...]
    actor: _MakesRunner | None = None
    acts: Callable[[Settings], bool] = lambda settings: False
    optional: bool = False
    # For one whose actions go elsewhere than the cluster: what does them, and what awaits them.
    courier: Callable[[Settings, threading.Event], Runner] | None = None
    drain: Callable[[Bus, str, threading.Event], None] = lambda bus, group, stop: None

    def group(self, settings: Settings) -> str:
        """One that can act serves one cluster."""
        return f"{self.view.name}.{settings.cluster}" if self.actor else self.view.name

    def runner(self, settings: Settings, api: Api | None, stop: threading.Event) -> Runner | None:
        """With no `api`, nothing is done to the cluster."""
        if api and self.actor and self.acts(settings):
            return self.actor(settings, api, stop)
        return self.courier(settings, stop) if self.courier else None


CONSUMERS = {
    consumer.view.name: consumer
    for consumer in (
        Consumer(StatusView, (topics.STAGE_STATUS, topics.WORKFLOW_STATUS)),
        Consumer(CompletionView, (topics.COMPLETIONS,)),
        Consumer(FailuresView, (topics.FAILURES,)),
        Consumer(CleanupView, (topics.CLEANUPS,), _in_turn(Deleter), lambda s: s.cleanup.delete),
        Consumer(WritebackView, (), _in_turn(StageWriter), lambda s: True, optional=True),
        Consumer(LauncherView, (), _by_run(Launcher), lambda s: True, optional=True),
        Consumer(AdmissionView, (), _by_run(Admitter), lambda s: True, optional=True),
        Consumer(outbox.WebhookView, (), optional=True, courier=Courier, drain=outbox.drain),
    )
}
STANDARD = [consumer for consumer in CONSUMERS.values() if not consumer.optional]
