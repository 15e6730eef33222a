"""The team's present policy, as the baseline to beat."""

import numpy as np
from scipy.stats import rankdata
from sklearn.isotonic import IsotonicRegression

from frauddesk.arrays import Floats, take
from frauddesk.bundle.past import Past
from frauddesk.bundle.ruled import Ruled
from frauddesk.data.outcomes import UNKNOWN
from frauddesk.evaluation.trial import Today
from frauddesk.evaluation.wording import counted
from frauddesk.models.calibration import Scores
from frauddesk.policy import learn
from frauddesk.policy.actions import MUST_DECLINE, MUST_REVIEW
from frauddesk.policy.capacity import allocate
from frauddesk.policy.policy import Policy, Proposal
from frauddesk.policy.prices import DECLINE, REVIEW
from frauddesk.policy.rows import PolicyRows


def decide_today(ruled: Ruled, past: Past, capacity: int, test: slice) -> Today | None:
    """What today's policy decides on the `test` rows with the same capacity; None without one.

    A column of decisions is the record of what happened, so it comes before rules and a score.
    """
    settings, transactions = past.settings, ruled.dataset.transactions
    rules = [rule for rule in ruled.applied if rule.today]
    ruling = ruled.ruling(rules)
    policy = Policy(costs=settings.costs, capacity=capacity, weekdays=settings.weekday_capacity)
    rows = PolicyRows.of(transactions, test)
    if ruled.today_decision is not None:
        source, made = f"the decisions in {settings.today_decision}", ruled.today_decision[test]
        proposal = Proposal.fixed(rows, made == REVIEW, made == DECLINE)
    elif ruled.today_score is not None:
        source, scores, threshold = _by_score(ruled.today_score, past.under(ruling), policy)
        source += " after your current rules" if rules else ""
        tested = take(scores, np.arange(test.start, test.stop))
        proposal = policy.changed(review_threshold=threshold).propose(tested, rows, ruling[test])
    elif rules:
        source = f"your {counted(len(rules), 'current rule')}"
        proposal = Proposal.fixed(rows, ruling[test] == MUST_REVIEW, ruling[test] == MUST_DECLINE)
    else:
        return None
    decision = allocate(policy, proposal).decision
    # Where the team set no cut-off, it has no queue that could be longer.
    fixed = ruled.today_decision is not None or ruled.today_score is None
    unlimited = np.where(proposal.review & fixed, REVIEW, decision).astype(np.int8)
    return Today(source, decision, unlimited, ruled.blocked[test])


def _by_score(score: Floats, past: Past, policy: Policy) -> tuple[str, Scores, float]:
    """Today's score gets the model's own treatment, so that only the two scores differ.

    Returns its description, its scores and its review threshold.
    """
    name, earlier = f"the score in {past.settings.today_score}", score[past.rows]
    known = past.labels != UNKNOWN
    if not past.frauds or np.isnan(earlier[known]).all():
        ranked = np.nan_to_num(score, nan=np.nanmin(earlier, initial=0))
        bar = learn.unusualness_bar(
            ranked[past.rows], past.day, policy.capacity, learn.median_day(past.day), past.ruling
        )
        return f"reviewing the highest of {name}", Scores(ranked, None), bar
    probability = _calibrated(score, earlier[known], past.labels[known].astype(float))
    prices = past.prices(slice(None))
    bar = learn.saving_bar(prices, probability[past.rows], past.day, policy.pools()[0], past.ruling)
    return f"{name}, calibrated and priced as the model is", Scores(score, probability), bar


def _calibrated(score: Floats, earlier: Floats, fraud: Floats) -> Floats:
    """Whichever way the scale runs. A missing score gets the fraud rate of its kind."""
    given, scored = ~np.isnan(earlier), ~np.isnan(score)
    rising = not fraud[given].any() or np.cov(rankdata(earlier[given]), fraud[given])[0, 1] >= 0
    curve = IsotonicRegression(increasing=bool(rising), out_of_bounds="clip")
    probability = np.full(len(score), (fraud[~given].sum() + fraud.mean()) / ((~given).sum() + 1))
    probability[scored] = curve.fit(earlier[given], fraud[given]).predict(score[scored])
    return probability
