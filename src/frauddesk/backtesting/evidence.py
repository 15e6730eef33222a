"""How much a backtest's result rests on: each of its periods, and its independent frauds."""

import shlex

import numpy as np

from frauddesk.data.timeline import FEWEST_ROWS, tested_share
from frauddesk.metrics.bootstrap import undefined
from frauddesk.metrics.decisions import saving_over, total_over
from frauddesk.metrics.evaluation import Evaluation, TestedPeriod
from frauddesk.metrics.figures import FEW_FRAUDS, Figures
from frauddesk.metrics.ranking import Ranking
from frauddesk.parallel import in_parallel
from frauddesk.policy.actions import APPROVE, DECLINE, REVIEW, is_alert
from frauddesk.wording import counted, money

_ADVISED_PERIODS = 4


def period_figures(evaluation: Evaluation) -> Figures | None:
    """None for a single period. The pooled result is the rest of the summary."""
    if not (periods := evaluation.decided.periods):
        return None
    each = in_parallel(lambda period: _period(evaluation, period), periods)
    currency = evaluation.decided.dataset.schema.currency
    return {
        "each": [{"period": place} | figures for place, figures in enumerate(each, 1)],
        "text": _say([figures["saving"]["value"] for figures in each], currency),
    }


def _period(evaluation: Evaluation, period: TestedPeriod) -> Figures:
    decided, rows = evaluation.decided, period.rows
    transactions, among = decided.dataset.transactions, evaluation.counted_in(rows)
    own, fraud = evaluation.counted[among], evaluation.fraud[among]
    time, days = transactions.time[decided.test], np.ptp(evaluation.day[rows]) + 1
    figures: Figures = {
        "start": transactions.clock.show(period.start),
        "end": transactions.clock.show(time[own[-1] if len(own) else rows.stop - 1]),
        "model": period.fit.model,
        "fitted_rows": period.fit.rows,
        "fitted_frauds": period.fit.frauds,
        "bar": period.policy.review_threshold,
        "all_rows": rows.stop - rows.start,
        "rows": len(own),
        "frauds": fraud.sum() if len(own) else None,
        "reviews_per_day": (decided.decision[rows] == REVIEW).sum() / days,
        "declines_per_day": (decided.decision[rows] == DECLINE).sum() / days,
        "good_declined": (~fraud & (decided.decision[own] == DECLINE)).sum() if len(own) else None,
        "cost": {"policy": None, "approve_all": None},
    }
    for name in ("average_precision", "recall", "saving", "saving_on_today"):
        figures[name] = undefined()
    if not len(own):
        return figures
    bootstrap = evaluation.bootstrap_of(among)
    figures["average_precision"] = Ranking.of(decided.score[own], bootstrap).average_precision
    figures["recall"] = bootstrap.share(fraud & is_alert(decided.decision[own]), fraud)
    if evaluation.priced:
        cost = evaluation.cost(decided.decision)[among]
        unaided = evaluation.cost(np.full_like(decided.decision, APPROVE))[among]
        at_stake = evaluation.prices.loss[among] * fraud
        acted = bool((decided.decision[rows] != APPROVE).any())
        figures["cost"] = {"policy": cost.sum(), "approve_all": unaided.sum()}
        figures["saving"] = saving_over(bootstrap, unaided - cost, at_stake * acted)
        if decided.today:
            todays = evaluation.cost(decided.today.decision)[among]
            figures["saving_on_today"] = total_over(bootstrap, todays - cost, at_stake)
    return figures


def _say(savings: list[float | None], currency: str | None) -> str:
    pooling = f"This pools {len(savings)} periods in a row, each with a model fitted before it."
    if not (priced := [saved for saved in savings if saved is not None]):
        return pooling
    paid = sum(saved > 0 for saved in priced)
    return (
        f"{pooling} It paid in {paid} of them, with savings from {money(min(priced), currency)} to "
        f"{money(max(priced), currency)}."
    )


def few_frauds(evaluation: Evaluation) -> Figures | None:
    """None unless the test has some frauds, but too few independent ones to be sure of anything."""
    frauds, bunch = int(evaluation.fraud.sum()), evaluation.clusters.bunching
    independent = max(round(frauds / max(bunch, 1)), 1)
    if not frauds or independent >= FEW_FRAUDS:
        return None
    text = f"With only {counted(frauds, 'fraud')} to judge by, every figure is rough."
    if frauds >= FEW_FRAUDS:
        text = (
            f"The {frauds:,} frauds come in bunches and count for only about "
            f"{counted(independent, 'independent fraud')}, so every figure is rough."
        )
    return {"independent": independent, "text": text, "command": _longer_test(evaluation)}


def _longer_test(evaluation: Evaluation) -> str | None:
    """The command that tests on more of the file, or else with more than one model."""
    decided = evaluation.decided
    dataset, settings = decided.dataset, decided.settings
    if decided.periods or decided.census or dataset.outcomes is None:
        return None
    command = f"frauddesk backtest --periods {_ADVISED_PERIODS}"
    time, matured = dataset.transactions.time, dataset.outcomes.count_matured
    start = int(time[int(matured(dataset.timeline.end) * (1 - tested_share(_ADVISED_PERIODS)))])
    too_early = (
        matured(start) - time.searchsorted(dataset.timeline.train_from or time[0]) < FEWEST_ROWS
    )
    if too_early or settings.test_from:
        start = dataset.timeline.cutoff if too_early else min(start, dataset.timeline.cutoff)
        command += f" --test-from {shlex.quote(dataset.transactions.clock.show(start))}"
    return command
