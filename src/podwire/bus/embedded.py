"""The embedded bus: one SQLite file in WAL mode, shared by the processes of one machine.

Each topic has one partition, and a group has one working member: the latest to join.
Headers are not stored, since only other Kafka clients read them.
"""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from podwire import times
from podwire.bus.base import Delivery, Fenced, Message, OffsetsLost, Outgoing
from podwire.errors import BadInput, Unreachable
from podwire.schemas.topics import Topic
from podwire.settings.model import BusSettings

_FORMAT = 1
_APPLICATION_ID = 0x706F6477
_BATCH = 2000
_POLL_SECONDS = 0.05
_TRIM_EVERY = times.MINUTE
_TABLES = (
    "topics (name TEXT PRIMARY KEY, trimmed_to INTEGER NOT NULL DEFAULT 0)",
    "records (offset INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT, time INTEGER, key, value)",
    "state (topic TEXT, key BLOB, value BLOB, PRIMARY KEY (topic, key))",
    "writers (name TEXT PRIMARY KEY, epoch INTEGER NOT NULL, next_offset INTEGER)",
)


class EmbeddedBus:
    def __init__(self, settings: BusSettings) -> None:
        state_home = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
        self._path = Path(settings.data_dir or f"{state_home}/podwire").expanduser() / "bus.db"
        self._settings = settings
        self.description = f"the embedded bus at {self._path}"

    def ensure(self, topic: Topic, partitions: int | None = None) -> int:
        with contextlib.closing(self._open(create=True)) as database:
            database.run(
                "INSERT OR IGNORE INTO topics (name) VALUES (?)", database.name(topic.name)
            )
        return 1

    def partitions(self, topic: Topic) -> int:
        return len(self._query("SELECT 1 FROM topics WHERE name = ?", topic.name))

    def partition_of(self, topic: Topic, key: bytes) -> int:
        return 0

    def is_trimmed(self, topic: Topic, partition: int) -> bool:
        return bool(self._query("SELECT 1 FROM topics WHERE name = ? AND trimmed_to", topic.name))

    def reader(
        self, topic: Topic, partitions: Sequence[int] | None = None, since: int | None = None
    ) -> "_Reader":
        return _Reader(self._open(), topic, since=since or 0)

    def load(self, topic: Topic, partition: int, stop: threading.Event) -> dict[bytes, bytes]:
        return dict(self._query("SELECT key, value FROM state WHERE topic = ?", topic.name))

    def writer(self, name: str, stop: threading.Event) -> "_Writer":
        return _Writer(self._open(create=True), name, self._settings.retention)

    def join(self, group: str, topic: Topic, stop: threading.Event) -> "_Member":
        return _Member(self.writer(group, stop), topic)

    def committed(self, group: str, topic: Topic) -> dict[int, int]:
        query = "SELECT 0, next_offset FROM writers WHERE name = ? AND next_offset"
        return dict(self._query(query, group))

    def _open(self, *, create: bool = False) -> "_Database":
        return _Database(self._path, self._settings.prefix, create=create)

    def _query(self, sql: str, name: str) -> list[Any]:
        if not self._path.exists():
            return []
        with contextlib.closing(self._open()) as database:
            return database.run(sql, database.name(name))


class _Database:
    def __init__(self, path: Path, prefix: str, *, create: bool) -> None:
        self._path, self._prefix = path, prefix
        with self._errors():
            if create:
                path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self.connection = sqlite3.connect(
                path, timeout=60, isolation_level=None, check_same_thread=False
            )
        if not self.run("SELECT 1 FROM sqlite_schema LIMIT 1"):
            self._lay_out()
        if self.run("PRAGMA application_id") != [(_APPLICATION_ID,)]:
            raise BadInput(f"{path} is not podwire's database: choose another --data-dir")
        if self.run("PRAGMA user_version")[0][0] > _FORMAT:
            raise BadInput(f"{path} was written by a newer podwire: upgrade this one")

    def name(self, unprefixed: str) -> str:
        return self._prefix + unprefixed

    def run(self, sql: str, *values: object) -> list[Any]:
        with self._errors():
            return self.connection.execute(sql, values).fetchall()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self._errors(), self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        self.connection.close()

    def _lay_out(self) -> None:
        # Changing the journal mode does not wait for a lock, and roles may start together.
        for _ in range(100):
            with contextlib.suppress(sqlite3.OperationalError):
                self.connection.execute("PRAGMA journal_mode = WAL")
                break
            time.sleep(_POLL_SECONDS)
        with self.transaction():
            for table in _TABLES:
                self.run(f"CREATE TABLE IF NOT EXISTS {table}")
            self.run("CREATE INDEX IF NOT EXISTS records_by_topic ON records (topic, offset)")
            self.run(f"PRAGMA application_id = {_APPLICATION_ID}")
            self.run(f"PRAGMA user_version = {_FORMAT}")

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise Unreachable(
                f"cannot use the embedded bus at {self._path}: {error}; "
                "check its disk and permissions, or choose another --data-dir"
            ) from error


class _Reader:
    def __init__(
        self, database: _Database, topic: Topic, *, start: int = 0, since: int = 0
    ) -> None:
        self._database = database
        self._topic = database.name(topic.name)
        self._next, self._since = start, since
        self.caught_up = False

    def poll(self, timeout: float) -> list[Message]:
        deadline = time.monotonic() + timeout
        while True:
            rows = self._database.run(
                "SELECT 0, offset, key, value FROM records"
                " WHERE topic = ? AND offset >= ? AND time >= ? ORDER BY offset LIMIT ?",
                *(self._topic, self._next, self._since, _BATCH),
            )
            was_behind = not self.caught_up
            self.caught_up = self.caught_up or len(rows) < _BATCH
            if rows:
                self._next = rows[-1][1] + 1
            if rows or was_behind or time.monotonic() >= deadline:
                return list(map(Message._make, rows))
            time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        self._database.close()


class _Writer:
    def __init__(self, database: _Database, name: str, retention: int) -> None:
        self.database = database
        self._name = database.name(name)
        self._retention = retention
        self._trimmed_at: dict[str, int] = {}
        with database.transaction():
            database.run("INSERT OR IGNORE INTO writers (name, epoch) VALUES (?, 0)", self._name)
            database.run("UPDATE writers SET epoch = epoch + 1 WHERE name = ?", self._name)
            [(self._epoch, self.next_offset)] = database.run(
                "SELECT epoch, next_offset FROM writers WHERE name = ?", self._name
            )

    def commit(self, records: Sequence[Outgoing], next_offset: int | None = None) -> None:
        now, database = times.now(), self.database
        history, state = [], {}
        for record in records:
            topic = database.name(record.topic.name)
            if record.topic.compacted:
                state[topic, record.key] = record.value
            else:
                history.append((topic, now, record.key, record.value))
        with database.transaction():
            self._advance(next_offset)
            many = database.connection.executemany
            many("INSERT INTO records (topic, time, key, value) VALUES (?, ?, ?, ?)", history)
            many(
                "INSERT OR REPLACE INTO state VALUES (?, ?, ?)",
                [(*key, value) for key, value in state.items() if value is not None],
            )
            many(
                "DELETE FROM state WHERE topic = ? AND key = ?",
                [key for key, value in state.items() if value is None],
            )
            for topic in {row[0] for row in history}:
                if now - self._trimmed_at.get(topic, 0) >= min(_TRIM_EVERY, self._retention):
                    self._trim(topic, now)

    def close(self) -> None:
        self.database.close()

    def _advance(self, next_offset: int | None) -> None:
        changed = self.database.connection.execute(
            "UPDATE writers SET next_offset = coalesce(?, next_offset)"
            " WHERE name = ? AND epoch = ?",
            (next_offset, self._name, self._epoch),
        )
        if not changed.rowcount:
            raise Fenced(
                f"another process has taken over as {self._name} on the embedded bus; "
                "run each role once there, or use Kafka"
            )

    def _trim(self, topic: str, now: int) -> None:
        self._trimmed_at[topic] = now
        run = self.database.run
        [(first_kept,)] = run(
            "SELECT offset FROM records WHERE topic = ? AND time >= ? ORDER BY offset LIMIT 1",
            *(topic, now - self._retention),
        )
        expired = "FROM records WHERE topic = ? AND offset < ?"
        [(last,)] = run(f"SELECT max(offset) {expired}", topic, first_kept)
        if last:
            run(f"DELETE {expired}", topic, first_kept)
            run("UPDATE topics SET trimmed_to = ? WHERE name = ?", last + 1, topic)


class _Member:
    def __init__(self, writer: _Writer, topic: Topic) -> None:
        self._writer = writer
        self._topic = writer.database.name(topic.name)
        self._next: int = writer.next_offset or 0
        self._reader = _Reader(writer.database, topic, start=self._next)
        self._announced = self._paused = False

    def poll(self, timeout: float) -> Delivery:
        if not self._announced:
            self._announced = True
            return Delivery([0], [])
        if self._paused:
            time.sleep(timeout)
            return Delivery(None, [])
        messages = self._reader.poll(timeout)
        if messages:
            lost = "SELECT 1 FROM topics WHERE name = ? AND trimmed_to > ?"
            if self._next and self._writer.database.run(lost, self._topic, self._next):
                raise OffsetsLost(self._topic)
            self._next = messages[-1].offset + 1
        return Delivery(None, messages)

    def commit(self, records: Sequence[Outgoing], offsets: Mapping[int, int]) -> None:
        self._writer.commit(records, offsets.get(0))

    def pause(self, partition: int) -> None:
        self._paused = True

    def close(self) -> None:
        self._writer.close()
