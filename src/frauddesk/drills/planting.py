"""Makes up payments that look like a team's own, by what each entity is.

A planted payment is a copy of a real one with another time, amount and identity, so every column
that no scenario knows of still holds a likely value.
"""

import string
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.random import Generator

from frauddesk.arrays import Bools, Ints
from frauddesk.config.durations import DAY, HOUR, MINUTE, SECOND
from frauddesk.data.events.event import Value
from frauddesk.data.names import name_words
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions

Values = dict[str, Value]

PERSONAL = ("customer", "card", "device", "ip", "email", "address")
_SEGMENT_WORDS = ({"bin", "bin6", "bin8", "iin"}, {"country"})
_RECENT, _MOST_RECENT = 60 * DAY, 50_000
_SHARED_BY = 5  # payers, from which an address is a carrier's and no household's
_ALPHABETS = (string.digits, string.ascii_lowercase, string.ascii_uppercase)


@dataclass(slots=True)
class Planted:
    """One made-up payment."""

    time: int
    amount: float | None
    values: Values
    refused: bool = False  # by the issuer, if it gets that far
    counted: bool = True  # not if it only sets the scene


class History:
    """A team's transactions, and which columns say who paid and with what."""

    def __init__(
        self, schema: Schema, transactions: Transactions, refused: Bools, fraud: Bools
    ) -> None:
        self.schema, self.transactions = schema, transactions
        self.refused, self.fraud = refused, fraud
        self.columns = {kind: self._columns_of(kind) for kind in PERSONAL}
        self.payer = next(iter(self.columns["customer"] + self.columns["card"]), None)
        self.segment = self._segment()
        # Planted times are no finer than the real ones.
        units = (DAY, HOUR, MINUTE)
        self.tick = next((u for u in units if not (transactions.time % u).any()), SECOND)
        self._taken: dict[str, set[Value]] = {}

    def has(self, need: str) -> bool:
        """Whether the data has a kind of entity, a `payer`, a `segment` or `refusals`."""
        other = {"payer": self.payer, "segment": self.segment, "refusals": self.schema.declined}
        return bool(other[need] if need in other else self.columns[need])

    def column(self, name: str) -> pl.Series:
        return self.transactions.columns.get_column(name)

    def taken(self, name: str) -> set[Value]:
        if name not in self._taken:
            self._taken[name] = set(self.column(name).drop_nulls().unique())
        return self._taken[name]

    def _columns_of(self, kind: str) -> list[str]:
        """A key of several columns is new as soon as its finest part is."""
        schema, found = self.schema, []
        for entity in schema.entities:
            parts = [part for part in entity if part in schema.columns]
            if parts and schema.kind_of(entity) == kind:
                found.append(max(parts, key=lambda part: self.column(part).n_unique()))
        found += [name for name, column in schema.columns.items() if column.kind == kind]
        return [name for name in dict.fromkeys(found) if self.column(name).count()]

    def _segment(self) -> str | None:
        """A BIN or, failing that, a country."""
        for words in _SEGMENT_WORDS:
            for name in self.schema.columns:
                if words & set(name_words(name)) and self.column(name).drop_nulls().n_unique() > 1:
                    return name
        return None


class Planter:
    """Makes up payers and payments from what the history held at one moment."""

    def __init__(self, history: History, start: int, random: Generator) -> None:
        self.history, self.start, self.random = history, start, random
        transactions = history.transactions
        end = transactions.count_before(start)
        first = max(transactions.count_before(start - _RECENT), end - _MOST_RECENT)
        self._recent = recent = np.arange(min(first, max(end - 1_000, 0)), end)
        good = recent[~history.fraud[recent] & ~history.refused[recent]]
        self._good = good if len(good) else recent
        self.refusal_rate = float(history.refused[recent].mean())
        self.usual_pause = max((start - int(transactions.time[recent[0]])) // len(recent), 1)
        self._made: set[Value] = set()

    def anyone(self, segment: Value = None) -> int:
        """The position of an honest payment, in this segment if one is given."""
        return int(self.random.choice(self._within(self._good, segment)))

    def regulars(self, most: int, segment: Value = None) -> list[int]:
        """A payment each of some returning customers, made on their usual device."""
        return list(self.random.permutation(self._within(self._regulars, segment))[:most].tolist())

    def some_segment(self) -> Value:
        """The larger a segment, the likelier."""
        if self.history.segment is None:
            return None
        filled = self.history.column(self.history.segment).gather(self._good).drop_nulls()
        return filled[int(self.random.integers(len(filled)))] if len(filled) else None

    def values(self, row: int) -> Values:
        columns = self.history.transactions.columns
        return columns.row(row, named=True) if columns.width else {}

    def stranger(self, row: int) -> Values:
        """A payment like this one, by somebody who was never seen."""
        values = self.values(row)
        return values | {n: v for n, v in self.new(*PERSONAL).items() if values[n] is not None}

    def newcomer(self, row: int) -> Values:
        """An honest stranger, who comes through a mobile carrier's address as often as others."""
        values = self.values(row)
        shared = {name: values[name] for name, ips in self._carriers.items() if values[name] in ips}
        return self.stranger(row) | shared

    def new(self, *kinds: str) -> Values:
        return {name: self._unseen(name) for name in self._named(kinds)}

    def blank(self, *kinds: str) -> Values:
        return dict.fromkeys(self._named(kinds))

    def amount(self, row: int, times: float = 1) -> float | None:
        amounts = self.history.transactions.amount
        if amounts is None or np.isnan(amounts[row]):
            return None
        return round(abs(amounts.item(row)) * times, 2)

    def amount_at(self, quantile: float, times: float = 1) -> float | None:
        """What this share of the honest payments stay under."""
        if not len(self._amounts):
            return None
        return max(round(self._amounts.item(int(quantile * len(self._amounts))) * times, 2), 0.01)

    def chance(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def after(self, length: float) -> int:
        """The time so long after the start."""
        return self.start + int(length) // self.history.tick * self.history.tick

    def spread(self, count: int, length: float) -> list[int]:
        """Times at random within this long of the start."""
        return [self.after(one) for one in np.sort(self.random.uniform(0, length, count))]

    @cached_property
    def newcomer_share(self) -> float:
        """Of the latest honest payments, those that were their payer's first."""
        if self.history.payer is None:
            return 1
        first = self.history.column(self.history.payer).is_first_distinct().to_numpy()
        return float(first[self._good[-(len(self._good) // 4 + 1) :]].mean())

    @cached_property
    def _amounts(self) -> np.ndarray:
        amounts = self.history.transactions.amount
        return np.empty(0) if amounts is None else np.sort((own := amounts[self._good])[own > 0])

    @cached_property
    def _regulars(self) -> Ints:
        """Those who paid on two days, and at least a day ago."""
        history = self.history
        rows = self._good[history.transactions.time[self._good] < self.start - DAY]
        if history.payer is None:
            return rows[:0]
        device = next(iter(history.columns["device"]), history.payer)
        paid = pl.DataFrame(
            {
                "row": rows,
                "day": history.transactions.time[rows] // DAY,
                "payer": history.column(history.payer).gather(rows),
                "device": history.column(device).gather(rows),
            }
        )
        usual = (
            paid.drop_nulls("payer")
            .filter(pl.col("day").n_unique().over("payer") > 1)
            .sort(pl.col("device").count().over("payer", "device"), "row")
            .unique("payer", keep="last")
        )
        return usual["row"].sort().to_numpy()

    @cached_property
    def _carriers(self) -> dict[str, set[Value]]:
        history, found = self.history, {}
        for name in history.columns["ip"] if history.payer else ():
            seen = {"ip": history.column(name), "payer": history.column(history.payer or "")}
            users = pl.DataFrame(seen)[self._good].group_by("ip").agg(pl.n_unique("payer"))
            found[name] = set(users.filter(pl.col("payer") >= _SHARED_BY)["ip"])
        return found

    def _named(self, kinds: Iterable[str]) -> list[str]:
        return [name for kind in kinds for name in self.history.columns[kind]]

    def _within(self, rows: Ints, segment: Value) -> Ints:
        if segment is None or self.history.segment is None:
            return rows
        own = self.history.column(self.history.segment).gather(rows) == segment
        return np.compress(own.fill_null(False).to_numpy(), rows)

    def _unseen(self, name: str) -> Value:
        """A value that is written as the column's own are."""
        column, taken = self.history.column(name), self.history.taken(name)
        like = column[self.anyone()]
        like = column.drop_nulls()[-1] if like is None else like
        value: Value = None
        while value is None or value in taken or value in self._made:
            if not isinstance(like, str):
                value = type(like)(self.random.integers(10**9))
            elif self.history.schema.columns[name].kind == "ip":
                value = "10." + ".".join(map(str, self.random.integers(256, size=3)))
            else:
                own, at, domain = like.partition("@")
                value = "".join(map(self._another, own)) + at + domain
                like = "1" + like  # short ids may all be taken
        self._made.add(value)
        return value

    def _another(self, character: str) -> str:
        alphabet = next((one for one in _ALPHABETS if character in one), character)
        return alphabet[int(self.random.random() * len(alphabet))]
