"""Flattens types and JSON schemas into named facts, and finds the changes that break a program."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import inspect as types

from podwire.settings import values

Facts = dict[str, Any]
Entry = tuple[str, Facts]
Surface = dict[str, dict[str, Facts]]

_LOWER = ("ge", "gt", "min_length", "minimum", "minLength", "minItems")
_UPPER = ("le", "lt", "max_length", "maximum", "maxLength", "maxItems")
_LIMITS = (*_LOWER, *_UPPER, "pattern", "exclusiveMinimum")


def of_type(name: str, kind: Any, *, is_input: bool) -> Iterator[Entry]:
    """An input's field may stop being required. An output's may start."""
    return _of_type(name, types.type_info(kind), {}, is_input, ())


def of_schema(name: str, schema: Facts, root: Facts, default: Any = None) -> Iterator[Entry]:
    if "$ref" in schema:
        schema = root["definitions"][schema["$ref"].rpartition("/")[2]]
    facts = {key: schema[key] for key in ("type", *_LIMITS) if key in schema}
    if "enum" in schema:
        facts["choices"] = schema["enum"]
    if rules := schema.get("x-kubernetes-validations"):
        facts["rules"] = [rule["rule"] for rule in rules]
    if default is not None and "properties" not in schema:
        facts["default"] = default
    yield name, facts
    defaults = default if isinstance(default, dict) else {}
    for key, part in schema.get("properties", {}).items():
        (field, own), *inner = of_schema(_join(name, key), part, root, defaults.get(key))
        yield field, own | ({"required_by": name} if key in schema.get("required", ()) else {})
        yield from inner
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from of_schema(f"{name}[]", schema[key], root)


def breaks(released: Surface, current: Surface) -> list[str]:
    """Additions pass, and so does accepting more than before."""
    found = []
    for section, old in released.items():
        new = current.get(section, {})
        found += [f"{section}: {name} is gone" for name in old if name not in new]
        for name, facts in new.items():
            if name in old:
                found += [f"{section}: {name}: {change}" for change in _changes(old[name], facts)]
            elif facts.get("required_by") in old:
                found.append(f"{section}: {name} is new and required")
    return found


def plain(value: Any) -> Any:
    return json.loads(msgspec.json.encode(value, enc_hook=values.to_text))


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key), new.get(key)
        is_same = json.dumps(before, sort_keys=True) == json.dumps(after, sort_keys=True)
        became_optional = key == "default" and "required_by" in old
        if not (is_same or became_optional or _is_wider(key, before, after)):
            yield f"{key} was {before!r}, and is {after!r}"


def _is_wider(key: str, before: Any, after: Any) -> bool:
    if after is None:
        return key in (*_LIMITS, "required_by", "rules", "choices")
    if before is None:
        return key in ("always", "has")
    if key in ("choices", "has"):
        return set(before) <= set(after)
    if key == "rules":
        return set(after) <= set(before)
    return (key in _LOWER and after < before) or (key in _UPPER and after > before)


def _of_type(
    name: str, info: types.Type, facts: Facts, is_input: bool, within: tuple[type, ...]
) -> Iterator[Entry]:
    options = list(_options(info))
    facts = {"type": " | ".join(sorted(set(map(_spelled, options)))), **facts}
    if choices := [v for each in options for v in getattr(each, "values", ())]:
        facts["choices"] = sorted(choices)
    for each in options:
        facts |= {key: limit for key in _LIMITS if (limit := getattr(each, key, None)) is not None}
    yield name, facts
    for each in options:
        if isinstance(each, types.StructType) and each.cls not in within:
            for field in each.fields:
                inner = _join(name, field.encode_name), field.type, _field(name, field, is_input)
                yield from _of_type(*inner, is_input, (*within, each.cls))
        elif item := getattr(each, "item_type", getattr(each, "value_type", None)):
            yield from _of_type(f"{name}[]", item, {}, is_input, within)


def _field(parent: str, field: types.Field, is_input: bool) -> Facts:
    if field.required:
        return {"required_by": parent} if is_input else {"always": True}
    is_made = field.default is msgspec.NODEFAULT
    default = field.default_factory() if is_made else field.default
    # A section's own fields carry their defaults, so that it can gain one.
    return {} if isinstance(default, msgspec.Struct) else {"default": plain(default)}


def _options(info: types.Type) -> Iterator[types.Type]:
    if isinstance(info, types.Metadata):
        yield from _options(info.type)
    elif isinstance(info, types.UnionType):
        for option in info.types:
            yield from _options(option)
    else:
        yield info


def _spelled(info: types.Type) -> str:
    match info:
        case types.CustomType():
            return info.cls.__name__.lower()
        case types.LiteralType():
            return "str"
        case types.VarTupleType():
            return "list"
        case types.TupleType():
            return f"tuple[{', '.join(map(_spelled, info.item_types))}]"
    return type(info).__name__.removesuffix("Type").lower()


def _join(parent: str, field: str) -> str:
    return f"{parent}.{field}" if parent else field
