"""Finds the days on which a share left its usual range, by enough to matter."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, stdtrit

from frauddesk.arrays import Bools, Floats
from frauddesk.bundle.reference.model import Figure
from frauddesk.bundle.reference.usual import Daily, Usual, angle

UP, DOWN = 1, -1
WINDOWS = (1, 3, 7, 14)  # days
_MONTH = 30
_FEWEST_ROWS = 20

Matters = Callable[[Floats, Floats], Bools]  # given what was seen and what was expected


@dataclass(frozen=True)
class Shift:
    first: int  # day
    last: int
    seen: float
    expected: float


def find_shift(
    daily: Daily,
    usual: Usual,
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
