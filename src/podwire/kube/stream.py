"""Reads a watch response in batches of raw lines.

urllib3 and http.client spend more on each chunk than podwire spends on the whole event, so
the body is taken from the socket and unframed here.
"""

import contextlib
import selectors
import ssl
from typing import Any

import urllib3

MAX_LINE = 64 << 20

_BATCH_BYTES = 2 << 20
_READ_BYTES = 1 << 16
_MAX_SIZE_LINE = 256


class Framing:
    """Bytes of an HTTP body in, whole lines out. It does no I/O."""

    def __init__(self, *, chunked: bool) -> None:
        self.ended = False
        self._chunked = chunked
        self._unparsed = b""
        self._left_in_chunk = 0
        self._partial: list[bytes] = []
        self._partial_size = 0

    def feed(self, data: bytes) -> list[bytes]:
        body = self._unchunk(data) if self._chunked else data
        lines, start = [], 0
        while (end := body.find(b"\n", start)) >= 0:  # `split` is several times slower.
            lines.append(body[start:end])
            start = end + 1
        rest = body[start:]
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial, self._partial_size = [], 0
        if rest:
            self._partial.append(rest)
            self._partial_size += len(rest)
            if self._partial_size > MAX_LINE:
                raise ConnectionError("a watch event is larger than 64 MiB")
        return [line for line in lines if len(line) > 1]

    def _unchunk(self, data: bytes) -> bytes:
        data = self._unparsed + data
        view, parts, position = memoryview(data), [], 0
        while position < len(data) and not self.ended:
            if self._left_in_chunk:
                part = view[position : position + self._left_in_chunk]
                parts.append(part)
                position += len(part)
                self._left_in_chunk -= len(part)
                continue
            # The search starts past the line break that ends the chunk before.
            end = data.find(b"\r\n", position + 1, position + _MAX_SIZE_LINE)
            if end < 0:
                if len(data) - position >= _MAX_SIZE_LINE:
                    raise ConnectionError("the watch stream has a damaged chunk")
                break
            self._left_in_chunk = _chunk_size(data[position:end])
            self.ended = self._left_in_chunk == 0
            position = end + 2
        self._unparsed = data[position:]
        return b"".join(parts)


def _chunk_size(line: bytes) -> int:
    with contextlib.suppress(ValueError):
        if (size := int(line.partition(b";")[0], 16)) >= 0:
            return size
    raise ConnectionError("the watch stream has a damaged chunk")


class WatchStream:
    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self._response = response
        self._framing = Framing(chunked=response.chunked)
        reader = response._fp.fp  # type: ignore[attr-defined]
        self._socket: Any = reader.raw._sock
        self._socket.settimeout(0)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._early = b""  # What was buffered along with the headers.
        with contextlib.suppress(ssl.SSLWantReadError):
            self._early = reader.read1(_READ_BYTES) or b""
        self.drained = False
        self.ended = False

    def read(self, timeout: float) -> list[bytes]:
        """The whole lines that have arrived, waiting up to `timeout` for the first bytes."""
        if self.drained:
            self._selector.select(timeout)
        parts, size = [self._early], 0
        self._early, self.drained = b"", False
        while size < _BATCH_BYTES:
            try:
                data = self._socket.recv(_READ_BYTES)
            except (ssl.SSLWantReadError, ssl.SSLWantWriteError, BlockingIOError):
                self.drained = True
                break
            except OSError:
                if not size:
                    raise
                data = b""
            if not data:
                self.ended = True
                break
            parts.append(data)
            size += len(data)
        lines = self._framing.feed(b"".join(parts))
        self.ended = self.ended or self._framing.ended
        return lines

    def close(self) -> None:
        self._selector.close()
        self._response.close()
        self._response.release_conn()
