"""How the model's figures change as the time since it was fitted grows."""

import math
from itertools import pairwise

import numpy as np

from frauddesk.arrays import Ints
from frauddesk.config.durations import DAY, describe_duration
from frauddesk.evaluation.bootstrap import Estimate, undefined, verdict
from frauddesk.evaluation.evidence import Evidence, Figures
from frauddesk.evaluation.ranking import Ranking
from frauddesk.evaluation.wording import decimal
from frauddesk.parallel import in_parallel
from frauddesk.policy.prices import is_alert

_MOST_STAGES = 4
_FRAUDS_PER_STAGE = 25


def ageing(evidence: Evidence) -> Figures | None:
    """The counted rows in equal stretches of time: more of them where there are more frauds."""
    trial = evidence.trial
    if not evidence.fraud.any():
        return None
    time = trial.dataset.transactions.time[trial.test][evidence.counted]
    age = time - trial.dataset.timeline.cutoff
    count = int(np.clip(evidence.fraud.sum() // _FRAUDS_PER_STAGE, 2, _MOST_STAGES))
    edges = np.linspace(age[0], age[-1] + 1, count + 1)
    spans = [np.arange(*age.searchsorted(span)) for span in pairwise(edges)]
    spans = [rows for rows in spans if len(rows)]
    if len(spans) < 2:
        return None
    stages = in_parallel(lambda rows: _stage(evidence, rows, age[rows]), spans)
    first, last = stages[0], stages[-1]
    change = difference(last["average_precision"], first["average_precision"])
    trend = _trend(change)
    return {"stages": stages, "change": change, "trend": trend, "text": _say(first, last, trend)}


def difference(one: Estimate, other: Estimate) -> Estimate:
    """`one` less `other`, for figures of different rows, by Newcombe's square-and-add."""
    a, a_low, a_high = one["value"], one["low"] or 0, one["high"] or 0
    b, b_low, b_high = other["value"], other["low"] or 0, other["high"] or 0
    if a is None or b is None:
        return undefined()
    low, high = math.hypot(a - a_low, b_high - b), math.hypot(a_high - a, b - b_low)
    return Estimate(value=a - b, low=a - b - low, high=a - b + high)


def _stage(evidence: Evidence, among: Ints, age: Ints) -> Figures:
    rows, bootstrap = evidence.counted[among], evidence.bootstrap_of(among)
    ranking, fraud = Ranking.of(evidence.trial.score[rows], bootstrap), bootstrap.fraud
    return {
        "up_to": describe_duration(age[-1]),
        "mean_days": age.mean() / DAY,
        "rows": len(rows),
        "frauds": fraud.sum(),
        "average_precision": ranking.average_precision,
        "roc_auc": ranking.roc_auc,
        "recall": bootstrap.share(fraud & is_alert(evidence.trial.decision[rows]), fraud),
    }


def _trend(change: Estimate) -> str | None:
    if change["value"] is None:
        return None
    return {"better": "rises", "worse": "falls"}.get(verdict(change), "can't tell")


def _say(first: Figures, last: Figures, trend: str | None) -> str:
    if trend is None:
        return "The first or the last stretch has no fraud or nothing else, so no trend shows."
    before, after = (decimal(stage["average_precision"]["value"]) for stage in (first, last))
    opening = {"falls": "The model faded", "rises": "The model did better later"}
    return (
        f"{opening.get(trend, 'No change shows beyond chance')}: average precision was {before} "
        f"in its first {first['up_to']}, and {after} as its age neared {last['up_to']}."
    )
