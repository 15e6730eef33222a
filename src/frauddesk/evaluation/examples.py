"""Single transactions that show what the figures mean."""

from dataclasses import asdict

import numpy as np

from frauddesk.data.outcomes import FRAUD, LEGITIMATE
from frauddesk.evaluation.evidence import Evidence, Figures
from frauddesk.evaluation.plain import masked
from frauddesk.policy.prices import DECISIONS, is_alert

_MISSES, _ALERTS = 10, 10
_OUTCOMES = {FRAUD: "fraud", LEGITIMATE: "legitimate"}


def costliest_misses(evidence: Evidence) -> list[Figures]:
    approved = ~is_alert(evidence.trial.decision[evidence.counted])
    missed = np.flatnonzero(evidence.fraud & approved)
    worst = missed[np.argsort(-evidence.prices.loss[missed], kind="stable")[:_MISSES]]
    return [_describe(evidence, row) for row in evidence.counted[worst]]


def sample_alerts(evidence: Evidence) -> list[Figures]:
    """Alerts evenly spaced from the riskiest to the least risky, so that none is cherry-picked."""
    trial = evidence.trial
    alerts = np.flatnonzero(is_alert(trial.decision))
    with_outcome = np.intersect1d(alerts, evidence.counted, assume_unique=True)
    alerts = with_outcome if len(with_outcome) else alerts
    if not len(alerts):
        return []
    ranked = alerts[np.argsort(-trial.score[alerts], kind="stable")]
    rows = ranked[np.unique(np.linspace(0, len(ranked) - 1, _ALERTS).round().astype(np.int64))]
    return [
        _describe(evidence, row) | {"reasons": masked([asdict(reason) for reason in reasons])}
        for row, reasons in zip(rows, trial.reasons(rows), strict=True)
    ]


def _describe(evidence: Evidence, row: int) -> Figures:
    trial, transactions = evidence.trial, evidence.trial.dataset.transactions
    position = int(trial.test.start + row)
    name = None if transactions.id is None else transactions.id[position]
    return {
        "row": transactions.row[position],
        # One long id in ten passes for a card number by chance, and must stay searchable.
        "id": masked(name) if trial.dataset.schema.id_holds_cards else name,
        "time": transactions.clock.show(transactions.time[position]),
        "amount": None if evidence.amount is None else evidence.amount[row],
        "score": evidence.shown_score[row],
        "decision": DECISIONS[trial.decision[row]],
        "explored": trial.explored[row],
        "outcome": _OUTCOMES.get(int(evidence.label[row])),
    }
