"""Stand-ins for card numbers: the last four digits and a keyed hash. The key is kept elsewhere."""

import base64
import hashlib
import hmac
import os
import re
import secrets
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import sqlalchemy as sa

from frauddesk.config.serving import CARD_KEY_VARIABLE
from frauddesk.data.events import Event
from frauddesk.data.events.event import Value
from frauddesk.data.files.secrets import is_credential
from frauddesk.data.masking import CREDENTIAL, is_card_number, mask_card_numbers, mask_series
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.errors import InputError
from frauddesk.store.sql import fact, set_fact

_SHORTEST_KEY = 32
_FINGERPRINT, _SHORT = "card key", 8
STAND_IN_HASH = r"#[a-z2-7]{24}$"
_LEAST_CARD, _MOST_CARD = 1e11, 1e19
_LARGEST_EXACT = 2.0**53
_HASHES = 1 << 39  # what a float has room for beside four digits


class CardKey:
    """The secret that turns card numbers into their stand-ins."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()

    @classmethod
    def of_database(cls, connection: sa.Connection, file: Path | None) -> Self:
        """The key that the database was started with. A new database takes the one it finds."""
        fingerprint = fact(connection, _FINGERPRINT)
        place, secret = _find_secret(file, may_make=fingerprint is None)
        key = cls(secret)
        if fingerprint not in (None, key._hash(_FINGERPRINT)):
            raise InputError(
                f"The card key in {place} is not the one that this database was started with, so "
                f"every card would look new. Give that in {CARD_KEY_VARIABLE} or --card-key-file."
            )
        set_fact(connection, _FINGERPRINT, key._hash(_FINGERPRINT))
        return key

    @classmethod
    def known_by(cls, fingerprints: Collection[str]) -> Self:
        """The key that hashed something which has left its database: see `short_fingerprint`."""
        place, secret = _find_secret(None, may_make=False)
        key = cls(secret)
        if set(fingerprints) != {key._hash(_FINGERPRINT)[:_SHORT]}:
            raise InputError(
                f"The card key in {place} is not the one that hashed the cards under entries, so "
                f"they would match nothing. Give the service's in {CARD_KEY_VARIABLE}."
            )
        return key

    def hide(self, text: str, *, is_card: bool = False) -> str:
        """The text or, if it holds a card number, its stand-in. Equal texts give equal results."""
        if is_card:
            masked = (
                "*" * (len(text) - 4) + text[-4:] if len(text) >= 12 else mask_card_numbers(text)
            )
        elif len(text) < 12 or (masked := mask_card_numbers(text)) == text:
            return text
        return f"{masked}#{self._hash(text)}"

    def hide_event(self, event: Event, schema: Schema) -> Event:
        """The transaction as it is stored."""
        values = {
            name: self.hide_value(value, name, schema)
            for name, value in event.values.items()
            if name not in schema.unstored
        }
        id_ = event.id and self.hide(event.id)
        amount = event.amount and _blurred_amount(event.amount, schema)
        if values != event.values or id_ != event.id or amount != event.amount:
            return replace(event, id=id_, amount=amount, values=values)
        return event

    def hide_column(self, values: pl.Series, schema: Schema) -> pl.Series:
        """What `hide_event` does to one column, for many rows."""
        if values.dtype == pl.String:
            if _may_stray_into(values.name, schema):
                suspects = values.filter(values.str.contains(CREDENTIAL)).unique()
                strays = [one for one in suspects if is_credential(values.name, one)]
                values = values.set(values.is_in(strays), None) if strays else values
            return self.hide_series(values, is_card=schema.columns[values.name].kind == "card")
        if schema.columns[values.name].kind != "number":
            return values
        long = values.filter(values.abs().is_between(_LEAST_CARD, _MOST_CARD)).unique()
        hidden = [self.hide_value(number, values.name, schema) for number in long]
        return values.replace(long, hidden) if hidden else values

    def hide_series(self, texts: pl.Series, *, is_card: bool = False) -> pl.Series:
        own = texts.alias("text")
        found = (own if is_card else own.filter(mask_series(own) != own)).drop_nulls().unique()
        hidden = pl.Series([self.hide(text, is_card=is_card) for text in found], dtype=pl.String)
        return own.replace(found, hidden).alias(texts.name) if len(found) else texts

    def seal(self, data: bytes, stand_in: str) -> bytes:
        """Encrypts the text that a stand-in stands for, and decrypts it again. The stand-in has a
        keyed hash of that text, so no two texts share a key stream."""
        seed = hmac.digest(self._secret, b"\xffseal" + stand_in.encode(), "sha256")
        stream = hashlib.shake_256(seed).digest(len(data))
        return bytes(a ^ b for a, b in zip(data, stream, strict=True))

    def number(self, text: str) -> int:
        """A keyed hash that fits an integer column."""
        return int.from_bytes(hmac.digest(self._secret, text.encode(), "sha256")[-8:]) >> 1

    def hide_value(self, value: Value, name: str, schema: Schema) -> Value:
        if isinstance(value, str):
            if is_credential(name, value) and _may_stray_into(name, schema):
                return None
            return self.hide(value, is_card=schema.columns[name].kind == "card")
        if value is None or not _may_be_card(value) or schema.columns[name].kind != "number":
            return value
        if not any(name in entity for entity in schema.entities):
            return _blurred(value)
        # Rounding would make neighbours one entity, so the hash follows the last four digits.
        return abs(value) % 10_000 + self.number(repr(value)) % _HASHES / _HASHES

    def _hash(self, text: str) -> str:
        digest = hmac.digest(self._secret, text.encode(), "sha256")
        return base64.b32encode(digest[:15]).decode().lower()


def short_fingerprint(connection: sa.Connection) -> str:
    """Enough to tell the database's card key from another."""
    return (fact(connection, _FINGERPRINT) or "")[:_SHORT]


def _may_stray_into(name: str, schema: Schema) -> bool:
    """Whether an access token in this column is one by mistake, and not the key of an entity."""
    return not any(name in entity for entity in schema.entities)


def shown(stored: str) -> str:
    """A stored value for people to read: a stand-in loses its hash."""
    return re.sub(STAND_IN_HASH, "", stored)


def hide_amounts(amounts: pl.Series, schema: Schema) -> pl.Series:
    """What `hide_event` does to the amount, for many rows."""
    long = amounts.filter(amounts.abs() * max(_scales(schema)) >= _LEAST_CARD).unique()
    hidden = [_blurred_amount(amount, schema) for amount in long]
    return amounts.replace(long, hidden) if hidden else amounts


def _blurred_amount(amount: float, schema: Schema) -> float:
    for scale in _scales(schema):
        written = amount * scale
        if abs(written - round(written)) < 1e-3 and _may_be_card(round(written)):
            return _blurred(amount)
    return amount


def _scales(schema: Schema) -> list[float]:
    """What an amount can have been divided by since it was written."""
    if (money := schema.money) is None:
        return [1.0]
    rates = money.rates or {"": 1.0}
    return [10.0 ** (money.decimals_of(code) * money.minor) / rate for code, rate in rates.items()]


def _may_be_card(number: float) -> bool:
    if not _LEAST_CARD <= (size := abs(number)) < _MOST_CARD or size % 1:
        return False
    # The longest have lost their check digit already, so any of them may be a card.
    return size > _LARGEST_EXACT or is_card_number(str(int(size)))


def _blurred(number: float) -> float:
    """A card number loses its later digits as a float32, which is all that the model reads."""
    return float(np.float32(number))


def _find_secret(file: Path | None, *, may_make: bool) -> tuple[str, str]:
    place, secret = CARD_KEY_VARIABLE, os.environ.get(CARD_KEY_VARIABLE, "")
    if file or not secret:
        home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        file = file or Path(home, "frauddesk", "card.key")
        try:
            if may_make and not file.exists():
                _make_secret(file)
            place, secret = str(file), file.read_text(encoding="utf-8", errors="replace").strip()
        except OSError as error:
            raise InputError(
                f"Can't open the card key {file}: {error.strerror}. "
                f"Give this database's key in {CARD_KEY_VARIABLE} or --card-key-file."
            ) from None
    if len(secret) < _SHORTEST_KEY:
        raise InputError(
            f"The card key in {place} has under {_SHORTEST_KEY} characters. "
            "Make one with: openssl rand -hex 32"
        )
    return place, secret


def _make_secret(file: Path) -> None:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as stream:
        stream.write(secrets.token_hex(32) + "\n")
        stream.flush()
        os.fsync(stream)


def with_made_up_cards(transactions: Transactions) -> Transactions:
    """Cards numbered in order of appearance. Nothing can then depend on a hash, and fitting keeps
    them out of the bundle as it does a file's card numbers."""
    texts = [own for own in (*transactions.columns, transactions.id) if own is not None]
    found = [own.filter(own.str.contains(STAND_IN_HASH)) for own in texts if own.dtype == pl.String]
    hidden = pl.concat([pl.Series(dtype=pl.String), *found]).unique(maintain_order=True)
    if hidden.is_empty():
        return transactions
    cards = pl.Series([_card(number) for number in range(len(hidden))])

    def made_up(values: pl.Series) -> pl.Series:
        if values.dtype != pl.String:
            return values
        return values.alias("text").replace(hidden, cards).alias(values.name)

    ids = None if transactions.id is None else made_up(transactions.id)
    columns = pl.DataFrame([made_up(values) for values in transactions.columns])
    return replace(transactions, id=ids, columns=columns)


def _card(number: int) -> str:
    endings = (f"9{number:014d}{check}" for check in range(10))
    return next(filter(is_card_number, endings))
