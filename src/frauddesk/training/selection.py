"""Chooses the model on the selection folds, changing one thing at a time."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.metrics import average_precision_score

from frauddesk.arrays import Floats
from frauddesk.bundle.bundle import Candidate
from frauddesk.models.calibration import fit_calibrator, log_losses
from frauddesk.models.inputs import Examples
from frauddesk.models.trees import GrowingBooster, TreeShape
from frauddesk.parallel import in_parallel
from frauddesk.training.trainer import Mixture, Recipe, Trainer
from frauddesk.training.training_set import Fold

log = logging.getLogger(__name__)

_STEP = 25  # trees between looks at the loss
_PATIENCE = 50  # trees
_WORTHWHILE = 0.002  # share of the loss that more trees must remove
_FEWEST_ROUNDS = 100
_MOST_ROUNDS = 1000
_TIME_BLOCKS = 20

_SCARCE_SHAPES = (TreeShape(2), TreeShape(8), TreeShape(8, randomised=True))
_AMPLE_SHAPES = (TreeShape(15, ridge=30), TreeShape(63), TreeShape(127))
_LINEAR_SHARES = (0.25, 0.5)
_CARRIES_THE_MODEL = 0.4  # share of its usefulness
_IN_THE_RACE = 1.05  # times the trees' loss
_RIDGES = (30, 300)
_HALF_LIVES = (1 / 3, 1 / 10)  # of the time that the past spans
_IDLE_SHARE = 0.02  # features that together earn less than this are dropped
_WEAK_SHARE = 0.15  # or this, if plentiful fraud shows them to be noise
# Leads, in standard errors, that a change needs.
_FREE = 0.5
_CLEAR = 1.0  # over a baseline that beat the trees, or for raw ids with plentiful fraud
_RISKY = 1.5  # forgetting old rows, or leaving the steady average
_COSTLY = 2.0  # serving pays for it
_LIKELY = -1.0  # more rows help unless shown not to
_THRIFTY = -2.0  # a saving needs only to do no evident harm

Leaner = Mapping[str, Collection[str]]  # smaller sets of features, by their names in the report


@dataclass(frozen=True)
class FoldScores:
    """A model's out-of-time scores on the selection folds."""

    name: str
    mixture: Mixture
    margin: Floats
    losses: Floats  # each row's share of the calibrated log loss
    usefulness: Floats  # per feature, adding up to 1

    @property
    def recipe(self) -> Recipe:
        return self.mixture[0][1]

    @property
    def loss(self) -> float:
        return float(self.losses.sum())

    def lead_over(self, other: "FoldScores") -> float:
        """The gain in standard errors, taking blocks of time as the independent units."""
        gains = np.array(
            [b.sum() for b in np.array_split(other.losses - self.losses, _TIME_BLOCKS)]
        )
        return float(gains.mean() / (gains.std(ddof=1) / np.sqrt(len(gains)) + 1e-15))


class ModelSelection:
    """Scores recipes on the selection folds, and compares them."""

    def __init__(self, trainer: Trainer, folds: Sequence[Fold]) -> None:
        self.entries: list[FoldScores] = []
        self._trainer = trainer
        self._folds = folds
        checks = [trainer.validation(fold, ()) for fold in folds]
        self._fraud = np.concatenate([check.fraud for check in checks])
        self._weight = np.concatenate([check.weight for check in checks])

    @property
    def has_few_moments(self) -> bool:
        """Rows that share a time move together, so a few time steps are a few observations."""
        rows = slice(self._folds[0].rows.start, self._folds[-1].rows.stop)
        return len(np.unique(self._trainer.past.time[rows])) < _TIME_BLOCKS

    def enter(self, recipe: Recipe, note: str = "") -> FoldScores:
        """Score a recipe. Trees are grown until the folds together stop gaining."""
        log.info("Selecting the model: candidate %d", len(self.entries) + 1)
        checks = [self._trainer.validation(fold, recipe.names) for fold in self._folds]
        if recipe.trees:
            rounds, margin, usefulness = self._run_trees(recipe, recipe.trees, checks)
            recipe = replace(recipe, rounds=rounds)
        else:
            margin, usefulness = self._run_linear(recipe, checks)
        name = ", ".join(filter(None, [recipe.describe(), note]))
        return self._record(name, ((1, recipe),), margin, usefulness / (usefulness.sum() or 1))

    def average(self, one: FoldScores, other: FoldScores, share: float) -> FoldScores:
        """Mix two entries' log-odds, with `share` going to the other."""
        mixture = tuple(
            (weight * part, recipe)
            for weight, entry in ((1 - share, one), (share, other))
            for part, recipe in entry.mixture
        )
        name = "Average of " + "; ".join(f"{r.describe()} ({part:.0%})" for part, r in mixture)
        margin = (1 - share) * one.margin + share * other.margin
        return self._record(name, mixture, margin, one.usefulness)

    def table(self, winner: FoldScores) -> tuple[Candidate, ...]:
        return tuple(
            Candidate(
                name=entry.name,
                log_loss=entry.loss,
                average_precision=average_precision_score(
                    self._fraud, entry.margin, sample_weight=self._weight
                ),
                chosen=entry is winner,
            )
            for entry in self.entries
        )

    def _record(
        self, name: str, mixture: Mixture, margin: Floats, usefulness: Floats
    ) -> FoldScores:
        entry = FoldScores(name, mixture, margin, self._losses(margin), usefulness)
        self.entries.append(entry)
        return entry

    def _losses(self, margin: Floats) -> Floats:
        probability = fit_calibrator(margin, self._fraud, self._weight).probability(margin)
        losses: Floats = log_losses(probability, self._fraud) * self._weight / self._weight.sum()
        return losses

    def _run_linear(self, recipe: Recipe, checks: list[Examples]) -> tuple[Floats, Floats]:
        def run(fold: int) -> tuple[Floats, Floats]:
            model = self._trainer.fit_one(recipe, self._folds[fold].moment)
            inputs = checks[fold].inputs
            return model.margin(inputs), np.square(model.contributions(inputs)).sum(axis=0)

        margins, sizes = zip(*in_parallel(run, range(len(checks))), strict=True)
        return np.concatenate(margins), np.sum(sizes, axis=0)

    def _run_trees(
        self, recipe: Recipe, shape: TreeShape, checks: list[Examples]
    ) -> tuple[int, Floats, Floats]:
        def plant(fold: Fold) -> GrowingBooster:
            examples = self._trainer.training(recipe, fold.moment)
            return GrowingBooster(examples, shape, self._trainer.past.settings.seed)

        def step(rounds: int) -> Floats:
            def grow(fold: int) -> Floats:
                return growths[fold].grow_and_score(rounds, checks[fold].inputs)

            return np.concatenate(in_parallel(grow, range(len(checks))))

        growths = in_parallel(plant, self._folds)
        rounds = best_rounds = _FEWEST_ROUNDS
        margin = best_margin = step(rounds)
        best_loss = self._losses(margin).sum()
        while rounds < min(best_rounds + self._patience(best_rounds), _MOST_ROUNDS):
            margin = margin + step(_STEP)
            rounds += _STEP
            if (loss := self._losses(margin).sum()) < best_loss * (1 - _WORTHWHILE):
                best_rounds, best_loss, best_margin = rounds, loss, margin
        usefulness = np.sum([growth.usefulness(best_rounds) for growth in growths], axis=0)
        return best_rounds, best_margin, usefulness

    def _patience(self, rounds: int) -> int:
        """Plentiful fraud goes on teaching slowly; with little, a longer wait only finds luck."""
        return _PATIENCE if self._trainer.past.fraud_is_scarce else max(_PATIENCE, rounds // 2)


@dataclass(frozen=True)
class SelectedModel:
    """The recipes that won the selection, and those that they beat."""

    name: str
    mixture: Mixture
    rivals: dict[str, Mixture]  # the best of each kind, by its name in the report
    candidates: tuple[Candidate, ...]


def choose(
    trainer: Trainer,
    folds: Sequence[Fold],
    raw_ids: Collection[str],
    requested: Collection[str],
    leaner: Leaner,
) -> SelectedModel:
    search = _Search(trainer, ModelSelection(trainer, folds), requested)
    names = tuple(name for name in trainer.past.inputs.layout.names if name not in raw_ids)

    linear = search.baseline(names)
    if scarce := trainer.past.fraud_is_scarce:
        names = search.without_fingerprints(names)
    if trainer.past.fraud_is_bunched and trainer.detectors.moments:
        trees, best = search.steady(names, linear)
    elif not scarce and search.selection.has_few_moments:
        trees = search.unrefined(names)
        best = search.mix(trees, linear, names)
    else:
        trees = (search.scarce if scarce else search.ample)(names, leaner, raw_ids)
        # Refining a model that is far behind would be time wasted.
        if linear.loss < _IN_THE_RACE * trees.loss or trainer.past.settings.model == "linear":
            linear = search.refine(linear, ())
        best = search.mix(trees, linear, names)

    winner = {"trees": trees, "linear": linear}.get(trainer.past.settings.model, best)
    rivals = {"LightGBM": trees.mixture, "Logistic regression": linear.mixture}
    return SelectedModel(winner.name, winner.mixture, rivals, search.selection.table(winner))


def _loss(entry: FoldScores) -> float:
    return entry.loss


@dataclass(frozen=True)
class _Search:
    trainer: Trainer
    selection: ModelSelection
    requested: Collection[str]

    def baseline(self, names: tuple[str, ...]) -> FoldScores:
        ridges = _RIDGES if self._scarce else _RIDGES[:1]
        return min(
            (self.selection.enter(Recipe(names, ridge=ridge)) for ridge in ridges), key=_loss
        )

    def without_fingerprints(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """With few frauds, trees would use them to learn those frauds by heart."""
        left_out = self.trainer.past.fingerprints - set(self.requested)
        return tuple(name for name in names if name not in left_out) or names

    def steady(self, names: tuple[str, ...], linear: FoldScores) -> tuple[FoldScores, FoldScores]:
        """The trees and the winner, where a few customers had most of the fraud. Fine choices
        would follow their luck, so a fixed average stands unless it is plainly beaten."""
        young = self.trainer.can_weigh_young_rows
        *others, trees = (
            self.selection.enter(Recipe(names, s, young=young)) for s in _SCARCE_SHAPES
        )
        cautious = self.selection.enter(self.trainer.few_labels_recipe(names))
        best = self.selection.average(trees, cautious, 0.5)
        if (alone := min([trees, *others], key=_loss)).lead_over(best) > _RISKY:
            trees = best = alone
        return trees, min(linear, best, key=_loss)

    def unrefined(self, names: tuple[str, ...]) -> FoldScores:
        """A fixed average on all the features, where fine choices would follow a few steps."""
        small, middling = (self.selection.enter(Recipe(names, s)) for s in _AMPLE_SHAPES[:2])
        return self.selection.average(small, middling, 0.5)

    def scarce(
        self, names: tuple[str, ...], leaner: Leaner, raw_ids: Collection[str]
    ) -> FoldScores:
        """Few frauds can hardly tell two shapes apart, and their average often beats both."""
        entries = (self.selection.enter(Recipe(names, shape)) for shape in _SCARCE_SHAPES)
        best, second, *_ = sorted(entries, key=_loss)
        lean = min(self._thinned(best, leaner), key=_loss, default=best)
        best = self.refine(lean if lean.lead_over(best) > _FREE else best, raw_ids)
        partner = self.selection.enter(replace(best.recipe, trees=second.recipe.trees))
        return min(best, self.selection.average(best, partner, 0.5), key=_loss)

    def ample(self, names: tuple[str, ...], leaner: Leaner, raw_ids: Collection[str]) -> FoldScores:
        """Trees that read different features make different mistakes, so their average is tried."""
        small, middling, large = _AMPLE_SHAPES
        full = self.selection.enter(Recipe(names, small))
        full = self._challenge(full, replace(full.recipe, trees=middling), _FREE)
        first, *others = sorted([full, *self._thinned(full, leaner)], key=_loss)
        best = first
        if best.recipe.trees == middling:
            best = self._challenge(best, replace(best.recipe, trees=large), _FREE)
        best = self.refine(best, raw_ids)
        if not others:
            return best
        added = [name for name in best.recipe.names if name not in first.recipe.names]
        partner = self.selection.enter(
            replace(best.recipe, names=(*self._useful(others[0]), *added))
        )
        both = self.selection.average(best, partner, 0.5)
        return both if both.lead_over(best) > _FREE else best

    def _thinned(self, full: FoldScores, leaner: Leaner) -> list[FoldScores]:
        """Where a few features say it all, more only blur them."""
        names = full.recipe.names
        sets = {
            tuple(name for name in names if name in kept or name in self.requested): note
            for note, kept in reversed(list(leaner.items()))
        }
        if full.usefulness[np.isin(names, min(sets, key=len))].sum() < _CARRIES_THE_MODEL:
            return []
        return [
            self.selection.enter(replace(full.recipe, names=kept), note)
            for kept, note in sets.items()
            if kept != names
        ]

    def refine(self, best: FoldScores, raw_ids: Collection[str]) -> FoldScores:
        past = self.trainer.past
        best = self._pruned(best)
        if self.trainer.can_weigh_young_rows:
            best = self._challenge(best, replace(best.recipe, young=True), _LIKELY)
        for share in _HALF_LIVES:
            half_life = max(int(share * (past.time[-1] - past.time[0])), 1)
            best = self._challenge(best, replace(best.recipe, half_life=half_life), _RISKY)
            if best.recipe.half_life != half_life:
                break
        anomaly = (self.trainer.detectors.name,) if self.trainer.detectors.moments else ()
        for extra, lead, note in (
            (raw_ids, _COSTLY if self._scarce else _CLEAR, "with raw ids"),
            (anomaly, _COSTLY, "with the anomaly score"),
        ):
            recipe = replace(best.recipe, names=(*best.recipe.names, *extra))
            best = self._challenge(best, recipe, lead, note)
        return best

    def mix(self, trees: FoldScores, linear: FoldScores, names: tuple[str, ...]) -> FoldScores:
        """The trees, averaged with the baseline where that helps; or the baseline if it wins."""
        mixes = [self.selection.average(trees, linear, share) for share in _LINEAR_SHARES]
        best = min([trees, *mixes], key=_loss)
        if linear.loss <= trees.loss and best.lead_over(linear) < _CLEAR:
            return linear
        if not self._scarce or not self.trainer.detectors.moments:
            return best
        cautious = self.selection.enter(self.trainer.few_labels_recipe(names))
        mixed = min((self.selection.average(trees, cautious, s) for s in _LINEAR_SHARES), key=_loss)
        return mixed if mixed.lead_over(best) > _FREE else best

    @property
    def _scarce(self) -> bool:
        return self.trainer.past.fraud_is_scarce

    def _challenge(
        self, best: FoldScores, recipe: Recipe, lead: float, note: str = ""
    ) -> FoldScores:
        if recipe == best.recipe:
            return best
        entry = self.selection.enter(recipe, note)
        return entry if entry.lead_over(best) > lead else best

    def _pruned(self, best: FoldScores) -> FoldScores:
        if not self._scarce:
            recipe = replace(best.recipe, names=self._useful(best, _WEAK_SHARE))
            if (strong := self._challenge(best, recipe, 0)) is not best:
                return strong
        return self._challenge(best, replace(best.recipe, names=self._useful(best)), _THRIFTY)

    def _useful(self, entry: FoldScores, idle_share: float = _IDLE_SHARE) -> tuple[str, ...]:
        order = np.argsort(entry.usefulness, kind="stable")
        idle = set(order[:-1][entry.usefulness[order[:-1]].cumsum() < idle_share].tolist())
        names = enumerate(entry.recipe.names)
        return tuple(name for index, name in names if index not in idle or name in self.requested)
