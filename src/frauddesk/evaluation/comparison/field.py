"""Fits every arm. Nothing here reads an outcome of the test period."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

from frauddesk.bundle.fit import Fitted, fit_bundle
from frauddesk.bundle.supervised import FEW_FRAUDS, Supervised, fixed_recipe
from frauddesk.config import Settings
from frauddesk.data.audit import audit
from frauddesk.data.audit.arrivals import require_timely_rows
from frauddesk.data.dataset import Dataset
from frauddesk.errors import InputError
from frauddesk.evaluation.comparison import contenders
from frauddesk.evaluation.comparison.arms import DEFAULT, LIGHTGBM, REDUCED, Arm
from frauddesk.evaluation.comparison.contenders import Contender
from frauddesk.evaluation.comparison.folds import judged_folds, tuning_folds
from frauddesk.evaluation.comparison.reduction import reduce_features
from frauddesk.evaluation.comparison.search import tune
from frauddesk.evaluation.evidence import Figures
from frauddesk.models.balance import plausibility
from frauddesk.models.learner import standard_parameters

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entrant:
    arm: Arm  # with the parameters and features that were found for it
    contender: Contender
    details: Figures = field(default_factory=dict)


class Field:
    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        if dataset.outcomes is None or settings.model == "anomaly":
            raise InputError(
                "A comparison needs outcomes, and a model of them. Give --label or --labels, and "
                "leave out --model anomaly."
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
        self.entrants: dict[str, Entrant] = {}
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

    def _entrant(self, arm: Arm) -> Entrant:
        if arm.classifier is not None:
            own = contenders.foreign(arm.classifier, self.base, self._fit, self.folds, self.test)
            return Entrant(arm, own)
        changes, details = self._settle(arm)
        arm = replace(arm, changes=changes)
        settings, fitted = self.settings.model_copy(update=changes), self.base
        if arm.name != DEFAULT:
            if all(getattr(self.settings, name) == value for name, value in changes.items()):
                return Entrant(arm, self.entrants[DEFAULT].contender, details)
            like = None if "without" in changes else self.base
            fitted = fit_bundle(self._dataset, self._audit, settings, with_rivals=False, like=like)
        contender = contenders.built_in(fitted, _supervised(fitted), self.folds, self.test)
        return Entrant(arm, contender, details)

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
            recipe = fixed_recipe(fit.bench, fit.offered, "linear", {})
            examples = fit.bench.training(recipe, self.base.past.cutoff)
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
        return dropped <= {feature.group for feature in self.base.ruled.features.values()}


def _supervised(fitted: Fitted) -> Supervised:
    if fitted.supervised is None or fitted.supervised.few_labels:
        raise InputError(
            f"A comparison needs at least {FEW_FRAUDS} matured frauds before the test period, "
            f"spread over time, and there are {fitted.past.frauds}. Run frauddesk backtest, which "
            "has a model for few labels."
        )
    return fitted.supervised
