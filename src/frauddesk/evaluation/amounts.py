"""Catches and alerts by the size of the payment."""

from itertools import pairwise

import numpy as np

from frauddesk.arrays import Bools, Floats
from frauddesk.data.outcomes import FRAUD, UNKNOWN
from frauddesk.evaluation.evidence import Evidence, Figures
from frauddesk.policy.prices import is_alert

_QUANTILES = (0.25, 0.5, 0.75, 0.9, 0.99)


def amount_bands(evidence: Evidence) -> Figures | None:
    if evidence.amount is None:
        return None
    bands = band_rows(evidence.amount)
    table = [{"name": name} | _band(evidence, rows) for name, rows in bands.items()]
    return {
        "bands": [band for band in table if band["rows"]],
        "top_tenth": _top_tenth(evidence, np.maximum(evidence.amount, 0)),
    }


def band_rows(amount: Floats) -> dict[str, Bools]:
    amount = np.maximum(amount, 0)  # keeps NaN, which falls in no band
    edges = [0.0, *_round_edges(amount[amount > 0]), np.inf]
    return {
        _name(low, high): (low <= amount) & (amount < high) for low, high in pairwise(edges)
    } | {"No amount": np.isnan(amount)}


def _top_tenth(evidence: Evidence, amount: Floats) -> Figures | None:
    frauds = amount[(evidence.label == FRAUD) & ~np.isnan(amount)]
    if not len(frauds):
        return None
    least = np.quantile(frauds, 0.9, method="higher")
    return {"from": least} | _band(evidence, amount >= least)


def _band(evidence: Evidence, rows: Bools) -> Figures:
    judged = len(evidence.counted) > 0
    if judged:
        rows = rows & (evidence.label != UNKNOWN)
    alert = rows & is_alert(evidence.trial.decision)
    fraud = rows[evidence.counted] & evidence.fraud
    caught = fraud & alert[evidence.counted]
    return {
        "rows": rows.sum(),
        "alerts": alert.sum(),
        "frauds": fraud.sum() if judged else None,
        "caught": caught.sum() if judged else None,
        "catch_rate": evidence.bootstrap.share(caught, fraud),
    }


def _round_edges(amount: Floats) -> list[float]:
    if not len(amount):
        return []
    return sorted({float(f"{edge:.1g}") for edge in np.quantile(amount, _QUANTILES)})


def _name(low: float, high: float) -> str:
    if high == np.inf:
        return f"{low:,.12g} and over"
    return f"{low:,.12g} to under {high:,.12g}" if low else f"Under {high:,.12g}"
