"""The simulated cards and merchants, and their ordinary spending."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from frauddesk.arrays import Bools, Floats, Ints

MINUTE, HOUR, DAY = 60, 3_600, 86_400
COUNTRIES = {"GB": 0.62, "IE": 0.12, "FR": 0.08, "DE": 0.08, "ES": 0.05, "US": 0.05}
FAVOURITES = 8  # merchants that a cardholder keeps going back to
PURCHASES_A_DAY = 0.33

# Devices from 0 upwards belong to cardholders. The rest are borrowed ones, or thieves'.
OTHER_DEVICES = 2**30

WEEK = np.array([0.9, 0.9, 0.95, 1.0, 1.2, 1.25, 0.8])  # from Monday
PRICE_RISE = 0.08  # over the whole simulation


class MerchantCategory(NamedTuple):
    """A kind of simulated merchant."""

    name: str
    share: float  # of merchants
    price: float  # of a typical purchase
    online: float  # share of purchases
    appeal: float  # to a thief, who wants goods to resell


CATEGORIES = (
    MerchantCategory("groceries", 0.22, 28, 0.15, 0.3),
    MerchantCategory("restaurants", 0.18, 22, 0.25, 0.3),
    MerchantCategory("fuel", 0.08, 42, 0.0, 0.4),
    MerchantCategory("transport", 0.08, 9, 0.5, 0.3),
    MerchantCategory("digital", 0.12, 6, 1.0, 1.0),
    MerchantCategory("clothing", 0.12, 55, 0.55, 2.0),
    MerchantCategory("home", 0.09, 60, 0.5, 1.0),
    MerchantCategory("electronics", 0.06, 130, 0.7, 4.0),
    MerchantCategory("travel", 0.05, 190, 0.9, 2.5),
)


@dataclass(frozen=True)
class Merchants:
    """The simulated merchants."""

    category: Ints
    country: Ints
    popularity: Floats
    price: Floats
    online: Floats
    appeal: Floats

    def pick(self, random: Generator, count: int, weight: Floats | float = 1.0) -> Ints:
        """Draw merchants by their popularity times `weight`."""
        chance = self.popularity * weight
        return random.choice(len(chance), count, p=chance / chance.sum())

    def selling(self, category: str) -> Floats:
        """A weight for `pick` that keeps to one category."""
        names = [known.name for known in CATEGORIES]
        return np.asarray(self.category == names.index(category), dtype=np.float64)


@dataclass(frozen=True)
class Cards:
    """The simulated cards and their holders' habits."""

    country: Ints
    opened: Ints  # day, negative if before the simulation
    rate: Floats  # purchases a day
    spending: Floats  # multiplies prices
    hour: Floats  # the middle of the holder's shopping day
    favourites: Ints  # cards by FAVOURITES
    device_life: Floats  # days between new devices
    device_age: Floats  # on the first day


@dataclass(frozen=True)
class Population:
    """The cards and merchants of one simulation."""

    days: int
    cards: Cards
    merchants: Merchants

    def pick_cards(self, random: Generator, count: int) -> Ints:
        """Draw cards, the busier ones more often."""
        rate = self.cards.rate
        return random.choice(len(rate), count, p=rate / rate.sum())

    def own_device(self, card: Ints, second: Ints) -> Ints:
        """The device that each cardholder has at that time, numbered from 0 upwards."""
        age = self.cards.device_age[card] + second / DAY
        generation = (age // self.cards.device_life[card]).astype(np.int64)
        return generation * len(self.cards.rate) + card


def make_world(random: Generator, cards: int, days: int) -> Population:
    merchants = _make_merchants(random, max(40, cards // 4))
    return Population(days, _make_cards(random, cards, days, merchants), merchants)


def _pick_countries(random: Generator, count: int) -> Ints:
    return random.choice(len(COUNTRIES), count, p=list(COUNTRIES.values()))


def _make_merchants(random: Generator, count: int) -> Merchants:
    _, share, price, online, appeal = (np.array(column) for column in zip(*CATEGORIES, strict=True))
    # Dealt out in proportion, so that even the smallest world has every category.
    category = random.permutation(np.searchsorted(share.cumsum(), (np.arange(count) + 0.5) / count))
    return Merchants(
        category=category,
        country=_pick_countries(random, count),
        popularity=random.lognormal(0, 0.9, count),
        price=price[category] * random.lognormal(0, 0.3, count),
        online=online[category],
        appeal=appeal[category],
    )


def _make_cards(random: Generator, count: int, days: int, merchants: Merchants) -> Cards:
    country = _pick_countries(random, count)
    favourites = np.empty((count, FAVOURITES), dtype=np.int64)
    for home in range(len(COUNTRIES)):
        locals_ = country == home
        nearness = np.where(merchants.country == home, 1.0, 0.03)
        drawn = merchants.pick(random, int(locals_.sum()) * FAVOURITES, nearness)
        favourites[locals_] = drawn.reshape(-1, FAVOURITES)
    rate = random.lognormal(0, 0.6, count)
    device_life = random.uniform(90, 700, count)
    # The first card is always an old one, so that there is a card to steal on the first day.
    newcomer = (random.random(count) < 0.1) & (np.arange(count) > 0)
    return Cards(
        country=country,
        opened=np.where(
            newcomer, random.integers(0, days, count), -random.integers(1, 3_000, count)
        ),
        rate=rate * PURCHASES_A_DAY / rate.mean(),
        spending=random.lognormal(0, 0.4, count),
        hour=random.normal(14.5, 2.5, count),
        favourites=favourites,
        device_life=device_life,
        device_age=device_life * random.random(count),
    )


def payments(
    world: Population,
    *,
    card: Ints,
    second: Ints,
    merchant: Ints,
    amount: Floats,
    online: Bools,
    device: Ints,
    country: Ints | None = None,
    kind: str | None = None,
) -> pl.DataFrame:
    """One row per payment that falls in its card's lifetime. `kind` is None unless it is fraud.

    A payment is made in the merchant's country if online, and otherwise in the card's, unless
    `country` says where.
    """
    if country is None:
        country = np.where(online, world.merchants.country[merchant], world.cards.country[card])
    first = np.maximum(world.cards.opened[card], 0) * DAY
    rows = pl.DataFrame(
        {
            "card": card,
            "second": second,
            "merchant": merchant,
            "amount": np.maximum(amount, 0.5).round(2),
            "online": online,
            "device": device,
            "country": country,
        }
    )
    rows = rows.with_columns(kind=pl.lit(kind, dtype=pl.String))
    return rows.filter((second >= first) & (second < world.days * DAY))


def other_devices(random: Generator, count: int) -> Ints:
    return -random.integers(1, OTHER_DEVICES, count)


def spread_out(random: Generator, count: float, first_day: int, last_day: int) -> Ints:
    """Start times of about `count` episodes, one in each equal stretch, so none is left empty."""
    stretches = max(1, round(count))
    position = (np.arange(stretches) + random.random(stretches)) / stretches
    return ((first_day + position * (last_day - first_day)) * DAY).astype(np.int64)


def runs(random: Generator, start: Ints, length: Ints, gap: float) -> tuple[Ints, Ints]:
    """The episode and time of each payment, for runs of payments about `gap` seconds apart."""
    episode = np.repeat(np.arange(len(start)), length)
    waited = np.concatenate([[0], 1 + random.exponential(gap, len(episode)).astype(np.int64)])
    elapsed = waited.cumsum()
    first = length.cumsum() - length
    return episode, start[episode] + elapsed[:-1] - elapsed[first[episode]]


def honest_spending(random: Generator, world: Population) -> pl.DataFrame:
    volume = world.cards.rate.sum() * world.days
    return pl.concat(
        [
            _everyday(random, world, round(volume * 0.95)),
            _sprees(random, world, round(volume * 0.012)),
            _trips(random, world, round(volume * 0.006)),
            _top_ups(random, world, round(volume * 0.005)),
        ]
    )


def shopping_time(random: Generator, world: Population, card: Ints, day: Ints) -> Ints:
    """A second of that day that suits the cardholder's habits."""
    hour = random.normal(world.cards.hour[card], 3.3) % 24
    return day * DAY + (hour * HOUR).astype(np.int64)


def _shoppers(random: Generator, world: Population, count: int) -> tuple[Ints, Ints]:
    card = world.pick_cards(random, count)
    busy = WEEK[np.arange(world.days) % 7]
    day = random.choice(world.days, count, p=busy / busy.sum())
    return card, shopping_time(random, world, card, day)


def _prices(
    random: Generator, world: Population, card: Ints, merchant: Ints, second: Ints
) -> Floats:
    usual = world.merchants.price[merchant] * world.cards.spending[card]
    inflation = 1 + PRICE_RISE * second / (world.days * DAY)
    return random.lognormal(np.log(usual * inflation), 0.55, len(card))


def _devices(
    random: Generator, world: Population, card: Ints, second: Ints, borrowed: float
) -> Ints:
    own = world.own_device(card, second)
    return np.where(random.random(len(card)) < borrowed, other_devices(random, len(card)), own)


def _online(random: Generator, world: Population, merchant: Ints) -> Bools:
    return random.random(len(merchant)) < world.merchants.online[merchant]


def _everyday(random: Generator, world: Population, count: int) -> pl.DataFrame:
    card, second = _shoppers(random, world, count)
    favourite = world.cards.favourites[card, (FAVOURITES * random.random(count) ** 1.6).astype(int)]
    exploring = random.random(count) < 0.2
    merchant = np.where(exploring, world.merchants.pick(random, count), favourite)
    splurge = np.where(random.random(count) < 0.015, random.uniform(2, 7, count), 1)
    return payments(
        world,
        card=card,
        second=second,
        merchant=merchant,
        amount=_prices(random, world, card, merchant, second) * splurge,
        online=_online(random, world, merchant),
        device=_devices(random, world, card, second, borrowed=0.04),
    )


def _sprees(random: Generator, world: Population, count: int) -> pl.DataFrame:
    """Several shops in an hour or two."""
    shopper, start = _shoppers(random, world, count)
    spree, second = runs(random, start, random.integers(2, 6, count), 25 * MINUTE)
    card = shopper[spree]
    merchant = world.merchants.pick(random, len(card), np.sqrt(world.merchants.appeal))
    return payments(
        world,
        card=card,
        second=second,
        merchant=merchant,
        amount=_prices(random, world, card, merchant, second),
        online=_online(random, world, merchant),
        device=_devices(random, world, shopper, start, borrowed=0.15)[spree],
    )


def _trips(random: Generator, world: Population, count: int) -> pl.DataFrame:
    """A few days of paying in person abroad."""
    traveller, start = _shoppers(random, world, count)
    away = world.cards.country[traveller] + random.integers(1, len(COUNTRIES), count)
    trip, moment = runs(random, start, random.integers(3, 11, count), 14 * HOUR)
    card = traveller[trip]
    second = shopping_time(random, world, card, moment // DAY)
    merchant = world.merchants.pick(random, len(card), 1 - world.merchants.online)
    return payments(
        world,
        card=card,
        second=second,
        merchant=merchant,
        amount=_prices(random, world, card, merchant, second) * 1.2,
        online=np.zeros(len(card), dtype=bool),
        device=world.own_device(card, second),
        country=away[trip] % len(COUNTRIES),
    )


def _top_ups(random: Generator, world: Population, count: int) -> pl.DataFrame:
    """Small purchases minutes apart, as in a game, which look like card testing."""
    player, start = _shoppers(random, world, count)
    session, second = runs(random, start, random.integers(2, 5, count), 6 * MINUTE)
    game = world.merchants.pick(random, count, world.merchants.selling("digital"))
    return payments(
        world,
        card=player[session],
        second=second,
        merchant=game[session],
        amount=random.lognormal(1.0, 0.7, len(session)),
        online=np.ones(len(session), dtype=bool),
        device=_devices(random, world, player, start, borrowed=0.2)[session],
    )
