import contextlib
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from podwire.schemas import quantities

NUMBERS = st.from_regex(r"\+?([0-9]{1,4}(\.[0-9]{0,4})?|\.[0-9]{1,4})", fullmatch=True)
UNITS = st.sampled_from(["", *"numkMGTPE", *(f"{u}i" for u in "KMGTPE"), "e3", "E-2", "e+10"])


@settings(max_examples=500)
@given(NUMBERS, UNITS)
def test_a_quantity_has_the_value_that_the_official_client_gives_it(number, unit):
    official = Fraction(parse_quantity(number + unit))
    if official > quantities.LARGEST:
        with pytest.raises(ValueError, match="largest quantity"):
            quantities.parse(number + unit)
    else:
        assert quantities.parse(number + unit) == official


@settings(max_examples=500)
@given(st.text("019.+-eEiKkMm_ \n٣/", max_size=6) | st.text() | st.floats() | st.integers())
def test_anything_is_refused_or_read_as_the_official_client_reads_it(text):
    value = None
    with contextlib.suppress(ValueError):
        value = quantities.parse(text)
    assert value is None or value == Fraction(parse_quantity(str(text)))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "NaN",
        "Infinity",
        "1_0",
        "1K",
        "1GB",
        "1 Gi",
        "1gi",
        "1\n",
        "٣",
        "1/2",
        "1e999999999",
        True,
    ],
)
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        quantities.parse(text)


def test_a_negative_amount_is_refused():
    with pytest.raises(ValueError, match="'-1Gi' is negative"):
        quantities.parse("-1Gi")


@pytest.mark.parametrize(
    ("amount", "text"),
    [(3 << 29, "1536Mi"), (2 << 30, "2Gi"), (1_500_000_000, "1500M"), (Fraction(21, 2), "11")],
)
def test_bytes_are_written_in_their_shortest_unit(amount, text):
    assert quantities.of_bytes(amount) == text


@given(st.integers(0, quantities.LARGEST))
def test_bytes_read_back_exactly(amount):
    assert quantities.parse(quantities.of_bytes(amount)) == amount
