"""From a large export to partitions, with the timeline that one machine would have settled."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import cast

import numpy as np
import polars as pl

from frauddesk.arrays import Ints
from frauddesk.config import Settings
from frauddesk.data.joining.log import build_log, says_legitimate
from frauddesk.data.joining.reports import Reports
from frauddesk.data.masking import CARD_SHAPE
from frauddesk.data.outcomes import FOREVER, FRAUD, LEGITIMATE, UNDATED
from frauddesk.data.reader import Reader, TimedRows
from frauddesk.data.rows.money import currency_examples
from frauddesk.data.schema import Schema
from frauddesk.data.timeline import Timeline, timeline_of
from frauddesk.data.values.text import as_text, sample
from frauddesk.spark.distributed import Distributed, Shuffle
from frauddesk.spark.files import LargeTable, Piece
from frauddesk.spark.partitions import Partition, Partitions, by_task, drawn, frame_of

Identify = Callable[[Piece], pl.Series]  # gives equal values to the rows that must meet


def glimpse(table: LargeTable, share: float, identify: Identify | None = None) -> Piece:
    """A share of the rows, picked by what identifies them, or by default by all their cells."""
    some = partial(_some, share, identify or by_cells(table.empty.frame.columns))
    return table.empty.joined(list(table.pieces.map(some).each()))


def _some(share: float, identify: Identify, piece: Piece) -> Piece:
    return piece if share >= 1 else piece.take(np.flatnonzero(drawn(identify(piece), share, 0)))


def _glimpses(table: LargeTable, settings: Settings) -> tuple[Piece, Piece | None]:
    """A glimpse of the transactions and, unless that has them all, one that has every currency."""
    share, identify = settings.sample_rows / max(table.rows, 1), _picked_by(table, settings)
    if share >= 1:
        return glimpse(table, share, identify), None

    def both(piece: Piece) -> tuple[Piece, Piece]:
        return _some(share, identify, piece), piece.take(currency_examples(piece, settings))

    drawn_rows, examples = zip(*table.pieces.map(both).each(), strict=True)
    some = table.empty.joined(list(drawn_rows))
    return some, table.empty.joined([some, *examples])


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
) -> Distributed[list[Piece]]:
    """For each task, a piece of every table."""
    tasks = sum(table.rows for table in tables) // size + 1
    empty = [table.empty for table in tables]

    def sent(number: int, _: int, piece: Piece) -> Iterator[tuple[int, tuple[int, Piece]]]:
        if len(piece):
            task: Ints = (identities[number](piece).hash() % tasks).cast(pl.Int64).to_numpy()
            yield from ((to, (number, piece.take(rows))) for to, rows in by_task(task))

    def opened(parcels: list[tuple[int, Piece]]) -> list[Piece]:
        return [one.joined([p for n, p in parcels if n == own]) for own, one in enumerate(empty)]

    shuffles = (table.pieces.send(partial(sent, n)) for n, table in enumerate(tables))
    return reduce(Shuffle.beside, shuffles).deliver(tasks).map(opened)


def time_cuts(time: Ints, rows: int, size: int) -> Ints:
    """Where to cut `rows` transactions into partitions, given the times of a glimpse of them."""
    time, partitions = np.sort(time), rows // size + 1
    return np.unique(time[np.arange(partitions) * len(time) // partitions])[1:]


def cut(rows: TimedRows, cuts: Ints, columns: Collection[str]) -> Iterator[tuple[int, TimedRows]]:
    """The rows that belong to each partition, with only some of the table's columns."""
    table, place = rows.table, np.empty(len(rows.time), int)
    partition = cuts.searchsorted(rows.time, side="right")
    reports = [dict(by_task(partition[source.position])) for source in rows.reports]
    needed = [column for column in table.frame if column.name in columns]
    for task, own in by_task(partition):
        place[own] = np.arange(len(own))
        sources = [
            keeping(source, found.get(task, np.arange(0)), place)
            for source, found in zip(rows.reports, reports, strict=True)
        ]
        frame = frame_of({column.name: column[own] for column in needed}, len(own))
        part = replace(table, frame=frame, row=table.row[own])
        ids = None if rows.id is None else rows.id[own]
        amount = None if rows.amount is None else rows.amount[own]
        yield task, TimedRows(part, ids, rows.time[own], amount, sources)


def joined(parts: list[TimedRows]) -> TimedRows:
    parts = sorted(parts, key=lambda part: part.table.row[0])
    frame = pl.concat([part.table.frame for part in parts], rechunk=True)
    ids = [part.id for part in parts if part.id is not None]
    amounts = [part.amount for part in parts if part.amount is not None]
    return TimedRows(
        replace(parts[0].table, frame=frame, row=np.concatenate([p.table.row for p in parts])),
        pl.concat(ids, rechunk=True) if ids else None,
        np.concatenate([part.time for part in parts]),
        np.concatenate(amounts) if amounts else None,
        joined_sources([part.reports for part in parts], [len(part.time) for part in parts]),
    )


def joined_sources(parts: list[list[Reports]], rows: list[int]) -> list[Reports]:
    """Each source's reports, from parts that have so many rows and come one after another."""
    firsts = np.cumsum([0, *rows])
    return [
        replace(
            own[0],
            position=np.concatenate([one.position + firsts[n] for n, one in enumerate(own)]),
            label=np.concatenate([one.label for one in own]),
            known_at=np.concatenate([one.known_at for one in own]),
        )
        for own in zip(*parts, strict=True)
    ]


def keeping(reports: Reports, kept: Ints, place: Ints) -> Reports:
    """Some of the reports, about rows that have moved to `place`."""
    position, label, known_at = reports.position[kept], reports.label[kept], reports.known_at[kept]
    return replace(reports, position=place[position], label=label, known_at=known_at)


class TimeIndex:
    """The time of every transaction, ascending. A partition's are fetched when they are needed."""

    def __init__(self, sketches: Distributed["_Sketch"], cuts: Ints, firsts: Ints) -> None:
        self._sketches = sketches
        self._cuts, self._firsts = cuts, firsts
        self._fetched: dict[int, Ints] = {}

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def __getitem__(self, position: int) -> int:
        position %= len(self)
        partition = int(self._firsts.searchsorted(position, side="right")) - 1
        return int(self._of(partition)[position - self._firsts[partition]])

    def searchsorted(self, moment: int) -> int:
        partition = int(self._cuts.searchsorted(moment, side="right"))
        return int(self._firsts[partition] + self._of(partition).searchsorted(moment))

    def _of(self, partition: int) -> Ints:
        if partition not in self._fetched:
            ((_, time),) = self._sketches.collect(range(partition, partition + 1))
            self._fetched[partition] = time
        return self._fetched[partition]


@dataclass(frozen=True)
class SparkDataset:
    """What a `Dataset` is on one machine."""

    name: str
    partitions: Partitions
    times: TimeIndex
    schema: Schema
    timeline: Timeline
    excluded: dict[str, str]
    counts: Counter[str]
    assumptions: tuple[str, ...]


@dataclass(frozen=True)
class _Outline:
    """Of one partition."""

    rows: int
    counts: Counter[str]
    long_ids: pl.Series  # a sample of those that could be card numbers
    time: Ints  # of the transactions that `reports` are about
    reports: list[Reports]  # those that bear on the timeline


_Sketch = tuple[_Outline, Ints]  # with all the partition's times, ascending


def load_export(
    table: LargeTable,
    labels: Sequence[LargeTable],
    settings: Settings,
    *,
    hold_out: bool,
) -> SparkDataset:
    some, priced = _glimpses(table, settings)
    files = [glimpse(file, settings.sample_rows / max(file.rows, 1)) for file in labels]
    reader, seen = Reader.of(some, files, settings, Counter(), priced)
    cuts = time_cuts(seen.time, table.rows, settings.task_rows)

    pieces = table.pieces.map(lambda piece: [piece])
    if id_name := reader.schema.id:
        columns = reader.joining.id_columns if reader.joining else []
        identities = [by_id(column) for column in (id_name, *columns)]
        pieces = matched([table, *labels], identities, settings.task_rows)
    parcels = pieces.send(partial(_to_slabs, reader, cuts)).deliver(len(cuts) + 1).kept()
    timed, sketches = parcels.map(_timed), parcels.map(_sketch).kept()
    outlines = sketches.map(lambda sketch: sketch[0]).collect()

    counts = sum((one.counts for one in outlines), Counter[str]())
    counts = sum((Counter(one.counts) for one in (table, *labels)), counts)
    if reader.joining:
        reader.joining.require_a_match(files, sum(file.rows for file in labels), seen.id, counts)
    firsts = np.cumsum([0, *(one.rows for one in outlines)])
    times = TimeIndex(sketches, cuts, firsts)
    time = np.concatenate([one.time for one in outlines])
    sources = joined_sources([one.reports for one in outlines], [len(o.time) for o in outlines])
    log = build_log(sources, len(time)) if reader.joining else None
    form, clock = reader.schema.time_format, reader.schema.clock
    timeline = timeline_of(
        cast(Ints, times), log, form, clock, settings, hold_out=hold_out, log_time=time
    )

    ids = pl.concat(one.long_ids for one in outlines)
    blanks = [says_legitimate(one, time, timeline.delay, timeline.cutoff) for one in sources]
    reader = reader.completed(seen, timeline.cutoff, ids, blanks)
    typed = timed.numbered(partial(_typed, reader, timeline, firsts)).kept()
    counts = sum(typed.map(lambda made: made[1]).collect(), counts)
    partitions = Partitions(typed.map(lambda made: made[0]), cuts, firsts)
    return SparkDataset(
        some.name,
        partitions,
        times,
        reader.schema,
        timeline,
        reader.excluded,
        counts,
        reader.assumptions,
    )


def _picked_by(table: LargeTable, settings: Settings) -> Identify:
    """No outcome may decide which rows are glimpsed, as some arrive in the test period."""
    columns = table.empty
    if settings.id:
        return by_id(columns.require(settings.id, "for --id"))
    named = [
        part for name in (settings.amount, *settings.entity) for part in columns.parts(name or "")
    ]
    time = columns.require_parts(settings.time or "", "for --time")
    return by_cells([*time, *filter(None, map(columns.find, named))])


def _to_slabs(
    reader: Reader, cuts: Ints, _: int, pieces: list[Piece]
) -> Iterator[tuple[int, TimedRows | Counter[str]]]:
    counts: Counter[str] = Counter()
    needed = {*reader.spare, *reader.roles.key_columns, *reader.schema.declined}
    yield from cut(reader.read(pieces[0], pieces[1:], counts), cuts, needed)
    yield 0, counts


def _timed(parcels: list[TimedRows | Counter[str]]) -> TimedRows:
    return joined([parcel for parcel in parcels if isinstance(parcel, TimedRows)])


def _sketch(parcels: list[TimedRows | Counter[str]]) -> _Sketch:
    partition = _timed(parcels)
    telling = [
        (source, _telling(source, partition.time[source.position])) for source in partition.reports
    ]
    told = np.zeros(len(partition.time), bool)
    for source, kept in telling:
        told[source.position[kept]] = True
    sources = [keeping(source, kept, told.cumsum() - 1) for source, kept in telling]
    counts = sum((parcel for parcel in parcels if isinstance(parcel, Counter)), Counter[str]())
    ids = pl.Series(dtype=pl.String) if partition.id is None else partition.id
    long_ids = sample(ids.filter(ids.str.contains(CARD_SHAPE)))
    outline = _Outline(len(partition.time), counts, long_ids, partition.time[told], sources)
    return outline, np.sort(partition.time)


def _telling(source: Reports, time: Ints) -> Ints:
    """The dated frauds, the last report, and the first that could call a row legitimate."""
    dated, known = source.known_at != UNDATED, np.maximum(source.known_at, time)
    kept = dated & (source.label == FRAUD)
    legitimate = source.label == LEGITIMATE
    if len(time):
        kept[np.where(source.label >= LEGITIMATE, source.known_at, UNDATED).argmax()] = True
        for among in (legitimate & dated, legitimate & ~dated):
            kept[np.where(among, known, FOREVER).argmin()] = True
    return np.flatnonzero(kept)


def _typed(
    reader: Reader, timeline: Timeline, firsts: Ints, task: int, rows: TimedRows
) -> tuple[Partition, Counter[str]]:
    counts, position = Counter[str](), np.arange(firsts[task], firsts[task + 1])
    transactions, log = reader.typed(rows, timeline, counts)
    return Partition(
        position, transactions, log, timeline.delay, np.ones(len(position), bool)
    ), counts
