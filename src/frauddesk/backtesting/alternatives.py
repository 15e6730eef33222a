"""The test period under today's policy, and with more or fewer analysts."""

import copy
from collections.abc import Callable

import numpy as np
from scipy.stats import rankdata
from sklearn.isotonic import IsotonicRegression

from frauddesk.arrays import Floats, Labels, take
from frauddesk.data.outcomes import UNKNOWN
from frauddesk.metrics.bootstrap import undefined, verdict
from frauddesk.metrics.decisions import gain
from frauddesk.metrics.evaluation import CurrentPolicy, Evaluation, Staffing
from frauddesk.metrics.figures import Figures
from frauddesk.models.calibration import Scores
from frauddesk.policy.actions import (
    CHALLENGE,
    DECLINE,
    REVIEW,
    asks_challenge,
    asks_review,
    is_alert,
    must_decline,
    ruling_for,
)
from frauddesk.policy.capacity import CapacityLedger, allocate
from frauddesk.policy.policy import Policy, Proposal
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.thresholds import median_day, saving_threshold, unusualness_threshold
from frauddesk.training.fit import FitResult
from frauddesk.training.prepare import PreparedData
from frauddesk.training.training_set import TrainingSet
from frauddesk.wording import counted

_CHANGES = (-1, 1, 2)


def decide_today(
    prepared: PreparedData,
    past: TrainingSet,
    capacity: int,
    test: slice,
    ledger: CapacityLedger | None = None,
) -> CurrentPolicy | None:
    """What today's policy decides on the `test` rows with the same capacity; None without one.

    A column of decisions is the record of what happened, so it comes before rules and a score.
    """
    settings, transactions = past.settings, prepared.dataset.transactions
    rules = [rule for rule in prepared.applied if rule.today]
    ruling = prepared.ruling(rules)
    policy = Policy(costs=settings.costs, capacity=capacity, weekdays=settings.weekday_capacity)
    rows = PolicyRows.of(transactions, test)
    asked = ruling_for(ruling[test], prepared.challenging.allows(rows))
    if prepared.today_decision is not None:
        source, made = f"the decisions in {settings.today_decision}", prepared.today_decision[test]
        proposal = Proposal.fixed(rows, made == REVIEW, made == DECLINE)
    elif prepared.today_score is not None:
        source, scores, threshold = _by_score(prepared.today_score, past.under(ruling), policy)
        source += " after your current rules" if rules else ""
        tested = take(scores, np.arange(test.start, test.stop))
        proposal = policy.changed(review_threshold=threshold).propose(tested, rows, ruling[test])
    elif rules:
        source = f"your {counted(len(rules), 'current rule')}"
        proposal = Proposal.fixed(rows, asks_review(asked), must_decline(asked))
    else:
        return None
    if prepared.today_decision is None:  # today's policy challenges only by its rules
        proposal.fallback[asks_challenge(asked) & ~must_decline(asked)] = CHALLENGE
    decision = allocate(policy, proposal, ledger).decision
    # Where the team set no cut-off, it has no queue that could be longer.
    fixed = prepared.today_decision is not None or prepared.today_score is None
    unlimited = np.where(proposal.review & fixed, REVIEW, decision).astype(np.int8)
    return CurrentPolicy(source, decision, unlimited, prepared.blocked[test])


def _by_score(score: Floats, past: TrainingSet, policy: Policy) -> tuple[str, Scores, float]:
    """Today's score gets the model's own treatment, so that only the two scores differ.

    Returns its description, its scores and its review threshold.
    """
    name, earlier = f"the score in {past.settings.today_score}", score[past.rows]
    known = past.labels != UNKNOWN
    if not past.frauds or np.isnan(earlier[known]).all():
        ranked = np.nan_to_num(score, nan=np.nanmin(earlier, initial=0))
        review_threshold = unusualness_threshold(
            ranked[past.rows], past.day, policy.capacity, median_day(past.day), past.ruling
        )
        return f"reviewing the highest of {name}", Scores(ranked, None), review_threshold
    probability = _calibrated(score, earlier[known], past.labels[known].astype(float))
    prices = past.prices(slice(None))
    review_threshold = saving_threshold(
        prices, probability[past.rows], past.day, policy.pools()[0], past.ruling
    )
    return (
        f"{name}, calibrated and priced as the model is",
        Scores(score, probability),
        review_threshold,
    )


def _calibrated(score: Floats, earlier: Floats, fraud: Floats) -> Floats:
    """Whichever way the scale runs. A missing score gets the fraud rate of its kind."""
    given, scored = ~np.isnan(earlier), ~np.isnan(score)
    rising = not fraud[given].any() or np.cov(rankdata(earlier[given]), fraud[given])[0, 1] >= 0
    curve = IsotonicRegression(increasing=bool(rising), out_of_bounds="clip")
    probability = np.full(len(score), (fraud[~given].sum() + fraud.mean()) / ((~given).sum() + 1))
    probability[scored] = curve.fit(earlier[given], fraud[given]).predict(score[scored])
    return probability


def without_decline_limit(fitted: FitResult) -> Policy:
    """The policy that would have been learnt without --max-decline-rate."""
    past = copy.copy(fitted.past)
    past.settings = past.settings.model_copy(update={"max_decline_rate": None})
    return fitted.tune(past)


def with_challenges_toggled(fitted: FitResult) -> Policy:
    """The policy that would have been learnt with --challenge or, if that was given, without."""
    past, prepared = fitted.past, fitted.prepared
    toggled = past.with_challenges(None if past.challenging else prepared.challenging)
    return fitted.tune(toggled.under(prepared.ruling()))


def replay_staffing(fitted: FitResult, decide: Callable[[Policy], Labels]) -> tuple[Staffing, ...]:
    """A larger team can take smaller cases, so each gets its own bar, learnt before the test."""
    settings, teams = fitted.past.settings, []
    for change in _CHANGES:
        capacity = fitted.bundle.policy.capacity + change * settings.reviews_per_analyst
        if capacity >= 0:
            past = copy.copy(fitted.past)
            past.settings = settings.model_copy(update={"review_capacity": capacity})
            policy = fitted.tune(past)
            teams.append(Staffing(change, capacity, policy.review_threshold, decide(policy)))
    return tuple(teams)


def staffing_figures(evaluation: Evaluation) -> Figures | None:
    """Without frauds to catch, nothing shows what a review is worth."""
    decided = evaluation.decided
    if not (decided.staffing and evaluation.fraud.any()):
        return None
    days = (
        int(evaluation.day[evaluation.counted].max() - evaluation.day[evaluation.counted].min()) + 1
    )
    tested = Staffing(0, decided.capacity, decided.review_threshold, decided.decision)
    teams = sorted([tested, *decided.staffing], key=lambda team: team.analysts)
    return {
        "reviews_per_analyst": decided.settings.reviews_per_analyst,
        "days": days,
        "teams": [_team(evaluation, team) for team in teams],
    }


def _team(evaluation: Evaluation, team: Staffing) -> Figures:
    tested, fraud = evaluation.decided.decision, evaluation.fraud
    caught, before = (
        fraud & is_alert(made[evaluation.counted]) for made in (team.decision, tested)
    )
    priced = team.analysts and evaluation.priced
    saved = gain(evaluation, team.decision, tested) if priced else undefined()
    return {
        "analysts": team.analysts,
        "capacity": team.capacity,
        "bar": team.review_threshold,
        "reviews_per_day": (team.decision == REVIEW).sum() / evaluation.days,
        "changed": (team.decision != tested).sum(),
        "caught": caught.sum(),
        "more_caught": caught.sum() - before.sum(),
        "recall": evaluation.bootstrap.share(caught, fraud),
        "cost": evaluation.cost(team.decision).sum() if evaluation.priced else None,
        "saving": saved,
        "verdict": verdict(saved) if priced else None,
    }
