"""Periods whose labels are in, against what the model's test led us to expect."""

from functools import partial

import numpy as np
from scipy.special import ndtr

from frauddesk.arrays import Bools
from frauddesk.bundle.reference import Figure, angle
from frauddesk.data.outcomes import FRAUD, UNKNOWN
from frauddesk.metrics.bootstrap import Estimate, reciprocal, undefined
from frauddesk.metrics.figures import Figures
from frauddesk.monitoring.drift import SHORT_HISTORY
from frauddesk.monitoring.findings import (
    CHANCE,
    DOWN,
    REFIT,
    UP,
    CheckResult,
    HealthFinding,
    chance_of,
    unchecked,
)
from frauddesk.monitoring.outcomes import why_no_outcomes, why_nothing_expected
from frauddesk.monitoring.performance import LabelledDecisions, measure
from frauddesk.monitoring.run import MonitorRun
from frauddesk.policy.actions import CHALLENGE, DECLINE, REVIEW
from frauddesk.wording import money, number, percent

_SHARES = {
    "precision": "Precision",
    "recall": "Recall",
    "money_stopped": "The share of fraud money stopped",
}
_TESTS = (
    *((name, DOWN) for name in _SHARES),
    ("calibration", UP),
    ("calibration", DOWN),
    ("cost", UP),
)
_WINDOWS = (7, 14, 28)  # days, up to the latest that has matured; the whole period is tested too
_LOOKS = 3  # the windows, and successive days, hold nearly the same rows and so are few tests
_SHARE_FALL, _RATE_CHANGE = 0.8, 1.5
_MOSTLY = 0.8
_WEEKS_SHOWN = 13
_STUB = 3  # days, which are too few to show as a week
_SOURCES = {"backtest": "the backtest", "calibration": "the out-of-time calibration scores"}


def check_matured(watch: MonitorRun) -> CheckResult:
    if why := why_no_outcomes(watch):
        return unchecked(why)
    if not watch.matured.any():
        return unchecked("No transaction is older than the label delay yet.")
    if watch.fitted_on[watch.matured].all():
        return unchecked(
            f"The {watch.matured.sum():,} matured transactions were decided by earlier models, and "
            "this one was fitted on their period, so they can't test it. Later ones have not "
            "matured yet."
        )
    due = watch.matured & watch.testable
    counted = due & (watch.known != UNKNOWN)
    declined, reviewed = (due & (watch.decision == made) for made in (DECLINE, REVIEW))
    # Unless enough declines were let through to stand for the rest, both sides leave them out.
    # The same goes for challenges, of which only those that were passed have outcomes.
    challenged = due & (watch.decision == CHALLENGE)
    overall = all(
        watch.weight[some & counted].sum() >= _MOSTLY * some.sum()
        for some in (declined, challenged)
    )
    counted &= overall | ~(declined | challenged)
    if not counted.any():
        return unchecked(f"No matured day has both outcomes and enough history. {SHORT_HISTORY}")
    expected = watch.expected
    usual = {} if expected is None else expected.overall if overall else expected.undeclined

    day = watch.calendar.days[watch.calendar.place]
    first, last = int(day[counted].min()), int(day[counted].max())
    starts = sorted({first, *(max(last - length + 1, first) for length in _WINDOWS)})
    periods = {start: _measure(watch, counted & (day >= start)) for start in starts}
    ends = range(last, min(first + _STUB, last) - 1, -7)
    weeks = [(max(end - 6, first), end) for end in ends][:_WEEKS_SHOWN]
    figures = {
        "source": expected and expected.source,
        "includes_declines": overall,
        "rows": int(counted.sum()),
        "frauds": int((watch.known[counted] == FRAUD).sum()),
        "expected": _shown(usual),
        "seen": _shown(periods[first]),
        "weeks": [
            {"first": a, "last": b} | _shown(_measure(watch, counted & (a <= day) & (day <= b)))
            for a, b in reversed(weeks)
        ],
    }
    if expected is None:
        return CheckResult(checked=False, note=why_nothing_expected(watch), figures=figures)

    result = CheckResult(figures=figures)
    tests = list(_TESTS)
    if not overall:
        result.note = "Declined transactions have no outcome, so both sides leave them out."
    if (reviewed & counted).sum() < _MOSTLY * reviewed.sum():
        result.note += " Many reviews have no outcome either, so only calibration was tested."
        tests = [test for test in tests if test[0] == "calibration"]
    for name, way in tests:
        chances = {
            start: _chance(name, seen[name], usual[name], way)
            for start, seen in periods.items()
            if name in seen and name in usual
        }
        if chances and min(chances.values()) < CHANCE / (len(_TESTS) * _LOOKS):
            start = min(chances, key=chances.__getitem__)
            title, moved = _words(
                name, periods[start][name], usual[name], watch.bundle.reading.currency
            )
            moved += f" in {_SOURCES[expected.source]}."
            action = f"The model is out of date: {REFIT}, and compare it in shadow."
            result.findings.append(HealthFinding(title, moved, action, start, subject=name))
    return result


def _measure(watch: MonitorRun, rows: Bools) -> dict[str, Figure]:
    judged = LabelledDecisions(
        watch.observed.transactions,
        watch.bundle.reading,
        watch.observed.rows,
        watch.known == FRAUD,
        watch.weight,
        watch.decision,
        watch.probability,
    )
    large = watch.reference.large_fraud if watch.reference else None
    return measure(judged.where(rows), watch.bundle, large)


def _chance(name: str, seen: Figure, usual: Figure, way: int) -> float:
    """Of so bad a figure if nothing had changed; 1 if it is too near the expected to matter."""
    if usual.low <= seen.value <= usual.high:
        return 1
    if name in _SHARES:
        now, before = angle(np.array([seen.value, usual.value]))
        chance = float(ndtr((now - before) / np.sqrt(1 / seen.evidence + 1 / usual.evidence)))
        return chance if seen.value <= _SHARE_FALL * usual.value else 1
    small, large = (usual.value, seen.value)[::way]
    chance = chance_of(seen.value * seen.over, seen.over, usual, way, seen.bunch)
    return chance if large >= _RATE_CHANGE * small else 1


def _words(name: str, seen: Figure, usual: Figure, currency: str | None) -> tuple[str, str]:
    def told(figure: Figure, scale: float = 1) -> str:
        unit = currency if name == "cost" else None
        show = percent if name in _SHARES else partial(money, currency=unit)
        value, low, high = (show(scale * x) for x in (figure.value, figure.low, figure.high))
        return f"{value} ({low} to {high})"

    if name == "cost":
        moved = f"1,000 transactions cost {told(seen, 1000)}, against {told(usual, 1000)}"
        return "Fraud and its handling cost more", moved
    if name == "calibration":
        title = f"Probabilities are too {'low' if seen.value > usual.value else 'high'}"
        return (
            title,
            f"There were {told(seen)} frauds for each one predicted, against {told(usual)}",
        )
    moved = f"It is {told(seen)}, against {told(usual)}"
    if name == "precision" and seen.value:
        moved = f"With {number(1 / seen.value)} alerts per fraud, it is{moved[len('It is') :]}"
    return f"{_SHARES[name]} has fallen", moved


def _shown(figures: dict[str, Figure]) -> Figures:
    def shown(name: str, scale: float = 1) -> Estimate:
        if (found := figures.get(name)) is None:
            return undefined()
        return Estimate(value=scale * found.value, low=scale * found.low, high=scale * found.high)

    return {name: shown(name) for name in (*_SHARES, "calibration")} | {
        "alerts_per_fraud": reciprocal(shown("precision")),
        "cost_per_1000": shown("cost", 1000),
    }
