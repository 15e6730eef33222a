"""Reads a file of chargebacks as `--labels` would, says what it would change, and records it."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from frauddesk.config.settings import load_settings
from frauddesk.data.events.reader import LONGEST_ID
from frauddesk.data.events.reports import Report
from frauddesk.data.files import Table
from frauddesk.data.joining.matching import id_column
from frauddesk.data.joining.reports import OutcomeColumns, outcome_columns
from frauddesk.data.joining.sources import joined_reports, read_labels_files
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNDATED
from frauddesk.data.schema import Labelling, Schema
from frauddesk.data.values.text import as_text, spelled
from frauddesk.engine.intake import new_report, stamp_for
from frauddesk.errors import InputError
from frauddesk.store import matching
from frauddesk.store.cards import CardKey
from frauddesk.store.log import VERDICT, VERDICT_SOURCE, Entry, Log, Session, dossier_of
from frauddesk.store.sql import in_parts
from frauddesk.store.tables import aliases
from frauddesk.store.uploads import Chargeback

MOST_ROWS = 50_000
SOURCE = "upload"
_SAMPLE = 200  # rows in which to look for the column of ids
_SAMPLED_COLUMNS = 100

Effect = Literal["disagrees", "new", "unmatched", "repeat"]


@dataclass(frozen=True)
class ChargebackFile:
    rows: int
    id_column: str
    columns: OutcomeColumns
    reports: list[Chargeback]
    remarks: dict[str, int]


@dataclass(frozen=True)
class Match:
    chargeback: Chargeback
    effect: Effect
    transaction: Entry | None
    report: Report | None  # None for a repeat


def read_file(
    path: Path, schema: Schema, options: Mapping[str, str], log: Log, cards: CardKey
) -> ChargebackFile:
    """`options` are settings for this file. The rest are those that the model was trained with."""
    trained = schema.labelling or Labelling()
    usual = {"encoding": schema.encoding, "label_time": trained.time, "label": trained.label}
    usual |= {"date_order": trained.date_order, "labels_sheet": trained.sheet}
    settings = load_settings(None, **usual | dict(options))
    (file,) = read_labels_files([path], settings)
    if not 0 < len(file) <= MOST_ROWS:
        raise InputError(
            f"{file.name} has {len(file):,} rows. Upload 1 to {MOST_ROWS:,} at a time."
        )
    for name in options.keys() & {"label_id", "label_time", "label"}:
        file.require_parts(options[name], f"for --{name.replace('_', '-')}")
    column = id_column(
        file, schema.id or "id", settings.label_id or trained.ids, _known_ids(file, log, cards)
    )
    texts = as_text(file.cells(column).values)
    file.cells(column).reject(
        (texts.str.len_chars() > LONGEST_ID) | texts.str.contains("\0", literal=True),
        f"is not an id of up to {LONGEST_ID} characters.",
    )
    labelling = trained.model_copy(
        update={
            "ids": (column,),
            "label": settings.label,
            "time": settings.label_time,
            "date_order": settings.date_order,
            "ignored": (*trained.ignored, *settings.ignore),
            "fraud_reasons": (*trained.fraud_reasons, *spelled(*settings.fraud_reason)),
            "other_reasons": (*trained.other_reasons, *spelled(*settings.other_reason)),
        }
    )
    ids, counts = texts.drop_nulls().unique(maintain_order=True), Counter[str]()
    said, _ = joined_reports(file, column, ids, labelling, schema.time_format, counts)
    counts["rows without an id"] = counts.pop("outcomes with no matching transaction", 0)
    counts["rows with a blank or unknown label"] = int((said.label < LEGITIMATE).sum())
    rows = zip(ids.gather(said.position), said.label.tolist(), said.known_at.tolist(), strict=True)
    reports = [
        Chargeback(cards.hide(id_), label == FRAUD, None if moment == UNDATED else moment)
        for id_, label, moment in rows
        if label >= LEGITIMATE
    ]
    distinct = list(dict.fromkeys(reports))
    counts["rows that repeat another"] = len(reports) - len(distinct)
    columns = outcome_columns(file, labelling, own=False)
    return ChargebackFile(len(file), column, columns, distinct, dict(+counts))


def match(log: Log, chargebacks: Sequence[Chargeback], now: int | None) -> Iterator[Match]:
    """What recording each would do. One without a date counts from `now`."""
    for part in in_parts(chargebacks):
        known = _entries(log, {chargeback.id for chargeback in part})
        waiting = matching.waiting(log.connection, {one.id for one in part} - known.keys())
        for one in part:
            record = dossier_of(entries) if (entries := known.get(one.id)) else None
            earlier = record.reports if record else waiting.get(one.id, [])
            report = new_report(one.fraud, one.known_at, SOURCE, earlier, stamp_for(now, record))
            if report is None or _repeats(one, earlier):
                yield Match(one, "repeat", entries[0] if entries else None, None)
            elif not entries:
                yield Match(one, "unmatched", None, report)
            else:
                verdicts = [entry.body["fraud"] for entry in entries if entry.kind == VERDICT]
                disagrees = verdicts[-1:] == [not one.fraud]
                yield Match(one, "disagrees" if disagrees else "new", entries[0], report)


def record(desk: Session, chargebacks: Sequence[Chargeback]) -> Counter[Effect]:
    """Recording them again changes nothing."""
    matches = list(match(desk.log, chargebacks, desk.now))
    for one in matches:
        if one.report and one.transaction:
            desk.log.add_outcome(one.transaction.id, one.report)
        elif one.report:
            matching.add_waiting(desk.log.connection, one.chargeback.id, one.report)
    desk.follow()
    return Counter(one.effect for one in matches)


def _repeats(chargeback: Chargeback, earlier: Sequence[Report]) -> bool:
    outside = [report for report in earlier if report.source != VERDICT_SOURCE]
    if chargeback.known_at is None:
        outside = sorted(outside, key=lambda report: (report.known_at, report.fraud))[-1:]
        return any(report.fraud == chargeback.fraud for report in outside)
    return any(report[:2] == chargeback[1:] for report in outside)


def _entries(log: Log, ids: Collection[str]) -> dict[str, list[Entry]]:
    """By a transaction's own id, or else by another system's."""
    known = log.about(ids)
    others = aliases.select().where(aliases.c.alias.in_(set(ids) - known.keys()))
    own = {row.alias: row.id for row in log.connection.execute(others)}
    aliased = log.about(set(own.values()))
    return known | {alias: aliased[id_] for alias, id_ in own.items()}


def _known_ids(file: Table, log: Log, cards: CardKey) -> pl.Series:
    """The cells near the top of a file, its header included, that are ids of transactions."""
    names = file.frame.columns[:_SAMPLED_COLUMNS]
    cells = {cell for name in names for cell in as_text(file.cells(name).values.head(_SAMPLE))}
    hidden = {cards.hide(cell): cell for cell in {*cells, *names} if cell and "\0" not in cell}
    found = [hidden[id_] for part in in_parts(list(hidden)) for id_ in _entries(log, part)]
    return pl.Series(found, dtype=pl.String)
