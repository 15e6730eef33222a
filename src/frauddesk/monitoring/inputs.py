"""Columns that have broken: empty, stuck, in another unit, or full of unseen values."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from frauddesk.arrays import Bools, Floats
from frauddesk.bundle.reference import CHANCES, Baseline, DailyShare, Symptom, angle
from frauddesk.data.masking import quoted
from frauddesk.monitoring.findings import (
    CHANCE,
    DOWN,
    NO_REFERENCE,
    REFIT,
    UP,
    CheckResult,
    HealthFinding,
    Level,
    Shift,
    find_shift,
)
from frauddesk.monitoring.run import MonitorRun
from frauddesk.monitoring.signals import FAR
from frauddesk.wording import number, percent

_LEAST_RISE = {
    "empty": 0.1,
    "stuck": 0.3,
    "unseen": 0.25,
    "renamed": 0.25,
    "large": 0.15,
    "small": 0.2,
}
_LEAST_ANGLE = 0.6
_EARLIER_DAYS = 56
_FIX = "Fix the feed that supplies it. Do not refit on these rows until it is fixed."
_MAP_BACK = f"If its codes or ids were renamed, map them back. If they are real, {REFIT}."


def check_inputs(watch: MonitorRun) -> CheckResult:
    reference, features = watch.reference, watch.bundle.features
    symptoms = reference.symptoms if reference else tuple(_without_reference(watch))
    found: dict[str, HealthFinding] = {}
    until: dict[str, int] = {}
    # A stuck column shows other symptoms too, and the first says most. But renamed ids soon stop
    # being unseen, so a symptom that lasts longer takes its place.
    for symptom, usual in symptoms:
        daily = watch.calendar.share(*watch.rows.showing(symptom, features))
        shift = find_shift(daily, usual, UP, CHANCE / len(symptoms), partial(_matters, symptom))
        if shift and (symptom.column not in until or shift.last > until[symptom.column]):
            found[symptom.column] = _finding(watch, symptom, shift)
            until[symptom.column] = shift.last
    if reference is None:
        note = f"Only the amount and the required columns were checked. {NO_REFERENCE}"
        return CheckResult(list(found.values()), note=note)
    return CheckResult([*found.values(), *_volume(watch, reference.volume)])


def unreadable(problem: str) -> HealthFinding:
    return HealthFinding(
        "The file can't be read as the model's training data was",
        problem,
        "Fix the export. Until then the model can't decide on these transactions.",
    )


def _without_reference(watch: MonitorRun) -> Iterator[tuple[Symptom, Baseline]]:
    """What any bundle knows: the columns that were never empty, and the typical amount."""
    bundle = watch.bundle
    for name in bundle.required:
        if name == bundle.reading.amount or name in bundle.reading.columns:
            yield Symptom(column=name, fault="empty"), Baseline.assumed(0.001, 1000, 5)
    if bundle.reading.amount and (median := bundle.typical.get("amount", 0)) > 0:
        symptom = Symptom(column=bundle.reading.amount, fault="large", median=median)
        yield symptom, Baseline.assumed(0.1, 1000, 5)


def _matters(symptom: Symptom, seen: Floats, usual: Floats) -> Bools:
    large = (seen - usual >= _LEAST_RISE[symptom.fault]) & (
        angle(seen) - angle(usual) >= _LEAST_ANGLE
    )
    matters: Bools = large | ((seen == 1) & (symptom.fault == "empty"))
    return matters


def _finding(watch: MonitorRun, symptom: Symptom, shift: Shift) -> HealthFinding:
    name, action = quoted(symptom.column), _FIX
    shares = f"{percent(shift.seen)} of transactions, against {percent(shift.expected)} usually."
    values = watch.rows.column(symptom.column)
    if symptom.fault == "empty":
        title, moved = f"{name} has gone empty", f"It is missing or unreadable in {shares}"
    elif symptom.fault == "stuck":
        title = f"{name} is stuck on one value"
        moved = f"It equals that of another transaction on the same day in {shares}"
    elif symptom.fault == "renamed":
        title = f"{name} has ids of a new form"
        moved = f"They are not written like {' or '.join(map(quoted, symptom.known))} in {shares}"
        action = _MAP_BACK
    elif symptom.median is None:
        title, moved = f"{name} is full of unseen values", f"Its value is rare or new in {shares}"
        action = _MAP_BACK
    else:
        day = watch.calendar.days[watch.calendar.place]
        during = values.to_numpy()[(shift.first <= day) & (day <= shift.last)]
        median = float(np.nanmedian(during))
        title = f"{name} {_unit(median / symptom.median, symptom.fault)}"
        side = f"over {FAR} times" if symptom.fault == "large" else f"under 1/{FAR} of"
        moved = (
            f"Its median is {number(median)}, against {number(symptom.median)} usually. "
            f"It is {side} the usual median in {shares}"
        )
    is_read = symptom.column in {watch.bundle.reading.amount, *watch.bundle.columns}
    if not is_read:
        moved += " This model does not read it, but a refit would be offered it."
    # A caller need not send the service what the model does not read.
    optional = not is_read and watch.observed.live and not values.count()
    level: Level = "watch" if optional else "attention"
    return HealthFinding(title, moved, action, shift.first, shift.last, level, symptom.column)


def _unit(ratio: float, fault: str) -> str:
    if 50 < ratio < 200:
        return "is about 100 times its usual size, as if in cents"
    if 50 * ratio < 1 < 200 * ratio:
        return "is about a hundredth of its usual size"
    return f"has far {'larger' if fault == 'large' else 'smaller'} values than usual"


def _volume(watch: MonitorRun, usual: Baseline) -> Iterator[HealthFinding]:
    calendar, daily = watch.calendar, _daily_volume(watch)
    # A file may be a sample, so only days that are empty by its own standard are an outage.
    typical = float(np.median(calendar.rows[calendar.rows > 0])) / CHANCES
    scaled = usual.on(daily.day) * min(typical / usual.level, 1)
    outage = find_shift(daily, usual, DOWN, CHANCE, lambda seen, due: seen < due / 10, scaled)
    if outage:
        action = "Check that transactions still reach the service or the export."
        if outage.first < calendar.days[0]:
            action = (
                "Load the days that are missing after the history, which features look back on."
            )
        yield _about_volume("Transactions stopped arriving", outage, action, "attention")
        daily = daily.only(daily.part / CHANCES >= scaled / 10)
    if fall := find_shift(daily, usual, DOWN, CHANCE, lambda seen, due: seen < due / 2):
        action = f"Check that no part of the traffic is being lost. If the fall is real, {REFIT}."
        # Where the history was as thin, this is a sample or a known level, and nothing new.
        level: Level = (
            "watch" if _earlier_volume(watch) < fall.expected * CHANCES / 2 else "attention"
        )
        yield _about_volume("There are far fewer transactions", fall, action, level)
    if rise := find_shift(daily, usual, UP, CHANCE, lambda seen, due: seen > 1.5 * due):
        action = "If this is the new normal, check that the review capacity still fits."
        yield _about_volume("There are far more transactions", rise, action, "watch")


def _daily_volume(watch: MonitorRun) -> DailyShare:
    """With the empty days since the history ended, and those since a service fell silent."""
    observed, calendar = watch.observed, watch.calendar
    transactions = observed.transactions
    previous = transactions.time[max(transactions.count_before(int(watch.time[0])) - 1, 0)]
    first, last = transactions.clock.day(np.array([previous, watch.time[-1] + observed.silence]))
    before, after = max(calendar.days[0] - first - 1, 0), max(last - calendar.days[-1] - 1, 0)
    days = np.arange(calendar.days[0] - before, calendar.days[-1] + after + 1)
    whole = np.pad(watch.whole_days, (before, after), constant_values=True)
    return DailyShare(days, np.pad(calendar.rows, (before, after)), np.where(whole, CHANCES, 0.0))


def _earlier_volume(watch: MonitorRun) -> float:
    """The transactions on a typical day of the history, or infinity if there is none."""
    transactions = watch.observed.transactions
    earlier = transactions.time[: transactions.count_before(int(watch.time[0]))]
    _, counts = np.unique(transactions.clock.day(earlier), return_counts=True)
    return float(np.median(counts[-_EARLIER_DAYS:])) if len(counts) else np.inf


def _about_volume(title: str, shift: Shift, action: str, level: Level) -> HealthFinding:
    seen, usual = number(shift.seen * CHANCES), number(shift.expected * CHANCES)
    moved = f"There were {seen} a day, against {usual} usually."
    return HealthFinding(title, moved, action, shift.first, shift.last, level, "volume")
