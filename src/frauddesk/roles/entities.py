"""Finds the things that recur across transactions, with the payer first."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from frauddesk.config.reading import EntityKind
from frauddesk.data.entities import (
    KIND_BY_WORD,
    entity_kinds,
    is_attribute,
    judged_kind,
    leaf_name,
    name_parts,
    named_kind,
)
from frauddesk.data.files.secrets import secret_in
from frauddesk.data.files.table import glimpse
from frauddesk.data.rows.roles import entity_of
from frauddesk.data.rows.timing import time_cells
from frauddesk.data.values.keys import key_kind
from frauddesk.data.values.text import as_text, has_lost_digits, is_filled, without_placeholders
from frauddesk.data.values.times import parse_times
from frauddesk.data.vocabulary import mentions, says_only, words_of
from frauddesk.errors import InputError
from frauddesk.roles.draft import Draft, matching, nearly_all
from frauddesk.roles.times import holds_time, time_format

_MOST_ENTITIES = 6
_FEWEST_VALUES = 20  # fewer are kinds of device or card, unless the name says id
# What stands for the payer, best first.
_PAYERS: tuple[EntityKind, ...] = ("customer", "card", "email", "device", "ip")
_ORDER: tuple[EntityKind, ...] = (*_PAYERS, "merchant", "address", "other")
_NEVER = ("aftermath", "fraud", "maybe_later", "protected", "free_text")
_CODE = r"^[\w\-:+/=*#|]+$"


@dataclass(frozen=True, eq=False)
class _Key:
    """A column, or a pair of them, that may be an entity."""

    spelling: str
    kind: EntityKind
    codes: pl.Series
    distinct: int


def propose_entities(draft: Draft) -> None:
    if not draft.settings.entity:
        _choose(draft)
    if draft.settings.entity:
        entities = [entity_of(draft.table, spelling) for spelling in draft.settings.entity]
        kinds = entity_kinds(draft.table, entities, draft.settings)
        if kinds != draft.settings.entity_kind:
            draft.choose("entity_kind", kinds, "Judged from the columns' names and values.")


# --- Which columns are entities ---


def _choose(draft: Draft) -> None:
    table, preset = draft.table, draft.preset
    free = [name for name in draft.free() if table.cells(name).values.count()]
    known = matching(preset.entities, free) if preset else []
    keys = [_key(name, judged_kind(table, [name]), table.cells(name).values) for name in known]
    for name in sorted(free, key=_plainness):
        later = preset and any(map(preset.fills_in_later, (name, name.partition(".")[0])))
        key = None if name in known or later else _candidate(draft, name, free)
        # A preset lists the payer's keys. What it can't know is what a user added to the export.
        if key and (not known or key.kind in ("card", "device", "ip")):
            keys.append(key)
    chosen: list[_Key] = []
    for key in _payer_first(keys):
        if key.spelling in known or not any(_repeats(key, other) for other in chosen):
            chosen.append(key)
    # Where there are too many, one of each kind is worth more than a second of any.
    spare = [key for before, key in pairwise(chosen) if before.kind == key.kind]
    kept = [key.spelling for key in sorted(chosen, key=lambda key: key in spare)[:_MOST_ENTITIES]]
    if chosen := [key for key in chosen if key.spelling in kept]:
        counts = "; ".join(f"{key.spelling} has {key.distinct:,} values" for key in chosen)
        why = draft.preset_reason if known else "These are ids that recur."
        draft.choose("entity", [key.spelling for key in chosen], f"{why} Payer first: {counts}.")


def _plainness(name: str) -> tuple[bool, bool, int, str]:
    """An order that does not depend on the file's: ids before names, customers before accounts."""
    return mentions(name, "account"), not mentions(name, "id"), len(words_of(name)), name.casefold()


def _key(spelling: str, kind: EntityKind, codes: pl.Series) -> _Key:
    return _Key(spelling, kind, codes, codes.drop_nulls().n_unique())


def _candidate(draft: Draft, name: str, free: list[str]) -> _Key | None:
    table, values = draft.table, draft.table.cells(name).values
    if (
        values.dtype.is_temporal()
        or mentions(leaf_name(name), *_NEVER)
        or mentions(name, "aftermath")
    ):
        return None
    some = without_placeholders(as_text(glimpse(table, name))).drop_nulls()
    # A balance is no key, and neither is a column that a spreadsheet has rounded.
    if 2 * (has_lost_digits(some) | some.str.contains(r"^-?\d*\.\d+$")).sum() >= len(some):
        return None
    if key_kind(name, some, is_key=False):
        certain = True
    elif is_attribute(name) or not _holds_ids(name, some) or holds_time(table, name):
        return None
    else:
        certain = _named_like_entity(name) and mentions(name, "id")

    key = _key(name, judged_kind(table, [name]), values.set(~is_filled(values), None))
    if key.codes.count() < 0.2 * len(values) or key.distinct > 0.95 * key.codes.count():
        return None
    if key.kind == "card" and key.distinct > 1 and nearly_all(some.str.contains(r"^\d$")):
        # A card numbered 0, 1 or 2 is a card only together with its holder.
        for holder in free:
            if _named_like_entity(holder) and named_kind(holder) == "customer":
                return _key(f"{holder}+{name}", "card", _paired(table.cells(holder).values, values))
    if key.distinct < (3 if certain else _FEWEST_VALUES):
        return None
    if (secret := secret_in(name, values)) and (secret.certain or not _named_like_entity(name)):
        return None
    return key if certain or _named_like_entity(name) or _comes_back(draft, key) else None


def _named_like_entity(name: str) -> bool:
    nouns = (*KIND_BY_WORD, "account")
    said = " ".join(name_parts(".".join(name.split(".")[-2:])))
    return mentions(said, *nouns) and says_only(said, *nouns, "entity_qualifier", "id", "filler")


def _holds_ids(name: str, some: pl.Series) -> bool:
    """Whether the values are codes, and not measurements, categories or people's names."""
    named = _named_like_entity(name)
    if not named and (
        mentions(leaf_name(name), "amount", "time", "known_date", "personal_number")
        or says_only(name, "transaction", "id", "id_qualifier", "filler")
    ):
        return False
    lengths = some.str.len_chars()
    one_length = nearly_all(lengths == lengths.median())
    if nearly_all(some.str.contains(r"^\d+$")):
        if named or {"id", "key", "identifier"} & set(name_parts(name)):
            return True
        # Measurements vary in size. Ids are long, or are handed out one after another.
        numbers = some.cast(pl.Float64, strict=False).drop_nulls().unique().to_numpy()
        span = np.ptp(np.quantile(numbers, [0.05, 0.95]))
        numbered = len(numbers) >= 100 and span <= 3 * len(numbers)
        return one_length and bool(np.median(lengths) >= (4 if numbered else 7))
    # Random tokens may lack a digit, but names differ in length.
    tokens = one_length and np.median(lengths) >= 8
    coded = tokens or 2 * some.str.contains(r"\d").sum() > len(some)
    if named:
        business = mentions(name, "business") and named_kind(name) == "merchant"
        login = mentions(name, "login") and nearly_all(some.str.contains(r"^[^\s\p{Lu}]+$"))
        return bool(coded or business or login)
    return bool(coded and nearly_all(some.str.contains(_CODE) & some.str.contains(r"\p{L}")))


def _comes_back(draft: Draft, key: _Key) -> bool:
    """Whether values return after a while, unlike a batch's or a session's, and none dominates."""
    codes = key.codes
    with suppress(InputError):  # the time's own step reports it
        if draft.settings.time:
            parts = draft.table.require_parts(draft.settings.time, "for --time")
            form = time_format(draft.table, parts, draft.settings)
            codes = codes[parse_times(time_cells(draft.table, parts).values, form).at.arg_sort()]
    rows = codes.drop_nulls().to_frame("code").with_row_index("at")
    at = pl.col("at")
    each = rows.group_by("code").agg(size=pl.len(), span=at.max() - at.min())
    repeated = each.filter(pl.col("size") > 1)
    if repeated.is_empty() or (2 * each["size"] > len(rows)).any():
        return False
    lasting = repeated["span"] >= (3 * repeated["size"]).clip(len(rows) // 100)
    return 2 * lasting.sum() > len(lasting)


def _payer_first(keys: list[_Key]) -> list[_Key]:
    """The payer, what else is the payer's, the payee, and then the rest."""
    if not keys:
        return []
    # A guest checkout has no customer id, and then the card says better who pays.
    filled = [key for key in keys if 2 * key.codes.count() >= len(key.codes)] or keys
    payer = next((key for kind in _PAYERS for key in filled if key.kind == kind), None)
    unnamed = sorted((k for k in filled if k.kind == "other"), key=lambda key: -key.distinct)
    if payer is None or payer.kind != "customer":
        # Payers outnumber payees, and a customer owns its cards and devices.
        if unnamed and (payer is None or (payer.kind != "card" and _as_many(unnamed[0], payer))):
            payer = unnamed[0]
        if payer is not None:
            owners = [key for key in unnamed if key is not payer and _owns(key, payer)]
            payer = owners[-1] if owners else payer
    ordered = sorted(keys, key=lambda key: (key is not payer, _ORDER.index(key.kind)))
    if payer is not None and payer.kind == "other":
        ordered[0] = replace(payer, kind="customer")
    return ordered


def _as_many(key: _Key, other: _Key) -> bool:
    return 2 * key.distinct >= other.distinct


def _owns(key: _Key, other: _Key) -> bool:
    """Whether each value of the `other` belongs to one of this key's, a few to each."""
    pairs = _paired(key.codes, other.codes).n_unique()
    return pairs <= 1.1 * other.distinct and key.distinct < other.distinct <= 4 * key.distinct


def _repeats(key: _Key, other: _Key) -> bool:
    """Whether a key only groups the rows as an earlier one does, as a merchant's name and id do.

    A card that has had one customer so far is still a card, and the next to use it matters.
    """
    if key.kind != other.kind and key.kind in _PAYERS:
        return False
    pairs = _paired(key.codes, other.codes).n_unique()
    return pairs <= 1.02 * min(key.codes.n_unique(), other.codes.n_unique())


def _paired(first: pl.Series, second: pl.Series) -> pl.Series:
    return pl.DataFrame({"first": first, "second": second}).hash_rows()
