"""Missed frauds and false alerts by their cause, and single transactions as examples."""

from dataclasses import asdict

import numpy as np
import polars as pl

from frauddesk.arrays import Bools
from frauddesk.audit.evidence import values_of
from frauddesk.data.outcomes import FRAUD, LEGITIMATE
from frauddesk.data.rows.order import side_by_side, tied_rows
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.metrics.figures import Figures, masked
from frauddesk.metrics.groups import EntityHistory
from frauddesk.policy.actions import DECISIONS, is_alert

# A busy merchant always has some fraud that is not reported yet, which explains nothing.
_TELLING = 3

_MISSES, _ALERTS = 10, 10
_OUTCOMES = {FRAUD: "fraud", LEGITIMATE: "legitimate"}


def errors_by_cause(evaluation: Evaluation, entities: list[EntityHistory]) -> Figures | None:
    """Each error counts once, under the first cause that applies."""
    decided, counted, fraud = evaluation.decided, evaluation.counted, evaluation.fraud
    if not len(counted):
        return None
    alert = is_alert(decided.decision[counted])
    cost = evaluation.cost(decided.decision)
    copies, disputed = _identical_rows(evaluation)
    ruled = [r.hits & (r.decision_with != r.decision_without) for r in decided.rules if r.in_force]
    # Each cause's rows, or None where this data can't show it, and which rows it can explain.
    causes = {
        "conflicting_labels": (_reported_both_ways(evaluation) | disputed, True),
        "duplicate": (copies, True),
        **({"rule": (np.any(ruled, axis=0), True)} if ruled else {}),
        "queue_full": (decided.crowded_out, fraud),
        "late_label": (_late_labels(evaluation, entities), fraud),
        "unavailable_feature": (decided.unavailable, True),
        "bad_decision": (np.ones(len(evaluation.day), bool), True),
    }
    left, table = alert != fraud, []
    for cause, (rows, explains) in causes.items():
        if rows is None:
            table.append(
                {"cause": cause} | dict.fromkeys(("missed", "false_alerts", "cost", "share"))
            )
            continue
        own = left & rows[counted] & explains
        left = left & ~own
        table.append(
            {
                "cause": cause,
                "missed": (own & fraud).sum(),
                "false_alerts": (own & ~fraud).sum(),
                "cost": cost[own].sum() if evaluation.priced else None,
                "share": None if cause == "bad_decision" else rows[counted].mean(),
            }
        )
    return {
        "missed": (fraud & ~alert).sum(),
        "false_alerts": (alert & ~fraud).sum(),
        "cost": cost[alert != fraud].sum() if evaluation.priced else None,
        "causes": table,
    }


def _reported_both_ways(evaluation: Evaluation) -> Bools:
    dataset = evaluation.decided.dataset
    said = np.zeros((2, len(dataset.transactions)), bool)
    if dataset.outcomes:
        log = dataset.outcomes.log
        known = log.known_at < dataset.timeline.end
        said[log.fraud[known].astype(int), log.position[known]] = True
    both: Bools = (said[0] & said[1])[evaluation.decided.test]
    return both


def _identical_rows(evaluation: Evaluation) -> tuple[Bools | None, Bools]:
    """The rows that repeat an earlier one apart from the id, and those whose twin has the
    opposite label. Without an amount or an entity, rows can be alike by chance."""
    decided, dataset = evaluation.decided, evaluation.decided.dataset
    copies, disputed = np.zeros((2, len(evaluation.day)), bool)
    if evaluation.amount is None and not dataset.schema.entities:
        return None, disputed
    time = dataset.transactions.time[decided.test]
    rows = tied_rows(time)
    keys = decided.audit.keys_only | {part for key in dataset.schema.entities for part in key}
    names = [n for n in dataset.schema.columns if n not in decided.audit.excluded or n in keys]
    parts = [pl.Series(time), *(values_of(dataset, name)[decided.test] for name in names)]
    if evaluation.amount is not None:
        parts.append(pl.Series(evaluation.amount))
    content = side_by_side(part.gather(rows) for part in parts)
    _, first, twin = np.unique(content.hash_rows(), return_index=True, return_inverse=True)
    copies[rows] = first[twin] != np.arange(len(rows))
    frauds, good = (np.bincount(twin, evaluation.label[rows] == to) for to in (FRAUD, LEGITIMATE))
    disputed[rows] = (frauds * good > 0)[twin]
    return copies, disputed


def _late_labels(evaluation: Evaluation, entities: list[EntityHistory]) -> Bools | None:
    if not (entities and evaluation.decided.dataset.timeline.delay):
        return None
    late, fraud = np.zeros(len(evaluation.day), bool), evaluation.fraud
    for entity in entities:
        own = entity.unreported[evaluation.counted]
        if own[fraud].sum() * (~fraud).sum() >= _TELLING * own[~fraud].sum() * fraud.sum():
            late |= entity.unreported
    return late


def costliest_misses(evaluation: Evaluation) -> list[Figures]:
    approved = ~is_alert(evaluation.decided.decision[evaluation.counted])
    missed = np.flatnonzero(evaluation.fraud & approved)
    worst = missed[np.argsort(-evaluation.prices.loss[missed], kind="stable")[:_MISSES]]
    return [_describe(evaluation, row) for row in evaluation.counted[worst]]


def sample_alerts(evaluation: Evaluation) -> list[Figures]:
    """Alerts evenly spaced from the riskiest to the least risky, so that none is cherry-picked."""
    decided = evaluation.decided
    alerts = np.flatnonzero(is_alert(decided.decision))
    with_outcome = np.intersect1d(alerts, evaluation.counted, assume_unique=True)
    alerts = with_outcome if len(with_outcome) else alerts
    if not len(alerts):
        return []
    ranked = alerts[np.argsort(-decided.score[alerts], kind="stable")]
    rows = ranked[np.unique(np.linspace(0, len(ranked) - 1, _ALERTS).round().astype(np.int64))]
    return [
        _describe(evaluation, row) | {"reasons": masked([asdict(reason) for reason in reasons])}
        for row, reasons in zip(rows, decided.reasons(rows), strict=True)
    ]


def _describe(evaluation: Evaluation, row: int) -> Figures:
    decided, transactions = evaluation.decided, evaluation.decided.dataset.transactions
    position = int(decided.test.start + row)
    name = None if transactions.id is None else transactions.id[position]
    return {
        "row": transactions.row[position],
        # One long id in ten passes for a card number by chance, and must stay searchable.
        "id": masked(name) if decided.dataset.schema.id_holds_cards else name,
        "time": transactions.clock.show(transactions.time[position]),
        "amount": None if evaluation.amount is None else evaluation.amount[row],
        "score": evaluation.shown_score[row],
        "decision": DECISIONS[decided.decision[row]],
        "explored": decided.explored[row],
        "outcome": _OUTCOMES.get(int(evaluation.label[row])),
    }
