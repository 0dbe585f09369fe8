import re
from pathlib import Path

import click

from podwire.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()


def test_every_command_and_every_flag_is_documented():
    commands = main.podwire.commands
    options = [p for c in commands.values() for p in c.params if isinstance(p, click.Option)]
    assert [name for name in commands if f"`podwire {name}" not in PAGE] == []
    assert {name for option in options for name in option.opts} - set(
        re.findall(r"`(-[\w-]+)", PAGE)
    ) == set()


def test_the_example_of_explain_is_what_it_prints(podwire):
    assert (
        f"$ podwire explain oom --from demo\n{podwire('explain', 'oom', '--from=demo').out}```"
        in PAGE
    )
