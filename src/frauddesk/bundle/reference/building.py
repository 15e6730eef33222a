"""Takes the reference from the last weeks before the cutoff."""

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.past import Past
from frauddesk.bundle.reference import distributions, frauds, workload
from frauddesk.bundle.reference.cold_start import cold_alerts
from frauddesk.bundle.reference.model import Reference
from frauddesk.bundle.reference.recent import Recent
from frauddesk.bundle.reference.symptoms import usual_symptoms
from frauddesk.bundle.ruled import Ruled
from frauddesk.bundle.supervised import Supervised
from frauddesk.config.durations import HOUR


def with_reference(bundle: Bundle, ruled: Ruled, past: Past, fit: Supervised | None) -> Bundle:
    recent = Recent(bundle, ruled, past)
    time, transactions = past.time[recent.every], recent.transactions
    importance = distributions.importance_of(recent)
    features, ageing = distributions.of_features(recent, list(importance))
    volume, large_payments = workload.traffic(recent)
    demand, alerts, declines = zip(*workload.workloads(recent, fit, importance), strict=True)
    delays, large_fraud = frauds.report_delays(past), frauds.large_fraud(past)
    is_sample = ruled.dataset.stands_for is not None  # whose customers have lost their past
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
        scores=distributions.of_scores(recent, importance),
        volume=volume,
        large_payments=large_payments,
        demand=demand,
        alerts=alerts,
        declines=declines,
        cold_alerts=None if is_sample else cold_alerts(bundle, transactions, end),
        delays=delays,
        large_fraud=large_fraud,
        haunts=frauds.haunts_of(recent, delays, large_payments.least if large_payments else None),
        performance=frauds.expected(recent, fit, large_fraud),
    )
    return bundle.model_copy(update={"reference": reference})
