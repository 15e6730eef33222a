"""One set of parameters for four libraries, so that a comparison changes only the library."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import lightgbm

from frauddesk.models.boosters import CatBoost, XGBoost, fit_catboost, fit_xgboost
from frauddesk.models.forest import Forest, fit_forest
from frauddesk.models.inputs import Examples
from frauddesk.models.trees import PARAMETERS, Trees, as_dataset

LIBRARY_NAMES = {
    "trees": "LightGBM",
    "xgboost": "XGBoost",
    "catboost": "CatBoost",
    "forest": "Random forest",
}
_AMPLE_FRAUDS = 2000


def standard_parameters(model: str, frauds: int, features: int) -> dict[str, float]:
    """Untuned values. The three boosters get the same number of trees of the same size."""
    ample = frauds >= _AMPLE_FRAUDS
    if model == "linear":
        return {"l2": 30}
    if model == "forest":
        share = max(round(features**-0.5, 2), 0.01)
        return {"leaves": 256 if ample else 64, "rounds": 100, "feature_share": share}
    return {
        "leaves": 64 if ample else 8,
        "rounds": 200 if ample else 150,
        # CatBoost's symmetric trees learn less each, so they take longer strides.
        "learning_rate": 0.16 if model == "catboost" else 0.08,
        "l2": 10,
        "feature_share": round(min(max(25 / features, 0.25), 0.6), 2),
    }


@dataclass(frozen=True)
class Learner:
    library: str
    leaves: int
    rounds: int
    feature_share: float
    learning_rate: float = 1
    l2: float = 0

    @classmethod
    def of(cls, library: str, parameters: Mapping[str, float]) -> Self:
        rest = dict(parameters)
        return cls(library, int(rest.pop("leaves")), int(rest.pop("rounds")), **rest)

    def describe(self) -> str:
        leaves = 2**self._depth if self.library == "catboost" else self.leaves
        return f"{LIBRARY_NAMES[self.library]}, {self.rounds} trees of {leaves} leaves"

    def fit(self, examples: Examples, seed: int) -> Trees | Forest | XGBoost | CatBoost:
        if self.library == "forest":
            return fit_forest(examples, self.leaves, self.rounds, self.feature_share, seed)
        if self.library == "xgboost":
            own = {"max_leaves": self.leaves, "eta": self.learning_rate, "lambda": self.l2}
            own |= {"colsample_bytree": self.feature_share, "seed": seed}
            return fit_xgboost(examples, self.rounds, own)
        if self.library == "catboost":
            own = {"depth": self._depth, "learning_rate": self.learning_rate}
            own |= {"l2_leaf_reg": self.l2, "rsm": self.feature_share, "random_seed": seed}
            return fit_catboost(examples, self.rounds, own)
        own = {"num_leaves": self.leaves, "learning_rate": self.learning_rate, "seed": seed}
        own |= {"lambda_l2": self.l2, "feature_fraction": self.feature_share}
        booster = lightgbm.train(PARAMETERS | own, as_dataset(examples), self.rounds)
        return Trees(names=examples.inputs.layout.names, text=booster.model_to_string())

    @property
    def _depth(self) -> int:
        return round(math.log2(self.leaves))
