"""Tries recipes on the selection folds, and says whether one really beats another."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.metrics import average_precision_score

from frauddesk.arrays import Floats
from frauddesk.bundle.folds import Fold
from frauddesk.bundle.recipe import Recipe
from frauddesk.bundle.record import Candidate
from frauddesk.bundle.workbench import Mixture, Workbench
from frauddesk.models.calibration import fit_calibrator, log_losses
from frauddesk.models.inputs import Examples
from frauddesk.models.trees import Growth, Shape
from frauddesk.parallel import in_parallel

log = logging.getLogger(__name__)

_STEP = 25  # trees between looks at the loss
_PATIENCE = 50  # trees
_WORTHWHILE = 0.002  # share of the loss that more trees must remove
_FEWEST_ROUNDS = 100
_MOST_ROUNDS = 1000
_TIME_BLOCKS = 20


@dataclass(frozen=True)
class Entry:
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

    def lead_over(self, other: "Entry") -> float:
        """The gain in standard errors, taking blocks of time as the independent units."""
        gains = np.array(
            [b.sum() for b in np.array_split(other.losses - self.losses, _TIME_BLOCKS)]
        )
        return float(gains.mean() / (gains.std(ddof=1) / np.sqrt(len(gains)) + 1e-15))


class Contest:
    def __init__(self, bench: Workbench, folds: Sequence[Fold]) -> None:
        self.entries: list[Entry] = []
        self._bench = bench
        self._folds = folds
        checks = [bench.validation(fold, ()) for fold in folds]
        self._fraud = np.concatenate([check.fraud for check in checks])
        self._weight = np.concatenate([check.weight for check in checks])

    @property
    def has_few_moments(self) -> bool:
        """Rows that share a time move together, so a few time steps are a few observations."""
        rows = slice(self._folds[0].rows.start, self._folds[-1].rows.stop)
        return len(np.unique(self._bench.past.time[rows])) < _TIME_BLOCKS

    def enter(self, recipe: Recipe, note: str = "") -> Entry:
        """Score a recipe. Trees are grown until the folds together stop gaining."""
        log.info("Selecting the model: candidate %d", len(self.entries) + 1)
        checks = [self._bench.validation(fold, recipe.names) for fold in self._folds]
        if recipe.trees:
            rounds, margin, usefulness = self._run_trees(recipe, recipe.trees, checks)
            recipe = replace(recipe, rounds=rounds)
        else:
            margin, usefulness = self._run_linear(recipe, checks)
        name = ", ".join(filter(None, [recipe.describe(), note]))
        return self._record(name, ((1, recipe),), margin, usefulness / (usefulness.sum() or 1))

    def average(self, one: Entry, other: Entry, share: float) -> Entry:
        """Mix two entries' log-odds, with `share` going to the other."""
        mixture = tuple(
            (weight * part, recipe)
            for weight, entry in ((1 - share, one), (share, other))
            for part, recipe in entry.mixture
        )
        name = "Average of " + "; ".join(f"{r.describe()} ({part:.0%})" for part, r in mixture)
        margin = (1 - share) * one.margin + share * other.margin
        return self._record(name, mixture, margin, one.usefulness)

    def table(self, winner: Entry) -> tuple[Candidate, ...]:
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

    def _record(self, name: str, mixture: Mixture, margin: Floats, usefulness: Floats) -> Entry:
        entry = Entry(name, mixture, margin, self._losses(margin), usefulness)
        self.entries.append(entry)
        return entry

    def _losses(self, margin: Floats) -> Floats:
        probability = fit_calibrator(margin, self._fraud, self._weight).probability(margin)
        losses: Floats = log_losses(probability, self._fraud) * self._weight / self._weight.sum()
        return losses

    def _run_linear(self, recipe: Recipe, checks: list[Examples]) -> tuple[Floats, Floats]:
        def run(fold: int) -> tuple[Floats, Floats]:
            model = self._bench.fit_one(recipe, self._folds[fold].moment)
            inputs = checks[fold].inputs
            return model.margin(inputs), np.square(model.contributions(inputs)).sum(axis=0)

        margins, sizes = zip(*in_parallel(run, range(len(checks))), strict=True)
        return np.concatenate(margins), np.sum(sizes, axis=0)

    def _run_trees(
        self, recipe: Recipe, shape: Shape, checks: list[Examples]
    ) -> tuple[int, Floats, Floats]:
        def plant(fold: Fold) -> Growth:
            examples = self._bench.training(recipe, fold.moment)
            return Growth(examples, shape, self._bench.past.settings.seed)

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
        return _PATIENCE if self._bench.past.fraud_is_scarce else max(_PATIENCE, rounds // 2)
