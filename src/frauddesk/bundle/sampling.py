"""Thins the legitimate rows, keeping those that look like fraud.

Each kept row is weighted by the inverse of its chance, so every fit and loss stays unbiased
whatever the pilot model believes. The rows left out are the easy ones, which teach nothing.
"""

from functools import cached_property

import numpy as np
from scipy.special import expit

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.models.inputs import Examples, Inputs
from frauddesk.models.trees import Shape, fit_trees

_LEAST_KEPT = 25_000
_PILOT_ROWS = 15_000
_PILOT = Shape(leaves=8)
_PILOT_ROUNDS = 40


class Sampler:
    def __init__(
        self, inputs: Inputs, fraud: Bools, weight: Floats, pilot_end: int, seed: int
    ) -> None:
        """The rows start with these weights. The pilot learns from those before `pilot_end`."""
        self._inputs = inputs
        self._fraud = fraud
        self._weight = weight
        self._pilot_end = pilot_end
        self._seed = seed

    def draw(self, per_fraud: int) -> tuple[Ints, Floats]:
        """Every fraud and about this many other rows for each, with their weights."""
        wanted = max(_LEAST_KEPT, per_fraud * int(self._fraud.sum()))
        if len(self._inputs) <= 1.25 * wanted:
            return np.arange(len(self._inputs)), self._weight
        return self._keep(self._interest * wanted / self._interest[~self._fraud].sum(), stream=1)

    @cached_property
    def _interest(self) -> Floats:
        rows, weight = self._keep(np.full(self._pilot_end, _PILOT_ROWS / self._pilot_end), stream=0)
        examples = Examples(self._inputs.rows(rows), self._fraud[rows].astype(float), weight)
        pilot = fit_trees(examples, _PILOT, _PILOT_ROUNDS, self._seed)
        # Chances in proportion to the square root of the risk minimise the gradient's variance.
        interest: Floats = np.sqrt(expit(self._inputs.in_chunks(pilot.margin))) * self._weight
        return interest

    def _keep(self, chance: Floats, stream: int) -> tuple[Ints, Floats]:
        chance = np.where(self._fraud[: len(chance)], 1, np.minimum(chance, 1))
        luck = np.random.default_rng([self._seed, stream]).random(len(chance))
        rows = np.flatnonzero(luck < chance)
        return rows, self._weight[rows] / chance[rows]
