"""Fits an arm as `train` would, and scores the judged folds out of time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from frauddesk.arrays import Floats, Ints, Labels, concatenated
from frauddesk.bundle import tuning
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.fit import Fitted
from frauddesk.bundle.folds import Fold
from frauddesk.bundle.supervised import Supervised
from frauddesk.data.outcomes import UNKNOWN
from frauddesk.engine.decide import decide, replay
from frauddesk.models.calibration import Calibrator, Scores
from frauddesk.models.foreign import Foreign
from frauddesk.models.inputs import Examples
from frauddesk.parallel import in_parallel
from frauddesk.policy.capacity import allocate
from frauddesk.policy.policy import Policy
from frauddesk.policy.rows import PolicyRows


@dataclass(frozen=True)
class Play:
    """What an arm made of each row of a period."""

    probability: Floats
    decision: Labels


@dataclass(frozen=True)
class Contender:
    description: str
    features: int
    bundle: Bundle | None  # None for a classifier of the user's
    on_folds: Play
    play_test: Callable[[], Play]  # to be called only once the choice is made


def built_in(fitted: Fitted, fit: Supervised, folds: list[Fold], test: slice) -> Contender:
    bench, bundle = fit.bench, fitted.bundle
    scores = {
        fold.moment: fit.scores[np.isin(fit.scored_rows, _rows(fold))]
        for fold in folds
        if fold in fitted.past.folds and fold.rows.start in fit.scored_rows
    }
    missing = [fold for fold in folds if fold.moment not in scores]
    models = bench.fit(fit.choice.mixture, [fold.moment for fold in missing])
    for fold, model in zip(missing, models, strict=True):
        scores[fold.moment] = bench.score(model, fold.rows)
    # A copy, so that an arm with features of its own doesn't keep all their rows alive.
    inputs = fitted.inputs.rows(test).columns(bundle.layout.names)
    transactions = fitted.ruled.dataset.transactions

    def play_test() -> Play:
        assessed = decide(bundle, inputs, PolicyRows.of(transactions, test))
        return Play(np.asarray(assessed.probability), assessed.decision)

    on_folds = _play_folds(fit, folds, [scores[fold.moment] for fold in folds])
    return Contender(bundle.record.model, len(fit.model.names), bundle, on_folds, play_test)


def foreign(
    classifier: Any, base: Fitted, fit: Supervised, folds: list[Fold], test: slice
) -> Contender:
    """Not every classifier takes weights, so it learns from all the matured rows and no sample."""
    past = base.past

    def learn(moment: int) -> Foreign:
        labels = past.matured(moment)
        rows = np.flatnonzero(labels != UNKNOWN)
        inputs = past.inputs.rows(rows).columns(fit.offered)
        examples = Examples(inputs, labels[rows].astype(float), np.ones(len(rows)))
        return Foreign.fit(classifier, examples, past.settings.seed)

    final, *models = in_parallel(learn, [past.cutoff, *(fold.moment for fold in folds)])
    scores = [m.margin(past.inputs.rows(f.rows)) for m, f in zip(models, folds, strict=True)]
    calibrator, policy = _tuned(fit, folds, scores, past.settings.anomaly_share)

    def play_test() -> Play:
        inputs, transactions = base.inputs.rows(test), base.ruled.dataset.transactions
        unusualness = base.anomalies.score(inputs) if policy.reserved else None
        scored = Scores.of(final.margin(inputs), calibrator, unusualness)
        rows, ruling = PolicyRows.of(transactions, test), base.ruled.ruling()[test]
        return Play(np.asarray(scored.probability), replay(policy, scored, rows, ruling))

    # Its parameters could hold anything, such as a path or a secret.
    description = f"Your {type(classifier).__name__}, {len(fit.offered)} features"
    return Contender(
        description, len(fit.offered), None, _play_folds(fit, folds, scores), play_test
    )


def _play_folds(fit: Supervised, folds: list[Fold], scores: list[Floats]) -> Play:
    """A fold's calibrator and review bar come from the other folds, never from its own labels."""
    past = fit.bench.past
    probabilities, proposals = [], []
    for own, fold in enumerate(folds):
        others = folds[:own] + folds[own + 1 :], scores[:own] + scores[own + 1 :]
        calibrator, policy = _tuned(fit, *others, share=0)
        scored = Scores.of(scores[own], calibrator)
        probabilities.append(np.asarray(scored.probability))
        proposals.append(
            policy.propose(scored, past.policy_rows(fold.rows), past.ruling[fold.rows])
        )
    # A day that two folds share has one day's capacity.
    return Play(np.concatenate(probabilities), allocate(policy, concatenated(proposals)).decision)


def _tuned(
    fit: Supervised, folds: list[Fold], scores: list[Floats], share: float
) -> tuple[Calibrator, Policy]:
    rows = np.concatenate([_rows(fold) for fold in folds])
    fit = replace(fit, scored_rows=rows, scores=np.concatenate(scores))
    past, detectors = fit.bench.past, fit.bench.detectors
    calibrator = tuning.calibrate(past, fit)
    return calibrator, tuning.cost_policy(past, fit, calibrator, detectors, share)


def _rows(fold: Fold) -> Ints:
    return np.arange(fold.rows.start, fold.rows.stop)
