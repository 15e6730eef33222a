"""Prometheus metrics from the last run of `frauddesk monitor` on the model that serves."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from frauddesk.store.database import wall_clock
from frauddesk.store.health import Check


class HealthMetrics(Collector):
    """Before the first run there are none, since 0 would say that all is well."""

    def __init__(self) -> None:
        self.check: Check | None = None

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


def _figures(check: Check) -> dict[str, float]:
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
