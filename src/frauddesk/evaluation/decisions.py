"""What the tested policy's decisions caught, cost and asked of the analysts."""

import math

import numpy as np

from frauddesk.arrays import Bools, Floats, Labels
from frauddesk.evaluation.bootstrap import Bootstrap, Estimate, estimate, reciprocal, undefined
from frauddesk.evaluation.evidence import Evidence, Figures
from frauddesk.evaluation.ranking import TIE_RULE, daily_top
from frauddesk.policy.prices import APPROVE, DECLINE, REVIEW, is_alert, share_stopped
from frauddesk.policy.week import week_of


def catches(evidence: Evidence) -> Figures:
    """The figures at capacity, where an alert is a review or a decline."""
    fraud, bootstrap = evidence.fraud, evidence.bootstrap
    decision = evidence.trial.decision[evidence.counted]
    alert = is_alert(decision)
    caught = alert & fraud
    precision = bootstrap.share(caught, alert)
    return {
        "fraud_rate": bootstrap.share(fraud, np.ones(len(fraud))),
        "precision": precision,
        "recall": bootstrap.share(caught, fraud),
        "f1": bootstrap.share(2.0 * caught, 1.0 * alert + fraud) if fraud.any() else undefined(),
        "alerts_per_fraud": reciprocal(precision),
        "money_stopped": _money_stopped(evidence),
        "good_declined": _good_declined(evidence),
        "declined_share": bootstrap.share(decision == DECLINE, np.ones(len(fraud))),
        "good_declined_share": bootstrap.share((decision == DECLINE) & ~fraud, ~fraud),
        "accuracy": {"policy": _mean(alert == fraud), "approve_all": _mean(~fraud)},
        "confusion": {
            name: {
                "fraud": int((fraud & (decision == code)).sum()),
                "legitimate": int((~fraud & (decision == code)).sum()),
            }
            for name, code in (("approve", APPROVE), ("review", REVIEW), ("decline", DECLINE))
        }
        if len(fraud)
        else None,
    }


def workload(evidence: Evidence) -> Figures:
    """The work on every test row, since analysts don't wait for outcomes."""
    trial, days = evidence.trial, evidence.days
    reviews = np.bincount(evidence.day[trial.decision == REVIEW], minlength=days)
    declines = int((trial.decision == DECLINE).sum())
    room = week_of(trial.capacity, trial.settings.weekday_capacity)[evidence.weekdays]
    return {
        "days": days,
        "period": evidence.period,
        "capacity": trial.capacity,
        "weekday_capacity": trial.settings.weekday_capacity,
        "reviews": int(reviews.sum()),
        "declines": declines,
        "declined_share": declines / len(trial.decision),
        "reviews_per_day": reviews.sum() / days,
        "declines_per_day": declines / days,
        "alerts_per_day": (reviews.sum() + declines) / days,
        "most_reviews": int(reviews.max()),
        "days_at_capacity": int((reviews >= room).sum()),
    }


def hindsight(evidence: Evidence) -> Figures:
    """Each day's riskiest rows, which nobody knows until the day is over."""
    counted, fraud, places = evidence.counted, evidence.fraud, evidence.trial.capacity
    top = daily_top(evidence.trial.score[counted], evidence.day[counted], places)
    return {
        "k": places,
        "precision": evidence.bootstrap.share(top * fraud, top),
        "recall": evidence.bootstrap.share(top * fraud, fraud),
        "tie_rule": TIE_RULE,
    }


def money(evidence: Evidence) -> Figures:
    """The policy's cost beside that of simpler ones, and what each saves."""
    trial = evidence.trial
    names = ("policy", "approve_all", "threshold_half", "threshold_best")
    if trial.probability is None or not evidence.priced:
        return {"cost": dict.fromkeys(names), "saving": undefined(), "policies": []}
    approve_all = np.full(len(trial.decision), APPROVE, np.int8)
    decisions = {"policy": trial.decision, "approve_all": approve_all}
    for name, threshold in (("threshold_half", 0.5), ("threshold_best", trial.threshold)):
        if threshold is not None:
            decisions[name] = np.where(trial.probability >= threshold, DECLINE, approve_all)
    policies = {name: _policy(evidence, made, approve_all) for name, made in decisions.items()}
    return {
        "cost": dict.fromkeys(names) | {name: row["cost"] for name, row in policies.items()},
        "saving": policies["policy"]["saving"],
        "policies": [{"name": name} | row for name, row in policies.items()],
    }


def saving(evidence: Evidence, decision: Labels, baseline: Labels) -> Estimate:
    """How much less `decision` costs than `baseline`, on the same draws."""
    saved, bootstrap = evidence.cost(baseline) - evidence.cost(decision), evidence.bootstrap
    could_catch = (decision != baseline).any()
    return bootstrap.total(
        saved, could_catch * bootstrap.bunch(evidence.prices.loss * evidence.fraud)
    )


def gain(evidence: Evidence, decision: Labels, other: Labels) -> Estimate:
    """How much less one policy costs than another that also catches fraud."""
    if not evidence.priced:
        return undefined()
    saved = evidence.cost(other) - evidence.cost(decision)
    return total_over(evidence.bootstrap, saved, evidence.prices.loss * evidence.fraud)


def total_over(bootstrap: Bootstrap, gains: Floats, at_stake: Floats) -> Estimate:
    """The sum of two policies' differences. They may disagree on few frauds, which understate the
    next: that could go either way, and be anything from one large fraud to a whole bunch."""
    if not at_stake.any():
        return undefined()  # with no fraud to catch, whichever one does less would seem to win
    large = np.square(at_stake).sum() / at_stake.sum()
    size = max(np.sqrt(large * bootstrap.bunch(at_stake)), bootstrap.bunch(np.abs(gains)))
    sums, unseen = bootstrap.sums(gains), bootstrap.unseen * size * gains.any()
    return estimate(sums, sums - unseen, sums + unseen)


def anomaly_share(evidence: Evidence) -> Figures | None:
    """What reviewing unusual rows that look safe found, against the same policy without them."""
    trial, counted, fraud = evidence.trial, evidence.counted, evidence.fraud
    without = trial.decision_without_exploring
    if without is None:
        return None
    found = trial.explored[counted] & fraud
    displaced = fraud & is_alert(without[counted]) & ~is_alert(trial.decision[counted])
    priced = evidence.priced
    return {
        "share": trial.settings.anomaly_share,
        "reviews": int(trial.explored[counted].sum() if len(counted) else trial.explored.sum()),
        "frauds_found": int(found.sum()) if len(counted) else None,
        "frauds_displaced": int(displaced.sum()) if len(counted) else None,
        "cost_with": evidence.cost(trial.decision).sum() if priced else None,
        "cost_without": evidence.cost(without).sum() if priced else None,
        "saving": gain(evidence, trial.decision, without),
    }


def _policy(evidence: Evidence, decision: Labels, baseline: Labels) -> Figures:
    costs = evidence.prices.costs
    cost, fraud, made = evidence.cost(decision), evidence.fraud, decision[evidence.counted]
    reviews = int((made == REVIEW).sum())
    review_costs = reviews * costs.review_cost
    decline_costs = cost[made == DECLINE].sum()
    return {
        "cost": cost.sum(),
        "fraud_losses": (evidence.prices.loss * fraud * (1 - share_stopped(made, costs))).sum(),
        "review_costs": review_costs,
        "decline_costs": decline_costs,
        "saving": saving(evidence, decision, baseline),
        "reviews": reviews,
        "caught": int((fraud & is_alert(made)).sum()),
        "good_declined": int((~fraud & (made == DECLINE)).sum()),
    }


def _money_stopped(evidence: Evidence) -> Estimate:
    if not evidence.priced:
        return undefined()
    amount = 1.0 if evidence.amount is None else np.fmax(evidence.amount[evidence.counted], 0)
    at_stake = evidence.fraud * amount
    stopped = share_stopped(evidence.trial.decision[evidence.counted], evidence.prices.costs)
    return evidence.bootstrap.share(at_stake * stopped, at_stake)


def _good_declined(evidence: Evidence) -> Estimate:
    wronged = (evidence.trial.decision[evidence.counted] == DECLINE) & ~evidence.fraud
    count = evidence.bootstrap.total(wronged, unseen_gain=int(evidence.priced))
    value, low, high = count["value"], count["low"], count["high"]
    return Estimate(value=value, low=low and math.floor(low), high=high and math.ceil(high))


def _mean(flags: Bools) -> float | None:
    return float(flags.mean()) if len(flags) else None
