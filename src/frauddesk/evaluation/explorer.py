"""The rows behind the report's explorer, which replays them under the reader's own settings."""

import numpy as np

from frauddesk.config.money import WEEKDAYS
from frauddesk.data.outcomes import FRAUD
from frauddesk.evaluation.cutoffs import spread_cutoffs
from frauddesk.evaluation.evidence import Evidence, Figures
from frauddesk.policy.prices import DECLINE, is_alert

# The cut-off stops where it would flag more. Every other row is approved at any setting, so
# totals describe those exactly and the report's size is bounded.
MOST_ROWS = 50_000
_STEPS = 200


def explorer_data(evidence: Evidence, most_rows: int = MOST_ROWS) -> Figures:
    trial, score = evidence.trial, evidence.shown_score
    cutoffs = spread_cutoffs(score, _STEPS, most_rows)
    # Step 0 flags nothing, and step s flags the scores from cutoffs[s - 1] up.
    step = (-cutoffs).searchsorted(-score) + 1
    rows = np.flatnonzero(step <= len(cutoffs))
    rows = rows[np.argsort(evidence.day[rows], kind="stable")]
    paid = np.zeros(len(score)) if evidence.amount is None else np.fmax(evidence.amount, 0)
    flagged = np.bincount(step[rows], minlength=len(cutoffs) + 1).cumsum()
    return {
        "cutoffs": cutoffs,
        "review_step": np.abs(flagged - (is_alert(trial.decision)).sum()).argmin(),
        "decline_step": np.abs(flagged - (trial.decision == DECLINE).sum()).argmin(),
        "days": evidence.days,
        "has_amount": evidence.amount is not None,
        "frauds": evidence.fraud.sum(),
        "fraud_amount": paid[evidence.label == FRAUD].sum(),
        "rows_per_day": np.unique(evidence.day[rows], return_counts=True)[1],
        # Null on the days that follow the reader's capacity.
        "own_capacity": [
            evidence.trial.settings.weekday_capacity.get(WEEKDAYS[weekday])
            for weekday in evidence.weekdays[np.unique(evidence.day[rows])]
        ],
        "step": step[rows],
        "label": evidence.label[rows],
        "amount": paid[rows],
    }
