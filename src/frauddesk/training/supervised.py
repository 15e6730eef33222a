"""Fits a model of the labels, and scores the latest folds out of time with the same procedure."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from frauddesk.arrays import Floats, Ints
from frauddesk.bundle.bundle import Candidate
from frauddesk.config.model import Balance
from frauddesk.data.outcomes import FRAUD, LEGITIMATE
from frauddesk.errors import InputError
from frauddesk.models.learner import Learner, standard_parameters
from frauddesk.models.scorer import Ensemble
from frauddesk.parallel import in_parallel
from frauddesk.training.blend import blend
from frauddesk.training.detectors import RollingDetectors
from frauddesk.training.recipes import FeatureSets, default_recipes
from frauddesk.training.trainer import Mixture, Recipe, Sampler, Trainer, describe
from frauddesk.training.training_set import Fold, TrainingSet

log = logging.getLogger(__name__)

FEW_FRAUDS = 30
_FEWEST_IN_FOLDS = 5  # frauds
_ENOUGH_TO_CALIBRATE = 500  # frauds


@dataclass(frozen=True)
class ScoredPast:
    """A model, and the earlier scores that its calibrator and policy learn from."""

    model: Ensemble
    scored_rows: Ints
    scores: Floats  # of those rows, out of time


@dataclass(frozen=True)
class ModelPlan:
    """The recipes of a model, and of the logistic regression that the report sets beside it."""

    mixture: Mixture
    baseline: Recipe
    candidates: tuple[Candidate, ...] = ()  # how a blend's members did out of time


@dataclass(frozen=True)
class SupervisedFit(ScoredPast):
    """A model of the labels, and what it was made from."""

    mixture: Mixture
    plan: ModelPlan  # before its classes were rebalanced
    few_labels: bool
    rivals: dict[str, Ensemble]
    trainer: Trainer
    sampler: Sampler
    offered: tuple[str, ...]  # the features for a model that the settings fix


def fit_supervised(
    past: TrainingSet,
    detectors: RollingDetectors,
    features: FeatureSets,
    with_rivals: bool,
    like: SupervisedFit | None = None,
) -> SupervisedFit:
    """`like` is a fit of the same rows and features, whose work is used again where it can be."""
    _check_classes(past)
    log.info("Fitting the model")
    pilot_end = past.folds[0].rows.start if past.folds else len(past)
    sampler = like.sampler if like else Sampler(past, pilot_end)
    trainer, folds = Trainer(past, detectors, sampler), _latest_folds(past)
    in_folds = sum(_frauds(past, fold) for fold in folds)
    few_labels = past.frauds < FEW_FRAUDS or in_folds < _FEWEST_IN_FOLDS
    if few_labels:
        plan = _for_few_labels(trainer, features.offered)
    elif past.settings.model_is_fixed:
        plan = _fixed(trainer, features.offered)
    elif like and _before_balancing(like.trainer.past) == _before_balancing(past):
        plan = like.plan
    else:
        # Ranking the features takes one core, and every fit goes on to need the detectors.
        jobs: list[Callable[[], Any]] = [
            partial(default_recipes, trainer, features),
            lambda: detectors.latest,
        ]
        members, baseline = in_parallel(call, jobs)[0]
        mixture, candidates = blend(trainer, members, folds)
        plan = ModelPlan(mixture, baseline, candidates)

    mixture = _rebalanced(plan.mixture, past.settings.balance)
    log.info("Fitting and calibrating: %s", describe(mixture))
    rivals = _rivals(mixture, plan.baseline) if with_rivals else {}
    trainer.fit_all(
        [(recipe, past.cutoff) for own in (*rivals.values(), mixture) for _, recipe in own]
        + [(recipe, fold.moment) for fold in folds for _, recipe in mixture]
    )
    model, *earlier = trainer.fit(mixture, [past.cutoff, *(fold.moment for fold in folds)])
    scores = [trainer.score(fit, fold.rows) for fit, fold in zip(earlier, folds, strict=True)]
    rows = [np.arange(fold.rows.start, fold.rows.stop) for fold in folds]
    return SupervisedFit(
        model=model,
        scored_rows=np.concatenate([np.arange(0), *rows]),
        scores=np.concatenate([np.empty(0), *scores]),
        mixture=mixture,
        plan=plan,
        few_labels=few_labels,
        rivals={name: trainer.fit(own, [past.cutoff])[0] for name, own in rivals.items()},
        trainer=trainer,
        sampler=sampler,
        offered=features.offered,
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


def _fixed(trainer: Trainer, names: tuple[str, ...]) -> ModelPlan:
    settings = trainer.past.settings
    recipe = fixed_recipe(trainer, names, settings.model, settings.parameters)
    baseline = fixed_recipe(trainer, names, "linear", {}) if recipe.learner else recipe
    return ModelPlan(((1, recipe),), baseline)


def _before_balancing(past: TrainingSet) -> dict[str, object]:
    return past.settings.model_dump(exclude={"balance"})


def _rebalanced(mixture: Mixture, balance: Balance) -> Mixture:
    """Rebalancing comes after the blend is learnt, so that it is the only thing that changes."""
    return tuple((share, replace(recipe, balance=balance)) for share, recipe in mixture)


def _rivals(mixture: Mixture, baseline: Recipe) -> dict[str, Mixture]:
    """The model's trees alone, and the baseline, by their names in the report."""
    total = sum(share for share, recipe in mixture if recipe.trees)
    trees = tuple((share / total, recipe) for share, recipe in mixture if recipe.trees)
    rivals = {"LightGBM": mixture if len(trees) == len(mixture) else trees} if trees else {}
    return rivals | {"Logistic regression": ((1, baseline),)}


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


def _for_few_labels(trainer: Trainer, names: tuple[str, ...]) -> ModelPlan:
    """A handful of frauds can't grow trees or weigh a blend, so take the model that needs least."""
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
    young, read = trainer.can_weigh_young_rows, (*names, trainer.detectors.name)
    recipe = Recipe(read, balanced=True, with_anomalies=True, young=young)
    return ModelPlan(((1, recipe),), Recipe(names))


def _latest_folds(past: TrainingSet) -> list[Fold]:
    """As few folds as give enough frauds, since the latest are most like what comes next."""
    folds: list[Fold] = []
    for fold in reversed(past.folds):
        if sum(_frauds(past, later) for later in folds) < _ENOUGH_TO_CALIBRATE:
            folds.insert(0, fold)
    return folds
