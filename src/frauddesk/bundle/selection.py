"""Chooses the model on the selection folds, changing one thing at a time."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from frauddesk.bundle.contest import Contest, Entry
from frauddesk.bundle.folds import Fold
from frauddesk.bundle.recipe import Recipe
from frauddesk.bundle.record import Candidate
from frauddesk.bundle.workbench import Mixture, Workbench
from frauddesk.models.trees import Shape

_SCARCE_SHAPES = (Shape(2), Shape(8), Shape(8, randomised=True))
_AMPLE_SHAPES = (Shape(15, ridge=30), Shape(63), Shape(127))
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
class Choice:
    name: str
    mixture: Mixture
    rivals: dict[str, Mixture]  # the best of each kind, by its name in the report
    candidates: tuple[Candidate, ...]


def choose(
    bench: Workbench,
    folds: Sequence[Fold],
    raw_ids: Collection[str],
    requested: Collection[str],
    leaner: Leaner,
) -> Choice:
    search = _Search(bench, Contest(bench, folds), requested)
    names = tuple(name for name in bench.past.inputs.layout.names if name not in raw_ids)

    linear = search.baseline(names)
    if scarce := bench.past.fraud_is_scarce:
        names = search.without_fingerprints(names)
    if bench.past.fraud_is_bunched and bench.detectors.moments:
        trees, best = search.steady(names, linear)
    elif not scarce and search.contest.has_few_moments:
        trees = search.unrefined(names)
        best = search.mix(trees, linear, names)
    else:
        trees = (search.scarce if scarce else search.ample)(names, leaner, raw_ids)
        # Refining a model that is far behind would be time wasted.
        if linear.loss < _IN_THE_RACE * trees.loss or bench.past.settings.model == "linear":
            linear = search.refine(linear, ())
        best = search.mix(trees, linear, names)

    winner = {"trees": trees, "linear": linear}.get(bench.past.settings.model, best)
    rivals = {"LightGBM": trees.mixture, "Logistic regression": linear.mixture}
    return Choice(winner.name, winner.mixture, rivals, search.contest.table(winner))


def _loss(entry: Entry) -> float:
    return entry.loss


@dataclass(frozen=True)
class _Search:
    bench: Workbench
    contest: Contest
    requested: Collection[str]

    def baseline(self, names: tuple[str, ...]) -> Entry:
        ridges = _RIDGES if self._scarce else _RIDGES[:1]
        return min((self.contest.enter(Recipe(names, ridge=ridge)) for ridge in ridges), key=_loss)

    def without_fingerprints(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """With few frauds, trees would use them to learn those frauds by heart."""
        left_out = self.bench.past.fingerprints - set(self.requested)
        return tuple(name for name in names if name not in left_out) or names

    def steady(self, names: tuple[str, ...], linear: Entry) -> tuple[Entry, Entry]:
        """The trees and the winner, where a few customers had most of the fraud. Fine choices
        would follow their luck, so a fixed average stands unless it is plainly beaten."""
        young = self.bench.can_weigh_young_rows
        *others, trees = (self.contest.enter(Recipe(names, s, young=young)) for s in _SCARCE_SHAPES)
        cautious = self.contest.enter(self.bench.few_labels_recipe(names))
        best = self.contest.average(trees, cautious, 0.5)
        if (alone := min([trees, *others], key=_loss)).lead_over(best) > _RISKY:
            trees = best = alone
        return trees, min(linear, best, key=_loss)

    def unrefined(self, names: tuple[str, ...]) -> Entry:
        """A fixed average on all the features, where fine choices would follow a few steps."""
        small, middling = (self.contest.enter(Recipe(names, s)) for s in _AMPLE_SHAPES[:2])
        return self.contest.average(small, middling, 0.5)

    def scarce(self, names: tuple[str, ...], leaner: Leaner, raw_ids: Collection[str]) -> Entry:
        """Few frauds can hardly tell two shapes apart, and their average often beats both."""
        entries = (self.contest.enter(Recipe(names, shape)) for shape in _SCARCE_SHAPES)
        best, second, *_ = sorted(entries, key=_loss)
        lean = min(self._thinned(best, leaner), key=_loss, default=best)
        best = self.refine(lean if lean.lead_over(best) > _FREE else best, raw_ids)
        partner = self.contest.enter(replace(best.recipe, trees=second.recipe.trees))
        return min(best, self.contest.average(best, partner, 0.5), key=_loss)

    def ample(self, names: tuple[str, ...], leaner: Leaner, raw_ids: Collection[str]) -> Entry:
        """Trees that read different features make different mistakes, so their average is tried."""
        small, middling, large = _AMPLE_SHAPES
        full = self.contest.enter(Recipe(names, small))
        full = self._challenge(full, replace(full.recipe, trees=middling), _FREE)
        first, *others = sorted([full, *self._thinned(full, leaner)], key=_loss)
        best = first
        if best.recipe.trees == middling:
            best = self._challenge(best, replace(best.recipe, trees=large), _FREE)
        best = self.refine(best, raw_ids)
        if not others:
            return best
        added = [name for name in best.recipe.names if name not in first.recipe.names]
        partner = self.contest.enter(replace(best.recipe, names=(*self._useful(others[0]), *added)))
        both = self.contest.average(best, partner, 0.5)
        return both if both.lead_over(best) > _FREE else best

    def _thinned(self, full: Entry, leaner: Leaner) -> list[Entry]:
        """Where a few features say it all, more only blur them."""
        names = full.recipe.names
        sets = {
            tuple(name for name in names if name in kept or name in self.requested): note
            for note, kept in reversed(list(leaner.items()))
        }
        if full.usefulness[np.isin(names, min(sets, key=len))].sum() < _CARRIES_THE_MODEL:
            return []
        return [
            self.contest.enter(replace(full.recipe, names=kept), note)
            for kept, note in sets.items()
            if kept != names
        ]

    def refine(self, best: Entry, raw_ids: Collection[str]) -> Entry:
        past = self.bench.past
        best = self._pruned(best)
        if self.bench.can_weigh_young_rows:
            best = self._challenge(best, replace(best.recipe, young=True), _LIKELY)
        for share in _HALF_LIVES:
            half_life = max(int(share * (past.time[-1] - past.time[0])), 1)
            best = self._challenge(best, replace(best.recipe, half_life=half_life), _RISKY)
            if best.recipe.half_life != half_life:
                break
        anomaly = (self.bench.detectors.name,) if self.bench.detectors.moments else ()
        for extra, lead, note in (
            (raw_ids, _COSTLY if self._scarce else _CLEAR, "with raw ids"),
            (anomaly, _COSTLY, "with the anomaly score"),
        ):
            recipe = replace(best.recipe, names=(*best.recipe.names, *extra))
            best = self._challenge(best, recipe, lead, note)
        return best

    def mix(self, trees: Entry, linear: Entry, names: tuple[str, ...]) -> Entry:
        """The trees, averaged with the baseline where that helps; or the baseline if it wins."""
        mixes = [self.contest.average(trees, linear, share) for share in _LINEAR_SHARES]
        best = min([trees, *mixes], key=_loss)
        if linear.loss <= trees.loss and best.lead_over(linear) < _CLEAR:
            return linear
        if not self._scarce or not self.bench.detectors.moments:
            return best
        cautious = self.contest.enter(self.bench.few_labels_recipe(names))
        mixed = min((self.contest.average(trees, cautious, s) for s in _LINEAR_SHARES), key=_loss)
        return mixed if mixed.lead_over(best) > _FREE else best

    @property
    def _scarce(self) -> bool:
        return self.bench.past.fraud_is_scarce

    def _challenge(self, best: Entry, recipe: Recipe, lead: float, note: str = "") -> Entry:
        if recipe == best.recipe:
            return best
        entry = self.contest.enter(recipe, note)
        return entry if entry.lead_over(best) > lead else best

    def _pruned(self, best: Entry) -> Entry:
        if not self._scarce:
            recipe = replace(best.recipe, names=self._useful(best, _WEAK_SHARE))
            if (strong := self._challenge(best, recipe, 0)) is not best:
                return strong
        return self._challenge(best, replace(best.recipe, names=self._useful(best)), _THRIFTY)

    def _useful(self, entry: Entry, idle_share: float = _IDLE_SHARE) -> tuple[str, ...]:
        order = np.argsort(entry.usefulness, kind="stable")
        idle = set(order[:-1][entry.usefulness[order[:-1]].cumsum() < idle_share].tolist())
        names = enumerate(entry.recipe.names)
        return tuple(name for index, name in names if index not in idle or name in self.requested)
