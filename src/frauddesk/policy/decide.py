"""Decisions made as each transaction arrives, with no sight of the rest of the day."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.config import Costs
from frauddesk.config.money import Weekday
from frauddesk.policy.actions import MUST_APPROVE, MUST_DECLINE, MUST_REVIEW, NO_RULE
from frauddesk.policy.prices import APPROVE, DECLINE, REVIEW, Prices
from frauddesk.policy.week import week_of, weekday_of


@dataclass(frozen=True)
class Wishes:
    """What each of some transactions asks for, whatever is left of the day's capacity.

    Review it if `review` and the main pool has a place; else if `explore` and the reserved pool
    has one; else decide `fallback`. `Policy.pools_on` gives the pools' sizes.
    """

    review: Bools
    explore: Bools
    fallback: Labels  # APPROVE or DECLINE

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.review for part in parts]),
            np.concatenate([part.explore for part in parts]),
            np.concatenate([part.fallback for part in parts]),
        )

    @property
    def alerts(self) -> Bools:
        """The rows that are not simply approved."""
        declined: Bools = self.fallback == DECLINE
        return self.review | self.explore | declined

    def rows(self, rows: Ints | Bools) -> Self:
        return type(self)(self.review[rows], self.explore[rows], self.fallback[rows])


class Policy(BaseModel, frozen=True):
    costs: Costs
    capacity: int  # reviews on a usual day
    weekdays: dict[Weekday, int] = {}  # and on the days that differ
    # A row is reviewed above this expected saving or, with no probability, this anomaly score.
    bar: float
    threshold: float | None = None  # the best single cut-off for declining, for comparison
    reserved: int = 0  # the part of the capacity kept for unusual rows that look safe
    unusual_bar: float = 0

    def capacity_on(self, day: int) -> int:
        return sum(self.pools_on(day))

    def pools_on(self, day: int) -> tuple[int, int]:
        """The day's reviews that the model and the rules share, and the reserved ones."""
        main, reserved = self.pools()
        weekday = weekday_of(np.array(day))
        return int(main[weekday]), int(reserved[weekday])

    def pools(self) -> tuple[Ints, Ints]:
        """Both pools, from Monday to Sunday. Each day reserves the same share."""
        week = week_of(self.capacity, self.weekdays)
        reserved = week * self.reserved // max(self.capacity, 1)
        return week - reserved, reserved

    def wishes(
        self,
        probability: Floats | None,
        amount: Floats | None,
        unusualness: Floats | None,
        ruling: Labels,
    ) -> Wishes:
        """`unusualness` is needed where there is no probability, or capacity is reserved."""
        if probability is not None:
            fallback, merit = unaided(Prices.of(amount, len(ruling), self.costs), probability)
        elif unusualness is not None:
            # The model declines nothing: unusual is not the same as fraud.
            fallback, merit = np.full(len(ruling), APPROVE, np.int8), unusualness
        else:
            raise ValueError("a decision needs a probability or an anomaly score")
        fallback[ruling == MUST_APPROVE] = APPROVE
        fallback[ruling == MUST_DECLINE] = DECLINE
        explore = np.zeros(len(ruling), bool)
        if self.reserved and unusualness is not None:
            explore = (ruling == NO_RULE) & (fallback == APPROVE) & (unusualness > self.unusual_bar)
        return Wishes(wants_review(merit, self.bar, ruling), explore, fallback)

    def grant(self, wishes: Wishes, day: Ints) -> tuple[Labels, Bools]:
        """The decisions for rows in order of arrival, and which came from the reserved pool."""
        main, reserved = self.pools()
        reviewed = first_each_day(wishes.review, day, main)
        explored = first_each_day(wishes.explore & ~reviewed, day, reserved)
        return np.where(reviewed | explored, REVIEW, wishes.fallback).astype(np.int8), explored


def wants_review(merit: Floats, bar: float, ruling: Labels) -> Bools:
    wanted: Bools = (ruling == MUST_REVIEW) | ((ruling == NO_RULE) & (merit > bar))
    return wanted


def unaided(prices: Prices, probability: Floats) -> tuple[Labels, Floats]:
    """The cheaper of approving and declining, and what a review is expected to save on it."""
    approve, review, decline = prices.options(probability)
    decision = np.where(decline < approve, DECLINE, APPROVE).astype(np.int8)
    return decision, np.minimum(approve, decline) - review


def first_each_day(wanted: Bools, day: Ints, capacity: int | Ints) -> Bools:
    """The first `capacity` wanted rows of each day, given one number or one for each weekday.

    Rows are in order of arrival.
    """
    # A clock that is put back at midnight revisits a day, so the days need sorting.
    rows = np.flatnonzero(wanted)
    rows = rows[np.argsort(day[rows], kind="stable")]
    place = np.arange(len(rows)) - day[rows].searchsorted(day[rows])
    taken = np.zeros(len(wanted), bool)
    taken[rows[place < np.broadcast_to(capacity, 7)[weekday_of(day[rows])]]] = True
    return taken
