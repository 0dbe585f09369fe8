import pytest

from podwire import times


@pytest.mark.parametrize(
    ("text", "length"),
    [("90s", 90_000), ("1h 30m", 5_400_000), ("1.5", 1500), ("250ms", 250), ("2d", 2 * times.DAY)],
)
def test_a_duration_has_units_or_is_seconds(text, length):
    assert times.parse_duration(text) == length


@pytest.mark.parametrize("text", ["", "-5m", "5w", "1h30", "1 0s", "1e3", "m", "1:30", "1.2.3s"])
def test_anything_else_is_no_duration(text):
    with pytest.raises(ValueError, match="not a duration"):
        times.parse_duration(text)


def test_a_duration_is_shown_in_its_two_largest_units():
    lengths = (-1, 999, 61_000, times.HOUR + 5000, times.DAY + times.HOUR + times.MINUTE)
    assert list(map(times.format_duration, lengths)) == ["0s", "0s", "1m1s", "1h", "1d1h"]


@pytest.mark.parametrize(
    "text",
    ["2026-03-01t12:00:00.123456789z", "2026-03-01T14:00:00.123+02:00", "2026-03-01 12:00:00.123"],
)
def test_a_time_is_kept_in_utc_to_the_millisecond(text):
    assert times.format_instant(times.parse_instant(text)) == "2026-03-01T12:00:00.123Z"


def test_an_absurd_instant_can_still_be_shown():
    assert [times.to_datetime(instant).year for instant in (-(10**18), 10**18)] == [1970, 9999]
