"""What every command that runs roles shares: the log format, the probes and the metrics."""

from contextlib import AbstractContextManager

from podwire.cli import terminal
from podwire.cli.options import Invocation


def monitored(invocation: Invocation) -> AbstractContextManager[None]:
    from podwire.monitoring import server

    terminal.log_as(invocation.settings.monitoring.log_format)
    return server.serving(invocation.settings.monitoring)
