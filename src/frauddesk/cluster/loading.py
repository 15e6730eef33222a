"""From a large export to slabs, with the timeline that one machine would have settled."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from frauddesk.arrays import Ints
from frauddesk.cluster.files import LargeTable, Piece
from frauddesk.cluster.matching import by_id, glimpse, matched, time_cuts
from frauddesk.cluster.reader import Reader, Timed, joined_sources
from frauddesk.cluster.slabs import Slab, Slabs
from frauddesk.cluster.spread import Spread
from frauddesk.config import Settings
from frauddesk.data.joining.log import build_log, rearranged, says_legitimate, with_unknowns
from frauddesk.data.joining.reports import Reports
from frauddesk.data.masking import CARD_SHAPE
from frauddesk.data.outcomes import FOREVER, FRAUD, LEGITIMATE, UNDATED, Outcomes
from frauddesk.data.rows.kinds import read_column
from frauddesk.data.rows.markers import marked
from frauddesk.data.rows.records import Records
from frauddesk.data.schema import Schema
from frauddesk.data.timeline import Timeline, timeline_of
from frauddesk.data.values.keys import holds_cards
from frauddesk.data.values.text import sample
from frauddesk.errors import InputError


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
    reader = Reader.of(some, files, settings)
    seen = reader.read(some, files, Counter())
    cuts = time_cuts(seen.time, table.rows, settings.task_rows)

    pieces = table.pieces.map(lambda piece: [piece])
    if id_name := reader.schema.id:
        identities = [by_id(column) for column in (id_name, *reader.label_ids)]
        pieces = matched([table, *labels], identities, settings.task_rows)
    parcels = pieces.send(partial(_to_slabs, reader, cuts)).deliver(len(cuts) + 1)
    timed, outlines = parcels.map(_timed), parcels.map(_outline).collect()

    counts = sum((one.counts for one in outlines), Counter[str]())
    counts = sum((Counter(one.counts) for one in (table, *labels)), counts)
    if sum(file.rows for file in labels) == counts["outcomes with no matching transaction"] > 0:
        raise InputError(
            f"No row of {files[0].name} matches a transaction. Check that the files belong "
            "together, or name the right column with --label-id."
        )
    firsts = np.cumsum([0, *(one.rows for one in outlines)])
    times = Times(timed, cuts, firsts)
    time = np.concatenate([one.time for one in outlines])
    sources = joined_sources([one.reports for one in outlines], [len(o.time) for o in outlines])
    log = build_log(sources, len(time)) if reader.schema.labelling else None
    form, clock = reader.schema.time_format, reader.schema.clock
    timeline = timeline_of(
        cast(Ints, times), log, form, clock, settings, hold_out=hold_out, log_time=time
    )

    cards = holds_cards(pl.concat(one.long_ids for one in outlines))
    schema = reader.completed(seen, timeline.cutoff).model_copy(update={"id_holds_cards": cards})
    blanks = [says_legitimate(one, time, timeline.delay, timeline.cutoff) for one in sources]
    if schema.labelling:
        own = len(sources) > len(labels)
        labelling = schema.labelling.model_copy(update={"blank_is_unknown": own and blanks[0]})
        schema = schema.model_copy(update={"labelling": labelling})
    keys = reader.roles.key_columns
    typed = timed.numbered(partial(_typed, schema, keys, timeline, blanks, firsts)).kept(until)
    counts = sum(typed.map(lambda made: made[1]).collect(), counts)
    excluded = dict.fromkeys(schema.declined, "holds the old system's decision")
    excluded |= dict.fromkeys(reader.roles.ignored, "left out with --ignore")
    slabs = Slabs(typed.map(lambda made: made[0]), cuts, firsts)
    return Export(some.name, slabs, times, schema, timeline, excluded, counts, reader.assumptions)


def _picked_by(table: LargeTable, settings: Settings) -> list[str]:
    """No outcome may decide which rows are glimpsed, as some arrive in the test period."""
    columns = table.empty
    if settings.id:
        return [columns.require(settings.id, "for --id")]
    return list(columns.require_parts(settings.time or "", "for --time")) + [
        column
        for name in (settings.amount, *settings.entity)
        for part in columns.parts(name or "")
        if (column := columns.find(part))
    ]


def _to_slabs(
    reader: Reader, cuts: Ints, _: int, pieces: list[Piece]
) -> Iterator[tuple[int, Timed | Counter[str]]]:
    counts: Counter[str] = Counter()
    yield from reader.read(pieces[0], pieces[1:], counts).cut(cuts)
    yield 0, counts


def _timed(parcels: list[Timed | Counter[str]]) -> Timed:
    return Timed.joined([parcel for parcel in parcels if isinstance(parcel, Timed)])


def _outline(parcels: list[Timed | Counter[str]]) -> _Outline:
    slab, times, sources = _timed(parcels), [np.arange(0)], []
    for source in slab.reports:
        kept = _telling(source, slab.time[source.position])
        label, known_at = source.label[kept], source.known_at[kept]
        sources.append(
            replace(source, position=source.position[kept], label=label, known_at=known_at)
        )
        times.append(sources[-1].position)
    rows = np.unique(np.concatenate(times))
    sources = [replace(one, position=rows.searchsorted(one.position)) for one in sources]
    counts = sum((parcel for parcel in parcels if isinstance(parcel, Counter)), Counter[str]())
    ids = pl.Series(dtype=pl.String) if slab.id is None else slab.id
    long_ids = sample(ids.filter(ids.str.contains(f"^(?:{CARD_SHAPE})$")))
    return _Outline(len(slab.time), counts, long_ids, slab.time[rows], sources)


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
    schema: Schema,
    keys: set[str],
    timeline: Timeline,
    blanks: list[bool],
    firsts: Ints,
    task: int,
    slab: Timed,
) -> tuple[Slab, Counter[str]]:
    table, counts = slab.table, Counter[str]()
    columns = {
        name: read_column(table.cells(name), kind, is_key=name in keys)
        for name, kind in schema.columns.items()
    }
    log = known = None
    if schema.labelling:
        log = build_log(slab.reports, len(table))
        log = with_unknowns(log, slab.reports, blanks, marked(table, schema.declined), counts)
        if slab.id is None:  # identical rows may differ in a label that is learned from
            known = Outcomes(log, slab.time, timeline.delay).known_before(timeline.cutoff)
    records = Records(table.row, slab.id, slab.time, slab.amount, columns)
    order, position = records.order(known), np.arange(firsts[task], firsts[task + 1])
    transactions, log = records.arranged(order, schema.clock), log and rearranged(log, order)
    return Slab(position, transactions, log, timeline.delay, np.ones(len(table), bool)), counts
