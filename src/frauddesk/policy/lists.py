"""How a list's values are read, spelled and matched, for rules and for the desk's entries alike.

Beside single values a list holds patterns, each with one spelling: the IP range `10.250.0.0/24`,
the e-mail domains `*@example.com` and `*@*.example.com`, and the BIN prefix `411111*`.
"""

import hmac
import ipaddress
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import polars as pl
from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer

from frauddesk.data.files import Table
from frauddesk.data.masking import CARD_SHAPE, quoted
from frauddesk.data.names import name_words
from frauddesk.data.rows.columns import read_column
from frauddesk.data.schema import Column
from frauddesk.data.values.keys import WALLET
from frauddesk.data.values.text import has_lost_digits
from frauddesk.errors import InputError

KEY_VARIABLE = "FRAUDDESK_LIST_KEY"
_SHORTEST_KEY = 32
HASHED_CARD = r"^card:[0-9a-f]{32}:[0-9a-f]{32}$"

_DOMAIN = r"(?:\*\.[\w-]+|[\w-]+\.[\w-]+)(?:\.[\w-]+)*"
_WHOLE = {
    "card": rf"^(?:{CARD_SHAPE})$",
    "email": r"^[^@\s,;*%<>\x22]+@[^@\s,;*%<>]+\.[^@\s,;*%<>]+$",
    "ip": r"^(?:(?:25[0-5]|2[0-4]\d|[01]?\d?\d)\.){3}(?:25[0-5]|2[0-4]\d|[01]?\d?\d)(?::\d+)?$"
    r"|^[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*$",
    "wallet": WALLET,
}
_ANY_TEXT = r"^[^\x22*,;\t/@•]*$"
# A value that is a pattern only by its shortness, and what a pattern is when it is meant.
_BARE = {"card": (r"\d{6}|\d{4} ?\d{4}|\d{4} \d\d", "{}*"), "email": (_DOMAIN, "*@{}")}
_ADVICE = {
    "card": "Give a whole card number, or a BIN prefix of 4 to 8 digits as 411111*",
    "email": "Give a whole address, or a domain as *@example.com",
    "ip": "Give an address, or a range as 10.250.0.0/24",
}
_LOOKS_SPECIAL = re.compile(r"[,;\t•]|\*[*@]|^[*@]|\*$|[\d:]/\d+$|[xX]{4}\d{4}$").search
_NEEDS_QUOTES = re.compile(r'[*%,;\t•"]|^@|[\d:]/\d|\.\d+ ?- ?\d').search
_MASKED = re.compile(r"[\d -]*[*xX•][*xX• -]+\d{2,4}").fullmatch


class ListError(InputError):
    """A value can't be on a list. Its text continues "The list ..."."""


@dataclass(frozen=True)
class Members:
    """What was written for a list, as its column spells it."""

    values: list[Any]
    patterns: list[str]
    doubtful: list[Any]  # those of either that the column is unlikely ever to hold


def spelled(written: Sequence[str], name: str, column: Column, *, is_key: bool) -> pl.Series:
    """Values as the reader gives them in a column. Those that it takes as missing are null."""
    table = Table.of("The value", pl.DataFrame({name: pl.Series(written, dtype=pl.String)}))
    return read_column(table.cells(name), column, is_key=is_key)


def read_members(written: Sequence[str], name: str, column: Column, *, is_key: bool) -> Members:
    """Each line holds a value, a pattern or several of them. Double quotes keep a line as it is."""
    kind, lines = column.kind, pl.Series(written, dtype=pl.String).str.strip_chars()
    refuse_lost_digits(lines)
    is_plain = lines.str.contains(_WHOLE.get(kind, _ANY_TEXT))
    values, patterns, doubtful = lines.filter(is_plain).to_list(), [], []
    bare = []
    for line in lines.filter(~is_plain & (lines != "")):
        if (inside := unquoted(line)) != line:
            values.append(inside)
            continue
        for part in _parts(line, kind):
            if found := _patterns(part, kind):
                patterns += found
                bare += [part] if kind in _BARE and re.fullmatch(_BARE[kind][0], part) else []
            else:
                values.append(part)
                doubtful += [] if _is_likely(part, kind) else [part]
    if bare and values:  # one stray gmail.com among addresses must not block all of Gmail
        raise ListError(
            f"has {quoted(bare[0])} among whole values. Write {_BARE[kind][1].format(bare[0])} "
            "for all that it covers, or remove it."
        )

    def as_read(texts: list[str]) -> list[Any]:
        read = spelled(texts, name, column, is_key=is_key)
        return read.drop_nulls().unique(maintain_order=True).to_list()

    stray = patterns if kind == "category" and not holds_bins(name) else []
    return Members(as_read(values), [*dict.fromkeys(patterns)], [*as_read(doubtful), *stray])


def as_line(value: str, *, among_addresses: bool) -> str:
    """A value, in quotes if it would otherwise be read as a pattern or as several."""
    is_bare = among_addresses and re.fullmatch(_DOMAIN, value) and value[-1].isalpha()
    return f'"{value}"' if is_bare or _NEEDS_QUOTES(value) else value


def unquoted(line: str) -> str:
    return line[1:-1] if len(line) > 2 and line[0] == line[-1] == '"' else line


def refuse_lost_digits(written: pl.Series) -> None:
    for value in written.filter(has_lost_digits(written)):
        raise ListError(f"has {quoted(value)}, which lost digits in a spreadsheet.")


def advice(kind: str) -> str:
    """What to write in place of a value that would match nothing."""
    return (
        f"{_ADVICE.get(kind, 'Give whole values, one on each line')}. "
        "To list it exactly as it is written, put it in double quotes."
    )


def holds_bins(name: str) -> bool:
    return (name_words(name) or [""])[-1] in ("bin", "bin6", "bin8", "iin")


def _parts(line: str, kind: str) -> list[str]:
    """Names and street addresses have commas of their own, so only codes are taken apart."""
    parts = [part for one in re.split(r"[,;\t]", line) if (part := one.strip())]
    if kind not in _WHOLE:
        alike = len({re.sub(r"\d", "", p) for p in parts}) == 1 or len({*map(len, parts)}) == 1
        codes = all(re.fullmatch(r"[\w-]{3,}\*?", part) for part in parts)
        return parts if alike and codes and kind != "address" else [line]
    words = [word for part in parts for word in part.split()]
    if all(_is_likely(word, kind) for word in words):
        return words
    return parts


def _is_likely(text: str, kind: str) -> bool:
    if kind in _WHOLE:
        return bool(re.search(_WHOLE[kind], text))
    return kind == "address" or not _LOOKS_SPECIAL(text)


def _patterns(text: str, kind: str) -> list[str]:
    """The patterns that a text stands for. One that tries to be a pattern and fails is refused."""
    if kind == "ip" and (networks := _networks(text)):
        return [str(network) for network in networks]
    if kind == "email" and (domain := re.fullmatch(rf"(?:[*%]?@)?({_DOMAIN})", text)):
        return [f"*@{domain[1].lower()}"]
    if kind == "card":
        if prefix := re.fullmatch(r"(\d{4,8})[*%xX•]+|(\d{6}|\d{8})", re.sub("[ -]", "", text)):
            return [f"{prefix[1] or prefix[2]}*"]
        if _MASKED(text):
            raise ListError(
                f"has {quoted(text)}, a masked card number, which many cards share. Give all of "
                "the number or a BIN prefix as 411111*, or block the card from its case."
            )
    if kind == "category" and re.fullmatch(r"[0-9]{4,8}\*", text):
        return [text]
    if kind in _ADVICE and re.search(r"[*%]|[\d:]/\d|\.\d+ ?- ?\d+\b(?!.*@)", text):
        raise ListError(f"has {quoted(text)}, which would match nothing. {advice(kind)}")
    return []


def _networks(text: str) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    """Of `10.1.0.0/16`, `10.1.*` or `10.1.0.0-10.1.255.255`."""
    if starred := re.fullmatch(r"((?:\d+\.){1,3})[*%x](?:\.[*%x])*", text):
        known = starred[1].count(".")
        text = f"{starred[1]}{'.'.join('0' * (4 - known))}/{8 * known}"
    with suppress(ValueError, TypeError):
        if "-" in text:
            first, last = (ipaddress.ip_address(end.strip()) for end in text.split("-"))
            return list(ipaddress.summarize_address_range(first, last))
        if "/" in text:
            network = ipaddress.ip_network(text, strict=False)
            # The reader spells an IPv4 address inside an IPv6 one as IPv4.
            if inner := getattr(network.network_address, "ipv4_mapped", None):
                network = ipaddress.ip_network((inner, network.prefixlen - 96))
            return [network]
    return []


def is_pattern(text: str) -> bool:
    """Whether a text is spelled as patterns are."""
    return text.startswith("*@") or bool(re.fullmatch(r"[0-9]{4,8}\*|[0-9a-f.:]+/\d+", text))


class Patterns:
    """Finds the patterns that cover a value, in a time that does not grow with their number."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._texts: set[str] = set()
        # By IP version, then by the bits left to the host, then by the bits before those.
        self._ranges: dict[int, dict[int, dict[int, str]]] = {}
        for pattern in patterns:
            self.add(pattern)

    def add(self, pattern: str) -> None:
        if "/" not in pattern:
            self._texts.add(pattern)
            return
        with suppress(ValueError):
            network = ipaddress.ip_network(pattern)
            free = network.max_prefixlen - network.prefixlen
            of_size = self._ranges.setdefault(network.version, {}).setdefault(free, {})
            of_size[int(network.network_address) >> free] = pattern

    def covering(self, value: str) -> Iterator[str]:
        if self._texts:
            yield from filter(self._texts.__contains__, _wider(value))
        if self._ranges:
            try:
                address = ipaddress.ip_address(value)
            except ValueError:
                return
            for free, of_size in self._ranges.get(address.version, {}).items():
                if pattern := of_size.get(int(address) >> free):
                    yield pattern


def _wider(value: str) -> list[str]:
    """The domains or prefixes that a value could be listed under."""
    if "@" not in value:
        return [f"{value[:length]}*" for length in range(4, min(len(value), 8) + 1)]
    parts = value.rpartition("@")[2].rstrip(".").split(".")
    above = (".".join(parts[start:]) for start in range(max(1, len(parts) - 8), len(parts)))
    domains = [".".join(parts), *(f"*.{domain}" for domain in above)]
    # The reader spells one as the other.
    return [f"*@{domain}" for domain in domains + ["googlemail.com"] * ("gmail.com" in domains)]


class ValueList(BaseModel, frozen=True):
    """A named list of values that rules look in.

    Card numbers are few enough to try them all against a plain hash, so a list of them holds keyed
    hashes, and the key stays in the environment.
    """

    name: str
    values: tuple[str, ...] | tuple[float, ...]
    key_fingerprint: str | None = None  # set where the values are keyed hashes
    patterns: tuple[str, ...] = ()

    @model_serializer(mode="wrap")
    def _without_empty_patterns(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Lists from before there were patterns must keep their checksums."""
        return {key: one for key, one in write(self).items() if one or key != "patterns"}

    @classmethod
    def of(
        cls, name: str, members: Members, hashed: Collection[str] = (), *, are_cards: bool = False
    ) -> Self:
        """`hashed` has cards as `written` gives them."""
        values, patterns = members.values, tuple(sorted(members.patterns))
        if not hashed and not (are_cards and values):
            return cls(name=name, values=tuple(sorted(set(values))), patterns=patterns)
        key = os.environ.get(KEY_VARIABLE, "")
        if values and len(key) < _SHORTEST_KEY:
            raise InputError(
                f"The list {name} holds card numbers, which are saved only as keyed hashes. Set "
                f"{KEY_VARIABLE} to a secret of {_SHORTEST_KEY} or more random characters (openssl "
                "rand -hex 32), and to the same one wherever the bundle is used."
            )
        pairs = {tuple(one.split(":")[1:]) for one in hashed}
        own = _hashed(key, KEY_VARIABLE)
        pairs |= {(own, _hashed(key, str(card))) for card in values}
        fingerprint, *others = {fingerprint for fingerprint, _ in pairs}
        if others:
            raise InputError(
                f"The list {name} has cards that were hashed under another secret. Set "
                f"{KEY_VARIABLE} to that one, or give all of the card numbers again."
            )
        hashes = tuple(sorted(card for _, card in pairs))
        return cls(name=name, values=hashes, key_fingerprint=fingerprint, patterns=patterns)

    def written(self) -> tuple[str, ...]:
        """Lines that are read as this list again. They hold no card number."""
        if self.key_fingerprint:
            return (*(f"card:{self.key_fingerprint}:{one}" for one in self.values), *self.patterns)
        lines = [one if isinstance(one, str) else repr(one) for one in self.values]
        addresses = any("@" in line for line in (*lines, *self.patterns))
        return (
            *(as_line(line, among_addresses=addresses) for line in lines),
            *self.patterns,
        )

    def lookup(self) -> Callable[[str | float], bool]:
        """A function that says whether a value is on the list."""
        holds, patterns = self._holds(), Patterns(self.patterns)
        if not self.patterns:
            return holds
        return lambda value: holds(value) or any(patterns.covering(str(value)))

    def _holds(self) -> Callable[[str | float], bool]:
        members = frozenset[str | float](self.values)
        if self.key_fingerprint is None:
            return members.__contains__
        key = os.environ.get(KEY_VARIABLE, "")
        if _hashed(key, KEY_VARIABLE) != self.key_fingerprint:
            raise InputError(
                f"The bundle's list {self.name} holds card numbers as keyed hashes. "
                f"Set {KEY_VARIABLE} to the secret that it was trained with."
            )
        return lambda value: _hashed(key, str(value)) in members


def _hashed(key: str, text: str) -> str:
    return hmac.digest(os.fsencode(key), text.encode(), "sha256")[:16].hex()
