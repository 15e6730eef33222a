"""From the test period's scores, wherever they were made, to a trial."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.bundle import explain
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.fit import Fitted
from frauddesk.bundle.ruled import AppliedRule
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.engine.decide import Decisions, replay
from frauddesk.evaluation.coefficients import baseline_coefficients
from frauddesk.evaluation.staffing import replay_staffing
from frauddesk.evaluation.trial import RuleTrial, Trial
from frauddesk.models.ensemble import Ensemble
from frauddesk.models.inputs import Inputs
from frauddesk.models.reasons import Reason
from frauddesk.models.scorer import Anomalies, Scorer
from frauddesk.policy.actions import ruling_of
from frauddesk.policy.policy import Policy
from frauddesk.policy.prices import REVIEW
from frauddesk.policy.rows import PolicyRows

_MAIN_FEATURES = 5
_USUALLY_THERE = 0.8


@dataclass(frozen=True)
class Scored:
    """All that takes the test rows' features. Each array has a value per test row."""

    dataset: Dataset
    test: slice
    assessed: Decisions
    hits: dict[str, Bools]  # of each rule in the settings, by name
    rivals: dict[str, Floats]
    unusualness: dict[str, Floats]
    importance: dict[str, float]
    missing: Callable[[str], Bools]  # which rows lack a feature
    reasons: Callable[[Ints], list[list[Reason]]]  # for alerts


def trial_of(fitted: Fitted, scored: Scored, settings: Settings) -> Trial:
    ruled, bundle, assessed, test = fitted.ruled, fitted.bundle, scored.assessed, scored.test
    rows = PolicyRows.of(scored.dataset.transactions, test)
    in_force = [rule for rule in ruled.applied if rule.in_force]
    kept = [rule for rule in in_force if rule.unmeasurable]

    def ruling(rules: list[AppliedRule]) -> Labels:
        hits = np.array([scored.hits[rule.setting.name] for rule in rules], bool)
        return ruling_of([r.setting.action for r in rules], hits.reshape(len(rules), len(rows)).T)

    def under(rules: list[AppliedRule], policy: Policy | None = None) -> Labels:
        """The same scores under other rules, by default with the policy learnt again."""
        policy = policy or fitted.tune(fitted.past.under(ruled.ruling(rules)))
        return replay(policy, assessed.scores, rows, ruling(rules))

    without_exploring = under(in_force, fitted.plain_policy) if bundle.policy.reserved else None
    labels = {name: feature.label for name, feature in ruled.features.items()}
    undrawn = bundle.policy.changed(let_through=None)
    return Trial(
        settings=settings,
        dataset=scored.dataset,
        audit=ruled.audit,
        fit=bundle.record,
        test=test,
        score=assessed.score,
        probability=assessed.probability,
        decision=assessed.decision,
        explored=assessed.explored,
        decision_without_exploring=without_exploring,
        capacity=bundle.policy.capacity,
        bar=bundle.policy.review_threshold,
        threshold=bundle.policy.decline_threshold,
        rivals=scored.rivals,
        unusualness=scored.unusualness,
        importance=scored.importance,
        labels=labels | {fitted.anomalies.feature: explain.ANOMALY_LABEL},
        reasons=scored.reasons,
        rules=tuple(
            RuleTrial(
                rule.setting,
                rule.in_force,
                rule.unmeasurable,
                scored.hits[rule.setting.name],
                decision_with=assessed.decision if rule.in_force else under([*in_force, rule]),
                decision_without=under([other for other in in_force if other is not rule])
                if rule.in_force
                else assessed.decision,
            )
            for rule in ruled.applied
        ),
        decision_without_rules=under(kept) if len(kept) < len(in_force) else None,
        columns=_columns(bundle, scored.importance),
        unavailable=_unavailable(bundle, scored),
        crowded_out=assessed.proposal.review & (assessed.decision != REVIEW),
        staffing=replay_staffing(fitted, lambda policy: under(in_force, policy)),
        coefficients=baseline_coefficients(fitted),
        let_through_chance=assessed.let_through_chance,
        decision_without_draw=under(in_force, undrawn) if bundle.policy.let_through else None,
    )


def rival_scores(
    rivals: dict[str, Ensemble], anomalies: Anomalies, bundle: Bundle, inputs: Inputs, score: Floats
) -> dict[str, Floats]:
    """`score` is the bundle's own, for the rival that was chosen."""
    return {
        name: score
        if model == bundle.scorer.model
        else Scorer(model=model, anomalies=anomalies).score(inputs)
        for name, model in rivals.items()
    }


def _columns(bundle: Bundle, importance: dict[str, float]) -> tuple[str, ...]:
    ranked = sorted(bundle.features, key=lambda name: -importance.get(name, 0))
    return tuple(dict.fromkeys(c for name in ranked for c in bundle.features[name].columns))


def _unavailable(bundle: Bundle, scored: Scored) -> Bools:
    """A feature that is often missing, such as the time since a fraud, says something by that."""
    unavailable = np.zeros(len(scored.assessed.score), bool)
    for name in [name for name in scored.importance if name in bundle.features][:_MAIN_FEATURES]:
        if (~(missing := scored.missing(name))).mean() >= _USUALLY_THERE:
            unavailable |= missing
    return unavailable
