"""Splits a file into its top-level values: JSON, however it is laid out, or YAML."""

import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import orjson
import yaml

from podwire.errors import BadInput
from podwire.settings.yaml_file import describe_syntax_error

T = TypeVar("T")

MAX_JSON_VALUE = 256 << 20
MAX_YAML = 32 << 20
MAX_DEPTH = 200

_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read(
    chunks: Iterator[bytes], name: str, parse: Callable[[bytes], T]
) -> Iterator[tuple[int, T]]:
    """Each value with its line number. `parse` gets JSON, and raises ValueError if it is not."""
    lines = enumerate(_lines(chunks, name), start=1)
    first = next((numbered for numbered in lines if numbered[1].strip()), None)
    if first is None:
        raise BadInput(f"{name} is empty: there is no recording in it")
    is_json = first[1].lstrip().startswith((b"{", b"["))
    split = _json_values if is_json else _yaml_values
    return split(itertools.chain([first], lines), name, parse)


def _lines(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    partial = bytearray()
    for chunk in chunks:
        if b"\0" in chunk[:4096]:
            raise BadInput(f"{name} is not a recording: it is not text")
        *whole, rest = chunk.split(b"\n")
        if whole:
            whole[0] = bytes(partial) + whole[0]
            partial.clear()
            yield from whole
        partial += rest
        if len(partial) > MAX_JSON_VALUE:
            raise BadInput(f"{name} has a line of more than 256 MiB: record it as a watch stream")
    yield bytes(partial)


def _json_values(
    lines: Iterator[tuple[int, bytes]], name: str, parse: Callable[[bytes], T]
) -> Iterator[tuple[int, T]]:
    pending = _Pending(name)
    for number, line in lines:
        if not pending.lines:
            # Files that were joined end to end have a byte order mark in each.
            line = line.removeprefix(b"\xef\xbb\xbf").strip()
            if not line:
                continue
            if line.endswith((b"}", b"]")):
                try:
                    value = parse(line)
                except ValueError:
                    pass
                else:
                    yield number, value
                    continue
        if pending.add(number, line):
            yield from pending.take(parse, at_end=False)
    yield from pending.take(parse, at_end=True)


class _Pending:
    """Lines that do not each hold one value."""

    def __init__(self, name: str) -> None:
        self.lines: list[bytes] = []
        self._name = name
        self._first = self._size = self._tried_at = 0

    def add(self, number: int, line: bytes) -> bool:
        """Whether to try parsing: at a likely end, and else rarely enough to stay linear."""
        if not self.lines:
            self._first, self._size, self._tried_at = number, 0, 0
        self.lines.append(line)
        self._size += len(line)
        if self._size > MAX_JSON_VALUE:
            raise self._error(self._first, "one value is over 256 MiB: record a watch stream")
        return line.startswith((b"}", b"]")) or self._size > 4 * self._tried_at + 65536

    def take(self, parse: Callable[[bytes], T], *, at_end: bool) -> Iterator[tuple[int, T]]:
        text = b"\n".join(self.lines).decode(errors="replace").rstrip()
        decoder, position, number = json.JSONDecoder(), 0, self._first
        self.lines = []
        while position < len(text):
            if text[position] in " \t\r\n\ufeff":
                number += text[position] == "\n"
                position += 1
                continue
            try:
                end = decoder.raw_decode(text, position)[1]
                value = parse(text[position:end].encode())
            except json.JSONDecodeError as error:
                self._keep_or_refuse(text, position, number, error, at_end)
                return
            except (RecursionError, ValueError) as error:
                raise self._error(number, "the JSON is nested too deeply to read") from error
            yield number, value
            number, position = number + text.count("\n", position, end), end

    def _keep_or_refuse(
        self, text: str, start: int, number: int, error: json.JSONDecodeError, at_end: bool
    ) -> None:
        on_last_line = "\n" not in text[error.pos :] and text[start] in "{["
        if on_last_line and not at_end:
            self.add(number, text[start:].encode())
            self._tried_at = self._size
        elif on_last_line and (error.pos > len(text) - 8 or error.msg.startswith("Unterminated")):
            raise self._error(number, "the file is cut off in this value; all before it was read")
        else:
            line = number + text.count("\n", start, error.pos)
            raise self._error(line, f"not valid JSON ({error.msg}); all before it was read")

    def _error(self, line: int, problem: str) -> BadInput:
        return BadInput(f"{self._name}, line {line}: {problem}")


def _yaml_values(
    lines: Iterator[tuple[int, bytes]], name: str, parse: Callable[[bytes], T]
) -> Iterator[tuple[int, T]]:
    data = bytearray()
    for number, line in lines:
        data += (b"" if data else b"\n" * (number - 1)) + line + b"\n"
        if len(data) > MAX_YAML:
            raise BadInput(
                f"{name} is not JSON, and is over the 32 MiB limit for YAML: use -o json"
            )
    text = data.decode(errors="replace")
    try:
        _check_shape(text, name)
        loader = _Loader(text)
        while loader.check_node():
            node = loader.get_node()
            if (value := loader.construct_document(node)) is not None:
                options = orjson.OPT_NON_STR_KEYS | orjson.OPT_NAIVE_UTC
                yield node.start_mark.line + 1, parse(orjson.dumps(value, str, options))
    except (yaml.YAMLError, ValueError, TypeError) as error:
        problem = describe_syntax_error(error, name)
        raise BadInput(f"{problem}; a recording is kubectl's JSON or YAML output") from error


def _check_shape(text: str, name: str) -> None:
    """libyaml builds values by recursion, and aliases can expand without bound."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise BadInput(f"{name} is nested more than {MAX_DEPTH} levels deep")
        if isinstance(event, yaml.AliasEvent):
            raise BadInput(f"{name} uses YAML aliases, which kubectl never prints: expand them")
