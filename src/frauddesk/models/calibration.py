"""From scores to probabilities, by a rising logistic curve that keeps the ranking."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel, Field
from scipy.optimize import brentq, minimize
from scipy.special import expit

from frauddesk.arrays import Floats
from frauddesk.models.inputs import Examples

# Models are fitted by log loss and so start out nearly calibrated. These priors keep a handful of
# frauds from moving the curve far; with hundreds they have no say.
_SLOPE_DOUBT = 0.2
_SHIFT_DOUBT = 0.5
_CEILING_LOG_ODDS, _CEILING_DOUBT = 1.5, 1.5
_FLATTEST = 0.05


class Calibrator(BaseModel, frozen=True):
    """Turns scores into probabilities by a rising logistic curve."""

    slope: float = Field(1, gt=0)
    shift: float = 0
    # The most extreme scores are often honest outliers, so certainty has to be earned.
    ceiling: float = Field(float(expit(_CEILING_LOG_ODDS)), gt=0, le=1)

    def probability(self, score: Floats) -> Floats:
        log_odds = self.slope * score + self.shift
        # Past 20 the logistic curve soon rounds to 1, which would tie the riskiest rows.
        squeezed = np.minimum(log_odds, 20) + np.log1p(np.maximum(log_odds - 20, 0))
        probability: Floats = self.ceiling * expit(squeezed)
        return probability


@dataclass(frozen=True)
class Scores:
    """What a model makes of some transactions."""

    score: Floats  # log-odds or, from a model without labels, an anomaly score
    probability: Floats | None  # None for an anomaly score
    unusualness: Floats | None = None  # where reviews are reserved for unusual rows

    @classmethod
    def of(
        cls, score: Floats, calibrator: Calibrator | None, unusualness: Floats | None = None
    ) -> Self:
        return cls(score, calibrator.probability(score) if calibrator else None, unusualness)


def log_losses(probability: Floats, fraud: Floats) -> Floats:
    likelihood: Floats = np.where(fraud, probability, 1 - probability)
    return -np.log(np.maximum(likelihood, 1e-15))


def shift_to_real_rate(margin: Floats, examples: Examples) -> float:
    """What to add to the log-odds of a reweighted model so that it expects the frauds there are."""
    reach = np.abs(margin).max() + 50

    def excess(shift: float) -> float:
        return float(examples.weight @ (expit(margin + shift) - examples.fraud))

    return float(brentq(excess, -reach, reach))


def fit_calibrator(score: Floats, fraud: Floats, weight: Floats) -> Calibrator:
    """Platt scaling of out-of-time scores, with a ceiling."""
    if not len(score):
        return Calibrator()
    # Turning about the score at which most is at stake makes slope and shift nearly independent.
    pivot = np.average(score, weights=weight * expit(score) * expit(-score) + 1e-12)
    centred = score - pivot
    precision = np.array([_SLOPE_DOUBT, _SHIFT_DOUBT, _CEILING_DOUBT]) ** -2.0

    def objective(change: Floats) -> tuple[float, Floats]:
        curve = expit(score + change[0] * centred + change[1])
        ceiling = expit(_CEILING_LOG_ODDS + change[2])
        probability = ceiling * curve
        errors = weight * (probability - fraud) / (1 - probability)
        by_curve = errors * (1 - curve)
        gradient = np.array([by_curve @ centred, by_curve.sum(), errors.sum() * (1 - ceiling)])
        loss = weight @ log_losses(probability, fraud) + precision @ change**2 / 2
        return loss, gradient + precision * change

    bounds = [(_FLATTEST - 1, None), (None, None), (-10, 10)]
    best = minimize(objective, np.zeros(3), jac=True, method="L-BFGS-B", bounds=bounds)
    tilt, lift, headroom = best.x
    ceiling = expit(_CEILING_LOG_ODDS + headroom)
    return Calibrator(slope=1 + tilt, shift=lift - tilt * pivot, ceiling=ceiling)
