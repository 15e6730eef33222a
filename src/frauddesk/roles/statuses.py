"""Finds the rows that are not payments, those that are refunds and those that were declined."""

import numpy as np
import polars as pl

from frauddesk.data.files import Table
from frauddesk.data.masking import mask_card_numbers, quoted
from frauddesk.data.rows.markers import (
    infer_declined,
    infer_refund,
    is_named_for_kinds,
    kinds_in,
    marked,
    marker_of,
    refusals_in,
)
from frauddesk.data.schema import Match
from frauddesk.data.values.text import as_text, as_words, spelled
from frauddesk.data.vocabulary import mentions
from frauddesk.roles.draft import Draft, listed, matching
from frauddesk.roles.presets import Preset


def propose_skip(draft: Draft) -> None:
    """Names the kinds that count, so that a kind which only a later file has is skipped too.

    A condition that is given settles its own column and no other.
    """
    table, given = draft.table, draft.settings.skip
    settled = {*marker_of(table, given, "--skip"), *map(table.find, draft.settings.keep)}
    columns = [name for name in _open_columns(draft) if name not in settled]
    of_preset = _preset_skip(draft, draft.preset) if draft.preset else {}
    if of_preset:
        found = [c for name, own in of_preset.items() if name not in settled for c in own]
        reason = f"{draft.preset_reason} Only its payments count."
    else:
        found = [c for name in columns for c in _skip_by_kind(draft, name)]
        reason = "The column says what each row is. Only payments count."
    if found:
        draft.choose("skip", [*given, *found], reason)
    draft.table = table.where(~marked(table, marker_of(table, draft.settings.skip, "--skip")))


def propose_refund(draft: Draft) -> None:
    """Where amounts have no sign, another column says which way the money went."""
    if draft.settings.refund:
        return
    for header, values in draft.preset.refunds.items() if draft.preset else ():
        for name in matching([header], _open_columns(draft)):
            draft.choose("refund", [f"{name}={value}" for value in values], draft.preset_reason)
            return
    amount = draft.table.find(draft.settings.amount or "")
    if not amount or as_text(draft.table.cells(amount).values).str.contains(r"[-−(]").any():
        return
    if refunds := _refund_kinds(draft):
        draft.choose("refund", refunds, "These rows are refunds, and their amounts have no sign.")
        return
    for name in _open_columns(draft):
        if sides := _credit_and_debit(draft.table, name):
            credit, debit = (quoted(f"{name}={side}") for side in sides)
            draft.doubt(
                f"{quoted(name)} says which way the money went, and the amounts have no sign. If "
                f"the payments at risk are money in, give --refund {debit}; if they are money out, "
                f"--refund {credit}; if both, --keep {quoted(name)}."
            )


def propose_declined(draft: Draft) -> None:
    if draft.settings.declined:
        return
    table, columns = draft.table, _open_columns(draft)
    marker = infer_declined(table, columns, np.ones(len(table), bool))
    unseen: dict[str, list[str]] = {}  # a later file or request may have them
    for header, values in draft.preset.declined.items() if draft.preset else ():
        for name in matching([header], columns):
            marker[name] = Match(words=marker.get(name, Match()).words + spelled(*values))
            seen = spelled(*_values(table, name, marker[name]))
            unseen[name] = [value for value in values if spelled(value)[0] not in seen]
    for header, values in draft.preset.approved.items() if draft.preset else ():
        for name in matching([header], columns):
            if _values(table, name, Match(words=spelled(*values))):
                marker[name] = Match(all_but=values)
    found = [
        mask_card_numbers(condition)
        for name, match in marker.items()
        for condition in [f"{name}!={value}" for value in match.all_but]
        or [f"{name}={value}" for value in _values(table, name, match) + unseen.get(name, [])]
    ]
    if found:
        draft.choose("declined", found, "These payments never went through, so have no outcome.")
    elif not marker:
        _doubt_refusals(draft, columns)


def _doubt_refusals(draft: Draft, columns: list[str]) -> None:
    """Under a name that says nothing, they may be the payment's or those of some other check."""
    table = draft.table
    for name in columns:
        is_todays = name == table.find(draft.settings.today_decision or "")
        if not is_todays and (match := refusals_in(name, table.cells(name).values)):
            flags = (f"--declined {quoted(f'{name}={v}')}" for v in _values(table, name, match))
            draft.doubt(
                f"{quoted(name)} may say which payments were declined. If so, give "
                f"{' '.join(flags)}. If it is known before the decision, give "
                f"--keep {quoted(name)}."
            )


def _open_columns(draft: Draft) -> list[str]:
    kept = set(map(draft.table.find, draft.settings.keep))
    return [name for name in draft.free() if name not in kept]


def _preset_skip(draft: Draft, preset: Preset) -> dict[str, list[str]]:
    """The conditions on each column."""
    table = draft.table
    conditions: dict[str, list[str]] = {}
    for header, values in preset.payments.items():
        for name in matching([header], _open_columns(draft)):
            only = _only(table, name, list(values))
            if not marked(table, marker_of(table, only, "--skip")).all():
                conditions[name] = only
    for header, values in preset.not_payments.items():
        for name in matching([header], table.frame.columns):
            conditions.setdefault(name, []).extend(f"{name}={value}" for value in values)
    return conditions


def _skip_by_kind(draft: Draft, name: str) -> list[str]:
    """For a column that shows the file to be a merchant's ledger, with payments as most rows."""
    values = draft.table.cells(name).values
    kinds = kinds_in(values)
    payments = [value for value, kind in kinds.items() if kind == "payment"]
    if not payments or 2 * values.is_in(payments).sum() <= values.count():
        return []
    counted = payments + [value for value, kind in kinds.items() if kind == "refund"]
    others = {value: kind for value, kind in kinds.items() if value not in counted}
    # Disputes that no labels file tells of may be all that is known about fraud.
    sure = {"bookkeeping", "dispute"} if draft.labels else {"bookkeeping"}
    named = is_named_for_kinds(name)
    if named and set(others.values()) <= sure and (others or len(payments) == 1):
        return _only(draft.table, name, counted)
    entries = [value for value, kind in others.items() if kind == "bookkeeping"]
    if entries and (named or 2 * sum(map(bool, kinds.values())) > len(kinds)):
        flags = " ".join(f"--skip {quoted(f'{name}!={value}')}" for value in counted)
        draft.doubt(
            f"{quoted(name)} has rows that may not be transactions: {listed(list(others))}. Name "
            f"the kinds that are, as in {flags}. If all are, give --keep {quoted(name)}."
        )
    return []


def _refund_kinds(draft: Draft) -> list[str]:
    """The conditions for the kinds that are refunds, unless the reader finds them all untold."""
    table, columns = draft.table, list(filter(is_named_for_kinds, _open_columns(draft)))
    found = [
        mask_card_numbers(f"{name}={value}")
        for name in columns
        for value, kind in kinds_in(table.cells(name).values).items()
        if kind == "refund"
    ]
    rows = marked(table, marker_of(table, found, "--refund"))
    untold = marked(table, infer_refund(columns))
    return found if (rows & ~untold).any() and rows.mean() < 0.5 else []


def _only(table: Table, name: str, values: list[str]) -> list[str]:
    """The conditions that skip all but these values, and the blanks that a footer leaves."""
    blanks = [f"{name}="] if as_text(table.cells(name).values).has_nulls() else []
    return [mask_card_numbers(f"{name}!={value}") for value in values] + blanks


def _credit_and_debit(table: Table, name: str) -> list[str]:
    """The column's two values, if they are the sides of a ledger. Cards are credit and debit too,
    so those words count only under a name that is about the direction."""
    values = table.cells(name).values
    if values.dtype != pl.String or values.head(1_000).n_unique() > 3:
        return []
    sides = sorted(as_text(values.unique()).drop_nulls(), key=str.lower)
    words = tuple(side.lower() for side in sides)
    named = mentions(name, "credit") and mentions(name, "debit")
    named |= name.lower().endswith(("direction", "side", "dc", "d/c"))
    plain = words in (("cr", "dr"), ("cr", "db"), ("crdt", "dbit"))
    return sides if plain or (named and words in (("c", "d"), ("credit", "debit"))) else []


def _values(table: Table, name: str, match: Match) -> list[str]:
    """The column's values that the match picks, as they are written."""
    values = as_text(table.cells(name).values.unique()).drop_nulls().unique().sort()
    return [v for v, word in zip(values, as_words(values), strict=True) if word in match]
