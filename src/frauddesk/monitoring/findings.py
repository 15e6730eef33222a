"""What a check can say, and finding the days on which a share left its usual range."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import betainc, stdtrit

from frauddesk.arrays import Bools, Floats
from frauddesk.bundle.reference import Baseline, DailyShare, Figure, angle
from frauddesk.metrics.figures import Figures

Kind = Literal[
    "attacks", "inputs", "features", "scores", "queue", "alerts", "unmatched", "reviews", "reports",
    "matured",
]  # fmt: skip
# `watch` is worth knowing, and `over` has ended. Only `attention` sets the exit status.
Level = Literal["attention", "watch", "over"]

CHECKS: dict[Kind, str] = {
    "attacks": "Attacks",
    "inputs": "Broken inputs",
    "queue": "Reviews against capacity",
    "reports": "Fraud reported so far",
    "matured": "Matured periods",
    "alerts": "Alert and decline rates",
    "reviews": "Reviews judged legitimate",
    "unmatched": "Outcomes that match no transaction",
    "features": "Drift in features",
    "scores": "Drift in scores",
}
# That one check raises a false alarm in a month. It shares this among all that it tests.
CHANCE = 0.005
REFIT = "refit on recent data (frauddesk train --db URL, or --train-window with a file)"
NEW_FRAUD = (
    "Look for what the reported frauds share, and stop it with a rule now. "
    f"Then {REFIT}, which learns from reports before their period matures."
)


NO_REFERENCE = (
    "The bundle has no reference, because an earlier frauddesk made it. "
    "Run frauddesk train or frauddesk backtest again to get one."
)

UP, DOWN = 1, -1
WINDOWS = (1, 3, 7, 14)  # days
_MONTH = 30
_FEWEST_ROWS = 20

Matters = Callable[[Floats, Floats], Bools]  # given what was seen and what was expected


@dataclass(frozen=True)
class HealthFinding:
    """Something that a check found, and what to do about it."""

    title: str
    moved: str
    action: str
    first: int | None = None  # day
    last: int | None = None
    level: Level = "attention"
    subject: str | None = None  # the column, feature or figure


@dataclass
class CheckResult:
    """The findings of one check. Of one check."""

    findings: list[HealthFinding] = field(default_factory=list)
    checked: bool = True
    note: str = ""  # what it could not see, and how to change that
    figures: Figures = field(default_factory=dict)


def unchecked(why: str) -> CheckResult:
    return CheckResult(checked=False, note=why)


@dataclass(frozen=True)
class Shift:
    """The days on which a share left its usual range."""

    first: int  # day
    last: int
    seen: float
    expected: float


def find_shift(
    daily: DailyShare,
    usual: Baseline,
    way: int,
    chance: float,
    matters: Matters,
    expected: Floats | None = None,
) -> Shift | None:
    """The latest run of days that is both significant and large.

    Every window of every day is tested at a bar that allows for a month of them, so running this
    daily raises no more false alarms than running it once.
    """
    expected = usual.on(daily.day, way) if expected is None else expected
    if not (matters(daily.part / daily.whole.clip(1e-9), expected) & (daily.whole > 0)).any():
        return None  # a run of days is no further out than its worst day
    due = daily.whole * expected
    bar = -stdtrit(usual.freedom, chance / (len(WINDOWS) * max(len(daily.day), _MONTH)))
    strength, gap = np.zeros(len(due)), np.zeros(len(due))
    for length in WINDOWS:
        part, whole, level, days = (
            np.convolve(values, np.ones(length))[: len(due)]
            for values in (daily.part, daily.whole, due, daily.whole > 0)
        )
        seen, level = part / whole.clip(1e-9), level / whole.clip(1e-9)
        z = way * (angle(seen) - angle(level)) / np.sqrt(usual.variance(days.clip(1), whole))
        found = (z > bar) & (z > strength) & (whole >= _FEWEST_ROWS) & matters(seen, level)
        strength, gap = np.where(found, z, strength), np.where(found, seen - level, gap)
    if not strength.any():
        return None
    last = int(np.flatnonzero(strength)[-1])
    first = int(np.flatnonzero(np.append(True, strength[:last] == 0))[-1])
    size = gap[first + strength[first : last + 1].argmax()]
    # The days that lie nearer to the new level than to the usual one.
    begin = max(first - WINDOWS[-1] + 1, 0)
    nearer = way * (daily.part - due - daily.whole * size / 2)
    start = begin + _best_start(nearer[begin : last + 1])
    stop = start + int(nearer[start:].cumsum().argmax()) + 1
    whole = daily.whole[start:stop].sum()
    seen_, due_ = daily.part[start:stop].sum() / whole, due[start:stop].sum() / whole
    return Shift(int(daily.day[start]), int(daily.day[stop - 1]), float(seen_), float(due_))


def _best_start(gains: Floats) -> int:
    """Where the shortest slice with the largest sum starts."""
    sums = np.append(0, gains.cumsum())
    stop = int((sums - np.minimum.accumulate(sums)).argmax())
    return stop - int(sums[stop::-1].argmin())


def chance_of(total: float, over: float, usual: Figure, way: int, bunch: float = 0) -> float:
    """Of a total at least so far up or down, if the rate had not changed. Both periods are
    samples, and both count in bunches."""
    bunch = max(bunch, usual.bunch)
    events, before = total / bunch, usual.value * usual.over / bunch
    share = over / (over + usual.over)
    if way == UP:
        return chance_of_more(events, before, share)
    return chance_of_more(before, events, 1 - share)


def chance_of_more(events: float, others: float, share: float) -> float:
    """That a period with this share of the traffic gets so many of two periods' events."""
    return float(betainc(events + 0.5, others + 0.5, share))
