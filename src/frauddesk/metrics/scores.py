"""Whether the probabilities mean what they say, how they age, and how the detectors compare."""

import math
from itertools import pairwise

import numpy as np

from frauddesk.arrays import Floats, Ints
from frauddesk.config.durations import DAY, describe_duration
from frauddesk.data.outcomes import FRAUD
from frauddesk.metrics.bootstrap import Estimate, reciprocal, undefined, verdict
from frauddesk.metrics.evaluation import Evaluation
from frauddesk.metrics.figures import Figures
from frauddesk.metrics.ranking import Ranking, daily_top, flagged, spread_cutoffs
from frauddesk.parallel import in_parallel
from frauddesk.policy.actions import is_alert
from frauddesk.wording import counted, decimal, percent

_EDGES = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6)
_FEW_FRAUDS = 50

_MOST_STAGES = 4
_FRAUDS_PER_STAGE = 25

_STEPS = 150
_ORDINARY_POINTS, _UNUSUAL_POINTS, _FRAUD_POINTS = 1500, 300, 700


def reliability(evaluation: Evaluation) -> Figures | None:
    if not evaluation.priced:
        return None
    probability, fraud = evaluation.shown_score[evaluation.counted], evaluation.fraud
    band = np.digitize(probability, _EDGES)
    bands = [band == number for number in np.unique(band)]
    mean = float(probability.mean())
    rate = evaluation.bootstrap.share(fraud, np.ones(len(fraud)))
    return {
        "mean_probability": mean,
        "within_interval": _holds(rate, mean),
        "explanation": _explain(evaluation, mean, rate),
        "bins": [
            {
                "rows": rows.sum(),
                "frauds": (rows & fraud).sum(),
                "mean_probability": probability[rows].mean(),
                "fraud_rate": evaluation.bootstrap.share(rows & fraud, rows),
            }
            for rows in bands
        ],
    }


def _holds(rate: Estimate, value: float) -> bool:
    return (rate["low"] or 0) <= value <= (rate["high"] or 0)


def _explain(evaluation: Evaluation, mean: float, rate: Estimate) -> str:
    """Where the mean probability lies, and if it is off, what the data shows of the cause."""
    seen, fit = rate["value"] or 0, evaluation.decided.fit
    place = "within" if _holds(rate, mean) else "above" if mean > seen else "below"
    sentences = [
        f"The mean probability is {percent(mean)}, {place} the interval of the test period's fraud "
        f"rate of {percent(seen)} ({percent(rate['low'])} to {percent(rate['high'])})."
    ]
    if place == "within":
        return sentences[0]
    before = fit.calibration_fraud_rate
    if before is None:
        sentences.append("The data does not show why.")
    elif not _holds(rate, before) and (before > seen) == (mean > seen):
        sentences.append(
            f"The fraud rate {'fell' if before > seen else 'rose'} from {percent(before)} on the "
            "rows that set the calibration, and the scores did not follow it all the way."
        )
    else:
        sentences.append(
            f"The fraud rate, {percent(before)} on the rows that set the calibration, does not "
            f"explain this: the test rows look {'riskier' if mean > seen else 'safer'} to the "
            "model than they were, so the traffic or the kind of fraud has changed."
        )
    frauds = sum(period.frauds or 0 for period in fit.periods if period.name == "calibrate")
    if 0 < frauds < _FEW_FRAUDS:
        sentences.append(f"The calibration rests on only {counted(frauds, 'fraud')}.")
    if mean > seen and evaluation.decided.dataset.timeline.delay:
        sentences.append("Frauds that are still unreported after the label delay would add to it.")
    return " ".join(sentences)


def ageing(evaluation: Evaluation) -> Figures | None:
    """The counted rows in equal stretches of time: more of them where there are more frauds."""
    decided = evaluation.decided
    if not evaluation.fraud.any():
        return None
    time = decided.dataset.transactions.time[decided.test][evaluation.counted]
    fitted_at = np.array([p.start for p in decided.periods] or [decided.dataset.timeline.cutoff])
    age = time - fitted_at[fitted_at.searchsorted(time, "right") - 1]
    count = int(np.clip(evaluation.fraud.sum() // _FRAUDS_PER_STAGE, 2, _MOST_STAGES))
    edges = np.linspace(age.min(), age.max() + 1, count + 1)
    spans = [np.flatnonzero((start <= age) & (age < end)) for start, end in pairwise(edges)]
    spans = [rows for rows in spans if len(rows)]
    if len(spans) < 2:
        return None
    stages = in_parallel(lambda rows: _stage(evaluation, rows, age[rows]), spans)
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


def _stage(evaluation: Evaluation, among: Ints, age: Ints) -> Figures:
    rows, bootstrap = evaluation.counted[among], evaluation.bootstrap_of(among)
    ranking, fraud = Ranking.of(evaluation.decided.score[rows], bootstrap), bootstrap.fraud
    return {
        "up_to": describe_duration(age.max()),
        "mean_days": age.mean() / DAY,
        "rows": len(rows),
        "frauds": fraud.sum(),
        "average_precision": ranking.average_precision,
        "roc_auc": ranking.roc_auc,
        "recall": bootstrap.share(fraud & is_alert(evaluation.decided.decision[rows]), fraud),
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


def compare_detectors(evaluation: Evaluation) -> Figures | None:
    """Each detector alone, and the overlap of their daily top places."""
    scores = evaluation.decided.unusualness
    if not scores:
        return None
    places = max(evaluation.decided.capacity, 1)
    tops = in_parallel(lambda score: daily_top(score, evaluation.day, places), scores.values())
    top = dict(zip(scores, tops, strict=True))
    return {
        "k": places,
        "table": in_parallel(lambda name: _detector(evaluation, name, top), scores),
        "points": _points(evaluation),
    }


def _detector(evaluation: Evaluation, name: str, top: dict[str, Floats]) -> Figures:
    score, counted, fraud = (
        evaluation.decided.unusualness[name],
        evaluation.counted,
        evaluation.fraud,
    )
    ranking = Ranking.of(score[counted], evaluation.bootstrap)
    alerts = top[name][counted]
    return {
        "name": name,
        "average_precision": ranking.average_precision,
        "roc_auc": ranking.roc_auc,
        "recall": evaluation.bootstrap.share(alerts * fraud, fraud),
        "alerts_per_fraud": reciprocal(evaluation.bootstrap.share(alerts * fraud, alerts)),
        "agreement": {
            other: np.minimum(top[name], held).sum() / top[name].sum()
            for other, held in top.items()
        },
        "curve": flagged(evaluation, score, spread_cutoffs(score, _STEPS, len(score))),
    }


def _points(evaluation: Evaluation) -> Figures:
    """A sample to plot. A random one alone would leave the area around the cut-off empty."""
    scores = evaluation.decided.unusualness
    random = np.random.default_rng(evaluation.decided.settings.seed)

    def sample(rows: Ints, size: int) -> Ints:
        return np.sort(random.choice(rows, min(size, len(rows)), replace=False))

    rows = evaluation.counted if len(evaluation.counted) else np.arange(len(evaluation.label))
    is_fraud = evaluation.label[rows] == FRAUD
    others = rows[~is_fraud]
    highest = np.max(list(scores.values()), axis=0)[others]
    unusual = others[np.argsort(-highest, kind="stable")[:_UNUSUAL_POINTS]]
    chosen = {
        "ordinary": np.union1d(sample(others, _ORDINARY_POINTS), unusual),
        "fraud": sample(rows[is_fraud], _FRAUD_POINTS),
    }
    return {
        kind: {name: score[points].round(4) for name, score in scores.items()}
        for kind, points in chosen.items()
    }
