"""What is usual in a file of transfers, so that a pattern can be weighed against chance.

A pattern's score is the log of a ratio: how likely its transfers are if they are one ring, to how
likely they are as unrelated transfers of these accounts. An account has a separate node for each
asset. Time is the share of the file's transfers that have passed, so its unit does not matter.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Ints, compiled

# A ring keeps its amount to within one of these ranges of loss, each as likely as the others.
LOSSES = np.array(
    [(-1e-4, most) for most in (1e-4, 0.01, 0.03, 0.06, 0.12, 0.2, 0.35)]
    + [(-0.03, 0.03), (-0.1, 0.1)]
)
LEAST_LOSS, MOST_LOSS = float(LOSSES.min()), float(LOSSES.max())
_TIME_SCALES = 6.0  # the log of how much slower the slowest rings are than the quickest
_HABIT = 0.1  # a habit lasts for more than this share of the file's time
_RAREST_NOVELTY = 0.01
_NEAR = 0.1  # in the log of an amount
_SIZE_STEP = 0.5
_BY_ACTIVITY = 0.2  # how far a ring's choice of accounts follows their activity


class TransferIndex(NamedTuple):
    """Transfers in order of time, with what the rest of the file says about each."""

    source: Ints
    target: Ints
    tick: Ints
    amount: Floats
    opens: Floats  # the share of transfers before this one's time
    closes: Floats  # and up to the end of that time
    copies: Floats  # of transfers from this source to this target
    is_regular: Bools  # the source pays the target over a long time
    is_habit: Bools  # the source sends this very amount over a long time
    novelty: Floats  # minus the log chance that the source sends an amount that is not a habit
    same: Floats  # the chance of this very amount
    density: Floats  # of this amount, per unit of its log
    # For each node:
    payees: Ints
    payers: Ints
    life: Floats
    chosen: Floats  # the log chance that a ring takes it for a given place
    pairs: float  # of nodes with a transfer, and one more for each node

    def backwards(self) -> "TransferIndex":
        """With time and every transfer reversed, so that a scattering looks like a gathering."""
        turned = self._replace(
            source=self.target,
            target=self.source,
            tick=-self.tick,
            opens=1 - self.closes,
            closes=1 - self.opens,
            payees=self.payers,
            payers=self.payees,
        )
        by_transfer = self._fields[: self._fields.index("payees")]
        return turned._replace(**{name: getattr(turned, name)[::-1].copy() for name in by_transfer})


class Adjacency(NamedTuple):
    """Each node's transfers in order of time: those of node n are `item[start[n]:start[n + 1]]`."""

    start: Ints
    item: Ints
    tick: Ints
    amount: Floats


def lists_by(node: Ints, traffic: TransferIndex) -> Adjacency:
    item = np.argsort(node, kind="stable")
    start = np.append(0, np.bincount(node, minlength=len(traffic.life)).cumsum())
    return Adjacency(start, item, traffic.tick[item], traffic.amount[item])


def survey(moves: pl.DataFrame) -> TransferIndex:
    """`moves` has `sender`, `receiver`, `asset`, `time`, `tick` and `amount`, in order of tick."""
    count, asset = len(moves), moves["asset"].to_numpy()
    ends = [moves[end].to_numpy() * (asset.max() + 1) + asset for end in ("sender", "receiver")]
    node = pl.Series(np.concatenate(ends)).rank("dense").cast(pl.Int64).to_numpy() - 1
    source, target, nodes = node[:count], node[count:], int(node.max()) + 1
    time = moves["time"].to_numpy()
    opens, closes = (time.searchsorted(time, side) / count for side in ("left", "right"))

    frame = moves.select(
        "asset",
        "amount",
        source=source,
        pair=source * nodes + target,
        at=(opens + closes) / 2,
        size=(pl.col("amount").log() / _SIZE_STEP).floor(),
    )
    lasts = pl.col("at").max() - pl.col("at").min() > _HABIT
    usual = frame.select(
        copies=pl.len().over("pair").cast(pl.Float64),
        is_first=pl.col("pair").is_first_distinct(),
        is_regular=lasts.over("pair"),
        is_habit=lasts.over("source", "amount"),
        own_size=pl.len().over("source", "size"),
        any_size=pl.len().over("asset", "size") / pl.len().over("asset"),
    )
    is_first, is_habit = usual["is_first"].to_numpy(), usual["is_habit"].to_numpy()
    payees, payers = (np.bincount(end[is_first], minlength=nodes) for end in (source, target))

    sent = np.bincount(source)[source]
    other_novelties = np.bincount(source, ~is_habit)[source] - ~is_habit
    novel = np.where(sent > 1, (other_novelties + 1 - is_habit.mean()) / sent, 1)
    # An account that deals in large sums is no surprise when it sends another.
    liking = ((usual["own_size"].to_numpy() - 1) / usual["any_size"].to_numpy() + 1) / sent
    same, density = _amount_chances(moves["amount"].to_numpy(), asset)
    activity = (payees + payers) / (2 * payees.sum())
    return TransferIndex(
        source,
        target,
        moves["tick"].to_numpy().copy(),
        moves["amount"].to_numpy().copy(),
        opens,
        closes,
        usual["copies"].to_numpy().copy(),
        usual["is_regular"].to_numpy().copy(),
        is_habit.copy(),
        -np.log(np.maximum(novel, _RAREST_NOVELTY)),
        same,
        density * np.maximum(liking, 1),
        payees,
        payers,
        _lives(node, np.tile(opens, 2), np.tile(closes, 2)),
        np.log((1 - _BY_ACTIVITY) / nodes + _BY_ACTIVITY * activity),
        float(payees.sum() + nodes),
    )


def _amount_chances(amount: Floats, asset: Ints) -> tuple[Floats, Floats]:
    # Each asset gets a stretch of one line, far from the others.
    place = np.log(amount) + 2_000.0 * asset
    order = np.argsort(place)
    line = place[order]
    equal, near = np.empty(len(line)), np.empty(len(line))
    equal[order] = line.searchsorted(line, "right") - line.searchsorted(line)
    near[order] = line.searchsorted(line + _NEAR) - line.searchsorted(line - _NEAR)
    total = np.bincount(asset)[asset]
    return (equal - 1) / total, near / total / (2 * _NEAR)


def _lives(node: Ints, opens: Floats, closes: Floats) -> Floats:
    """For how much of the file each node is active, and at least as long as a typical one."""
    seen = np.bincount(node)
    first, last = np.ones(len(seen)), np.zeros(len(seen))
    np.minimum.at(first, node, opens)
    np.maximum.at(last, node, closes)
    life = np.minimum((last - first) * (seen + 1) / np.maximum(seen - 1, 1), 1)
    return np.maximum(life, np.median(life[seen > 2]) if (seen > 2).any() else 1)


@compiled
def match_evidence(traffic: TransferIndex, transfer: int, width: float) -> float:
    """That a transfer's amount falls in a range of this relative width."""
    return float(-np.log(min(1.0, traffic.same[transfer] + traffic.density[transfer] * width)))


@compiled
def novelty_evidence(traffic: TransferIndex, transfer: int) -> float:
    """That its sender broke a habit for it. A ring may also use the habitual amount."""
    broken = 0.0 if traffic.is_habit[transfer] else np.exp(traffic.novelty[transfer])
    return float(np.log(0.3 + 0.7 * broken))


@compiled
def haste_evidence(followers: int, share: float) -> float:
    """That so many transfers follow the first within this share of their accounts' lives."""
    if followers < 1:
        return float(-np.log(_TIME_SCALES))
    return float(-followers * np.log(min(share, 1.0)) - np.log(followers * _TIME_SCALES))
