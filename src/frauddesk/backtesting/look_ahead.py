"""The chosen model fitted in two wrong ways, to show how much looking ahead would flatter it.

Everything here works on copies, after the bundle and its decisions are settled.
"""

import logging
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from frauddesk.arrays import Floats
from frauddesk.data.dataset import Dataset
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNDATED, UNKNOWN, OutcomeLog, Outcomes
from frauddesk.features import compute
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.metrics.figures import Figures
from frauddesk.metrics.ranking import Ranking
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import Scorer
from frauddesk.training.detectors import RollingDetectors
from frauddesk.training.fit import FitResult
from frauddesk.training.prepare import without_outcomes
from frauddesk.training.trainer import Sampler, Trainer
from frauddesk.training.training_set import TrainingSet

log = logging.getLogger(__name__)

FOLDS = 5
_CLASSES = (FRAUD, LEGITIMATE)


@threadpool_limits.wrap(limits=1)  # type: ignore[untyped-decorator]
def look_ahead_scores(fitted: FitResult, test: slice) -> dict[str, Floats]:
    """Each wrong way's score for every test row; none where nothing could be judged."""
    dataset = fitted.prepared.dataset
    outcomes, end = dataset.outcomes, dataset.timeline.end
    if outcomes is None or not fitted.mixture:
        return {}
    labels = outcomes.matured_before(end)
    if not all(kind in labels[rows] for rows in (fitted.past.rows, test) for kind in _CLASSES):
        return {}
    log.info("Looking ahead on purpose: a shuffled split")
    scores = {"shuffled_split": _shuffled(fitted, outcomes, test)}
    if outcomes.timed:
        log.info("Looking ahead on purpose: instant labels")
        scores["instant_labels"] = _instant(fitted, outcomes, test)
    return scores


def look_ahead_figures(evaluation: Evaluation, honest: Ranking) -> Figures | None:
    """None unless it was asked for. Each way is judged on the rows of the honest figures."""
    decided, ways = evaluation.decided, []
    for name, score in decided.look_ahead.items():
        wrong = Ranking.of(score[evaluation.counted], evaluation.bootstrap)
        ways.append(
            {
                "name": name,
                "average_precision": wrong.average_precision,
                "roc_auc": wrong.roc_auc,
                "gap": wrong.precision_over(honest),
            }
        )
    return {"wrong_ways": ways} if decided.settings.look_ahead else None


def instant_outcomes(outcomes: Outcomes, end: int) -> Outcomes:
    """The labels as they stood at the end, each known from the moment of its transaction."""
    final = outcomes.known_before(end)
    frauds = np.flatnonzero(final == FRAUD)
    reports = OutcomeLog(
        position=frauds,
        fraud=np.ones(len(frauds), bool),
        known_at=np.full(len(frauds), UNDATED),
        source=np.zeros_like(frauds),
        sources=("hindsight",),
        unknowable=final == UNKNOWN,
    )
    return Outcomes(reports, outcomes.time, delay=0)


def _shuffled(fitted: FitResult, outcomes: Outcomes, test: slice) -> Floats:
    """Each row is scored by a model of the other folds, which hold its past and its future."""
    dataset, settings = fitted.prepared.dataset, fitted.past.settings
    dataset = replace(dataset, timeline=replace(dataset.timeline, cutoff=dataset.timeline.end))
    labels = outcomes.matured_before(dataset.timeline.end)
    luck = np.random.default_rng(settings.seed).random(len(labels))
    fold = np.empty(len(labels), np.int64)
    fold[np.lexsort((luck, labels))] = np.arange(len(labels)) % FOLDS  # stratified
    detectors = RollingDetectors(TrainingSet(dataset, fitted.inputs, settings), _watched(fitted))
    scores = np.empty(test.stop - test.start)
    for held_out in range(FOLDS):
        past = TrainingSet(without_outcomes(dataset, fold == held_out), fitted.inputs, settings)
        own = np.flatnonzero(fold[test] == held_out)
        scores[own] = _refit(fitted, past, detectors).score(fitted.inputs.rows(own + test.start))
    return scores


def _instant(fitted: FitResult, outcomes: Outcomes, test: slice) -> Floats:
    honest = fitted.prepared.dataset
    instant = instant_outcomes(outcomes, honest.timeline.end)
    dataset = replace(honest, outcomes=instant, timeline=replace(honest.timeline, delay=0))
    inputs = _with_outcomes(fitted, dataset)
    past = TrainingSet(dataset, inputs, fitted.past.settings)
    scorer = _refit(fitted, past, RollingDetectors(past, _watched(fitted)))
    return scorer.score(inputs.rows(test))


def _with_outcomes(fitted: FitResult, dataset: Dataset) -> Inputs:
    features = {name: f for name, f in fitted.bundle.all_features.items() if f.reads_outcomes}
    if not features:
        return fitted.inputs
    x = fitted.inputs.x.copy()
    x[:, fitted.inputs.positions(list(features))] = compute(
        list(features.values()), dataset.transactions, dataset.outcomes
    )
    return Inputs(x, fitted.inputs.layout)


def _watched(fitted: FitResult) -> tuple[str, ...]:
    return fitted.anomalies.names if fitted.anomalies else ()


def _refit(fitted: FitResult, past: TrainingSet, detectors: RollingDetectors) -> Scorer:
    sampler = Sampler(past, len(past))
    trainer = Trainer(past, detectors, sampler)
    return Scorer(model=trainer.fit(fitted.mixture, [past.cutoff])[0], anomalies=fitted.anomalies)
