"""How well a score puts frauds first, and what a single cut-off on it would flag."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints, Matrix, compiled
from frauddesk.data.outcomes import FRAUD, LEGITIMATE
from frauddesk.metrics.bootstrap import DRAWS, Bootstrap, Estimate, undefined
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.metrics.figures import Figures

TIE_RULE = "Rows tied for a day's last place share it equally."
_CURVE_POINTS = 150

_PROBABILITIES = (0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005)
_FLAGGED_SHARES = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)
_CUTOFF_POINTS = 120


@dataclass(frozen=True)
class Ranking:
    """One score's average precision and ROC AUC under each draw; NaN with one class only."""

    bootstrap: Bootstrap
    precision_draws: Floats
    auc_draws: Floats
    precisions: Floats  # for each fraud in the rows' order, among the rows that score as high
    curve: dict[str, list[float]]  # precision against recall

    @classmethod
    def of(cls, score: Floats, bootstrap: Bootstrap) -> Self:
        if not 0 < bootstrap.fraud.sum() < len(score):
            nothing = np.full(DRAWS + 1, np.nan)
            return cls(bootstrap, nothing, nothing, np.empty(0), {"recall": [], "precision": []})
        order = np.argsort(-score)
        ranked, fraud = score[order], bootstrap.fraud[order]
        ends = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True)) + 1
        precision, auc = _sweep(ends, fraud, bootstrap.group[order], bootstrap.weights)
        caught = fraud.cumsum()[ends - 1]
        precisions = (caught / ends)[(-ranked[ends - 1]).searchsorted(-score[bootstrap.fraud])]
        return cls(bootstrap, precision, auc, precisions, _curve(ends, caught))

    @property
    def average_precision(self) -> Estimate:
        return self._mean_over_frauds(self.precision_draws, worst=0, best=1)

    @property
    def roc_auc(self) -> Estimate:
        # A fraud that a model misses looks ordinary, so it ranks in the middle and not last.
        return self._mean_over_frauds(self.auc_draws, worst=self.auc_draws[0] / 2, best=1)

    def precision_over(self, other: Self) -> Estimate:
        """The paired difference in average precision, for two scores of the same rows."""
        fraud = self.bootstrap.fraud
        # A few bunches of frauds can't show how far the two scores may disagree on the next.
        least = np.sqrt(self.bootstrap.bunch(fraud) / max(fraud.sum(), 1))
        gap = np.abs(self.precisions - other.precisions).max(initial=least)
        return self._mean_over_frauds(self.precision_draws - other.precision_draws, -gap, gap)

    def _mean_over_frauds(self, draws: Floats, worst: float, best: float) -> Estimate:
        if np.isnan(draws[0]):
            return undefined()
        bootstrap, fraud = self.bootstrap, self.bootstrap.fraud
        return bootstrap.mean(draws, bootstrap.sums(fraud), bootstrap.bunch(fraud), worst, best)


def daily_top(score: Floats, day: Ints, places: int) -> Floats:
    """How much of one of its day's top places each row holds: 1, 0, or a share when tied."""
    held = np.zeros(len(score))
    if not places or not len(score):
        return held
    order = np.argsort(day, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(day[order])) + 1):
        scores, taken = score[rows], min(places, len(rows))
        last = np.partition(scores, -taken)[-taken]
        above, tied = scores > last, scores == last
        held[rows] = above + tied * (taken - above.sum()) / tied.sum()
    return held


def _curve(ends: Ints, caught: Ints) -> dict[str, list[float]]:
    steps = np.unique(caught.searchsorted(np.linspace(1, caught[-1], _CURVE_POINTS)))
    return {
        "recall": (caught[steps] / caught[-1]).round(5).tolist(),
        "precision": (caught[steps] / ends[steps]).round(5).tolist(),
    }


@compiled
def _sweep(ends: Ints, fraud: Bools, group: Ints, weights: Matrix) -> tuple[Floats, Floats]:
    """Walk down the ranking once, for all draws together. `ends` closes each run of ties."""
    draws = weights.shape[1]
    frauds, good, tied_frauds = np.zeros(draws), np.zeros(draws), np.zeros(draws)
    precision, misordered = np.zeros(draws), np.zeros(draws)
    start = 0
    for end in ends:
        has_fraud = False
        for row in range(start, end):
            if fraud[row]:
                has_fraud = True
                _add(tied_frauds, weights[group[row]])
        if has_fraud:
            misordered += tied_frauds * good / 2
        for row in range(start, end):
            if not fraud[row]:
                _add(good, weights[group[row]])
        if has_fraud:
            frauds += tied_frauds
            misordered += tied_frauds * good / 2
            precision += tied_frauds * frauds / (frauds + good)
            tied_frauds[:] = 0
        start = end
    return precision / frauds, 1 - misordered / (frauds * good)


@compiled
def _add(totals: Floats, weights: Matrix) -> None:
    for draw in range(len(totals)):
        totals[draw] += weights[draw]


def spread_cutoffs(score: Floats, steps: int, most_rows: int) -> Floats:
    """Falling cut-offs, closest among the riskiest rows, of which none flags over `most_rows`."""
    ranked = np.sort(score)[::-1]
    places = np.geomspace(1, min(most_rows, len(ranked)), steps).round().astype(np.int64)
    cutoffs = np.unique(ranked[places - 1])[::-1]
    return cutoffs[count_from(score, cutoffs) <= most_rows]


def count_from(score: Floats, cutoffs: Floats) -> Ints:
    """How many scores reach each cut-off."""
    return len(score) - np.sort(score).searchsorted(cutoffs)


def flagged(evaluation: Evaluation, score: Floats, cutoffs: Floats) -> Figures:
    """A list per figure, with a value per cut-off."""
    return {
        "cutoff": cutoffs,
        "alerts_per_day": count_from(score, cutoffs) / evaluation.days,
        "caught": count_from(score[evaluation.label == FRAUD], cutoffs),
        "false_alarms": count_from(score[evaluation.label == LEGITIMATE], cutoffs),
    }


def threshold_table(evaluation: Evaluation) -> list[Figures]:
    decided, score = evaluation.decided, evaluation.shown_score
    if decided.probability is None:
        cutoffs = np.quantile(score, 1 - np.array(_FLAGGED_SHARES), method="higher")
    else:
        learned = [] if decided.threshold is None or decided.threshold >= 1 else [decided.threshold]
        cutoffs = np.array([*_PROBABILITIES, *learned])
    cutoffs = np.unique(cutoffs)[::-1]
    counts = flagged(evaluation, score, cutoffs)
    costs = _declining_costs(evaluation, cutoffs) if evaluation.priced else [None] * len(cutoffs)
    frauds, good = int(evaluation.fraud.sum()), int((~evaluation.fraud).sum())
    table = []
    for cutoff, per_day, caught, false, cost in zip(*counts.values(), costs, strict=True):
        outcomes = {
            "caught": caught,
            "false_alarms": false,
            "missed": frauds - caught,
            "passed": good - false,
            "precision": caught / (caught + false) if caught + false else None,
            "recall": caught / frauds if frauds else None,
            "cost": cost,
        }
        known = outcomes if len(evaluation.counted) else dict.fromkeys(outcomes)
        table.append({"cutoff": cutoff, "alerts_per_day": per_day} | known)
    return table


def cost_curve(evaluation: Evaluation) -> Figures | None:
    """The cost of declining from each probability and reviewing nothing."""
    if not evaluation.priced:
        return None
    cutoffs = np.geomspace(0.001, 1, _CUTOFF_POINTS)
    return {"cutoff": cutoffs, "cost": _declining_costs(evaluation, cutoffs)}


def _declining_costs(evaluation: Evaluation, cutoffs: Floats) -> list[float]:
    score = evaluation.shown_score[evaluation.counted]
    approve, _, decline, _ = evaluation.prices.options(evaluation.fraud.astype(np.float64))
    change = np.append(0, (decline - approve)[np.argsort(-score, kind="stable")].cumsum())
    costs: list[float] = np.fmax(approve.sum() + change[count_from(score, cutoffs)], 0).tolist()
    return costs
