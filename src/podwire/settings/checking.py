"""Turns plain values into typed settings, and says in plain words which one does not fit."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as types

from podwire.settings import model, values

Path = tuple[str | int, ...]
T = TypeVar("T")

_STEP = re.compile(r"\.([^.\[]+)|\[(\d+)\]")
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "object": "a mapping",
    "array": "a list",
    "null": "nothing",
}
_CHARACTERS = {
    "a-z": "lower-case letters",
    "A-Z": "capitals",
    "0-9": "digits",
    ".": "dots",
    "_": "underscores",
    "-]": "dashes",
}


class Invalid(Exception):
    """A value at `path` does not fit its type."""

    def __init__(self, path: Path, problem: str) -> None:
        name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        super().__init__(f"{name[1:]}: {problem}" if path else problem)
        self.path = path


def convert(data: Any, kind: type[T]) -> T:
    """Build `kind` from plain values, or raise Invalid."""
    cleaned = _clean(data, types.type_info(kind), ())
    try:
        return msgspec.convert(cleaned, kind, dec_hook=values.from_text, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        path = tuple(key or int(index) for key, index in _STEP.findall(place.rstrip("`")))
        if isinstance(cause := error.__cause__, values.BadValue):
            raise Invalid((*path, *cause.keys), str(cause)) from error
        raise Invalid(path, _in_plain_words(problem)) from error


def _clean(data: Any, info: types.Type, path: Path) -> Any:
    """Catches what msgspec would report without advice, or without its place."""
    options: Sequence[types.Type] = info.types if isinstance(info, types.UnionType) else [info]
    options = [option for option in options if not isinstance(option, types.NoneType)]
    for option in options:
        match option, data:
            case types.StructType(), dict():
                return _clean_section(data, option, path)
            case types.ListType() | types.VarTupleType(), list():
                return [_clean(item, option.item_type, (*path, i)) for i, item in enumerate(data)]
            case types.DictType(), dict():
                return {k: _clean(v, option.value_type, (*path, str(k))) for k, v in data.items()}
    try:
        return _clean_value(data, options[0]) if len(options) == 1 else data
    except (TypeError, ValueError) as error:
        raise Invalid(path, str(error)) from error


def _clean_section(data: dict[Any, Any], section: types.StructType, path: Path) -> Any:
    fields = {field.encode_name: field.type for field in section.fields}
    for key in map(str, data):
        if key not in fields:
            inner = next((place for place in _places(section) if place[-1] == key), None)
            problem = model.unknown("key", key, fields)
            if inner:
                problem = f"unknown key {key!r}: did you mean {'.'.join(inner)!r}?"
            raise Invalid((*path, key), problem)
        if section.cls is model.Match and data[key] is None:
            raise Invalid((*path, key), "with no value it would match everything: give one")
    # YAML reads a key with no value as null, and such a key keeps its default.
    return {k: _clean(v, fields[k], (*path, k)) for k, v in data.items() if v is not None}


def _places(section: types.StructType) -> Iterator[tuple[str, str]]:
    """The keys one level further in."""
    for field in section.fields:
        for option in field.type.types if isinstance(field.type, types.UnionType) else [field.type]:
            if isinstance(option, types.StructType):
                yield from ((field.encode_name, inner.encode_name) for inner in option.fields)


def _clean_value(data: Any, info: types.Type) -> Any:
    match info, data:
        case types.CustomType(), _:
            return values.from_text(info.cls, data)
        case types.BoolType(), str():
            return _SWITCHES.get(data.lower(), data)
        case types.LiteralType(), str() if data not in info.values:
            raise ValueError(model.unknown("value", data, filter(None, map(str, info.values))))
        case types.StrType(), str() | int():
            text = str(data)
            if info.pattern and (text.endswith("\n") or not re.search(info.pattern, text)):
                allowed = ", ".join(w for chars, w in _CHARACTERS.items() if chars in info.pattern)
                raise ValueError(f"{text!r} is not a valid name: use a short one of {allowed}")
            return text
    return data


def _in_plain_words(problem: str) -> str:
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"the key {missing[1]!r} is missing"

    def words(found: re.Match[str]) -> str:
        return " or ".join(_TYPE_WORDS.get(name, name) for name in found[1].split(" | "))

    problem = re.sub(r"`([\w |]+)`", words, problem.replace(" | null", ""))
    return problem[:1].lower() + problem[1:]
