"""Checks the Kubernetes objects inside a PodRun against the types of their fields."""

import difflib
import functools
import re
from collections.abc import Iterator
from importlib import resources
from typing import Any

import orjson

from podwire.podruns.documents import Bare
from podwire.schemas import names, quantities

_PLAIN: dict[str, tuple[tuple[type, ...], str]] = {
    "str": ((str,), "text: put it in quotes"),
    "int": ((int,), "a whole number"),
    "float": ((int, float), "a number"),
    "bool": ((bool,), "true or false"),
}
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_OCTAL = re.compile(r"0o?[0-7]{1,11}")
_FRACTIONAL = re.compile(r"-?[0-9]{1,17}\.[0-9]{1,17}")


def typed(value: Any, kind: str) -> Any:
    """Gives each unquoted scalar the type of its field, so `args: [010, no]` stays text."""
    if isinstance(value, list):
        return [typed(item, kind[1:] if kind.startswith("[") else "any") for item in value]
    if isinstance(value, dict):
        inner = "str" if kind == "quantities" else kind[1:] if kind.startswith("{") else "any"
        known = _fields().get(kind, {})
        return {key: typed(item, known.get(key, inner)) for key, item in value.items()}
    return _scalar(str(value), kind) if isinstance(value, Bare) else value


def _scalar(text: str, kind: str) -> Any:
    if kind == "bool" or (kind == "any" and text in ("true", "false")):
        return _SWITCHES.get(text.lower(), text)
    if kind == "int" and _OCTAL.fullmatch(text):  # File modes are written so.
        return int(text, 8)
    if kind != "str" and _WHOLE.fullmatch(text):
        return int(text)
    return float(text) if kind != "str" and _FRACTIONAL.fullmatch(text) else text


def problems(value: Any, kind: str, path: str) -> Iterator[str]:
    """`kind` is a type of `schemas/kubernetes_fields.json`, or `[ITEM` or `{VALUE`.

    An unknown field may be one of a newer Kubernetes, so only a likely slip is a problem.
    """
    if value is None or kind == "any":
        return
    if kind in _PLAIN:
        allowed, words = _PLAIN[kind]
        if type(value) not in allowed:
            yield f"{path}: expected {words.partition(':')[0] if _is_nested(value) else words}"
    elif kind.startswith("["):
        if not isinstance(value, list):
            yield f"{path}: expected a list"
            return
        for position, item in enumerate(value):
            yield from _of_entry(item, kind[1:], f"{path}[{position}]")
    elif not isinstance(value, dict):
        yield f"{path}: expected a mapping"
    elif kind == "quantities":
        yield from _of_quantities(value, path)
    elif kind.startswith("{"):
        for key, item in value.items():
            yield from _of_entry(item, kind[1:], f"{path}.{key[:80]}")
    else:
        for key, item in value.items():
            if key in _fields()[kind]:
                yield from problems(item, _fields()[kind][key], f"{path}.{key}")
            elif meant := _meant(kind, key[:80]):
                yield f"{path}.{key[:80]}: unknown key {key[:80]!r}: did you mean {meant!r}?"


def _of_entry(item: Any, kind: str, path: str) -> Iterator[str]:
    if item is None:
        yield f"{path}: has no value"
    yield from problems(item, kind, path)


def _of_quantities(amounts: dict[str, Any], path: str) -> Iterator[str]:
    for name, amount in amounts.items():
        if problem := names.resource_problem(name):
            yield f"{path}.{name[:80]}: {problem}"
        elif amount is not None:
            try:
                quantities.parse(amount)
            except ValueError as error:
                yield f"{path}.{name}: {error}"


@functools.lru_cache(maxsize=256)
def _meant(kind: str, key: str) -> str:
    """A field that is spelled nearly so, or one of that name that belongs one level further in."""
    fields = _fields()[kind]
    spelled = {name.lower(): name for name in fields}
    for near in difflib.get_close_matches(key.lower(), spelled, n=1, cutoff=0.8):
        return spelled[near]
    for name, inner in fields.items():
        if key in _fields().get(inner.lstrip("["), ()):
            return f"{name}{'[0]' if inner.startswith('[') else ''}.{key}"
    return ""


def _is_nested(value: Any) -> bool:
    return isinstance(value, list | dict)


@functools.cache
def _fields() -> dict[str, dict[str, str]]:
    table = resources.files("podwire.schemas") / "kubernetes_fields.json"
    fields: dict[str, dict[str, str]] = orjson.loads(table.read_bytes())
    return fields
