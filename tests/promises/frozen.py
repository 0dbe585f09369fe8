"""Reads a release's samples."""

import contextlib
import json
import sqlite3


def load(path):
    return json.loads(path.read_text())


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def sql(settings, statement, *values):
    with contextlib.closing(sqlite3.connect(f"{settings.bus.data_dir}/bus.db")) as database:
        rows = database.execute(statement, values).fetchall()
        database.commit()
        return rows


def lost(old, new, path=""):
    """What `old` says and `new` does not. A later release may say more."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [at for key in old for at in lost(old[key], new.get(key), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [at for pair in zip(old, new, strict=True) for at in lost(*pair, f"{path}[]")]
    return [] if old == new else [path]
