"""Fits any library's model from one set of parameters, or a user's own classifier."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import lightgbm
import numpy as np
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from frauddesk.arrays import Floats
from frauddesk.models.boosters import CatBoost, XGBoost, fit_catboost, fit_xgboost
from frauddesk.models.calibration import shift_to_real_rate
from frauddesk.models.inputs import Examples, Inputs
from frauddesk.models.trees import (
    PARAMETERS,
    RandomForest,
    Trees,
    as_dataset,
    constraints,
    fit_forest,
)

LIBRARY_NAMES = {
    "trees": "LightGBM",
    "xgboost": "XGBoost",
    "catboost": "CatBoost",
    "forest": "Random forest",
}
_AMPLE_FRAUDS = 2000

_MOST_LEVELS = 20
_DOUBT = 1e-6  # keeps the log-odds of a certain answer finite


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
    """A library and the parameters to fit it with."""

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

    def fit(self, examples: Examples, seed: int) -> Trees | RandomForest | XGBoost | CatBoost:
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
        booster = lightgbm.train(
            PARAMETERS | own | constraints(examples), as_dataset(examples), self.rounds
        )
        return Trees(names=examples.inputs.layout.names, text=booster.model_to_string())

    @property
    def _depth(self) -> int:
        return round(math.log2(self.leaves))


def is_classifier(candidate: Any) -> bool:
    scores = hasattr(candidate, "predict_proba") or hasattr(candidate, "decision_function")
    return scores and hasattr(candidate, "get_params") and not isinstance(candidate, type)


@dataclass(frozen=True)
class UserClassifier:
    """A user's scikit-learn classifier, fitted."""

    names: tuple[str, ...]
    pipeline: Any
    shift: float  # to the real odds of fraud, which the classifier may have rebalanced

    @classmethod
    def fit(cls, classifier: Any, examples: Examples, seed: int) -> Self:
        """It gets numbers with their gaps filled and flagged, and a flag for each category."""
        layout, classifier = examples.inputs.layout, clone(classifier)
        unseeded = [
            name
            for name, value in classifier.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        is_category = np.array(layout.levels) > 0
        levels = OneHotEncoder(max_categories=_MOST_LEVELS, handle_unknown="infrequent_if_exist")
        gaps = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        pipeline = make_pipeline(
            make_column_transformer(
                (gaps, ~is_category), (levels, is_category), sparse_threshold=0
            ),
            classifier.set_params(**dict.fromkeys(unseeded, seed)),
        ).fit(examples.inputs.x, examples.fraud.astype(int))
        margin = cls(layout.names, pipeline, 0).margin(examples.inputs)
        return cls(layout.names, pipeline, shift_to_real_rate(margin, examples))

    def margin(self, inputs: Inputs) -> Floats:
        x = inputs.columns(self.names).x
        if not hasattr(self.pipeline, "predict_proba"):
            margin: Floats = self.pipeline.decision_function(x).astype(float)
        else:
            chance = self.pipeline.predict_proba(x)[:, 1].astype(float)
            margin = np.log((chance + _DOUBT) / (1 - chance + _DOUBT))
        return margin + self.shift
