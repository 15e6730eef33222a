"""A backtest's figures, as the ones that later periods are held to."""

import numpy as np

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.reference.model import Performance
from frauddesk.bundle.reference.performance import Judged, performance
from frauddesk.data.outcomes import FRAUD, UNKNOWN
from frauddesk.evaluation.evidence import Figures, counted_labels
from frauddesk.evaluation.trial import Trial
from frauddesk.policy.prices import APPROVE


def tested_performance(trial: Trial, bundle: Bundle, test: Figures) -> Performance | None:
    """`test` is the summary's, whose intervals are kept so that both reports show the same."""
    dataset = trial.dataset
    if dataset.outcomes is None or bundle.reference is None:
        return None
    labels = counted_labels(trial)
    if not (labels == FRAUD).any():
        return None
    weight = dataset.outcomes.log.weight
    judged = Judged(
        dataset.transactions,
        dataset.schema,
        np.arange(trial.test.start, trial.test.stop),
        labels == FRAUD,
        np.ones(len(labels)) if weight is None else weight[trial.test],
        np.where(trial.explored, APPROVE, trial.decision).astype(np.int8),
        trial.probability,
    ).where(labels != UNKNOWN)
    found = performance("backtest", judged, bundle, bundle.reference.large_fraud)
    reported = () if trial.explored.any() else ("precision", "recall", "money_stopped")
    overall = {
        name: figure.model_copy(update=test[name])
        if name in reported and test[name]["value"] is not None
        else figure
        for name, figure in found.overall.items()
    }
    return found.model_copy(update={"overall": overall})
