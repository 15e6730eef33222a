"""LightGBM and random forests. Each runs on one thread: see `frauddesk.parallel`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import lightgbm
import numpy as np
from pydantic import BaseModel

from frauddesk.arrays import Floats
from frauddesk.models.inputs import Examples, Inputs

# LightGBM's own defaults collapse on rare fraud: a leaf with a few frauds gets a huge value.
PARAMETERS: dict[str, Any] = {
    "objective": "binary",
    "learning_rate": 0.08,
    "min_data_in_leaf": 20,
    "max_delta_step": 4,
    "max_bin": 127,
    "cat_smooth": 30,
    "num_threads": 1,
    "bin_construct_sample_cnt": 30_000,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "deterministic": True,
    "metric": "none",
    "verbosity": -1,
}
_FEATURES_PER_TREE = 25
# Fraudsters work to limits, and coarse bins would blur where those are.
_AMOUNT, _AMOUNT_BINS = "amount", 1023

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


@dataclass(frozen=True)
class TreeShape:
    """The size and regularisation of a booster's trees."""

    leaves: int
    # Random split points can't single out the few customers who had most of the fraud.
    randomised: bool = False
    ridge: float = 10

    def parameters(self, names: tuple[str, ...]) -> dict[str, Any]:
        bins = [_AMOUNT_BINS if name == _AMOUNT else PARAMETERS["max_bin"] for name in names]
        # A stump learns so little that it can take longer strides.
        stride = 2 if self.leaves == 2 else 1
        return PARAMETERS | {
            "num_leaves": self.leaves,
            "lambda_l2": self.ridge,
            "extra_trees": self.randomised,
            "learning_rate": stride * PARAMETERS["learning_rate"],
            "feature_fraction": float(np.clip(_FEATURES_PER_TREE / len(names), 0.25, 0.6)),
            "max_bin_by_feature": bins,
        }


class Trees(BaseModel, frozen=True):
    """A fitted LightGBM model."""

    kind: Literal["trees"] = "trees"
    names: tuple[str, ...]
    text: str  # LightGBM's own text format

    def margin(self, inputs: Inputs) -> Floats:
        return _predict(self._booster, inputs.columns(self.names), raw_score=True)

    def contributions(self, inputs: Inputs) -> Floats:
        """Exact SHAP values."""
        return _predict(self._booster, inputs.columns(self.names), pred_contrib=True)[:, :-1]

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.text)


class GrowingBooster:
    """A booster that is grown in steps, so that several folds can agree on when to stop."""

    def __init__(self, examples: Examples, shape: TreeShape, seed: int) -> None:
        self._names = examples.inputs.layout.names
        parameters = shape.parameters(self._names) | constraints(examples) | {"seed": seed}
        self._booster = lightgbm.Booster(parameters, as_dataset(examples, parameters))

    def grow(self, rounds: int) -> None:
        # LightGBM keeps its log level per thread, and sets it only on reading parameters. That
        # also sets the whole process's thread count, and a change can crash a growing booster.
        lightgbm.Dataset(np.zeros((1, 1)), params={"verbosity": -1, "num_threads": 1}).construct()
        for _ in range(rounds):
            self._booster.update()

    def grow_and_score(self, rounds: int, inputs: Inputs) -> Floats:
        """What the new trees add to each row's margin."""
        first = self._booster.current_iteration()
        self.grow(rounds)
        if self._booster.current_iteration() == first:
            return np.zeros(len(inputs))
        return _predict(self._booster, inputs, raw_score=True, start_iteration=first)

    def usefulness(self, rounds: int) -> Floats:
        """Each feature's share of the gain and of the splits: the first trees take most gain."""
        sizes = np.array([self._booster.feature_importance(by, rounds) for by in ("gain", "split")])
        shares: Floats = (sizes / (sizes.sum(axis=1, keepdims=True) + 1e-12)).mean(axis=0)
        return shares

    def finish(self) -> Trees:
        return Trees(names=self._names, text=self._booster.model_to_string())


def fit_trees(examples: Examples, shape: TreeShape, rounds: int, seed: int) -> Trees:
    growth = GrowingBooster(examples, shape, seed)
    growth.grow(rounds)
    return growth.finish()


def constraints(examples: Examples) -> dict[str, Any]:
    """LightGBM's parameters that hold each feature to its direction."""
    signs = examples.inputs.layout.signs
    return {"monotone_constraints": signs} if any(signs) else {}


def as_dataset(examples: Examples, parameters: dict[str, Any] | None = None) -> lightgbm.Dataset:
    categories = [column for column, levels in enumerate(examples.inputs.layout.levels) if levels]
    return lightgbm.Dataset(
        examples.inputs.x,
        examples.fraud,
        weight=examples.weight,
        categorical_feature=categories,
        params=parameters,
    )


def _predict(booster: lightgbm.Booster, inputs: Inputs, **options: Any) -> Floats:
    return np.asarray(booster.predict(inputs.x, num_threads=1, **options), float)


class RandomForest(BaseModel, frozen=True):
    """A fitted random forest."""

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


def fit_forest(
    examples: Examples, leaves: int, trees: int, share: float, seed: int
) -> RandomForest:
    """`share` is that of the features which each split may choose from."""
    own = {"num_leaves": leaves, "feature_fraction_bynode": share, "seed": seed}
    own |= constraints(examples)
    booster = lightgbm.train(PARAMETERS | _FOREST | own, as_dataset(examples), trees)
    return RandomForest(names=examples.inputs.layout.names, text=booster.model_to_string())


def _log_odds(vote: Floats) -> Floats:
    vote = vote.clip(0, 1)
    return np.log((vote + _DOUBT) / (1 - vote + _DOUBT))
