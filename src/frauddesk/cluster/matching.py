"""Brings together the rows that are about one transaction: its repeats and its outcomes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

import numpy as np
import polars as pl

from frauddesk.arrays import Ints
from frauddesk.cluster.files import LargeTable, Piece
from frauddesk.cluster.slabs import by_task, drawn
from frauddesk.cluster.spread import Spread
from frauddesk.data.values.text import as_text

Identify = Callable[[Piece], pl.Series]  # gives equal values to the rows that must meet


def glimpse(table: LargeTable, share: float, identify: Identify | None = None) -> Piece:
    """A share of the rows, picked by what identifies them, or by default by all their cells."""
    picked_by = identify or by_cells(table.empty.frame.columns)

    def some(piece: Piece) -> Piece:
        if share >= 1:
            return piece
        return piece.take(np.flatnonzero(drawn(picked_by(piece), share, seed=0)))

    return table.empty.joined(list(table.pieces.map(some).each()))


def by_cells(columns: Sequence[str]) -> Identify:
    return lambda piece: pl.DataFrame({c: piece.cells(c).values for c in columns}).hash_rows()


def by_id(column: str | None) -> Identify:
    """Ids that differ only in leading zeros or letter case meet too, so that it is noticed."""

    def identify(piece: Piece) -> pl.Series:
        ids = as_text(piece.cells(column or piece.frame.columns[0]).values)
        return ids.str.to_lowercase().str.strip_chars_start("0")

    return identify


def matched(
    tables: Sequence[LargeTable], identities: Sequence[Identify], size: int
) -> Spread[list[Piece]]:
    """For each task, a piece of every table."""
    tasks = sum(table.rows for table in tables) // size + 1
    numbered = [table.pieces.map(partial(_numbered, n)) for n, table in enumerate(tables)]
    empty = [table.empty for table in tables]

    def sent(_: int, item: tuple[int, Piece]) -> Iterator[tuple[int, tuple[int, Piece]]]:
        number, piece = item
        if len(piece):
            task: Ints = (identities[number](piece).hash() % tasks).cast(pl.Int64).to_numpy()
            yield from ((to, (number, piece.take(rows))) for to, rows in by_task(task))

    def opened(parcels: list[tuple[int, Piece]]) -> list[Piece]:
        return [one.joined([p for n, p in parcels if n == own]) for own, one in enumerate(empty)]

    return reduce(Spread.beside, numbered).send(sent).deliver(tasks).map(opened)


def _numbered(number: int, piece: Piece) -> tuple[int, Piece]:
    return number, piece


def time_cuts(time: Ints, rows: int, size: int) -> Ints:
    """Where to cut `rows` transactions into slabs, given the times of a glimpse of them."""
    time, slabs = np.sort(time), rows // size + 1
    return np.unique(time[np.arange(slabs) * len(time) // slabs])[1:]
