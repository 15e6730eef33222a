"""Rings in the flow of money: cycles and the best of all candidates, no transfer in two."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from frauddesk.arrays import Floats, Ints, compiled
from frauddesk.graph.rings.candidates import (
    CYCLE,
    FLOOR,
    GATHER,
    SCATTER,
    Candidates,
    Ring,
    in_stretches,
)
from frauddesk.graph.rings.fans import FEWEST_SPOKES, find_fans
from frauddesk.graph.rings.index import (
    LEAST_LOSS,
    LOSSES,
    MOST_LOSS,
    Adjacency,
    TransferIndex,
    haste_evidence,
    lists_by,
    match_evidence,
    novelty_evidence,
    survey,
)
from frauddesk.graph.transfers import NOBODY, Transfers

FEWEST_HOPS, MOST_HOPS = 3, 8
# These bound the work for each transfer, however busy its accounts are.
_LOOK_AHEAD, _BEAM = 64, 6
_MOST_LOOKALIKES = 5.0

_MOST_WEAK_RINGS = 3  # for one account, or a hub's coincidences would fill the list
_MOST_PAIRS = 400  # of one transaction's inputs and outputs


def find_cycles(traffic: TransferIndex) -> list[Candidates]:
    """The best cycle that starts at each transfer, grouped by the number of hops."""
    sent = lists_by(traffic.source, traffic)
    ticks = traffic.tick[-1] + 1
    by_source_and_tick = traffic.source[sent.item] * ticks + sent.tick
    onward = by_source_and_tick.searchsorted(traffic.target * ticks + traffic.tick)
    found = in_stretches(len(onward), lambda first, end: _search(traffic, sent, onward, first, end))
    return [found.where(found.sizes == hops) for hops in range(FEWEST_HOPS, MOST_HOPS + 1)]


@compiled
def _search(
    traffic: TransferIndex, sent: Adjacency, onward: Ints, first: int, end: int
) -> tuple[Floats, Ints, Ints]:
    """A beam search that keeps the paths with the fewest lookalikes: other transfers that could
    be expected to come as soon and as close in amount."""
    scores, sizes = np.full(end - first, -np.inf), np.zeros(end - first, np.int64)
    members = [np.int64(0) for _ in range(0)]
    paths, longer = np.empty((_BEAM, MOST_HOPS), np.int64), np.empty((_BEAM, MOST_HOPS), np.int64)
    lookalikes, longer_lookalikes = np.empty(_BEAM), np.empty(_BEAM)
    best = np.empty(MOST_HOPS, np.int64)
    source, target, amount, density = (
        traffic.source,
        traffic.target,
        traffic.amount,
        traffic.density,
    )
    for start in range(first, end):
        paths[0, 0], lookalikes[0], alive = start, 1.0, 1
        for hops in range(1, MOST_HOPS):
            kept = 0
            for path in range(alive):
                last = paths[path, hops - 1]
                stop = min(onward[last] + _LOOK_AHEAD, sent.start[target[last] + 1])
                least, most = amount[last] * (1 - MOST_LOSS), amount[last] * (1 - LEAST_LOSS)
                for place in range(onward[last], stop):
                    if not least <= sent.amount[place] <= most:
                        continue
                    hop = paths[path, hops] = sent.item[place]
                    if target[hop] == source[start] and hops + 1 >= FEWEST_HOPS:
                        score = _score(traffic, paths[path, : hops + 1])
                        if score > scores[start - first]:
                            scores[start - first], sizes[start - first] = score, hops + 1
                            best[:] = paths[path]
                    gap = abs(1 - amount[hop] / amount[last]) + 0.005
                    expected = (place - onward[last] + 1) * min(1.0, 2 * gap * density[last])
                    expected *= lookalikes[path]
                    for earlier in range(hops):
                        if source[paths[path, earlier]] == target[hop]:
                            expected = np.inf
                    if expected > _MOST_LOOKALIKES:
                        continue
                    slot = kept if kept < _BEAM else longer_lookalikes.argmax()
                    if kept < _BEAM or expected < longer_lookalikes[slot]:
                        for column in range(hops + 1):
                            longer[slot, column] = paths[path, column]
                        longer_lookalikes[slot], kept = expected, min(kept + 1, _BEAM)
            paths, longer, alive = longer, paths, kept
            lookalikes, longer_lookalikes = longer_lookalikes, lookalikes
            if not alive:
                break
        for column in range(sizes[start - first] if scores[start - first] >= FLOOR else 0):
            members.append(best[column])
    return scores, sizes, np.array(members)


@compiled
def _score(traffic: TransferIndex, cycle: Ints) -> float:
    score = -np.log(len(LOSSES) * (MOST_HOPS - FEWEST_HOPS + 1))
    least_loss, most_loss, slowest = np.inf, -np.inf, 0.0
    for place, hop in enumerate(cycle):
        source, target = traffic.source[hop], traffic.target[hop]
        usual = traffic.copies[hop] * traffic.payees[source] * traffic.payers[target]
        score += traffic.chosen[source] - np.log(usual / traffic.pairs)
        score += novelty_evidence(traffic, hop)
        if place:
            before = cycle[place - 1]
            loss = 1 - traffic.amount[hop] / traffic.amount[before]
            least_loss, most_loss = min(least_loss, loss), max(most_loss, loss)
            wait = traffic.closes[hop] - traffic.opens[before]
            slowest = max(slowest, wait / traffic.life[source])
    match = -np.inf
    for low, high in LOSSES:
        if low <= least_loss and most_loss <= high:
            evidence = 0.0
            for hop in cycle[1:]:
                evidence += match_evidence(traffic, hop, high - low)
            match = max(match, evidence)
    return float(score + match + haste_evidence(len(cycle) - 1, slowest))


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


def _candidates(traffic: TransferIndex, *, with_fans: bool) -> Iterator[tuple[float, str, Ints]]:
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
