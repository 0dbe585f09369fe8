import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podwire.kube import stream
from podwire.kube.stream import Framing

LINES = st.lists(st.binary(min_size=2).map(lambda line: line.replace(b"\n", b"n")), max_size=6)
CUTS = st.lists(st.integers(0, 200), max_size=12)


def pieces(data, cuts):
    edges = sorted({0, len(data), *(cut for cut in cuts if cut < len(data))})
    return [data[start:end] for start, end in itertools.pairwise(edges)]


@given(LINES, CUTS, CUTS)
def test_lines_come_out_whole_however_they_are_chunked_and_received(lines, chunk_cuts, read_cuts):
    body = b"".join(line + b"\n" for line in lines)
    chunks = (b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in pieces(body, chunk_cuts))
    framing = Framing(chunked=True)

    received = pieces(b"".join(chunks) + b"0\r\n\r\n", read_cuts)

    assert [line for data in received for line in framing.feed(data)] == lines
    assert framing.ended


@given(LINES, CUTS)
def test_a_body_that_a_proxy_does_not_chunk_reads_the_same(lines, cuts):
    framing = Framing(chunked=False)
    received = pieces(b"".join(line + b"\n" for line in lines) + b"half a li", cuts)

    assert [line for data in received for line in framing.feed(data)] == lines


@pytest.mark.parametrize("data", [b"zz\r\nabc", b"-3\r\nabc", b"1" * 300])
def test_a_damaged_chunk_breaks_the_connection(data):
    with pytest.raises(ConnectionError, match="damaged chunk"):
        Framing(chunked=True).feed(data)


def test_a_line_without_end_is_refused(monkeypatch):
    monkeypatch.setattr(stream, "MAX_LINE", 10)

    with pytest.raises(ConnectionError, match="larger than"):
        Framing(chunked=False).feed(b"x" * 11)
