"""Runs every check, and says in one place whether the model needs attention."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import get_args

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import DAY
from frauddesk.data.clock import Clock
from frauddesk.metrics.figures import Figures, masked, plain
from frauddesk.monitoring import drift, inputs, matured, workload
from frauddesk.monitoring.attacks import check_attacks
from frauddesk.monitoring.findings import CHECKS, CheckResult, HealthFinding, Kind, Level, unchecked
from frauddesk.monitoring.outcomes import check_reports, check_reviews, check_unmatched
from frauddesk.monitoring.run import MonitorRun
from frauddesk.wording import counted

HEALTH_VERSION = 1
_LINGERS = 3  # days for which a problem in the service still needs attention after its last day
_LEVELS: tuple[Level, ...] = get_args(Level)
_UNITS = {
    "ns": "nanosecond",
    "us": "microsecond",
    "ms": "millisecond",
    "s": "second",
    "h": "hour",
    "d": "day",
    "step": "step",
}
_RUN: dict[Kind, Callable[[MonitorRun], CheckResult]] = {
    "attacks": lambda watch: check_attacks(watch.bundle, watch.attacks),
    "inputs": inputs.check_inputs,
    "queue": workload.check_queue,
    "reports": check_reports,
    "matured": matured.check_matured,
    "alerts": workload.check_alerts,
    "reviews": check_reviews,
    "unmatched": check_unmatched,
    "features": drift.check_features,
    "scores": drift.check_scores,
}


def summarise_health(
    bundle: Bundle, source: str, watch: MonitorRun | None, problem: str | None, notes: Sequence[str]
) -> Figures:
    """`problem` is why the file could not be read; with no `watch`, not even in part."""
    if watch is None:
        results = {kind: unchecked("The file could not be read.") for kind in CHECKS}
        results["inputs"] = CheckResult()
    else:
        results = {kind: _aged(_RUN[kind](watch), watch) for kind in CHECKS}
    if problem:
        results["inputs"].findings.insert(0, inputs.unreadable(problem))
    clock, reference = bundle.reading.clock, bundle.reference
    broken = _status(results["inputs"]) == "attention"
    findings = [
        _finding(kind, finding, clock, watch, broken)
        for kind, result in results.items()
        for finding in result.findings
    ]
    findings.sort(key=lambda finding: _LEVELS.index(finding["level"]))
    urgent = sum(finding["level"] == "attention" for finding in findings)
    ran = sum(result.checked for result in results.values())
    headline = f"Nothing needs attention. {ran} of the {len(CHECKS)} checks could run."
    if urgent:
        headline = f"{counted(urgent, 'finding')} need{'s' * (urgent == 1)} attention."
    for week in results["matured"].figures.get("weeks", ()):
        week.update(first=_date(clock, week["first"]), last=_date(clock, week["last"]))
    words = {
        "findings": findings,
        "checks": [
            {"kind": kind, "name": CHECKS[kind], "status": _status(one), "note": one.note.strip()}
            for kind, one in results.items()
        ],
        "notes": list(notes),
        "data": {"name": source, "rows": 0} | (_data(watch) if watch else {}),
        "features": results["features"].figures,
    }
    figures = {kind: one.figures for kind, one in results.items() if kind not in ("inputs", *words)}
    summary: Figures = {
        "version": HEALTH_VERSION,
        "needs_attention": urgent > 0,
        "headline": headline,
        "model": bundle.id,
        "currency": bundle.reading.currency,
        "reference": reference
        and {"from": _moment(clock, reference.start), "to": _moment(clock, reference.end)},
    }
    return {**summary, **masked(words), **plain(figures)}


def _aged(result: CheckResult, watch: MonitorRun) -> CheckResult:
    """In a service, what has ended is over. Whatever happened in a file still has to be seen."""
    today = watch.calendar.days[-1]
    findings = [
        replace(finding, level="over")
        if watch.observed.live and finding.last is not None and today - finding.last > _LINGERS
        else finding
        for finding in result.findings
    ]
    return replace(result, findings=findings)


def _status(result: CheckResult) -> str:
    levels = {finding.level for finding in result.findings}
    quiet = "ok" if result.checked else "unchecked"
    return next((level for level in ("attention", "watch") if level in levels), quiet)


def _finding(
    kind: Kind, finding: HealthFinding, clock: Clock, watch: MonitorRun | None, broken: bool
) -> Figures:
    action, last = finding.action, finding.last
    if broken and kind in ("queue", "alerts", "features", "scores"):
        action = "Fix the broken input first, which may be the cause. " + action
    ended = watch and last is not None and last < watch.calendar.days[-1] - 1
    return {
        "kind": kind,
        "level": finding.level,
        "subject": finding.subject,
        "title": finding.title,
        "moved": finding.moved,
        "since": None if finding.first is None else _date(clock, finding.first),
        "until": _date(clock, last) if ended and last is not None else None,
        "action": action,
    }


def _data(watch: MonitorRun) -> Figures:
    clock = watch.observed.transactions.clock
    return {
        "rows": len(watch.time),
        "from": _moment(clock, watch.time[0]),
        "to": _moment(clock, watch.time[-1]),
        "days": [  # for an axis, so with no unit
            clock.show(day * DAY) if clock.counts else _date(clock, day)
            for day in watch.calendar.days.tolist()
        ],
        "transactions": watch.calendar.rows,
    }


def _date(clock: Clock, day: int) -> str:
    return _moment(clock, day * DAY) if clock.counts else str(date(1970, 1, 1) + timedelta(day))


def _moment(clock: Clock, moment: int) -> str:
    """A date or, where times count from an unknown start, words such as `second 86400`."""
    return f"{_UNITS[clock.counts]} {clock.show(moment)}" if clock.counts else clock.show(moment)
