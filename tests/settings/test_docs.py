import functools
import re
from pathlib import Path

import msgspec

from podwire.settings import loading, model, yaml_file

PAGE = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
PATHS = {path for path, _ in loading.variables().values()}
DEFAULTS = dict(re.findall(r"^\| `([a-z_.]+)` \| ([^|\n]+) \| .+ \|$", PAGE, re.MULTILINE))


def test_every_setting_is_documented_and_nothing_else():
    assert set(DEFAULTS) == {".".join(path) for path in PATHS}


def test_every_default_is_the_real_one():
    real = loading.load()
    for path in PATHS - {("engines",), ("rules", "helpers")}:
        value = functools.reduce(getattr, path, real)
        if written := re.fullmatch("`(.*)`", DEFAULTS[".".join(path)]):
            flags = {path: ("docs", yaml_file.Document(written[1], "docs").data)}
            assert functools.reduce(getattr, path, loading.load(flags=flags)) == value, path
        else:
            assert not getattr(value, "text", value), path


def test_the_short_variables_and_the_fields_of_lists_are_documented():
    long_names = {"_".join(("podwire", *path)).upper() for path in PATHS}
    names = [*loading.variables().keys() - long_names, *model.RuleSettings().helpers]
    for section in (model.CustomRule, model.Match, model.LogLinkTemplate):
        names += [field.name for field in msgspec.structs.fields(section)]
    assert [name for name in [*names, *model.LOG_LINK_FIELDS] if f"`{name}`" not in PAGE] == []


def test_the_example_loads():
    [example] = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    assert loading.from_mapping(yaml_file.Document(example, "docs").data).cluster == "prod"
