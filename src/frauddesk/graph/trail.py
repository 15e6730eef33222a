"""Follows money through a ledger. Each transfer carries its share of what its sender holds."""

from dataclasses import dataclass

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints, compiled
from frauddesk.graph.ledger import Ledger

# Why traced money goes no further than a holding.
STAYS, TOO_SMALL, TOO_FAR = range(3)
_UNREACHED = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Trail:
    transfer: Ints  # in the order of the walk
    traced: Floats
    hop: Ints
    started: Floats  # for each asset
    ends: Floats  # for each holding and each reason above


def follow(
    ledger: Ledger, starts: Ints, last: int, *, back: bool, hops: int | None, smallest: float
) -> Trail:
    """Follow the whole of the starting transfers, as far as the `last` transfer.

    Parts under the `smallest` share of the start, or past so many `hops`, are not followed.
    """
    step, is_start = -1 if back else 1, np.zeros(len(ledger.amount), bool)
    starts, is_start[starts] = starts[::step], True
    near, far = (ledger.target, ledger.source) if back else (ledger.source, ledger.target)
    asset, assets = ledger.asset[ledger.source[starts]], ledger.asset.max() + 1
    floors = smallest * np.bincount(asset, ledger.amount[starts], assets).astype(float)
    transfer, traced, hop, fresh, ends = _walk(
        (int(starts[0]), last, step),
        is_start,
        floors[asset],
        near,
        far,
        ledger.amount,
        ledger.share_received if back else ledger.share_sent,
        ledger.rate,
        ledger.covered,
        ledger.party > ledger.outside,
        hops or _UNREACHED,
    )
    return Trail(transfer, traced, hop, np.bincount(asset, fresh, assets).astype(float), ends)


@compiled
def _walk(
    steps: tuple[int, int, int],
    is_start: Bools,
    start_floors: Floats,
    near: Ints,
    far: Ints,
    amount: Floats,
    share: Floats,
    rate: Floats,
    covered: Floats,
    is_transaction: Bools,
    most_hops: int,
) -> tuple[Ints, Floats, Ints, Floats, Floats]:
    """One pass over the transfers, in which traced money moves from `near` holdings to `far`."""
    first, last, step = steps
    holdings, back = len(is_transaction), step < 0
    held, floor, ends = np.zeros(holdings), np.zeros(holdings), np.zeros((holdings, 3))
    hops = np.full(holdings, _UNREACHED)
    most = abs(last - first) + 1
    transfers, amounts, depths = np.empty(most, np.int64), np.empty(most), np.empty(most, np.int64)
    fresh, starts, found = np.empty(len(start_floors)), 0, 0
    for transfer in range(first, last + step, step):
        here = near[transfer]
        if not (held[here] > 0 or is_start[transfer]):
            continue
        # Amounts are in the sender's asset, which past a bridge is not the receiver's.
        worth = rate[transfer] if back else 1.0
        traced = min(held[here] * share[transfer], amount[transfer])
        held[here] = max(held[here] - traced * worth, 0.0)
        if is_start[transfer]:
            # Money that has come round to the start again is not counted twice.
            fresh[starts], traced = amount[transfer] - traced, amount[transfer]
            hop, least, starts = 1, start_floors[starts], starts + 1
        elif not traced:
            continue
        else:
            hop, least = hops[here] + (not is_transaction[here]), floor[here] / worth
            if hop > most_hops or traced < least:
                ends[here, TOO_FAR if hop > most_hops else TOO_SMALL] += traced * worth
                continue
        transfers[found], amounts[found], depths[found], found = transfer, traced, hop, found + 1
        there = far[transfer]
        onward = covered[transfer] if back else rate[transfer]
        ends[there, STAYS] += traced * (1 - onward) if back else traced * (onward == 0)
        held[there] += traced * onward
        floor[there] = least if back else least * onward or floor[there]
        hops[there] = min(hops[there], hop)
    ends[:, STAYS] += held
    return transfers[:found].copy(), amounts[:found].copy(), depths[:found].copy(), fresh, ends
