"""LightGBM and random forests. Each runs on one thread: see `frauddesk.parallel`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel

from frauddesk.arrays import Floats
from frauddesk.models.compiled_trees import CompiledTrees
from frauddesk.models.inputs import Examples, Inputs

# It and scikit-learn take seconds to load, and most commands fit nothing.
if TYPE_CHECKING:
    import lightgbm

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
    rounds: int
    learning_rate: float = PARAMETERS["learning_rate"]
    # Random split points can't single out the few customers who had most of the fraud.
    randomised: bool = False
    ridge: float = 10
    bins: int = PARAMETERS["max_bin"]
    least_feature_share: float = 0.25  # that each tree may choose from

    def parameters(self, names: tuple[str, ...]) -> dict[str, Any]:
        bins = [_AMOUNT_BINS if name == _AMOUNT else self.bins for name in names]
        share = min(max(_FEATURES_PER_TREE / len(names), self.least_feature_share), 0.6)
        return PARAMETERS | {
            "num_leaves": self.leaves,
            "lambda_l2": self.ridge,
            "extra_trees": self.randomised,
            "learning_rate": self.learning_rate,
            "feature_fraction": share,
            "max_bin_by_feature": bins,
        }


class Trees(BaseModel, frozen=True):
    """A fitted LightGBM model."""

    kind: Literal["trees"] = "trees"
    names: tuple[str, ...]
    text: str  # LightGBM's own text format

    def margin(self, inputs: Inputs) -> Floats:
        return self._compiled.margin(inputs.columns(self.names).x)

    def contributions(self, inputs: Inputs) -> Floats:
        """Exact SHAP values."""
        return self._compiled.contributions(inputs.columns(self.names).x)

    @cached_property
    def _compiled(self) -> CompiledTrees:
        return CompiledTrees.parse(self.text)


def fit_trees(examples: Examples, shape: TreeShape, seed: int) -> Trees:
    text = _grown(examples, shape, seed).model_to_string()
    return Trees(names=examples.inputs.layout.names, text=text)


def usefulness(examples: Examples, shape: TreeShape, seed: int) -> Floats:
    """Each feature's share of the gain and of the splits: the first trees take most gain."""
    booster = _grown(examples, shape, seed)
    sizes = np.array([booster.feature_importance(by) for by in ("gain", "split")])
    shares: Floats = (sizes / (sizes.sum(axis=1, keepdims=True) + 1e-12)).mean(axis=0)
    return shares


def _grown(examples: Examples, shape: TreeShape, seed: int) -> "lightgbm.Booster":
    import lightgbm

    names = examples.inputs.layout.names
    parameters = shape.parameters(names) | constraints(examples) | {"seed": seed}
    booster = lightgbm.Booster(parameters, as_dataset(examples, parameters))
    for _ in range(shape.rounds):
        booster.update()
    return booster


def constraints(examples: Examples) -> dict[str, Any]:
    """LightGBM's parameters that hold each feature to its direction."""
    signs = examples.inputs.layout.signs
    return {"monotone_constraints": signs} if any(signs) else {}


def as_dataset(examples: Examples, parameters: dict[str, Any] | None = None) -> "lightgbm.Dataset":
    import lightgbm

    categories = [column for column, levels in enumerate(examples.inputs.layout.levels) if levels]
    return lightgbm.Dataset(
        examples.inputs.x,
        examples.fraud,
        weight=examples.weight,
        categorical_feature=categories,
        params=parameters,
    )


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
    def _booster(self) -> "lightgbm.Booster":
        import lightgbm

        return lightgbm.Booster(model_str=self.text)


def fit_forest(
    examples: Examples, leaves: int, trees: int, share: float, seed: int
) -> RandomForest:
    """`share` is that of the features which each split may choose from."""
    import lightgbm

    own = {"num_leaves": leaves, "feature_fraction_bynode": share, "seed": seed}
    own |= constraints(examples)
    booster = lightgbm.train(PARAMETERS | _FOREST | own, as_dataset(examples), trees)
    return RandomForest(names=examples.inputs.layout.names, text=booster.model_to_string())


def _log_odds(vote: Floats) -> Floats:
    vote = vote.clip(0, 1)
    return np.log((vote + _DOUBT) / (1 - vote + _DOUBT))
