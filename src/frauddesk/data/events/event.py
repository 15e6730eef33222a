"""One live transaction, and the outcomes that were reported of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from frauddesk.data.outcomes import FOREVER, OutcomeLog, Outcomes
from frauddesk.data.schema import Schema
from frauddesk.errors import InputError

Value = str | float | int | None


@dataclass(slots=True)
class Event:
    """One transaction, typed as a row of `Transactions` is."""

    id: str | None
    time: int
    amount: float | None
    values: dict[str, Value]  # the schema's columns
    declined: bool = False  # by someone else, so that silence about it means nothing
    refused_in_review: bool = False  # see `Transactions`

    def spelled_for(self, schema: Schema) -> "Event":
        """A stored transaction was read by some bundle, which may spell categories otherwise."""
        own = {
            name: column.spelling.one(value)
            for name, column in schema.columns.items()
            if column.spelling and isinstance(value := self.values.get(name), str)
        }
        return replace(self, values=self.values | own) if own else self

    def agrees_with(self, other: "Event") -> bool:
        """Whether both are one transaction. Bundles differ in their columns, so only those that
        both have count."""
        return (self.time, self.amount) == (other.time, other.amount) and all(
            other.values.get(name, value) == value for name, value in self.values.items()
        )


class FieldError(InputError):
    """One field of a request is wrong."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field
        self.problem = problem


class ConflictError(FieldError):
    """An id is already taken by something else."""


class OutcomeReport(NamedTuple):
    """One report that a transaction was or was not fraud."""

    fraud: bool
    known_at: int  # or UNDATED
    source: str = "api"
    stamped: bool = False  # it came with no date, so `known_at` is the "now" at which it arrived


class LabelSpan(NamedTuple):
    """A label that is visible strictly after `start`, and up to `end`. One that is `stamped` is
    known already, so a transaction that arrives with an earlier time sees it as just reported."""

    start: int
    end: int
    fraud: bool
    stamped: bool = False

    def known_by(self, moment: int) -> bool:
        return self.stamped or self.start <= moment


@dataclass(slots=True)
class TransactionRecord:
    """A transaction, and all that has been said of it."""

    event: Event
    reports: list[OutcomeReport] = field(default_factory=list)
    unknowable: bool = False  # silence about it means nothing, though it was not declined

    def label_spans(self, delay: int | None) -> list[LabelSpan]:
        declined = self.event.declined
        # A declined payment has no chargeback, so "no fraud" says nothing unless it overturns one.
        if declined and not any(report.fraud for report in self.reports):
            return []
        return label_spans_of(
            self.event.time, self.reports, declined or self.unknowable, delay or 0
        )


def label_spans_of(
    time: int, reports: Sequence[OutcomeReport], unknowable: bool, delay: int
) -> list[LabelSpan]:
    if not reports:
        return [] if unknowable else [LabelSpan(time + delay, FOREVER, False)]
    first = np.zeros(len(reports), np.int64)
    fraud = np.array([report.fraud for report in reports])
    known_at = np.array([report.known_at for report in reports])
    stamped = np.array([report.stamped for report in reports])
    log = OutcomeLog(first, fraud, known_at, first, ("",), np.array([unknowable]), stamped=stamped)
    held, heard = Outcomes(log, np.array([time]), delay).for_arrivals
    return list(map(LabelSpan, *(c.tolist() for c in (held.start, held.end, held.fraud, heard))))
