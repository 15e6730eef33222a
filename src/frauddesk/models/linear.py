"""The baseline: logistic regression on compressed, standardised features."""

from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit, logit

from frauddesk.arrays import Floats, Ints, Matrix, compiled
from frauddesk.models.calibration import shift_to_real_rate
from frauddesk.models.inputs import Examples, Inputs

_MOST_LEVELS = 20
_FLAG_SCALE = 2.0  # puts a 0/1 column on about the scale of a standardised one
_MOST_STEPS = 100
_SETTLED = 1e-9  # share of the loss that a further step would remove
_ANOMALY_WEIGHT = 0.75
_ANOMALY_KNEE = 3.0  # beyond this, a higher anomaly score adds less and less


class LinearTerm(BaseModel, frozen=True):
    """One feature's share of the score.

    A number adds `slope * (asinh((x - centre) / scale) - mean)`: linear near the centre and
    logarithmic in the tails. A category adds its level's effect, the last one for any other.
    """

    centre: float = 0
    scale: float = 1
    mean: float = 0
    slope: float = 0
    missing: float = 0
    effects: tuple[float, ...] = ()


class Linear(BaseModel, frozen=True):
    """A fitted logistic regression."""

    kind: Literal["linear"] = "linear"
    intercept: float
    terms: dict[str, LinearTerm]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.terms)

    def margin(self, inputs: Inputs) -> Floats:
        margin: Floats = self.contributions(inputs).sum(axis=1) + self.intercept
        return margin

    def contributions(self, inputs: Inputs) -> Floats:
        return _add_terms(inputs.columns(self.names).x, *self._tables)

    @cached_property
    def _tables(self) -> tuple[Floats, Ints, Floats]:
        terms = self.terms.values()
        return (
            np.array([(t.centre, t.scale, t.mean, t.slope, t.missing) for t in terms]),
            np.cumsum([0, *(len(term.effects) for term in terms)]),
            np.array([effect for term in terms for effect in term.effects], float),
        )


@compiled
def _add_terms(x: Matrix, numbers: Floats, offsets: Ints, effects: Floats) -> Floats:
    result = np.empty(x.shape)
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            value, term = x[row, column], numbers[column]
            first, end = offsets[column], offsets[column + 1]
            if np.isnan(value):
                result[row, column] = term[4]
            elif first < end:
                result[row, column] = effects[min(first + int(value), end - 1)]
            else:
                result[row, column] = term[3] * (np.arcsinh((value - term[0]) / term[1]) - term[2])
    return result


def fit_linear(examples: Examples, ridge: float, balanced: bool = False) -> Linear:
    """`ridge` is the L2 penalty. `balanced` gives each class the weight of the frauds."""
    inputs, weight = examples.inputs, examples.weight
    encodings = [
        _Levels(values, levels, weight) if levels else _Numbers(values, weight)
        for values, levels in zip(inputs.x.T, inputs.layout.levels, strict=True)
    ]
    design = np.concatenate([encoding.design for encoding in encodings]).T
    if balanced:
        frauds = weight @ examples.fraud
        weight = np.where(examples.fraud, weight, weight * frauds / (weight.sum() - frauds))
    firsts = np.cumsum([0, *(len(encoding.design) for encoding in encodings)])
    signs = np.zeros(firsts[-1], np.int64)
    signs[firsts[:-1]] = inputs.layout.signs  # a number's slope is its first column
    intercept, slopes = _logistic(design, examples.fraud, weight, ridge, signs)
    coefficients = np.split(slopes, firsts[1:-1])
    terms = [encoding.term(own) for encoding, own in zip(encodings, coefficients, strict=True)]
    if balanced:
        intercept += shift_to_real_rate(design @ slopes + intercept, examples)
    return Linear(intercept=intercept, terms=dict(zip(inputs.layout.names, terms, strict=True)))


def _logistic(
    design: Floats, fraud: Floats, weight: Floats, ridge: float, signs: Ints
) -> tuple[float, Floats]:
    """The intercept and slopes of a ridge logistic regression in which no slope has the opposite
    of its sign. scikit-learn has no bounds, so each Newton step is a non-negative least squares."""
    order, flip = np.argsort(signs != 0, kind="stable"), np.where(signs, signs, 1)
    x = np.ones((len(design), len(signs) + 1), order="F")  # the intercept, then free slopes first
    np.multiply(design[:, order], flip[order], out=x[:, 1:])
    free, penalty = 1 + np.count_nonzero(signs == 0), np.append(1e-9, np.full(len(signs), ridge))

    def loss(beta: Floats) -> float:
        margin = x @ beta
        return float(weight @ (np.logaddexp(0, margin) - fraud * margin) + penalty @ beta**2 / 2)

    beta = np.zeros(len(penalty))
    beta[0] = logit(np.clip(np.average(fraud, weights=weight), 1e-9, 1 - 1e-9))
    for _ in range(_MOST_STEPS):
        chance = expit(x @ beta)
        gradient = x.T @ (weight * (chance - fraud)) + penalty * beta
        scaled = x * np.sqrt(weight * chance * (1 - chance))[:, None]
        root = cholesky(scaled.T @ scaled + np.diag(penalty))
        target, best = root @ beta - solve_triangular(root, gradient, trans="T"), beta.copy()
        if free < len(beta):
            best[free:] = nnls(root[free:, free:], target[free:], maxiter=100 * len(beta))[0]
        rest = target[:free] - root[:free, free:] @ best[free:]
        best[:free] = solve_triangular(root[:free, :free], rest)
        step, before = best - beta, loss(beta)
        if -gradient @ step < _SETTLED * before:
            break
        while loss(beta + step) > before:
            step /= 2
        beta += step
    return float(beta[0]), beta[1:][np.argsort(order)] * flip


def with_anomaly_term(model: Linear, examples: Examples, name: str) -> Linear:
    """Add the anomaly score `name` at a fixed weight, which a few frauds could not estimate.

    That score puts the top hundredth of the traffic 1 above its median; the model's own margin is
    measured in the same way.
    """
    margin = model.margin(examples.inputs)
    median, top = np.quantile(margin, [0.5, 0.99], weights=examples.weight, method="inverted_cdf")
    term = LinearTerm(scale=_ANOMALY_KNEE, slope=_ANOMALY_WEIGHT * _ANOMALY_KNEE * (top - median))
    model = Linear(intercept=model.intercept, terms=model.terms | {name: term})
    shift = shift_to_real_rate(model.margin(examples.inputs), examples)
    return Linear(intercept=model.intercept + shift, terms=model.terms)


class _Numbers:
    def __init__(self, values: Matrix, weight: Floats) -> None:
        present = ~np.isnan(values)
        seen, seen_weight = values[present].astype(float), weight[present]
        if not len(seen):
            seen, seen_weight = np.zeros(1), np.ones(1)
        low, self.centre, high = np.quantile(
            seen, [0.1, 0.5, 0.9], weights=seen_weight, method="inverted_cdf"
        )
        # A value that is nearly always the same is measured by its size when it does differ.
        departures = np.abs(seen[seen != self.centre] - self.centre)
        self.scale = (high - low) / 2 or (np.median(departures) if len(departures) else 1)
        squeezed = np.arcsinh((seen - self.centre) / self.scale)
        self.mean = np.average(squeezed, weights=seen_weight)
        spread = np.sqrt(np.average((squeezed - self.mean) ** 2, weights=seen_weight))
        self.spread = max(spread, 0.25)
        self.design = np.zeros((1 if present.all() else 2, len(values)))
        self.design[0, present] = (squeezed - self.mean) / self.spread
        self.design[1:] = ~present * _FLAG_SCALE

    def term(self, coefficients: Floats) -> LinearTerm:
        return LinearTerm(
            centre=self.centre,
            scale=self.scale,
            mean=self.mean,
            slope=coefficients[0] / self.spread,
            missing=coefficients[1:].sum() * _FLAG_SCALE,
        )


class _Levels:
    def __init__(self, values: Matrix, levels: int, weight: Floats) -> None:
        other = min(levels, _MOST_LEVELS)
        level = np.where(np.isnan(values), other + 1, np.minimum(values, other))
        flags = level == np.arange(other + 2)[:, None]
        self.shares = flags @ weight / weight.sum()
        self.design = (flags - self.shares[:, None]) * _FLAG_SCALE

    def term(self, coefficients: Floats) -> LinearTerm:
        effects = (coefficients - coefficients @ self.shares) * _FLAG_SCALE
        return LinearTerm(effects=tuple(effects[:-1]), missing=effects[-1])
