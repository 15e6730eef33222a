"""Each entity's rows in order of time, in which any window is summed in logarithmic time.

A ledger is a matrix with room to grow. Its columns are the time; then, up to column `sums`,
Fenwick trees of whole numbers; then, if `peak` is not 0, the amount in that column and a Fenwick
tree of its maximum in the next; then plain values. Floats are kept as their bits. Row 0 holds the
number of rows, and what the expired ones added to each sum.
"""

from typing import cast

import numba
import numpy as np

from frauddesk.arrays import Ints, Loop


def kernel(loop: Loop) -> Loop:
    """Like `compiled`, but it keeps the GIL: taking that back costs more than these loops do."""
    return cast(Loop, numba.njit(cache=True, error_model="numpy")(loop))


@kernel
def before(ledger: Ints, moment: int) -> int:
    """How many rows are strictly earlier, which is also the number of the last of them."""
    low, high = 0, int(ledger[0, 0])
    while low < high:
        middle = (low + high + 1) // 2
        if ledger[middle, 0] < moment:
            low = middle
        else:
            high = middle - 1
    return low


@kernel
def prefix(ledger: Ints, rows: int, column: int) -> int:
    total: int = ledger[0, column]
    while rows:
        total += ledger[rows, column]
        rows &= rows - 1
    return total


@kernel
def bump(ledger: Ints, moment: int, column: int, change: int) -> None:
    """Change what a row at this moment adds to a sum."""
    row = before(ledger, moment + 1)
    if row == 0:
        ledger[0, column] += change
    while 0 < row <= ledger[0, 0]:
        ledger[row, column] += change
        row += row & -row


@kernel
def _fold(ledger: Ints, first: int, sums: int, peak: int) -> None:
    """Turn the rows from `first` on from plain values into nodes of the trees."""
    floats = ledger.view(np.float64)
    for row in range(first, ledger[0, 0] + 1):
        if peak:
            floats[row, peak + 1] = floats[row, peak]
        step = 1
        while step < (row & -row):
            for column in range(1, sums):
                ledger[row, column] += ledger[row - step, column]
            if peak:
                floats[row, peak + 1] = max(floats[row, peak + 1], floats[row - step, peak + 1])
            step *= 2


@kernel
def _unfold(ledger: Ints, first: int, sums: int) -> None:
    for row in range(ledger[0, 0], first - 1, -1):
        step = 1
        while step < (row & -row):
            for column in range(1, sums):
                ledger[row, column] -= ledger[row - step, column]
            step *= 2


@kernel
def insert(ledger: Ints, entries: Ints, index: int, sums: int, peak: int) -> bool:
    """Add an entry, after any at the same time. Returns whether the ledger is now full."""
    place = before(ledger, entries[index, 0] + 1) + 1
    _unfold(ledger, place, sums)
    ledger[0, 0] += 1
    for row in range(ledger[0, 0], place, -1):
        for column in range(ledger.shape[1]):
            ledger[row, column] = ledger[row - 1, column]
    for column in range(ledger.shape[1]):
        ledger[place, column] = entries[index, column]
    _fold(ledger, place, sums, peak)
    return bool(ledger[0, 0] + 1 == len(ledger))


@kernel
def remove(ledger: Ints, entry: Ints) -> None:
    """Take a row out of a ledger that has only plain columns."""
    for found in range(before(ledger, entry[0]) + 1, before(ledger, entry[0] + 1) + 1):
        same = True
        for column in range(len(entry)):
            same &= ledger[found, column] == entry[column]
        if same:
            for row in range(found, ledger[0, 0]):
                for column in range(len(entry)):
                    ledger[row, column] = ledger[row + 1, column]
            ledger[0, 0] -= 1
            return


@kernel
def fill(
    ledger: Ints, entries: Ints, rows: Ints, first: int, end: int, sums: int, peak: int
) -> None:
    """Make an empty ledger hold the entries at `rows[first:end]`, which are in order of time."""
    ledger[0, 0] = end - first
    for row in range(first, end):
        for column in range(ledger.shape[1]):
            ledger[row - first + 1, column] = entries[rows[row], column]
    _fold(ledger, 1, sums, peak)


@kernel
def move(old: Ints, new: Ints, expired: int, sums: int, peak: int) -> None:
    """Fill `new` with all but the first `expired` rows. The old ledger is spoilt."""
    for column in range(1, sums):
        new[0, column] = prefix(old, expired, column)
    _unfold(old, expired + 1, sums)
    new[0, 0] = old[0, 0] - expired
    for row in range(1, new[0, 0] + 1):
        for column in range(new.shape[1]):
            new[row, column] = old[row + expired, column]
    _fold(new, 1, sums, peak)
