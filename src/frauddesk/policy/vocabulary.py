"""The names that a condition may read, and what each of them means."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple, Protocol

import numpy as np
import polars as pl
from pydantic import ValidationError

from frauddesk.config.policy import WEEKDAYS
from frauddesk.data.masking import quoted
from frauddesk.data.names import folded
from frauddesk.data.rows.roles import key_columns
from frauddesk.data.schema import Column, Schema
from frauddesk.features import Count, Distinct, Feature, Hour, Sum, Weekday
from frauddesk.features.attempts import AttemptFeature
from frauddesk.policy.guards import guard_features
from frauddesk.policy.lists import (
    ListError,
    Members,
    is_pattern,
    read_members,
    refuse_lost_digits,
    spelled,
    unquoted,
)
from frauddesk.policy.rules import TIME_PARTS, Operand

Type = Literal["number", "text", "date", "condition"]
Spelling = Callable[[Sequence[str]], list[str] | list[float]]

NO_PROBABILITY = "only a model that has learnt from outcomes gives one"
WINDOW_FUNCTIONS = {
    "count": "count(card, '1h')",
    "sum": "sum(amount, card, '1d')",
    "count_distinct": "count_distinct(card, device, '1h')",
}
# As features name themselves.
_WINDOW_NAME = re.compile(r"(.+?)_(?:count|(amount)_sum|distinct_(.+))_([\d.]+[wdhms])")
_CLOCK: dict[str, Feature] = {feature.name: feature for feature in (Hour(), Weekday())}
_PROBABILITY = ("probability", "model_probability")  # the second, for a column may have the first
_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


class Slot(Protocol):
    """Gives the evaluator's name for an operand, and notes the feature behind it."""

    def __call__(self, operand: Operand, feature: Feature | None = None) -> str: ...


class Window(NamedTuple):
    """A count, sum or distinct count over an entity's past, as a condition writes it."""

    function: str
    per: tuple[str, ...]
    of: tuple[str, ...]
    length: str


class ConditionError(Exception):
    """A rule's condition was refused. Its text continues "The rule NAME ..."."""

    def __init__(self, problem: str, place: range | None = None) -> None:
        super().__init__(problem)
        self.place = place  # the characters of the condition that are at fault


@dataclass(frozen=True)
class Term:
    """A checked part of a condition."""

    sql: str
    type: Type
    spelling: Spelling | None = None  # of the values that it is compared with
    holds_cards: bool = False
    any_case: bool = False  # of a category, whose letter case means nothing
    reading: Callable[[Sequence[str]], Members] | None = None  # of a list, if it is a whole column

    def members(self, written: Sequence[str]) -> Members:
        """A list that it is looked for in."""
        if self.reading:
            return self.reading(written)
        if self.type == "text":
            refuse_lost_digits(pl.Series(written, dtype=pl.String))
            for value in filter(is_pattern, written):
                raise ListError(f"has {quoted(value)}. Look for the column itself in that list.")
        return Members(self.spelled([unquoted(value) for value in written]), [], [])

    def spelled(self, values: Sequence[str]) -> list[str] | list[float]:
        if self.spelling:
            return self.spelling(values)
        return numbers(values) if self.type == "number" else list(values)


@dataclass(frozen=True)
class Vocabulary:
    """The columns, features and other values that a condition may read."""

    schema: Schema
    features: Mapping[str, Feature]
    excluded: Mapping[str, str]  # column to the audit's reason
    exempt: Collection[str] = ()  # excluded columns that may be read all the same
    no_probability: str | None = None  # why there is none

    def names(self) -> dict[str, str]:
        """Every name that can be read, and what it is."""
        schema = self.schema
        names = {name: feature.label for name, feature in (_CLOCK | dict(self.features)).items()}
        names |= dict.fromkeys(self._time_parts, "part of the time")
        names |= {} if self.no_probability else {"probability": "the model's probability of fraud"}
        names |= dict.fromkeys(self._domains, "domain of an e-mail address")
        names |= {"amount": "amount"} if schema.amount else {}
        names |= {name: f"column ({column.kind})" for name, column in schema.columns.items()}
        hidden = {*self.excluded, *schema.secrets} - {*self.exempt}
        return {name: words for name, words in names.items() if name not in hidden}

    def term(self, name: str, slot: Slot) -> Term:
        """What a name means. The user's own columns come first."""
        schema = self.schema
        if name in schema.columns or name in self.excluded:
            return self._column(name, slot)
        if schema.amount and name in ("amount", schema.amount):
            return Term(slot(Operand(source="amount", name="amount")), "number")
        if name in self._domains:
            address = self._column(name.removesuffix("_domain"), slot).sql
            return Term(f"substr({address}, instr({address}, '@') + 1)", "text", lowered)
        if feature := self.features.get(name) or _CLOCK.get(name):
            return _feature_term(name, feature, slot)
        if feature := self._of_guards.get(name):
            for column in key_columns((feature.per,)):
                self._check_key(column)
            return _feature_term(name, feature, slot)
        if name in _PROBABILITY:
            if self.no_probability:
                raise ConditionError(f"reads the probability, but {self.no_probability}.")
            sql = slot(Operand(source="probability", name="probability"))
            return Term(sql, "number", _probabilities)
        if name in self._time_parts:
            sql = slot(Operand(source="time", name=name))
            return Term(sql, "text", _weekdays) if name == "weekday" else Term(sql, "number")
        if (window := _named_window(name)) and {*window.per} <= schema.columns.keys():
            return self.windowed(window, slot)
        raise ConditionError(f"reads {quoted(name)}, {self._why_not(name)}")

    def windowed(self, window: Window, slot: Slot) -> Term:
        """It is a declared feature like any other, whether or not the model has it."""
        feature = self._declared(window)
        for column in feature.columns:
            self._check_key(column)
        name = feature.name
        while name in self.schema.columns or self.features.get(name, feature) != feature:
            name += "_"
        return _feature_term(name, feature, slot)

    def _declared(self, window: Window) -> Feature:
        try:
            if window.function == "count":
                return Count(per=window.per, window=window.length)
            if window.function == "count_distinct":
                return Distinct(per=window.per, of=window.of, window=window.length)
            if self.schema.amount and window.of in (("amount",), (self.schema.amount,)):
                return Sum(per=window.per, window=window.length)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise ConditionError(f"has a wrong window: {reason}.") from None
        raise ConditionError(
            f"sums {quoted('+'.join(window.of))}, and only the --amount can be summed."
        )

    def _check_key(self, name: str) -> None:
        schema = self.schema
        if name not in schema.columns and name not in self.excluded:
            close = closest(name, schema.columns)
            fix = f"Did you mean {close}?" if close else f"There are {', '.join(schema.columns)}."
            raise ConditionError(f"counts by {quoted(name)}, which is no column. {fix}")
        if name not in key_columns(schema.entities):
            self._readable(name)
        if name in schema.unstored:
            raise ConditionError(
                f"counts by {quoted(name)}, which is not stored and so has no past. "
                "Train again with --store and its name."
            )

    def _readable(self, name: str) -> Column:
        column, reason = self.schema.columns.get(name), self.excluded.get(name)
        if column is None:
            raise ConditionError(f"reads {quoted(name)}, which no rule may read ({reason}).")
        if reason and name not in self.exempt:
            raise ConditionError(
                f"reads {quoted(name)}, which {reason}. If that is wrong, --keep the column."
            )
        return column

    def _column(self, name: str, slot: Slot) -> Term:
        column = self._readable(name)
        sql = slot(Operand(source="column", name=name))
        if column.kind in ("number", "date"):
            return Term(sql, "number" if column.kind == "number" else "date")
        is_key = name in key_columns(self.schema.entities)
        reading = partial(read_members, name=name, column=column, is_key=is_key)
        spelling, any_case = partial(_as_read, name, column, is_key), column.spelling is not None
        return Term(sql, "text", spelling, column.kind == "card", any_case, reading)

    @cached_property
    def _of_guards(self) -> Mapping[str, AttemptFeature]:
        return guard_features(self.schema)

    @property
    def _time_parts(self) -> list[str]:
        """Times that count from an unknown start have no calendar."""
        return ["minute", "hour"] if self.schema.clock.counts else list(TIME_PARTS)

    @property
    def _domains(self) -> list[str]:
        return [f"{name}_domain" for name, c in self.schema.columns.items() if c.kind == "email"]

    def _why_not(self, name: str) -> str:
        schema, labelling = self.schema, self.schema.labelling
        outcome = [labelling.label, labelling.time, *labelling.reasons] if labelling else []
        if folded(name) in {folded(column) for column in outcome if column}:
            return "which is the outcome, and is not known when a transaction arrives."
        if name in (*schema.time, schema.id):
            return "and a rule can't read the id or the time. Use hour_of_day or day_of_week."
        if name in TIME_PARTS:
            return "but the times in this data are numbers, and have no calendar."
        amount = ["amount", schema.amount] if schema.amount else []
        known = [*schema.columns, *amount, *self.names()]
        if close := closest(name, known) or _of_another_entity(name, known):
            written = close if close.isidentifier() else f'"{close}"'
            return f"which is no column or feature. Did you mean {written}?"
        return (
            "which is no column or feature. Text goes in single quotes, and a feature that is not "
            "a default one must be declared under features."
        )


def _feature_term(name: str, feature: Feature, slot: Slot) -> Term:
    return Term(slot(Operand(source="feature", name=name), feature), "number", _single_precision)


def _named_window(name: str) -> Window | None:
    if not (match := _WINDOW_NAME.fullmatch(name)):
        return None
    per, summed, of, length = match.groups()
    function = "sum" if summed else "count_distinct" if of else "count"
    return Window(function, tuple(per.split("+")), tuple((summed or of or "").split("+")), length)


def _as_read(name: str, column: Column, is_key: bool, values: Sequence[str]) -> list[str]:
    for value in values if column.kind != "category" else ():
        if is_pattern(value) or (column.kind == "ip" and "/" in value):
            raise ConditionError(
                f"has the range {quoted(value)}. Put it in a list, and write COLUMN IN that_list."
            )
    return spelled(values, name, column, is_key=is_key).drop_nulls().to_list()


def closest(name: str, names: Iterable[str]) -> str | None:
    by_fold = {folded(other): other for other in names}
    close = difflib.get_close_matches(folded(name), by_fold, n=1, cutoff=0.7)
    return by_fold[close[0]] if close else None


def _of_another_entity(name: str, names: Iterable[str]) -> str | None:
    """An example's `card_count_1h`, where the data calls its cards something else."""
    _, _, measure = name.partition("_")
    alike = (other for other in names if "_" in measure and other.endswith(f"_{measure}"))
    return next(alike, None)


def numbers(values: Sequence[str]) -> list[float]:
    texts = pl.Series(values, dtype=pl.String)
    read = texts.str.strip_chars().cast(pl.Float64, strict=False)
    for text in texts.filter(~read.is_finite().fill_null(False)):
        raise ConditionError(f"has {quoted(text)} where it needs a number.")
    return read.to_list()


def lowered(values: Sequence[str]) -> list[str]:
    return [value.lower() for value in values]


def _single_precision(values: Sequence[str]) -> list[float]:
    """Features have about seven digits, and a sum of 100.10 must still equal 100.10."""
    return [float(np.float32(np.clip(number, -1e38, 1e38))) for number in numbers(values)]


def _weekdays(values: Sequence[str]) -> list[str]:
    days = dict(zip(_DAY_NAMES, WEEKDAYS, strict=True)) | {day: day for day in WEEKDAYS}
    for value in values:
        if value.lower() not in days:
            raise ConditionError(f"has {quoted(value)} where it needs one of 'mon' to 'sun'.")
    return [days[value.lower()] for value in values]


def _probabilities(values: Sequence[str]) -> list[float]:
    for number in (found := numbers(values)):
        if not 0 <= number <= 1:
            raise ConditionError(f"has {number:g} for a probability, which runs from 0 to 1.")
    return found
