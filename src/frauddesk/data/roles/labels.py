"""Finds the label, and refuses to overlook a column that may be one."""

import polars as pl

from frauddesk.data.files import Table
from frauddesk.data.masking import quoted
from frauddesk.data.outcomes import FRAUD, LEGITIMATE
from frauddesk.data.roles.draft import Draft, common, listed, nearly_all
from frauddesk.data.roles.times import holds_time
from frauddesk.data.roles.vocabulary import mentions, says_only, squashed, word_list
from frauddesk.data.values.labels import LabelWords, parse_labels
from frauddesk.data.values.text import as_text

# From the surest sign down: a name such as `is_fraud`, one such as `chargeback`, values alone.
_NAMED, _DISPUTE, _TELLING = 1, 2, 3
_MOST_VALUES = 12
_BESIDE = ("label_qualifier", "transaction", "filler")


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
