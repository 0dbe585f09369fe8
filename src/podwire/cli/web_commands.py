"""`web`: the command that serves the page."""

import click

COMMANDS: tuple[click.Command, ...] = ()
