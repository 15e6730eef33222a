"""A random forest, grown by LightGBM so that it is saved as text and has exact SHAP values."""

from functools import cached_property
from typing import Literal

import lightgbm
import numpy as np
from pydantic import BaseModel

from frauddesk.arrays import Floats
from frauddesk.models.inputs import Examples, Inputs
from frauddesk.models.trees import PARAMETERS, as_dataset

# Squared error on a 0/1 label splits as Gini impurity does, and each leaf holds a fraud rate.
_FOREST = {
    "objective": "regression",
    "boosting": "rf",
    "bagging_fraction": 0.632,  # the share of distinct rows in a bootstrap sample
    "bagging_freq": 1,
    "min_data_in_leaf": 5,
    "lambda_l2": 0,
    "cat_l2": 0,
    "max_delta_step": 0,
}
_DOUBT = 1e-4  # keeps the log-odds of a unanimous vote finite


class Forest(BaseModel, frozen=True):
    kind: Literal["forest"] = "forest"
    names: tuple[str, ...]
    text: str  # LightGBM's own text format

    def margin(self, inputs: Inputs) -> Floats:
        vote = self._booster.predict(inputs.columns(self.names).x, num_threads=1)
        return _log_odds(np.asarray(vote))

    def contributions(self, inputs: Inputs) -> Floats:
        """SHAP values of the vote, scaled to add up on the log-odds."""
        x = inputs.columns(self.names).x
        summed = np.asarray(self._booster.predict(x, num_threads=1, pred_contrib=True))
        shares = summed / self._booster.num_trees()
        base, moved = shares[:, -1], shares[:, :-1].sum(axis=1)
        moved = np.where(moved == 0, 1e-12, moved)
        scale = (_log_odds(base + moved) - _log_odds(base)) / moved
        contributions: Floats = shares[:, :-1] * scale[:, None]
        return contributions

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.text)


def fit_forest(examples: Examples, leaves: int, trees: int, share: float, seed: int) -> Forest:
    """`share` is that of the features which each split may choose from."""
    own = {"num_leaves": leaves, "feature_fraction_bynode": share, "seed": seed}
    booster = lightgbm.train(PARAMETERS | _FOREST | own, as_dataset(examples), trees)
    return Forest(names=examples.inputs.layout.names, text=booster.model_to_string())


def _log_odds(vote: Floats) -> Floats:
    vote = vote.clip(0, 1)
    return np.log((vote + _DOUBT) / (1 - vote + _DOUBT))
