"""Typed transactions with their outcomes, in a shape that can be cut up and put together."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.data.outcomes import OutcomeLog, Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.spark.distributed import Distributed


@dataclass(frozen=True)
class Partition:
    """Typed transactions with their outcomes.

    Rows in order of arrival. A whole partition has every row of a stretch of time.
    """

    position: Ints  # in order of arrival among all the transactions
    transactions: Transactions
    log: OutcomeLog | None
    delay: int | None
    wanted: Bools  # the rows whose features are needed; the others are only history

    def __len__(self) -> int:
        return len(self.position)

    @property
    def time(self) -> Ints:
        return self.transactions.time

    @cached_property
    def outcomes(self) -> Outcomes | None:
        return Outcomes(self.log, self.time, self.delay) if self.log else None

    def narrowed(self, columns: Collection[str], *, outcomes: bool) -> Self:
        """Only what some features read."""
        own = self.transactions
        kept = {name: own.columns.get_column(name) for name in sorted(columns)}
        # The positions stand in for the rows' numbers, and are sent once.
        narrow = replace(own, row=self.position, id=None, columns=frame_of(kept, len(self)))
        return replace(self, transactions=narrow, log=self.log if outcomes else None)

    def take(self, rows: Ints) -> Self:
        own, log, position = self.transactions, self.log, self.position[rows]
        transactions = replace(
            own,
            row=position if own.row is self.position else own.row[rows],
            id=None if own.id is None else own.id[rows],
            time=own.time[rows],
            amount=None if own.amount is None else own.amount[rows],
            columns=own.columns[rows] if own.columns.width else frame_of({}, len(rows)),
            refused=None if own.refused is None else own.refused[rows],
        )
        if log:
            by_row, offsets = self._reports
            owner, place = expanded(offsets[rows], offsets[rows + 1])
            kept = by_row[place]
            reports = owner, log.fraud[kept], log.known_at[kept], log.source[kept]
            log = OutcomeLog(*reports, log.sources, log.unknowable[rows])
        return type(self)(position, transactions, log, self.delay, self.wanted[rows])

    def where(self, kept: Bools) -> Self:
        return self.take(np.flatnonzero(kept))

    @cached_property
    def _reports(self) -> tuple[Ints, Ints]:
        """The log's entries in order of row, and where each row's begin."""
        about = self.log.position if self.log else np.arange(0)
        counts = np.bincount(about, minlength=len(self))
        return np.argsort(about, kind="stable"), np.append(0, counts.cumsum())


@dataclass(frozen=True)
class Partitions:
    """All the transactions, with a whole partition in each task."""

    spread: Distributed[Partition]
    cuts: Ints  # the time at which each but the first begins
    firsts: Ints  # the position of each one's first row, and then the number of rows

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def between(self, start: int, end: int) -> range:
        """Those that may have rows from one moment to just before another."""
        return range(self.cuts.searchsorted(start, side="right"), self.cuts.searchsorted(end) + 1)


def stacked(parts: Sequence[Partition]) -> Partition:
    """One after another, as they are given."""
    own, position = [p.transactions for p in parts], np.concatenate([p.position for p in parts])
    ids = [one.id for one in own if one.id is not None]
    amounts = [one.amount for one in own if one.amount is not None]
    refusals = [one.refused for one in own if one.refused is not None]
    columns = frame_of({}, len(position))
    if own[0].columns.width:
        columns = pl.concat([one.columns for one in own], rechunk=True)
    transactions = replace(
        own[0],
        row=np.concatenate([one.row for one in own]),
        id=pl.concat(ids, rechunk=True) if ids else None,
        time=np.concatenate([one.time for one in own]),
        amount=np.concatenate(amounts) if amounts else None,
        columns=columns,
        refused=np.concatenate(refusals) if refusals else None,
    )
    log = None
    if logs := [part.log for part in parts if part.log]:
        firsts = np.cumsum([0, *map(len, parts)])
        log = OutcomeLog(
            position=np.concatenate([log.position + firsts[n] for n, log in enumerate(logs)]),
            fraud=np.concatenate([log.fraud for log in logs]),
            known_at=np.concatenate([log.known_at for log in logs]),
            source=np.concatenate([log.source for log in logs]),
            sources=logs[0].sources,
            unknowable=np.concatenate([log.unknowable for log in logs]),
        )
    wanted = np.concatenate([part.wanted for part in parts])
    return Partition(position, transactions, log, parts[0].delay, wanted)


def merged(parts: Sequence[Partition]) -> Partition:
    """Parts of different partitions, in order of arrival."""
    return stacked(sorted(parts, key=lambda part: part.position[:1].tolist()))


def frame_of(columns: dict[str, pl.Series], rows: int) -> pl.DataFrame:
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=rows)


def expanded(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Every number in each of some ranges, after the index of its range."""
    lengths = ends - starts
    which = np.repeat(np.arange(len(lengths)), lengths)
    return which, np.arange(len(which)) + (starts - lengths.cumsum() + lengths)[which]


def by_task(task: Ints) -> Iterator[tuple[int, Ints]]:
    """Each task that gets anything, with its rows in order. A negative task gets nothing."""
    order = pl.Series(task).to_frame("task").with_row_index().sort("task", maintain_order=True)
    rows, task = order["index"].to_numpy().astype(np.int64), order["task"].to_numpy()
    starts = np.flatnonzero(np.diff(task, prepend=-1) > 0)
    for start, own in zip(starts, np.split(rows, starts)[1:], strict=True):
        yield int(task[start]), own


def drawn(values: Ints | pl.Series, share: Floats | float, seed: int) -> Bools:
    """A sample by the hash of each value, which is the same however the rows are split."""
    chosen: Bools = pl.Series(values).hash(seed).to_numpy() / 2.0**64 <= share
    return chosen
