"""Faults of the API server and of the way to it. Each returns whether it took effect."""

import contextlib
import json
import signal
import time

from tests import waiting
from tests.chaos import proxy, stories, world
from tests.chaos.client import Client
from tests.chaos.ledger import JOBS, POD_RUNS, PODS, WORKFLOW_RUNS, Outage, Silence
from tests.servers import ApiServer

_WATCHED = (PODS, JOBS, WORKFLOW_RUNS)
# podwire sets a failing kind aside within 10 s. The runs of those seconds then get 10 s of ticks.
_SET_ASIDE_SECONDS = 10
_WORKFLOW_RUNS = f"{world.CRDS}/workflowruns.cyclone.dev"


def restart(trial, chance):
    trial.stage.server.restart()
    return True


def restore(trial, chance):
    """The load goes on at once, so resourceVersions soon pass those of the lost future."""
    stage, began = trial.stage, time.time()
    stage.server.back_up()
    saved = time.time()
    time.sleep(chance.uniform(1, 4))
    with trial.load.paused():
        stage.server.restore()
        restored = time.time()
        trial.load.abandon(trial.ledger.rewind(began, saved, restored))
    return True


def refuse(trial, chance, code):
    with _refusing(trial, lambda *request: code), _counting(trial, code) as took_effect:
        trial.stage.proxy.cut()
        time.sleep(chance.uniform(2, 8))
    return took_effect()


def break_kind(trial, chance):
    """One kind of owner answers 500, until the watcher has ticked for a while without it."""
    resource, way = chance.choice([JOBS, WORKFLOW_RUNS, WORKFLOW_RUNS]), trial.stage.proxy
    if not _await_stream(trial, resource):
        return False
    start, way.broken_kind = time.time(), resource
    due_by = start + _SET_ASIDE_SECONDS
    with _counting(trial, 500) as took_effect, contextlib.suppress(AssertionError):
        way.cut(resource)
        waiting.until(lambda: trial.roles.has_ticked_since(due_by), 90)
        # From the first tick, since a slow machine delays that.
        settled_at = time.time() + _SET_ASIDE_SECONDS
        waiting.until(lambda: trial.roles.has_ticked_since(settled_at), 60)
    trial.ledger.outages.append(Outage(resource, start, due_by, time.time()))
    way.broken_kind = ""
    return took_effect()


def make_noise(trial, chance):
    run = trial.load.tell(stories.noisy, chance)
    with contextlib.suppress(AssertionError):
        waiting.until(lambda: run.phase or run.rewound, 180)
    return bool(run.phase)


def lose_answers(trial, chance):
    """Writes are carried out, and then answered with 504."""
    trial.stage.proxy.loses_answers = True
    with _counting(trial, 504) as took_effect:
        time.sleep(chance.uniform(4, 8))
    trial.stage.proxy.loses_answers = False
    return took_effect()


def expire_in_stream(trial, chance):
    """Events are withheld for some seconds, so the gap hides something."""
    resource, due = chance.choice([PODS, *_WATCHED]), time.monotonic() + chance.uniform(2, 6)
    expired = json.dumps({"type": "ERROR", "object": proxy.status(410)}).encode() + b"\n"

    def spoil(stream, line, until):
        if time.monotonic() > until and not stream.is_abandoned():
            trial.ledger.note_loss(resource)
            stream.send(expired)
            told.append(True)
            stream.cut()

    told = []
    # The watcher soon gives up a silent stream, so the silence moves to the next one.
    while not told and (left := due - time.monotonic()) > -20:
        _spoil(trial, resource, spoil, max(left, 0))
    return bool(told)


def expire_on_resume(trial, chance):
    resource, until = chance.choice([PODS, *_WATCHED]), time.monotonic() + chance.uniform(2, 5)
    told = []

    def answer(method, asked, is_watch):
        if asked != resource or not is_watch or told:
            return None
        if time.monotonic() < until:
            return 503
        told.append(True)
        return 410

    with _refusing(trial, answer), contextlib.suppress(AssertionError):
        trial.stage.proxy.cut(resource)
        waiting.until(lambda: told, 45)
    return bool(told)


def write_half_a_line(trial, chance, ending):
    """With no `ending` the connection breaks there. With one, the stream goes on."""
    resource = chance.choice([PODS, *_WATCHED])

    def spoil(stream, line, until):
        stream.send(line[: chance.randrange(2, len(line) - 2)] + ending)
        stream.spoil = None
        if ending:
            trial.ledger.note_loss(resource)
        else:
            stream.cut()

    return _spoil(trial, resource, spoil, 0)


def stall(trial, chance, resources):
    """One watch lags behind the others, and then catches up."""

    def spoil(stream, line, until):
        time.sleep(max(until - time.monotonic(), 0))
        stream.spoil = None
        stream.send(line)

    return _spoil(trial, chance.choice(resources), spoil, chance.uniform(8, 15))


def silence(trial, chance, resource):
    """The connection stays open and says nothing, until the watcher gives it up."""
    if not (stream := _await_stream(trial, resource)):
        return False
    began = time.monotonic()
    stream.spoil = lambda *_: waiting.until(stream.is_abandoned, 200)
    with _withholding(trial, stream):
        waiting.until(stream.is_abandoned, 180, lambda: "the watcher still listens to a dead watch")
    return time.monotonic() - began > 1  # Or it was being closed anyway.


def expire_token(trial, chance):
    with _counting(trial, 401) as took_effect:
        trial.site.expire_token(for_seconds=chance.uniform(2, 6))
    return took_effect()


def withdraw_rights(trial, chance):
    with _counting(trial, 403) as took_effect:
        trial.stage.grant_rights(False)
        time.sleep(0.5)
        trial.stage.proxy.cut()
        time.sleep(chance.uniform(5, 12))
        trial.stage.grant_rights(True)
    return took_effect()


def withdraw_kind(trial, chance):
    """WorkflowRuns get the 404 of a missing CRD, though they are all still there."""
    client = trial.stage.client
    [version] = client.request("GET", _WORKFLOW_RUNS)["spec"]["versions"]
    for served, seconds in ((False, chance.uniform(10, 15)), (True, 0)):
        patch = {"spec": {"versions": [version | {"served": served}]}}
        client.request("PATCH", _WORKFLOW_RUNS, patch)
        time.sleep(seconds)
    return True


def wrong_cluster(trial, chance, role):
    """The role is pointed at a cluster whose pods have the same names and no owners."""
    with ApiServer(native=True) as other, contextlib.ExitStack() as stack:
        world.prepare(other)
        client, replica = Client(other), trial.roles.of(role)[0]
        for one in trial.roles.of(role):
            stack.enter_context(one.stopped())
        time.sleep(5)
        for resource in (PODS, POD_RUNS):
            for item in trial.stage.client.items(resource):
                del item["metadata"]["resourceVersion"], item["metadata"]["uid"]
                client.create(resource, item)
        before, refusals = client.items(PODS), replica.exits[2]
        replica.arguments, arguments = (
            [*replica.arguments[:-1], other.kubeconfig],
            replica.arguments,
        )
        replica.wanted = True
        with contextlib.suppress(AssertionError):
            waiting.until(lambda: replica.exits[2] > refusals, 60)
        with replica.stopped(signal.SIGKILL):
            replica.arguments = arguments
        if client.items(PODS) != before:
            trial.findings.add("wrong deletion", f"{role} changed the pods of another cluster")
        return replica.exits[2] > refusals


def _await_stream(trial, resource):
    with contextlib.suppress(AssertionError):
        found = waiting.until(lambda: trial.stage.proxy.streams(resource), 45)
        return max(found, key=lambda stream: stream.opened_at)


def _spoil(trial, resource, spoil, seconds):
    if not (stream := _await_stream(trial, resource)):
        return False
    until = time.monotonic() + seconds
    stream.spoil = lambda stream, line: spoil(stream, line, until)
    with _withholding(trial, stream), contextlib.suppress(AssertionError):
        waiting.until(
            lambda: stream.ended.is_set() or stream.is_abandoned() or not stream.spoil, seconds + 20
        )
    if stream.spoil:
        stream.cut()
    return stream.spoiled.is_set()


@contextlib.contextmanager
def _withholding(trial, stream):
    start, stream.first_spoiled_version = time.time(), ""
    yield
    if version := stream.first_spoiled_version:  # The stream may have been in a backlog.
        start = min(start, trial.ledger.time_of(version))
    # A change that was on its way when the silence began is withheld too.
    trial.ledger.silences.append(Silence(stream.resource, start - 1, time.time()))


@contextlib.contextmanager
def _refusing(trial, answer):
    trial.stage.proxy.refuse = answer
    try:
        yield
    finally:
        trial.stage.proxy.refuse = None


@contextlib.contextmanager
def _counting(trial, code):
    answers = trial.stage.proxy.answers
    before = answers[code]
    yield lambda: answers[code] > before
