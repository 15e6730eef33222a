"""Transfers between holdings, each with the share of a balance that it moves.

A holding is one account's balance of one asset. A transaction with inputs and outputs is a holding
too, and so is the outside world, which is the other side of a row with only one account.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from frauddesk.arrays import Floats, Ints, compiled
from frauddesk.graph.labels import NOBODY
from frauddesk.graph.names import TRAIL_ENDS
from frauddesk.graph.transfers import Transfers


@dataclass(frozen=True)
class Ledger:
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


def make_ledger(transfers: Transfers, amounts: Floats, names: pl.DataFrame) -> Ledger:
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
    return Ledger(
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
