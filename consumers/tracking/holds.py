"""Holds a final verdict back until the other watches have caught up.

Pods, owners and Events come on separate watches, in no common order, and a final verdict is never
revised. So one that another watch could change waits `rules.max_lag`, and then for a tick, which
says that no watch is behind. A failure also waits for its container's log, where logs are on.
"""

from podwire import times
from podwire.consumers.tracking.context import Context
from podwire.consumers.tracking.run_endings import PendingEnding
from podwire.consumers.tracking.state import Attempt, Run
from podwire.schemas import log

# Unless it restarts, the watcher sends the tail, or the reason for none, sooner than this.
_LOG_WAIT = 5 * times.SECOND
# A pod tells its engine how the run ended, and then needs a moment to exit.
_EXIT_WAIT = 10 * times.SECOND


def of_attempt(context: Context, attempt: Attempt, profile: str) -> int | None:
    """The watched time at which to judge it again, or None if it has waited long enough."""
    if not context.settings.rules.max_lag:
        return None
    until = (attempt.held_at or context.now) + context.max_lag
    if not context.at_tick or until > context.now:
        return until - context.gaps
    is_unsynced = context.is_unsynced(profile, stage_owners=bool(attempt.owner))
    is_behind = is_unsynced or attempt.key in context.waiting_runs
    return context.retry_at if is_behind or _lacks_events(context) else None


def for_log(context: Context, attempt: Attempt) -> int | None:
    """The watched time at which to stop waiting for the log, or None if that has passed."""
    until = (attempt.held_at or context.now) + _LOG_WAIT
    return until - context.gaps if until > context.now else None


def of_run(context: Context, run: Run, pending: PendingEnding) -> int | None:
    """The watched time at which to look again at a run, or None if it may end now."""
    ends_at = pending.at
    if ends_at > context.watched:
        return ends_at
    if context.at_tick and run.key in context.waiting_runs:
        return context.retry_at
    # Declared stages end by their pods' verdicts, which have already waited for a stage's owner.
    by_stages = pending.ended_by == "stages"
    if not run.is_ending and context.is_unsynced(run.profile, stage_owners=not by_stages):
        return context.retry_at if context.at_tick else ends_at
    if run.owner and not _has_every_pod(run, run.owner.said):
        until = run.awaited_from + context.max_lag
        if run.is_asked and run.unfinished and context.max_lag:
            until = max(until, min(run.owner.said.since, run.awaited_from) + _EXIT_WAIT)
        if not context.at_tick or until > context.now:
            return until - context.gaps
        return context.retry_at if _lacks_events(context) else None
    return None if context.has_synced or context.at_tick else ends_at


def _lacks_events(context: Context) -> bool:
    return log.EVENT_KIND in context.state.clock(context.watcher).unsynced


def _has_every_pod(run: Run, owner: log.Owner) -> bool:
    """Whether every pod that the owner's status counts has been seen to end."""
    ended = run.count("Succeeded", "Failed", "Cancelled", "Unknown")
    if run.unfinished or not ended:
        return False
    if owner.phase == "Failed" and not run.count("Failed", "Unknown"):
        return False
    if owner.phase == "Succeeded" and not run.count("Succeeded"):
        return False
    summary = owner.summary
    if summary is None or summary.pods == log.UNCOUNTED:
        return owner.phase == "Succeeded"
    return ended >= summary.pods and run.count("Succeeded") >= summary.succeeded
