"""Reads new transactions and their history into partitions, as a bundle's schema remembers."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from frauddesk.arrays import Ints
from frauddesk.bundle.bundle import Bundle
from frauddesk.data.joining.sources import OutcomeSources
from frauddesk.data.rows.order import TypedRows
from frauddesk.data.rows.timing import adapted, time_cells
from frauddesk.data.schema import Schema
from frauddesk.data.scoring_data import (
    LargerFiles,
    NoTransactionsError,
    ScoringData,
    load_for_scoring,
)
from frauddesk.data.values.times import parse_times
from frauddesk.spark.files import LargeTable, Piece
from frauddesk.spark.loading import Identify, by_id, glimpse, matched, time_cuts
from frauddesk.spark.partitions import Partition, Partitions, by_task, stacked
from frauddesk.spark.routes import SEEN_PER_TASK

_GLIMPSED = 200_000  # rows, at least

_Parcel = Partition | Counter[str]


@dataclass(frozen=True)
class SparkScoringData:
    """New transactions and their history, in partitions. The new rows are the wanted ones."""

    partitions: Partitions
    has_history: bool
    has_labels: bool
    last_moment: int  # of the last transaction or report
    counts: dict[str, int]


@dataclass(frozen=True)
class _Loader:
    schema: Schema
    delay: int | None
    needed: Collection[str]
    has_history: bool
    larger: LargerFiles

    def load(self, pieces: Sequence[Piece]) -> ScoringData:
        """From pieces of the new rows, of any history and of each labels file."""
        return load_for_scoring(
            self.schema,
            pieces[0],
            pieces[1] if self.has_history else None,
            pieces[1 + self.has_history :],
            delay=self.delay,
            needed=self.needed,
            larger=self.larger,
        )

    def calling_legitimate(self, pieces: list[Piece]) -> set[int]:
        """The labels files that call one of these transactions legitimate."""
        if (outcomes := self.load(pieces).outcomes) is None:
            return set()
        own = len(outcomes.log.sources) - len(pieces[1 + self.has_history :])
        return set((np.unique(outcomes.log.source[~outcomes.log.fraud]) - own).tolist())

    def sent(self, cuts: Ints, _: int, pieces: list[Piece]) -> Iterator[tuple[int, _Parcel]]:
        batch = self.load(pieces)
        own, log = batch.transactions, batch.outcomes.log if batch.outcomes else None
        rows = Partition(own.row, own, log, self.delay, batch.new)
        for task, some in by_task(cuts.searchsorted(own.time, side="right")):
            yield task, rows.take(some)
        yield 0, Counter(batch.counts)


def load_batch(
    bundle: Bundle,
    tables: Sequence[LargeTable],
    labels: Sequence[LargeTable],
    size: int,
) -> SparkScoringData:
    """`tables` are the new transactions, and their history if there is one."""
    schema, rows = bundle.reading, sum(table.rows for table in tables)
    loader = _Loader(schema, bundle.label_delay, bundle.columns, len(tables) > 1, LargerFiles())
    identities = [_identity(table, schema) for table in tables]
    share = max(_GLIMPSED / max(rows, 1), SEEN_PER_TASK / size)
    glimpses = [
        glimpse(table, share, identify if schema.id else None)
        for table, identify in zip(tables, identities, strict=True)
    ]
    seen = loader.load(glimpses).transactions
    nothing = NoTransactionsError(f"{tables[0].empty.name} has no transactions to score.")
    if not tables[0].rows or not len(seen):
        raise nothing
    cuts, counts = time_cuts(seen.time, rows, size), Counter[str]()

    if schema.labelling:
        files = [glimpse(file, _GLIMPSED / max(file.rows, 1)) for file in labels]
        _, joining = OutcomeSources.of(schema.labelling, len(files)).read(
            tables[0].empty, files, schema.id, seen.id, schema.time_format, Counter()
        )
        identities += map(by_id, joining.id_columns)
        loader = replace(loader, larger=LargerFiles(joining.files))
    else:
        counts.update(loader.load([table.empty for table in (*tables, *labels)]).counts)
        labels = []
    pieces = matched([*tables, *labels], identities, size)
    if schema.labelling and any(file.empty.find(schema.labelling.label or "") for file in labels):
        pieces = pieces.kept()
        found = pieces.map(loader.calling_legitimate).collect()
        larger = replace(loader.larger, call_legitimate=set[int]().union(*found))
        loader = replace(loader, larger=larger)

    parcels = pieces.send(partial(loader.sent, cuts)).deliver(len(cuts) + 1).kept()
    sizes, new, lasts, sources, counted = zip(*parcels.map(_outline).collect(), strict=True)
    if not any(new):
        raise nothing
    for table, prefix in zip(tables, ("", "in the history, "), strict=False):
        counts.update({prefix + case: count for case, count in table.counts.items()})
    counts = sum((*counted, *(Counter(file.counts) for file in labels)), counts)
    firsts = np.cumsum([0, *sizes])
    partitions = Partitions(parcels.numbered(partial(_ordered, firsts)).kept(), cuts, firsts)
    return SparkScoringData(
        partitions, sum(new) < firsts[-1], any(sources), max(lasts), dict(counts)
    )


def _identity(table: LargeTable, schema: Schema) -> Identify:
    """Without ids, a row that is in the history too is found among those of its time."""
    if schema.id:
        return by_id(table.empty.require(schema.id, "for the id"))
    columns = [table.empty.require(name, "for the time") for name in schema.time]

    def time_of(piece: Piece) -> pl.Series:
        cells = time_cells(piece, columns)
        return parse_times(cells.values, adapted(cells, schema.time_format)).at

    return time_of


def _outline(parcels: list[_Parcel]) -> tuple[int, int, int, bool, Counter[str]]:
    """How many rows and new rows, the last moment, whether there are labels, and the counts."""
    parts = [parcel for parcel in parcels if isinstance(parcel, Partition)]
    return (
        sum(map(len, parts)),
        sum(int(part.wanted.sum()) for part in parts),
        max(part.log.last_moment(part.time) if part.log else int(part.time[-1]) for part in parts),
        any(part.log and part.log.sources for part in parts),
        sum((parcel for parcel in parcels if isinstance(parcel, Counter)), Counter[str]()),
    )


def _ordered(firsts: Ints, task: int, parcels: list[_Parcel]) -> Partition:
    partition = stacked([parcel for parcel in parcels if isinstance(parcel, Partition)])
    # Identical rows keep the order of their files, the new one first.
    partition = partition.take(np.lexsort((partition.transactions.row, ~partition.wanted)))
    own = partition.transactions
    records = TypedRows(own.row, own.id, own.time, own.amount, own.columns.to_dict())
    return replace(
        partition.take(records.order()), position=np.arange(firsts[task], firsts[task + 1])
    )
