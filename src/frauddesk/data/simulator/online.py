"""Simulated online businesses, whose history has stolen accounts but no automated attack."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator

from frauddesk.arrays import Floats, Ints
from frauddesk.data.simulator import START, SimulatedData, scrambled, with_reports
from frauddesk.data.simulator.population import DAY, HOUR
from frauddesk.errors import InputError

_MINUTE = 60
_STOLEN_ACCOUNTS = 0.002  # for each honest payment
_OWN_DEVICES = _OWN_CARDS = 2


@dataclass(frozen=True)
class Business:
    """How one kind of business's customers pay, and what its export calls things."""

    visits: float  # of a typical customer in 30 days
    sprees: float  # the share of visits with another payment minutes later
    amount: float  # typical
    refusals: float  # the share of honest payments that the issuer refuses
    mobile: float  # the share that come through one of a carrier's few addresses
    peak_hour: int
    countries: dict[str, float]
    bins: int
    names: dict[str, str]  # of the columns, where they differ

    @property
    def settings(self) -> dict[str, Any]:
        """Those that read its transactions and chargebacks."""
        entities = [self.names.get(kind, kind) for kind in ("customer", "card", "device", "ip")]
        return {
            "time": "time",
            "id": "transaction_id",
            "amount": "amount",
            "entity": entities,
            "label_time": "reported_at",
            "label_delay": "30d",
        }


BUSINESSES = {
    "shop": Business(
        visits=1.5,
        sprees=0.03,
        amount=55,
        refusals=0.05,
        mobile=0.1,
        peak_hour=15,
        countries={"GB": 0.55, "DE": 0.15, "FR": 0.12, "US": 0.1, "NL": 0.05, "ES": 0.03},
        bins=60,
        names={},
    ),
    # Top-ups in a mobile game: small, often several in a row, and often from an empty prepaid card.
    "games": Business(
        visits=2.5,
        sprees=0.3,
        amount=7,
        refusals=0.14,
        mobile=0.6,
        peak_hour=21,
        countries={"US": 0.3, "BR": 0.2, "IN": 0.15, "MX": 0.15, "TR": 0.1, "PH": 0.1},
        bins=150,
        names={
            "customer": "user_id",
            "card": "card_fingerprint",
            "device": "device_id",
            "ip": "client_ip",
            "bin": "card_bin",
            "country": "issuer_country",
            "status": "auth_result",
        },
    ),
}


def simulate_business(
    name: str = "shop", *, customers: int = 3_000, days: int = 120, seed: int = 0
) -> SimulatedData:
    """Payments with a customer, card, device, IP address, BIN, country and the issuer's answer."""
    if name not in BUSINESSES:
        raise InputError(f"There is no business {name!r}. Choose from {', '.join(BUSINESSES)}.")
    if customers < 1 or days < 1 or seed < 0:
        raise InputError("Give at least 1 customer and 1 day, and a seed of 0 or more.")
    business, random = BUSINESSES[name], np.random.default_rng(seed)
    honest = _with_retries(random, _visits(random, business, customers, days), business)
    stolen = with_reports(random, _takeovers(random, honest, customers))
    payments = pl.concat([honest, stolen], how="diagonal").filter(pl.col("second") < days * DAY)
    return _tabulate(random, business, payments, customers, days)


def _visits(random: Generator, business: Business, customers: int, days: int) -> pl.DataFrame:
    """A third of the customers join on the way, and many come only once."""
    joined = np.maximum(random.uniform(-2, 1, customers), 0) * days
    appetite = random.gamma(0.8, business.visits / 0.8 / 30, customers)
    count = random.poisson(appetite * (days - joined)) + (joined > 0)
    who = np.repeat(np.arange(customers), count)
    size = len(who)
    day = random.uniform(joined[who], days).astype(np.int64)
    hour = random.normal(business.peak_hour, 4.5, size) % 24
    taste = business.amount * random.lognormal(0, 0.5, customers)
    # One customer in ten shares the home, and its first device, with the one before.
    home = np.arange(customers) - (random.random(customers) < 0.1)
    device = np.where(random.random(size) < 0.75, home[who] * _OWN_DEVICES, who * _OWN_DEVICES + 1)
    borrowed = customers * _OWN_DEVICES + np.arange(size)
    carrier = customers + random.integers(max(customers // 60, 1), size=size)
    away = np.where(random.random(size) < 0.1, 3 * customers + np.arange(size), home[who])
    visits = pl.DataFrame(
        {
            "second": day * DAY + (hour * HOUR).astype(np.int64),
            "customer": who,
            "card": who * _OWN_CARDS + (random.random(size) < 0.12),
            "device": np.where(random.random(size) < 0.05, borrowed, device),
            "ip": np.where(random.random(size) < business.mobile, carrier, away),
            "amount": _prices(taste[who] * random.lognormal(0, 0.6, size)),
        }
    )
    parts = [visits]
    while len(more := parts[-1].filter(random.random(len(parts[-1])) < business.sprees)):
        parts.append(_later(random, more, _MINUTE, 20 * _MINUTE))
    return pl.concat(parts)


def _with_retries(random: Generator, visits: pl.DataFrame, business: Business) -> pl.DataFrame:
    """Most people try again after a refusal, some with their other card, and often in vain."""
    parts = [visits.with_columns(refused=random.random(len(visits)) < business.refusals)]
    while len(again := parts[-1].filter(pl.col("refused") & _chance(random, len(parts[-1]), 0.6))):
        other = _chance(random, len(again), 0.3).cast(pl.Int64)
        parts.append(
            _later(random, again, 15, 3 * _MINUTE).with_columns(
                card=pl.col("card") ^ other, refused=_chance(random, len(again), 0.5)
            )
        )
    return pl.concat(parts)


def _takeovers(random: Generator, honest: pl.DataFrame, customers: int) -> pl.DataFrame:
    """A thief spends a few large sums on a customer's saved card, from a device of their own."""
    victims = honest.filter(random.random(len(honest)) < _STOLEN_ACCOUNTS)
    own = 4 * (customers + len(honest)) + np.arange(len(victims))
    victims = _later(random, victims, DAY, 10 * DAY).with_columns(device=own, ip=own)
    tries = victims[np.repeat(np.arange(len(victims)), random.integers(1, 5, len(victims)))]
    amount = _prices(tries["amount"].to_numpy() * random.lognormal(1.4, 0.5, len(tries)))
    return _later(random, tries, 0, 2 * HOUR).with_columns(
        amount=amount, refused=_chance(random, len(tries), 0.1), kind=pl.lit("account takeover")
    )


def _tabulate(
    random: Generator, business: Business, payments: pl.DataFrame, customers: int, days: int
) -> SimulatedData:
    countries = random.choice(
        list(business.countries), business.bins, p=list(business.countries.values())
    )
    bins = random.choice(np.arange(400_000, 560_000), business.bins, replace=False)
    popularity = 1 / np.arange(3, business.bins + 3)
    issuer = random.choice(business.bins, customers * _OWN_CARDS, p=popularity / popularity.sum())
    ids = scrambled("txn_", np.arange(len(payments)))
    rows = payments.with_columns(transaction_id=ids).sort("second", "transaction_id")
    card = rows["card"].to_numpy()
    transactions = rows.select(
        "transaction_id",
        time=_time("second"),
        amount="amount",
        customer=scrambled("cus_", rows["customer"].to_numpy()),
        card=scrambled("card_", card),
        device=scrambled("dev_", rows["device"].to_numpy()),
        ip=_addresses(rows["ip"].to_numpy()),
        bin=pl.Series(bins[issuer[card]]).cast(pl.String),
        country=pl.Series(countries[issuer[card]]),
        status=pl.when("refused").then(pl.lit("refused")).otherwise(pl.lit("authorised")),
    )
    frauds = rows.filter(pl.col("kind").is_not_null())
    reported = frauds.filter(~pl.col("refused"), pl.col("reported") < days * DAY)
    return SimulatedData(
        transactions=transactions.rename(business.names),
        chargebacks=reported.sort("reported", "transaction_id").select(
            "transaction_id", reported_at=_time("reported")
        ),
        truth=frauds.select("transaction_id", "kind"),
    )


def _later(random: Generator, rows: pl.DataFrame, least: int, most: int) -> pl.DataFrame:
    return rows.with_columns(pl.col("second") + pl.Series(random.integers(least, most, len(rows))))


def _chance(random: Generator, size: int, share: float) -> pl.Series:
    return pl.Series(random.random(size) < share)


def _prices(amounts: Floats) -> Floats:
    return np.round(np.ceil(amounts) - 0.01, 2)


def _time(column: str) -> pl.Expr:
    return pl.lit(START) + pl.duration(seconds=pl.col(column))


def _addresses(numbers: Ints) -> pl.Series:
    """Private addresses, spread evenly over their range."""
    mixed = (numbers + 1) * 0x9E3779 % 2**24
    written = [f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}" for n in mixed.tolist()]
    return pl.Series(written, dtype=pl.String)
