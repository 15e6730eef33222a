"""Follows money: each transfer carries its share of what its sender holds.

A holding is one account's balance of one asset. A transaction with inputs and outputs is a holding
too, and so is the outside world, which is the other side of a row with only one account.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Ints, compiled
from frauddesk.graph.names import TRAIL_ENDS
from frauddesk.graph.transfers import NOBODY, Transfers

# Why traced money goes no further than a holding.
STAYS, TOO_SMALL, TOO_FAR = range(3)
_UNREACHED = np.iinfo(np.int64).max


@dataclass(frozen=True)
class TransferLedger:
    """Transfers between holdings, each with the share of a balance that it moves."""

    # For each transfer, in the order in which they are taken to happen:
    position: Ints  # among the rows
    time: Ints
    amount: Floats
    sender: Ints  # a party: an account, or after them the outside and then each transaction
    receiver: Ints
    source: Ints  # the holding that it leaves
    target: Ints  # the holding that it enters, which a bridge puts on another chain
    rate: Floats  # what the target gains per unit, which is 0 where the trail ends
    share_sent: Floats  # of the source's balance
    share_received: Floats  # the amount, over the target's balance after it
    covered: Floats  # the share of the amount that the source is known to have received
    # For each holding:
    party: Ints
    asset: Ints
    outside: int


def make_ledger(transfers: Transfers, amounts: Floats, names: pl.DataFrame) -> TransferLedger:
    position, outside = transfers.position, len(transfers.accounts)
    pool = outside + 1 + transfers.transaction  # the outside, where there is no transaction
    sender = np.where(transfers.sender == NOBODY, pool, transfers.sender)
    receiver = np.where(transfers.receiver == NOBODY, pool, transfers.receiver)
    asset, assets = transfers.rows.asset[position], len(transfers.rows.assets)

    ends = names.filter(pl.col("kind").is_in(TRAIL_ENDS))["account"].to_numpy()
    rate = np.where(np.isin(receiver, np.append(ends, outside)), 0.0, 1.0)
    arrives = receiver * assets + asset
    crossings = _crossings(names, receiver, asset)
    crossing = crossings["transfer"].to_numpy()
    arrives[crossing] = (crossings["to_account"] * assets + crossings["to_asset"]).to_numpy()
    rate[crossing] = crossings["rate"].to_numpy()

    keys, holding = np.unique(np.append(sender * assets + asset, arrives), return_inverse=True)
    source, target = holding[: len(sender)], holding[len(sender) :]
    order = _receipts_first(transfers.tick, source, target, len(keys))
    position, source, target, rate = position[order], source[order], target[order], rate[order]
    amount = amounts[position]
    return TransferLedger(
        position,
        transfers.rows.time[position],
        amount,
        sender[order],
        receiver[order],
        source,
        target,
        rate,
        *_shares(source, target, amount, rate, len(keys)),
        keys // assets,
        keys % assets,
        outside,
    )


def _crossings(names: pl.DataFrame, receiver: Ints, asset: Ints) -> pl.DataFrame:
    """The transfers into linked bridges, each with its link. One for its own asset comes first."""
    links = names.filter(pl.col("to_account").is_not_null())
    into = np.flatnonzero(np.isin(receiver, links["account"].to_numpy()))
    deposits = pl.DataFrame({"transfer": into, "account": receiver[into], "asset": asset[into]})
    own = deposits.join(links, on=["account", "asset"])
    general = deposits.join(links.filter(pl.col("asset").is_null()).drop("asset"), on="account")
    found = pl.concat([own, general]).unique("transfer", keep="first")
    return found.with_columns(pl.col("to_asset").fill_null(pl.col("asset")))


@compiled
def _receipts_first(tick: Ints, source: Ints, target: Ints, holdings: int) -> Ints:
    """An order of the transfers in which, within one tick, a holding receives before it sends.

    That is a depth-first search along receipts. A loop has no such order, and is cut somewhere.
    """
    count = len(tick)
    order, stack, done = np.empty(count, np.int64), np.empty(count, np.int64), 0
    waiting, following = np.full(holdings, NOBODY), np.empty(count, np.int64)
    is_met, first = np.zeros(count, np.bool_), 0
    while first < count:
        end = first + 1
        while end < count and tick[end] == tick[first]:
            end += 1
        for transfer in range(first, end):
            following[transfer], waiting[target[transfer]] = waiting[target[transfer]], transfer
        for root in range(first, end):
            if is_met[root]:
                continue
            stack[0], depth, is_met[root] = root, 1, True
            while depth:
                holding = source[stack[depth - 1]]
                receipt = waiting[holding]
                if receipt >= first:
                    waiting[holding] = following[receipt]
                    if not is_met[receipt]:
                        stack[depth], depth, is_met[receipt] = receipt, depth + 1, True
                else:
                    depth -= 1
                    order[done], done = stack[depth], done + 1
        first = end
    return order


@compiled
def _shares(
    source: Ints, target: Ints, amount: Floats, rate: Floats, holdings: int
) -> tuple[Floats, Floats, Floats]:
    """Balances start at zero. What a holding sends beyond its balance is its own earlier money."""
    balance = np.zeros(holdings)
    sent, received, covered = np.zeros(len(amount)), np.zeros(len(amount)), np.zeros(len(amount))
    for transfer in range(len(amount)):
        size, held = amount[transfer], balance[source[transfer]]
        sent[transfer], covered[transfer] = size / max(held, size), min(held, size) / size
        balance[source[transfer]] = max(held - size, 0.0)
        if rate[transfer]:
            balance[target[transfer]] += size * rate[transfer]
            received[transfer] = size / balance[target[transfer]]
    return sent, received, covered


@dataclass(frozen=True)
class Trail:
    """The transfers that carried some money, and how much each carried."""

    transfer: Ints  # in the order of the walk
    traced: Floats
    hop: Ints
    started: Floats  # for each asset
    ends: Floats  # for each holding and each reason above


def follow(
    ledger: TransferLedger,
    starts: Ints,
    last: int,
    *,
    back: bool,
    hops: int | None,
    smallest: float,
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
