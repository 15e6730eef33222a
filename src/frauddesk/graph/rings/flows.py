"""Rings in the flow of money: the best candidates, with no transfer in two of them."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from frauddesk.arrays import Ints
from frauddesk.graph.labels import NOBODY
from frauddesk.graph.rings.cycles import find_cycles
from frauddesk.graph.rings.fans import FEWEST_SPOKES, find_fans
from frauddesk.graph.rings.ring import CYCLE, GATHER, SCATTER, Ring
from frauddesk.graph.rings.traffic import Traffic, survey
from frauddesk.graph.transfers import Transfers

_MOST_WEAK_RINGS = 3  # for one account, or a hub's coincidences would fill the list
_MOST_PAIRS = 400  # of one transaction's inputs and outputs


def flow_rings(transfers: Transfers, counts: Counter[str]) -> tuple[list[Ring], pl.DataFrame]:
    """The rings, and the table of links that they point into."""
    moves = _moves(transfers, counts)
    rings: dict[tuple[str, frozenset[int]], Ring] = {}
    if len(moves):
        traffic, taken = survey(moves), np.zeros(len(moves), bool)
        listed = np.zeros(len(traffic.life), int)
        found = _candidates(traffic, with_fans=transfers.rows.amount is not None)
        for score, pattern, links in sorted(found, key=lambda candidate: -candidate[0]):
            nodes = np.union1d(traffic.source[links], traffic.target[links])
            if taken[links].any() or (score < 0 and listed[nodes].max() >= _MOST_WEAK_RINGS):
                continue
            taken[links] = True
            listed[nodes] += 1
            # Accounts that go round again are the same ring.
            members = frozenset(nodes.tolist())
            ring = rings.setdefault((pattern, members), Ring(pattern, score, []))
            ring.links.extend(links.tolist())
    return list(rings.values()), moves


def _candidates(traffic: Traffic, *, with_fans: bool) -> Iterator[tuple[float, str, Ints]]:
    for cycles in find_cycles(traffic):
        yield from ((score, CYCLE, links) for score, links in cycles.listed())
    for pattern, many in ((GATHER, traffic.source), (SCATTER, traffic.target)) if with_fans else ():
        for score, links in find_fans(traffic, scattering=pattern == SCATTER).listed():
            if len(set(many[links])) > FEWEST_SPOKES:  # the hub is among them
                yield score, pattern, links[np.argsort(links, kind="stable")]


def _moves(transfers: Transfers, counts: Counter[str]) -> pl.DataFrame:
    """Transfers from one account to another. Each output is shared out among the inputs."""
    rows, position = transfers.rows, transfers.position
    frame = pl.DataFrame(
        {
            "position": position,
            "tick": transfers.tick,
            "time": rows.time[position],
            "sender": transfers.sender,
            "receiver": transfers.receiver,
            "asset": rows.asset[position],
            "amount": np.ones(len(position)) if rows.amount is None else rows.amount[position],
            "transaction": transfers.transaction,
        }
    )
    is_input, is_output = pl.col("receiver") == NOBODY, pl.col("sender") == NOBODY
    whole, pool = frame.filter(~is_input, ~is_output), ["transaction", "asset"]
    halves = frame.filter(pl.col("transaction") != NOBODY)
    counts["transfers with only one account, left out"] += len(frame) - len(whole) - len(halves)
    if halves.is_empty():
        return whole
    pairs = is_input.sum().cast(pl.Int64) * is_output.sum()
    small = halves.filter(pairs.over(pool) <= _MOST_PAIRS)
    counts["inputs and outputs of very large transactions, left out"] += len(halves) - len(small)
    inputs = small.filter(is_input).group_by(*pool, "sender").agg(pl.col("amount").sum())
    share = pl.col("amount") / pl.col("amount").sum().over(pool)
    inputs = inputs.sort(*pool, "sender").select(*pool, "sender", share=share)
    paired = small.filter(is_output).drop("sender").join(inputs, on=pool)
    paired = paired.with_columns(pl.col("amount") * pl.col("share")).select(frame.columns)
    paired = paired.filter(pl.col("sender") != pl.col("receiver"), pl.col("amount") > 0)
    return pl.concat([whole, paired]).sort("tick", "sender", "receiver", "amount", "position")
