"""Fits a model of the labels, and scores the latest folds out of time with the same procedure."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from frauddesk.arrays import Floats, Ints
from frauddesk.config.model import Balance
from frauddesk.data.outcomes import FRAUD, LEGITIMATE
from frauddesk.errors import InputError
from frauddesk.models.balance import BALANCE_WORDS
from frauddesk.models.learner import Learner, standard_parameters
from frauddesk.models.scorer import Ensemble, Model
from frauddesk.training.detectors import RollingDetectors
from frauddesk.training.selection import Leaner, SelectedModel, choose
from frauddesk.training.trainer import Member, Mixture, Recipe, Sampler, Trainer
from frauddesk.training.training_set import Fold, TrainingSet

log = logging.getLogger(__name__)

FEW_FRAUDS = 30
_FEWEST_TO_SELECT_ON = 5
_ROWS_PER_FRAUD_TO_SELECT = 4
ROWS_PER_FRAUD_TO_FIT = 12
_ENOUGH_TO_CALIBRATE = 500  # frauds


@dataclass(frozen=True)
class ScoredPast:
    """A model, and the earlier scores that its calibrator and policy learn from."""

    model: Ensemble
    scored_rows: Ints
    scores: Floats  # of those rows, out of time


@dataclass(frozen=True)
class SupervisedFit(ScoredPast):
    """A model of the labels, and how it was chosen."""

    choice: SelectedModel
    few_labels: bool
    rivals: dict[str, Ensemble]
    selected_on: list[Fold]
    trainer: Trainer
    sampler: Sampler
    selection: SelectedModel  # before its classes were rebalanced
    offered: tuple[str, ...]  # the features for a model that the settings fix


def fit_supervised(
    past: TrainingSet,
    detectors: RollingDetectors,
    raw_ids: Collection[str],
    requested: Collection[str],
    with_rivals: bool,
    leaner: Leaner,
    like: SupervisedFit | None = None,
) -> SupervisedFit:
    """`like` is a fit of the same rows and features, whose work is used again where it can be."""
    _check_classes(past)
    pilot_end = past.folds[0].rows.start if past.folds else len(past)
    sampler = like.sampler if like else Sampler(past, pilot_end)
    trainer = Trainer(past, detectors, sampler, ROWS_PER_FRAUD_TO_FIT)
    settings = past.settings
    offered = tuple(name for name in past.inputs.layout.names if name not in raw_ids)
    selecting = past.folds[:-1]
    to_select_on = sum(_frauds(past, fold) for fold in selecting)
    few_labels = past.frauds < FEW_FRAUDS or to_select_on < _FEWEST_TO_SELECT_ON
    if few_labels:
        selecting, choice = [], _without_selection(trainer, raw_ids)
    elif settings.model_is_fixed:
        selecting, choice = [], _fixed(trainer, offered)
    elif like and _before_balancing(like.trainer.past) == _before_balancing(past):
        choice = like.selection
    else:
        quick = Trainer(past, detectors, sampler, _ROWS_PER_FRAUD_TO_SELECT)
        choice = choose(quick, selecting, raw_ids, requested, leaner)

    selection, choice = choice, _rebalanced(choice, settings.balance)
    log.info("Fitting and calibrating: %s", choice.name)
    calibrating = _latest_folds(past)
    model, *earlier = trainer.fit(choice.mixture, [past.cutoff, *(f.moment for f in calibrating)])
    scores = [trainer.score(fit, fold.rows) for fit, fold in zip(earlier, calibrating, strict=True)]
    rows = [np.arange(fold.rows.start, fold.rows.stop) for fold in calibrating]
    wanted = choice.rivals if with_rivals else {}
    fitted = dict(zip(trainer.members(choice.mixture), model.members, strict=True))
    return SupervisedFit(
        choice=choice,
        few_labels=few_labels,
        model=model,
        rivals={name: _rival(trainer, fitted, mixture) for name, mixture in wanted.items()},
        selected_on=selecting,
        scored_rows=np.concatenate([np.arange(0), *rows]),
        scores=np.concatenate([np.empty(0), *scores]),
        trainer=trainer,
        sampler=sampler,
        selection=selection,
        offered=offered,
    )


def fixed_recipe(
    trainer: Trainer, names: tuple[str, ...], model: str, parameters: dict[str, float]
) -> Recipe:
    """One model, with standard values for the parameters that are not given."""
    parameters = standard_parameters(model, trainer.past.frauds, len(names)) | parameters
    recipe = Recipe(names, young=trainer.can_weigh_young_rows)
    if model == "linear":
        return replace(recipe, ridge=parameters["l2"])
    return replace(recipe, learner=Learner.of(model, parameters))


def _fixed(trainer: Trainer, names: tuple[str, ...]) -> SelectedModel:
    settings = trainer.past.settings
    recipe = fixed_recipe(trainer, names, settings.model, settings.parameters)
    baseline = fixed_recipe(trainer, names, "linear", {}) if recipe.learner else recipe
    return SelectedModel(
        recipe.describe(), ((1, recipe),), {"Logistic regression": ((1, baseline),)}, ()
    )


def _before_balancing(past: TrainingSet) -> dict[str, object]:
    return past.settings.model_dump(exclude={"balance"})


def _rebalanced(choice: SelectedModel, balance: Balance) -> SelectedModel:
    """Rebalancing comes after selection, so that it is the only thing that changes."""
    if balance == "none":
        return choice
    mixture = tuple((share, replace(recipe, balance=balance)) for share, recipe in choice.mixture)
    return replace(choice, name=f"{choice.name}, {BALANCE_WORDS[balance]}", mixture=mixture)


def _frauds(past: TrainingSet, fold: Fold) -> int:
    return int((past.labels[fold.rows] == FRAUD).sum())


def _check_classes(past: TrainingSet) -> None:
    if not past.frauds:
        raise InputError(
            "The labels have one class only: no fraud is known among the matured rows to learn "
            "from. Check --label and --labels, start the test period later, or rank rows by how "
            "unusual they are with --model anomaly."
        )
    if not (past.labels == LEGITIMATE).any():
        raise InputError(
            "The labels have one class only: every matured row to learn from is fraud or unknown. "
            "The file must hold the legitimate transactions too; check --label and --labels."
        )


def _without_selection(trainer: Trainer, raw_ids: Collection[str]) -> SelectedModel:
    """A handful of frauds can't choose between models, so take the one that needs fewest."""
    settings = trainer.past.settings
    asked = {
        "--model": settings.model not in ("auto", "linear") and settings.model,
        "--parameters": ", ".join(settings.parameters),
        "--balance": settings.balance != "none" and settings.balance,
    }
    for flag, value in asked.items():
        if value:
            raise InputError(
                f"{flag} {value} needs at least {FEW_FRAUDS} matured frauds, spread over time, "
                f"and there are {trainer.past.frauds}. Leave {flag} out."
            )
    names = tuple(name for name in trainer.past.inputs.layout.names if name not in raw_ids)
    recipe = trainer.few_labels_recipe(names)
    mixture = ((1, recipe),)
    return SelectedModel(
        recipe.describe(), mixture, {"Logistic regression": ((1, Recipe(names)),)}, ()
    )


def _latest_folds(past: TrainingSet) -> list[Fold]:
    """As few folds as give enough frauds, since the latest are most like what comes next."""
    folds: list[Fold] = []
    for fold in reversed(past.folds):
        if sum(_frauds(past, later) for later in folds) < _ENOUGH_TO_CALIBRATE:
            folds.insert(0, fold)
    return folds


def _rival(
    trainer: Trainer, fitted: dict[Member, tuple[float, Model]], mixture: Mixture
) -> Ensemble:
    """The best model of one kind: part of the final model already, or else fitted now."""
    recipes = [recipe for _, recipe in mixture]
    own = [member for (_, recipe, _), member in fitted.items() if recipe in recipes]
    if not own:
        return trainer.fit(mixture, [trainer.past.cutoff])[0]
    total = sum(weight for weight, _ in own) if len(own) < len(fitted) else 1
    return trainer.ensemble([(weight / total, model) for weight, model in own])
