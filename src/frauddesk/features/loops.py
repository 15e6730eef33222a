"""The compiled loops of the sweep.

Rows come grouped by entity and in time order within each. A row's window is the half-open range
`[low, high)` of earlier rows; both ends only ever move forward, so every loop is linear.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from frauddesk.arrays import Bools, Floats, Ints, Matrix, compiled

Number = TypeVar("Number", np.int64, np.float64)


def sort_by_code(code: Ints) -> tuple[Ints, Bools]:
    """A stable counting sort: the positions in order of their code, and where each code begins.
    Those whose code is missing (negative) are left out."""
    place = np.zeros(code.max(initial=0) + 2, np.int64)
    _count(code, place[1:])
    place = place.cumsum()
    order, begins = np.empty(place[-1], np.int64), np.zeros(place[-1] + 1, bool)
    begins[place] = True
    _deal(code, place, order)
    return order, begins[:-1]


@compiled
def _count(code: Ints, counts: Ints) -> None:
    for value in code:
        if value >= 0:
            counts[value] += 1


@compiled
def _deal(code: Ints, place: Ints, order: Ints) -> None:
    for position, value in enumerate(code):
        if value >= 0:
            order[place[value]] = position
            place[value] += 1


@compiled
def gather(values: NDArray[Number], rows: Ints) -> NDArray[Number]:
    """`values[rows]` without its checks, so that many cache misses are waited for at once."""
    result = np.empty(len(rows), values.dtype)
    for place in range(len(rows)):
        result[place] = values[np.uint64(rows[place])]
    return result


@compiled
def first_within(time: Ints, begins: Bools, window: int) -> Ints:
    """For each row, its entity's first row that is at most `window` older."""
    first = np.empty(len(time), np.int64)
    low = 0
    for row in range(len(time)):
        if begins[row]:
            low = row
        while time[low] < time[row] - window:
            low += 1
        first[row] = low
    return first


@compiled
def window_maximum(values: Floats, low: Ints, high: Ints) -> Floats:
    result = np.empty(len(values))
    descending = np.empty(len(values), np.int64)
    head = tail = added = 0
    for row in range(len(values)):
        while added < high[row]:
            if not np.isnan(values[added]):
                while tail > head and values[descending[tail - 1]] <= values[added]:
                    tail -= 1
                descending[tail] = added
                tail += 1
            added += 1
        while head < tail and descending[head] < low[row]:
            head += 1
        result[row] = values[descending[head]] if head < tail else np.nan
    return result


@compiled
def window_distinct(code: Ints, low: Ints, high: Ints) -> Floats:
    """Codes run from 0 to the number of rows; a negative one is missing."""
    result = np.empty(len(code))
    held = np.zeros(len(code), np.int64)
    distinct = added = dropped = 0
    for row in range(len(code)):
        while added < high[row]:
            if code[added] >= 0:
                held[code[added]] += 1
                distinct += held[code[added]] == 1
            added += 1
        while dropped < low[row]:
            if code[dropped] >= 0:
                held[code[dropped]] -= 1
                distinct -= held[code[dropped]] == 0
            dropped += 1
        result[row] = distinct
    return result


@compiled
def first_after(time: Ints, low: Ints, high: Ints, moment: Ints) -> Ints:
    """For each range of rows, the first one that is strictly later than its moment."""
    result = np.empty(len(moment), np.int64)
    for item in range(len(moment)):
        left, right = low[item], high[item]
        while left < right:
            middle = (left + right) // 2
            if time[middle] > moment[item]:
                right = middle
            else:
                left = middle + 1
        result[item] = left
    return result


@compiled
def last_covering(low: Ints, high: Ints, rows: int) -> Ints:
    """For each row, the last of the ranges (sorted by `low`) that covers it, or -1."""
    result = np.empty(rows, np.int64)
    stack = np.empty(len(low), np.int64)
    depth = added = 0
    for row in range(rows):
        while added < len(low) and low[added] <= row:
            stack[depth] = added
            depth += 1
            added += 1
        while depth and high[stack[depth - 1]] <= row:
            depth -= 1
        result[row] = stack[depth - 1] if depth else -1
    return result


@compiled
def subtract_over(totals: Ints, low: Ints, high: Ints, values: Ints) -> None:
    """Take each value from the totals of its range of rows."""
    steps = np.zeros(len(totals) + 1, np.int64)
    for item in range(len(values)):
        steps[low[item]] += values[item]
        steps[high[item]] -= values[item]
    held = 0
    for row in range(len(totals)):
        held += steps[row]
        totals[row] -= held


@compiled
def scatter(block: Matrix, rows: Ints, columns: Ints, matrix: Matrix) -> None:
    """Write a block, which has a line per feature, back to the rows that it came from."""
    for place in range(len(rows)):
        row = matrix[rows[place]]
        for line in range(len(columns)):
            row[np.uint64(columns[line])] = block[line, place]
