"""Finds the transaction id, and what the labels files call it."""

from frauddesk.data.files import Table
from frauddesk.data.files.table import glimpse
from frauddesk.data.joining.matching import id_column
from frauddesk.data.masking import quoted
from frauddesk.data.rows.order import first_copies, read_ids
from frauddesk.data.values.text import as_text
from frauddesk.data.vocabulary import mentions, says_only, words_of
from frauddesk.errors import InputError
from frauddesk.roles.draft import Draft, nearly_all


def propose_id(draft: Draft) -> None:
    if not draft.settings.id:
        _choose(draft)
    if not (draft.settings.id and draft.labels) or draft.settings.label_id:
        return
    own = draft.table.require(draft.settings.id, "for --id")
    ids = as_text(draft.table.cells(own).values)
    found = dict.fromkeys(id_column(file, own, (), ids) for file in draft.labels if len(file))
    # The first name that a file has is the one that counts, and a dispute has an `id` of its own.
    names = sorted(found, key=lambda name: name == own)
    if set(names) - {own}:
        draft.choose("label_id", names, "It holds ids of the transactions.")


def _choose(draft: Draft) -> None:
    known = draft.from_preset("id")
    named = known or sorted(filter(_named_like_id, draft.free()), key=_vagueness)
    joinable = _found_in_labels(draft, named)
    problems = []
    for name in joinable or named:
        try:
            _check(draft, name)
        except InputError as error:
            # A few blanks leave it the id. The run names those rows.
            if not _has_a_few_gaps(draft.table, name):
                problems.append(str(error))
                continue
        why = "The labels refer to it" if joinable else "It is named like an id"
        reason = draft.preset_reason if name in known else f"{why}, and no two payments share one."
        draft.choose("id", name, reason)
        return
    # An id that nearly holds points to overlapping exports, which would count payments twice.
    broken = [n for n in named if "id" in words_of(n) and _nearly_distinct(draft.table, n)]
    if problems and (draft.labels or known or broken):
        name = (joinable or named)[0]
        draft.doubt(
            f"{quoted(name)} looks like the id (--id), but: {problems[0]} "
            f"If it is no id, give --ignore {quoted(name)}."
        )
    elif draft.labels:
        draft.doubt("No column looks like the id that the labels refer to. Give --id COLUMN.")


def _named_like_id(name: str) -> bool:
    return mentions(name, "id") and says_only(name, "transaction", "id", "id_qualifier", "filler")


def _vagueness(name: str) -> tuple[bool, bool]:
    return "id" not in words_of(name), not mentions(name, "transaction")


def _found_in_labels(draft: Draft, named: list[str]) -> list[str]:
    """The nearly unique columns that hold most of a column of a labels file, the best first."""
    shares = {}
    lists = [
        as_text(file.cells(name).values).drop_nulls().unique()
        for file in draft.labels
        for name in file.frame.columns
    ]
    for name in dict.fromkeys([*named, *draft.free()] if lists else []):
        if _could_be_id(draft, name) and _nearly_distinct(draft.table, name):
            text = as_text(draft.table.cells(name).values)
            shares[name] = max(
                text.is_in(some.implode()).sum() / (len(some) or 1) for some in lists
            )
    best = max(shares.values(), default=0)
    return [name for name, share in shares.items() if share and share >= min(best, 1) / 2]


def _could_be_id(draft: Draft, name: str) -> bool:
    """Labels files repeat amounts and times too, and small numbers match by accident."""
    measure = as_text(glimpse(draft.table, name)).str.contains(r"^-?\d{1,7}$|\d[.,:]\d")
    return mentions(name, "id") or nearly_all(~measure)


def _has_a_few_gaps(table: Table, name: str) -> bool:
    """Whether a column would be a flawless id, but for a few blank cells."""
    ids = as_text(table.cells(name).values)
    filled = ids.drop_nulls()
    return len(filled) < len(ids) and nearly_all(ids.is_not_null()) and filled.is_unique().all()


def _nearly_distinct(table: Table, name: str) -> bool:
    values = table.cells(name).values
    return values.n_unique() >= 0.9 * len(values)


def _check(draft: Draft, name: str) -> None:
    table = draft.table
    first_copies(table, name, read_ids(table.cells(name)), draft.free(table))
