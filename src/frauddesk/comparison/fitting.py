"""Fits every arm as `train` would. Nothing here reads an outcome of the test period."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from frauddesk.arrays import Floats, Ints, Labels, concatenated
from frauddesk.audit import audit
from frauddesk.audit.dates import require_timely_rows
from frauddesk.bundle.bundle import Bundle
from frauddesk.comparison.arms import DEFAULT, LIGHTGBM, REDUCED, Arm, judged_folds, tuning_folds
from frauddesk.comparison.tuning import reduce_features, tune
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.outcomes import UNKNOWN
from frauddesk.engine.decide import decide, replay
from frauddesk.errors import InputError
from frauddesk.metrics.figures import Figures
from frauddesk.models.balance import plausibility
from frauddesk.models.calibration import Calibrator, Scores
from frauddesk.models.inputs import Examples
from frauddesk.models.learner import UserClassifier, standard_parameters
from frauddesk.parallel import in_parallel
from frauddesk.policy.capacity import allocate
from frauddesk.policy.policy import Policy
from frauddesk.policy.rows import PolicyRows
from frauddesk.training import thresholds
from frauddesk.training.fit import FitResult, fit_bundle
from frauddesk.training.supervised import FEW_FRAUDS, SupervisedFit, fixed_recipe
from frauddesk.training.thresholds import cost_policy
from frauddesk.training.training_set import Fold

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ArmDecisions:
    """What an arm made of each row of a period."""

    probability: Floats
    decision: Labels


@dataclass(frozen=True)
class FittedArm:
    """An arm's model, and its decisions on the folds."""

    description: str
    features: int
    bundle: Bundle | None  # None for a classifier of the user's
    on_folds: ArmDecisions
    play_test: Callable[[], ArmDecisions]  # to be called only once the choice is made


def built_in(fitted: FitResult, fit: SupervisedFit, folds: list[Fold], test: slice) -> FittedArm:
    trainer, bundle = fit.trainer, fitted.bundle
    scores = {
        fold.moment: fit.scores[np.isin(fit.scored_rows, _rows(fold))]
        for fold in folds
        if fold in fitted.past.folds and fold.rows.start in fit.scored_rows
    }
    missing = [fold for fold in folds if fold.moment not in scores]
    models = trainer.fit(fit.mixture, [fold.moment for fold in missing])
    for fold, model in zip(missing, models, strict=True):
        scores[fold.moment] = trainer.score(model, fold.rows)
    # A copy, so that an arm with features of its own doesn't keep all their rows alive.
    inputs = fitted.inputs.rows(test).columns(bundle.all_layout.names)
    transactions = fitted.prepared.dataset.transactions

    def play_test() -> ArmDecisions:
        assessed = decide(bundle, inputs, PolicyRows.of(transactions, test))
        return ArmDecisions(np.asarray(assessed.probability), assessed.decision)

    on_folds = _play_folds(fit, folds, [scores[fold.moment] for fold in folds])
    return FittedArm(bundle.record.model, len(fit.model.names), bundle, on_folds, play_test)


def foreign(
    classifier: Any, base: FitResult, fit: SupervisedFit, folds: list[Fold], test: slice
) -> FittedArm:
    """Not every classifier takes weights, so it learns from all the matured rows and no sample."""
    past = base.past

    def learn(moment: int) -> UserClassifier:
        labels = past.matured(moment)
        rows = np.flatnonzero(labels != UNKNOWN)
        inputs = past.inputs.rows(rows).columns(fit.offered)
        examples = Examples(inputs, labels[rows].astype(float), np.ones(len(rows)))
        return UserClassifier.fit(classifier, examples, past.settings.seed)

    final, *models = in_parallel(learn, [past.cutoff, *(fold.moment for fold in folds)])
    scores = [m.margin(past.inputs.rows(f.rows)) for m, f in zip(models, folds, strict=True)]
    calibrator, policy = _tuned(fit, folds, scores, past.settings.anomaly_share)

    def play_test() -> ArmDecisions:
        inputs, transactions = base.inputs.rows(test), base.prepared.dataset.transactions
        unusualness = base.anomalies.score(inputs) if base.anomalies and policy.reserved else None
        scored = Scores.of(final.margin(inputs), calibrator, unusualness)
        rows, ruling = PolicyRows.of(transactions, test), base.prepared.ruling()[test]
        return ArmDecisions(np.asarray(scored.probability), replay(policy, scored, rows, ruling))

    # Its parameters could hold anything, such as a path or a secret.
    description = f"Your {type(classifier).__name__}, {len(fit.offered)} features"
    return FittedArm(
        description, len(fit.offered), None, _play_folds(fit, folds, scores), play_test
    )


def _play_folds(fit: SupervisedFit, folds: list[Fold], scores: list[Floats]) -> ArmDecisions:
    """A fold's calibrator and review bar come from the other folds, never from its own labels."""
    past = fit.trainer.past
    probabilities, proposals = [], []
    for own, fold in enumerate(folds):
        others = folds[:own] + folds[own + 1 :], scores[:own] + scores[own + 1 :]
        calibrator, policy = _tuned(fit, *others, share=0)
        scored = Scores.of(scores[own], calibrator)
        probabilities.append(np.asarray(scored.probability))
        proposals.append(
            policy.propose(scored, past.policy_rows(fold.rows), past.ruling[fold.rows])
        )
    # A day that two folds share has one day's capacity.
    return ArmDecisions(
        np.concatenate(probabilities), allocate(policy, concatenated(proposals)).decision
    )


def _tuned(
    fit: SupervisedFit, folds: list[Fold], scores: list[Floats], share: float
) -> tuple[Calibrator, Policy]:
    rows = np.concatenate([_rows(fold) for fold in folds])
    fit = replace(fit, scored_rows=rows, scores=np.concatenate(scores))
    past, detectors = fit.trainer.past, fit.trainer.detectors
    calibrator = thresholds.calibrate(past, fit)
    return calibrator, cost_policy(past, fit, calibrator, detectors, share)


def _rows(fold: Fold) -> Ints:
    return np.arange(fold.rows.start, fold.rows.stop)


@dataclass(frozen=True)
class ArmResult:
    """An arm, its fit, and the details that the report gives of it."""

    arm: Arm  # with the parameters and features that were found for it
    contender: FittedArm
    details: Figures = field(default_factory=dict)


class ArmFitter:
    """Fits each arm of a comparison on the same data."""

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        if dataset.outcomes is None or settings.model == "anomaly":
            raise InputError(
                "A comparison needs outcomes, and a model of them. Give --label or --labels, and "
                "leave out --model anomaly."
            )
        if settings.own_score:
            raise InputError(
                "A comparison fits its own models. Leave out --own-score, or set your scores "
                "against ours with frauddesk backtest --today-score COLUMN."
            )
        self.settings, self._dataset = settings, dataset
        log.info("Auditing the columns")
        require_timely_rows(dataset, settings)
        self._audit = audit(dataset, settings)
        self.base = fit_bundle(dataset, self._audit, settings, with_rivals=False)
        self._fit = _supervised(self.base)
        self.folds = judged_folds(self.base.past)
        self._tuning = tuning_folds(self.base.past, self.folds) if settings.trials else []
        self.test = dataset.test
        self.entrants: dict[str, ArmResult] = {}
        self.skipped: dict[str, str] = {}

    def enter(self, arm: Arm) -> None:
        log.info("Arm %s", arm.name)
        if arm.optional and not self._has_group(arm):
            return
        try:
            self.entrants[arm.name] = self._entrant(arm)
        except InputError as error:
            if not arm.optional:
                raise
            self.skipped[arm.name] = str(error)

    def _entrant(self, arm: Arm) -> ArmResult:
        if arm.classifier is not None:
            own = foreign(arm.classifier, self.base, self._fit, self.folds, self.test)
            return ArmResult(arm, own)
        changes, details = self._settle(arm)
        arm = replace(arm, changes=changes)
        settings, fitted = self.settings.model_copy(update=changes), self.base
        if arm.name != DEFAULT:
            if all(getattr(self.settings, name) == value for name, value in changes.items()):
                return ArmResult(arm, self.entrants[DEFAULT].contender, details)
            like = None if "without" in changes else self.base
            fitted = fit_bundle(self._dataset, self._audit, settings, with_rivals=False, like=like)
        contender = built_in(fitted, _supervised(fitted), self.folds, self.test)
        return ArmResult(arm, contender, details)

    def _settle(self, arm: Arm) -> tuple[dict[str, Any], Figures]:
        """The arm's changes in full, and what was found on the way."""
        fit, changes = self._fit, arm.changes
        if arm.name == REDUCED:
            found = reduce_features(fit, self.folds[0].moment)
            if not found["kept"]:
                raise InputError("The boosters agree on no feature. Leave out --arm reduced.")
            only = {"only": tuple(found["kept"])}
            return self.entrants[LIGHTGBM].arm.changes | only, {"reduction": found}
        if changes.get("balance") == "smote":
            recipe = fixed_recipe(fit.trainer, fit.offered, "linear", {})
            examples = fit.trainer.training(recipe, self.base.past.cutoff)
            return changes, {"plausibility": plausibility(examples, self.settings.seed)}
        if not (model := changes.get("model")):
            return changes, {}
        parameters = standard_parameters(model, self.base.past.frauds, len(fit.offered))
        if not self._tuning:
            return changes | {"parameters": parameters}, {}
        parameters, tuning = tune(fit, self._tuning, model, parameters)
        return changes | {"parameters": parameters}, {"tuning": tuning}

    def _has_group(self, arm: Arm) -> bool:
        """False where the arm would leave out a group of which this data has no feature."""
        dropped = set(arm.changes.get("without", ())) - set(self.settings.without)
        return dropped <= {feature.group for feature in self.base.prepared.features.values()}


def _supervised(fitted: FitResult) -> SupervisedFit:
    if fitted.supervised is None or fitted.supervised.few_labels:
        raise InputError(
            f"A comparison needs at least {FEW_FRAUDS} matured frauds before the test period, "
            f"spread over time, and there are {fitted.past.frauds}. Run frauddesk backtest, which "
            "has a model for few labels."
        )
    return fitted.supervised
