"""Sets a fitted bundle's review bar afresh, against capacity on the latest traffic.

A fit learns its bar from matured rows, which know nothing of a flood that began last week.
"""

from dataclasses import dataclass

import numpy as np

from frauddesk.arrays import Floats, Ints, Labels
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.past import Past
from frauddesk.config.durations import DAY
from frauddesk.models.inputs import Inputs
from frauddesk.policy import learn
from frauddesk.policy.actions import MUST_REVIEW, NO_RULE
from frauddesk.policy.decide import unaided
from frauddesk.policy.prices import APPROVE
from frauddesk.policy.week import weekday_of

_DAYS_TO_PRICE = 14
_USUAL_DAYS = 7
_FILL = 0.9  # of capacity, since half of all days are busier than the average
# A smaller excess over capacity may be chance, or one card's burst.
_FLOOD_DEVIATIONS, _FLOOD_REVIEWS = 3, 15


def with_fresh_bars(bundle: Bundle, past: Past, inputs: Inputs) -> Bundle:
    """`inputs` has every feature of the bundle, for the rows of `past`."""
    last, policy = int(past.time[-1]), bundle.policy
    rows = slice(past.count_before(last - _DAYS_TO_PRICE * DAY + 1), None)
    inputs, ruling = inputs.rows(rows).columns(bundle.layout.names), past.ruling[rows]
    age = (last - past.time[rows]) // DAY
    main, reserved = policy.pools()
    merit = bundle.scorer.score(inputs)
    # The detectors have seen these rows and find them more usual than they will the next, so an
    # anomaly score's bar only rises.
    bars = {"bar": policy.bar}
    if bundle.calibrator is not None:
        prices, probability = past.prices(rows), bundle.calibrator.probability(merit)
        fallback, merit = unaided(prices, probability)
        bars["bar"] = learn.saving_bar(prices, probability, past.day[rows], main, ruling)
    bars["bar"] = _Demand.of(merit, ruling, age, past.day[rows], main).bar(bars["bar"])
    if policy.reserved and bundle.calibrator is not None:
        free = (ruling == NO_RULE) & (fallback == APPROVE) & (merit <= bars["bar"])
        unusual = np.where(free, bundle.scorer.unusualness(inputs), -np.inf)
        demand = _Demand.of(unusual, np.full_like(ruling, NO_RULE), age, past.day[rows], reserved)
        bars["unusual_bar"] = demand.bar(policy.unusual_bar)
    return bundle.model_copy(update={"policy": policy.model_copy(update=bars)})


@dataclass(frozen=True)
class _Demand:
    """The latest stretches of 24 hours in which analysts work, from the last one backwards."""

    merits: list[Floats]  # of the rows that no rule decides
    room: Ints  # for reviews
    ruled: Ints  # reviews that rules ask for

    @classmethod
    def of(cls, merit: Floats, ruling: Labels, age: Ints, day: Ints, week: Ints) -> "_Demand":
        stretches = [np.flatnonzero(age == one) for one in np.unique(age[age < _USUAL_DAYS])]
        room = np.array([week[weekday_of(day[rows])].mean() for rows in stretches]).round()
        open_ = [rows for rows, places in zip(stretches, room, strict=True) if places]
        return cls(
            [merit[rows][ruling[rows] == NO_RULE] for rows in open_],
            room[room > 0].astype(np.int64),
            np.array([(ruling[rows] == MUST_REVIEW).sum() for rows in open_], np.int64),
        )

    def bar(self, least: float) -> float:
        """One at which the last week fits its capacity, and so does a flood that is still on."""
        bar = max(least, self._fitting(len(self.merits)))
        excess = self.ruled + np.array([(own > bar).sum() for own in self.merits]) - self.room
        flooded = int(np.cumprod(excess > 0).sum())
        chance = max(_FLOOD_DEVIATIONS * np.sqrt(self.room[:flooded].sum()), _FLOOD_REVIEWS)
        return max(bar, self._fitting(flooded)) if excess[:flooded].sum() > chance else bar

    def _fitting(self, days: int) -> float:
        merits = np.sort(np.concatenate([np.empty(0), *self.merits[:days]]))[::-1]
        places = max(round(_FILL * self.room[:days].sum()) - int(self.ruled[:days].sum()), 0)
        return float(merits[places]) if places < len(merits) else -np.inf
