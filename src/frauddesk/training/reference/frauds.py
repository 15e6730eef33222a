"""The fraud that is to be expected: how much, where, how soon reported, and how well caught."""

import numpy as np

from frauddesk.arrays import Floats, Ints, Labels, take
from frauddesk.bundle.reference import Figure, FraudSegments, Performance, rounded
from frauddesk.config.durations import HOUR
from frauddesk.data.outcomes import FRAUD, UNKNOWN
from frauddesk.data.timeline import paid_fraud_curve
from frauddesk.features import Category
from frauddesk.monitoring.performance import LabelledDecisions, measure, performance
from frauddesk.monitoring.signals import MonitoredRows, segments
from frauddesk.policy.actions import APPROVE, REVIEW
from frauddesk.policy.capacity import allocate
from frauddesk.policy.thresholds import in_full
from frauddesk.training.reference.period import LONGEST, ReferencePeriod, proposal_of
from frauddesk.training.supervised import ScoredPast
from frauddesk.training.training_set import TrainingSet

_FEWEST_REPORTS = 10
_AMPLE_EVIDENCE = 100  # independent frauds
_RARE_IN_IDS = 0.25  # share of the rows whose value is rare or new
_STEPS = 40  # of the label-delay curve


def report_delays(past: TrainingSet) -> tuple[int, ...]:
    curve = past.outcomes and paid_fraud_curve(past.outcomes, past.cutoff)
    if not curve or curve.reports < _FEWEST_REPORTS:
        return ()
    delays = curve.delays[curve.shares.searchsorted((np.arange(_STEPS) + 0.5) / _STEPS)]
    return tuple((-(-delays // HOUR) * HOUR).tolist())


def large_fraud(past: TrainingSet) -> float | None:
    if past.amount is None or not (paid := (past.labels == FRAUD) & (past.amount > 0)).any():
        return None
    return rounded(float(np.quantile(past.amount[paid], 0.95)), 2)


def segments_of_fraud(
    recent: ReferencePeriod, delays: tuple[int, ...], large: float | None
) -> FraudSegments | None:
    """Young rows count too, by the share of their fraud that has been reported."""
    bundle, past = recent.bundle, recent.past
    if past.outcomes is None or not past.frauds:
        return None
    labels = past.known(past.cutoff) if delays else past.labels
    reported = (labels != UNKNOWN).astype(float)
    if delays:
        share = np.searchsorted(delays, past.cutoff - past.time, side="right") / len(delays)
        reported = share * ((labels != UNKNOWN) | ~past.outcomes.log.unknowable[past.order])
    if not reported.any():
        return None
    first = past.count_before(int(past.time[reported > 0][-1]) - LONGEST)
    frauds = first + np.flatnonzero(labels[first:] == FRAUD)
    position = frauds + past.rows.start
    rows = MonitoredRows(
        recent.transactions, bundle.reading, position, recent.prepared.inputs.rows(position)
    )
    names, ids = [], []
    for name, feature in bundle.features.items():
        if isinstance(feature, Category) and feature.column not in recent.keys:
            # Shops and devices are hit by turns as a matter of course.
            if np.mean(recent.rows.feature(name) == feature.levels) > _RARE_IN_IDS:
                ids.append(feature.column)
            else:
                names.append(name)
    return FraudSegments(
        over=rounded(float(reported[first:] @ past.weight[first:]), 4),
        frauds=rounded(float(past.weight[frauds].sum()), 4),
        segments=segments(rows, names, ids, past.weight[frauds], large),
        ids=tuple(ids),
    )


def expected(
    recent: ReferencePeriod, fit: ScoredPast | None, large: float | None
) -> Performance | None:
    bundle = recent.bundle
    if not (fit and bundle.calibrator and len(rows := fit.scored_rows)):
        return None
    probability = bundle.calibrator.probability(fit.scores)
    judged = _judged(recent, rows, _granted(recent, rows, fit.scores), probability)
    found = performance("calibration", judged, bundle, large)
    if (rate := found.overall.get("fraud_rate")) and rate.evidence < _AMPLE_EVIDENCE:
        return found.model_copy(update={"overall": found.overall | _all_fraud(recent, large)})
    return found


def _all_fraud(recent: ReferencePeriod, large: float | None) -> dict[str, Figure]:
    """These figures need no scores, so they can rest on a longer past."""
    past = recent.past
    rows = np.flatnonzero(past.labels != UNKNOWN)
    rows = rows[past.time[rows] > past.time[rows[-1]] - LONGEST]
    judged = _judged(recent, rows, np.full(len(rows), APPROVE, np.int8), None)
    figures = measure(judged, recent.bundle, large)
    return {name: figure for name, figure in figures.items() if name.startswith("fraud_")}


def _judged(
    recent: ReferencePeriod, rows: Ints, decision: Labels, probability: Floats | None
) -> LabelledDecisions:
    past, labels = recent.past, recent.past.labels[rows]
    return LabelledDecisions(
        recent.transactions,
        recent.bundle.reading,
        rows + past.rows.start,
        labels == FRAUD,
        past.weight[rows],
        decision,
        probability,
    ).where(labels != UNKNOWN)


def _granted(recent: ReferencePeriod, rows: Ints, score: Floats) -> Labels:
    """The decisions, with each sampled row taking as many places as it stands for."""
    past, proposal = recent.past, proposal_of(recent, rows, score)
    copies = in_full(np.flatnonzero(proposal.review), past.stands_for[rows])
    granted = allocate(recent.bundle.policy, take(proposal, copies)).decision == REVIEW
    decision = proposal.fallback.copy()
    decision[copies[granted]] = REVIEW
    return decision
