"""What the tested policy's decisions caught, cost and asked of the analysts."""

import math

import numpy as np

from frauddesk.arrays import Bools, Floats, Labels
from frauddesk.metrics.bootstrap import Bootstrap, Estimate, estimate, reciprocal, undefined
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.metrics.figures import Figures
from frauddesk.metrics.ranking import TIE_RULE, daily_top
from frauddesk.policy.actions import (
    APPROVE,
    CHALLENGE,
    DECLINE,
    REVIEW,
    decisions_of,
    is_alert,
    share_stopped,
)
from frauddesk.policy.week import week_of

_DEVIATIONS = 1.96  # on each side of a 95% interval


def catches(evaluation: Evaluation) -> Figures:
    """The figures at capacity, where an alert is any decision but an approval."""
    fraud, bootstrap = evaluation.fraud, evaluation.bootstrap
    decision = evaluation.decided.decision[evaluation.counted]
    alert = is_alert(decision)
    caught = alert & fraud
    precision = bootstrap.share(caught, alert)
    words = decisions_of(challenge=evaluation.decided.settings.challenge)
    return {
        "fraud_rate": bootstrap.share(fraud, np.ones(len(fraud))),
        "precision": precision,
        "recall": bootstrap.share(caught, fraud),
        "f1": bootstrap.share(2.0 * caught, 1.0 * alert + fraud) if fraud.any() else undefined(),
        "alerts_per_fraud": reciprocal(precision),
        "money_stopped": _money_stopped(evaluation),
        "good_declined": _good_declined(evaluation),
        "declined_share": bootstrap.share(decision == DECLINE, np.ones(len(fraud))),
        "good_declined_share": bootstrap.share((decision == DECLINE) & ~fraud, ~fraud),
        "accuracy": {"policy": _mean(alert == fraud), "approve_all": _mean(~fraud)},
        "confusion": {
            name: {
                "fraud": int((fraud & (decision == code)).sum()),
                "legitimate": int((~fraud & (decision == code)).sum()),
            }
            for code, name in enumerate(words)
        }
        if len(fraud)
        else None,
    }


def workload(evaluation: Evaluation) -> Figures:
    """The work on every test row, since analysts don't wait for outcomes."""
    decided, days = evaluation.decided, evaluation.days
    reviews = np.bincount(evaluation.day[decided.decision == REVIEW], minlength=days)
    declines, challenges = (int((decided.decision == one).sum()) for one in (DECLINE, CHALLENGE))
    challenged = {"challenges": challenges, "challenges_per_day": challenges / days}
    room = week_of(decided.capacity, decided.settings.weekday_capacity)[evaluation.weekdays]
    return {
        "days": days,
        "period": evaluation.period,
        "capacity": decided.capacity,
        "weekday_capacity": decided.settings.weekday_capacity,
        "reviews": int(reviews.sum()),
        "declines": declines,
        "declined_share": declines / len(decided.decision),
        "reviews_per_day": reviews.sum() / days,
        "declines_per_day": declines / days,
        **(challenged if decided.settings.challenge else {}),
        "alerts_per_day": (reviews.sum() + declines + challenges) / days,
        "most_reviews": int(reviews.max()),
        "days_at_capacity": int((reviews >= room).sum()),
    }


def hindsight(evaluation: Evaluation) -> Figures:
    """Each day's riskiest rows, which nobody knows until the day is over."""
    counted, fraud, places = evaluation.counted, evaluation.fraud, evaluation.decided.capacity
    top = daily_top(evaluation.decided.score[counted], evaluation.day[counted], places)
    return {
        "k": places,
        "precision": evaluation.bootstrap.share(top * fraud, top),
        "recall": evaluation.bootstrap.share(top * fraud, fraud),
        "tie_rule": TIE_RULE,
    }


def money(evaluation: Evaluation) -> Figures:
    """The policy's cost beside that of simpler ones, and what each saves."""
    decided = evaluation.decided
    names = ("policy", "approve_all", "threshold_half", "threshold_best")
    if decided.probability is None or not evaluation.priced:
        return {"cost": dict.fromkeys(names), "saving": undefined(), "policies": []}
    approve_all = np.full(len(decided.decision), APPROVE, np.int8)
    decisions = {"policy": decided.decision, "approve_all": approve_all}
    for name, threshold in (("threshold_half", 0.5), ("threshold_best", decided.threshold)):
        if threshold is not None:
            decisions[name] = np.where(decided.probability >= threshold, DECLINE, approve_all)
    policies = {name: _policy(evaluation, made, approve_all) for name, made in decisions.items()}
    return {
        "cost": dict.fromkeys(names) | {name: row["cost"] for name, row in policies.items()},
        "saving": policies["policy"]["saving"],
        "policies": [{"name": name} | row for name, row in policies.items()],
    }


def saving(evaluation: Evaluation, decision: Labels, baseline: Labels) -> Estimate:
    """How much less `decision` costs than `baseline`, on the same draws."""
    saved = evaluation.cost(baseline) - evaluation.cost(decision)
    at_stake = evaluation.prices.loss * evaluation.fraud * (decision != baseline).any()
    return _across_periods(evaluation, saved, saving_over(evaluation.bootstrap, saved, at_stake))


def saving_over(bootstrap: Bootstrap, saved: Floats, at_stake: Floats) -> Estimate:
    """The sum of a policy's savings. One that caught nothing may yet catch a bunch of frauds."""
    return bootstrap.total(saved, bootstrap.bunch(at_stake))


def _across_periods(evaluation: Evaluation, saved: Floats, total: Estimate) -> Estimate:
    """Periods also differ by their models and their seasons, which no draw of clusters shows. So
    an interval is at least as wide as the spread of the periods' own sums implies."""
    parts = [saved[evaluation.counted_in(period.rows)] for period in evaluation.decided.periods]
    surplus = np.array([part.sum() - len(part) * saved.mean() for part in parts if len(part)])
    value, low, high = total["value"], total["low"], total["high"]
    if len(surplus) < 2 or value is None or low is None or high is None:
        return total
    reach = _DEVIATIONS * math.sqrt(len(surplus) * surplus.var(ddof=1))
    return Estimate(value=value, low=min(low, value - reach), high=max(high, value + reach))


def gain(evaluation: Evaluation, decision: Labels, other: Labels) -> Estimate:
    """How much less one policy costs than another that also catches fraud."""
    if not evaluation.priced:
        return undefined()
    saved = evaluation.cost(other) - evaluation.cost(decision)
    total = total_over(evaluation.bootstrap, saved, evaluation.prices.loss * evaluation.fraud)
    return _across_periods(evaluation, saved, total)


def total_over(bootstrap: Bootstrap, gains: Floats, at_stake: Floats) -> Estimate:
    """The sum of two policies' differences. They may disagree on few frauds, which understate the
    next: that could go either way, and be anything from one large fraud to a whole bunch."""
    if not at_stake.any():
        return undefined()  # with no fraud to catch, whichever one does less would seem to win
    large = np.square(at_stake).sum() / at_stake.sum()
    size = max(np.sqrt(large * bootstrap.bunch(at_stake)), bootstrap.bunch(np.abs(gains)))
    sums, unseen = bootstrap.sums(gains), bootstrap.unseen * size * gains.any()
    return estimate(sums, sums - unseen, sums + unseen)


def anomaly_share(evaluation: Evaluation) -> Figures | None:
    """What reviewing unusual rows that look safe found, against the same policy without them."""
    decided, counted, fraud = evaluation.decided, evaluation.counted, evaluation.fraud
    without = decided.decision_without_exploring
    if without is None:
        return None
    found = decided.explored[counted] & fraud
    displaced = fraud & is_alert(without[counted]) & ~is_alert(decided.decision[counted])
    priced = evaluation.priced
    return {
        "share": decided.settings.anomaly_share,
        "reviews": int(decided.explored[counted].sum() if len(counted) else decided.explored.sum()),
        "frauds_found": int(found.sum()) if len(counted) else None,
        "frauds_displaced": int(displaced.sum()) if len(counted) else None,
        "cost_with": evaluation.cost(decided.decision).sum() if priced else None,
        "cost_without": evaluation.cost(without).sum() if priced else None,
        "saving": gain(evaluation, decided.decision, without),
    }


def decline_limit(evaluation: Evaluation) -> Figures | None:
    """What the limit on the model's declines cost, against the policy learnt without it."""
    decided = evaluation.decided
    if (without := decided.decision_without_limit) is None:
        return None
    made, freely = decided.decision[evaluation.counted], without[evaluation.counted]
    spared = (freely == DECLINE) & (made != DECLINE)
    return {
        "rate": decided.settings.max_decline_rate,
        "declined_share": _mean(decided.decision == DECLINE),
        "declined_share_without": _mean(without == DECLINE),
        "good_spared": int((spared & ~evaluation.fraud).sum()),
        "frauds_approved": int((spared & evaluation.fraud & ~is_alert(made)).sum()),
        "cost": gain(evaluation, without, decided.decision),
    }


def _policy(evaluation: Evaluation, decision: Labels, baseline: Labels) -> Figures:
    costs = evaluation.prices.costs
    cost, fraud, made = evaluation.cost(decision), evaluation.fraud, decision[evaluation.counted]
    reviews = int((made == REVIEW).sum())
    review_costs = reviews * costs.review_cost
    decline_costs = cost[made == DECLINE].sum()
    losses = evaluation.prices.loss * fraud * (1 - share_stopped(made, costs))
    asked = made == CHALLENGE
    challenged = {"challenges": int(asked.sum()), "challenge_costs": (cost - losses)[asked].sum()}
    return {
        "cost": cost.sum(),
        "fraud_losses": losses.sum(),
        "review_costs": review_costs,
        "decline_costs": decline_costs,
        **(challenged if evaluation.decided.settings.challenge else {}),
        "saving": saving(evaluation, decision, baseline),
        "reviews": reviews,
        "caught": int((fraud & is_alert(made)).sum()),
        "good_declined": int((~fraud & (made == DECLINE)).sum()),
    }


def _money_stopped(evaluation: Evaluation) -> Estimate:
    if not evaluation.priced:
        return undefined()
    amount = 1.0 if evaluation.amount is None else np.fmax(evaluation.amount[evaluation.counted], 0)
    at_stake = evaluation.fraud * amount
    stopped = share_stopped(
        evaluation.decided.decision[evaluation.counted], evaluation.prices.costs
    )
    return evaluation.bootstrap.share(at_stake * stopped, at_stake)


def _good_declined(evaluation: Evaluation) -> Estimate:
    wronged = (evaluation.decided.decision[evaluation.counted] == DECLINE) & ~evaluation.fraud
    count = evaluation.bootstrap.total(wronged, unseen_gain=int(evaluation.priced))
    value, low, high = count["value"], count["low"], count["high"]
    return Estimate(value=value, low=low and math.floor(low), high=high and math.ceil(high))


def _mean(flags: Bools) -> float | None:
    return float(flags.mean()) if len(flags) else None
