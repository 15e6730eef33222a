"""Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from frauddesk.policy.prices import DECISIONS
from frauddesk.service.health_metrics import HealthMetrics

_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"frauddesk_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"frauddesk_{name}", text, labels, registry=registry)

        decisions = counter("decisions", "Decisions answered, retries included.", "decision")
        self.decisions = {decision: decisions.labels(decision) for decision in DECISIONS}
        self.seconds = Histogram(
            "frauddesk_decision_seconds", "Time to answer.", buckets=_SECONDS, registry=registry
        )
        self.partial = counter("partial_history", "Decisions made on part of their history.")
        self.outcomes = counter("outcomes", "Outcomes received.", "matched")
        self.refusals = counter("refusals", "Requests answered with an error.", "status")
        self.unmatched = gauge("unmatched_outcomes", "Outcomes that match no transaction so far.")
        self.available = gauge("available", "1 if decisions can be stored, else 0.")
        self.model = gauge("model_info", "1 for the model that serves.", "model")
        self.health = HealthMetrics()
        registry.register(self.health)
