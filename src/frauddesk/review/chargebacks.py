"""Reads a file of chargebacks as `--labels` would, holds it for its preview, and records it."""

import secrets
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import orjson
import polars as pl
import sqlalchemy as sa

from frauddesk.config.durations import HOUR
from frauddesk.config.settings import load_settings
from frauddesk.data.events.event import OutcomeReport
from frauddesk.data.events.reader import LONGEST_ID
from frauddesk.data.files import Table
from frauddesk.data.joining.matching import id_column
from frauddesk.data.joining.reports import OutcomeColumns, outcome_columns
from frauddesk.data.joining.sources import joined_reports, read_labels_files
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNDATED
from frauddesk.data.schema import Labelling, Schema
from frauddesk.data.values.text import as_text, spelled
from frauddesk.engine.intake import new_report, stamp_for
from frauddesk.errors import InputError
from frauddesk.store.cards import CardKey
from frauddesk.store.database import wall_clock
from frauddesk.store.desk_tables import uploads
from frauddesk.store.log import (
    VERDICT,
    VERDICT_SOURCE,
    Log,
    LogEntry,
    LogSession,
    add_waiting,
    transaction_record,
    waiting_outcomes,
)
from frauddesk.store.sql import in_parts
from frauddesk.store.tables import aliases

MOST_ROWS = 50_000
SOURCE = "upload"
_SAMPLE = 200  # rows in which to look for the column of ids
_SAMPLED_COLUMNS = 100

Effect = Literal["disagrees", "new", "unmatched", "repeat"]


class Chargeback(NamedTuple):
    """One row of an uploaded file."""

    id: str  # as the log holds ids
    fraud: bool
    known_at: int | None


def encoded(reports: Sequence[Chargeback]) -> str:
    return orjson.dumps([tuple(report) for report in reports]).decode()


def hold(connection: sa.Connection, name: str, reports: str) -> str:
    row = {"id": secrets.token_urlsafe(16), "name": name, "reports": reports}
    connection.execute(uploads.insert(), row | {"expires_at": wall_clock() + HOUR})
    return row["id"]


def held(connection: sa.Connection, id_: str) -> tuple[str, list[Chargeback]]:
    query = uploads.select().where(uploads.c.id == id_, uploads.c.expires_at > wall_clock())
    if (row := connection.execute(query).first()) is None:
        raise InputError("That preview has been recorded or has expired. Choose the file again.")
    return row.name, [Chargeback(*report) for report in orjson.loads(row.reports)]


def drop(connection: sa.Connection, id_: str) -> None:
    connection.execute(uploads.delete().where(uploads.c.id == id_))


def drop_expired_uploads(connection: sa.Connection) -> None:
    connection.execute(uploads.delete().where(uploads.c.expires_at <= wall_clock()))


@dataclass(frozen=True)
class ChargebackFile:
    """An uploaded file of chargebacks, as it was read."""

    rows: int
    id_column: str
    columns: OutcomeColumns
    reports: list[Chargeback]
    remarks: dict[str, int]


@dataclass(frozen=True)
class ChargebackMatch:
    """One chargeback, its transaction, and what recording it would change."""

    chargeback: Chargeback
    effect: Effect
    transaction: LogEntry | None
    report: OutcomeReport | None  # None for a repeat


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


def match(
    log: Log, chargebacks: Sequence[Chargeback], now: int | None
) -> Iterator[ChargebackMatch]:
    """What recording each would do. One without a date counts from `now`."""
    for part in in_parts(chargebacks):
        known = _entries(log, {chargeback.id for chargeback in part})
        waiting = waiting_outcomes(log.connection, {one.id for one in part} - known.keys())
        for one in part:
            record = transaction_record(entries) if (entries := known.get(one.id)) else None
            earlier = record.reports if record else waiting.get(one.id, [])
            report = new_report(one.fraud, one.known_at, SOURCE, earlier, stamp_for(now, record))
            if report is None or _repeats(one, earlier):
                yield ChargebackMatch(one, "repeat", entries[0] if entries else None, None)
            elif not entries:
                yield ChargebackMatch(one, "unmatched", None, report)
            else:
                verdicts = [entry.body["fraud"] for entry in entries if entry.kind == VERDICT]
                disagrees = verdicts[-1:] == [not one.fraud]
                yield ChargebackMatch(one, "disagrees" if disagrees else "new", entries[0], report)


def record(session: LogSession, chargebacks: Sequence[Chargeback]) -> Counter[Effect]:
    """Recording them again changes nothing."""
    matches = list(match(session.log, chargebacks, session.now))
    for one in matches:
        if one.report and one.transaction:
            session.log.add_outcome(one.transaction.id, one.report)
        elif one.report:
            add_waiting(session.log.connection, one.chargeback.id, one.report)
    session.follow()
    return Counter(one.effect for one in matches)


def _repeats(chargeback: Chargeback, earlier: Sequence[OutcomeReport]) -> bool:
    outside = [report for report in earlier if report.source != VERDICT_SOURCE]
    if chargeback.known_at is None:
        outside = sorted(outside, key=lambda report: (report.known_at, report.fraud))[-1:]
        return any(report.fraud == chargeback.fraud for report in outside)
    return any(report[:2] == chargeback[1:] for report in outside)


def _entries(log: Log, ids: Collection[str]) -> dict[str, list[LogEntry]]:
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
