"""Which resources a watcher follows, and their informers, each on its own thread."""

import hashlib
import logging
import queue
import threading
import time
from collections.abc import Iterable

from podwire.engines.claims import Claims, NamedOwner
from podwire.kube import objects, resources
from podwire.kube.api import Api
from podwire.settings.model import Settings
from podwire.watcher import discovery, workloads
from podwire.watcher.informer import Informer
from podwire.watcher.news import ListStarted, News, Watch

logger = logging.getLogger(__name__)

# A full queue blocks the informers, which is how a slow bus pushes back.
_QUEUE_SIZE = 8
_GATE_SECONDS = 30
_BEHIND_SECONDS = 30
_GATHER_SECONDS = 0.003  # For the other informers that woke on the same beat.


def watcher_id(settings: Settings) -> str:
    """Watchers of different namespaces must not share a checkpoint, or fence each other."""
    namespaces = sorted(set(settings.watcher.namespaces))
    name = f"ns-{namespaces[0]}" if namespaces else "all"
    if len(namespaces) > 1:
        name += "-" + hashlib.blake2b(",".join(namespaces).encode(), digest_size=4).hexdigest()
    return f"{settings.cluster}/{settings.watcher.name or name}"


def plan(settings: Settings) -> list[Watch]:
    """One pod watch serves every engine, since a selector cannot say "or"."""
    watcher = settings.watcher
    namespaces = sorted(set(watcher.namespaces)) or [""]
    for_owners = sorted({*namespaces, *watcher.owner_namespaces}) if watcher.namespaces else [""]
    selector = {"labelSelector": watcher.selector.text} if watcher.selector.text else {}
    warnings = {"fieldSelector": "type=Warning,involvedObject.kind=Pod"}
    return [
        Watch(resources.NODES, objects.Resource, metadata_only=True),
        *(
            Watch(resources.Resource(kind.api_version, kind.plural), objects.Owner, ns, owner=kind)
            for kind in workloads.watched_kinds(Claims(settings.engines))
            for ns in for_owners
        ),
        *(Watch(resources.EVENTS, objects.Event, ns, warnings) for ns in namespaces),
        *(Watch(resources.PODS, objects.Pod, ns, selector) for ns in namespaces),
    ]


def check_access(api: Api, watches: Iterable[Watch]) -> None:
    """Raise unless pods may be listed and watched: without them there is nothing to do."""
    for watch in watches:
        if watch.kind is objects.Pod:
            path = watch.resource.path(watch.namespace)
            api.request("GET", path, query={**watch.query, "limit": "1"})
            api.watch(path, {"watch": "true", "fieldSelector": "metadata.name=-"}).close()


class Watches:
    def __init__(
        self, api: Api, starts: Iterable[tuple[Watch, str | ListStarted]], stop: threading.Event
    ) -> None:
        self._queue: queue.Queue[tuple[Watch, News] | Exception] = queue.Queue(_QUEUE_SIZE)
        self._informers = [Informer(api, watch, start, stop) for watch, start in starts]
        self._reported: set[str] = set()
        self._started_at = time.monotonic()
        for informer in self._informers:
            threading.Thread(target=self._pump, args=[api, informer], daemon=True).start()
        looking = [api, self._informers, stop]
        threading.Thread(target=discovery.keep_looking, args=looking, daemon=True).start()

    @property
    def in_step(self) -> bool:
        """Every watch is healthy, and all that it has received can be taken."""
        # Nodes only add detail to a failure, so trouble with them holds up no timer.
        return all(_is_settled(one) for one in self._informers if not one.watch.metadata_only)

    def ages(self) -> dict[str, float]:
        """For each resource, how long ago the slowest of its watches was last in step."""
        ages: dict[str, float] = {}
        for informer in self._informers:
            if not informer.unavailable:
                resource = str(informer.watch.resource)
                ages[resource] = max(ages.get(resource, 0), self._age(informer))
        return ages

    def problems(self) -> list[str]:
        found = []
        for informer in self._informers:
            name = informer.watch.name
            if informer.unavailable:
                continue
            if informer.problem:
                found.append(f"watching {name}: {informer.problem}")
            elif informer.in_step_at is None:
                found.append(f"catching up with {name}")
            elif (age := self._age(informer)) > _BEHIND_SECONDS:
                found.append(f"the watch of {name} has been behind for {age:.0f}s")
        return found

    def take(self, timeout: float) -> list[tuple[Watch, News]]:
        """All that has arrived. Pods come last, as the rest explains what happens to them."""
        try:
            items = [self._queue.get(timeout=timeout)]
        except queue.Empty:
            return []
        time.sleep(_GATHER_SECONDS)
        items += [self._queue.get() for _ in range(self._queue.qsize())]
        taken = []
        for item in items:
            if isinstance(item, Exception):
                raise item
            taken.append(item)
        return sorted(taken, key=lambda item: item[0].kind is objects.Pod)

    def covers(self, owner: NamedOwner) -> bool:
        """Whether changes of this owner will be seen."""
        resource = resources.Resource(owner.kind.api_version, owner.kind.plural)
        for informer in self._informers:
            watch = informer.watch
            if watch.resource == resource and watch.namespace in ("", owner.namespace):
                if informer.unavailable:
                    informer.recheck()
                return not informer.unavailable
        if self._first_report(f"namespace {owner.namespace}"):
            logger.warning(
                "pods name owners in the namespace %r, which is not watched, so their runs "
                "end only by going quiet; add it to watcher.owner_namespaces",
                owner.namespace,
            )
        return False

    def report_left_out(self) -> None:
        for status, why in ((404, "the cluster has no"), (403, "RBAC forbids watching")):
            names = [
                informer.watch.name if status == 403 else str(informer.watch.resource)
                for informer in self._informers
                if (error := informer.unavailable) and error.status == status
            ]
            if new := [name for name in names if self._first_report(name)]:
                level = logging.WARNING if status == 403 else logging.INFO
                logger.log(level, "%s %s; going on without", why, ", ".join(new))

    def _age(self, informer: Informer) -> float:
        return time.monotonic() - (informer.in_step_at or self._started_at)

    def _first_report(self, subject: str) -> bool:
        is_new = subject not in self._reported and len(self._reported) < 10_000
        if is_new:
            self._reported.add(subject)
        return is_new

    def _pump(self, api: Api, informer: Informer) -> None:
        if informer.watch.kind is objects.Pod:
            self._wait_for_the_rest()
        try:
            if informer.watch.owner is workloads.KIND:
                discovery.point_at_served_versions(api, [informer])
            for news in informer.news():
                self._queue.put((informer.watch, news))
        except Exception as error:  # A dead watch must not leave a live process.
            self._queue.put(error)

    def _wait_for_the_rest(self) -> None:
        rest = [other for other in self._informers if other.watch.kind is not objects.Pod]
        deadline = time.monotonic() + _GATE_SECONDS
        while not all(map(_is_settled, rest)) and time.monotonic() < deadline:
            time.sleep(0.05)


def _is_settled(informer: Informer) -> bool:
    return informer.in_step or informer.unavailable is not None
