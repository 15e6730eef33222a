"""What was usual when a bundle was fitted, as it is stored. It says nothing of any one entity."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import AliasChoices, BaseModel, Field

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.policy.week import weekday_of

# A count is a share of this many chances, so that counts and shares need only one method.
CHANCES = 1e9
_PRIOR_DAYS = 6  # the weight of the assumed variation, which matters in a short reference
_ASSUMED_VARIATION = 0.1  # of the level, from day to day
_WILD = 5  # standard deviations, beyond which a day was an incident and is not the norm
_LEAST_PERSISTENCE = 0.1
_LAST_DAYS, _CLEARLY = (3, 7, 14), 3.5  # standard errors

Fault = Literal["empty", "stuck", "unseen", "renamed", "large", "small"]


def rounded(value: float, figures: int = 3) -> float:
    return float(f"{value:.{figures}g}")


def angle(share: Floats) -> Floats:
    """The scale on which a share of n rows has the variance 1/n, whatever its level."""
    angles: Floats = 2 * np.arcsin(np.sqrt(share.clip(0, 1)))
    return angles


@dataclass(frozen=True)
class DailyShare:
    """A part and its whole for each of some consecutive days."""

    day: Ints
    part: Floats
    whole: Floats
    thinning: float = 1  # how many times the variance of sampling is that of all the rows

    def only(self, days: Bools) -> Self:
        return type(self)(self.day, self.part * days, self.whole * days, self.thinning)


class DailyTotals:
    """Adds up rows by day. In a sample, `weight` says how many each row stands for."""

    def __init__(self, day: Ints, weight: Floats | None = None) -> None:
        self.days = np.arange(day.min(), day.max() + 1)
        self.place = day - self.days[0]
        self._weight = np.ones(len(day)) if weight is None else weight
        self.rows = self.sum(np.ones(len(day)))

    def sum(self, values: Floats | Bools) -> Floats:
        return np.bincount(self.place, self._weight * values, len(self.days)).astype(float)

    def share(self, flag: Bools, among: Bools | None = None) -> DailyShare:
        if among is None:
            return DailyShare(self.days, self.sum(flag), self.rows, self._thinning(flag))
        return DailyShare(self.days, self.sum(flag & among), self.sum(among), self._thinning(flag))

    def count(self, flag: Bools) -> DailyShare:
        return DailyShare(
            self.days, self.sum(flag), np.where(self.rows > 0, CHANCES, 0.0), self._thinning(flag)
        )

    def _thinning(self, flag: Bools) -> float:
        weight = self._weight[flag] if flag.any() else self._weight
        return float(np.square(weight).sum() / weight.sum())


class Baseline(BaseModel, frozen=True):
    """A daily share as it usually is: its level by weekday, and how much it varies."""

    levels: tuple[float, ...]  # from Monday to Sunday, or one for every day
    spread: float  # a day's standard deviation, as an `angle`
    persistence: float  # the part of a day's variance that lasts for days on end
    whole: float  # of a typical day
    days: int
    latest: float | None = None  # the level of the last days, if they had clearly moved

    @classmethod
    def assumed(cls, level: float, whole: float, bunch: float) -> Self:
        """For a level that was not measured, whose rows come about `bunch` at a time."""
        lasting = _ASSUMED_VARIATION**2 * level
        variance = bunch / whole + lasting
        persistence = max(lasting / variance, _LEAST_PERSISTENCE)
        return cls(
            levels=(level,), spread=variance**0.5, persistence=persistence, whole=whole, days=30
        )

    @classmethod
    def of(cls, daily: DailyShare) -> Self | None:
        seen = daily.whole > 0
        if not seen.any():
            return None
        weekday, whole = weekday_of(daily.day[seen]), daily.whole[seen]
        chance = float(np.mean(1 / whole))
        share = _tamed(daily.part[seen] / whole, weekday, chance * daily.thinning)
        mean = float(np.average(share, weights=whole))
        levels, freedom = _weekly(share, weekday, mean)
        level = np.broadcast_to(levels, 7)[weekday]
        surprise = (share - level) / np.sqrt(max(mean * (1 - mean), 1e-30))
        squares = float(surprise @ surprise)
        measured = max(squares / max(freedom, 1) - chance * (daily.thinning - 1), chance)
        assumed = 2 * chance + _ASSUMED_VARIATION**2 * min(mean, 1 - mean)
        variance = (freedom * measured + _PRIOR_DAYS * assumed) / (freedom + _PRIOR_DAYS)
        lasting = sum(surprise[lag:] @ surprise[:-lag] for lag in (1, 2, 3)) / 3
        persistence = lasting / max(freedom * measured, 1e-30)
        usual = cls(
            levels=tuple(rounded(one, 4) for one in levels),
            spread=rounded(np.sqrt(variance)),
            persistence=rounded(min(max(persistence, _LEAST_PERSISTENCE), 1), 2),
            whole=rounded(1 / chance),
            days=len(share),
        )
        latest = usual._latest(daily.day[seen], daily.part[seen], whole, chance * daily.thinning)
        return usual.model_copy(update={"latest": latest})

    def _latest(self, day: Ints, part: Floats, whole: Floats, noise: float) -> float | None:
        """After a refit, the change that led to it must not be found all over again."""
        found, strongest = None, _CLEARLY
        for days in (length for length in _LAST_DAYS if 2 * length <= len(day)):
            shares = np.array([part[-days:].sum(), whole[-days:] @ self.on(day[-days:])])
            shares /= whole[-days:].sum()
            z = np.ptp(angle(shares)) / np.sqrt(max(self.spread**2, noise) / days)
            if z > strongest:
                found, strongest = rounded(shares[0], 4), z
        return found

    @property
    def level(self) -> float:
        return float(np.mean(self.levels))

    @property
    def freedom(self) -> int:
        return self.days - len(self.levels) + _PRIOR_DAYS

    def on(self, day: Ints, way: int = 0) -> Floats:
        """Each day's level. For a move up (1) or down (-1), the latest one if that is further."""
        levels: Floats = np.broadcast_to(np.array(self.levels), 7)[weekday_of(day)]
        if self.latest is not None and way * (self.latest - self.level) > 0:
            levels = (levels + self.latest - self.level).clip(0, 1)
        return levels

    def variance(self, days: Floats, whole: Floats) -> Floats:
        """Of the angle over a run of days. More rows than usual do not make it any smaller."""
        passing = np.maximum(1 / days, self.whole / np.maximum(whole, 1e-9))
        lasting = self.persistence + len(self.levels) / (
            self.days * np.minimum(days, len(self.levels))
        )
        variance: Floats = self.spread**2 * (lasting + (1 - self.persistence) * passing)
        return variance


def _tamed(share: Floats, weekday: Ints, chance: float) -> Floats:
    """An outage in the reference must not make the next one look ordinary."""
    angles = angle(share)
    middle = np.full(len(share), np.median(angles))
    for same in (weekday == day for day in np.flatnonzero(np.bincount(weekday) > 1)):
        middle[same] = np.median(angles[same])
    scale = max(1.5 * float(np.median(np.abs(angles - middle))), 1.5 * np.sqrt(chance))
    tamed: Floats = np.sin(angles.clip(middle - _WILD * scale, middle + _WILD * scale) / 2) ** 2
    return tamed


def _weekly(share: Floats, weekday: Ints, mean: float) -> tuple[Floats, int]:
    """A level for each weekday where they clearly differ, and the degrees of freedom left."""
    seen = np.bincount(weekday, minlength=7)
    if (seen >= 2).sum() >= 5:
        levels = np.where(seen > 0, np.bincount(weekday, share, 7) / np.maximum(seen, 1), mean)
        freedom = len(share) - np.count_nonzero(seen)
        within = np.square(share - levels[weekday]).sum() / freedom
        between = np.square(levels[weekday] - mean).sum() / (np.count_nonzero(seen) - 1)
        if between > 4 * within:
            return levels, int(freedom)
    return np.array([mean]), len(share) - 1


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
    shares: tuple[Baseline, ...]


class Figure(BaseModel, frozen=True):
    """A share or a rate, with its 95% interval."""

    value: float
    low: float
    high: float
    evidence: float  # as many independent rows of a share, or events of a rate, would tell as much
    bunch: float = 1  # how much of a rate's total tends to come at once
    over: float = 1  # what a rate's total was divided by


class Performance(BaseModel, frozen=True):
    """What decisions caught and cost in one period."""

    source: Literal["backtest", "calibration"]
    overall: dict[str, Figure]
    undeclined: dict[str, Figure]  # what can still be measured once declines hide their outcomes


class LargePayments(BaseModel, frozen=True):
    """The amount from which a payment is large, and how many there usually are."""

    least: float  # amount
    count: Baseline


class Segment(NamedTuple):
    """The frauds that have one value of a category."""

    place: int
    large: bool  # whether only large payments count
    frauds: float
    cases: int  # the fewest cards, shops or other entities of one kind that account for them all


class FraudSegments(BaseModel, frozen=True):
    """Where fraud has been."""

    over: float  # transactions, each counted by the share of its fraud that had been reported
    frauds: float
    segments: dict[str, tuple[Segment, ...]]  # by feature
    ids: tuple[str, ...]  # columns that are no entities, but tell cases apart as entities do


class Reference(BaseModel, frozen=True):
    """What was usual when a bundle was fitted."""

    start: int
    end: int  # exclusive
    age: int  # how far back the data went, in the middle of the period
    hours: tuple[float, ...]  # the share of a day's transactions that have come by each hour's end
    importance: dict[str, float]  # each feature's share
    symptoms: tuple[tuple[Symptom, Baseline], ...]
    features: dict[str, Distribution]
    ageing: tuple[str, ...]  # features that move with the age of the data alone
    scores: Distribution
    volume: Baseline  # a count
    large_payments: LargePayments | None = None
    # As the final model decides the period and, where there are any, as out-of-time scores do.
    demand: tuple[Baseline, ...]  # a count of the reviews asked for, whatever the capacity
    alerts: tuple[Baseline, ...]
    declines: tuple[Baseline, ...]
    cold_alerts: float | None = None  # the highest daily alert rate in a week without history
    # The delays within which evenly rising shares of frauds were reported; empty if undated.
    delays: tuple[int, ...]
    large_fraud: float | None  # an amount that few frauds exceed
    fraud_segments: FraudSegments | None = Field(
        None,
        validation_alias=AliasChoices("fraud_segments", "haunts"),  # as format 2 calls it
    )
    performance: Performance | None
