"""The watcher's main loop: take what has arrived, translate it, commit it."""

import contextlib
import hashlib
import logging
import threading
import time

import msgspec

from podwire import times
from podwire.bus.base import Bus
from podwire.kube.api import Api
from podwire.monitoring import health, metrics
from podwire.schemas import log
from podwire.settings import values
from podwire.settings.model import Settings
from podwire.watcher import intake, watches
from podwire.watcher.live_reads import LiveReads
from podwire.watcher.publisher import Publisher
from podwire.watcher.translator import Translator

logger = logging.getLogger(__name__)


def run(settings: Settings, api: Api, bus: Bus, stop: threading.Event) -> None:
    name, scope, plan = watches.watcher_id(settings), _scope(settings), watches.plan(settings)
    metrics.watcher_started(str(watch.resource) for watch in plan)
    with health.role("watcher") as pulse, contextlib.ExitStack() as cleanup:
        with pulse.waiting(f"connecting to {api.server}"):
            cluster_uid = api.cluster_uid()
            watches.check_access(api, plan)  # Before a working watcher of this name is fenced.
        with pulse.waiting(f"restoring its state from {bus.description}"):
            publisher = cleanup.enter_context(contextlib.closing(Publisher(bus, name, stop)))
        known = publisher.known
        translator = Translator(
            settings, known, name, "bare-pods-are-runs" if settings.watcher.all_pods else "ignored"
        )
        translator.now = max([times.now(), *(saved.time for saved in known.checkpoints.values())])
        starts = [intake.start_of(watch, known, scope, cluster_uid) for watch in plan]
        followed = watches.Watches(api, zip(plan, starts, strict=True), stop)
        pulse.problems["watches"], pulse.watch_ages = followed.problems, followed.ages
        reads = cleanup.enter_context(contextlib.closing(LiveReads(api, translator, followed)))
        news = intake.Intake(translator, reads, scope, cluster_uid)
        if settings.watcher.namespaces:
            publisher.publish(news.abandon_pods_outside(settings.watcher.namespaces))
        ticker = _Ticker(settings.watcher.tick / 1000)
        while not stop.is_set():
            # Read before taking, so that a tick never overtakes news that it should follow.
            in_step = followed.in_step
            tick_is_due = ticker.is_due(in_step)
            taken = followed.take(0 if tick_is_due else ticker.patience())
            translator.now = max(translator.now, times.now())
            records = news.apply(taken, in_step=in_step and followed.in_step)
            if tick_is_due:
                records.append((name, log.Tick(translator.now, name, cluster_uid)))
                followed.report_left_out()
                if ticker.count == 1:
                    logger.info("watching %s as %s, onto %s", api.server, name, bus.description)
            publisher.publish(records)
            pulse.beat()


class _Ticker:
    def __init__(self, interval: float) -> None:
        self.count = 0
        self._interval = interval
        self._due = self._asked_at = time.monotonic()

    def is_due(self, in_step: bool) -> bool:
        now = time.monotonic()
        # After a stall the informers have not yet noticed that they are behind.
        if now - self._asked_at > 5:
            self._due = now + 1
        self._asked_at = now
        if now < self._due or not in_step:
            return False
        self._due = now + self._interval
        self.count += 1
        return True

    def patience(self) -> float:
        return min(max(self._due - time.monotonic(), 0.05), 0.5)


def _scope(settings: Settings) -> str:
    """Changes when pods that were passed over may now be wanted, which takes a new list."""
    watcher = settings.watcher
    claiming = [(p.name, p.selector, p.run) for p in settings.engines]
    text = msgspec.json.encode(
        (watcher.selector, watcher.all_pods, claiming), enc_hook=values.to_text
    )
    return hashlib.blake2b(text, digest_size=6).hexdigest()
