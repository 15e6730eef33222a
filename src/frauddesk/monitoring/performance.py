"""What decisions caught and cost, measured in one way for a backtest and for later periods."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betaincinv, gammaincinv

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.reference import Figure, Performance, rounded
from frauddesk.data.outcomes import FRAUD, UNKNOWN
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.features.declaration import key_columns
from frauddesk.metrics.evaluation import PeriodDecisions, counted_labels
from frauddesk.metrics.figures import Figures
from frauddesk.policy.actions import (
    APPROVE,
    CHALLENGE,
    DECLINE,
    REVIEW,
    Prices,
    is_alert,
    share_stopped,
)

_TAILS = np.array([0.025, 0.975])


@dataclass(frozen=True)
class LabelledDecisions:
    """Transactions whose outcomes are known, and what was decided on each."""

    transactions: Transactions
    schema: Schema
    position: Ints
    fraud: Bools
    weight: Floats
    decision: Labels
    probability: Floats | None

    def where(self, kept: Bools) -> "LabelledDecisions":
        return LabelledDecisions(
            self.transactions,
            self.schema,
            self.position[kept],
            self.fraud[kept],
            self.weight[kept],
            self.decision[kept],
            None if self.probability is None else self.probability[kept],
        )


def performance(
    source: Literal["backtest", "calibration"],
    rows: LabelledDecisions,
    bundle: Bundle,
    large: float | None,
) -> Performance:
    undeclined = rows.where(~np.isin(rows.decision, (DECLINE, CHALLENGE)))
    return Performance(
        source=source,
        overall=measure(rows, bundle, large),
        undeclined=measure(undeclined, bundle, large),
    )


def measure(rows: LabelledDecisions, bundle: Bundle, large: float | None) -> dict[str, Figure]:
    """The figures that are defined. Those of fraud's amounts count none as more than `large`."""
    if not len(rows.position):
        return {}
    telling = rows.where(rows.fraud | is_alert(rows.decision))
    sums, costs = _Sums(rows, telling), bundle.policy.costs
    fraud, decision = telling.fraud, telling.decision
    alert, review = is_alert(decision), decision == REVIEW
    paid = None if rows.transactions.amount is None else rows.transactions.amount[telling.position]
    money: Floats = np.where(fraud, 1.0 if paid is None else np.fmax(paid, 0), 0.0)
    stopped = share_stopped(decision, costs)
    figures = {
        "precision": sums.share(fraud * alert, alert),
        "review_precision": sums.share(fraud * review, review),
        "recall": sums.share(fraud * alert, fraud),
        "fraud_rate": sums.rate(fraud),
        "missed_rate": sums.rate(fraud * ~alert),
    }
    if large:
        figures["fraud_amount"] = sums.rate(money.clip(max=large), large)
        figures["missed_amount"] = sums.rate(money.clip(max=large) * ~alert, large)
    if rows.probability is not None and telling.probability is not None:
        figures["safe_rate"] = sums.rate(fraud * looks_safe(bundle, telling.probability, decision))
        cost = Prices.of(paid, len(fraud), costs).cost(decision, fraud.astype(float))
        figures["calibration"] = sums.rate(fraud, over=float(rows.probability @ rows.weight))
        figures["money_stopped"] = sums.share(money * stopped, money)
        figures["cost"] = sums.rate(cost, costs.review_cost + (large or costs.fraud_cost))
    return {name: figure for name, figure in figures.items() if figure}


def looks_safe(bundle: Bundle, probability: Floats, decision: Labels) -> Bools:
    """Approved, with less than the average risk. A new kind of fraud stands out most there."""
    safe: Bools = ~is_alert(decision) & (probability < (bundle.record.calibration_fraud_rate or 0))
    return safe


def _share(share: float, evidence: float) -> Figure:
    low, high = betaincinv(share * evidence + 0.5, (1 - share) * evidence + 0.5, _TAILS)
    return _figure(share, low, high, evidence)


def entity_codes(
    transactions: Transactions, schema: Schema, position: Ints, ids: Iterable[str] = ()
) -> list[Ints]:
    """For each entity, and each other column of `ids`, a number for each row's key. A row without
    one stands alone."""
    found = []
    for column in dict.fromkeys([*(key_columns(parts)[0] for parts in schema.entities), *ids]):
        codes = transactions.columns.get_column(column).alias("key").gather(position).rank("dense")
        known = codes.cast(float).to_numpy()
        alone = len(position) + 1 + np.arange(len(position))
        found.append(np.where(np.isnan(known), alone, known).astype(np.int64))
    return found


class _Sums:
    """Sums over the frauds and alerts, whose variance is that of the rows, of whole days or of
    whole entities, whichever is largest."""

    def __init__(self, rows: LabelledDecisions, telling: LabelledDecisions) -> None:
        transactions = rows.transactions
        day = transactions.clock.day(transactions.time[rows.position])
        self._traffic = np.bincount(day - day.min(), rows.weight)
        self._day = transactions.clock.day(transactions.time[telling.position]) - day.min()
        self._weight = telling.weight
        entities = entity_codes(transactions, rows.schema, telling.position)
        self._units = [*entities, np.arange(len(telling.position))]

    def share(self, part: Floats | Bools, whole: Floats | Bools) -> Figure | None:
        sizes = whole * self._weight
        if not (total := sizes.sum()):
            return None
        share = min(float(part @ self._weight / total), 1)
        surplus = part * self._weight - share * sizes
        variance = max(_squares(unit, surplus) for unit in (*self._units, self._day)) / total**2
        # Where nearly all rows agree, the surplus is too small to show how they bunch.
        most = total**2 / _squares(self._units[0 if min(share, 1 - share) < 0.1 else -1], sizes)
        return _share(share, min(share * (1 - share) / variance, most) if variance else most)

    def rate(
        self, values: Floats | Bools, size: float = 1, over: float | None = None
    ) -> Figure | None:
        """Per transaction, or over another total. `size` is an event's, if there were none."""
        over = self._traffic.sum() if over is None else over
        if not over:
            return None
        weighted = values * self._weight
        bunch = size
        if total := float(weighted.sum()):
            daily = np.bincount(self._day, weighted, len(self._traffic))
            surplus = daily - total * self._traffic / self._traffic.sum()
            bunch = max(surplus @ surplus, *(_squares(u, weighted) for u in self._units)) / total
        low, high = gammaincinv(total / bunch + np.array([0.5, 1]), _TAILS) * bunch / over
        return _figure(total / over, low, high, total / bunch, bunch=bunch, over=over)


def _squares(unit: Ints, values: Floats) -> float:
    return float(np.square(np.bincount(unit, values)).sum())


def _figure(value: float, low: float, high: float, evidence: float, **more: float) -> Figure:
    return Figure(
        value=rounded(value, 4),
        low=rounded(min(low, value), 4),
        high=rounded(max(high, value), 4),
        evidence=rounded(evidence),
        **{name: rounded(size, 4) for name, size in more.items()},
    )


def tested_performance(
    decided: PeriodDecisions, bundle: Bundle, test: Figures
) -> Performance | None:
    """`test` is the summary's, whose intervals are kept so that both reports show the same."""
    dataset = decided.dataset
    if dataset.outcomes is None or bundle.reference is None:
        return None
    labels = counted_labels(decided)
    if not (labels == FRAUD).any():
        return None
    weight = dataset.outcomes.log.weight
    judged = LabelledDecisions(
        dataset.transactions,
        dataset.schema,
        np.arange(decided.test.start, decided.test.stop),
        labels == FRAUD,
        np.ones(len(labels)) if weight is None else weight[decided.test],
        np.where(decided.explored, APPROVE, decided.decision).astype(np.int8),
        decided.probability,
    ).where(labels != UNKNOWN)
    found = performance("backtest", judged, bundle, bundle.reference.large_fraud)
    reported = () if decided.explored.any() else ("precision", "recall", "money_stopped")
    overall = {
        name: figure.model_copy(update=test[name])
        if name in reported and test[name]["value"] is not None
        else figure
        for name, figure in found.overall.items()
    }
    return found.model_copy(update={"overall": overall})
