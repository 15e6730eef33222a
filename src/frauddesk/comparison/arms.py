"""The arms of a comparison, each a change to the settings, and the folds that judge them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import numpy as np

from frauddesk.arrays import Floats
from frauddesk.config import Settings
from frauddesk.config.runs import OPTIONAL_ARMS
from frauddesk.data.masking import quoted
from frauddesk.data.outcomes import FRAUD, LEGITIMATE
from frauddesk.errors import InputError
from frauddesk.extras import require
from frauddesk.features.catalogue import GROUPS
from frauddesk.models.learner import is_classifier
from frauddesk.training.training_set import Fold, TrainingSet, folds_from

DEFAULT, LIGHTGBM, REDUCED = "default", "lightgbm", "reduced"
_BALANCES = {
    "unweighted": "none",
    "class_weights": "weights",
    "downsampled": "downsample",
    "smote": "smote",
}
_LIBRARIES = ("forest", "xgboost", "catboost")

_FEWEST_TO_LEARN_FROM = 10
_TUNING_STARTS = (0.55, 0.7, 0.85)  # shares of the rows before the first judged fold


@dataclass(frozen=True)
class Arm:
    """One alternative in a comparison."""

    name: str
    against: str | None  # the arm from which it differs in one thing
    changes: dict[str, Any] = field(default_factory=dict)
    classifier: Any = None
    optional: bool = False  # not asked for by name, so it is left out if it can't be run


def plan_arms(settings: Settings, classifiers: Mapping[str, Any]) -> list[Arm]:
    """Every arm after the one that it is set against. Wrong requests are refused at once."""
    asked = set(settings.arm)
    groups = {
        f"with_{group}" if group in settings.without else f"without_{group}": group
        for group in GROUPS
    }
    for name in sorted(asked - {*OPTIONAL_ARMS, *groups, *_BALANCES, "logistic"}):
        known = ", ".join([*OPTIONAL_ARMS, *groups])
        raise InputError(f"--arm {quoted(name)} is not an arm. Use {known}.")
    _require_extras(asked, settings)

    arms = [Arm(DEFAULT, None)]
    if settings.standard_arms or "logistic" in asked:
        arms.append(Arm("logistic", DEFAULT, {"model": "linear"}))
    for name, balance in _BALANCES.items():
        if balance != settings.balance and (settings.standard_arms or name in asked):
            arms.append(Arm(name, DEFAULT, {"balance": balance}, optional=name not in asked))
    if "amount_weights" in asked:
        name = "no_amount_weights" if settings.amount_weights else "amount_weights"
        arms.append(Arm(name, DEFAULT, {"amount_weights": not settings.amount_weights}))
    # The default model is a blend, so libraries meet a plain LightGBM.
    if settings.trials or asked & {LIGHTGBM, REDUCED, *_LIBRARIES}:
        arms.append(Arm(LIGHTGBM, DEFAULT, {"model": "trees"}))
    arms += [Arm(name, LIGHTGBM, {"model": name}) for name in _LIBRARIES if name in asked]
    if REDUCED in asked:
        arms.append(Arm(REDUCED, LIGHTGBM))
    for name, group in groups.items():
        if asked & {name, "groups"}:
            without = tuple(sorted(set(settings.without) ^ {group}))
            arms.append(Arm(name, DEFAULT, {"without": without}, optional=name not in asked))
    return arms + _foreign(classifiers, {arm.name for arm in arms})


def _require_extras(asked: set[str], settings: Settings) -> None:
    modules = {"smote": "imblearn", "xgboost": "xgboost", "catboost": "catboost"}
    needed = asked | ({"xgboost", "catboost"} if REDUCED in asked else set())
    for extra, module in modules.items():
        if extra in needed and not find_spec(module):
            require(module, extra)
    if settings.trials:
        require("optuna", "optuna")


def _foreign(classifiers: Mapping[str, Any], taken: set[str]) -> list[Arm]:
    if not isinstance(classifiers, Mapping):
        raise InputError('Name each classifier: classifiers={"bayes": GaussianNB()}.')
    for name, classifier in classifiers.items():
        if not isinstance(name, str) or name in taken:
            raise InputError(f"A classifier can't be called {quoted(name)}. Give it another name.")
        if not is_classifier(classifier):
            raise InputError(
                f"classifiers[{quoted(name)}] is not a scikit-learn classifier. Give an instance "
                "that has predict_proba or decision_function."
            )
    return [Arm(name, DEFAULT, classifier=one) for name, one in classifiers.items()]


def judged_folds(past: TrainingSet) -> list[Fold]:
    count, folds = past.settings.folds, past.folds
    if count and past.outcomes:
        end = past.outcomes.count_matured(past.cutoff)
        folds = _expanding(past, np.arange(1, count + 1) / (count + 1), end)
    elif past.settings.trials:
        folds = folds[-2:]  # the earlier rows go to tuning
    if len(folds) < 2:
        raise InputError(
            "A comparison needs two folds before the test period, each with matured frauds to "
            f"learn from, and this history gives {len(folds)}. Use a longer export, or a later "
            "--test-from."
        )
    return folds


def tuning_folds(past: TrainingSet, judged: list[Fold]) -> list[Fold]:
    """They end where judging begins, so that no arm is judged on rows that it was tuned on."""
    folds = _expanding(past, np.array(_TUNING_STARTS), judged[0].rows.start)
    if not any((past.labels[fold.rows] == FRAUD).any() for fold in folds):
        raise InputError(
            "There are too few matured frauds before the first fold to tune on. Leave out "
            "--trials, or use a longer export."
        )
    return folds


def _expanding(past: TrainingSet, shares: Floats, end: int) -> list[Fold]:
    return [fold for fold in folds_from(shares, past.time, end) if _can_learn(past, fold.moment)]


def _can_learn(past: TrainingSet, moment: int) -> bool:
    labels = past.matured(moment)
    return all((labels == kind).sum() >= _FEWEST_TO_LEARN_FROM for kind in (FRAUD, LEGITIMATE))
