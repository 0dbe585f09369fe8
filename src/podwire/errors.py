"""Errors that end a command with one line and the documented exit code."""


class PodwireError(Exception):
    """The message names the cause and what to do about it."""

    exit_code = 2


class BadInput(PodwireError):
    """A flag, setting or file is wrong."""


class Unreachable(PodwireError):
    """The cluster or the bus cannot be reached, or refuses us."""

    exit_code = 3


class TimedOut(PodwireError):
    exit_code = 124
