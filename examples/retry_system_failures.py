"""Starts a run again when it failed through no fault of its own.

    python examples/retry_system_failures.py -- argo retry -n '{namespace}' '{run}'

PODWIRE_BROKERS or PODWIRE_CONFIG says where the bus is.
"""

import argparse
import contextlib
import subprocess
from datetime import UTC, datetime, timedelta

from podwire.client import Client, WorkflowStatus


def deserves_a_retry(run: WorkflowStatus, max_epochs: int) -> bool:
    failure = run.failure
    if run.phase != "Failed" or failure is None or run.epoch >= max_epochs:
        return False
    # Where a node only went silent, the old pod may still be at work.
    return failure.blame == "system" and failure.retryable and not failure.may_still_run


def main() -> None:
    parser = argparse.ArgumentParser(description="Retry runs that the cluster made fail.")
    parser.add_argument("command", nargs="+", help="{namespace} and {run} are filled in")
    parser.add_argument("--engine", default="", help="only this engine's runs")
    parser.add_argument("--max-epochs", type=int, default=3, help="runs under one name, in all")
    parser.add_argument("--hours", type=float, default=1, help="leave older failures alone")
    arguments = parser.parse_args()

    client = Client()
    since = datetime.now(UTC) - timedelta(hours=arguments.hours)
    with client.subscribe(
        WorkflowStatus, group="retry", engine=arguments.engine, since=since
    ) as runs:
        for run in runs:
            if not deserves_a_retry(run, arguments.max_epochs):
                continue
            # A record can come twice, so see that nobody has started the run again already.
            current = client.status(f"{run.cluster}/{run.namespace}/{run.engine}/{run.run}")
            if current and current.epoch == run.epoch:
                command = [
                    word.replace("{namespace}", run.namespace).replace("{run}", run.run)
                    for word in arguments.command
                ]
                code = subprocess.run(command).returncode
                outcome = f"the retry exited {code}" if code else "retried"
                print(f"{run.namespace}/{run.run}: {run.reason}: {outcome}", flush=True)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
