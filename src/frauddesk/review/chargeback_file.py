"""Reads a file of chargebacks as `--labels` would, and asks about what the file leaves open."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from frauddesk.config.settings import load_settings
from frauddesk.data.events.reader import LONGEST_ID
from frauddesk.data.files import Table
from frauddesk.data.joining.matching import id_column
from frauddesk.data.joining.reports import OutcomeColumns, outcome_columns, read_disputes
from frauddesk.data.joining.sources import joined_reports, read_labels_files
from frauddesk.data.masking import mask_card_numbers, quoted
from frauddesk.data.names import folded
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNDATED
from frauddesk.data.rows.columns import holds_dates
from frauddesk.data.schema import Labelling, Schema
from frauddesk.data.values.text import LabelWords, as_text, spelled
from frauddesk.errors import Doubt, InputError
from frauddesk.review.chargebacks import SOURCE, Chargeback, by_transaction, entries_of
from frauddesk.store import tables
from frauddesk.store.cards import CardKey, shown
from frauddesk.store.disputes import Dispute
from frauddesk.store.log import TRANSACTION, Log
from frauddesk.store.sql import in_parts

MOST_ROWS = 50_000
_SAMPLE = 200  # rows in which to look for the column of ids
_SAMPLED_COLUMNS = 100
_MOST_QUESTIONS = 50  # at a time
_IDS_A_SCAN = 10_000

_NEAR_IDS = "near_ids"  # not a setting of the reader: whether 123 is the transaction 000123
_ONE_VALUE = ("label_time", "label", "date_order", "encoding", "labels_sheet")
_MANY_VALUES = (
    "label_id", "ignore", "fraud_reason", "other_reason",
    "fraud_value", "legitimate_value", "unknown_value",
)  # fmt: skip
_ENCODINGS = {
    "cp1252": "Western European (Excel on Windows)",
    "utf-16": "Unicode text (UTF-16)",
    "utf-8": "UTF-8",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp932": "Japanese",
    "gb18030": "Chinese",
}
_ORDERS = {"dmy": "Day, month, year", "mdy": "Month, day, year", "ymd": "Year, month, day"}


class Choice(NamedTuple):
    """A setting and its value: one answer to a question about a file."""

    setting: str
    value: str


@dataclass(frozen=True)
class Question:
    """Something that the file leaves open, with the words for each choice."""

    text: str
    choices: dict[Choice, str]


@dataclass(frozen=True)
class ChargebackFile:
    """An uploaded file of chargebacks, as it was read."""

    rows: int
    id_column: str
    columns: OutcomeColumns
    reports: list[Chargeback]
    disputes: list[Dispute]  # of any reason, and early fraud warnings
    remarks: dict[str, int]


def read_file(
    path: Path, schema: Schema, chosen: Sequence[Choice], log: Log, cards: CardKey
) -> ChargebackFile:
    """Settings that are not `chosen` are those that the model was trained with. An error that has
    a `doubt` can be put as `questions`."""
    trained, last = schema.labelling or Labelling(), dict(chosen)
    options: dict[str, Any] = {"encoding": schema.encoding, "labels_sheet": trained.sheet}
    options |= {"label_time": trained.time, "label": trained.label}
    options |= {"date_order": trained.date_order}
    options |= {name: last[name] or None for name in _ONE_VALUE if name in last}
    options |= {name: [value for own, value in chosen if own == name] for name in _MANY_VALUES}
    settings = load_settings(None, **options)
    (file,) = read_labels_files([path], settings)
    if not 0 < len(file) <= MOST_ROWS:
        raise InputError(
            f"{file.name} has {len(file):,} rows. Upload 1 to {MOST_ROWS:,} at a time."
        )
    for name in ("label_id", "label_time", "label"):
        if last.get(name):
            file.require_parts(last[name], "as you named it")
    column = id_column(
        file, schema.id or "id", settings.label_id or trained.ids, _known_ids(file, log, cards)
    )
    texts = as_text(file.cells(column).values)
    file.cells(column).reject(
        (texts.str.len_chars() > LONGEST_ID) | texts.str.contains("\0", literal=True),
        f"is not an id of up to {LONGEST_ID} characters.",
    )
    words = {kind: (*getattr(trained.words, kind), *own) for kind, own in LabelWords.of(settings)}
    labelling = trained.model_copy(
        update={
            "ids": (column,),
            "label": settings.label,
            "words": LabelWords(**words),
            "time": settings.label_time,
            "date_order": settings.date_order,
            "ignored": (*trained.ignored, *settings.ignore),
            "fraud_reasons": (*trained.fraud_reasons, *spelled(*settings.fraud_reason)),
            "other_reasons": (*trained.other_reasons, *spelled(*settings.other_reason)),
        }
    )
    columns = outcome_columns(file, labelling, own=False)
    if not (columns.time or "label_time" in last or schema.clock.counts):
        _reject_unnamed_dates(file, [column, *labelling.ignored])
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
    disputes = [
        Dispute(**row, reference="", source=SOURCE)._replace(id=cards.hide(row["id"]))
        for row in read_disputes(file, column, labelling, schema.time_format).iter_rows(named=True)
    ]
    own = _own_ids(
        log, [one.id for one in reports] + [one.id for one in disputes], last.get(_NEAR_IDS)
    )
    disputes = [one._replace(id=own.get(one.id, one.id)) for one in disputes]
    groups = by_transaction([one._replace(id=own.get(one.id, one.id)) for one in reports])
    counts["further rows about the same transaction"] = len(reports) - len(groups)
    distinct = [report for group in groups for report in group]
    return ChargebackFile(len(file), column, columns, distinct, disputes, dict(+counts))


def questions(doubt: Doubt) -> list[Question]:
    """With the file's own sheets, columns and words as the choices."""
    setting, values, column = doubt.setting, doubt.values, quoted(doubt.column)

    def among(text: str, own: str = setting, none: str = "") -> list[Question]:
        choices = {Choice(own, one): one for one in values if mask_card_numbers(one) == one}
        return [Question(text, choices | {Choice(own, ""): none} if none else choices)]

    def each(text: str, meanings: dict[str, str]) -> list[Question]:
        return [
            Question(
                text.format(value=quoted(one), column=column),
                {Choice(own, one): words for own, words in meanings.items()},
            )
            for one in values[:_MOST_QUESTIONS]
            if mask_card_numbers(one) == one
        ]

    def fixed(text: str, choices: dict[str, str]) -> list[Question]:
        return [Question(text, {Choice(setting, one): words for one, words in choices.items()})]

    match setting:
        case "sheet":
            return among("Which sheet holds the chargebacks?", "labels_sheet")
        case "label_id":
            return among("Which column holds the ids of the transactions?")
        case "label_time":
            text = "Which column says when each was reported?"
            return among(text, none="None: they count from now")
        case "encoding":
            return fixed("Which encoding was the file saved in?", _ENCODINGS)
        case "date_order":
            example = f", such as {quoted(values[0])}" if values else ""
            return fixed(f"In what order are the dates in {column}{example}?", _ORDERS)
        case "label":
            choices = {Choice("label", doubt.column): "Yes"}
            choices[Choice("ignore", doubt.column)] = "No: every row is a fraud"
            return [Question(f"Does {column} say which rows are frauds?", choices)]
        case "fraud_value":
            meanings = {"fraud_value": "Fraud", "legitimate_value": "Legitimate"}
            meanings["unknown_value"] = "Not known"
            return each("What does {value} in {column} mean?", meanings)
        case "fraud_reason":
            meanings = {"fraud_reason": "Fraud", "other_reason": "Something else: not a label"}
            return each("What does {value} in {column} report?", meanings)
        case _:
            text = (
                "Some ids match a transaction only without leading zeros or letter case, which a "
                f"spreadsheet may have changed: {values[0]}. Are they the same transactions?"
            )
            return fixed(text, {"same": "Yes: match them", "other": "No: let them wait"})


def _reject_unnamed_dates(file: Table, taken: Sequence[str]) -> None:
    closed = set(map(folded, taken))
    names = [name for name in file.frame.columns[:_SAMPLED_COLUMNS] if folded(name) not in closed]
    if dated := [name for name in names if holds_dates(file.cells(name).values)]:
        error = InputError(f"{file.name} has dates. Name the column that dates the reports.")
        raise error.settled_by("label_time", dated)


def _own_ids(log: Log, ids: Sequence[str], near_ids: str | None) -> dict[str, str]:
    """The transaction's own id for each of these that is known, by whatever id or spelling."""
    ids = list(dict.fromkeys(ids))
    own = {id_: e[0].id for part in in_parts(ids) for id_, e in entries_of(log, part).items()}
    unknown = [id_ for id_ in ids if id_ not in own]
    stored = {} if near_ids == "other" else _spelled_loosely(log, set(map(_loose, unknown)))
    for id_ in unknown:
        if not (near := stored.get(_loose(id_))):
            continue
        spellings = " or ".join(quoted(shown(one)) for one in sorted(near))
        example = f"{quoted(shown(id_))} may be {spellings}"
        error = InputError(f"The id {example}. Export the ids as text, with their leading zeros.")
        if near_ids != "same":
            raise error.settled_by(_NEAR_IDS, [example])
        if len(transactions := set(near.values())) > 1:
            raise error
        own[id_] = transactions.pop()
    return own


def _loose(id_: str) -> str:
    return id_.lstrip("0").lower()


def _spelled_loosely(log: Log, wanted: Collection[str]) -> dict[str, dict[str, str]]:
    """For each loose spelling, the stored ids and aliases that have it, with their own ids."""
    entry, alias, loose = tables.log.c, tables.aliases.c, sorted(wanted)
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for written, query in (
        (entry.id, sa.select(entry.id, entry.id.label("own")).where(entry.kind == TRANSACTION)),
        (alias.alias, sa.select(alias.alias, alias.id)),
    ):
        spelling = sa.func.lower(sa.func.ltrim(written, "0"))
        for first in range(0, len(loose), _IDS_A_SCAN):
            among = spelling.in_(loose[first : first + _IDS_A_SCAN])
            for id_, own in log.connection.execute(query.where(among)):
                found[_loose(id_)][id_] = own
    return found


def _known_ids(file: Table, log: Log, cards: CardKey) -> pl.Series:
    """The cells near the top of a file, its header included, that are ids of transactions."""
    names = file.frame.columns[:_SAMPLED_COLUMNS]
    cells = {cell for name in names for cell in as_text(file.cells(name).values.head(_SAMPLE))}
    hidden = {cards.hide(cell): cell for cell in {*cells, *names} if cell and "\0" not in cell}
    found = [hidden[id_] for part in in_parts(list(hidden)) for id_ in entries_of(log, part)]
    return pl.Series(found, dtype=pl.String)
