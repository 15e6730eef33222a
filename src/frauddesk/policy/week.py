"""Review capacity through the week."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from frauddesk.arrays import Ints
from frauddesk.config.policy import WEEKDAYS, Weekday

_FIRST_WEEKDAY = WEEKDAYS.index("thu")  # of 1970


Day = TypeVar("Day", int, Ints)


def weekday_of(day: Day) -> Day:
    """Monday is 0."""
    return (day + _FIRST_WEEKDAY) % 7


def week_of(usual: int, exceptions: Mapping[Weekday, int]) -> Ints:
    """The capacity of each day from Monday to Sunday."""
    return np.array([exceptions.get(name, usual) for name in WEEKDAYS])


def describe_exceptions(exceptions: Mapping[Weekday, int]) -> str:
    """` (Sat 2, Sun 0)`, to follow the usual capacity in a sentence."""
    days = [f"{name.title()} {exceptions[name]:,}" for name in WEEKDAYS if name in exceptions]
    return f" ({', '.join(days)})" if days else ""
