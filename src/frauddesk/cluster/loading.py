"""From a large export to slabs, with the timeline that one machine would have settled."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from frauddesk.arrays import Ints
from frauddesk.cluster.files import LargeTable, Piece
from frauddesk.cluster.matching import Identify, by_cells, by_id, glimpse, matched, time_cuts
from frauddesk.cluster.slabs import Slab, Slabs
from frauddesk.cluster.spread import Spread
from frauddesk.cluster.timed import cut, joined, joined_sources, keeping
from frauddesk.config import Settings
from frauddesk.data.joining.log import build_log, says_legitimate
from frauddesk.data.joining.reports import Reports
from frauddesk.data.masking import CARD_SHAPE
from frauddesk.data.outcomes import FOREVER, FRAUD, LEGITIMATE, UNDATED
from frauddesk.data.reader import Reader, Timed
from frauddesk.data.schema import Schema
from frauddesk.data.timeline import Timeline, timeline_of
from frauddesk.data.values.text import sample


class Times:
    """The time of every transaction, ascending. A slab's are fetched when they are looked at."""

    def __init__(self, timed: Spread[Timed], cuts: Ints, firsts: Ints) -> None:
        self._sorted = timed.map(lambda slab: np.sort(slab.time))
        self._cuts, self._firsts = cuts, firsts
        self._fetched: dict[int, Ints] = {}

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def __getitem__(self, position: int) -> int:
        position %= len(self)
        slab = int(self._firsts.searchsorted(position, side="right")) - 1
        return int(self._of(slab)[position - self._firsts[slab]])

    def searchsorted(self, moment: int) -> int:
        slab = int(self._cuts.searchsorted(moment, side="right"))
        return int(self._firsts[slab] + self._of(slab).searchsorted(moment))

    def _of(self, slab: int) -> Ints:
        if slab not in self._fetched:
            (self._fetched[slab],) = self._sorted.collect([slab])
        return self._fetched[slab]


@dataclass(frozen=True)
class Export:
    """What a `Dataset` is on one machine."""

    name: str
    slabs: Slabs
    times: Times
    schema: Schema
    timeline: Timeline
    excluded: dict[str, str]
    counts: Counter[str]
    assumptions: tuple[str, ...]


@dataclass(frozen=True)
class _Outline:
    """Of one slab."""

    rows: int
    counts: Counter[str]
    long_ids: pl.Series  # a sample of those that could be card numbers
    time: Ints  # of the transactions that `reports` are about
    reports: list[Reports]  # those that bear on the timeline


def load_export(
    table: LargeTable,
    labels: Sequence[LargeTable],
    settings: Settings,
    until: ExitStack,
    *,
    hold_out: bool,
) -> Export:
    some = glimpse(table, settings.sample_rows / max(table.rows, 1), _picked_by(table, settings))
    files = [glimpse(file, settings.sample_rows / max(file.rows, 1)) for file in labels]
    reader, seen = Reader.of(some, files, settings, Counter())
    cuts = time_cuts(seen.time, table.rows, settings.task_rows)

    pieces = table.pieces.map(lambda piece: [piece])
    if id_name := reader.schema.id:
        columns = reader.joining.id_columns if reader.joining else []
        identities = [by_id(column) for column in (id_name, *columns)]
        pieces = matched([table, *labels], identities, settings.task_rows)
    parcels = pieces.send(partial(_to_slabs, reader, cuts)).deliver(len(cuts) + 1)
    timed, outlines = parcels.map(_timed), parcels.map(_outline).collect()

    counts = sum((one.counts for one in outlines), Counter[str]())
    counts = sum((Counter(one.counts) for one in (table, *labels)), counts)
    if reader.joining:
        reader.joining.require_a_match(files, sum(file.rows for file in labels), seen.id, counts)
    firsts = np.cumsum([0, *(one.rows for one in outlines)])
    times = Times(timed, cuts, firsts)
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
    typed = timed.numbered(partial(_typed, reader, timeline, firsts)).kept(until)
    counts = sum(typed.map(lambda made: made[1]).collect(), counts)
    slabs = Slabs(typed.map(lambda made: made[0]), cuts, firsts)
    return Export(
        some.name,
        slabs,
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
) -> Iterator[tuple[int, Timed | Counter[str]]]:
    counts: Counter[str] = Counter()
    needed = {*reader.spare, *reader.roles.key_columns, *reader.schema.declined}
    yield from cut(reader.read(pieces[0], pieces[1:], counts), cuts, needed)
    yield 0, counts


def _timed(parcels: list[Timed | Counter[str]]) -> Timed:
    return joined([parcel for parcel in parcels if isinstance(parcel, Timed)])


def _outline(parcels: list[Timed | Counter[str]]) -> _Outline:
    slab = _timed(parcels)
    telling = [(source, _telling(source, slab.time[source.position])) for source in slab.reports]
    told = np.zeros(len(slab.time), bool)
    for source, kept in telling:
        told[source.position[kept]] = True
    sources = [keeping(source, kept, told.cumsum() - 1) for source, kept in telling]
    counts = sum((parcel for parcel in parcels if isinstance(parcel, Counter)), Counter[str]())
    ids = pl.Series(dtype=pl.String) if slab.id is None else slab.id
    long_ids = sample(ids.filter(ids.str.contains(CARD_SHAPE)))
    return _Outline(len(slab.time), counts, long_ids, slab.time[told], sources)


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
    reader: Reader, timeline: Timeline, firsts: Ints, task: int, rows: Timed
) -> tuple[Slab, Counter[str]]:
    counts, position = Counter[str](), np.arange(firsts[task], firsts[task + 1])
    transactions, log = reader.typed(rows, timeline, counts)
    return Slab(position, transactions, log, timeline.delay, np.ones(len(position), bool)), counts
