"""How each column was read. The bundle keeps this, so that new rows are read the same way."""

import re
from fnmatch import fnmatchcase
from typing import Any, Literal
from unicodedata import category

from pydantic import BaseModel, Field, model_validator

from frauddesk.config.reading import DateOrder, DecimalMark, EntityKind
from frauddesk.data.clock import Clock
from frauddesk.data.values.numbers import CODES, DECIMALS, NUMERIC_CODES
from frauddesk.data.values.spelling import Spelling
from frauddesk.data.values.text import LabelWords
from frauddesk.data.values.times import TimeFormat

# Addresses of any kind and card numbers are keys only, never model inputs.
Kind = Literal["number", "category", "date", "email", "ip", "address", "card", "wallet"]


class Match(BaseModel, frozen=True):
    """The values of one column that pick a row out. In a pattern, * is any text."""

    words: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    all_but: tuple[str, ...] = ()  # with any, so does each value that fits none and is not blank

    @model_validator(mode="before")
    @classmethod
    def _from_words(cls, stored: Any) -> Any:
        """Older bundles hold a list of words."""
        return {"words": stored} if isinstance(stored, list | tuple) else stored

    def __contains__(self, word: str) -> bool:
        if word in self.words or _fits(word, self.patterns):
            return True
        return bool(word and self.all_but) and not _fits(word, self.all_but)


def _fits(word: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(word, re.sub(r"[\[?]", r"[\g<0>]", one)) for one in patterns)


# Picks out the rows in which any of the columns has a match.
Marker = dict[str, Match]


class Column(BaseModel, frozen=True):
    """How one column was read."""

    kind: Kind
    decimal: DecimalMark | None = None  # None where no cell has shown which
    dates: TimeFormat | None = None
    spelling: Spelling | None = None  # of a category; without one, letter case counts


class Money(BaseModel, frozen=True):
    """How cells become amounts in major units of one currency."""

    signs: dict[str, int]  # the columns that add up to the amount, each with 1 or -1
    decimal: DecimalMark | None = None
    minor: bool = False
    currency: str | None = None  # the column; without one, a sign beside the number counts
    rates: dict[str, float] = {}  # empty where nothing names a currency
    refund: Marker = {}
    decimals: dict[str, int] = {}  # of the currencies whose minor unit is not that of ISO 4217
    # Without rates, the currencies that an amount may be written with. None allows any.
    written_as: tuple[str, ...] | None = None

    def decimals_of(self, code: str) -> int:
        return self.decimals.get(code, DECIMALS.get(code, 2))


class Labelling(BaseModel, frozen=True):
    """How cells become outcomes."""

    label: str | None = None
    words: LabelWords = LabelWords()
    blank_is_unknown: bool = False  # in the transactions' own label column
    time: str | None = None  # as the setting spells it
    times_own_label: bool = True  # not if `time` merely shares the name of the event time
    date_order: DateOrder | None = None
    ids: tuple[str, ...] = ()  # what labels files call the transaction id
    reasons: tuple[str, ...] = ()  # the columns; without any, they are found by name
    codes: tuple[str, ...] = ()  # the columns of labels files that were seen to hold reason codes
    kinds: tuple[str, ...] = ()  # and those that were seen to say what each row is
    fraud_reasons: tuple[str, ...] = ()
    other_reasons: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    sheet: str | None = None


class Schema(BaseModel, frozen=True):
    """How an export was read, so that new rows are read the same way."""

    clock: Clock
    id: str | None
    amount: str | None
    entities: tuple[tuple[str, ...], ...]  # the parts of each key: a column, or `began(COL)`
    columns: dict[str, Column]  # those in `Transactions.columns`
    time: tuple[str, ...] = ()  # the columns that make up the event time
    time_format: TimeFormat = TimeFormat()
    id_holds_cards: bool = False  # so every output must mask it
    money: Money | None = None
    currency_code: str | None = None  # as the user gave it
    labelling: Labelling | None = None  # None without labels
    declined: Marker = {}
    skip: Marker = {}
    skip_shifted: bool = False
    encoding: str = "utf-8"
    sheet: str | None = None
    header: bool = True
    # The columns of the sender and the receiver, and those of an edge list's two ends.
    transfer: tuple[str, str] | None = None
    edge_ends: tuple[str, str] | None = None
    entity_kinds: dict[str, EntityKind] = {}  # under each entity's parts, joined with `+`
    case_sensitive: tuple[str, ...] = ()  # key columns with values that differ only by case
    # From each name of a renamed column to all of them, oldest first. A database supplies these.
    synonyms: dict[str, tuple[str, ...]] = Field(default={}, exclude=True)

    @property
    def currency(self) -> str | None:
        """The code or sign of the currency that amounts and costs are counted in, if known."""
        if self.currency_code or self.money is None:
            return self.currency_code
        rates, written = self.money.rates, self.money.written_as or ()
        named = [code for code, rate in rates.items() if rate == 1] if rates else written
        if len(named) != 1:
            return None
        code = NUMERIC_CODES.get(named[0].lstrip("0"), named[0])
        return code if code in CODES or category(code[-1]) == "Sc" else None

    def names_of(self, name: str) -> tuple[str, ...]:
        return self.synonyms.get(name, (name,))

    def own_name(self, name: str) -> str:
        """What this schema calls a column that may have been renamed."""
        money = (*self.money.signs, self.money.currency, *self.money.refund) if self.money else ()
        own = {self.id, *self.time, *money, *self.columns, *self.declined, *self.skip}
        return next((one for one in self.names_of(name) if one in own), name)

    screened: bool = False  # whether the reader left out the columns that hold secrets
    secrets: tuple[str, ...] = ()  # among the columns, if it did not
    unstored: tuple[str, ...] = ()  # those, and the free text and traits that nothing asks for

    @property
    def stored(self) -> list[str]:
        """The columns that the service writes to its database."""
        return [name for name in self.columns if name not in self.unstored]

    def kind_of(self, entity: tuple[str, ...]) -> EntityKind:
        """What an entity is. Older bundles don't say."""
        return self.entity_kinds.get("+".join(entity), "other")
