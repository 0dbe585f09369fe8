"""`podwire replay`: the derived records, or how they differ from another account."""

import sys
from collections.abc import Iterator

import msgspec
import orjson

from podwire import queries, times
from podwire.cli import tables, terminal
from podwire.cli.source import Source
from podwire.replay import diff, pipeline
from podwire.replay.pipeline import Derived
from podwire.schemas import codec, status, topics
from podwire.settings.model import Settings


def print_derived(source: Source, since: int | None, output: str) -> None:
    source.shows_progress = not (output == "json" and sys.stdout.isatty())
    runs: dict[str, status.WorkflowStatus] = {}
    attempts: dict[str, status.StageStatus] = {}
    found = False
    try:
        for key, record in _derive(source, source.invocation.settings, since):
            found = True
            if output == "json":
                terminal.write(codec.to_json(key, record), flush=source.path == "-")
            elif isinstance(record, status.WorkflowStatus):
                runs[key] = record
            elif isinstance(record, status.StageStatus) and source.name:
                attempts[record.pod_uid] = record
    finally:  # A damaged file still shows what came before the damage.
        terminal.write(b"")
        if runs:
            tables.print_runs(runs, output)
        if attempts:
            terminal.write("\n" + tables.stages(attempts.values(), wide=output == "wide"))
    if not found:
        if source.name and since is None and source.until is None:
            raise source.not_found()
        terminal.note(str(source.not_found("runs")))


def print_differences(source: Source, against: str | None, since: int | None, output: str) -> int:
    source.keep_for_a_second_reading()
    if against and diff.is_saved_output(against):
        baseline = _in_range(source, diff.saved_output(against), since)
    elif against or source.path:
        baseline = _derive(source, _baseline_settings(source, against), since)
    else:
        baseline = _in_range(source, _published(source), since)
    before = diff.last_verdicts(baseline)
    after = diff.last_verdicts(_derive(source, source.invocation.settings, since))
    if source.name and not before and not after:
        raise source.not_found()
    changes = list(diff.differences(before, after))
    if output == "json":
        terminal.write(b"".join(orjson.dumps(msgspec.to_builtins(c)) + b"\n" for c in changes))
    elif changes:
        rows = [
            (c.key, c.subject, _words(c.before), _words(c.after), c.rule_after or "-")
            for c in changes
        ]
        terminal.write(tables.render(["RUN", "OF", "BEFORE", "AFTER", "RULE"], rows, fit=False))
    terminal.note(
        f"{len(changes) or 'none'} of {len(before.keys() | after.keys())} verdicts would change"
    )
    return 1 if changes else 0


def _baseline_settings(source: Source, file: str | None) -> Settings:
    """Other rules, over the same cluster and the same choice of pods."""
    own, other = source.invocation.settings, source.invocation.settings_from(file)
    return msgspec.structs.replace(other, cluster=own.cluster, watcher=own.watcher)


def _derive(source: Source, settings: Settings, since: int | None) -> Iterator[Derived]:
    # State comes from the start of history, so `since` only chooses what is shown.
    for records in source.streams(settings):
        yield from _in_range(source, pipeline.derive(settings, records), since)


def _published(source: Source) -> Iterator[Derived]:
    for topic in (topics.STAGE_STATUS, topics.WORKFLOW_STATUS):
        with queries.Follower(source.bus, topic, source.wanted) as follower:
            yield from follower.to_end()


def _in_range(source: Source, records: Iterator[Derived], since: int | None) -> Iterator[Derived]:
    wanted, until = source.wanted, source.until
    for key, record in records:
        time = times.from_datetime(record.time) if since or until else 0
        in_range = (not since or time >= since) and (not until or time < until)
        if in_range and wanted.wants(key) and wanted.wants_record(record):
            yield key, record


def _words(verdict: diff.Verdict | None) -> str:
    if verdict is None:
        return "(none)"
    words = verdict.phase + (f" by {verdict.ended_by}" if verdict.ended_by else "")
    if verdict.code:
        retry = "retryable" if verdict.retryable else "permanent"
        words += f", {verdict.code} ({retry}, {verdict.blame})"
    return words + "".join(f", {name}={value}" for name, value in verdict.outputs.items())
