"""What a feature may ask about an entity's past. The sweep and the live state both answer.

A window of length w holds the entity's events from `time - w` up to, but never including, `time`.
Every result has one value for each transaction that is being decided.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal, Protocol

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.features.source import Key, remembered

# Sums run over whole millionths, so they are exact and can't depend on where a sweep started.
_UNITS = 1e6
LIMB = 2.0**36  # they are kept in pieces of this size, so that none overflows

Quantity = Literal["one", "amount", "amount squared", "has amount", "hour sine", "hour cosine"]
# Which earlier transactions count: "paid" ones were not refused, and "good" ones are also not
# known to be fraud.
Past = Literal["all", "paid", "good"]
Place = tuple[str, str]  # the columns of latitude and longitude
Counts = Ints | Floats


class OutcomeLookback(Protocol):
    """The entity's outcomes that became known within a window and have not been overturned."""

    def count(self, fraud: bool, window: int, /) -> Counts: ...

    def since_latest(self, fraud: bool, window: int, /) -> Floats: ...

    def since_earliest(self, fraud: bool, window: int, /) -> Floats: ...


class Lookback(ABC):
    """What a feature may ask about an entity's past."""

    @property
    @abstractmethod
    def amount(self) -> Floats:
        """Of the transaction itself, as are `hour_angle` and `numbers`."""

    @property
    @abstractmethod
    def hour_angle(self) -> Floats: ...

    @abstractmethod
    def numbers(self, column: str, /) -> Floats: ...

    @property
    @abstractmethod
    def outcomes(self) -> OutcomeLookback: ...

    @abstractmethod
    def among(self, past: Past, /) -> "Lookback":
        """The same past, in which counts, totals, means and spreads take only some transactions."""

    @abstractmethod
    def count(self, window: int, /) -> Counts: ...

    @abstractmethod
    def traffic(self, window: int, /) -> Counts:
        """How many transactions of any entity fall in the window."""

    @abstractmethod
    def total(self, quantity: Quantity, window: int, /) -> Floats: ...

    @abstractmethod
    def maximum(self, window: int, /) -> Floats: ...

    @abstractmethod
    def distinct(self, of: Key, window: int, /) -> Floats: ...

    @abstractmethod
    def since_last(self, window: int, /) -> Floats: ...

    @abstractmethod
    def small_run(self, below: float, window: int, /) -> Counts:
        """How many payments in the window are later than every one that is not small."""

    @abstractmethod
    def last_place(self, place: Place, window: int, /) -> tuple[Floats, Floats, Floats]:
        """Latitude, longitude and age of the latest transaction that had coordinates."""

    @remembered
    def mean(self, window: int) -> Floats:
        return self.total("amount", window) / self._amounts(window)

    @remembered
    def spread(self, window: int) -> Floats:
        """The sample standard deviation of the amount."""
        count = self._amounts(window)
        squares = self.total("amount squared", window)
        deviations = squares - count * self.mean(window) ** 2
        # Equal amounts leave only rounding error.
        deviations[deviations < 1e-13 * squares] = 0
        return np.where(count > 1, np.sqrt(deviations / (count - 1)), np.nan)

    def _amounts(self, window: int, /) -> Counts:
        return self.total("has amount", window)


def angle(hour: Floats) -> Floats:
    return hour * (np.pi / 12)


def is_small(amount: Floats, below: float) -> Bools:
    return (amount >= 0) & (amount < below)


def whole_units(quantity: Quantity, values: Floats) -> Floats:
    """What each row adds to a total. `values` are hour angles or amounts, as the name says."""
    match quantity:
        case "amount squared":
            return whole_units("amount", values) ** 2
        case "one":
            values = np.ones(len(values))
        case "amount":
            values = np.where(np.isnan(values), 0, values)
        case "has amount":
            values = np.where(np.isnan(values), 0.0, 1.0)
        case "hour sine":
            values = np.sin(values)
        case "hour cosine":
            values = np.cos(values)
    return np.rint(values * _UNITS)


def in_pieces(units: Floats) -> Iterator[tuple[float, Ints]]:
    """As many 36-bit pieces as the values need, so that no sum overflows, and each one's worth."""
    worth = 1.0
    while units.any():
        higher = np.trunc(units / LIMB)
        yield worth, (units - higher * LIMB).astype(np.int64)
        units, worth = higher, worth * LIMB


def units_in_one(quantity: Quantity) -> float:
    return _UNITS**2 if quantity == "amount squared" else _UNITS
