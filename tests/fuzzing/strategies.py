"""Damage of two kinds: to bytes, and to one value inside a sound object.

With FUZZ_EXAMPLES=20000 the same tests run for longer, on new inputs each time.
"""

import copy
import itertools
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "0"))
fuzz = settings(
    max_examples=_EXAMPLES or 100,
    derandomize=not _EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

_AWKWARD = (
    *("", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "9999-12-31T23:59:59-23:59", "True"),
    *("9" * 30, "1e999", "{", "a/b", "..", "\0", "²", "{main}", "Failed", "100000000h"),
    *(-1, 0, 2**31, 2**62, 2**63 - 1, -(2**63), 2**70, 1e300, 253402300800000),
)
_SYNTAX = (
    *(b"\n", b"\r\n", b'"', b"\\", b"{", b"}", b"[", b"]", b"\0", b"\xff", b"\xef\xbb\xbf"),
    *(b"\\ud800", b"---\n", b"&a ", b"*a", b"!!set ", b"!!int ", b"? ", b"NaN", b"0\r\n", b"-"),
    *(b"!!float ", b"!!bool ", b"<<: ", b"\xff" * 9 + b"\x01", b"\xfe" * 8 + b"\x7f"),
)

json_values = st.recursive(
    st.sampled_from(_AWKWARD) | st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)


@st.composite
def damaged(draw, sound):
    data = draw(sound)
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        end = start + draw(st.sampled_from([0, 1, 2, 20, len(data)]))
        data = data[:start] + draw(st.sampled_from(_SYNTAX) | st.binary(max_size=4)) + data[end:]
    return data


@st.composite
def in_pieces(draw, data):
    cuts = sorted(draw(st.sets(st.integers(0, len(data)), max_size=8)) | {0, len(data)})
    return [data[start:end] for start, end in itertools.pairwise(cuts)]


@st.composite
def with_odd_values(draw, sound):
    value = copy.deepcopy(draw(sound))
    for _ in range(draw(st.integers(1, 3))):
        holder, key = draw(st.sampled_from(list(_places(value))))
        holder[key] = draw(json_values)
    return value


def _places(value):
    keys = range(len(value)) if isinstance(value, list) else value if type(value) is dict else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])
