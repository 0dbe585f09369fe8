"""Instants and durations. Inside podwire both are whole milliseconds."""

import re
import time
from datetime import UTC, datetime, timedelta

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)(ms|[dhms])")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LATEST = (datetime(9999, 1, 1, tzinfo=UTC) - _EPOCH) // _MILLISECOND


def now() -> int:
    return time.time_ns() // 1_000_000


def to_datetime(instant: int) -> datetime:
    return _EPOCH + _MILLISECOND * min(instant, _LATEST)


def from_datetime(moment: datetime) -> int:
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // _MILLISECOND


def parse_instant(text: str) -> int:
    """Read an RFC 3339 time, or raise ValueError."""
    return from_datetime(datetime.fromisoformat(text.upper()))


def format_instant(instant: int) -> str:
    return to_datetime(instant).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_duration(text: str) -> int:
    """Read `90s`, `1h30m` or a bare number of seconds, or raise ValueError."""
    parts = text.strip().replace(" ", "")
    if parts[-1:].isdigit() and not any(letter.isalpha() for letter in parts):
        parts += "s"
    if not parts or _PART.sub("", parts):
        raise ValueError(f"{text!r} is not a duration: write it like 90s, 5m or 1h30m")
    return round(sum(float(amount) * _UNITS[unit] for amount, unit in _PART.findall(parts)))


def format_duration(length: int) -> str:
    """The two largest units, as kubectl shows ages."""
    parts: list[str] = []
    for unit in "dhms":
        amount, length = divmod(max(length, 0), _UNITS[unit])
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return "".join(parts[:2]) or "0s"
