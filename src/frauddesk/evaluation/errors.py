"""Missed frauds and false alerts, sorted by the cause that the data shows."""

import numpy as np
import polars as pl

from frauddesk.arrays import Bools
from frauddesk.data.audit.evidence import values_of
from frauddesk.data.outcomes import FRAUD, LEGITIMATE
from frauddesk.data.ties import side_by_side, tied_rows
from frauddesk.evaluation.entities import EntityPast
from frauddesk.evaluation.evidence import Evidence, Figures
from frauddesk.policy.prices import is_alert

# A busy merchant always has some fraud that is not reported yet, which explains nothing.
_TELLING = 3


def errors_by_cause(evidence: Evidence, entities: list[EntityPast]) -> Figures | None:
    """Each error counts once, under the first cause that applies."""
    trial, counted, fraud = evidence.trial, evidence.counted, evidence.fraud
    if not len(counted):
        return None
    alert = is_alert(trial.decision[counted])
    cost = evidence.cost(trial.decision)
    copies, disputed = _identical_rows(evidence)
    ruled = [r.hits & (r.decision_with != r.decision_without) for r in trial.rules if r.in_force]
    # Each cause's rows, or None where this data can't show it, and which rows it can explain.
    causes = {
        "conflicting_labels": (_reported_both_ways(evidence) | disputed, True),
        "duplicate": (copies, True),
        **({"rule": (np.any(ruled, axis=0), True)} if ruled else {}),
        "queue_full": (trial.crowded_out, fraud),
        "late_label": (_late_labels(evidence, entities), fraud),
        "unavailable_feature": (trial.unavailable, True),
        "bad_decision": (np.ones(len(evidence.day), bool), True),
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
                "cost": cost[own].sum() if evidence.priced else None,
                "share": None if cause == "bad_decision" else rows[counted].mean(),
            }
        )
    return {
        "missed": (fraud & ~alert).sum(),
        "false_alerts": (alert & ~fraud).sum(),
        "cost": cost[alert != fraud].sum() if evidence.priced else None,
        "causes": table,
    }


def _reported_both_ways(evidence: Evidence) -> Bools:
    dataset = evidence.trial.dataset
    said = np.zeros((2, len(dataset.transactions)), bool)
    if dataset.outcomes:
        log = dataset.outcomes.log
        known = log.known_at < dataset.timeline.end
        said[log.fraud[known].astype(int), log.position[known]] = True
    both: Bools = (said[0] & said[1])[evidence.trial.test]
    return both


def _identical_rows(evidence: Evidence) -> tuple[Bools | None, Bools]:
    """The rows that repeat an earlier one apart from the id, and those whose twin has the
    opposite label. Without an amount or an entity, rows can be alike by chance."""
    trial, dataset = evidence.trial, evidence.trial.dataset
    copies, disputed = np.zeros((2, len(evidence.day)), bool)
    if evidence.amount is None and not dataset.schema.entities:
        return None, disputed
    time = dataset.transactions.time[trial.test]
    rows = tied_rows(time)
    keys = trial.audit.keys_only | {part for key in dataset.schema.entities for part in key}
    names = [n for n in dataset.schema.columns if n not in trial.audit.excluded or n in keys]
    parts = [pl.Series(time), *(values_of(dataset, name)[trial.test] for name in names)]
    if evidence.amount is not None:
        parts.append(pl.Series(evidence.amount))
    content = side_by_side(part.gather(rows) for part in parts)
    _, first, twin = np.unique(content.hash_rows(), return_index=True, return_inverse=True)
    copies[rows] = first[twin] != np.arange(len(rows))
    frauds, good = (np.bincount(twin, evidence.label[rows] == to) for to in (FRAUD, LEGITIMATE))
    disputed[rows] = (frauds * good > 0)[twin]
    return copies, disputed


def _late_labels(evidence: Evidence, entities: list[EntityPast]) -> Bools | None:
    if not (entities and evidence.trial.dataset.timeline.delay):
        return None
    late, fraud = np.zeros(len(evidence.day), bool), evidence.fraud
    for entity in entities:
        own = entity.unreported[evidence.counted]
        if own[fraud].sum() * (~fraud).sum() >= _TELLING * own[~fraud].sum() * fraud.sum():
            late |= entity.unreported
    return late
