"""Says what each entity is: a customer, card, device, IP address, e-mail or merchant."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from frauddesk.config import Settings
from frauddesk.config.reading import EntityKind, age_column
from frauddesk.data.files import Table
from frauddesk.data.files.table import glimpse
from frauddesk.data.masking import quoted
from frauddesk.data.rows.roles import entity_of
from frauddesk.data.values.keys import key_kind
from frauddesk.data.values.text import as_text, without_placeholders
from frauddesk.data.vocabulary import mentions, word_list, words_of
from frauddesk.errors import InputError

KIND_BY_WORD: dict[str, EntityKind] = {
    "payer": "customer",
    "payee": "merchant",
    "business": "merchant",
    "instrument": "card",
    "device": "device",
    "ip": "ip",
    "email": "email",
}
KIND_BY_VALUE: dict[str | None, EntityKind] = {
    "email": "email",
    "ip": "ip",
    "card": "card",
    "address": "address",
}


def entity_kinds(
    table: Table,
    entities: Sequence[tuple[str, ...]],
    settings: Settings,
    earlier: Mapping[str, EntityKind] | None = None,
) -> dict[str, EntityKind]:
    """What each entity is, under its spelling: as the settings say, as it was `earlier`, or
    else as it appears."""
    told = {**(earlier or {}), **_told_kinds(table, settings.entity_kind)}
    if settings.sender and settings.receiver:
        told.setdefault(table.find(settings.sender) or "", "customer")
        told.setdefault(table.find(settings.receiver) or "", "merchant")
    kinds = {
        "+".join(parts): told.get("+".join(parts)) or judged_kind(table, parts)
        for parts in entities
    }
    # The first entity stands for the payer, so it is the customer unless anything says otherwise.
    for parts in entities[:1]:
        first = "+".join(parts)
        if kinds[first] == "other" and first not in told and "customer" not in kinds.values():
            kinds[first] = "customer"
    return kinds


def _told_kinds(table: Table, told: Mapping[str, EntityKind]) -> dict[str, EntityKind]:
    """A kind may outlast its entity, as when --entity overrides a config, but not be misspelt."""
    for spelling in told:
        for part in table.parts(spelling):
            if not table.find(name := age_column(part) or part):
                raise InputError(
                    f"{table.name} has no column {quoted(name)} for --entity-kind. "
                    f"{table.hint(name)}"
                )
    return {"+".join(entity_of(table, spelling)): kind for spelling, kind in told.items()}


# --- What an entity is ---


def judged_kind(table: Table, parts: Sequence[str]) -> EntityKind:
    """A key of several columns is the narrowest thing that any of them names."""
    if len(parts) == 1 and not age_column(parts[0]):
        text = without_placeholders(as_text(glimpse(table, parts[0])))
        return KIND_BY_VALUE.get(key_kind(parts[0], text, is_key=False)) or named_kind(parts[0])
    kinds = [named_kind(part) for part in parts if not age_column(part)]
    narrowest: tuple[EntityKind, ...] = ("card", "device", "customer", "merchant")
    return next((kind for kind in narrowest if kind in kinds), "other")


def named_kind(name: str) -> EntityKind:
    """`customer_ip` is an IP address. Otherwise the last noun decides, as in `card_holder`."""
    if is_attribute(name):
        return "other"
    words = name_parts(name)
    nouns = [
        kind for word in words for title, kind in KIND_BY_WORD.items() if word in word_list(title)
    ]
    if nouns:
        return ([kind for kind in nouns if kind in ("device", "ip", "email")] or nouns)[-1]
    if "fingerprint" in words:
        return "card"
    if word_list("account").isdisjoint(words):
        return "other"
    return "merchant" if words[0] == "to" else "customer"


@cache
def names_payer_or_device(name: str) -> bool:
    """`customer_id` and `device` do, but not `customer_tier` or `device_model`."""
    plain = word_list("id") | word_list("payer") | word_list("device") | {"fingerprint"}
    return named_kind(name) in ("customer", "device") and plain.issuperset(name_parts(name))


def name_parts(name: str) -> list[str]:
    """A name's words, with `userid` and `ipaddr` taken apart and `e-mail` left as `mail`."""
    nouns = "|".join(
        sorted(word for title in (*KIND_BY_WORD, "account") for word in word_list(title))
    )
    tails = "|".join(sorted(word_list("id") | word_list("entity_qualifier") | {"addr", "address"}))
    matches = ((word, re.fullmatch(f"({nouns})({tails})?", word)) for word in words_of(name))
    return [part for word, m in matches for part in (m.groups() if m else [word]) if part]


def leaf_name(name: str) -> str:
    """A nested field without its path: in `payment_details.card.brand` only `brand` says what."""
    return name.rpartition(".")[2] or name


def is_attribute(name: str) -> bool:
    """`merchant_zip` and `card_type` describe an entity, and are shared by many."""
    return mentions(leaf_name(name), "attribute")
