"""Arrays that survive JSON exactly, and arithmetic that gives a row the same bits in any batch.

Each inner loop runs over outputs, so it is vectorised without reordering any sum.
"""

import base64
import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Base64Bytes, BaseModel, NonNegativeInt, model_validator

from frauddesk.arrays import Floats, Matrix, compiled


class StoredArray(BaseModel, frozen=True):
    """An array of finite numbers."""

    shape: tuple[NonNegativeInt, ...]
    float32: Base64Bytes  # little-endian, row by row

    @classmethod
    def of(cls, values: ArrayLike) -> Self:
        array = np.asarray(values, dtype="<f4")
        return cls(shape=array.shape, float32=base64.b64encode(array.tobytes()))

    @property
    def array(self) -> Matrix:
        """A read-only view, which costs no copy."""
        return np.frombuffer(self.float32, dtype="<f4").reshape(self.shape)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.float32) == 4 * math.prod(self.shape), "an array does not fit its shape")
        require(np.isfinite(self.array).all(), "an array holds a number that is not finite")
        return self

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [("shape", self.shape)]


def require(holds: bool | np.bool_, problem: str) -> None:
    """Compiled loops check no bounds, so whatever they rely on is checked on loading."""
    if not holds:
        raise ValueError(f"damaged anomaly detectors: {problem}")


def squared_distances(rows: Matrix, centres: Matrix) -> Matrix:
    """From each row to each centre. A centre is a column."""
    result = np.zeros((len(rows), centres.shape[1]), dtype=np.float32)
    _add_squared_distances(rows, centres, result)
    return result


def product(rows: Matrix, weights: Matrix) -> Matrix:
    result = np.zeros((len(rows), weights.shape[1]), dtype=np.float32)
    _add_product(rows, weights, result)
    return result


def log_length(rows: Matrix) -> Floats:
    """The logarithm of 1 plus each row's squared length."""
    result = np.empty(len(rows))
    _log_length(rows, result)
    return result


@compiled
def _add_squared_distances(rows: Matrix, centres: Matrix, result: Matrix) -> None:
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            value = rows[row, column]
            for centre in range(centres.shape[1]):
                difference = value - centres[column, centre]
                result[row, centre] += difference * difference


@compiled
def _add_product(rows: Matrix, weights: Matrix, result: Matrix) -> None:
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            value = rows[row, column]
            for output in range(weights.shape[1]):
                result[row, output] += value * weights[column, output]


@compiled
def _log_length(rows: Matrix, result: Floats) -> None:
    for row in range(rows.shape[0]):
        total = 1.0
        for column in range(rows.shape[1]):
            total += np.float64(rows[row, column]) * rows[row, column]
        result[row] = np.log(total)
