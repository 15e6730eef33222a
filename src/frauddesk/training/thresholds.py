"""Learns the calibrator and the thresholds out of time, and resets them on the latest traffic.

A fit learns its threshold from matured rows, which know nothing of a flood that began last week.
"""

from dataclasses import dataclass

import numpy as np

from frauddesk.arrays import Floats, Ints, Labels
from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import DAY, HOUR
from frauddesk.data.outcomes import UNKNOWN
from frauddesk.features.source import remembered
from frauddesk.models.calibration import Calibrator, fit_calibrator
from frauddesk.models.inputs import Inputs
from frauddesk.policy.actions import APPROVE, NO_REVIEW, NO_RULE, asks_review
from frauddesk.policy.policy import Policy, reserved_of, wants_review
from frauddesk.policy.thresholds import (
    challenge_floors,
    decline_floors,
    decline_threshold,
    default_capacity,
    first_each_day,
    median_day,
    places_for_rules,
    saving_threshold,
    unusualness_threshold,
)
from frauddesk.policy.week import weekday_of
from frauddesk.training.detectors import WINDOW, RollingDetectors
from frauddesk.training.supervised import ScoredPast
from frauddesk.training.training_set import TrainingSet

_WEEK, _LATEST_DAYS = 7, 3
_FILL = 0.9  # of capacity, since half of all days are busier than the average
# A smaller rise on the week before may be chance, ordinary growth, or one card's burst.
_FLOOD_DEVIATIONS, _FLOOD_GROWTH, _BURST = 3, 1.25, 15


def calibrate(past: TrainingSet, fit: ScoredPast) -> Calibrator:
    labels = past.labels[fit.scored_rows]
    known = labels != UNKNOWN
    return fit_calibrator(
        fit.scores[known], labels[known].astype(float), past.weight[fit.scored_rows[known]]
    )


def cost_policy(
    past: TrainingSet,
    fit: ScoredPast,
    calibrator: Calibrator,
    detectors: RollingDetectors,
    share: float,
) -> Policy:
    team = _team(past, share)
    main, reserved = team.pools()
    rows, probability = fit.scored_rows, calibrator.probability(fit.scores)
    known = past.labels[rows] != UNKNOWN
    # Reviews that rules ask for come out of the main pool, not the reserved one.
    unruled = np.where(asks_review(past.ruling), NO_REVIEW, past.ruling).astype(np.int8)
    prices, day, ruling = past.prices(rows), past.day[rows], past.ruling[rows]
    stands_for = past.stands_for[rows]
    threshold = saving_threshold(prices, probability, day, main, ruling, stands_for)
    wanted = wants_review(prices.without_review(probability)[1], threshold, ruling)
    reviewed = first_each_day(wanted, day, main)
    # Challenges and their limit may be published later, so their floors are always learnt.
    able = prices if team.challenging else prices.with_challenges(np.ones(len(rows), bool))
    floors = challenge_floors(able, probability, reviewed, ruling, stands_for)
    team = team.changed(challenge_floors=floors)
    prices = prices.with_challenges(prices.challengeable, team.challenge_floor)
    floors = decline_floors(prices, probability, reviewed, ruling, stands_for)
    team = team.changed(decline_floors=floors)
    # What may not be declined or challenged is worth more to review.
    if (floor := team.decline_floor) or team.challenge_floor:
        threshold = saving_threshold(prices, probability, day, main, ruling, stands_for, floor)
    learnt = {
        "review_threshold": threshold,
        "decline_threshold": decline_threshold(
            past.prices(rows[known]),
            probability[known],
            past.labels[rows[known]].astype(float),
            past.weight[rows[known]],
        ),
        "unusual_threshold": _unusual_threshold(past, detectors, reserved, unruled)
        if team.reserved
        else 0.0,
    }
    return team.changed(**learnt)


def capacity_policy(past: TrainingSet, detectors: RollingDetectors) -> Policy:
    """With no probability there is no expected cost, so capacity alone sets the cut-off."""
    team = _team(past, share=0)
    threshold = _unusual_threshold(past, detectors, team.pools()[0], past.ruling)
    return team.changed(review_threshold=threshold)


def _team(past: TrainingSet, share: float) -> Policy:
    """The costs, capacity and limits, with no threshold yet."""
    settings, given = past.settings, past.settings.review_capacity
    capacity = default_capacity(past.day, past.stands_for) if given is None else given
    reserved = reserved_of(capacity, share)
    weekdays, hour = settings.weekday_capacity, past.clock.local(past.time) % DAY // HOUR
    return Policy(
        costs=settings.costs,
        capacity=capacity,
        weekdays=weekdays,
        reserved=reserved,
        max_decline_rate=settings.max_decline_rate,
        challenging=past.challenging,
        usual_day=round(median_day(past.day, past.stands_for)),
        held_places=places_for_rules(asks_review(past.ruling), past.day, hour, past.stands_for),
    )


def _unusual_threshold(
    past: TrainingSet, detectors: RollingDetectors, week: Ints, ruling: Labels
) -> float:
    reviews = int(np.median(week[week > 0])) if week.any() else 0  # on a working day
    recent = slice(past.count_before(int(past.time[-1]) - WINDOW), None)
    scores = _scores_once(detectors)
    rows = slice(-len(scores), None)
    volume = median_day(past.day[recent], past.stands_for[recent])
    return unusualness_threshold(
        scores, past.day[rows], reviews, volume, ruling[rows], past.stands_for[rows]
    )


@remembered
def _scores_once(detectors: RollingDetectors) -> Floats:
    return detectors.recent_scores()


def with_fresh_thresholds(bundle: Bundle, past: TrainingSet, inputs: Inputs) -> Bundle:
    """`inputs` has every feature of the bundle, for the rows of `past`."""
    last, policy = int(past.time[-1]), bundle.policy
    rows = slice(past.count_before(last - 2 * _WEEK * DAY + 1), None)
    inputs, ruling = inputs.rows(rows).columns(bundle.layout.names), past.ruling[rows]
    age = (last - past.time[rows]) // DAY
    main, reserved = policy.pools()
    merit = bundle.scorer.score(inputs)
    # The detectors have seen these rows and find them more usual than they will the next, so an
    # anomaly score's threshold only rises.
    review = policy.review_threshold
    if bundle.calibrator is not None:
        prices, probability = past.prices(rows), bundle.calibrator.probability(merit)
        prices = prices.with_challenges(prices.challengeable, policy.challenge_floor)
        fallback, merit = prices.without_review(probability, floor := policy.decline_floor)
        review = saving_threshold(prices, probability, past.day[rows], main, ruling, None, floor)
    review = _Demand.of(merit, ruling, age, past.day[rows], main).threshold(review)
    if policy.reserved and bundle.calibrator is not None:
        free = (ruling == NO_RULE) & (fallback == APPROVE) & (merit <= review)
        unusual = np.where(free, bundle.scorer.unusualness(inputs), -np.inf)
        demand = _Demand.of(unusual, np.full_like(ruling, NO_RULE), age, past.day[rows], reserved)
        policy = policy.changed(unusual_threshold=demand.threshold(policy.unusual_threshold))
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
            np.bincount(age[worked & asks_review(ruling)], minlength=2 * _WEEK),
        )

    def threshold(self, least: float) -> float:
        """One at which the last week fits its capacity, and so does a flood that is still on."""
        threshold = max(least, self._fitting(_WEEK, _FILL * self.room[:_WEEK].sum()))
        asked = self.ruled + np.array([(own > threshold).sum() for own in self.merits])
        now, before = asked.reshape(2, _WEEK).cumsum(axis=1)  # the same weekdays
        rise = (now - before) / np.sqrt(now + before + 1)
        last = int(rise.argmax())
        if rise[last] < _FLOOD_DEVIATIONS or now[last] < _FLOOD_GROWTH * before[last] + _BURST:
            return threshold
        # Its start and its size are known only roughly, so try a later start, and leave room.
        for days in (last + 1, min(last + 1, _LATEST_DAYS)):
            room = self.room[:days].sum()
            threshold = max(threshold, self._fitting(days, _FILL * room - np.sqrt(room)))
        return threshold

    def _fitting(self, days: int, reviews: float) -> float:
        merits = np.sort(np.concatenate(self.merits[:days]))[::-1]
        places = max(round(reviews - self.ruled[:days].sum()), 0)
        return float(merits[places]) if places < len(merits) else -np.inf
