"""XGBoost and CatBoost, each on one thread and saved in its own format, which is not pickle."""

import base64
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from frauddesk.arrays import Floats
from frauddesk.extras import require
from frauddesk.models.inputs import Examples, Inputs
from frauddesk.models.trees import PARAMETERS

_XGBOOST = {
    "objective": "binary:logistic",
    "tree_method": "hist",
    "grow_policy": "lossguide",
    "max_depth": 0,
    "max_bin": PARAMETERS["max_bin"],
    "max_delta_step": PARAMETERS["max_delta_step"],
    "nthread": 1,
    "verbosity": 0,
}
_CATBOOST = {
    "loss_function": "Logloss",
    "boosting_type": "Plain",
    "boost_from_average": True,
    "border_count": PARAMETERS["max_bin"],
    "max_ctr_complexity": 1,
    "leaf_estimation_iterations": 1,
    "thread_count": 1,
    "allow_writing_files": False,
    "logging_level": "Silent",
}


class XGBoost(BaseModel, frozen=True):
    """A fitted XGBoost model."""

    kind: Literal["xgboost"] = "xgboost"
    names: tuple[str, ...]
    text: str  # XGBoost's own JSON

    def margin(self, inputs: Inputs) -> Floats:
        x = inputs.columns(self.names).x
        return np.asarray(self._booster.inplace_predict(x, predict_type="margin"), float)

    def contributions(self, inputs: Inputs) -> Floats:
        """Exact SHAP values."""
        shares = self._booster.predict(_matrix(inputs.columns(self.names)), pred_contribs=True)
        return np.asarray(shares, float)[:, :-1]

    @cached_property
    def _booster(self) -> Any:
        booster = require("xgboost", "xgboost").Booster(model_file=bytearray(self.text.encode()))
        booster.set_param({"nthread": 1})
        return booster


class CatBoost(BaseModel, frozen=True):
    """A fitted CatBoost model."""

    kind: Literal["catboost"] = "catboost"
    names: tuple[str, ...]  # numbers first, as CatBoost orders them
    text: str  # CatBoost's own binary format, in base 64

    def margin(self, inputs: Inputs) -> Floats:
        pool = _pool(inputs.columns(self.names))
        return np.asarray(self._booster.predict(pool, "RawFormulaVal", thread_count=1), float)

    def contributions(self, inputs: Inputs) -> Floats:
        """Exact SHAP values."""
        pool = _pool(inputs.columns(self.names))
        # Tables for every leaf repay their cost only over more rows than a tree has leaves.
        mode = "UsePreCalc" if len(inputs) > 32 else "NoPreCalc"
        shares = self._booster.get_feature_importance(
            pool, type="ShapValues", shap_mode=mode, thread_count=1
        )
        return np.asarray(shares, float)[:, :-1]

    @cached_property
    def _booster(self) -> Any:
        booster = require("catboost", "catboost").CatBoost()
        return booster.load_model(blob=base64.b64decode(self.text))


def fit_xgboost(examples: Examples, rounds: int, parameters: dict[str, Any]) -> XGBoost:
    data = _matrix(examples.inputs, label=examples.fraud, weight=examples.weight)
    own = {"monotone_constraints": tuple(examples.inputs.layout.signs)}
    booster = require("xgboost", "xgboost").train(_XGBOOST | own | parameters, data, rounds)
    return XGBoost(names=examples.inputs.layout.names, text=booster.save_raw("json").decode())


def fit_catboost(examples: Examples, rounds: int, parameters: dict[str, Any]) -> CatBoost:
    layout = examples.inputs.layout
    order = np.argsort(np.array(layout.levels) > 0, kind="stable")
    inputs = examples.inputs.columns([layout.names[column] for column in order])
    # Its target statistics ignore weights and so would misread a sample; a flag per level doesn't.
    own: dict[str, Any] = {"iterations": rounds, "one_hot_max_size": 255}
    if any(signs := inputs.layout.signs):
        # With constraints it would otherwise shrink the earlier trees at every step.
        own |= {"monotone_constraints": signs, "model_shrink_rate": 0}
    booster = require("catboost", "catboost").CatBoost(_CATBOOST | own | parameters)
    booster.fit(_pool(inputs, label=examples.fraud, weight=examples.weight))
    # The metadata holds the time of day and a random id, which would change the bundle's checksum.
    metadata = booster.get_metadata()
    for key in set(metadata.keys()) - {"params"}:
        del metadata[key]
    with TemporaryDirectory() as folder:
        booster.save_model(str(path := Path(folder) / "model"))
        return CatBoost(
            names=inputs.layout.names, text=base64.b64encode(path.read_bytes()).decode()
        )


def _matrix(inputs: Inputs, **columns: Floats) -> Any:
    kinds = ["c" if levels else "q" for levels in inputs.layout.levels]
    return require("xgboost", "xgboost").DMatrix(
        inputs.x, feature_types=kinds, enable_categorical=True, nthread=1, **columns
    )


def _pool(inputs: Inputs, **columns: Floats) -> Any:
    catboost, levels = require("catboost", "catboost"), inputs.layout.levels
    numbers = levels.count(0)
    codes = np.nan_to_num(inputs.x[:, numbers:] + 1).astype(int)  # 0 where missing
    words = np.array([b"%d" % code for code in range(max(levels) + 2)], object)
    data = catboost.FeaturesData(
        num_feature_data=np.array(inputs.x[:, :numbers], order="F") if numbers else None,
        cat_feature_data=words[codes] if codes.size else None,
    )
    return catboost.Pool(data, thread_count=1, **columns)
