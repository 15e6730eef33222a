"""Puts amounts, counts, flags, categories and gaps on one scale, where 0 is typical."""

import math
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, NonNegativeInt, model_validator

from frauddesk.arrays import Floats, Ints, Matrix, compiled
from frauddesk.models.anomaly.detector import FEWEST_MEMBERS
from frauddesk.models.anomaly.numerics import StoredArray, require
from frauddesk.models.inputs import Layout

LARGEST = float(np.finfo(np.float32).max)
# A number is kept roughly straight for this many of its usual distances from the median, and is
# logarithmic beyond, so that one heavy tail does not drown the other features.
STRAIGHT = 2
# Without a floor, a flag that is seldom set would outweigh everything else whenever it is.
LEAST_DEVIATION = 0.13


class Curve(NamedTuple):
    """A number becomes `(signed_log((value - centre) / spread) - shift) * weight`."""

    centre: float = 0.0
    spread: float = 1.0
    shift: float = 0.0
    weight: float = 0.0
    gap: float = 0.0  # what a missing value becomes


class Encoding(BaseModel, frozen=True):
    """Puts every feature on one scale, where 0 is typical."""

    levels: tuple[NonNegativeInt, ...]  # as in `Layout`
    curves: StoredArray  # a `Curve` per feature
    rarities: StoredArray  # what each level becomes, category after category

    @classmethod
    def fit(cls, x: Matrix, layout: Layout) -> Self:
        curves, rarities = [], []
        for column, levels in zip(x.T, layout.levels, strict=True):
            values = np.clip(column[~np.isnan(column)].astype(np.float64), -LARGEST, LARGEST)
            gaps = len(column) - len(values)
            if levels:
                counts = np.bincount(values.clip(0, levels).astype(int), minlength=levels + 1)
                *known, gap = _rarity(np.append(counts, gaps))
                rarities += known
                curves.append(Curve(gap=gap))
            else:
                gap = _rarity(np.array([len(values), gaps]))[1]
                curves.append(_curve(values)._replace(gap=gap))
        return cls(
            levels=layout.levels, curves=StoredArray.of(curves), rarities=StoredArray.of(rarities)
        )

    def encode(self, x: Matrix) -> Matrix:
        # One memory layout means one compilation.
        x = np.require(x, np.float32, ["C", "W"])
        encoded = np.empty_like(x)
        _encode(x, np.array(self.levels), self.curves.array, self.rarities.array, encoded)
        return encoded

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.curves.shape == (len(self.levels), len(Curve._fields)), "wrong curves")
        require((self.curves.array[:, 1] > 0).all(), "a spread is not positive")
        size = sum(levels + 1 for levels in self.levels if levels)
        require(self.rarities.shape == (size,), "wrong number of category levels")
        return self


def _rarity(counts: Ints) -> Floats:
    """How many standard deviations out a normal variable is as rare, relative to its mode."""
    return np.asarray(np.sqrt(2 * np.log((counts.max() + 1) / (counts + 1))))


def _curve(values: Floats) -> Curve:
    if len(values) < FEWEST_MEMBERS:  # their median would be one customer's value
        return Curve()
    centre = float(np.float32(np.median(values)))
    distances = np.abs(values - centre)
    usual = np.median(distances[distances > 0]) if distances.any() else max(abs(centre), 1)
    spread = min(STRAIGHT * float(usual), LARGEST)
    squashed = np.sign(values - centre) * np.log1p(distances / spread)
    return Curve(centre, spread, squashed.mean(), 1 / max(squashed.std(), LEAST_DEVIATION))


@compiled
def _encode(x: Matrix, levels: Ints, curves: Matrix, rarities: Matrix, encoded: Matrix) -> None:
    for row in range(x.shape[0]):
        first = 0
        for column in range(x.shape[1]):
            value, known = np.float64(x[row, column]), levels[column]
            centre, spread = curves[column, 0], curves[column, 1]
            shift, weight, gap = curves[column, 2], curves[column, 3], curves[column, 4]
            if math.isnan(value):
                encoded[row, column] = gap
            elif known:
                level = int(value) if 0 <= value < known else known
                encoded[row, column] = rarities[first + level]
            else:
                offset = (value - centre) / spread
                squashed = math.copysign(math.log(1 + min(abs(offset), LARGEST)), offset)
                encoded[row, column] = (squashed - shift) * weight
            if known:
                first += known + 1
