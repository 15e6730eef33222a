"""The reference, as the bundle stores it."""

from typing import Literal, NamedTuple

from pydantic import BaseModel

from frauddesk.bundle.reference.usual import Usual

Fault = Literal["empty", "stuck", "unseen", "renamed", "large", "small"]


class Symptom(BaseModel, frozen=True):
    """The share of rows in which a column shows one sign of being broken."""

    column: str
    fault: Fault
    median: float | None = None  # of its positive numbers, for `large` and `small`
    # For `unseen`, the feature that lists the known values, or those values. Else history does.
    # For `renamed`, the forms that its ids have.
    feature: str | None = None
    known: tuple[str, ...] = ()


class Distribution(BaseModel, frozen=True):
    """The share of rows that are missing, and then that are at most each cut or, for a category,
    in each of the places that the cuts name."""

    cuts: tuple[float, ...]
    shares: tuple[Usual, ...]


class Figure(BaseModel, frozen=True):
    """A share or a rate, with its 95% interval."""

    value: float
    low: float
    high: float
    evidence: float  # as many independent rows of a share, or events of a rate, would tell as much
    bunch: float = 1  # how much of a rate's total tends to come at once
    over: float = 1  # what a rate's total was divided by


class Performance(BaseModel, frozen=True):
    source: Literal["backtest", "calibration"]
    overall: dict[str, Figure]
    undeclined: dict[str, Figure]  # what can still be measured once declines hide their outcomes


class LargePayments(BaseModel, frozen=True):
    least: float  # amount
    count: Usual


class Segment(NamedTuple):
    """The frauds that have one value of a category."""

    place: int
    large: bool  # whether only large payments count
    frauds: float
    cases: int  # the fewest cards, shops or other entities of one kind that account for them all


class Haunts(BaseModel, frozen=True):
    """Where fraud has been."""

    over: float  # transactions, each counted by the share of its fraud that had been reported
    frauds: float
    segments: dict[str, tuple[Segment, ...]]  # by feature
    ids: tuple[str, ...]  # columns that are no entities, but tell cases apart as entities do


class Reference(BaseModel, frozen=True):
    start: int
    end: int  # exclusive
    age: int  # how far back the data went, in the middle of the period
    hours: tuple[float, ...]  # the share of a day's transactions that have come by each hour's end
    importance: dict[str, float]  # each feature's share
    symptoms: tuple[tuple[Symptom, Usual], ...]
    features: dict[str, Distribution]
    ageing: tuple[str, ...]  # features that move with the age of the data alone
    scores: Distribution
    volume: Usual  # a count
    large_payments: LargePayments | None = None
    # As the final model decides the period and, where there are any, as out-of-time scores do.
    demand: tuple[Usual, ...]  # a count of the reviews asked for, whatever the capacity
    alerts: tuple[Usual, ...]
    declines: tuple[Usual, ...]
    cold_alerts: float | None = None  # the highest daily alert rate in a week without history
    # The delays within which evenly rising shares of frauds were reported; empty if undated.
    delays: tuple[int, ...]
    large_fraud: float | None  # an amount that few frauds exceed
    haunts: Haunts | None = None
    performance: Performance | None
