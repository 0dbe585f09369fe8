import copy

import click
import msgspec
import pytest

from scripts import crd, freeze
from scripts.samples import layouts
from scripts.surface import facts, python, sections
from tests.promises import frozen


def test_nothing_that_a_release_offered_is_broken(release):
    assert facts.breaks(frozen.load(release / "surface.json"), sections.current()) == []


def test_a_stored_layout_changes_only_with_its_version(release):
    assert layouts.unversioned(frozen.load(release / "layouts.json"), layouts.current()) == []


def test_a_changed_layout_is_noticed_until_its_version_changes():
    old, new = layouts.current(), layouts.current()
    new["codec.STATE_FORMAT"]["layout"]["consumer run.priority"] = {"type": "int"}
    [finding] = layouts.unversioned(old, new)
    assert "consumer run.priority" in finding
    new["codec.STATE_FORMAT"]["version"] += 1
    assert layouts.unversioned(old, new) == []


def test_a_removal_is_noticed_in_every_section():
    surface = sections.current()
    for section, entries in surface.items():
        name, *kept = entries
        less = surface | {section: {key: entries[key] for key in kept}}
        assert facts.breaks(surface, less) == [f"{section}: {name} is gone"]


def compared(describe, before, after):
    old, new = ({"it": facts.plain(dict(describe(each)))} for each in (before, after))
    return "; ".join(facts.breaks(old, new))


def holds(found, expected):
    return expected in found if expected else not found


def command(*parameters):
    return click.Group(commands=[click.Command("get", params=list(parameters))])


LIMIT = click.Option(["-c", "--count"], default=5)
FORMAT = click.Option(["-o"], type=click.Choice(["table", "json"]))
COMMANDS = {
    "a new flag": ([LIMIT, FORMAT, click.Option(["--all"])], ""),
    "a new choice": ([LIMIT, click.Option(["-o"], type=click.Choice(["table", "json", "x"]))], ""),
    "a lost choice": ([LIMIT, click.Option(["-o"], type=click.Choice(["table"]))], "choices"),
    "a rename": ([click.Option(["-c", "--limit"], default=5), FORMAT], "--count is gone"),
    "a default": ([click.Option(["-c", "--count"], default=6), FORMAT], "default was 5"),
    "a first default": (
        [LIMIT, click.Option(["-o"], type=FORMAT.type, default="json")],
        "default was None",
    ),
    "a required argument": ([LIMIT, FORMAT, click.Argument(["run"])], "is new and required"),
}


@pytest.mark.parametrize("change", COMMANDS)
def test_the_guard_of_commands(change):
    parameters, expected = COMMANDS[change]
    assert holds(
        compared(sections.commands, command(LIMIT, FORMAT), command(*parameters)), expected
    )


FUNCTIONS = {
    "a new keyword": (lambda run, wait=1, *, more=0: None, ""),
    "no longer required": (lambda run="", wait=1: None, ""),
    "a rename": (lambda name, wait=1: None, "(run) is gone"),
    "a required keyword": (lambda run, wait=1, *, more: None, "is new and required"),
    "a default": (lambda run, wait=2: None, "default was"),
    "no default": (lambda run, wait: None, "required_by"),
    "an insertion": (lambda run, more=0, wait=1: None, "position was 1"),
    "keyword only": (lambda run, *, wait=1: None, "position was 1"),
}


@pytest.mark.parametrize("change", FUNCTIONS)
def test_the_guard_of_signatures(change):
    after, expected = FUNCTIONS[change]
    found = compared(lambda f: python.of_function("f", f), lambda run, wait=1: None, after)
    assert holds(found, expected)


FIELDS = {
    "a new setting": (True, [("name", str), ("size", int, 1), ("more", str, "")], ""),
    "a required setting": (True, [("name", str), ("more", str), ("size", int, 1)], "required"),
    "a type": (True, [("name", int), ("size", int, 1)], "type was 'str'"),
    "a default": (True, [("name", str), ("size", int, 2)], "default was 1"),
    "a new answer": (False, [("name", str), ("more", str), ("size", int, 1)], ""),
    "an answer that may be null": (False, [("name", str | None), ("size", int, 1)], "type was"),
}


@pytest.mark.parametrize("change", FIELDS)
def test_the_guard_of_settings_routes_and_records(change):
    is_input, fields, expected = FIELDS[change]
    kinds = (msgspec.defstruct("T", each) for each in ([("name", str), ("size", int, 1)], fields))
    assert holds(compared(lambda t: facts.of_type("", t, is_input=is_input), *kinds), expected)


def test_the_guard_of_chart_defaults():
    schema = {"properties": {"replicas": {"type": "integer"}}}
    found = compared(lambda n: facts.of_schema("", schema, schema, {"replicas": n}), 1, 2)
    assert found == "it: replicas: default was 1, and is 2"


STAGES = {
    "a new field": (lambda s: s["properties"].update(more={"type": "string"}), ""),
    "a wider limit": (lambda s: s["properties"]["maxAttempts"].update(maximum=10**6), ""),
    "a removal": (lambda s: s["properties"].pop("optional"), "optional is gone"),
    "a tighter limit": (lambda s: s["properties"]["maxAttempts"].update(maximum=5), "maximum"),
    "a new pattern": (lambda s: s["properties"]["outputPrefix"].update(pattern="^s3"), "pattern"),
    "a requirement": (lambda s: s["required"].append("array"), "required_by"),
    "a type": (lambda s: s["properties"]["optional"].update(type="string"), "type was"),
    "a lost value": (lambda s: s["properties"]["onStuck"]["enum"].pop(), "choices"),
    "a new rule": (lambda s: s.update({"x-kubernetes-validations": [{"rule": "a"}]}), "rules"),
}


@pytest.mark.parametrize("change", STAGES)
def test_the_guard_of_the_crd(change):
    edit, expected = STAGES[change]
    before = crd.definition()
    after = copy.deepcopy(before)
    root = after["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    edit(root["properties"]["spec"]["properties"]["stages"]["items"])
    assert holds(compared(sections.of_crd, before, after), expected)


def test_a_frozen_release_is_overwritten_only_on_request(tmp_path, capsys):
    assert freeze.main([], tmp_path) == 0
    [surface] = tmp_path.glob("*/surface.json")
    surface.write_text("as released")

    assert freeze.main([], tmp_path) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert surface.read_text() == "as released"

    assert freeze.main(["--overwrite"], tmp_path) == 0
    assert frozen.load(surface) == sections.current()
