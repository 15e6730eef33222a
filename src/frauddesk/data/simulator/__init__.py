"""Simulated payments as the tables that an issuer would export."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator

from frauddesk.arrays import Ints
from frauddesk.data.simulator.fraud import familiar_fraud, gift_card_scams, rings_and_households
from frauddesk.data.simulator.population import (
    CATEGORIES,
    COUNTRIES,
    DAY,
    HOUR,
    Population,
    honest_spending,
    make_world,
)
from frauddesk.errors import InputError

START = datetime(2025, 1, 6)  # a Monday
# The settings that read the transactions and the chargebacks.
ROLES: dict[str, Any] = {
    "time": "time",
    "id": "transaction_id",
    "amount": "amount",
    "entity": ["card", "merchant", "device"],
    "label_time": "reported_at",
    "label_delay": "30d",
}

__all__ = ["ROLES", "START", "SimulatedData", "simulate"]


@dataclass(frozen=True)
class SimulatedData:
    """Simulated transactions, their chargebacks, and the truth about each."""

    transactions: pl.DataFrame  # in time order, with no label
    chargebacks: pl.DataFrame  # transaction_id, reported_at: the frauds reported by the last day
    truth: pl.DataFrame  # transaction_id, kind: every fraud, reported or not


def with_reports(random: Generator, frauds: pl.DataFrame) -> pl.DataFrame:
    """Add the second at which each fraud is reported: 9 days later on average, 99% within 30."""
    delay = 6 * HOUR + random.gamma(2, 4.4 * DAY, len(frauds)).astype(np.int64)
    return frauds.with_columns(reported=pl.col("second") + pl.Series(delay))


def tabulate(world: Population, payments: pl.DataFrame) -> SimulatedData:
    """A payment's id depends only on its position in `payments`, so appending changes no other."""
    ids = scrambled("txn_", np.arange(len(payments)))
    rows = payments.with_columns(transaction_id=ids).sort("second", "transaction_id")
    card, merchant = rows["card"].to_numpy(), rows["merchant"].to_numpy()
    transactions = rows.select(
        "transaction_id",
        time=_time(pl.col("second")),
        amount="amount",
        card=pl.format("card_{}", pl.col("card").cast(pl.String).str.zfill(5)),
        merchant=pl.format("shop_{}", pl.col("merchant").cast(pl.String).str.zfill(4)),
        device=pl.when("online").then(scrambled("dev_", rows["device"].to_numpy())),
        category=_named((known.name for known in CATEGORIES), world.merchants.category[merchant]),
        country=_named(COUNTRIES, rows["country"].to_numpy()),
        card_country=_named(COUNTRIES, world.cards.country[card]),
        channel=pl.when("online").then(pl.lit("online")).otherwise(pl.lit("in_store")),
        account_opened=_time(pl.lit(pl.Series(world.cards.opened[card] * DAY))).dt.date(),
    )
    frauds = rows.filter(pl.col("kind").is_not_null())
    reported = frauds.filter(pl.col("reported") < world.days * DAY)
    return SimulatedData(
        transactions=transactions,
        chargebacks=reported.sort("reported", "transaction_id").select(
            "transaction_id", reported_at=_time(pl.col("reported"))
        ),
        truth=frauds.select("transaction_id", "kind"),
    )


def _time(second: pl.Expr) -> pl.Expr:
    return pl.lit(START) + pl.duration(seconds=second)


def _named(names: Iterable[str], index: Ints) -> pl.Series:
    return pl.Series(list(names)).gather(index)


def scrambled(prefix: str, numbers: Ints) -> pl.Series:
    """Ids that say nothing of how a row was made. Each step is reversible, so none collide."""
    mixed = numbers.astype(np.uint32) + np.uint32(1)
    for _ in range(3):
        mixed *= np.uint32(0x9E3779B1)
        mixed ^= mixed >> np.uint32(15)
    return prefix + pl.Series(mixed).cast(pl.String).str.zfill(10)


def simulate(
    *,
    cards: int = 1_000,
    days: int = 180,
    seed: int = 0,
    new_fraud_from_day: int | None = None,
    rings: int = 0,
) -> SimulatedData:
    """Simulate `days` days from `START`: about one payment per card in three days, 1% fraud.

    From `new_fraud_from_day`, counted from 0, a further kind of fraud appears that resembles none
    of the others. `rings` adds that many groups of accounts that share devices and cash out in
    turn, and honest households that share devices too. Every other row stays as it would have been.
    """
    if cards < 1 or days < 1:
        raise InputError(f"Cannot simulate {cards} cards for {days} days. Give at least 1 of each.")
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give 0 or more.")
    if new_fraud_from_day is not None and not 0 <= new_fraud_from_day < days:
        raise InputError(
            f"new_fraud_from_day is {new_fraud_from_day}. Give a day from 0 to {days - 1}."
        )
    if not 0 <= rings <= cards:
        raise InputError(f"Cannot make {rings} rings of {cards} cards. Give from 0 to {cards}.")
    # Each part has its own stream of random numbers, so that adding one leaves the rest alone.
    people, shoppers, thieves, scammers, gangs = np.random.default_rng(seed).spawn(5)
    world = make_world(people, cards, days)
    parts = [
        honest_spending(shoppers, world),
        with_reports(thieves, familiar_fraud(thieves, world)),
    ]
    if new_fraud_from_day is not None:
        parts.append(with_reports(scammers, gift_card_scams(scammers, world, new_fraud_from_day)))
    if rings:
        parts.append(with_reports(gangs, rings_and_households(gangs, world, rings)))
    return tabulate(world, pl.concat(parts, how="diagonal"))
