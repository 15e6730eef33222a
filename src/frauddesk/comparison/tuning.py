"""Tunes a library's parameters with Optuna, and keeps the features that the boosters agree on."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from frauddesk.arrays import Floats
from frauddesk.config.model import WHOLE_PARAMETERS
from frauddesk.extras import require
from frauddesk.metrics.figures import Figures
from frauddesk.models.calibration import fit_calibrator, log_losses
from frauddesk.parallel import in_parallel
from frauddesk.training.supervised import SupervisedFit, fixed_recipe
from frauddesk.training.training_set import Fold

# Narrower than what the settings allow, since serving pays for every leaf.
_RANGES = {
    "leaves": (2, 256),
    "rounds": (50, 600),
    "learning_rate": (0.02, 0.3),
    "l2": (1, 1000),
    "feature_share": (0.01, 1),
}
_RANDOM_TRIALS = 5

VOTERS = {"lightgbm": "trees", "xgboost": "xgboost", "catboost": "catboost"}
TOP_SHARE = 0.3
_EXPLAINED_ROWS = 300  # of each class


def tune(
    base: SupervisedFit, folds: list[Fold], model: str, standard: dict[str, float]
) -> tuple[dict[str, float], Figures]:
    """The parameters with the least calibrated log loss. The standard ones are the first trial."""
    optuna, trainer = require("optuna", "optuna"), base.trainer
    settings = trainer.past.settings
    checks = {fold.moment: trainer.validation(fold, base.offered) for fold in folds}
    fraud = np.concatenate([check.fraud for check in checks.values()])
    weight = np.concatenate([check.weight for check in checks.values()])

    def loss(decided: Any) -> float:
        parameters = {name: _suggest(decided, name) for name in standard}
        recipe = fixed_recipe(trainer, base.offered, model, parameters)

        def score(moment: int) -> Floats:
            return trainer.fit_one(recipe, moment).margin(checks[moment].inputs)

        margin = np.concatenate(in_parallel(score, checks))
        probability = fit_calibrator(margin, fraud, weight).probability(margin)
        return float(np.average(log_losses(probability, fraud), weights=weight))

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=_RANDOM_TRIALS)
        study = optuna.create_study(sampler=sampler)
        study.enqueue_trial(standard)
        study.optimize(loss, n_trials=settings.trials)
    finally:
        optuna.logging.set_verbosity(verbosity)
    return {name: _short(value) for name, value in study.best_params.items()}, {
        "trials": settings.trials,
        "folds": len(folds),
        "standard_log_loss": study.trials[0].value,
        "tuned_log_loss": study.best_value,
    }


def _suggest(decided: Any, name: str) -> float:
    suggest = decided.suggest_int if name in WHOLE_PARAMETERS else decided.suggest_float
    return _short(suggest(name, *_RANGES[name], log=True))


def _short(value: float) -> float:
    """Three figures, which a person can copy into a config."""
    return value if isinstance(value, int) else float(f"{value:.3g}")


def reduce_features(base: SupervisedFit, moment: int) -> Figures:
    """The boosters learn from what was known at `moment`, where judging begins."""
    trainer, names = base.trainer, base.offered
    recipes = [fixed_recipe(trainer, names, model, {}) for model in VOTERS.values()]
    examples = trainer.training(recipes[0], moment)
    classes = np.flatnonzero(examples.fraud), np.flatnonzero(examples.fraud == 0)
    rows = np.concatenate([rows[:: math.ceil(len(rows) / _EXPLAINED_ROWS)] for rows in classes])
    explained = examples.inputs.rows(rows)

    def importance(voter: int) -> dict[str, float]:
        model = trainer.fit_one(recipes[voter], moment)
        sizes: Floats = np.abs(model.contributions(explained)).mean(axis=0)
        return dict(zip(model.names, sizes.tolist(), strict=True))

    return vote(dict(zip(VOTERS, in_parallel(importance, range(len(VOTERS))), strict=True)))


def vote(importances: Mapping[str, Mapping[str, float]]) -> Figures:
    names = list(next(iter(importances.values())))
    places = math.ceil(TOP_SHARE * len(names))
    top = {
        voter: [name for name in sorted(sizes, key=lambda n: -sizes[n])[:places] if sizes[name]]
        for voter, sizes in importances.items()
    }
    votes = Counter(name for chosen in top.values() for name in chosen)
    return {
        "kept": [name for name in names if votes[name] >= 2],
        "dropped": [name for name in names if votes[name] < 2],
        "top": top,
    }
