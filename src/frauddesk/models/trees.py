"""Regularised LightGBM. Each booster runs on one thread; see `frauddesk.parallel` for why."""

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


@dataclass(frozen=True)
class Shape:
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


class Growth:
    """A booster that is grown in steps, so that several folds can agree on when to stop."""

    def __init__(self, examples: Examples, shape: Shape, seed: int) -> None:
        self._names = examples.inputs.layout.names
        parameters = shape.parameters(self._names) | {"seed": seed}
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


def fit_trees(examples: Examples, shape: Shape, rounds: int, seed: int) -> Trees:
    growth = Growth(examples, shape, seed)
    growth.grow(rounds)
    return growth.finish()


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
