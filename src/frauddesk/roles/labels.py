"""Finds the label, and the columns that say when each outcome became known."""

import numpy as np
import polars as pl

from frauddesk.config.durations import DAY
from frauddesk.data.files import Table
from frauddesk.data.joining.matching import id_column, positions
from frauddesk.data.masking import quoted
from frauddesk.data.outcomes import FRAUD, LEGITIMATE
from frauddesk.data.rows.timing import adapted, time_cells
from frauddesk.data.values.text import LabelWords, as_text, parse_labels
from frauddesk.data.values.times import parse_times
from frauddesk.data.vocabulary import mentions, says_only, squashed, word_list
from frauddesk.errors import InputError
from frauddesk.roles.draft import Draft, common, listed, matching, nearly_all
from frauddesk.roles.presets import recognise
from frauddesk.roles.times import holds_time, time_format

# From the surest sign down: a name such as `is_fraud`, one such as `chargeback`, values alone.
_NAMED, _DISPUTE, _TELLING = 1, 2, 3
_MOST_VALUES = 12
_BESIDE = ("label_qualifier", "transaction", "filler")

_OF_A_REPORT = ("reported", "fraud", "dispute")


def propose_label(draft: Draft) -> None:
    if draft.settings.label:
        return
    known = [name for name in draft.from_preset("label") if draft.table.cells(name).values.count()]
    if known and not draft.labels:
        reason = f"{draft.preset_reason} A payment is a fraud if it was disputed as one."
        draft.choose("label", known[0], reason)
        return
    in_files = [(file, name) for file in draft.labels for name in draft.free(file)]
    if _choose(draft, in_files):
        return
    for file, name in in_files:
        if _rank(file, name) in (_NAMED, _TELLING) and file.cells(name).values.n_unique() > 1:
            draft.doubt(
                f"Every row of {file.name} would count as a fraud, but {quoted(name)} may say "
                f"otherwise. {_how_to_use(file, name)} If not, give --ignore {quoted(name)}."
            )
    if not _choose(draft, [(draft.table, name) for name in draft.free()]) and not draft.labels:
        _doubt_unlabelled(draft)


def _choose(draft: Draft, columns: list[tuple[Table, str]]) -> bool:
    ranked = [(rank, table, name) for table, name in columns if (rank := _rank(table, name))]
    ranked = [entry for entry in ranked if _reads_as_label(draft, *entry)]
    if not ranked:
        return False
    best, table, name = min(ranked, key=lambda entry: entry[0])
    labels = _labels(draft, table, name)
    frauds, legitimate = int((labels == FRAUD).sum()), int((labels == LEGITIMATE).sum())
    why = "Its values name the outcome" if best == _TELLING else "It is named like a label"
    draft.choose("label", name, f"{why}, and marks {frauds:,} of {len(table):,} rows as fraud.")

    # A dispute flag beside a fraud flag is no rival: not every dispute is about fraud.
    rivals = [
        other
        for rank, its_table, other in ranked
        if other != name
        and rank in (best, _NAMED)
        and not (its_table is table and _labels(draft, table, other).equals(labels))
    ]
    if rivals:
        draft.doubt(f"{listed([name, *rivals])} could each be the label. Give --label COLUMN.")
    elif table is draft.table and frauds > legitimate > 0 and not mentions(name, "fraud"):
        draft.doubt(
            f"{quoted(name)} would make most rows frauds. If that is right, give --label "
            f"{quoted(name)}; if its values mean the opposite, add --fraud-value and "
            "--legitimate-value."
        )
    return True


def _rank(table: Table, name: str) -> int | None:
    if mentions(name, "fraud", "label") and says_only(name, "fraud", "label", *_BESIDE):
        return _NAMED
    if mentions(name, "dispute") and says_only(name, "dispute", "label", *_BESIDE):
        return _DISPUTE
    telling = not mentions(name, "reason") and _has_value(table, name, "fraud")
    return _TELLING if telling else None


def _reads_as_label(draft: Draft, rank: int, table: Table, name: str) -> bool:
    if not 0 < len(common(table.cells(name).values)) <= _MOST_VALUES:
        return False
    labels = _labels(draft, table, name)
    # A file of reports often repeats "fraud" in every row, which says nothing new.
    varied = rank != _TELLING or (labels == LEGITIMATE).any()
    if labels.null_count():
        # Beside both outcomes, a few other values are broken cells and not a class of their own.
        both = (labels == FRAUD).any() and (labels != FRAUD).any()
        return varied and both and nearly_all(labels.is_not_null())
    return varied and labels.is_in([FRAUD, LEGITIMATE]).any()


def _labels(draft: Draft, table: Table, name: str) -> pl.Series:
    return parse_labels(table.cells(name).values, LabelWords.of(draft.settings))


def _has_value(table: Table, name: str, *lists: str) -> bool:
    values = table.cells(name).values
    if values.dtype != pl.String or len(common(values.head(1_000))) > _MOST_VALUES:
        return False
    seen = {squashed(text) for text in values.drop_nulls().unique().sort().head(10 * _MOST_VALUES)}
    return any(seen & word_list(title) for title in lists)


def _doubt_unlabelled(draft: Draft) -> None:
    """Running without labels must be the user's choice if the file seems to have some."""
    table = draft.table
    for name in draft.free():
        values = table.cells(name).values
        if not values.count() or mentions(name, "score", "history"):
            continue
        about_fraud = mentions(name, "fraud", "dispute")
        called = about_fraud or (
            mentions(name, "label", "maybe_label")
            and says_only(name, "label", "maybe_label", *_BESIDE)
        )
        shown = quoted(name)
        if about_fraud and holds_time(table, name):
            fix = f"If a date there marks a fraud, give --label {shown} --label-time {shown}."
        elif _has_value(table, name, "fraud", "dispute") or (
            called and (about_fraud or values.n_unique() <= min(_MOST_VALUES, len(table) / 2))
        ):
            fix = _how_to_use(table, name)
        else:
            continue
        draft.doubt(f"{shown} may be the label. {fix} To run without it, give --ignore {shown}.")


def _how_to_use(table: Table, name: str) -> str:
    seen = as_text(table.cells(name).values.unique()).drop_nulls().sort().to_list()
    return (
        f"It holds {listed(seen or [''])}. Give --label {quoted(name)}, and say what unusual "
        "values mean with --fraud-value and --legitimate-value."
    )


def propose_label_time(draft: Draft) -> None:
    if draft.settings.label_time:
        return
    tables = list(draft.labels)
    if draft.settings.label and draft.table.find(draft.settings.label):
        tables.append(draft.table)
    chosen: dict[str, None] = {}
    for table in tables:
        candidates = _candidates(draft, table)
        if len(candidates) > 1:
            draft.doubt(
                f"In {table.name}, {listed(candidates)} could each be when the outcome became "
                "known. Give --label-time COLUMN."
            )
        chosen |= dict.fromkeys(candidates[:1])
    if chosen:
        draft.choose("label_time", "|".join(chosen), "It dates the reports, not the payments.")


def _candidates(draft: Draft, table: Table) -> list[str]:
    columns, own = draft.free(table), table is draft.table
    preset = recognise(table.frame.columns)
    if preset and (known := matching(preset.roles.get("label_time", ()), columns)):
        return known[:1]
    if own:
        event = table.parts(draft.settings.time or "")
        columns = [name for name in columns if name not in event and _about_a_report(name)]
    dates = [
        name
        for name in columns
        if holds_time(table, name, *_OF_A_REPORT)
        and not mentions(name, "not_reported")
        and (own or not _repeats_event_time(draft, table, name))
    ]
    of_report = [name for name in dates if not mentions(name, "transaction")]
    return [name for name in of_report if mentions(name, *_OF_A_REPORT)] or of_report


def _about_a_report(name: str) -> bool:
    """Among the transactions, `created` and `received` are about the payment."""
    plain = says_only(name, *_OF_A_REPORT, "time", "time_unit", "filler")
    return plain and mentions(name, "fraud", "dispute", "report")


def _repeats_event_time(draft: Draft, file: Table, name: str) -> bool:
    """Whether a labels file's date is that of the payment, which would make reports instant."""
    table, settings = draft.table, draft.settings
    if not (settings.id and settings.time):
        return False
    try:
        ids = as_text(table.cells(table.require(settings.id, "for --id")).values)
        first = ids.is_first_distinct().to_numpy()
        table, ids = table.where(first), ids.filter(first)
        found = positions(file.cells(id_column(file, settings.id, settings.label_id, ids)), ids)
        parts = table.require_parts(settings.time, "for --time")
        form = time_format(table, parts, settings)
        reports = parse_times(file.cells(name).values, adapted(file.cells(name), form)).at
    except InputError:
        return False  # another role reports the cause
    events = parse_times(time_cells(table, parts).values.gather(found), form).at
    lead = (reports - events).drop_nulls().to_numpy()
    return len(lead) > 0 and bool(np.mean((lead <= 0) & (lead > -DAY)) >= 0.95)
