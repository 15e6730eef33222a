"""Tells the disputes in a labels file from its other entries, such as refunds and fees."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Ints, Labels
from frauddesk.config.reading import DateOrder
from frauddesk.data.files import Table
from frauddesk.data.joining.reasons import code_columns, open_columns, parse_reasons, reason_columns
from frauddesk.data.masking import mask_series, quoted
from frauddesk.data.names import folded, name_words
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNDATED
from frauddesk.data.rows.markers import RowKind, is_named_for_kinds, kind_of, kinds_in
from frauddesk.data.rows.timing import infer_report_time, read_times, reject_implausible, time_cells
from frauddesk.data.schema import Labelling
from frauddesk.data.values.text import (
    BLANK,
    as_text,
    as_words,
    is_filled,
    parse_labels,
    per_distinct,
)
from frauddesk.data.values.times import TimeFormat
from frauddesk.errors import InputError

# Under these names `Refunded` may be what was done about a fraud, and not what the row is.
_STATUS = {"status", "state", "outcome", "result", "resolution", "action", "note", "comment"}

_LABEL_WORDS = {"fraud", "fraudulent", "chargeback", "label", "class", "outcome", "disputed"}
_STATUS_WORDS = {"status", "state", "result", "outcome", "type"}
_STAGE_WORDS = {*_STATUS_WORDS, "stage", "kind"}
_WON = ["won", "dispute won", "chargebackreversed", "chargeback reversed"]
_WARNING = r"fraud ?warning|notification ?of ?fraud|^(efw|tc40|nof)$"
# Stripe's statuses for an inquiry start with "warning". Adyen has a row for the answer to one.
_NO_CHARGEBACK = (
    r"request ?for ?information|information ?supplied|inquiry|retrieval|^rfi$"
    r"|^warning (needs|under|closed)|^prevented$"
)
_CHARGEBACK = r"^(notification ?of ?)?charge ?back$"
_LONGEST_REASON = 200

OTHER = "other"
DISPUTES = pl.Schema(
    {"id": pl.String, "kind": pl.String, "fraud": pl.Boolean, "reason": pl.String}
    | {"opened_at": pl.Int64}
)


def kind_columns(table: Table, labelling: Labelling, taken: Collection[str]) -> list[str]:
    """The columns whose values show that not every row is a report, and any that did before."""
    settled = set(map(folded, labelling.kinds))
    return [
        name
        for name in open_columns(table, labelling, taken)
        if folded(name) in settled or _shows_kinds(name, kinds_in(table.cells(name).values))
    ]


def parse_kinds(table: Table, name: str, labelling: Labelling) -> pl.Series:
    """True for a dispute or a report of fraud, false for another entry, and null if unclear."""
    is_status = not _STATUS.isdisjoint(name_words(name))

    def verdict(value: str) -> bool | None:
        kind = kind_of(value)
        if kind == "dispute" or "fraud" in name_words(value):
            return True
        return None if kind is None or is_status else False

    usual = per_distinct(
        as_text(table.cells(name).values),
        lambda values: pl.Series(list(map(verdict, values)), dtype=pl.Boolean),
    )
    as_reason = parse_reasons(table, [name], labelling)
    own = [*labelling.fraud_reasons, *labelling.other_reasons]
    told = as_words(table.cells(name).values).is_in(own).fill_null(False)
    return as_reason.zip_with(told, usual if is_status else usual.fill_null(as_reason))


def _shows_kinds(name: str, kinds: dict[str, RowKind | None]) -> bool:
    found = set(kinds.values())
    if is_named_for_kinds(name):
        # Beside payments and no dispute, a refund is the kind of the transaction reported on.
        return "dispute" in found or ("payment" not in found and "refund" in found)
    reports = "dispute" in found or any("fraud" in name_words(value) for value in kinds)
    return reports and not found.isdisjoint(("refund", "bookkeeping"))


@dataclass(frozen=True)
class OutcomeColumns:
    """The columns in which one table gives outcomes."""

    label: str | None
    time: tuple[str, ...]
    reasons: tuple[str, ...]
    # In a labels file, found by their values:
    codes: tuple[str, ...] = ()  # the schemes' reason codes
    kinds: tuple[str, ...] = ()  # what each row is: a chargeback, a refund, a fee

    @property
    def names(self) -> set[str]:
        return {*self.time, *self.reasons, *([self.label] if self.label else [])}


@dataclass(frozen=True)
class Reports:
    """The rows of one table that are about fraud and about a known transaction."""

    source: str
    position: Ints
    label: Labels  # FRAUD, LEGITIMATE, UNKNOWN or BLANK
    known_at: Ints
    date_order: DateOrder | None
    columns: OutcomeColumns


def outcome_columns(table: Table, labelling: Labelling, *, own: bool) -> OutcomeColumns:
    """The outcome columns that a table has; `own` says that it holds the transactions."""
    label = None
    if labelling.label and table.find(labelling.label):
        label = table.require(labelling.label, "for --label")
    time: tuple[str, ...] = ()
    if labelling.time:
        for spelling in (labelling.time, *labelling.time.split("|")):
            if not time and all(map(table.find, table.parts(spelling))):
                time = table.require_parts(spelling, "for --label-time")
    reasons = reason_columns(table, labelling, among_transactions=own)
    columns = OutcomeColumns(label, time, tuple(name for name in reasons if name != label))
    if own:
        return columns
    codes = code_columns(table, labelling, columns.names)
    kinds = [] if label else kind_columns(table, labelling, [*columns.names, *codes])
    return replace(columns, codes=tuple(codes), kinds=tuple(kinds))


def read_reports(
    table: Table,
    columns: OutcomeColumns,
    position: pl.Series,
    labelling: Labelling,
    events: TimeFormat,
    counts: Counter[str],
) -> Reports:
    label = _labels(table, columns, labelling)
    known_at, order = _known_at(table, columns, labelling, events)
    matched = position.is_not_null().to_numpy()
    counts["outcomes with no matching transaction"] += int((~matched).sum())
    kept = matched & _about_fraud(table, columns, labelling, matched & (label == FRAUD), counts)
    for name in table.frame.columns:
        if _STATUS_WORDS & set(name_words(name)):
            values = table.cells(name).values.filter(pl.Series(kept & (label == FRAUD)))
            won = as_words(values).is_in(_WON).sum()
            counts["fraud disputes that were won, and are still fraud"] += int(won)
    found = position.fill_null(0).to_numpy().astype(np.int64)
    return Reports(table.name, found[kept], label[kept], known_at[kept], order, columns)


def with_dispute_status(table: Table) -> Table:
    """The rows in a table of transactions that say how their dispute stands, if any do."""
    filled = np.zeros(len(table), bool)
    for name in _stage_columns(table, own=True):
        filled |= is_filled(table.cells(name).values).to_numpy()
    return table.where(filled)


def _stage_columns(table: Table, *, own: bool) -> list[str]:
    """Among transactions, a plain status is the payment's."""
    return [
        name
        for name in table.frame.columns
        if (words := set(name_words(name))) & _STAGE_WORDS
        and (not own or words & {"dispute", "chargeback"})
    ]


def read_disputes(
    table: Table, id_column: str, labelling: Labelling, events: TimeFormat, *, own: bool = False
) -> pl.DataFrame:
    """The `DISPUTES` in a table that `read_reports` has accepted: its early fraud warnings, its
    disputes of any reason, and as `other` the frauds that it says are neither, such as inquiries
    and refunds. A row that does not say what it is stays only an outcome."""
    columns = outcome_columns(table, labelling, own=own)
    if own and not labelling.times_own_label:
        columns = replace(columns, time=())
    told = [*columns.codes, *columns.reasons]
    verdict = parse_reasons(table, told, labelling)
    about = {*_stage_columns(table, own=own), *columns.kinds}
    words = [as_words(table.cells(name).values) for name in about]

    def says(pattern: str) -> pl.Expr:
        return pl.any_horizontal(False, *(one.str.contains(pattern) for one in words)).is_in([True])

    kinds = (parse_kinds(table, name, labelling).fill_null(True) for name in columns.kinds)
    counts = pl.all_horizontal(~says(_NO_CHARGEBACK), *kinds)
    kind = pl.when(says(_WARNING)).then(pl.lit("warning")).otherwise(pl.lit("dispute"))
    rows = pl.DataFrame(
        {
            "id": as_text(table.cells(id_column).values),
            "fraud": verdict.fill_null(True),
            "opened_at": _known_at(table, columns, labelling, events)[0],
            "claims": _labels(table, columns, labelling) == FRAUD,
        }
    ).with_columns(
        pl.col("opened_at").replace(UNDATED, None),
        kind=pl.when(counts).then(kind).otherwise(pl.lit(OTHER)),
        reason=pl.coalesce(
            pl.lit(None, pl.String), *(as_text(table.cells(n).values) for n in told)
        ),
        named=says(_CHARGEBACK) | own,
    )
    is_other = pl.col("kind") == OTHER
    stated = pl.col("reason").is_not_null() | (pl.col("kind") == "warning") | pl.col("named")
    # One that follows an inquiry must not be taken for more of the same.
    stated |= is_other.any().over("id")
    wanted = pl.when(is_other).then("fraud").otherwise(stated)
    rows = rows.filter("claims", wanted, pl.col("id").is_not_null())
    reason = mask_series(rows["reason"]).str.replace_all("\0", "", literal=True)
    return rows.with_columns(reason.str.head(_LONGEST_REASON)).select(DISPUTES.names())


def _labels(table: Table, columns: OutcomeColumns, labelling: Labelling) -> Labels:
    if columns.label is None:
        _reject_unnamed_label(table, labelling)
        return np.full(len(table), FRAUD, np.int8)
    cells = table.cells(columns.label)
    if columns.time == (columns.label,):  # a report date that is its own label
        return np.where(is_filled(cells.values).to_numpy(), FRAUD, BLANK).astype(np.int8)
    labels = parse_labels(cells.values, labelling.words)
    cells.reject(
        labels.is_null(),
        "is not a known label. Say what it means with --fraud-value, --legitimate-value or "
        "--unknown-value.",
        setting="fraud_value",
    )
    return labels.to_numpy()


def _reject_unnamed_label(table: Table, labelling: Labelling) -> None:
    """Every row of a file without a label is a fraud, unless the file plainly says otherwise."""
    ignored = set(map(folded, labelling.ignored))
    for name in table.frame.columns:
        words = set(name_words(name)) - {"is", "has", "flag"}
        if words and words <= _LABEL_WORDS and folded(name) not in ignored:
            labels = parse_labels(table.cells(name).values, labelling.words)
            if (labels == LEGITIMATE).any() and not labels.null_count():
                raise InputError(
                    f"Every row of {table.name} would count as a fraud, but {quoted(name)} says "
                    f"that some are not. Give --label {quoted(name)}, or --ignore that column."
                ).settled_by("label", column=name)


def _known_at(
    table: Table, columns: OutcomeColumns, labelling: Labelling, events: TimeFormat
) -> tuple[Ints, DateOrder | None]:
    if not columns.time:
        return np.full(len(table), UNDATED), None
    cells = time_cells(table, columns.time)
    form = infer_report_time(cells, labelling.date_order, events)
    times = read_times(cells, form, day_end=True)
    reject_implausible(cells, times, form)
    return times.at.fill_null(UNDATED).to_numpy(), form.order


def _about_fraud(
    table: Table, columns: OutcomeColumns, labelling: Labelling, claims: Bools, counts: Counter[str]
) -> Bools:
    """Which rows are not disputes of another kind, or no disputes at all. `claims` are those that
    would be frauds."""
    verdict = parse_reasons(table, [*columns.reasons, *columns.codes], labelling)
    reported = _are_reports(table, columns, labelling, claims, verdict)
    counts["refunds and other entries in a labels file, not counted"] += int(
        (claims & ~reported).sum()
    )
    if not (columns.reasons or columns.codes):
        return reported
    claims, reasons = claims & reported, [table.cells(name) for name in columns.reasons]
    undecided = claims & verdict.is_null().to_numpy()
    # A column that is called fraud has already answered the question.
    for cells in () if "fraud" in (columns.label or "").lower() else reasons:
        cells.reject(
            undecided & as_text(cells.values).is_not_null().to_numpy(),
            "is not a known dispute reason. Say what it means with --fraud-reason or "
            "--other-reason, or --ignore the column to count every reason as fraud.",
            setting="fraud_reason",
        )
    kept: Bools = verdict.fill_null(True).to_numpy()
    counts["disputes for reasons other than fraud, not counted"] += int((claims & ~kept).sum())
    counts["reports without a known reason, counted as fraud"] += int(undecided.sum())
    return kept & reported


def _are_reports(
    table: Table, columns: OutcomeColumns, labelling: Labelling, claims: Bools, verdict: pl.Series
) -> Bools:
    """Which rows report something. A refund does if the `verdict` on its reason is fraud."""
    reported = np.ones(len(table), bool)
    for name in columns.kinds:
        cells, is_report = table.cells(name), parse_kinds(table, name, labelling)
        unclear = is_report.is_null() & verdict.is_null() & as_text(cells.values).is_not_null()
        cells.reject(
            claims & reported & unclear.to_numpy(),
            "may or may not report a fraud. Say which with --fraud-reason or --other-reason, or "
            "--ignore the column to count every row as fraud.",
            setting="fraud_reason",
        )
        reported &= (is_report.fill_null(True) | verdict.fill_null(False)).to_numpy()
    return reported
