"""The commands with which an operator recovers from a fault."""

import click

COMMANDS: tuple[click.Command, ...] = ()
