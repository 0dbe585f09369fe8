"""Splits a file into its top-level values: JSON, however it is laid out, or YAML."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

from podwire.errors import BadInput
from podwire.replay import json_values, yaml_values
from podwire.replay.json_values import Damage, Line

_STARTS_OBJECT = re.compile(rb'\{\s*("|$)')
_LINES_BEFORE_JSON = 10


def read(
    chunks: Iterator[bytes], name: str, parse: Callable[[bytes], Any]
) -> Iterator[tuple[int, Any]]:
    """Each value with its line number, or a Damage in its place.

    `parse` gets JSON, and raises ValueError if it is not.
    """
    broken: list[BadInput] = []
    lines = _lines(_until_broken(chunks, broken), name)
    head, is_json = _look_ahead(lines)
    if head:
        split = json_values.split if is_json else yaml_values.split
        for line, value in split(itertools.chain(head, lines), name, parse):
            if not (broken and isinstance(value, Damage)):
                yield line, value
    if broken:
        raise broken[0]
    if not head:
        raise BadInput(f"{name} is empty: check the command that wrote it")


def _until_broken(chunks: Iterator[bytes], broken: list[BadInput]) -> Iterator[bytes]:
    """The error waits, so that what came before it is still read."""
    try:
        yield from chunks
    except BadInput as error:
        broken.append(error)


def _lines(chunks: Iterator[bytes], name: str) -> Iterator[Line]:
    partial, number = bytearray(), 1
    for chunk in chunks:
        *whole, rest = chunk.split(b"\n")
        if whole:
            whole[0] = bytes(partial) + whole[0]
            partial.clear()
            yield from enumerate(whole, start=number)
            number += len(whole)
        partial += rest
        if len(partial) > json_values.MAX_VALUE:
            raise BadInput(f"{name}, line {number}: over 256 MiB long: record a watch stream")
    yield number, bytes(partial)


def _look_ahead(lines: Iterator[Line]) -> tuple[list[Line], bool]:
    """JSON may follow a warning from kubectl, or the end of a value that was cut."""
    head: list[Line] = []
    for number, line in lines:
        if head or not json_values.is_filler(line):
            head.append((number, line))
            if _STARTS_OBJECT.match(line) or head[0][1].lstrip().startswith((b"{", b"[")):
                return head, True
        if len(head) > _LINES_BEFORE_JSON:
            break
    return head, False
