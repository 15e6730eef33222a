"""A table that remembers where each row came from, and the largest that is read."""

import difflib
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Ints
from frauddesk.data.files.secrets import secret_in
from frauddesk.data.masking import quoted
from frauddesk.data.names import folded
from frauddesk.errors import InputError

MOST_COLUMNS = 5_000
LONGEST_CELL = 100_000
DEEPEST_JSON = 32
_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")
_STRING = rb'"(?:[^"\\]|\\.)*+"'
CELL_TOO_LONG = (
    f"a cell is longer than the limit of {LONGEST_CELL:,} characters. "
    "Close any open quotation mark, or export the file without that column."
)

_NAMES_SHOWN = 30
_NUMBER = re.compile(r"-?[\d.]+(?:[eE][-+]?\d+)?(?: \(\d+\))?")  # a repeat is numbered

_GLIMPSE = 5_000


def check_width(name: str, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{name} has more columns than the limit of {MOST_COLUMNS:,}. Export fewer of them."
        )


def check_nesting(name: str, json: bytes) -> None:
    """Deep nesting overflows the parser's stack. Brackets inside strings are discounted last,
    because that is slow."""
    if _depth(json) > DEEPEST_JSON and _depth(re.sub(_STRING, b"", json)) > DEEPEST_JSON:
        raise InputError(f"{name} nests deeper than the limit of {DEEPEST_JSON}. Flatten it.")


def _depth(json: bytes) -> int:
    brackets = np.frombuffer(json.translate(None, _NOT_BRACKETS), np.uint8)
    return int(np.where(np.isin(brackets, list(b"[{")), 1, -1).cumsum().max(initial=0))


@dataclass(frozen=True)
class Table:
    """Cells, and the file and line that each row came from."""

    name: str  # without its folder
    frame: pl.DataFrame  # text where the format has no types
    row: Ints  # 0-based position among the data rows
    line: Ints  # of each data row in its own file, counted from 1 as a spreadsheet shows it
    files: tuple[tuple[str, int], ...]  # each file's name and its first data row
    separator: str | None = None  # of delimited text
    counts: dict[str, int] = field(default_factory=dict)  # of the rows that were not data
    unusable: dict[str, str] = field(default_factory=dict)  # column to why it can have no role
    ragged: dict[int, str] = field(default_factory=dict)  # row to how it misses the header's width

    @classmethod
    def of(cls, name: str, frame: pl.DataFrame) -> Self:
        """A table whose every row is data."""
        row = np.arange(frame.height)
        return cls(name, frame, row, row + 1, ((name, 0),))

    def __len__(self) -> int:
        return len(self.row)

    def where(self, kept: Bools) -> Self:
        if kept.all():
            return self
        return replace(self, frame=self.frame.filter(pl.Series(kept)), row=self.row[kept])

    def without(self, rows: Bools, why: str) -> Self:
        """The other rows, with those that are left out counted."""
        counts = self.counts | {why: int(rows.sum())}
        return replace(self.where(~rows), counts=counts, ragged={})

    @cached_property
    def secrets(self) -> list[str]:
        """The columns that hold passwords, PINs, security codes or access tokens."""
        return [name for name in self.frame.columns if secret_in(name, self.cells(name).values)]

    def shown(self, value: object) -> str:
        """A cell for a message. Beside secrets none is quoted, as a broken row moves them."""
        return "its value" if self.secrets else quoted(value)

    def place(self, index: int) -> str:
        row = self.row[index]
        name = next(name for name, first in reversed(self.files) if first <= row)
        return f"{name}, row {self.line[row]}"

    def find(self, name: str) -> str | None:
        """The column that a name means, allowing for letter case and stray spaces."""
        if name in self.frame:
            return name
        wanted = folded(name)
        matches = [column for column in self.frame.columns if folded(column) == wanted]
        if len(matches) > 1:
            raise InputError(
                f"In {self.name}, {quoted(name)} could be {' or '.join(map(quoted, matches))}. "
                "Write the name exactly."
            )
        return matches[0] if matches else None

    def require(self, name: str, purpose: str) -> str:
        """The column that a name means; `purpose` says what it is for, as "for --time"."""
        found = self.find(name)
        if found is None:
            raise InputError(
                f"{self.name} has no column {quoted(name)} {purpose}. {self.hint(name)}"
            )
        if found in self.unusable:
            raise InputError(self.unusable[found])
        return found

    def require_parts(self, spelling: str, purpose: str) -> tuple[str, ...]:
        return tuple(self.require(part, purpose) for part in self.parts(spelling))

    def parts(self, spelling: str) -> list[str]:
        """The names in `A+B`, unless a column is called just that."""
        return [spelling] if self.find(spelling) else [p.strip() for p in spelling.split("+")]

    def hint(self, name: str) -> str:
        columns = self.frame.columns
        if len(columns) > 1 and all(map(_NUMBER.fullmatch, columns)):
            return (
                "Its header holds only numbers. If that is a row of data, give --no-header and "
                "name the columns by position, as in --id column1 --time column2."
            )
        by_fold = {folded(column): column for column in columns}
        if close := difflib.get_close_matches(folded(name), by_fold, n=1, cutoff=0.75):
            return f"Did you mean {quoted(by_fold[close[0]])}?"
        more = ", ..." if len(columns) > _NAMES_SHOWN else "."
        return f"Its columns are {', '.join(map(quoted, columns[:_NAMES_SHOWN]))}{more}"

    def cells(self, column: str) -> "Cells":
        # Polars takes names such as `*` for patterns, so the values go under a name of ours.
        return Cells(self, column, self.frame.get_column(column).alias("cell"))


class CellError(InputError):
    """One cell is wrong. `column` and `problem` say so without naming a file or a flag."""

    def __init__(self, message: str, column: str = "", problem: str = "") -> None:
        super().__init__(message)
        self.column, self.problem = column, problem


@dataclass(frozen=True)
class Cells:
    """One column of a table."""

    table: Table
    name: str
    values: pl.Series

    def reject(
        self, bad: pl.Series | Bools, problem: str, file_fix: str = "", *, setting: str = ""
    ) -> None:
        """Stop at the first bad cell, if any. `problem` continues a sentence about its text, and
        `file_fix` is advice that is of no use for a single request. A `setting` could say what such
        cells mean."""
        found = pl.Series(values=bad).alias("bad").arg_true()
        if found.is_empty():
            return
        value = self.values[found[0]]
        text = "a blank" if value is None or value == "" else self.table.shown(value)
        others = f" The same goes for {len(found) - 1:,} more." if len(found) > 1 else ""
        place = f"{self.table.place(found[0])}, column {quoted(self.name)}"
        message = f"{place}: {text} {problem} {file_fix}".rstrip() + others
        error = CellError(message, self.name, f"{text} {problem}")
        if setting:
            cells = self.values.gather(found).unique(maintain_order=True).cast(pl.String)
            hidden = self.name in self.table.secrets or self.table.ragged
            error.settled_by(setting, () if hidden else cells.drop_nulls(), self.name)
        raise error


def glimpse(table: Table, name: str) -> pl.Series:
    """Enough of a column's filled cells, from all over the file, to see what it holds."""
    values = table.cells(name).values.drop_nulls()
    return values.gather_every(len(values) // _GLIMPSE + 1)
