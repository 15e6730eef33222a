"""The compiled loops that answer questions about one entity's windows."""

import numpy as np

from frauddesk.arrays import Floats, Ints
from frauddesk.features.live.ledger import before, bump, insert, kernel, prefix
from frauddesk.features.lookback import LIMB

# A line of a plan is one of these, a window, a column and a further number.
COUNT, TOTAL, MAXIMUM, DISTINCT, SINCE_LAST, RUN, MARKED_AGE, MARKED_VALUE = range(8)
KNOWN, SINCE_LATEST, SINCE_EARLIEST = range(3)
NEVER = 2**62  # further from any time than any window is long


@kernel
def visit(
    ledger: Ints,
    dated: Ints,
    entries: Ints,
    index: int,
    plan: Ints,
    answers: Floats,
    links: Ints,
    neighbours: Ints,
    slot: int,
    sums: int,
    peak: int,
    keep: bool,
) -> bool:
    """Answer the plan for one entry and, with `keep`, add it. Returns whether the ledger is full.

    `dated` has the entity's changes to sums that only later transactions may see.
    `neighbours[slot, index]` is set to the times of the rows on either side of the entry.
    """
    time = entries[index, 0]
    high = before(ledger, time)
    unknown = before(dated, time) + 1
    for line in range(len(plan)):
        kind, since, column, more = (
            plan[line, 0],
            time - plan[line, 1],
            plan[line, 2],
            plan[line, 3],
        )
        low = before(ledger, since)
        if kind != TOTAL:
            answers[line, index] = _answer(ledger, time, low, high, kind, column, more)
            continue
        total, size = 0.0, 1.0
        for limb in range(column, column + more):
            piece = prefix(ledger, high, limb) - prefix(ledger, low, limb)
            for row in range(unknown, dated[0, 0] + 1):  # live, there are hardly any
                if since <= dated[row, sums] < time:
                    piece -= dated[row, limb]
            total += piece * size
            size *= LIMB
        answers[line, index] = total
    if not keep:
        return False
    place = before(ledger, time + 1)
    neighbours[slot, index, 0] = ledger[place, 0] if place else -NEVER
    neighbours[slot, index, 1] = ledger[place + 1, 0] if place < ledger[0, 0] else NEVER - 1
    for link in range(len(links)):
        pairs, window, column = links[link, 0], links[link, 1], links[link, 2]
        earlier, later = neighbours[pairs, index, 0], neighbours[pairs, index, 1]
        if earlier != NEVER:  # else the value to be counted is missing
            # A spell is a value's uses that are less than a window apart. A row is marked if it
            # opens a spell, and in the next column if it closes one.
            follows, leads = time - earlier < window, later - time < window
            bridged = later - earlier < window
            entries[index, column], entries[index, column + 1] = not follows, not leads
            if follows and not bridged:
                bump(ledger, earlier, column + 1, -1)
            if leads and not bridged:
                bump(ledger, later, column, -1)
    return insert(ledger, entries, index, sums, peak)


@kernel
def amend(ledger: Ints, time: int, change: Ints) -> bool:
    """Change what a row at this time adds to each sum. Returns whether there is such a row."""
    row = before(ledger, time + 1)
    if row == 0 or ledger[row, 0] != time:
        return False
    for column in range(1, len(change)):
        if change[column]:
            bump(ledger, time, column, change[column])
    return True


@kernel
def _answer(
    ledger: Ints, time: int, low: int, high: int, kind: int, column: int, more: int
) -> float:
    if kind == COUNT:
        return float(high - low)
    if kind == DISTINCT:  # the spells that have opened, less those that closed before the window
        return float(prefix(ledger, high, column) - prefix(ledger, low, column + 1))
    if kind == MAXIMUM:
        return _maximum(ledger.view(np.float64), low, high, column)
    last = high if kind == SINCE_LAST else _last_marked(ledger, low, high, column)
    if kind == RUN:
        return float(high - (before(ledger, ledger[last, 0] + 1) if last > low else low))
    if last == low:
        return np.nan
    if kind == MARKED_VALUE:
        return float(ledger.view(np.float64)[last, more])
    return float(time - ledger[last, 0])


@kernel
def _maximum(floats: Floats, low: int, high: int, column: int) -> float:
    largest = -np.inf
    while high > low:
        if high & (high - 1) >= low:
            largest = max(largest, floats[high, column + 1])
            high &= high - 1
        else:
            largest = max(largest, floats[high, column])
            high -= 1
    return largest if largest > -np.inf else np.nan


@kernel
def _last_marked(ledger: Ints, low: int, high: int, column: int) -> int:
    """The last row after `low` and up to `high` that adds to a sum of marks, or else `low`."""
    marks = prefix(ledger, high, column)
    while low < high:
        middle = (low + high) // 2
        if prefix(ledger, middle, column) < marks:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def recall(
    legitimate: Ints,
    frauds: Ints,
    overturned: Ints,
    stamped: Ints,
    time: int,
    plan: Ints,
    answers: Floats,
    index: int,
) -> None:
    """Answer a plan about outcomes. The first two ledgers hold when each standing outcome became
    known. The third, which is short, has the start, end and label of each overturned one. The
    fourth has the start and label of those that count even for a transaction dated before them."""
    first, frauds_ahead = before(stamped, time), 0
    for row in range(first + 1, stamped[0, 0] + 1):
        frauds_ahead += stamped[row, 1]
    for line in range(len(plan)):
        kind, since, fraud = plan[line, 0], time - plan[line, 1], plan[line, 2]
        standing = frauds if fraud else legitimate
        low, high = before(standing, since), before(standing, time)
        count = high - low
        earliest, latest = (standing[low + 1, 0], standing[high, 0]) if count else (NEVER, -NEVER)
        for row in range(before(overturned, since) + 1, before(overturned, time) + 1):
            if overturned[row, 2] == fraud and overturned[row, 1] >= time:
                count += 1
                earliest, latest = (
                    min(earliest, overturned[row, 0]),
                    max(latest, overturned[row, 0]),
                )
        if ahead := frauds_ahead if fraud else stamped[0, 0] - first - frauds_ahead:
            count, earliest, latest = count + ahead, min(earliest, time - 1), time - 1
        if kind == KNOWN:
            answers[line, index] = count
        elif count:
            answers[line, index] = time - (latest if kind == SINCE_LATEST else earliest)


@kernel
def split(values: Floats, entries: Ints, first: int, limbs: int) -> None:
    """Write whole numbers into some columns, in the pieces that the sweep sums."""
    for row in range(len(values)):
        rest = values[row]
        for column in range(first, first + limbs):
            higher = np.trunc(rest / LIMB)
            entries[row, column] = rest - higher * LIMB
            rest = higher
