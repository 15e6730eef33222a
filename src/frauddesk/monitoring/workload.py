"""The reviews that the model asks for, against capacity, and its rates of alerts and declines."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from frauddesk.arrays import Bools, Floats
from frauddesk.bundle.reference import CHANCES, Baseline, DailyShare, Reference
from frauddesk.monitoring.drift import SHORT_HISTORY
from frauddesk.monitoring.findings import (
    CHANCE,
    DOWN,
    NO_REFERENCE,
    REFIT,
    UP,
    CheckResult,
    HealthFinding,
    Matters,
    Shift,
    find_shift,
)
from frauddesk.monitoring.run import MonitorRun
from frauddesk.policy.actions import CHALLENGE, DECLINE
from frauddesk.wording import money, number, percent

_FLOOD = 1.3  # times both the capacity and the usual demand
_DEVIATIONS = 1.5  # of a count, by which demand must also pass them in a rush
_RISE, _FALL = 2, 3  # times the usual rate
_BASELINE_DAYS = 5
_COLD = (
    "Without the history that the model reads, days were compared with the file's own first days. "
    + SHORT_HISTORY
)
_LOOK_INTO = (
    "Read a sample of the alerts. If they are fraud, an attack is under way: block it with a "
    f"rule. If they are good customers, {REFIT}."
)
_TOO_COLD = f"The model reads more history than there is, so customers look new. {SHORT_HISTORY}"


def check_queue(watch: MonitorRun) -> CheckResult:
    policy, days = watch.bundle.policy, watch.calendar.days
    room = policy.pools()[0]
    working = float(room[room > 0].mean()) if room.any() else 0.0
    daily = watch.calendar.count(watch.wants_review)
    usual = Baseline.assumed(max(working, 1) / CHANCES, CHANCES, 4)
    if watch.reference:
        usual = _cautious(watch.reference.demand, UP)
    figures = {
        "asked": daily.part,
        "capacity": watch.capacity,
        "usual": usual.on(days, UP) * CHANCES,
    }
    if not _comparable(watch).any():
        return CheckResult(checked=False, note=_TOO_COLD, figures=figures)

    def floods(seen: Floats, expected: Floats) -> Bools:
        return seen >= _FLOOD * np.maximum(expected, working / CHANCES)

    result = CheckResult(figures=figures, note="" if watch.warm_days.all() else _COLD)
    if not working:
        return result
    shift, cause = _rise(watch, daily, usual, 2 * CHANCE, floods), ""
    for rush, words in _rushes(watch):
        during = (rush.first <= days) & (days <= rush.last) & watch.warm_days
        asked, due = daily.part[during].sum(), figures["usual"][during].sum()
        most = max(due, working * during.sum())
        if asked > max(_FLOOD * most, most + _DEVIATIONS * np.sqrt(most)):
            chances = CHANCES * during.sum()
            if not shift or rush.last > shift.last:
                shift = replace(rush, seen=asked / chances, expected=due / chances)
            if rush.last >= shift.first:
                cause = words
    if shift:
        moved = (
            f"The model asks for {number(shift.seen * CHANCES)} reviews a day, against "
            f"{number(shift.expected * CHANCES)} usually and a capacity of {number(working)}. "
            f"{cause}Once a day is full, the rest are approved or declined unseen."
        )
        action = (
            "For a passing peak such as a payday, add reviewers for those days. If it lasts, "
            f"{REFIT}, which sets the cut-off afresh against capacity."
        )
        result.findings = [
            HealthFinding("The review queue is flooded", moved, action, shift.first, shift.last)
        ]
    return result


def _rushes(watch: MonitorRun) -> Iterator[tuple[Shift, str]]:
    """A small queue has too few reviews to tell a flood from chance. The payments that feed it
    are many, so their rise can be sure."""
    if (reference := watch.reference) is None:
        return
    feeds = {"transactions": (np.ones(len(watch.time), bool), reference.volume)}
    if (large := reference.large_payments) and watch.amount is not None:
        name = f"payments of {money(large.least, watch.bundle.reading.currency)} or more"
        feeds[name] = watch.amount >= large.least, large.count
    for name, (rows, usual) in feeds.items():
        daily = watch.calendar.count(rows)
        if rush := find_shift(daily, usual, UP, 2 * CHANCE, lambda seen, due: seen >= _FLOOD * due):
            now, before = number(rush.seen * CHANCES), number(rush.expected * CHANCES)
            yield rush, f"There were {now} {name} a day, against {before} usually. "


def check_alerts(watch: MonitorRun) -> CheckResult:
    # A decline for want of a free reviewer belongs to the queue.
    declined = (watch.decision == DECLINE) & ~watch.wants_review
    alert = watch.wants_review | declined | (watch.decision == CHALLENGE)
    alerts, declines = map(watch.calendar.share, (alert, declined))
    figures = {"alerts": alerts.part, "declines": declines.part}
    if (reference := watch.reference) is None:
        return CheckResult(checked=False, note=NO_REFERENCE, figures=figures)
    figures |= {
        "usual_alerts": reference.alerts[-1].on(alerts.day) * alerts.whole,
        "usual_declines": reference.declines[-1].on(alerts.day) * alerts.whole,
    }
    flood = list(_beyond_a_cold_start(watch, reference, alerts))
    if not flood and not (_comparable(watch) & watch.whole_days).any():
        why = _TOO_COLD if watch.whole_days.any() else "There is no whole day of transactions."
        return CheckResult(checked=False, note=why, figures=figures)
    found = [
        *_rate(watch, "decline", declines.only(watch.whole_days), reference.declines),
        *(flood or _rate(watch, "alert", alerts.only(watch.whole_days), reference.alerts)),
    ]
    return CheckResult(found, figures=figures, note="" if watch.warm_days.all() else _COLD)


def _rate(
    watch: MonitorRun, name: str, daily: DailyShare, usual: tuple[Baseline, ...]
) -> Iterator[HealthFinding]:
    chance = CHANCE / 4
    shift = _rise(watch, daily, _cautious(usual, UP), chance, lambda seen, due: seen >= _RISE * due)
    way = "risen"
    action = _LOOK_INTO
    if not shift and not watch.lacks_outcomes:
        warm, lowest = daily.only(watch.warm_days), _cautious(usual, DOWN)
        shift = find_shift(warm, lowest, DOWN, chance, lambda seen, due: seen * _FALL <= due)
        way = "fallen"
        action = f"Check that outcomes and inputs still arrive. If they do, {REFIT}."
    if shift:
        moved = f"It is {percent(shift.seen)}, against {percent(shift.expected)} usually."
        title = f"The {name} rate has {way}"
        yield HealthFinding(title, moved, action, shift.first, shift.last, subject=f"{name}s")


def _beyond_a_cold_start(
    watch: MonitorRun, reference: Reference, alerts: DailyShare
) -> Iterator[HealthFinding]:
    """A flood that is on from a file's first day can't be seen against those days."""
    if reference.cold_alerts is None:
        return
    usual, cold = _cautious(reference.alerts, UP), alerts.only(watch.whole_days & ~watch.warm_days)
    most = (usual.on(cold.day, UP) + reference.cold_alerts).clip(max=1)
    if shift := find_shift(
        cold, usual, UP, CHANCE / 4, lambda seen, due: seen >= _RISE * due, most
    ):
        moved = (
            f"It is {percent(shift.seen)}, and the lack of history explains at most "
            f"{percent(shift.expected)}."
        )
        title = "The alert rate has risen"
        yield HealthFinding(title, moved, _LOOK_INTO, shift.first, shift.last, subject="alerts")


def _cautious(usual: tuple[Baseline, ...], way: int) -> Baseline:
    """The variation of out-of-time scores, at whichever level is the harder to pass."""
    furthest = max if way == UP else min
    level = furthest(one.level for one in usual)
    latest = furthest((one.latest for one in usual if one.latest is not None), default=None)
    last = usual[-1]
    levels = tuple(one * level / last.level for one in last.levels) if last.level else (level,)
    return last.model_copy(update={"levels": levels, "latest": latest})


def _comparable(watch: MonitorRun) -> Bools:
    busy = watch.calendar.rows > 0
    days: Bools = busy & (watch.warm_days | (busy.cumsum() > _BASELINE_DAYS))
    return days


def _rise(
    watch: MonitorRun, daily: DailyShare, usual: Baseline, chance: float, matters: Matters
) -> Shift | None:
    """With too little history customers look new, most of all in the first days. A later day
    that passes those too has risen for another reason."""
    expected = usual.on(daily.day, UP)
    first = np.flatnonzero(daily.whole)[:_BASELINE_DAYS]
    if not watch.warm_days.all():
        own = daily.part[first].sum() / daily.whole[first].sum()
        raised = expected + max(own - expected[first].mean(), 0)
        expected = np.where(watch.warm_days, expected, raised)
    return find_shift(daily.only(_comparable(watch)), usual, UP, chance, matters, expected)
