import copy

import fastavro
import pytest

from podwire.schemas import codec
from scripts import generate
from tests.promises import frozen

SHIPPED = generate.ROOT / "schemas/avro"


def unreadable(reader, writer, path=""):
    """Where Avro's resolution fails. Promotions count too, since they change a program's types."""
    if isinstance(writer, list):
        return [at for branch in writer for at in unreadable(reader, branch, path)]
    options = reader if isinstance(reader, list) else [reader]
    match = next((option for option in options if kind(option) == kind(writer)), None)
    if match is None:
        return [f"{path} cannot be {kind(writer)[0]}"]
    if isinstance(match, str):
        return []
    inner = [key for key in ("items", "values") if key in match]
    found = [at for key in inner for at in unreadable(match[key], writer[key], path)]
    written = {field["name"]: field["type"] for field in writer.get("fields", ())}
    for field in match.get("fields", ()):
        name = field["name"]
        if name in written:
            found += unreadable(field["type"], written[name], f"{path}.{name}")
        elif "default" not in field:
            found.append(f"{path}.{name} has no default")
    return found


def kind(schema):
    if isinstance(schema, str):
        return schema, None
    return schema.get("name", schema["type"]), schema.get("logicalType")


def conflicts(old, new):
    old, new = (fastavro.schema.expand_schema(each) for each in (old, new))
    return {"old records": unreadable(new, old), "old readers": unreadable(old, new)}


def test_old_records_and_old_readers_both_go_on_working(release):
    for file in sorted(release.glob("avro/*.avsc")):
        shipped = SHIPPED / f"{file.name.partition('.')[0]}.avsc"
        found = conflicts(frozen.load(file), frozen.load(shipped))
        assert found == {"old records": [], "old readers": []}, file.name


def test_every_released_schema_still_ships(release):
    shipped = {codec.header_of(frozen.load(file)) for file in SHIPPED.iterdir()}
    files = release.glob("avro/*.avsc")
    assert [f.name for f in files if codec.header_of(frozen.load(f)) not in shipped] == []


def field(record, name):
    return next(each for each in record["fields"] if each["name"] == name)


def pod(union):
    return field(union[0], "pod")["type"]


NEW = {"name": "more", "type": "string"}
RECORDS, READERS = "old records", "old readers"
CHANGES = {
    "a field with a default": ("failures", lambda s: s["fields"].append(NEW | {"default": ""}), []),
    "a field with none": ("failures", lambda s: s["fields"].append(NEW), [RECORDS]),
    "a removal": ("failures", lambda s: s["fields"].remove(field(s, "run")), [READERS]),
    "a rename": ("failures", lambda s: field(s, "run").update(name="job"), [RECORDS, READERS]),
    "a type": ("failures", lambda s: field(s, "run").update(type="long"), [RECORDS, READERS]),
    "a new null": (
        "failures",
        lambda s: field(s, "run").update(type=["null", "string"]),
        [READERS],
    ),
    "a nested field": ("pod-events", lambda s: pod(s)["fields"].append(NEW), [RECORDS]),
    "a lost kind of record": ("pod-events", lambda s: s.pop(), [RECORDS]),
    "a new kind of record": (
        "pod-events",
        lambda s: s.append({"type": "record", "name": "More", "fields": []}),
        [READERS],
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_guard_says_whom_a_change_breaks(change):
    topic, edit, broken = CHANGES[change]
    old = frozen.load(SHIPPED / f"{topic}.avsc")
    edit(new := copy.deepcopy(old))
    assert [whom for whom, found in conflicts(old, new).items() if found] == broken
