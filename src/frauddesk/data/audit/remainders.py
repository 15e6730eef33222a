"""What is left of a number, such as a fee or a net sum, once the amount is allowed for."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats
from frauddesk.data.audit.evidence import thinned

_MOST_POINTS = 400
_FEWEST_POINTS = 20
_FOLLOWS = 0.6  # rank correlation
_FEWEST_CHARGES = 6
_MOST_PRICES = 3
_CLOSE = 0.03


def remainders(numbers: Floats, amount: Floats, usual: Bools) -> Iterator[Floats]:
    """The numbers less each line that the `usual` rows follow; none if they ignore the amount.

    Prices come in tiers, so the rows on either side of the main line get a line of their own.
    """
    # A fee of 0 was waived, or its payment failed.
    known = usual & np.isfinite(numbers) & np.isfinite(amount) & (numbers != 0)
    points = thinned(np.flatnonzero(known), _MOST_POINTS)
    x, y = amount[points], numbers[points]
    if len(points) < _FEWEST_POINTS or not _rises_or_falls(x, y):
        return
    left = y - _line(x, y)(x)
    for tier in (np.ones(len(x), bool), left > 0, left < 0):
        if tier.sum() >= _FEWEST_POINTS:
            yield numbers - _line(x[tier], y[tier])(amount)


def is_tariff(excess: Floats, amount: Floats) -> bool:
    """Whether these remainders are a few set sums, or one rate. Behaviour varies far more."""
    if len(excess) < _FEWEST_CHARGES:
        return False
    points = thinned(np.arange(len(excess)), _MOST_POINTS)
    excess, amount = excess[points], amount[points]
    if np.median(np.abs(excess - _line(amount, excess)(amount)) / excess) <= _CLOSE:
        return True
    alike = np.abs(excess[:, None] / excess - 1) <= _CLOSE
    shared = alike.sum(axis=1) >= max(len(excess) / (2 * _MOST_PRICES), 3)
    return bool(shared.mean() >= 0.8)


def _rises_or_falls(x: Floats, y: Floats) -> bool:
    ranks = pl.DataFrame({"x": x, "y": y}).select(pl.corr("x", "y", method="spearman"))
    return bool(abs(ranks.item()) >= _FOLLOWS)


def _line(x: Floats, y: Floats) -> np.polynomial.Polynomial:
    """Theil and Sen's line, which a minority of other rows does not move."""
    run, rise = x[:, None] - x, y[:, None] - y
    slope = np.median(rise[run > 0] / run[run > 0]) if (run > 0).any() else 0.0
    return np.polynomial.Polynomial([np.median(y - slope * x), slope])
