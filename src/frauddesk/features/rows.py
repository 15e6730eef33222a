"""Features of the transaction alone."""

from typing import Literal

import numpy as np
import polars as pl

from frauddesk.config.durations import DAY, describe_duration
from frauddesk.features import words
from frauddesk.features.declaration import RowFeature, Values
from frauddesk.features.source import FeatureSource, Fields

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Amount(RowFeature):
    """The transaction's amount."""

    kind: Literal["amount"] = "amount"
    group = "columns"
    reads_amount = True

    def compute(self, source: Fields) -> Values:
        return source.amount

    @property
    def name(self) -> str:
        return "amount"

    @property
    def label(self) -> str:
        return "amount"

    def _say(self, value: float) -> str:
        return f"amount is {value:,.2f}"


class Cents(RowFeature):
    """The amount's fraction in hundredths, to one decimal.

    Round sums, shops' prices and converted currencies each have endings of their own.
    """

    kind: Literal["cents"] = "cents"
    group = "amounts"
    reads_amount = True

    def compute(self, source: Fields) -> Values:
        cents: Values = np.rint(np.abs(source.amount) % 1 * 1000) % 1000 / 10
        return cents

    @property
    def name(self) -> str:
        return "amount_cents"

    @property
    def label(self) -> str:
        return "cents of the amount"

    def _say(self, value: float) -> str:
        ending = f"{value * 10:03.0f}".removesuffix("0")
        return f"amount ends in .{ending}" if value else "amount is a whole number"


class Hour(RowFeature):
    """The hour of the day, in the configured time zone."""

    kind: Literal["hour"] = "hour"
    group = "clock"

    def compute(self, source: Fields) -> Values:
        return np.floor(source.hour)

    @property
    def name(self) -> str:
        return "hour_of_day"

    @property
    def label(self) -> str:
        return "hour of the day"

    def _say(self, value: float) -> str:
        return f"made between {value:02.0f}:00 and {value:02.0f}:59"


class Weekday(RowFeature):
    """The day of the week, in the configured time zone. 0 is Monday."""

    kind: Literal["weekday"] = "weekday"
    group = "clock"

    def compute(self, source: Fields) -> Values:
        return (source.day + 3) % 7

    @property
    def name(self) -> str:
        return "day_of_week"

    @property
    def label(self) -> str:
        return "day of the week"

    def _say(self, value: float) -> str:
        return f"made on a {_WEEKDAYS[int(value)]}"


class OneColumn(RowFeature):
    """A feature of one of the transaction's columns."""

    column: str
    group = "columns"

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def name(self) -> str:
        return self.column

    @property
    def label(self) -> str:
        return words.spoken(self.column)


class Number(OneColumn):
    """A column of numbers, as it is."""

    kind: Literal["number"] = "number"

    def compute(self, source: Fields) -> Values:
        return source.numbers(self.column)


class Age(OneColumn):
    """Days from a date column to the transaction."""

    kind: Literal["age"] = "age"

    def compute(self, source: Fields) -> Values:
        return (source.time - source.numbers(self.column)) / DAY

    @property
    def name(self) -> str:
        return f"{self.column}_age_days"

    @property
    def label(self) -> str:
        return f"time since {words.spoken(self.column)}"

    def _say(self, value: float) -> str:
        days = abs(value)
        gap = f"{days / 365.25:.0f} years" if days > 730 else describe_duration(days * DAY)
        return f"{words.spoken(self.column)} is {gap} {'ago' if value >= 0 else 'ahead'}"


class Category(OneColumn):
    """A column's value, if it is among the `known` ones, and otherwise "rare or new".

    A value's place among the known ones; rare and unseen values share the place after those.
    """

    kind: Literal["category"] = "category"
    known: tuple[str, ...] = ()

    def texts(self, source: FeatureSource) -> pl.Series:
        return source.texts(self.column)

    def compute(self, source: Fields) -> Values:
        return source.places(self.column, self.known)

    @property
    def levels(self) -> int:
        return len(self.known)

    def shown(self, value: float) -> str | None:
        if np.isnan(value):
            return None
        return self.known[int(value)] if value < self.levels else "rare or new"

    def _say(self, value: float) -> str:
        return f"{self.label} is {self.shown(value)}"


class EmailDomain(Category):
    """The domain of an e-mail column, as a category."""

    kind: Literal["email_domain"] = "email_domain"  # type: ignore[assignment]

    def texts(self, source: FeatureSource) -> pl.Series:
        return source.texts(self.column, domain=True)

    def compute(self, source: Fields) -> Values:
        return source.places(self.column, self.known, domain=True)

    @property
    def name(self) -> str:
        return f"{self.column}_domain"

    @property
    def label(self) -> str:
        return f"domain of {words.spoken(self.column)}"


class Mismatch(RowFeature):
    """Whether two columns differ, apart from letter case."""

    kind: Literal["mismatch"] = "mismatch"
    direction = 1
    column: str
    other: str
    group = "columns"

    def compute(self, source: Fields) -> Values:
        return source.differ(self.column, self.other)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.column, self.other

    @property
    def name(self) -> str:
        return f"{self.column}_differs_from_{self.other}"

    @property
    def label(self) -> str:
        return f"{words.spoken(self.column)} against {words.spoken(self.other)}"

    def _say(self, value: float) -> str:
        verb = "differs from" if value else "matches"
        return f"{words.spoken(self.column)} {verb} {words.spoken(self.other)}"

    def _say_missing(self) -> str:
        return f"{words.spoken(self.column)} or {words.spoken(self.other)} is missing"
