"""Rings of accounts that share devices, and the honest households that look like them."""

import numpy as np
import polars as pl
from numpy.random import Generator

from frauddesk.arrays import Ints
from frauddesk.data.simulator.payments import other_devices, payments, runs, spread_out
from frauddesk.data.simulator.spending import shopping_time
from frauddesk.data.simulator.world import DAY, HOUR, World

_RING_CARDS = (6, 13)
_HOUSEHOLD_CARDS = (2, 5)
_HOUSEHOLDS_A_RING = 4
_QUIET_DAYS = 20  # before a ring's first fraud
_ACTIVE_DAYS = 45
_USES = 6  # of a shared device by each of its cards


def rings_and_households(random: Generator, world: World, rings: int) -> pl.DataFrame:
    """Each account of a group shares a device with an earlier one, and shops honestly with it.

    A ring's accounts then cash out one by one, on their own devices, at their usual hours and at
    ordinary prices. So only the shape of the group, and its earlier frauds, give them away.
    """
    households = rings * _HOUSEHOLDS_A_RING
    sizes = np.append(
        random.integers(*_RING_CARDS, rings), random.integers(*_HOUSEHOLD_CARDS, households)
    )
    span = _QUIET_DAYS + _ACTIVE_DAYS
    starts = [
        spread_out(random, n, -span // 2, world.days - span // 2) for n in (rings, households)
    ]
    group = np.repeat(np.arange(len(sizes)), sizes)
    began = np.concatenate(starts)[group] // DAY
    card = np.resize(random.permutation(len(world.cards.rate)), len(group))

    first = (sizes.cumsum() - sizes)[group]
    joiner = np.flatnonzero(np.arange(len(group)) > first)
    sharer = np.repeat(np.append(joiner, random.integers(first[joiner], joiner)), _USES)
    device = np.repeat(np.tile(other_devices(random, len(joiner)), 2), _USES)
    stretch = np.arange(len(sharer)) % _USES + random.random(len(sharer))
    day = began[sharer] + (stretch * span / _USES).astype(np.int64)
    second = shopping_time(random, world, card[sharer], day)
    shared = _online(random, world, card[sharer], second, device, None)

    member = np.flatnonzero(group < rings)
    day = began[member] + _QUIET_DAYS + random.integers(0, _ACTIVE_DAYS, len(member))
    start = shopping_time(random, world, card[member], day)
    episode, second = runs(random, start, random.integers(1, 4, len(member)), 12 * HOUR)
    cashing = card[member[episode]]
    own = world.own_device(cashing, second)
    return pl.concat([shared, _online(random, world, cashing, second, own, "ring")])


def _online(
    random: Generator, world: World, card: Ints, second: Ints, device: Ints, kind: str | None
) -> pl.DataFrame:
    shops = world.merchants
    merchant = shops.pick(random, len(card), shops.online)
    usual = shops.price[merchant] * world.cards.spending[card]
    return payments(
        world,
        card=card,
        second=second,
        merchant=merchant,
        amount=usual * random.lognormal(0, 0.5, len(card)),
        online=np.ones(len(card), dtype=bool),
        device=device,
        kind=kind,
    )
