"""Reads a YAML file into typed values, with errors that name the line."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect as types

from podwire.errors import BadInput
from podwire.settings import model, values

Path = tuple[str | int, ...]
T = TypeVar("T")

_MAX_DEPTH = 64
_MAX_NODES = 200_000
_STEP = re.compile(r"\.([^.\[]+)|\[(\d+|\.\.\.)\]")


class Invalid(Exception):
    """A value at `path` does not fit its type."""

    def __init__(self, path: Path, problem: str) -> None:
        name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        super().__init__(f"{name[1:]}: {problem}" if path else problem)
        self.path = path


class Document:
    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self._lines: dict[Path, int] = {}
        loader = _loader(text, name)
        try:
            roots = []
            while loader.check_node():
                root = loader.get_node()
                if root is not None and not root.tag.endswith(":null"):
                    roots.append(root)
            if len(roots) > 1:
                raise BadInput(f"{name} holds {len(roots)} YAML documents: it must hold one")
            if roots:
                self._index(roots[0], ())
            self.data: Any = loader.construct_document(roots[0]) if roots else {}
        except (yaml.YAMLError, ValueError) as error:
            raise BadInput(describe_syntax_error(error, name)) from error
        except RecursionError as error:
            raise BadInput(f"{name} is nested more than {_MAX_DEPTH} levels deep") from error

    def error(self, invalid: Invalid) -> BadInput:
        path = invalid.path
        while path and path not in self._lines:
            path = path[:-1]
        return BadInput(f"{self.name}, line {self._lines.get(path, 1)}: {invalid}")

    def _index(self, node: yaml.Node, path: Path) -> None:
        # Aliases are followed, so these limits also refuse a file that would expand hugely.
        if len(path) > _MAX_DEPTH or len(self._lines) > _MAX_NODES:
            raise BadInput(
                f"{self.name} has more than {_MAX_DEPTH} levels or {_MAX_NODES:,} values"
            )
        children: list[tuple[str | int, yaml.Node, yaml.Node]] = []
        if isinstance(node, yaml.MappingNode):
            children = [(str(key.value), key, value) for key, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            children = [(index, item, item) for index, item in enumerate(node.value)]
        for step, start, child in children:
            line = start.start_mark.line + 1
            if (*path, step) in self._lines:
                raise BadInput(f"{self.name}, line {line}: {step!r} is given twice")
            self._lines[*path, step] = line
            self._index(child, (*path, step))


def describe_syntax_error(error: Exception, name: str) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        tabs = " (indent with spaces, not tabs)" if "\\t" in str(error.problem) else ""
        return f"{name}, line {error.problem_mark.line + 1}: not valid YAML: {error.problem}{tabs}"
    return f"{name} is not valid YAML: {str(error).splitlines()[0]}"


def convert(data: Any, kind: type[T]) -> T:
    """Build `kind` from plain values, or raise Invalid."""
    cleaned = _clean(data, types.type_info(kind), ())
    try:
        return msgspec.convert(cleaned, kind, dec_hook=values.from_text, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `")
        steps = _STEP.findall(place.rstrip("`"))
        path = tuple(key or int(index) for key, index in steps if index != "...")
        raise Invalid(path, _in_plain_words(problem)) from error


def _loader(text: str, name: str) -> yaml.SafeLoader:
    try:
        return yaml.SafeLoader(text)
    except yaml.YAMLError as error:
        raise BadInput(describe_syntax_error(error, name)) from error


def _clean(data: Any, info: types.Type, path: Path) -> Any:
    """Name unknown keys, and drop keys with no value, which YAML reads as null."""
    options: Sequence[types.Type] = info.types if isinstance(info, types.UnionType) else [info]
    for option in options:
        if isinstance(option, types.StructType) and isinstance(data, dict):
            fields = {field.encode_name: field.type for field in option.fields}
            for key in data:
                if key not in fields:
                    raise Invalid((*path, str(key)), model.unknown("key", str(key), fields))
            return {
                key: _clean(value, fields[key], (*path, key))
                for key, value in data.items()
                if value is not None
            }
        if isinstance(option, types.ListType) and isinstance(data, list):
            return [_clean(item, option.item_type, (*path, i)) for i, item in enumerate(data)]
        if isinstance(option, types.DictType) and isinstance(data, dict):
            return {k: _clean(v, option.value_type, (*path, str(k))) for k, v in data.items()}
        if isinstance(option, types.CustomType) and data is not None:
            try:
                return values.from_text(option.cls, data)
            except (TypeError, ValueError) as error:
                raise Invalid(path, str(error)) from error
    return data


def _in_plain_words(problem: str) -> str:
    words = {"str": "text", "int": "a whole number", "float": "a number", "bool": "true or false"}
    words |= {"object": "a mapping", "array": "a list"}
    problem = re.sub(r"`(\w+)`", lambda word: words.get(word[1], word[0]), problem)
    return problem[:1].lower() + problem[1:]
