"""Reads a YAML or JSON manifest, and keeps each unquoted scalar as it was written.

Only a field's type can say whether `010`, `1.10` or `no` is text, so `kubernetes_types` decides.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from podwire import yaml_loader
from podwire.errors import BadInput
from podwire.yaml_loader import TAG, Document

MAX_DEPTH = 64
MAX_VALUES = 300_000
_MAX_EXPANDED = 8 << 20
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_TOO_LARGE = f"expands to more than {MAX_VALUES:,} values or 8 MiB of text"
_LIMITS = yaml_loader.Limits(
    MAX_DEPTH, (MAX_VALUES, f"it {_TOO_LARGE}"), (_MAX_EXPANDED + MAX_VALUES, f"it {_TOO_LARGE}")
)
_SPACE = re.compile(r"\s*")


class Unquoted(str):
    """A scalar that was written without quotes."""


class _Loader(yaml.composer.Composer, yaml_loader.Loader):
    """Builds an Unquoted for every plain scalar but null.

    An anchor may be defined again, as for kubectl, and holds in later documents too.
    """

    def __init__(self, text: str) -> None:
        yaml_loader.Loader.__init__(self, text)
        self._defined: dict[Any, yaml.Node] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.anchors = self._defined
        if isinstance(event := self.peek_event(), yaml.ScalarEvent | yaml.CollectionStartEvent):
            self.anchors.pop(event.anchor or "", None)
        return super().compose_node(parent, index)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if node.tag in ("!unquoted", f"{TAG}merge"):  # `<<` merges only as a key.
            return Unquoted(node.value)
        if node.tag.removeprefix(TAG) not in ("null", "str", "seq", "map"):
            problem = f"the tag {node.tag[:80]} is not supported: remove it"
            raise yaml_loader.Refused(problem, node.start_mark.line + 1)
        return super().construct_object(node, deep)

    def flatten_mapping(self, node: Any) -> None:
        """Read several `<<` keys as one list of merges. PyYAML would keep only the last."""
        merges = [pair for pair in node.value if pair[0].tag == f"{TAG}merge"]
        if len(merges) > 1:
            lists = (v.value if isinstance(v, yaml.SequenceNode) else [v] for _, v in merges)
            sources = yaml.SequenceNode(f"{TAG}seq", [item for one in lists for item in one])
            own = [pair for pair in node.value if pair[0].tag != f"{TAG}merge"]
            node.value = [(merges[0][0], sources), *own]
        super().flatten_mapping(node)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call, unused-ignore]
        is_plain = kind is yaml.ScalarNode and implicit[0]
        return "!unquoted" if is_plain and tag not in (f"{TAG}null", f"{TAG}merge") else tag


def parse(text: str, name: str) -> list[Document]:
    text = yaml_loader.without_fences(text)
    json_error = None
    if text.lstrip().startswith(("{", "[")):
        try:
            return list(_from_json(text, name))
        except json.JSONDecodeError as error:
            json_error = error  # It may be YAML in flow style.
    try:
        return yaml_loader.load_written(text, name, _LIMITS, _Loader)
    except BadInput as error:
        if json_error and isinstance(error.__cause__, yaml.YAMLError):
            problem = f"line {json_error.lineno}: not valid JSON: {json_error.msg}"
            raise BadInput(f"{name}, {problem}") from json_error
        raise


def place_of(document: Document, dotted_path: str) -> str:
    """Where a field is, for a message. For JSON, only the document's first line is known."""
    if len(document.lines) == 1:
        return f"from line {document.lines[()]}"
    lines = {yaml_loader.dotted(path): line for path, line in document.lines.items()}
    path = dotted_path.removeprefix(".")
    while path not in lines:
        path = path[: max(path.rfind("."), path.rfind("["), 0)]
    return f"line {lines[path]}"


def _from_json(text: str, name: str) -> Iterator[Document]:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise BadInput(f"{name}: {key[:80]!r} is given twice")
            found[key] = value
        return found

    decoder = json.JSONDecoder(
        object_pairs_hook=mapping, parse_int=Unquoted, parse_float=Unquoted, parse_constant=Unquoted
    )
    position, line, room = 0, 1, MAX_VALUES
    while (start := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except RecursionError as error:
            raise BadInput(f"{name} is {_TOO_DEEP}") from error
        room -= _count(value, name, room)
        yield Document(value, {(): line})
        line += text.count("\n", start, position)


def _count(value: Any, name: str, room: int) -> int:
    """Count the values in `value`. Raises BadInput past `room` values, or another limit."""
    level, count, size = [value], 1, 0
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for each in level:
            if isinstance(each, str):
                size += len(each)
                if not each.isascii() and re.search("[\ud800-\udfff]", each):
                    raise BadInput(f"{name}: {each[:80]!a} is not valid Unicode text")
            elif isinstance(each, dict):
                below += [*each, *each.values()]
            elif isinstance(each, list):
                below += each
            if count + len(below) > room or size > _MAX_EXPANDED:
                raise BadInput(f"{name} {_TOO_LARGE}")
        if not below:
            return count
        level, count = below, count + len(below)
    raise BadInput(f"{name} is {_TOO_DEEP}")
