"""The simulated frauds: stolen cards, and rings that share devices."""

import numpy as np
import polars as pl
from numpy.random import Generator

from frauddesk.arrays import Floats, Ints
from frauddesk.data.simulator.population import (
    COUNTRIES,
    DAY,
    HOUR,
    MINUTE,
    Population,
    other_devices,
    payments,
    runs,
    shopping_time,
    spread_out,
)

BREACH_DAYS = 21  # how long a compromised merchant keeps taking false payments

_RING_CARDS = (6, 13)
_HOUSEHOLD_CARDS = (2, 5)
_HOUSEHOLDS_A_RING = 4
_QUIET_DAYS = 20  # before a ring's first fraud
_ACTIVE_DAYS = 45
_USES = 6  # of a shared device by each of its cards


def familiar_fraud(random: Generator, world: Population) -> pl.DataFrame:
    """The kinds that are there from the first day: about 1% of payments."""
    volume = world.cards.rate.sum() * world.days
    return pl.concat(
        [
            _stolen_cards(random, world, volume * 0.0018),
            _card_testing(random, world, volume * 0.0007),
            _compromised_merchants(random, world, volume * 0.002),
        ]
    )


def gift_card_scams(random: Generator, world: Population, first_day: int) -> pl.DataFrame:
    """Cardholders are talked into buying gift cards at a grocer's, again and again.

    They pay in person, at home and at their usual hour, so nothing looks like theft.
    """
    volume = world.cards.rate.sum() * (world.days - first_day)
    day = spread_out(random, volume * 0.0008, first_day, world.days) // DAY
    victim = _victims(random, world, day * DAY)
    start = shopping_time(random, world, victim, day)
    scam, second = runs(random, start, random.integers(4, 9, len(day)), 5 * MINUTE)
    grocer = world.merchants.pick(random, len(day), world.merchants.selling("groceries"))
    return payments(
        world,
        card=victim[scam],
        second=second,
        merchant=grocer[scam],
        amount=random.lognormal(np.log(450), 0.3, len(scam)),
        online=np.zeros(len(scam), dtype=bool),
        device=world.own_device(victim[scam], second),
        kind="gift_card_scam",
    )


def _victims(random: Generator, world: Population, second: Ints) -> Ints:
    """A card for each time, among those that were open by then."""
    oldest_first = np.argsort(world.cards.opened, kind="stable")
    open_by_then = np.searchsorted(world.cards.opened[oldest_first], second // DAY, side="right")
    return oldest_first[random.integers(0, open_by_then)]


def _progress(world: Population, second: Ints) -> Floats:
    return second / (world.days * DAY)


def _stolen_cards(random: Generator, world: Population, episodes: float) -> pl.DataFrame:
    """A thief buys goods to resell.

    The drift is here: thieves move from copied cards in foreign shops to online shops, spend less
    at a time, and more often take over the cardholder's own device.
    """
    start = spread_out(random, episodes, 0, world.days)
    count, progress = len(start), _progress(world, start)
    victim = _victims(random, world, start)
    online = random.random(count) < 0.6 + 0.35 * progress
    taken_over = random.random(count) < 0.15 + 0.25 * progress
    device = np.where(taken_over, world.own_device(victim, start), other_devices(random, count))
    abroad = (world.cards.country[victim] + random.integers(1, len(COUNTRIES), count)) % len(
        COUNTRIES
    )
    theft, second = runs(random, start, random.integers(2, 6, count), 40 * MINUTE)
    shops = world.merchants
    merchant = np.where(
        online[theft],
        shops.pick(random, len(theft), shops.appeal * shops.online),
        shops.pick(random, len(theft), shops.appeal * (1 - shops.online)),
    )
    greed = 2.4 - 0.9 * progress[theft]
    return payments(
        world,
        card=victim[theft],
        second=second,
        merchant=merchant,
        amount=shops.price[merchant] * greed * random.lognormal(0, 0.55, len(theft)),
        online=online[theft],
        device=device[theft],
        country=np.where(online[theft], shops.country[merchant], abroad[theft]),
        kind="stolen_card",
    )


def _card_testing(random: Generator, world: Population, episodes: float) -> pl.DataFrame:
    """A script tries a card with tiny payments, then makes a large one."""
    start = spread_out(random, episodes, 0, world.days)
    count, shops = len(start), world.merchants
    # A script works through several cards before it moves to another device.
    device = other_devices(random, count)[np.arange(count) // 3]
    test, second = runs(random, start, random.integers(3, 6, count), 2 * MINUTE)
    last = np.append(test[1:] != test[:-1], True)
    merchant = np.where(
        last,
        shops.pick(random, count, shops.appeal * shops.online)[test],
        shops.pick(random, count, shops.selling("digital"))[test],
    )
    usual = np.where(last, 2 * shops.price[merchant], 1.6)
    return payments(
        world,
        card=_victims(random, world, start)[test],
        second=second + last * random.integers(0, 3 * HOUR, len(test)),
        merchant=merchant,
        amount=usual * random.lognormal(0, 0.55, len(test)),
        online=np.ones(len(test), dtype=bool),
        device=device[test],
        kind="card_testing",
    )


def _compromised_merchants(random: Generator, world: Population, rows: float) -> pl.DataFrame:
    """For some weeks a merchant's account is used to charge many cards, once each."""
    start = spread_out(random, rows / 15, -BREACH_DAYS // 2, world.days - BREACH_DAYS // 2)
    count, shops = len(start), world.merchants
    # Small merchants are the easier ones to break into.
    breached = shops.pick(random, count, shops.online / shops.popularity**2)
    breach = random.integers(0, count, round(rows))
    second = start[breach] + random.integers(0, BREACH_DAYS * DAY, len(breach))
    breach, second = breach[second >= 0], second[second >= 0]
    merchant = breached[breach]
    return payments(
        world,
        card=_victims(random, world, second),
        second=second,
        merchant=merchant,
        amount=shops.price[merchant] * 1.5 * random.lognormal(0, 0.5, len(breach)),
        online=np.ones(len(breach), dtype=bool),
        device=other_devices(random, count * 4)[breach * 4 + random.integers(0, 4, len(breach))],
        kind="compromised_merchant",
    )


def rings_and_households(random: Generator, world: Population, rings: int) -> pl.DataFrame:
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
    random: Generator, world: Population, card: Ints, second: Ints, device: Ints, kind: str | None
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
