"""What the same scores would have saved with more or fewer analysts."""

import copy
from collections.abc import Callable

from frauddesk.arrays import Labels
from frauddesk.bundle.fit import Fitted
from frauddesk.evaluation.bootstrap import undefined, verdict
from frauddesk.evaluation.decisions import gain
from frauddesk.evaluation.evidence import Evidence, Figures
from frauddesk.evaluation.trial import Staffing
from frauddesk.policy.policy import Policy
from frauddesk.policy.prices import REVIEW, is_alert

_CHANGES = (-1, 1, 2)


def replay_staffing(fitted: Fitted, decide: Callable[[Policy], Labels]) -> tuple[Staffing, ...]:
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


def staffing_figures(evidence: Evidence) -> Figures | None:
    """Without frauds to catch, nothing shows what a review is worth."""
    trial = evidence.trial
    if not (trial.staffing and evidence.fraud.any()):
        return None
    days = int(evidence.day[evidence.counted].max() - evidence.day[evidence.counted].min()) + 1
    tested = Staffing(0, trial.capacity, trial.bar, trial.decision)
    teams = sorted([tested, *trial.staffing], key=lambda team: team.analysts)
    return {
        "reviews_per_analyst": trial.settings.reviews_per_analyst,
        "days": days,
        "teams": [_team(evidence, team) for team in teams],
    }


def _team(evidence: Evidence, team: Staffing) -> Figures:
    tested, fraud = evidence.trial.decision, evidence.fraud
    caught, before = (fraud & is_alert(made[evidence.counted]) for made in (team.decision, tested))
    priced = team.analysts and evidence.priced
    saved = gain(evidence, team.decision, tested) if priced else undefined()
    return {
        "analysts": team.analysts,
        "capacity": team.capacity,
        "bar": team.bar,
        "reviews_per_day": (team.decision == REVIEW).sum() / evidence.days,
        "changed": (team.decision != tested).sum(),
        "caught": caught.sum(),
        "more_caught": caught.sum() - before.sum(),
        "recall": evidence.bootstrap.share(caught, fraud),
        "cost": evidence.cost(team.decision).sum() if evidence.priced else None,
        "saving": saved,
        "verdict": verdict(saved) if priced else None,
    }
