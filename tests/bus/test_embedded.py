"""What only the embedded bus can get wrong."""

import contextlib
import sqlite3
import threading

import pytest

from podwire import bus as buses
from podwire import times
from podwire.bus import base, embedded
from podwire.errors import BadInput, Unreachable
from podwire.monitoring import health
from podwire.schemas import topics
from podwire.settings.model import BusSettings

INPUT, STATE = topics.POD_EVENTS, topics.state_of("test")
NEVER = threading.Event()


@pytest.fixture
def bus(tmp_path):
    connected = buses.connect(BusSettings(data_dir=str(tmp_path)))
    connected.ensure(INPUT)
    return connected


def write_at(bus, monkeypatch, days, *records):
    monkeypatch.setattr(times, "now", lambda: days * times.DAY - times.MINUTE)
    with contextlib.closing(bus.writer("writer", NEVER)) as writer:
        monkeypatch.setattr(times, "now", lambda: days * times.DAY)
        writer.commit(records)


def test_retention_removes_old_records_and_keeps_state(bus, monkeypatch):
    write_at(
        bus, monkeypatch, 1, base.Outgoing(INPUT, b"k", b"old"), base.Outgoing(STATE, b"k", b"v")
    )
    write_at(bus, monkeypatch, 3, base.Outgoing(INPUT, b"k", b"recent"))
    assert not bus.is_trimmed(INPUT, 0)

    write_at(bus, monkeypatch, 9, base.Outgoing(INPUT, b"k", b"new"))

    assert [m.value for batch in base.to_end(bus.reader(INPUT)) for m in batch] == [
        b"recent",
        b"new",
    ]
    assert bus.is_trimmed(INPUT, 0)
    assert bus.load(STATE, 0, NEVER) == {b"k": b"v"}


@pytest.mark.parametrize(("read", "stops"), [(1, True), (2, False)])
def test_a_consumer_stops_only_if_retention_took_what_it_had_not_read(
    bus, monkeypatch, read, stops
):
    write_at(bus, monkeypatch, 1, *[base.Outgoing(INPUT, b"k", b"old")] * 2)
    with contextlib.closing(bus.join("group", INPUT, NEVER)) as member:
        member.poll(0)
        member.commit([], {0: member.poll(0).messages[read - 1].offset + 1})
    write_at(bus, monkeypatch, 9, base.Outgoing(INPUT, b"k", b"new"))

    with contextlib.closing(bus.join("group", INPUT, NEVER)) as member:
        member.poll(0)
        with pytest.raises(base.OffsetsLost) if stops else contextlib.nullcontext():
            assert [message.value for message in member.poll(0).messages] == [b"new"]


def test_after_a_long_stop_consumers_get_a_moment_to_read_what_they_had_left(bus, monkeypatch):
    write_at(bus, monkeypatch, 1, base.Outgoing(INPUT, b"k", b"old"))
    monkeypatch.setattr(times, "now", lambda: 30 * times.DAY)

    with contextlib.closing(bus.writer("writer", NEVER)) as writer:
        writer.commit([base.Outgoing(INPUT, b"k", b"new")])

    assert not bus.is_trimmed(INPUT, 0)


def test_the_file_levels_off_under_retention(bus, monkeypatch, tmp_path):
    sizes = []
    for day in range(1, 41):
        records = [base.Outgoing(INPUT, b"k", bytes(500))] * 300
        records += [base.Outgoing(STATE, b"%d/%d" % (day, n), bytes(500)) for n in range(300)]
        records += [base.Outgoing(STATE, b"%d/%d" % (day - 2, n), None) for n in range(300)]
        write_at(bus, monkeypatch, day, *records)
        sizes.append(sum(file.stat().st_size for file in tmp_path.glob("bus.db*")))

    assert sizes[-1] <= 1.03 * sizes[15]
    assert len(bus.load(STATE, 0, NEVER)) == 600


def test_a_member_reports_its_lag(bus, monkeypatch):
    monkeypatch.setattr(embedded, "_LAG_SECONDS", 0)
    write_at(bus, monkeypatch, 1, *[base.Outgoing(INPUT, b"k", b"x")] * 2500)

    with health.role("test") as pulse, contextlib.closing(bus.join("g", INPUT, NEVER)) as member:
        member.poll(0)
        lags = [member.poll(0) and pulse.lag for _ in range(3)]

    assert lags == [2500, 500, 0]


def test_the_latest_member_of_a_group_takes_over(bus):
    with contextlib.closing(bus.join("group", INPUT, NEVER)) as old:
        bus.join("group", INPUT, NEVER).close()

        with pytest.raises(base.Fenced):
            old.commit([], {0: 1})


def test_reading_creates_no_file(tmp_path):
    assert buses.connect(BusSettings(data_dir=str(tmp_path / "none"))).partitions(INPUT) == 0
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [("user_version = 99", "newer podwire"), ("application_id = 1", "not podwire's database")],
)
def test_a_database_that_is_not_ours_to_read_is_refused(bus, tmp_path, change, message):
    with contextlib.closing(sqlite3.connect(tmp_path / "bus.db")) as database:
        database.execute(f"PRAGMA {change}")

    with pytest.raises(BadInput, match=message):
        bus.partitions(INPUT)


def test_a_file_that_is_no_database_is_named_and_left_as_it_was(tmp_path):
    (tmp_path / "bus.db").write_text("notes\n" * 100)

    with pytest.raises(Unreachable, match=r"bus\.db: file is not a database"):
        buses.connect(BusSettings(data_dir=str(tmp_path))).ensure(INPUT)
    assert (tmp_path / "bus.db").read_text() == "notes\n" * 100
