"""Runs checked conditions in an in-memory SQLite, for one row or many, so that both agree."""

import math
import re
import sqlite3
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from frauddesk.arrays import Bools, Ints

Values = pl.Series | NDArray[Any] | list[Any]  # of one operand

_CHUNK = 100_000
_FEW = 8  # rows, for which filling a table costs more than it saves
_MANY = 5_000  # rows, for which it pays to find their distinct values
_STRUCTURE = re.compile(r"'[^']*'|[()]| (?:AND|OR|BETWEEN) ")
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
        self._lock = threading.Lock()
        self._db = _connect(names, lists)

    def hits(self, operands: Sequence[Values]) -> Bools:
        """A row per transaction and a column per condition. None and NaN are missing, and a
        condition that hangs on a missing value does not hit."""
        size = len(operands[0])
        hits = np.zeros((size, len(self._conditions)), bool, order="F")
        if size <= _FEW:
            rows = zip(*map(_cells, operands), strict=True)
            with self._lock, self._db as db:
                hits[:] = [db.execute(self._one, row).fetchone() for row in rows] or False
        elif size < _MANY:
            self._fill(hits, self._conditions, dict(enumerate(operands)))
        else:
            columns = [pl.Series(_cells(v) if isinstance(v, list) else v) for v in operands]
            variety = [one.gather_every(size // _MANY).n_unique() for one in columns]
            for index, condition in enumerate(self._conditions):
                hits[self._narrowed(condition, columns, variety), index] = True
        return hits

    def _narrowed(
        self, condition: str, columns: Sequence[pl.Series], variety: Sequence[int]
    ) -> Ints:
        """The rows that hit. Each part of `a AND b` is run once for each distinct value that it
        reads among the rows that are left, which are mostly few. Those with the least `variety`
        go first."""
        rows = pl.int_range(len(columns[0]), eager=True)
        parts = {part: places_read(part, len(columns)) or [0] for part in _conjuncts(condition)}
        for part in sorted(parts, key=lambda part: math.prod(variety[at] for at in parts[part])):
            if rows.is_empty():
                break
            places = parts[part]
            values = pl.DataFrame({f"v{place}": columns[place].gather(rows) for place in places})
            distinct = values.unique()
            hit = np.zeros((len(distinct), 1), bool)
            self._fill(hit, [part], dict(zip(places, distinct, strict=True)))
            if not hit.any():
                rows = rows.clear()
            elif not hit.all():
                rows = values.with_columns(row=rows).join(
                    distinct.filter(hit[:, 0]), on=values.columns, how="semi", nulls_equal=True
                )["row"]
        return rows.to_numpy()

    def _fill(self, hits: Bools, conditions: Sequence[str], operands: Mapping[int, Values]) -> None:
        names, marks = ", ".join(f"v{place}" for place in operands), ", ".join("?" * len(operands))
        for start in range(0, len(hits), _CHUNK):
            cells = [_cells(one[start : start + _CHUNK]) for one in operands.values()]
            with self._lock, self._db as db:
                db.executemany(
                    f"INSERT INTO operands ({names}) VALUES ({marks})", zip(*cells, strict=True)
                )
                for index, condition in enumerate(conditions):
                    found = db.execute(f"SELECT rowid - 1 FROM operands WHERE {condition}")
                    hits[start + np.fromiter((row for (row,) in found), np.int64), index] = True
                db.execute("DELETE FROM operands")


def _conjuncts(condition: str) -> list[str]:
    """The parts of `(a AND b)`, in which every operation has its own brackets."""
    depth, cuts = 0, [0]
    for token in _STRUCTURE.finditer(condition):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 1 and token[0] == " AND ":
            cuts += [token.start(), token.end() - 1]
        elif (depth == 1 and token[0] in (" OR ", " BETWEEN ")) or (
            depth == 0 and token.end() < len(condition)
        ):
            return [condition]
    if len(cuts) == 1 or not condition.startswith("("):
        return [condition]
    ends = zip(cuts[::2], [*cuts[1::2], len(condition) - 1], strict=True)
    return [part for start, end in ends for part in _conjuncts(condition[start + 1 : end])]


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
