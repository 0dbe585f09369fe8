"""The API's operations, as one table from which both the routes and OpenAPI are made."""

import secrets
import threading
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from starlette.concurrency import run_in_threadpool

from podwire import times
from podwire.web import search, shapes
from podwire.web.explanations import Explanations
from podwire.web.feeds import Feed


class Operation(NamedTuple):
    name: str
    summary: str
    query: type[shapes.Query]
    answer: type
    handle: Callable[[Any], Awaitable[object]]

    @property
    def path(self) -> str:
        return f"/api/v1/{self.name}"


def operations(feed: Feed, stop: threading.Event) -> list[Operation]:
    index = feed.index
    process = secrets.token_hex(4)  # So that no revision comes again after a restart.

    def locked(question: Callable[[Any], object]) -> Callable[[Any], Awaitable[object]]:
        def ask(query: object) -> object:
            with index.lock:
                return question(query)

        return lambda query: run_in_threadpool(ask, query)

    def overview(query: shapes.Query) -> shapes.Overview:
        return shapes.Overview(
            source=feed.description,
            live=feed.is_live,
            loading=list(feed.loading),
            problems=sorted(set(feed.problems.copy().values())),
            revision=f"{process}-{index.revision}",
            now=times.to_datetime(feed.now()),
            latest=times.to_datetime(index.clock) if index.clock else None,
            runs=len(index.listed),
            engines=sorted(+index.engines),
            namespaces=sorted(+index.namespaces),
        )

    return [
        Operation(
            "overview",
            "What is being shown, and how current it is",
            shapes.Query,
            shapes.Overview,
            locked(overview),
        ),
        Operation(
            "runs",
            "Runs that went on at some time between since and until, the latest to start first",
            shapes.RunsQuery,
            shapes.Runs,
            locked(lambda query: search.runs(index, query, feed.now())),
        ),
        Operation(
            "run",
            "One run's status",
            shapes.RunQuery,
            shapes.RunDetail,
            locked(lambda query: search.run_detail(index, query)),
        ),
        Operation(
            "attempts",
            "A run's pods and their phases, by stage, index and attempt",
            shapes.AttemptsQuery,
            shapes.Attempts,
            locked(lambda query: search.attempts(index, query)),
        ),
        Operation(
            "explanation",
            "Why a run stands as it does, from a replay of its log",
            shapes.ExplanationQuery,
            shapes.Explained,
            Explanations(feed, stop).answer,
        ),
        Operation(
            "failures",
            "Pods that are Failed, Stuck or Unknown, by cause and by node, the latest first",
            shapes.FailuresQuery,
            shapes.Failures,
            locked(lambda query: search.failures(index, query, feed.now())),
        ),
    ]
