"""A made-up card issuer, for the demo and for tests."""

import numpy as np
import polars as pl

from frauddesk.data.simulator.fraud import familiar_fraud, gift_card_scams
from frauddesk.data.simulator.rings import rings_and_households
from frauddesk.data.simulator.spending import honest_spending
from frauddesk.data.simulator.tables import ROLES, START, Simulation, tabulate, with_reports
from frauddesk.data.simulator.world import make_world
from frauddesk.errors import InputError

__all__ = ["ROLES", "START", "Simulation", "simulate"]


def simulate(
    *,
    cards: int = 1_000,
    days: int = 180,
    seed: int = 0,
    new_fraud_from_day: int | None = None,
    rings: int = 0,
) -> Simulation:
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
