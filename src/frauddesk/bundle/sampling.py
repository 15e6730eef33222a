"""Thins the legitimate rows, keeping those that look like fraud.

Each kept row is weighted by the inverse of its chance, so every fit and loss stays unbiased
whatever the pilot model believes. The rows left out are the easy ones, which teach nothing.
"""

from functools import cached_property

import numpy as np
from scipy.special import expit

from frauddesk.arrays import Floats, Ints
from frauddesk.bundle.past import Past
from frauddesk.data.outcomes import FRAUD, UNKNOWN
from frauddesk.models.inputs import Examples
from frauddesk.models.trees import Shape, fit_trees

_LEAST_KEPT = 25_000
_PILOT_ROWS = 15_000
_PILOT = Shape(leaves=8)
_PILOT_ROUNDS = 40


class Sampler:
    def __init__(self, past: Past, pilot_end: int) -> None:
        """The pilot learns from the rows before `pilot_end`."""
        labels = past.known(past.cutoff)
        self._past = past
        self._fraud = labels == FRAUD
        # A row that will never have an outcome must not take the place of one that has.
        self._usable = np.ones(len(past), bool)
        if past.outcomes:
            self._usable = (labels != UNKNOWN) | ~past.outcomes.log.unknowable[past.order]
        self._pilot_end = pilot_end

    def draw(self, per_fraud: int) -> tuple[Ints, Floats]:
        """Every fraud and about this many other rows for each, with their weights."""
        wanted = max(_LEAST_KEPT, per_fraud * int(self._fraud.sum()))
        if self._usable.sum() <= 1.25 * wanted:
            return np.flatnonzero(self._usable), self._past.weight[self._usable]
        return self._keep(self._interest * wanted / self._interest[~self._fraud].sum(), stream=1)

    @cached_property
    def _interest(self) -> Floats:
        past, usable = self._past, self._usable[: self._pilot_end]
        rows, weight = self._keep(usable * (_PILOT_ROWS / usable.sum()), stream=0)
        examples = Examples(past.inputs.rows(rows), self._fraud[rows].astype(float), weight)
        pilot = fit_trees(examples, _PILOT, _PILOT_ROUNDS, past.settings.seed)
        # Chances in proportion to the square root of the risk minimise the gradient's variance.
        risk = expit(past.inputs.in_chunks(pilot.margin))
        interest: Floats = np.sqrt(risk) * past.weight * self._usable
        return interest

    def _keep(self, chance: Floats, stream: int) -> tuple[Ints, Floats]:
        chance = np.where(self._fraud[: len(chance)], 1, np.minimum(chance, 1))
        luck = np.random.default_rng([self._past.settings.seed, stream]).random(len(chance))
        rows = np.flatnonzero(luck < chance)
        return rows, self._past.weight[rows] / chance[rows]
