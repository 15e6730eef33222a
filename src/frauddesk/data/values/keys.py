"""E-mail, IP and street addresses and card numbers: recognised, and spelled one way."""

import ipaddress
import re
from typing import Literal

import polars as pl

from frauddesk.data.masking import CARD_SHAPE, card_digits, is_card_number, mask_series
from frauddesk.data.names import name_words
from frauddesk.data.values.text import per_distinct, sample

KeyKind = Literal["email", "ip", "address", "card", "wallet"]
WALLET = r"^0[xX][0-9a-fA-F]{40}$"

_MOST = 0.8
_BY_CHANCE = 3  # so many of a few long numbers may pass for cards
_WHOLE_CARD = f"^(?:{CARD_SHAPE})$"
_STREET_WORDS = {
    "street": "st", "road": "rd", "avenue": "ave", "boulevard": "blvd", "lane": "ln",
    "drive": "dr", "court": "ct", "place": "pl", "square": "sq", "highway": "hwy",
    "apartment": "apt", "suite": "ste", "strasse": "str",
}  # fmt: skip
_COMPASS = {"north": "n", "south": "s", "east": "e", "west": "w"}
_STREET = rf"(?i)^\d+\w? .*\b(?:{'|'.join([*_STREET_WORDS, *_STREET_WORDS.values()])})\b"
_CARD_NAMES = {"card", "cc", "pan"}
_ADDRESS_NAMES = {"address", "addr", "street", "adresse", "direccion", "endereco", "strasse"}


def key_kind(name: str, text: pl.Series, *, is_key: bool = True) -> KeyKind | None:
    """The kind of key that most of a column's distinct values are, if any.

    An entity's values are kept whole, so a few card numbers among them are enough.
    """
    some = sample(text)
    if some.is_empty():
        return None
    words = set(name_words(name))
    named_card = words & _CARD_NAMES and some.str.contains(_WHOLE_CARD).sum() > len(some) / 2
    if named_card or mostly_cards(some) or (is_key and holds_cards(text)):
        return "card"
    enough = _MOST * len(some)
    if some.str.contains(r"^[^@\s]+@[^@\s]+\.[^@\s]+$").sum() >= enough:
        return "email"
    # Versions of browsers and apps are also four numbers with points between them.
    if "version" not in words and sum(_ip(one) is not None for one in some) >= enough:
        return "ip"
    street = r"\d.* .*\p{L}|\p{L}.* .*\d" if words & _ADDRESS_NAMES else _STREET
    return "address" if some.str.contains(street).sum() >= len(some) / 2 else None


def mostly_cards(text: pl.Series) -> bool:
    """Whether most distinct values are cards. One in ten of any long numbers passes for one."""
    some = sample(text)
    return sum(map(is_card_number, some)) > len(some) / 2


def holds_cards(text: pl.Series) -> bool:
    """Whether the long numbers, however few, are cards."""
    long = text.filter(text.str.len_bytes() >= 12)
    return mostly_cards(long.filter(long.str.contains(_WHOLE_CARD)))


def ids_hold_cards(ids: pl.Series) -> bool:
    """Whether the long numbers among or within ids are cards, as in `v2.4111111111111111`."""
    some = sample(ids.filter(ids.str.contains(CARD_SHAPE)))
    masked = (mask_series(some) != some).sum()
    return masked > max(len(some) / 2, _BY_CHANCE) or holds_cards(ids)


def normalised(text: pl.Series, kind: KeyKind) -> pl.Series:
    ways = {"email": _emails, "ip": _ips, "address": _addresses, "card": _cards, "wallet": _wallets}
    return per_distinct(text, ways[kind])


def _emails(text: pl.Series) -> pl.Series:
    """One mailbox has one spelling: no `+tag`, and at Gmail no points in the name."""
    text = text.str.to_lowercase().str.replace(r"\+[^@]*@", "@")
    text = text.str.replace(r"@googlemail\.com$", "@gmail.com")
    at_gmail = text.str.strip_suffix("@gmail.com").str.replace_all(".", "", literal=True)
    return (at_gmail + "@gmail.com").zip_with(text.str.ends_with("@gmail.com"), text)


def _ips(text: pl.Series) -> pl.Series:
    unusual = text.filter(text.str.contains(r":|\b0\d"))
    return text.replace(unusual, pl.Series([_ip(one) or one for one in unusual], dtype=pl.String))


def _ip(text: str) -> str | None:
    if padded := re.fullmatch(r"(\d{1,3})\.(\d{1,3})\.(\d{1,3})\.(\d{1,3})(?::\d+)?", text):
        text = ".".join(str(int(part)) for part in padded.groups())
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return str(getattr(address, "ipv4_mapped", None) or address)


def _addresses(text: pl.Series) -> pl.Series:
    text = text.str.to_lowercase().str.replace_all("ß", "ss").str.normalize("NFKD")
    text = text.str.replace_all(r"[\u0300-\u036f]", "").str.replace_all(r"\W+", "  ")
    short = {f" {word} ": f" {brief} " for word, brief in (_STREET_WORDS | _COMPASS).items()}
    text = (" " + text + " ").str.replace_many(short).str.replace_all(" +", " ")
    return text.str.strip_chars().replace("", None)


def _wallets(text: pl.Series) -> pl.Series:
    """The capitals of a hexadecimal address are only a checksum."""
    return text.str.to_lowercase().zip_with(text.str.contains(WALLET), text)


def _cards(text: pl.Series) -> pl.Series:
    grouped = text.filter(text.str.contains(_WHOLE_CARD) & text.str.contains("[^0-9]"))
    return text.replace(grouped, pl.Series(map(card_digits, grouped), dtype=pl.String))
