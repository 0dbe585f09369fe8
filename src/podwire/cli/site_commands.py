"""`topics` and `doctor`: the commands that prepare and check a site."""

import click

COMMANDS: tuple[click.Command, ...] = ()
