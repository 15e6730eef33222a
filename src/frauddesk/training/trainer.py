"""Fits recipes on what was known at a given moment, from a sample of the legitimate rows.

Each kept row is weighted by the inverse of its chance, so every fit and loss stays unbiased
whatever the pilot model believes. The rows left out are the easy ones, which teach nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from frauddesk.arrays import Floats, Ints
from frauddesk.config.model import Balance
from frauddesk.data.outcomes import FRAUD, UNKNOWN
from frauddesk.data.timeline import DelayCurve, paid_fraud_curve
from frauddesk.features.words import counted
from frauddesk.models import balance
from frauddesk.models.balance import BALANCE_WORDS
from frauddesk.models.calibration import shift_to_real_rate
from frauddesk.models.inputs import Examples, Inputs
from frauddesk.models.learner import Learner
from frauddesk.models.linear import fit_linear, with_anomaly_term
from frauddesk.models.scorer import Ensemble, Learnt, Model, Shifted
from frauddesk.models.trees import TreeShape, fit_trees
from frauddesk.parallel import in_parallel
from frauddesk.training.detectors import RollingDetectors
from frauddesk.training.training_set import Fold, TrainingSet

_LEAST_KEPT, _KEPT_PER_FRAUD = 8_000, 8  # legitimate rows
_PILOT_ROWS = 8_000
_PILOT = TreeShape(leaves=8, rounds=40)
_HALF_LIVES = 3  # of a fading row's weight, over all the history


@dataclass(frozen=True)
class Recipe:
    """The features, learner and parameters of one model."""

    names: tuple[str, ...]  # of the features
    trees: TreeShape | None = None  # None for logistic regression
    ridge: float = 30
    balanced: bool = False  # a logistic regression in which each class weighs the same
    with_anomalies: bool = False  # the last feature is an anomaly score, with a fixed weight
    fading: bool = False  # a row weighs less as it ages
    young: bool = False  # also learn from rows that have not matured
    learner: Learner | None = None  # fixed by the settings, in place of `trees`
    balance: Balance = "none"

    @property
    def effort(self) -> int:
        """Roughly, to fit it."""
        return self.trees.leaves * self.trees.rounds if self.trees else 0

    def describe(self) -> str:
        model = f"Logistic regression, L2 {self.ridge:g}"
        if self.balanced:
            model = "Balanced logistic regression" + " plus anomaly detectors" * self.with_anomalies
        if trees := self.trees:
            kind = "randomised trees" if trees.randomised else "trees"
            model = f"LightGBM, {trees.rounds} {kind} of {trees.leaves} leaves"
        if self.learner:
            model = self.learner.describe()
        return f"{model}, {counted(len(self.names), 'feature')}"


Mixture = tuple[tuple[float, Recipe], ...]  # with each one's share of the log-odds


def describe(mixture: Mixture) -> str:
    (_, first), *others = mixture
    name = first.describe()
    if others:
        name = "Blend of " + "; ".join(f"{r.describe()} ({share:.0%})" for share, r in mixture)
    return ", ".join([name, *filter(None, [BALANCE_WORDS.get(first.balance)])])


class Sampler:
    """Thins the legitimate rows, keeping those that look like fraud."""

    def __init__(self, past: TrainingSet, pilot_end: int) -> None:
        """The pilot learns from the rows before `pilot_end`."""
        labels = past.known(past.cutoff)
        self._past = past
        self._fraud = labels == FRAUD
        # A row that will never have an outcome must not take the place of one that has.
        self._usable = np.ones(len(past), bool)
        if past.outcomes:
            self._usable = (labels != UNKNOWN) | ~past.outcomes.log.unknowable[past.order]
        self._pilot_end = pilot_end

    @cached_property
    def drawn(self) -> tuple[Ints, Floats]:
        """Every fraud and some of the other rows, with their weights."""
        wanted = max(_LEAST_KEPT, _KEPT_PER_FRAUD * int(self._fraud.sum()))
        if self._usable.sum() <= 1.25 * wanted:
            return np.flatnonzero(self._usable), self._past.weight[self._usable]
        return self._keep(self._interest * wanted / self._interest[~self._fraud].sum(), stream=1)

    @cached_property
    def _interest(self) -> Floats:
        past, usable = self._past, self._usable[: self._pilot_end]
        rows, weight = self._keep(usable * (_PILOT_ROWS / usable.sum()), stream=0)
        examples = Examples(past.inputs.rows(rows), self._fraud[rows].astype(float), weight)
        pilot = fit_trees(examples, _PILOT, past.settings.seed)
        # Chances in proportion to the square root of the risk minimise the gradient's variance.
        risk = expit(past.inputs.in_chunks(pilot.margin))
        interest: Floats = np.sqrt(risk) * past.weight * self._usable
        return interest

    def _keep(self, chance: Floats, stream: int) -> tuple[Ints, Floats]:
        chance = np.where(self._fraud[: len(chance)], 1, np.minimum(chance, 1))
        luck = np.random.default_rng([self._past.settings.seed, stream]).random(len(chance))
        rows = np.flatnonzero(luck < chance)
        return rows, self._past.weight[rows] / chance[rows]


class Trainer:
    """Fits recipes on what was known at a given moment."""

    def __init__(self, past: TrainingSet, detectors: RollingDetectors, sampler: Sampler) -> None:
        self.past = past
        self.detectors = detectors
        self._rows, self._weight = sampler.drawn
        self._models: dict[tuple[Recipe, int], Model] = {}
        self._if_missing = dict(past.inputs.layout.if_missing)

    def training(self, recipe: Recipe, moment: int) -> Examples:
        used, fraud, weight = self._weighed(recipe, moment, self._rows, self._weight)
        return Examples(self._inputs(recipe.names, used), fraud, weight)

    def _weighed(
        self, recipe: Recipe, moment: int, rows: Ints, stands_for: Floats
    ) -> tuple[Ints, Floats, Floats]:
        """Which of the rows there are to learn from, with their labels and weights."""
        past = self.past
        labels = past.matured(moment)[rows]
        weight = np.where(labels == UNKNOWN, 0, stands_for)
        age = moment - past.time[rows]
        if recipe.young and past.outcomes and (curve := self._delay_curve(moment)):
            delay = np.array(past.outcomes.delay)
            known, paid = past.known(moment)[rows], ~past.outcomes.log.unknowable[past.order[rows]]
            young = (age > 0) & (age <= delay) & (paid | (known != UNKNOWN))
            labels = np.where(young, known, labels)
            # Only this share of a young period's frauds is in, so only this share of its silence
            # counts, and of the frauds that analysts stopped. The odds of fraud then stay right.
            reported = curve.share_within(age) / (curve.share_within(delay) + 1e-9)
            share = np.where((labels == FRAUD) & paid, 1, reported)
            weight = np.where(young, stands_for * share, weight)
        used = np.flatnonzero(weight)
        weight, fraud = (
            weight[used] * past.restraint[rows[used]],
            (labels[used] == FRAUD).astype(float),
        )
        if recipe.fading:
            older = (age[used] - age[used[-1]]) / max(np.ptp(age[used]), 1)
            fading = 0.5 ** (_HALF_LIVES * older)
            weight = weight * fading / fading[fraud > 0].mean()
        if past.settings.amount_weights:
            weight = weight * past.stakes[rows[used]]
        return used, fraud, weight

    def validation(self, fold: Fold, names: Sequence[str]) -> Examples:
        """The fold's rows, with their labels as known at the cutoff."""
        labels = self.past.labels[self._rows]
        inside = (fold.rows.start <= self._rows) & (self._rows < fold.rows.stop)
        used = np.flatnonzero(inside & (labels != UNKNOWN))
        return Examples(self._inputs(names, used), labels[used].astype(float), self._weight[used])

    def fit(self, mixture: Mixture, moments: Sequence[int]) -> list[Ensemble]:
        """A model for each moment. It goes on reading missing values as it learnt them."""
        self.fit_all([(recipe, moment) for moment in moments for _, recipe in mixture])
        names = {name for _, recipe in mixture for name in recipe.names}
        if_missing = {name: value for name, value in self._if_missing.items() if name in names}
        return [
            Ensemble(
                members=tuple((share, self._models[recipe, moment]) for share, recipe in mixture),
                if_missing=if_missing,
            )
            for moment in moments
        ]

    def fit_all(self, tasks: Sequence[tuple[Recipe, int]]) -> None:
        """Fit each recipe at its moment, side by side, and keep the models for `fit`."""
        missing = [task for task in dict.fromkeys(tasks) if task not in self._models]
        missing.sort(key=lambda task: -task[0].effort)  # so that the cores finish together
        if any(recipe.with_anomalies for recipe, _ in missing):
            self.unusualness  # noqa: B018  (worked out once, before the threads need it)
        models = in_parallel(lambda task: self.fit_one(*task), missing)
        self._models.update(zip(missing, models, strict=True))

    def fit_one(self, recipe: Recipe, moment: int) -> Model:
        examples, seed = self.training(recipe, moment), self.past.settings.seed
        if recipe.with_anomalies:
            linear = fit_linear(examples.columns(recipe.names[:-1]), recipe.ridge, recipe.balanced)
            return with_anomaly_term(linear, examples, recipe.names[-1])
        if recipe.balanced or recipe.balance == "none":
            return _learn(recipe, examples, seed)
        if recipe.balance == "downsample":
            balanced = self._downsampled(recipe, moment, seed)
        elif recipe.balance == "smote":
            balanced = balance.with_synthetic_frauds(examples, seed)
        else:
            balanced = balance.with_class_weights(examples)
        model = _learn(recipe, balanced, seed)
        shift = shift_to_real_rate(model.margin(examples.inputs), examples)
        return Shifted(model=model, shift=shift)

    def _downsampled(self, recipe: Recipe, moment: int, seed: int) -> Examples:
        """Drawn from all the rows, since the bench's own sample favours the difficult ones."""
        every = np.arange(len(self.past))
        rows, fraud, weight = self._weighed(recipe, moment, every, self.past.weight)
        kept = balance.downsample(fraud, seed)
        inputs = self.past.inputs.rows(rows[kept]).columns(recipe.names)
        return Examples(inputs.filled(self._if_missing), fraud[kept], weight[kept])

    def score(self, model: Ensemble, rows: slice) -> Floats:
        """Scores for every row of a fold, where `validation` has only the sampled ones."""
        inputs = self.past.inputs.rows(rows)
        if self.detectors.name in model.names:
            unusualness = self.detectors.out_of_time(np.arange(rows.start, rows.stop))
            inputs = inputs.with_number(self.detectors.name, unusualness)
        return model.margin(inputs)

    @cached_property
    def can_weigh_young_rows(self) -> bool:
        return not self.past.gapless and self._delay_curve(self.past.cutoff) is not None

    def _delay_curve(self, moment: int) -> DelayCurve | None:
        outcomes = self.past.outcomes
        return paid_fraud_curve(outcomes, moment) if outcomes else None

    def _inputs(self, names: Sequence[str], used: Ints) -> Inputs:
        inputs = self.past.inputs.rows(self._rows[used])
        if self.detectors.name in names:
            inputs = inputs.with_number(self.detectors.name, self.unusualness[used])
        return inputs.columns(names).filled(self._if_missing)

    @cached_property
    def unusualness(self) -> Floats:
        return self.detectors.out_of_time(self._rows)


def _learn(recipe: Recipe, examples: Examples, seed: int) -> Learnt:
    if recipe.learner:
        return recipe.learner.fit(examples, seed)
    if recipe.trees is None:
        return fit_linear(examples, recipe.ridge, recipe.balanced)
    return fit_trees(examples, recipe.trees, seed)
