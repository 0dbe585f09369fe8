"""Records as tables and lines, for people."""

import os
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence

import click

from podwire import times
from podwire.cli import terminal
from podwire.cli.terminal import safe
from podwire.replay import wording
from podwire.schemas import codec, log, status

_COLOURS = {
    "Succeeded": "green",
    "Failed": "red",
    "Stuck": "yellow",
    "Unknown": "yellow",
    "Running": "cyan",
    "Cancelled": "magenta",
}
_NARROWEST = 20
_LEAST_NEEDED = ("ENGINE", "INDEX", "TOOK", "ENDED BY")


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def coloured(text: str, phase: str) -> str:
    return click.style(text, fg=_COLOURS[phase]) if phase in _COLOURS and wants_colour() else text


def render(header: Sequence[str], rows: Iterable[Sequence[object]], *, fit: bool = True) -> str:
    """As kubectl lays tables out. On a terminal, the last column is cut to fit."""
    cells = [list(header), *([safe(str(cell)) for cell in row] for row in rows)]
    if fit and sys.stdout.isatty():
        _drop_columns(cells)
    widths = _widths(cells)
    widths[-1] = 0
    room = shutil.get_terminal_size().columns - sum(widths) - 2 * (len(widths) - 1)
    lines = []
    for row in cells:
        if fit and sys.stdout.isatty() and len(row[-1]) > max(room, _NARROWEST):
            row[-1] = row[-1][: max(room, _NARROWEST) - 1] + "…"
        padded = (
            coloured(cell.ljust(width), cell) for cell, width in zip(row, widths, strict=True)
        )
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def _widths(cells: list[list[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*cells, strict=True)]


def _drop_columns(cells: list[list[str]]) -> None:
    """On a narrow terminal, so that the last column keeps some room and no row wraps."""
    for title in _LEAST_NEEDED:
        *widths, last = _widths(cells)
        needed = sum(widths) + 2 * len(widths) + min(last, _NARROWEST)
        if title in cells[0] and needed > shutil.get_terminal_size().columns:
            position = cells[0].index(title)
            for row in cells:
                del row[position]


def runs(records: Mapping[str, status.WorkflowStatus], *, wide: bool = False) -> str:
    header = ["NAMESPACE", "ENGINE", "RUN", "PHASE", "ENDED BY", "PODS", "TOOK", "REASON"]
    listed = sorted(records.values(), key=lambda run: (run.cluster, run.namespace, run.run))
    with_cluster = wide or len({run.cluster for run in listed}) > 1
    rows = []
    for run in listed:
        took = times.from_datetime(run.time) - times.from_datetime(run.started_at)
        row = [run.namespace, run.engine, run.run, run.phase, run.ended_by or "-", _pods(run)]
        row += [times.format_duration(took) if run.ended_by else "-", _run_reason(run)]
        more = [run.epoch, times.format_second(run.time), run.message] if wide else []
        rows.append([*[run.cluster] * with_cluster, *row, *more])
    extra = ["EPOCH", "UPDATED", "MESSAGE"] if wide else []
    return render([*["CLUSTER"] * with_cluster, *header, *extra], rows, fit=not wide)


def stages(records: Iterable[status.StageStatus], *, wide: bool = False) -> str:
    rows = [
        [
            *(stage.stage, "-" if stage.index is None else stage.index, stage.attempt),
            *(stage.pod, stage.phase, _stage_detail(stage)),
        ]
        for stage in records
    ]
    return render(["STAGE", "INDEX", "ATTEMPT", "POD", "PHASE", "DETAIL"], rows, fit=not wide)


def line(key: str, record: object) -> str:
    """Any record of any topic."""
    phase = getattr(record, "phase", "")
    match record:
        case status.WorkflowStatus():
            ground = f" by {record.ended_by}" if record.ended_by else ""
            epoch = f"  epoch {record.epoch}" if record.epoch > 1 else ""
            text = f"{phase}{ground}{epoch}  {_pods(record)}  {_run_reason(record)}"
        case status.StageStatus():
            text = f"{record.pod}  {phase}  {_stage_detail(record)}"
        case status.StageFailure():
            verdict = wording.of_failure(record.failure)
            text = f"{record.pod}  {phase}  {verdict}  {record.failure.hint}"
        case status.Completion():
            result = "succeeded" if record.succeeded else "failed"
            text = f"{record.pod}  {record.coordinator} {result}"
            if record.still_running:
                text += f"; still running: {', '.join(record.still_running)}"
        case status.Cleanup():
            text = f"{record.pod}  {record.reason}  {record.outcome}  {record.message}"
        case status.DeadLetter():
            text = f"{record.role}  {record.partition}@{record.offset}  {record.reason}"
        case log.PodChange():
            text = f"{record.pod.name}  {record.change}  {wording.of_pod(record)}"
        case log.OwnerChange():
            text = f"{record.owner.id}  {wording.of_owner(record)}"
        case log.PodWarning():
            text = wording.of_warning(record)
        case log.Gap():
            text = wording.of_gap(record)
        case _:
            text = "tick"
    time = getattr(record, "time", 0)
    moment = times.to_datetime(time) if isinstance(time, int) else time
    return f"{times.format_second(moment)}  {safe(key)}  {coloured(safe(text).rstrip(), phase)}"


def _pods(run: status.WorkflowStatus) -> str:
    words = {"Succeeded": "ok"}
    counts = (f"{n} {words.get(phase, phase.lower())}" for phase, n in run.counts.items() if n)
    return ", ".join(counts) or "-"


def _run_reason(run: status.WorkflowStatus) -> str:
    if run.failure:
        reason = wording.of_failure(run.failure)
    elif run.queue and run.queue.waiting_since:
        queue, since = run.queue, times.format_second(run.queue.waiting_since)
        before = round(queue.queued_seconds - (run.time - run.queue.waiting_since).total_seconds())
        earlier = f" (and for {times.format_duration(before * times.SECOND)} earlier)" * (
            before > 0
        )
        wait = f"{run.reason}: in {queue.name} since {since}{earlier}"
        reason = wording.cause(wait, queue.message or wording.telling(queue.reason))
    elif run.reason == "Queued":
        reason = wording.cause(run.reason, run.message)
    else:
        reason = "" if run.phase == "Succeeded" else wording.telling(run.reason) or run.message
    return f"{reason} [degraded]".lstrip() if run.degraded else reason


def _stage_detail(stage: status.StageStatus) -> str:
    if stage.failure:
        return f"{wording.of_failure(stage.failure)}: {stage.message or stage.reason}"
    outputs = " ".join(f"{name}={value}" for name, value in stage.outputs.items())
    return outputs or wording.cause(stage.reason, stage.message)


def print_record(key: str, record: object, output: str) -> None:
    terminal.write(codec.to_json(key, record) if output == "json" else line(key, record))


def print_runs(records: Mapping[str, status.WorkflowStatus], output: str) -> None:
    if output == "json":
        terminal.write(b"".join(codec.to_json(*keyed) for keyed in sorted(records.items())))
    else:
        terminal.write(runs(records, wide=output == "wide"))
