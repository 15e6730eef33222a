"""Decides a file's rows one by one, as the service does, where they share more than a day's
reviews: the money for declines that are let through, or a day begun by another model."""

from typing import NamedTuple

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.bundle.live.capacity import Places, Rationing
from frauddesk.data.events import Event
from frauddesk.data.transactions import Transactions
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.policy.decide import Policy, Wishes
from frauddesk.policy.let_through import Draw, LetThrough


class Granted(NamedTuple):
    decision: Labels
    explored: Bools
    chance: Floats | None  # of being let through; NaN unless the model would decline the row


def grant_in_turn(
    policy: Policy,
    terms: LetThrough | None,
    wishes: Wishes,
    ruling: Labels,
    transactions: Transactions,
    rows: Ints | slice,
    places: Places,
) -> Granted:
    alerts = np.flatnonzero(wishes.alerts)
    own = np.arange(len(transactions))[rows][alerts]
    blank = [None] * len(own)
    ids = blank if transactions.id is None else transactions.id.gather(own).to_list()
    amounts = blank if transactions.amount is None else transactions.amount[own].tolist()
    fields = zip(ids, transactions.time[own].tolist(), amounts, strict=True)
    arrivals = Arrivals([Event(*one, {}) for one in fields], transactions.clock)
    asked = wishes.rows(alerts)
    has = {"ids": transactions.id is not None, "amounts": transactions.amount is not None}
    draw = Draw(terms, policy, asked, ruling[alerts], arrivals, **has) if terms else None

    decision, explored = wishes.fallback.copy(), np.zeros(len(ruling), bool)
    decision[alerts], explored[alerts] = Rationing(policy).grant(
        asked, arrivals, None, places, draw
    )
    if draw is None:
        return Granted(decision, explored, None)
    chance = np.full(len(ruling), np.nan)
    chance[alerts] = draw.chance
    return Granted(decision, explored, chance)
