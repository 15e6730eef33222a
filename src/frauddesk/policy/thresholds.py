"""Sets the capacity and the thresholds, from scores that were made out of time.

In a sample, `stands_for` says how many transactions each row stands for.
"""

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.policy.actions import (
    APPROVE,
    CHALLENGE,
    NO_RULE,
    Prices,
    asks_challenge,
    asks_review,
    left_to_model,
)
from frauddesk.policy.policy import wants_review
from frauddesk.policy.week import weekday_of

CAPACITY_SHARE = 0.01
_THRESHOLDS_TRIED = 60
_FEWEST_DAYS = 7
_FLOORS_KEPT = 24
_DAYS_COVERED = 0.95  # the share of days on which the places held for rules are enough
_FILLED = 0.9  # of all the days' places; the last few would cost a much lower threshold


def median_day(day: Ints, stands_for: Floats | None = None) -> float:
    """How many transactions a typical day with any has."""
    sizes = np.bincount(day - day.min(), stands_for)
    return float(np.median(sizes[sizes > 0]))


def default_capacity(day: Ints, stands_for: Floats | None = None) -> int:
    return max(1, round(CAPACITY_SHARE * median_day(day, stands_for)))


def saving_threshold(
    prices: Prices,
    probability: Floats,
    day: Ints,
    capacity: int | Ints,
    ruling: Labels | None = None,
    stands_for: Floats | None = None,
    decline_floor: float = 0,
) -> float:
    """The threshold that saves most when replayed: too low, and small cases use up the day.

    Savings are expected ones, which vary far less than those of the few real frauds.
    """
    saving = prices.without_review(probability, decline_floor)[1]
    ruling = np.full(len(day), NO_RULE, np.int8) if ruling is None else ruling
    wanted = np.flatnonzero(wants_review(saving, 0, ruling))
    wanted = in_full(wanted, stands_for)
    day, saving, ruling = day[wanted], saving[wanted], ruling[wanted]
    free = np.sort(saving[ruling == NO_RULE])
    if not len(free):
        return 0.0
    thresholds = np.unique(
        np.append(free[-np.geomspace(1, len(free), _THRESHOLDS_TRIED).astype(int)], 0)
    )
    saved = [
        saving[first_each_day(wants_review(saving, threshold, ruling), day, capacity)].sum()
        for threshold in thresholds
    ]
    return float(thresholds[np.argmax(saved)])


def places_for_rules(
    asked: Bools, day: Ints, hour: Ints, stands_for: Floats | None = None
) -> tuple[int, ...]:
    """How many reviews rules may still ask for from each hour on: what suffices on nearly all
    days, and at least one if there ever was one so late."""
    if not asked.any():
        return ()
    rows = in_full(np.flatnonzero(asked), stands_for)
    days = np.unique(day)
    counts = np.bincount(days.searchsorted(day[rows]) * 24 + hour[rows], minlength=24 * len(days))
    to_come = counts.reshape(-1, 24)[:, ::-1].cumsum(axis=1)[:, ::-1]
    enough = np.quantile(to_come, _DAYS_COVERED, axis=0, method="higher")
    return tuple(np.maximum(enough, to_come.any(axis=0)).tolist())


def decline_floors(
    prices: Prices, probability: Floats, reviewed: Bools, ruling: Labels, stands_for: Floats
) -> tuple[tuple[float, float], ...]:
    """Shares of all the rows, each with the least expected saving among that many of the model's
    best declines. With these, a limit can be set or changed without the rows."""
    saving = prices.decline_saving(probability)
    return _floors(saving, (saving > 0) & ~reviewed & left_to_model(ruling), stands_for)


def challenge_floors(
    prices: Prices, probability: Floats, reviewed: Bools, ruling: Labels, stands_for: Floats
) -> tuple[tuple[float, float], ...]:
    """The same for the model's challenges."""
    costs, wanted = prices.options(probability), prices.without_review(probability)[0] == CHALLENGE
    wanted &= ~reviewed & left_to_model(ruling) & ~asks_challenge(ruling)
    return _floors(costs[APPROVE] - costs[CHALLENGE], wanted, stands_for)


def _floors(saving: Floats, wanted: Bools, stands_for: Floats) -> tuple[tuple[float, float], ...]:
    if not len(rows := np.flatnonzero(wanted)):
        return ()
    rows = rows[np.argsort(-saving[rows], kind="stable")]
    shares = stands_for[rows].cumsum() / stands_for.sum()
    kept = np.unique(np.geomspace(1, len(rows), _FLOORS_KEPT).round().astype(int)) - 1
    return tuple(zip(shares[kept].tolist(), saving[rows[kept]].tolist(), strict=True))


def first_each_day(wanted: Bools, day: Ints, capacity: int | Ints) -> Bools:
    """The wanted rows that `allocate` would review, given one capacity or one for each weekday.

    It knows only the main pool, and so is quick enough to try many thresholds.
    """
    # A clock that is put back at midnight revisits a day, so the days need sorting.
    rows = np.flatnonzero(wanted)
    rows = rows[np.argsort(day[rows], kind="stable")]
    place = np.arange(len(rows)) - day[rows].searchsorted(day[rows])
    taken = np.zeros(len(wanted), bool)
    taken[rows[place < np.broadcast_to(capacity, 7)[weekday_of(day[rows])]]] = True
    return taken


def unusualness_threshold(
    unusualness: Floats,
    day: Ints,
    reviews: int,
    rows_a_day: float,
    ruling: Labels | None = None,
    stands_for: Floats | None = None,
) -> float:
    """The score at which a typical day has its `reviews`, those that rules ask for included.

    Unusual rows come in bursts, and a burst can't use a quiet day's places. So a small team's
    threshold goes lower, until most places are taken.
    """
    if ruling is not None:
        ruled = np.where(asks_review(ruling), unusualness.max(), unusualness.min())
        unusualness = np.where(ruling == NO_RULE, unusualness, ruled)
    # Day by day where there are enough, or one wild day would idle the analysts on all others.
    rows = in_full(np.arange(len(day)), stands_for)
    days = np.split(unusualness[rows], np.flatnonzero(np.diff(day[rows])) + 1)
    days = days if len(days) >= _FEWEST_DAYS else [unusualness[rows]]
    share = min(reviews / rows_a_day, 1)
    typical = np.median([np.quantile(one, 1 - share) for one in days])
    best = np.concatenate([np.sort(one)[::-1][: round(share * len(one))] for one in days])
    return float(min(typical, np.quantile(best, 1 - _FILLED)) if len(best) else typical)


def in_full(rows: Ints, stands_for: Floats | None) -> Ints:
    """Each of the rows as often as it stands for, with the fractions carried forward."""
    if stands_for is None:
        return rows
    # Rounding halves to even could leave a row out.
    return rows.repeat(np.diff((stands_for[rows].cumsum() + 0.5).astype(int), prepend=0))


def decline_threshold(
    prices: Prices, probability: Floats, fraud: Floats, weight: Floats | float = 1
) -> float | None:
    """The cheapest probability from which to decline, with no reviews; 1 if it never pays."""
    if not fraud.any():
        return None
    approve, _, decline, _ = prices.options(fraud)
    levels, level = np.unique(-probability, return_inverse=True)
    saved = np.bincount(level, (approve - decline) * weight).cumsum()
    return float(-levels[saved.argmax()]) if saved.max() > 0 else 1.0
