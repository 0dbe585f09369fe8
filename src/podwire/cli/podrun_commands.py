"""`submit` and `cancel`: the commands for runs of its own."""

import click

COMMANDS: tuple[click.Command, ...] = ()
