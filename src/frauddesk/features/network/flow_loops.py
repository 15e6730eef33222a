"""The compiled loops over transfers, which come in order of time. Account -1 is nobody."""

import numpy as np

from frauddesk.arrays import Floats, Ints, compiled


@compiled
def sum_before(moment: Ints, asked: Ints, at: Ints, owner: Ints, value: Ints, size: int) -> Ints:
    """For each moment, the sum of the asked account's values from strictly earlier."""
    result, held, added = np.empty(len(moment), np.int64), np.zeros(size + 1, np.int64), 0
    for row in range(len(moment)):
        while added < len(at) and at[added] < moment[row]:
            held[owner[added]] += value[added]
            added += 1
        result[row] = held[asked[row]]
    return result


@compiled
def distinct_within(
    time: Ints, asked: Ints, owner: Ints, pair: Ints, window: int, size: int
) -> Ints:
    """`pair` numbers the pairs of accounts from 0, and is negative where one is missing."""
    result, distinct = np.empty(len(time), np.int64), np.zeros(size + 1, np.int64)
    held, added, dropped = np.zeros(len(time), np.int32), 0, 0
    for row in range(len(time)):
        while time[added] < time[row]:
            if pair[added] >= 0:
                held[pair[added]] += 1
                distinct[owner[added]] += held[pair[added]] == 1
            added += 1
        while time[dropped] < time[row] - window:
            if pair[dropped] >= 0:
                held[pair[dropped]] -= 1
                distinct[owner[dropped]] -= held[pair[dropped]] == 0
            dropped += 1
        result[row] = distinct[asked[row]]
    return result


@compiled
def since_last(
    time: Ints, asked: Ints, owner: Ints, window: int, skipping: int, size: int
) -> Floats:
    result, latest, added = np.full(len(time), np.nan), np.full(size + 1, -(2**62)), 0
    for row in range(len(time)):
        while time[added] < time[row] - skipping:
            latest[owner[added]] = time[added]
            added += 1
        if latest[asked[row]] >= time[row] - window:
            result[row] = time[row] - latest[asked[row]]
    return result


@compiled
def _first_from(times: Ints, low: int, high: int, moment: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if times[middle] < moment:
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def shortest_cycles(
    transfers: tuple[Ints, Ints, Ints, Floats],
    payments: tuple[Ints, Ints, Ints, Floats],
    window: int,
    hops: int,
    tolerance: float,
    most_payments: int,
    most_accounts: int,
) -> Ints:
    """`transfers` are times, senders, receivers and amounts. `payments` are where each account's
    receipts start, and their times, payers and amounts. A negative tolerance is none."""
    time, sender, receiver, amount = transfers
    starts, paid_at, payer, paid = payments
    result = np.zeros(len(time), np.int64)
    # The accounts reached by this step and the next, and when each must have had the money.
    reached = np.empty((2, most_accounts + 1), np.int64)
    deadline = np.empty_like(reached)
    for row in range(len(time)):
        if sender[row] < 0 or receiver[row] < 0:
            continue
        reached[0, 0], deadline[0, 0], count = sender[row], time[row] - 1, 1
        slack = tolerance * abs(amount[row])
        for step in range(hops - 1):
            this, following, found = step % 2, 1 - step % 2, 0
            for place in range(count):
                low, high = starts[reached[this, place]], starts[reached[this, place] + 1]
                low = _first_from(paid_at, low, high, time[row] - window)
                high = _first_from(paid_at, low, high, deadline[this, place] + 1)
                for payment in range(low, high if high - low <= most_payments else low):
                    if tolerance >= 0 and not abs(paid[payment] - amount[row]) <= slack:
                        continue
                    if payer[payment] == receiver[row]:
                        result[row] = step + 2
                    if found > most_accounts:
                        continue
                    slot = 0
                    while slot < found and reached[following, slot] != payer[payment]:
                        slot += 1
                    if slot == found or paid_at[payment] > deadline[following, slot]:
                        reached[following, slot] = payer[payment]
                        deadline[following, slot] = paid_at[payment]
                    found = max(found, slot + 1)
            count = found
            if result[row] or not 0 < count <= most_accounts:
                break
    return result
