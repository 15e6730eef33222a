"""Fits on the past and decides the test period, as it would have happened."""

import logging
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints, Labels, take
from frauddesk.audit import audit
from frauddesk.audit.dates import require_timely_rows
from frauddesk.backtesting.alternatives import (
    decide_today,
    replay_staffing,
    with_challenges_toggled,
    without_decline_limit,
)
from frauddesk.backtesting.coefficients import baseline_coefficients
from frauddesk.backtesting.entries import WrittenEntries
from frauddesk.backtesting.look_ahead import look_ahead_scores
from frauddesk.backtesting.refits import Replay, refit_times, replay_refits
from frauddesk.backtesting.rolling import FeatureCache, later_starts, pooled
from frauddesk.bundle.bundle import Bundle
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.engine import reasons as explain
from frauddesk.engine.decide import Decisions, overruling, replay
from frauddesk.engine.reasons import ANOMALY_LABEL, importance
from frauddesk.metrics.evaluation import PeriodDecisions, PolicyInputs, RuleEffect, TestedPeriod
from frauddesk.metrics.groups import chosen_columns
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import AnomalyScorer, Ensemble, Reason, Scorer
from frauddesk.policy.actions import REVIEW, is_alert, ruling_of
from frauddesk.policy.capacity import MemoryLedger
from frauddesk.policy.policy import Policy
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.rules import GUARD
from frauddesk.training.fit import FitResult, fit_bundle
from frauddesk.training.prepare import AppliedRule, prepare
from frauddesk.training.refit import windowed

log = logging.getLogger(__name__)

_MAIN_FEATURES = 5
_USUALLY_THERE = 0.8


@dataclass(frozen=True)
class ScoredPeriod:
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
    overruled: Mapping[int, int] = field(default_factory=dict)  # by the desk's entries
    ledger: MemoryLedger | None = None  # as earlier periods left it


def period_decisions(
    fitted: FitResult, scored: ScoredPeriod, settings: Settings
) -> PeriodDecisions:
    prepared, bundle, assessed, test = fitted.prepared, fitted.bundle, scored.assessed, scored.test
    rows = PolicyRows.of(scored.dataset.transactions, test)
    in_force = [rule for rule in prepared.applied if rule.in_force]
    kept = [rule for rule in in_force if rule.unmeasurable]

    def obeyed(name: str) -> Bools:
        return (
            scored.hits[name] & ~assessed.stood_down
            if name.startswith(GUARD)
            else scored.hits[name]
        )

    def ruling(rules: list[AppliedRule]) -> Labels:
        hits = np.array([obeyed(rule.setting.name) for rule in rules], bool)
        ruled = ruling_of([r.setting for r in rules], hits.reshape(len(rules), len(rows)).T)
        ruled[list(scored.overruled)] = list(scored.overruled.values())
        return ruled

    def under(rules: list[AppliedRule], policy: Policy | None = None) -> Labels:
        """The same scores under other rules, by default with the policy learnt again."""
        policy = policy or fitted.tune(fitted.past.under(prepared.ruling(rules)))
        marks, ledger = assessed.proposal.marks, deepcopy(scored.ledger)
        return replay(policy, assessed.scores, rows, ruling(rules), marks, ledger)

    def toggled(rule: AppliedRule) -> Labels:
        """With a rule that is not in force, or without one that is."""
        others = [other for other in in_force if other is not rule]
        rules = others if rule.in_force else [*others, rule]
        if not rule.setting.name.startswith(GUARD):
            return under(rules)
        # Guards are many, and too seldom hit to move a threshold.
        return under(rules, bundle.policy) if obeyed(rule.setting.name).any() else assessed.decision

    without_exploring = under(in_force, fitted.plain_policy) if bundle.policy.reserved else None
    labels = {name: feature.label for name, feature in prepared.features.items()}
    labels |= {fitted.anomalies.feature: ANOMALY_LABEL} if fitted.anomalies else {}
    priced = assessed.probability is not None
    limited = bundle.policy.max_decline_rate is not None and priced
    undrawn = bundle.policy.changed(let_through=None)
    return PeriodDecisions(
        settings=settings,
        dataset=scored.dataset,
        audit=prepared.audit,
        fit=bundle.record,
        test=test,
        score=assessed.score,
        probability=assessed.probability,
        decision=assessed.decision,
        explored=assessed.explored,
        decision_without_exploring=without_exploring,
        capacity=bundle.policy.capacity,
        review_threshold=bundle.policy.review_threshold,
        threshold=bundle.policy.decline_threshold,
        rivals=scored.rivals,
        unusualness=scored.unusualness,
        importance=scored.importance,
        labels=labels,
        reasons=scored.reasons,
        rules=tuple(
            RuleEffect(
                rule.setting,
                rule.in_force,
                rule.unmeasurable,
                scored.hits[rule.setting.name],
                decision_with=assessed.decision if rule.in_force else toggled(rule),
                decision_without=toggled(rule) if rule.in_force else assessed.decision,
            )
            for rule in sorted(prepared.applied, key=lambda one: one.setting.name.startswith(GUARD))
        ),
        decision_without_rules=under(kept) if len(kept) < len(in_force) else None,
        columns=_columns(bundle, scored.importance),
        unavailable=_unavailable(bundle, scored),
        crowded_out=assessed.proposal.review & (assessed.decision != REVIEW),
        staffing=replay_staffing(fitted, lambda policy: under(in_force, policy)),
        decision_without_limit=under(in_force, without_decline_limit(fitted)) if limited else None,
        policy_inputs=(
            PolicyInputs(
                bundle.policy, assessed.scores, rows, assessed.first_ruling, assessed.proposal.marks
            ),
        ),
        challengeable=prepared.challenging.allows(rows),
        challenges_toggled=under(in_force, with_challenges_toggled(fitted)) if priced else None,
        coefficients=baseline_coefficients(fitted),
        let_through_chance=assessed.let_through_chance,
        decision_without_draw=under(in_force, undrawn) if bundle.policy.let_through else None,
    )


def rival_scores(
    rivals: dict[str, Ensemble],
    anomalies: AnomalyScorer | None,
    bundle: Bundle,
    inputs: Inputs,
    score: Floats,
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


def _unavailable(bundle: Bundle, scored: ScoredPeriod) -> Bools:
    """A feature that is often missing, such as the time since a fraud, says something by that."""
    unavailable = np.zeros(len(scored.assessed.score), bool)
    for name in [name for name in scored.importance if name in bundle.features][:_MAIN_FEATURES]:
        if (~(missing := scored.missing(name))).mean() >= _USUALLY_THERE:
            unavailable |= missing
    return unavailable


@dataclass(frozen=True)
class Backtest:
    """A fitted bundle, and what it decided in its test period."""

    bundle: Bundle
    assessment: Decisions
    decided: PeriodDecisions


def run_backtest(dataset: Dataset, settings: Settings) -> list[Backtest]:
    """One for each period, fitted as if the test began with that period."""
    chosen_columns(dataset, settings)  # refuses a wrong name before the long fit
    entries = WrittenEntries(settings.entries, dataset.schema)
    starts, due = later_starts(dataset, settings), refit_times(dataset, settings)
    require_timely_rows(dataset, settings)
    features, todays, runs = FeatureCache(dataset), MemoryLedger(), list[Backtest]()
    periods = Replay(dataset, starts, {})
    for place, (start, end) in enumerate(periods.spans, 1):
        if starts:
            log.info("Period %d of %d", place, len(starts) + 1)
        as_read = replace(dataset, timeline=replace(dataset.timeline, cutoff=start))
        as_read = windowed(as_read, settings.train_window)
        log.info("Auditing the columns")
        prepared = prepare(as_read, audit(as_read, settings), settings, features)
        fitted = fit_bundle(as_read, prepared.audit, settings, with_rivals=True, prepared=prepared)
        if not runs:
            listed = entries.listed(dataset, dataset.test, fitted.bundle.reading.case_sensitive)
            periods = replace(periods, listed=listed)
        run = _tested(fitted, periods, periods.between(start, end), todays, settings)
        if due:
            refits = replay_refits(Replay(as_read, due, periods.listed), fitted)
            run = replace(run, decided=replace(run.decided, refits=refits))
        runs.append(run)
        # The capacity is the team's, so it must not grow with the traffic as its default would.
        settings = settings.model_copy(update={"review_capacity": run.bundle.policy.capacity})
        del fitted, prepared
    return runs


def all_decided(runs: Sequence[Backtest]) -> PeriodDecisions:
    """The periods as one test."""
    parts, first = [run.decided for run in runs], runs[0].decided.test.start
    periods = [
        TestedPeriod(
            part.dataset.timeline.cutoff,
            slice(part.test.start - first, part.test.stop - first),
            part.fit,
            run.bundle.policy,
            part.audit,
        )
        for run, part in zip(runs, parts, strict=True)
    ]
    return pooled(parts, periods)


def _tested(
    fitted: FitResult, periods: Replay, test: slice, todays: MemoryLedger, settings: Settings
) -> Backtest:
    """`todays` has what today's policy has taken of each day's reviews."""
    log.info("Deciding the test period")
    prepared, bundle = fitted.prepared, fitted.bundle
    tried = fitted.inputs.rows(test)
    inputs = tried.columns(bundle.all_layout.names)
    listed, before = periods.listed_in(test), deepcopy(periods.ledger)
    assessed = periods.decide(bundle, inputs, test)

    def reasons(rows: Ints) -> list[list[Reason]]:
        found = explain.reasons(
            bundle, inputs.rows(rows), assessed.explored[rows], take(assessed, rows)
        )
        return [listed.get(row, []) + own for row, own in zip(rows.tolist(), found, strict=True)]

    scored = ScoredPeriod(
        dataset=prepared.dataset,
        test=test,
        assessed=assessed,
        hits={rule.setting.name: rule.hits[test] for rule in prepared.applied},
        rivals=rival_scores(fitted.rivals, fitted.anomalies, bundle, tried, assessed.score),
        unusualness=fitted.anomalies.scores(tried) if fitted.anomalies else {},
        importance=importance(bundle, inputs, is_alert(assessed.decision)),
        missing=lambda name: np.isnan(inputs.columns([name]).x[:, 0]),
        reasons=reasons,
        overruled=overruling(listed),
        ledger=before,
    )
    decided = replace(
        period_decisions(fitted, scored, settings),
        today=decide_today(prepared, fitted.past, bundle.policy.capacity, test, todays),
        look_ahead=look_ahead_scores(fitted, test) if settings.look_ahead else {},
    )
    return Backtest(bundle, assessed, decided)
