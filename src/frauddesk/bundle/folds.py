"""Rolling folds: each is scored by a model that knows only what was known when it began."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from frauddesk.arrays import Floats, Ints, Labels
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, Outcomes

# Shares of the matured rows at which folds begin. Plentiful fraud can be judged on recent rows
# alone; scarce fraud needs more of the past.
_PLENTY = 3000
_STARTS_WITH_PLENTY = (0.7, 0.8, 0.9)
_STARTS = (0.4, 0.55, 0.7, 0.85)
_FEWEST_OF_EACH_CLASS = 2
_LEAST_SHARE_OF_FRAUDS = 0.15  # a model of fewer says little about the final one


@dataclass(frozen=True)
class Fold:
    moment: int
    rows: slice


def folds_from(shares: Floats, time: Ints, end: int) -> list[Fold]:
    """Folds that begin at these shares of the first `end` rows, and never within one moment."""
    starts = np.unique(time.searchsorted(time[(shares * end).astype(int)])).tolist()
    return [Fold(int(time[a]), slice(a, b)) for a, b in pairwise([*starts, end])]


def rolling_folds(outcomes: Outcomes | None, cutoff: int) -> tuple[list[Fold], bool]:
    """Folds over the later matured rows, and whether they must do without the label gap.

    In an export that is short against its label delay, nothing had matured when the folds began.
    They then learn from all earlier rows, with the labels known at the cutoff.
    """
    if outcomes is None:
        return [], False
    matured = outcomes.count_matured(cutoff)
    final = outcomes.matured_before(cutoff)
    frauds = (final == FRAUD).sum()
    shares = np.array(_STARTS_WITH_PLENTY if frauds >= _PLENTY else _STARTS)
    folds = folds_from(shares, outcomes.time, matured)

    def can_learn(labels: Labels) -> bool:
        enough = max(_FEWEST_OF_EACH_CLASS, _LEAST_SHARE_OF_FRAUDS * frauds)
        return bool(
            (labels == FRAUD).sum() >= enough
            and (labels == LEGITIMATE).sum() >= _FEWEST_OF_EACH_CLASS
        )

    strict = [fold for fold in folds if can_learn(outcomes.matured_before(fold.moment))]
    gapless = [fold for fold in folds if can_learn(final[: fold.rows.start])]
    return (gapless, True) if len(strict) < 2 <= len(gapless) else (strict, False)
