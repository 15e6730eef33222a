"""Prometheus metrics, and the log as a JSON object a line without card numbers or keys."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache

import orjson
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from frauddesk.config.serving import API_KEY_VARIABLE
from frauddesk.data.masking import mask_message
from frauddesk.policy.actions import decisions_of
from frauddesk.store.database import wall_clock
from frauddesk.store.health import HealthCheck
from frauddesk.store.keys import KEY_PATTERN

_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5)


class HealthMetrics(Collector):
    """Prometheus metrics from the last run of `frauddesk monitor`.

    Before the first run there are none, since 0 would say that all is well.
    """

    def __init__(self) -> None:
        self.check: HealthCheck | None = None

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if (check := self.check) is None:
            return
        summary, age = check.summary, (wall_clock() - check.checked_at) / 1e6
        yield _gauge("age_seconds", "Time since the model was last checked.", age)
        yield _gauge("needs_attention", "1 if any finding needs it.", summary["needs_attention"])
        checks = summary["checks"]
        urgent = {one["kind"]: one["status"] == "attention" for one in checks}
        yield _gauges("check_failing", "1 if the check needs attention.", "check", urgent)
        ran = {one["kind"]: one["status"] != "unchecked" for one in checks}
        yield _gauges("check_ran", "1 if the check had what it needs.", "check", ran)
        yield _gauges("figure", "What the checks measured.", "figure", _figures(check))


def _figures(check: HealthCheck) -> dict[str, float]:
    summary = check.summary
    queue, reports = summary["queue"], summary["reports"]
    figures = {
        "feature_drift": summary["features"].get("weighted"),
        "score_drift": summary["scores"].get("moved"),
        "reviews_judged_legitimate": summary["reviews"].get("legitimate"),
        **{name: one["value"] for name, one in summary["matured"].get("seen", {}).items()},
    }
    if queue and (capacity := sum(queue["capacity"][-7:])):
        figures["reviews_to_capacity"] = sum(queue["asked"][-7:]) / capacity
    if reports:
        figures |= {"frauds_reported": sum(reports["reported"]), "frauds_due": sum(reports["due"])}
    return {name: value for name, value in figures.items() if value is not None}


def _gauge(name: str, text: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"frauddesk_monitor_{name}", text, float(value))


def _gauges(name: str, text: str, label: str, values: dict[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"frauddesk_monitor_{name}", text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], float(value))
    return family


class Metrics:
    """The service's Prometheus metrics."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"frauddesk_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"frauddesk_{name}", text, labels, registry=registry)

        decisions = counter("decisions", "Decisions answered, retries included.", "decision")
        self.decided = cache(decisions.labels)
        for decision in decisions_of(challenge=False):
            self.decided(decision)
        self.seconds = Histogram(
            "frauddesk_decision_seconds", "Time to answer.", buckets=_SECONDS, registry=registry
        )
        self.partial = counter("partial_history", "Decisions made on part of their history.")
        self.outcomes = counter("outcomes", "Outcomes received.", "matched")
        self.processor_events = counter(
            "processor_events", "Signed events received.", "processor", "result"
        )
        self.refusals = counter("refusals", "Requests answered with an error.", "status")
        self.unmatched = gauge("unmatched_outcomes", "Outcomes that match no transaction so far.")
        self.available = gauge("available", "1 if decisions can be stored, else 0.")
        self.model = gauge("model_info", "1 for the model that serves.", "model")
        self.policy = gauge("policy_version", "The version of the policy that decides.")
        self.incidents = gauge("open_incidents", "Attacks that are under way.")
        self.attempts = gauge("open_incident_attempts", "Their transactions that tripped a guard.")
        self.stood_down = gauge("guards_stood_down", "1 if they did so in an open incident.")
        self.health = HealthMetrics()
        registry.register(self.health)


class JsonLines(logging.Formatter):
    """Formats the log as a JSON object a line.

    Further fields come from `extra={"facts": {...}}`.
    """

    def format(self, record: logging.LogRecord) -> str:
        fields = {"message": record.getMessage(), **getattr(record, "facts", {})}
        if record.exc_info:
            fields["error"] = self.formatException(record.exc_info)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
        }
        line |= {name: _safe(v) if isinstance(v, str) else v for name, v in fields.items()}
        return orjson.dumps(line).decode()


def _safe(text: str) -> str:
    if given := os.environ.get(API_KEY_VARIABLE, "").strip():
        text = re.sub(rf"(?<!\w){re.escape(given)}(?!\w)", "[key]", text)
    return mask_message(re.sub(KEY_PATTERN, "[key]", text)).encode(errors="replace").decode()


@contextmanager
def json_logs() -> Iterator[None]:
    """Send our log and the web server's to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    loggers = [logging.getLogger(name) for name in ("frauddesk", "uvicorn", "asyncio")]
    loggers[0].setLevel(logging.INFO)
    for logger in loggers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
