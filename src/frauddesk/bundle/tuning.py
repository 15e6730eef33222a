"""Learns the calibrator and the policy from scores that were made out of time."""

import numpy as np

from frauddesk.arrays import Floats, Ints, Labels
from frauddesk.bundle.past import Past
from frauddesk.bundle.supervised import Supervised
from frauddesk.bundle.unusual import WINDOW, RollingDetectors
from frauddesk.data.outcomes import UNKNOWN
from frauddesk.features.source import remembered
from frauddesk.models.calibration import Calibrator, fit_calibrator
from frauddesk.policy import learn
from frauddesk.policy.actions import MUST_REVIEW, NO_REVIEW
from frauddesk.policy.policy import Policy


def calibrate(past: Past, fit: Supervised) -> Calibrator:
    labels = past.labels[fit.scored_rows]
    known = labels != UNKNOWN
    return fit_calibrator(
        fit.scores[known], labels[known].astype(float), past.weight[fit.scored_rows[known]]
    )


def cost_policy(
    past: Past, fit: Supervised, calibrator: Calibrator, detectors: RollingDetectors, share: float
) -> Policy:
    team = _team(past, share)
    main, reserved = team.pools()
    rows, probability = fit.scored_rows, calibrator.probability(fit.scores)
    known = past.labels[rows] != UNKNOWN
    # Reviews that rules ask for come out of the main pool, not the reserved one.
    unruled = np.where(past.ruling == MUST_REVIEW, NO_REVIEW, past.ruling).astype(np.int8)
    learnt = {
        "review_threshold": learn.saving_bar(
            past.prices(rows),
            probability,
            past.day[rows],
            main,
            past.ruling[rows],
            past.stands_for[rows],
        ),
        "decline_threshold": learn.best_threshold(
            past.prices(rows[known]),
            probability[known],
            past.labels[rows[known]].astype(float),
            past.weight[rows[known]],
        ),
        "unusual_threshold": _unusual_bar(past, detectors, reserved, unruled)
        if team.reserved
        else 0.0,
    }
    return team.changed(**learnt)


def capacity_policy(past: Past, detectors: RollingDetectors) -> Policy:
    """With no probability there is no expected cost, so capacity alone sets the cut-off."""
    team = _team(past, share=0)
    bar = _unusual_bar(past, detectors, team.pools()[0], past.ruling)
    return team.changed(review_threshold=bar)


def _team(past: Past, share: float) -> Policy:
    """The costs and capacity, with no bar yet."""
    settings, given = past.settings, past.settings.review_capacity
    capacity = learn.default_capacity(past.day, past.stands_for) if given is None else given
    reserved = min(max(round(share * capacity), 1), capacity) if share else 0
    weekdays = settings.weekday_capacity
    return Policy(costs=settings.costs, capacity=capacity, weekdays=weekdays, reserved=reserved)


def _unusual_bar(past: Past, detectors: RollingDetectors, week: Ints, ruling: Labels) -> float:
    reviews = int(np.median(week[week > 0])) if week.any() else 0  # on a working day
    recent = slice(past.count_before(int(past.time[-1]) - WINDOW), None)
    scores = _scores_once(detectors)
    rows = slice(-len(scores), None)
    volume = learn.median_day(past.day[recent], past.stands_for[recent])
    return learn.unusualness_bar(
        scores, past.day[rows], reviews, volume, ruling[rows], past.stands_for[rows]
    )


@remembered
def _scores_once(detectors: RollingDetectors) -> Floats:
    return detectors.recent_scores()
