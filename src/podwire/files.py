"""Opens text files as people really save them: gzipped, with a BOM, or in UTF-16."""

import codecs
import itertools
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from podwire.errors import BadInput

_CHUNK = 1 << 18
_MAX_SMALL_FILE = 4 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def raw_chunks(path: str) -> Iterator[bytes]:
    """The bytes of a file as they become available; `-` is standard input."""
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            while chunk := file.read1(_CHUNK):  # type: ignore[union-attr]
                yield chunk
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror or error}") from error


def utf8_chunks(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Undo compression and encoding."""
    head, chunks = _peek(chunks)
    if head.startswith(b"\x1f\x8b"):
        head, chunks = _peek(_gunzip(chunks, name))
    encoding = _wide_encoding(head)
    if encoding is None:
        yield next(chunks).removeprefix(codecs.BOM_UTF8)
        yield from chunks
    else:
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        yield from (decoder.decode(chunk).encode() for chunk in chunks)


def read_text(path: str) -> str:
    """A whole settings-sized file."""
    data = b""
    for chunk in utf8_chunks(raw_chunks(path), path):
        data += chunk
        if len(data) > _MAX_SMALL_FILE:
            raise BadInput(f"{path} is larger than 4 MiB: is it the right file?")
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from error


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= 4:
            break
    return head, itertools.chain([head], chunks)


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    zeros = [byte == 0 for byte in head[:4]]
    if zeros == [False, True, False, True]:
        return "utf-16-le"
    return "utf-16-be" if zeros == [True, False, True, False] else None


def _gunzip(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    member = zlib.decompressobj(wbits=31)
    for chunk in chunks:
        while chunk:
            if member.eof:
                member = zlib.decompressobj(wbits=31)
            try:
                yield member.decompress(chunk, _CHUNK)
            except zlib.error as error:
                raise BadInput(f"{name} is a damaged gzip file: {error}") from error
            chunk = member.unused_data if member.eof else member.unconsumed_tail
    yield member.flush()
    if not member.eof:
        raise BadInput(f"{name} is a gzip file that was cut off; all before the cut was read")
