"""The folds on which arms are judged, and the earlier ones on which they are tuned."""

import numpy as np

from frauddesk.arrays import Floats
from frauddesk.bundle.folds import Fold, folds_from
from frauddesk.bundle.past import Past
from frauddesk.data.outcomes import FRAUD, LEGITIMATE
from frauddesk.errors import InputError

_FEWEST_TO_LEARN_FROM = 10
_TUNING_STARTS = (0.55, 0.7, 0.85)  # shares of the rows before the first judged fold


def judged_folds(past: Past) -> list[Fold]:
    count, folds = past.settings.folds, past.folds
    if count and past.outcomes:
        end = past.outcomes.count_matured(past.cutoff)
        folds = _expanding(past, np.arange(1, count + 1) / (count + 1), end)
    elif past.settings.trials:
        folds = folds[-2:]  # the earlier rows go to tuning
    if len(folds) < 2:
        raise InputError(
            "A comparison needs two folds before the test period, each with matured frauds to "
            f"learn from, and this history gives {len(folds)}. Use a longer export, or a later "
            "--test-from."
        )
    return folds


def tuning_folds(past: Past, judged: list[Fold]) -> list[Fold]:
    """They end where judging begins, so that no arm is judged on rows that it was tuned on."""
    folds = _expanding(past, np.array(_TUNING_STARTS), judged[0].rows.start)
    if not any((past.labels[fold.rows] == FRAUD).any() for fold in folds):
        raise InputError(
            "There are too few matured frauds before the first fold to tune on. Leave out "
            "--trials, or use a longer export."
        )
    return folds


def _expanding(past: Past, shares: Floats, end: int) -> list[Fold]:
    return [fold for fold in folds_from(shares, past.time, end) if _can_learn(past, fold.moment)]


def _can_learn(past: Past, moment: int) -> bool:
    labels = past.matured(moment)
    return all((labels == kind).sum() >= _FEWEST_TO_LEARN_FROM for kind in (FRAUD, LEGITIMATE))
