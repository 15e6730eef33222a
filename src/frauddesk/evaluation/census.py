"""What figures need to know about the rows before the test period, where those are not at hand."""

from dataclasses import dataclass

from frauddesk.arrays import Bools
from frauddesk.features.source import Key


@dataclass(frozen=True)
class Census:
    """The trial's data set then holds the test rows, and of the earlier ones only the frauds."""

    first: int  # the time of the first transaction
    rows_before: dict[int, int]  # at each of `counted_moments`, up to the end of the test period
    new: dict[Key, Bools]  # for each test row, whether its entity had no recent transaction
