"""The transactions and outcomes in the shapes that features read, each made once."""

from collections.abc import Callable, Hashable
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.config.durations import DAY
from frauddesk.config.reading import age_column
from frauddesk.data.outcomes import LabelSpans, Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.features import loops

Key = tuple[str, ...]

Owner = TypeVar("Owner")
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def remembered(
    method: Callable[Concatenate[Owner, Arguments], Result],
) -> Callable[Concatenate[Owner, Arguments], Result]:
    """Cache a method's results on the instance, so that they are freed with it."""

    @wraps(method)
    def recall(self: Owner, /, *args: Any, **_: Any) -> Any:
        results: dict[Hashable, Result] = vars(self).setdefault("_results", {})
        key = (method.__name__, args)
        if key not in results:
            results[key] = method(self, *args)  # type: ignore[call-arg]
        return results[key]

    return recall


def codes_of(values: pl.Series) -> Ints:
    """A small number for each value, and -1 where it is missing."""
    if values.dtype == pl.String:
        codes = values.cast(pl.Categorical(pl.Categories.random())).to_physical()
    else:
        codes = values.rank("dense")
    wide = codes.fill_null(0).to_numpy().astype(np.int64)
    wide[codes.is_null().arg_true().to_numpy()] = -1
    return wide


class Fields(Protocol):
    """What a feature may ask about the transactions themselves, in a file or as they arrive."""

    @property
    def time(self) -> Ints: ...

    @property
    def amount(self) -> Floats: ...

    @property
    def hour(self) -> Floats: ...

    @property
    def day(self) -> Ints: ...

    @property
    def refused(self) -> Bools: ...

    def numbers(self, name: str) -> Floats: ...

    def places(self, name: str, known: tuple[str, ...], *, domain: bool = False) -> Floats:
        """Each value's place among the known ones, or the place after those; NaN if missing.
        With `domain`, the value is the domain of an e-mail address."""

    def differ(self, name: str, other: str) -> Floats:
        """Whether two columns differ, apart from letter case; NaN if either is missing."""


class FeatureSource:
    """A file's transactions and outcomes in the shapes that features read."""

    def __init__(self, transactions: Transactions, outcomes: Outcomes | None = None) -> None:
        self.time = transactions.time
        self.clock = transactions.clock
        self.outcomes = outcomes
        self._transactions = transactions

    @cached_property
    def amount(self) -> Floats:
        amount = self._transactions.amount
        return np.full(len(self.time), np.nan) if amount is None else amount

    @cached_property
    def refused_for_guards(self) -> Bools:
        """A review still gives a card tester the issuer's answer."""
        in_review = self._transactions.refused_in_review
        return self.refused if in_review is None else self.refused | in_review

    @cached_property
    def hour(self) -> Floats:
        return self.clock.hour(self.time)

    @property
    def day(self) -> Ints:
        return self.clock.day(self.time)

    @cached_property
    def refused(self) -> Bools:
        refused = self._transactions.refused
        return np.zeros(len(self.time), bool) if refused is None else refused

    @cached_property
    def paid_frauds(self) -> LabelSpans:
        """The spans in which a transaction that was not refused was a known fraud."""
        if self.outcomes is None:
            nothing = np.arange(0)
            return LabelSpans(nothing, nothing > 0, nothing, nothing)
        held = self.outcomes.label_spans
        kept = held.fraud & ~self.refused[held.position]
        return LabelSpans(held.position[kept], held.fraud[kept], held.start[kept], held.end[kept])

    @cached_property
    def is_paid_fraud(self) -> Bools:
        return np.bincount(self.paid_frauds.position, minlength=len(self.time)) > 0

    def column(self, name: str) -> pl.Series:
        columns = self._transactions.columns
        if (age := age_column(name)) and name not in columns:
            began = np.floor(self.clock.local(self.time) // DAY - self.numbers(age))
            return pl.Series(began, nan_to_null=True)
        return columns.get_column(name).alias("value")  # Polars takes names such as * for patterns

    def numbers(self, name: str) -> Floats:
        return self.column(name).cast(pl.Float64, strict=False).to_numpy()

    def measured(self, name: str | None) -> Floats:
        """A column of numbers, or else the amount."""
        return self.amount if name is None else self.numbers(name)

    def texts(self, name: str, *, domain: bool = False) -> pl.Series:
        texts = self.column(name).cast(pl.String)
        return texts.str.extract(r"@([^@]+)$").str.to_lowercase() if domain else texts

    def places(self, name: str, known: tuple[str, ...], *, domain: bool = False) -> Floats:
        texts = self.texts(name, domain=domain)
        place = texts.cast(pl.Enum(known), strict=False).to_physical().cast(pl.Int64)
        return np.where(texts.is_null().to_numpy(), np.nan, place.fill_null(len(known)).to_numpy())

    def differ(self, name: str, other: str) -> Floats:
        one, two = (self.texts(column).str.to_lowercase() for column in (name, other))
        return (one != two).cast(pl.Float64).to_numpy()

    @remembered
    def codes(self, name: str) -> Ints:
        return codes_of(self.column(name))

    def grouped(self, key: Key) -> tuple[Ints, Bools]:
        """The rows that have a whole key, by entity and then time, and where each entity begins."""
        first = self.codes(key[0]) if key else np.zeros(len(self.time), np.int64)
        rows, begins = loops.sort_by_code(first)
        for part in key[1:]:
            earlier = begins.cumsum()  # numbers the values of the parts so far
            order, begins = loops.sort_by_code(loops.gather(self.codes(part), rows))
            rows, earlier = loops.gather(rows, order), loops.gather(earlier, order)
            begins[1:] |= earlier[1:] != earlier[:-1]
        return rows, begins

    @remembered
    def traffic(self, window: int) -> Ints:
        """How many transactions of any entity fall in each row's window."""
        time, begins = self.time.copy(), np.zeros(len(self.time), bool)
        return loops.first_within(time, begins, 0) - loops.first_within(time, begins, window)

    @cached_property
    def belief_offsets(self) -> Ints:
        """Where each transaction's label spans start, and then their total."""
        if self.outcomes is None:
            return np.zeros(len(self.time) + 1, np.int64)
        counts = np.bincount(self.outcomes.label_spans.position, minlength=len(self.time))
        return np.append(0, counts.cumsum())
