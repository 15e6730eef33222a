"""What can be done with a transaction: what each action costs and stops, and which rule wins."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol, Self

import numpy as np

from frauddesk.arrays import Bools, Floats, Labels
from frauddesk.config import Costs
from frauddesk.config.policy import RuleAction, WhenFull

PRECEDENCE: tuple[RuleAction, ...] = ("approve", "decline", "exclude", "review")
# What the rules make of a row. The lowest wins, so of two reviews the stricter `when_full` does.
MUST_APPROVE, MUST_DECLINE, NO_REVIEW, REVIEW_OR_DECLINE, MUST_REVIEW, REVIEW_OR_APPROVE = range(6)
NO_RULE = 6
_RULINGS = {"approve": MUST_APPROVE, "decline": MUST_DECLINE, "exclude": NO_REVIEW}
_REVIEWS = {"decline": REVIEW_OR_DECLINE, "model": MUST_REVIEW, "approve": REVIEW_OR_APPROVE}


class Asking(Protocol):
    """A rule, as written or as compiled."""

    @property
    def action(self) -> RuleAction: ...

    @property
    def when_full(self) -> WhenFull: ...


def ruling_of(rules: Sequence[Asking], hits: Bools) -> Labels:
    """Each row's ruling. `hits` has a row per transaction and a column per rule."""
    ruling = np.full(len(hits), NO_RULE, np.int8)
    for rule, hit in zip(rules, hits.T, strict=True):
        asked = _REVIEWS[rule.when_full] if rule.action == "review" else _RULINGS[rule.action]
        ruling[hit] = np.minimum(ruling[hit], asked)
    return ruling


def asks_review(ruling: Labels) -> Bools:
    return (ruling >= REVIEW_OR_DECLINE) & (ruling <= REVIEW_OR_APPROVE)


def must_decline(ruling: Labels) -> Bools:
    """The rows that a rule declines, at least if they are not reviewed."""
    declined: Bools = (ruling == MUST_DECLINE) | (ruling == REVIEW_OR_DECLINE)
    return declined


def left_to_model(ruling: Labels) -> Bools:
    """The rows that the model approves or declines, if they are not reviewed."""
    left: Bools = (ruling == NO_RULE) | (ruling == NO_REVIEW) | (ruling == MUST_REVIEW)
    return left


class Effect(NamedTuple):
    """What taking an action does to one transaction."""

    fee: float  # paid whether or not it is fraud
    stops: float  # the share of a fraud's loss that is prevented
    turns_away: float  # the share of a legitimate sale that is lost


class Action(IntEnum):
    """What is done with a transaction. Arrays of decisions hold these numbers."""

    APPROVE = 0
    REVIEW = 1
    DECLINE = 2

    @classmethod
    def named(cls, word: str) -> Self:
        return cls[word.upper()]

    @property
    def word(self) -> str:
        return self.name.lower()

    @property
    def is_alert(self) -> bool:
        """Whether it holds a transaction as suspect, and so comes with reasons."""
        return self in (Action.REVIEW, Action.DECLINE)

    def effect(self, costs: Costs) -> Effect:
        match self:
            case Action.APPROVE:
                return Effect(fee=0, stops=0, turns_away=0)
            case Action.REVIEW:
                return Effect(fee=costs.review_cost, stops=costs.review_catch_rate, turns_away=0)
            case Action.DECLINE:
                return Effect(fee=0, stops=1, turns_away=1)


# Plain integers, which NumPy compares several times faster than members of an enum.
APPROVE, REVIEW, DECLINE = map(int, Action)


DECISIONS = tuple(action.word for action in Action)


_ALERTS = np.array([action.is_alert for action in Action])


def is_alert(decision: Labels) -> Bools:
    return _ALERTS[decision]


def share_stopped(decision: Labels, costs: Costs) -> Floats:
    """How much of its loss each decision prevents, if the transaction is fraud."""
    return np.array([action.effect(costs).stops for action in Action], float)[decision]


@dataclass(frozen=True)
class Prices:
    """The money at stake in each of some transactions."""

    costs: Costs
    loss: Floats  # if it is fraud and goes through
    lost_sale: Floats  # if it is legitimate and is declined

    @classmethod
    def of(cls, amount: Floats | None, rows: int, costs: Costs) -> Self:
        if amount is None:
            return cls(costs, np.full(rows, costs.fraud_cost), np.full(rows, costs.decline_cost))
        paid = np.fmax(amount, 0)  # negative and missing amounts count as 0
        return cls(costs, paid + costs.chargeback_fee, costs.decline_cost + costs.margin * paid)

    def options(self, fraud: Floats) -> list[Floats]:
        """The cost of each action, given a probability or a 0/1 label."""
        loss, lost_sale = fraud * self.loss, (1 - fraud) * self.lost_sale
        effects = (action.effect(self.costs) for action in Action)
        return [fee + (1 - stops) * loss + away * lost_sale for fee, stops, away in effects]

    def cost(self, decision: Labels, fraud: Floats) -> Floats:
        """The cost of each decision, given a probability or a 0/1 label."""
        return np.choose(decision, self.options(fraud))

    def decline_saving(self, probability: Floats) -> Floats:
        """What declining is expected to save against approving."""
        costs = self.options(probability)
        return costs[APPROVE] - costs[DECLINE]

    def without_review(self, probability: Floats, floor: float = 0) -> tuple[Labels, Floats]:
        """The cheaper of approving and declining, and what a review is expected to save on it.
        A decline must save more than `floor`."""
        approve, review, decline = self.options(probability)
        declined = approve - decline > floor
        decision = np.where(declined, DECLINE, APPROVE).astype(np.int8)
        return decision, np.where(declined, decline, approve) - review
