"""Records what was usual in the last weeks before the cutoff, for `frauddesk monitor`."""

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.reference import Reference
from frauddesk.config.durations import HOUR
from frauddesk.training.prepare import PreparedData
from frauddesk.training.reference import frauds, period
from frauddesk.training.reference.period import (
    ReferencePeriod,
    cold_alerts,
    importance_of,
    of_features,
)
from frauddesk.training.reference.symptoms import usual_symptoms
from frauddesk.training.supervised import ScoredPast
from frauddesk.training.training_set import TrainingSet


def with_reference(
    bundle: Bundle, prepared: PreparedData, past: TrainingSet, fit: ScoredPast | None
) -> Bundle:
    recent = ReferencePeriod(bundle, prepared, past)
    time, transactions = past.time[recent.every], recent.transactions
    importance = importance_of(recent)
    features, ageing = of_features(recent, list(importance))
    volume, large_payments = period.traffic(recent)
    demand, alerts, declines = zip(*period.workloads(recent, fit, importance), strict=True)
    delays, large_fraud = frauds.report_delays(past), frauds.large_fraud(past)
    is_sample = prepared.dataset.stands_for is not None  # whose customers have lost their past
    end = past.rows.start + int(recent.every[-1]) + 1
    reference = Reference(
        start=int(time[0]) // HOUR * HOUR,
        end=int(time[-1]) // HOUR * HOUR + HOUR,
        age=recent.age,
        hours=recent.hours,
        importance=importance,
        symptoms=tuple(usual_symptoms(recent)),
        features=features,
        ageing=tuple(ageing),
        scores=period.of_scores(recent, importance),
        volume=volume,
        large_payments=large_payments,
        demand=demand,
        alerts=alerts,
        declines=declines,
        cold_alerts=None if is_sample else cold_alerts(bundle, transactions, end),
        delays=delays,
        large_fraud=large_fraud,
        fraud_segments=frauds.segments_of_fraud(
            recent, delays, large_payments.least if large_payments else None
        ),
        performance=frauds.expected(recent, fit, large_fraud),
    )
    return bundle.model_copy(update={"reference": reference})
