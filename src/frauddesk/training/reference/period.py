"""The last weeks before the cutoff, and their usual traffic, workload and distributions."""

from collections.abc import Iterator, Mapping

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.reference import (
    Baseline,
    DailyShare,
    DailyTotals,
    Distribution,
    LargePayments,
    rounded,
)
from frauddesk.config.durations import DAY, HOUR
from frauddesk.data.joining.log import build_log
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.engine.decide import propose
from frauddesk.engine.reasons import quick_importance
from frauddesk.features import Age, Category, Feature, Number, Weekday
from frauddesk.features.declaration import key_columns
from frauddesk.models.calibration import Scores
from frauddesk.monitoring import signals
from frauddesk.policy.actions import DECLINE, is_alert
from frauddesk.policy.policy import Proposal
from frauddesk.policy.rows import PolicyRows
from frauddesk.training.prepare import PreparedData
from frauddesk.training.supervised import ScoredPast
from frauddesk.training.training_set import TrainingSet

LONGEST = 182 * DAY
FEWEST_DAYS = 7
_SHORTEST = 56 * DAY
_LEAST_ROWS, _SAMPLE = 10_000, 20_000

_LARGE = 0.9  # the quantile of amounts

_MOST_FEATURES, _MOST_PLACES = 30, 10
_QUANTILES = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)

_WEEK = 7 * DAY
_MOST_ROWS, _SCORED = 100_000, 5_000


class ReferencePeriod:
    """The last weeks before the cutoff, which the reference describes.

    `every` and `sample` index the past. `rows`, `calendar` and `score` go with `sample`.
    """

    def __init__(self, bundle: Bundle, prepared: PreparedData, past: TrainingSet) -> None:
        self.bundle, self.prepared, self.past = bundle, prepared, past
        self.transactions = transactions = prepared.dataset.transactions
        self.keys = {name for parts in bundle.reading.entities for name in key_columns(parts)}
        end = int(past.time[-1])
        enough = min(past.count_before(end - _SHORTEST), max(len(past) - _LEAST_ROWS, 0))
        every = np.arange(max(enough, past.count_before(end - LONGEST)), len(past))
        local = transactions.clock.local(past.time[every])
        hours = np.bincount(local % DAY // HOUR, past.stands_for[every], 24).cumsum()
        self.hours = tuple(rounded(share) for share in hours / hours[-1])
        whole = signals.whole_days(local, self.hours)[past.day[every] - past.day[every].min()]
        self.every = every = every[whole] if whole.any() else every

        # How far back the data went, in the middle of the period.
        self.age = int(past.time[every[len(every) // 2]] - transactions.time[0]) // HOUR * HOUR

        stride = -(-len(every) // _SAMPLE)
        self.sample = sample = every[::stride]
        self.calendar = DailyTotals(past.day[sample], past.stands_for[sample] * stride)
        position = sample + past.rows.start
        inputs = prepared.inputs.rows(position).columns(bundle.layout.names)
        self.rows = signals.MonitoredRows(transactions, bundle.reading, position, inputs)
        self.score = bundle.scorer.score(inputs)

    def warm(self, rows: Ints, importance: Mapping[str, float]) -> Bools:
        """Which rows lie on days with enough history, or all of them if such days are too few.

        Early in the data customers look new and alerts are many. That fades, and would pass for
        the usual variation, within which a real flood could hide.
        """
        _, first, day = np.unique(self.past.day[rows], return_index=True, return_inverse=True)
        starts, features = self.past.time[rows[first]], self.bundle.features
        warm = signals.is_warm(self.transactions.time, starts, features, importance, self.age)
        return warm[day] if warm.sum() >= FEWEST_DAYS else np.ones(len(rows), bool)

    def grows(self, values: Floats) -> bool:
        """Whether a column's days rise or fall steadily, as a count of days since a start does."""
        filled = ~np.isnan(values)
        rows = self.calendar.sum(filled)
        if np.count_nonzero(rows) < FEWEST_DAYS:
            return False
        rank = np.sort(values[filled]).searchsorted(values).astype(float) * filled
        daily = self.calendar.sum(rank)[rows > 0] / rows[rows > 0]
        return bool(np.ptp(daily) and abs(np.corrcoef(daily, np.flatnonzero(rows))[0, 1]) > 0.7)


def baseline_of(daily: DailyShare) -> Baseline:
    usual = Baseline.of(daily)
    if usual is None:
        raise ValueError("the reference has no rows")
    return usual


def traffic(recent: ReferencePeriod) -> tuple[Baseline, LargePayments | None]:
    """The daily counts of all transactions and of large ones."""
    past, rows = recent.past, recent.every
    calendar = DailyTotals(past.day[rows], past.stands_for[rows])
    volume = baseline_of(calendar.count(np.ones(len(rows), bool)))
    if past.amount is None:
        return volume, None
    amount = np.fmax(past.amount[rows], 0)
    found = np.quantile(amount, _LARGE, weights=past.stands_for[rows], method="inverted_cdf")
    least = rounded(float(found), 2)
    return volume, LargePayments(least=least, count=baseline_of(calendar.count(amount >= least)))


def workloads(
    recent: ReferencePeriod, fit: ScoredPast | None, importance: dict[str, float]
) -> Iterator[tuple[Baseline, Baseline, Baseline]]:
    """Reviews asked for, alerts and declines: by the final model, and then out of time."""
    past = recent.past
    scored = [(recent.calendar, recent.sample, recent.score)]
    if fit and len(rows := fit.scored_rows):
        calendar = DailyTotals(past.day[rows], past.stands_for[rows])
        scored.append((calendar, rows, fit.scores))
    for calendar, rows, score in scored:
        proposal, warm = (
            proposal_of(recent, rows, score),
            calendar.sum(recent.warm(rows, importance)) > 0,
        )
        declined = ~proposal.review & (proposal.fallback == DECLINE)
        yield (
            baseline_of(calendar.count(proposal.review).only(warm)),
            baseline_of(calendar.share(proposal.review | is_alert(proposal.fallback)).only(warm)),
            baseline_of(calendar.share(declined).only(warm)),
        )


def proposal_of(recent: ReferencePeriod, rows: Ints, score: Floats) -> Proposal:
    """Without the reviews that are kept for unusual rows, and with no decline let through."""
    bundle, past = recent.bundle, recent.past
    policy, scores = bundle.policy.changed(let_through=None), Scores.of(score, bundle.calibrator)
    return policy.propose(scores, past.policy_rows(rows), past.ruling[rows])


def importance_of(recent: ReferencePeriod) -> dict[str, float]:
    sizes = quick_importance(recent.bundle, recent.rows.inputs, recent.score)
    own = {name: size for name, size in sizes.items() if name in recent.bundle.features}
    total = sum(own.values())
    return {name: rounded(size / total) for name, size in own.items()}


def of_features(
    recent: ReferencePeriod, names: list[str]
) -> tuple[dict[str, Distribution], list[str]]:
    """Those of the first features that can be compared, and the features that can't."""
    compared = [name for name in names if _is_comparable(recent, recent.bundle.features[name])]
    tried = {name: _of_feature(recent, name) for name in compared[:_MOST_FEATURES]}
    ageing = [name for name in names if name not in compared or not tried.get(name, True)]
    return {name: found for name, found in tried.items() if found}, ageing


def of_scores(recent: ReferencePeriod, importance: dict[str, float]) -> Distribution:
    return _distribution(recent, recent.score, recent.warm(recent.sample, importance), 0)


def _is_comparable(recent: ReferencePeriod, feature: Feature) -> bool:
    """Ages and known frauds pile up as time passes, and new ids are issued. A frequency says no
    more than its category, and leaps between a few values."""
    is_id = isinstance(feature, Number | Category) and feature.column in recent.keys
    piles_up = feature.reads_outcomes or isinstance(feature, Age)
    return not (is_id or piles_up or isinstance(feature, Weekday) or feature.group == "frequencies")


def _of_feature(recent: ReferencePeriod, name: str) -> Distribution | None:
    feature, values = recent.bundle.features[name], recent.rows.feature(name)
    length = signals.look_back(feature)
    warm = signals.coverage(recent.transactions.time, recent.rows.time, length) >= signals.FULL
    if np.count_nonzero(recent.calendar.sum(warm)) < (FEWEST_DAYS if length > DAY else 1):
        return None
    if isinstance(feature, Number) and recent.grows(values):
        return None
    return _distribution(recent, values, warm, feature.levels)


def _distribution(
    recent: ReferencePeriod, values: Floats, warm: Bools, levels: int
) -> Distribution:
    known = warm & np.isfinite(values)
    cuts: list[float] = list(range(min(levels, _MOST_PLACES)))
    if known.any() and not levels:
        weight = recent.past.stands_for[recent.sample][known]
        found = np.quantile(values[known], _QUANTILES, weights=weight, method="inverted_cdf")
        cuts = sorted(set(map(rounded, found)))
    parts = signals.in_parts(values, cuts, bool(levels))
    shares = tuple(baseline_of(recent.calendar.share(part, warm)) for part in parts)
    return Distribution(cuts=tuple(cuts), shares=shares)


def cold_alerts(bundle: Bundle, transactions: Transactions, end: int) -> float | None:
    """The highest daily alert rate in the week before position `end`, if nothing came before it."""
    if transactions.edges is not None or not any(f.length for f in bundle.all_features.values()):
        return None
    start = transactions.count_before(int(transactions.time[end - 1]) - _WEEK)
    own = slice(start, min(end, start + _MOST_ROWS))
    week = Transactions(
        row=transactions.row[own],
        id=None if transactions.id is None else transactions.id[own],
        time=transactions.time[own],
        amount=None if transactions.amount is None else transactions.amount[own],
        columns=transactions.columns[own],
        clock=transactions.clock,
        refused=None if transactions.refused is None else transactions.refused[own],
    )
    rows = np.arange(0, len(week), -(-len(week) // _SCORED))
    silence = Outcomes(build_log([], len(week)), week.time, bundle.label_delay)
    inputs = bundle.inputs(week, silence).rows(rows)
    proposal = propose(bundle, inputs, PolicyRows.of(week, rows)).proposal
    calendar = DailyTotals((week.time[rows] - week.time[0]) // DAY)
    alerts = calendar.sum(proposal.review | is_alert(proposal.fallback))
    # A thin day counts as an average one, or its few rows would set the rate.
    return rounded(float((alerts / calendar.rows.clip(min=calendar.rows.mean())).max()))
