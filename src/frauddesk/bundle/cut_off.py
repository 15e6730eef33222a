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
from frauddesk.policy.prices import APPROVE
from frauddesk.policy.week import weekday_of

_WEEK, _LATEST_DAYS = 7, 3
_FILL = 0.9  # of capacity, since half of all days are busier than the average
# A smaller rise on the week before may be chance, ordinary growth, or one card's burst.
_FLOOD_DEVIATIONS, _FLOOD_GROWTH, _BURST = 3, 1.25, 15


def with_fresh_bars(bundle: Bundle, past: Past, inputs: Inputs) -> Bundle:
    """`inputs` has every feature of the bundle, for the rows of `past`."""
    last, policy = int(past.time[-1]), bundle.policy
    rows = slice(past.count_before(last - 2 * _WEEK * DAY + 1), None)
    inputs, ruling = inputs.rows(rows).columns(bundle.layout.names), past.ruling[rows]
    age = (last - past.time[rows]) // DAY
    main, reserved = policy.pools()
    merit = bundle.scorer.score(inputs)
    # The detectors have seen these rows and find them more usual than they will the next, so an
    # anomaly score's bar only rises.
    review = policy.review_threshold
    if bundle.calibrator is not None:
        prices, probability = past.prices(rows), bundle.calibrator.probability(merit)
        fallback, merit = prices.without_review(probability)
        review = learn.saving_bar(prices, probability, past.day[rows], main, ruling)
    review = _Demand.of(merit, ruling, age, past.day[rows], main).bar(review)
    if policy.reserved and bundle.calibrator is not None:
        free = (ruling == NO_RULE) & (fallback == APPROVE) & (merit <= review)
        unusual = np.where(free, bundle.scorer.unusualness(inputs), -np.inf)
        demand = _Demand.of(unusual, np.full_like(ruling, NO_RULE), age, past.day[rows], reserved)
        policy = policy.changed(unusual_threshold=demand.bar(policy.unusual_threshold))
    return bundle.model_copy(update={"policy": policy.changed(review_threshold=review)})


@dataclass(frozen=True)
class _Demand:
    """Two weeks in stretches of 24 hours, from the last backwards. Days off are left empty."""

    merits: list[Floats]  # of the rows that no rule decides
    room: Floats  # for reviews
    ruled: Ints  # reviews that rules ask for

    @classmethod
    def of(cls, merit: Floats, ruling: Labels, age: Ints, day: Ints, week: Ints) -> "_Demand":
        places, rows = week[weekday_of(day)], np.bincount(age, minlength=2 * _WEEK)
        worked = places > 0
        return cls(
            [merit[(age == one) & worked & (ruling == NO_RULE)] for one in range(2 * _WEEK)],
            np.bincount(age, places, 2 * _WEEK) / rows.clip(min=1),
            np.bincount(age[worked & (ruling == MUST_REVIEW)], minlength=2 * _WEEK),
        )

    def bar(self, least: float) -> float:
        """One at which the last week fits its capacity, and so does a flood that is still on."""
        bar = max(least, self._fitting(_WEEK, _FILL * self.room[:_WEEK].sum()))
        asked = self.ruled + np.array([(own > bar).sum() for own in self.merits])
        now, before = asked.reshape(2, _WEEK).cumsum(axis=1)  # the same weekdays
        rise = (now - before) / np.sqrt(now + before + 1)
        last = int(rise.argmax())
        if rise[last] < _FLOOD_DEVIATIONS or now[last] < _FLOOD_GROWTH * before[last] + _BURST:
            return bar
        # Its start and its size are known only roughly, so try a later start, and leave room.
        for days in (last + 1, min(last + 1, _LATEST_DAYS)):
            room = self.room[:days].sum()
            bar = max(bar, self._fitting(days, _FILL * room - np.sqrt(room)))
        return bar

    def _fitting(self, days: int, reviews: float) -> float:
        merits = np.sort(np.concatenate(self.merits[:days]))[::-1]
        places = max(round(reviews - self.ruled[:days].sum()), 0)
        return float(merits[places]) if places < len(merits) else -np.inf
