"""`podwire explain`: finds the run or the pod, and lays out its explanation."""

from collections.abc import Callable, Iterator

import msgspec
import orjson

from podwire import times
from podwire.cli import tables, terminal
from podwire.cli.source import Source
from podwire.cli.terminal import safe
from podwire.replay.explanation import Explainer, Explanation, Moment, open_failures
from podwire.replay.history import History
from podwire.schemas import status

_MAX_MOMENTS = 200
_MAX_FAILURES = 5
_MARKS = {"seen": " ", "verdict": "→", "run": "●", "cleanup": "→"}


def print_explanations(source: Source, output: str) -> None:
    source.dump_is_current = True
    found: list[Explanation] = []
    try:
        _explain(source, source.wanted.wants, found)
        if not found and source.name and not source.path:
            keys = History(source.bus).keys_of_pod(source.name)
            _explain(source, keys.__contains__, found)
    finally:  # A damaged file still shows what came before the damage.
        for number, explanation in enumerate(found):
            if output == "json":
                plain = msgspec.to_builtins(explanation)
                plain["stages"] = list(plain["stages"].values())
                terminal.write(orjson.dumps(plain) + b"\n")
            else:
                terminal.write("\n" * bool(number) + "\n".join(_lines(explanation)))
    if not found:
        raise source.not_found("run or pod")


def _explain(source: Source, read: Callable[[str], bool], found: list[Explanation]) -> None:
    settings = source.invocation.settings
    for records in source.streams(settings, read):
        explainer = Explainer(settings, source.wanted.wants, source.name or "")
        try:
            for key, record in records:
                explainer.take(key, record)
        finally:
            found += explainer.finish()


def _lines(found: Explanation) -> Iterator[str]:
    run = found.run
    for stage in found.stages.values() if found.pod else ():
        yield f"Pod {safe(stage.pod)}: {tables.coloured(stage.phase, stage.phase)}"
    if run:
        yield f"Run {safe(found.key)}: {tables.coloured(run.phase, run.phase)}"
    else:
        yield f"Run {safe(found.key)}"
    if found.why:
        yield f"Why: {safe(found.why)}"
    yield from _section("Timeline (UTC)", _timeline(found.timeline))
    failures = open_failures(found)
    for stage in failures[:_MAX_FAILURES]:
        assert stage.failure
        yield from _section(f"{stage.phase}: {safe(stage.pod)}", _details(stage.failure))
    if len(failures) > _MAX_FAILURES:
        yield f"\n… and {len(failures) - _MAX_FAILURES} more failures, which -o json lists"
    yield from _section("Waiting for", found.waiting_for)
    yield from _section("What to do", found.next_steps)


def _section(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield f"\n{title}"
        yield from (f"  {safe(line)}" for line in lines)


def _timeline(moments: list[Moment]) -> list[str]:
    half = _MAX_MOMENTS // 2
    shown = moments if len(moments) <= _MAX_MOMENTS else moments[:half] + moments[-half:]
    width = min(max((len(moment.subject) for moment in shown), default=0), 40)
    lines, day = [], None
    for moment in shown:
        if moment.time.date() != day:
            day = moment.time.date()
            lines.append(day.isoformat())
        mark, subject = _MARKS[moment.kind], moment.subject.ljust(width)
        lines.append(f"{moment.time:%H:%M:%S}  {subject}  {mark} {moment.text}")
    if len(shown) < len(moments):
        lines.insert(-half, f"… {len(moments) - len(shown)} more, which -o json lists")
    return lines


def _details(failure: status.Failure) -> list[str]:
    spans = {
        "queued": failure.queued_seconds,
        "starting": failure.starting_seconds,
        "running": failure.running_seconds,
    }
    facts = {
        "verdict": f"{tables.verdict(failure)}, by the rule {failure.rule}",
        "caution": "its work may still be running, or start" if failure.may_still_run else "",
        "node": ", ".join(filter(None, (failure.node, failure.zone, failure.capacity))),
        "image": failure.image,
        "limits": ", ".join(f"{name} {amount}" for name, amount in failure.limits.items()),
        "time": ", ".join(
            f"{name} {times.format_duration(round(seconds * 1000))}"
            for name, seconds in spans.items()
            if seconds is not None
        ),
    }
    lines = [f"{name:<8} {value}" for name, value in facts.items() if value]
    return lines + [f"{'logs':<8} {link.name}: {link.url}" for link in failure.log_links]
