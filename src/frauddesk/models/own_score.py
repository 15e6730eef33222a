"""A score that the user's own model made, brought to the scale of ours."""

from typing import Literal, Self

import numpy as np
from pydantic import BaseModel
from scipy.special import logit

from frauddesk.arrays import Floats
from frauddesk.models.inputs import Inputs

_EDGE = 1e-6  # gives probabilities of 0 and 1 finite log-odds, and ties no others


class OwnScore(BaseModel, frozen=True):
    """Log-odds as a straight line of one column, or of its log-odds if it holds probabilities."""

    kind: Literal["own_score"] = "own_score"
    column: str
    is_probability: bool
    usual: float  # the log-odds of a row that has no score
    slope: float = 1
    shift: float = 0

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column,)

    def margin(self, inputs: Inputs) -> Floats:
        margin: Floats = np.nan_to_num(self.slope * self._read(inputs) + self.shift, nan=self.usual)
        return margin

    def contributions(self, inputs: Inputs) -> Floats:
        return (self.margin(inputs) - self.usual)[:, None]

    def aligned(self, inputs: Inputs, fraud: Floats, weight: Floats) -> Self:
        """With the line that suits these scored rows. It undoes class weights and any scale."""
        from sklearn.linear_model import LogisticRegression

        values = self._read(inputs)
        centre, spread = values.mean(), values.std() or 1.0
        standard = ((values - centre) / spread)[:, None]
        line = LogisticRegression(tol=1e-8).fit(standard, fraud, sample_weight=weight)
        slope = float(line.coef_[0, 0] / spread)
        shift = float(line.intercept_[0] - slope * centre)
        return self.model_copy(update={"slope": slope, "shift": shift})

    def _read(self, inputs: Inputs) -> Floats:
        values: Floats = inputs.columns(self.names).x[:, 0].astype(float)
        if self.is_probability:
            values = logit((values.clip(0, 1) + _EDGE) / (1 + 2 * _EDGE))
        return values
