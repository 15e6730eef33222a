"""Runs checked conditions in an in-memory SQLite, for one row or many, so that both agree."""

import math
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frauddesk.arrays import Bools

Values = pl.Series | NDArray[Any] | list[Any]  # of one operand

_CHUNK = 100_000
_FEW = 8  # rows, for which filling a table costs more than it saves
_FUNCTIONS = {
    "abs", "coalesce", "instr", "length", "like", "listed", "lower", "remainder", "substr",
}  # fmt: skip
_ALLOWED = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_INSERT,
    sqlite3.SQLITE_DELETE,
    sqlite3.SQLITE_TRANSACTION,
}


class Evaluator:
    """Runs conditions, which call operands `v0`, `v1`, ... and lists `listed(NUMBER, value)`."""

    def __init__(
        self, conditions: Sequence[str], width: int, lists: Sequence[Callable[[Any], bool]]
    ) -> None:
        self._conditions = conditions
        names = [f"v{index}" for index in range(width)]
        row = ", ".join(f"? AS {name}" for name in names)
        self._one = f"SELECT {', '.join(conditions)} FROM (SELECT {row})"
        self._insert = f"INSERT INTO operands VALUES ({', '.join('?' * width)})"
        self._lock = threading.Lock()
        self._db = _connect(names, lists)

    def hits(self, operands: Sequence[Values]) -> Bools:
        """A row per transaction and a column per condition. None and NaN are missing, and a
        condition that hangs on a missing value does not hit."""
        size = len(operands[0])
        hits = np.zeros((size, len(self._conditions)), bool, order="F")
        for start in range(0, size, _CHUNK):
            rows = zip(*(_cells(one[start : start + _CHUNK]) for one in operands), strict=True)
            with self._lock, self._db as db:
                if size <= _FEW:
                    hits[:] = [db.execute(self._one, row).fetchone() for row in rows]
                    break
                db.executemany(self._insert, rows)
                for index, condition in enumerate(self._conditions):
                    found = db.execute(f"SELECT rowid - 1 FROM operands WHERE {condition}")
                    hits[start + np.fromiter((row for (row,) in found), np.int64), index] = True
                db.execute("DELETE FROM operands")
        return hits


def places_read(condition: str, width: int) -> list[int]:
    """The operands that a condition reads, as SQLite reports them while compiling it."""
    names, read = [f"v{index}" for index in range(width)], set()

    def note(action: int, table: str | None, name: str | None, *rest: str | None) -> int:
        if action == sqlite3.SQLITE_READ:
            read.add(name)
        return _authorise(action, table, name, *rest)

    with closing(_connect(names, [])) as db:
        db.set_authorizer(note)
        db.execute(f"SELECT {condition} FROM operands")
    return [place for place, name in enumerate(names) if name in read]


def _connect(names: Sequence[str], lists: Sequence[Callable[[Any], bool]]) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", check_same_thread=False)
    db.execute(f"CREATE TABLE operands ({', '.join(names)})")
    db.create_function("listed", 2, lambda i, v: None if v is None else lists[i](v))
    # SQLite's own lower() knows only ASCII, and its % only whole numbers.
    db.create_function("lower", 1, lambda text: text and text.lower(), deterministic=True)
    db.create_function("remainder", 2, _remainder, deterministic=True)
    db.set_authorizer(_authorise)
    return db


def _cells(values: Values) -> list[Any]:
    """Text, or else floats: SQLite divides integers without their fractions."""
    if isinstance(values, pl.Series):
        return (values if values.dtype == pl.String else values.cast(pl.Float64)).to_list()
    if isinstance(values, list):
        return [one if one is None or isinstance(one, str) else float(one) for one in values]
    return list(values.tolist())


def _remainder(number: float | None, divisor: float | None) -> float | None:
    if number is None or not divisor or math.isinf(number):
        return None
    return math.fmod(number, divisor)


def _authorise(action: int, _: str | None, name: str | None, *__: str | None) -> int:
    """A bundle may come from elsewhere, so SQLite itself refuses files, loops and aggregates."""
    allowed = name in _FUNCTIONS if action == sqlite3.SQLITE_FUNCTION else action in _ALLOWED
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
