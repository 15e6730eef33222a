"""What can be done with a transaction: what each action costs and stops, and which rule wins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, Protocol, Self

import numpy as np

from frauddesk.arrays import Bools, Floats, Labels
from frauddesk.config import Costs
from frauddesk.config.policy import RuleAction, WhenFull

PRECEDENCE: tuple[RuleAction, ...] = ("approve", "decline", "exclude", "review", "challenge")
# What the rules make of a row. The lowest wins, so of two reviews the stricter `when_full` does.
MUST_APPROVE, MUST_DECLINE, NO_REVIEW, REVIEW_OR_DECLINE, MUST_REVIEW, REVIEW_OR_APPROVE = range(6)
NO_RULE = 6
_RULINGS = {"approve": MUST_APPROVE, "decline": MUST_DECLINE, "exclude": NO_REVIEW}
_REVIEWS = {"decline": REVIEW_OR_DECLINE, "model": MUST_REVIEW, "approve": REVIEW_OR_APPROVE}
# A challenge goes with any ruling that leaves the row open, so it is added to that.
MUST_CHALLENGE, CHALLENGE_OR_DECLINE = 8, 16
_WITHOUT_CHALLENGE = 7  # the bits of the rest


class Asking(Protocol):
    """A rule, as written or as compiled."""

    @property
    def action(self) -> RuleAction: ...

    @property
    def when_full(self) -> WhenFull: ...


def ruling_of(rules: Sequence[Asking], hits: Bools) -> Labels:
    """Each row's ruling. `hits` has a row per transaction and a column per rule."""
    ruling = np.full(len(hits), NO_RULE, np.int8)
    if not hits.any():
        return ruling
    challenge = np.zeros(len(hits), np.int8)
    for rule, hit in zip(rules, hits.T, strict=True):
        if rule.action == "challenge":
            asked = CHALLENGE_OR_DECLINE if rule.when_full == "decline" else MUST_CHALLENGE
            challenge[hit] = np.maximum(challenge[hit], asked)
        else:
            asked = _REVIEWS[rule.when_full] if rule.action == "review" else _RULINGS[rule.action]
            ruling[hit] = np.minimum(ruling[hit], asked)
    ruling += challenge * (ruling > MUST_DECLINE)
    return ruling


def ruling_for(ruling: Labels, challengeable: Bools | None) -> Labels:
    """A row that can't be challenged is left to the other rules, or declined if one says so."""
    if not (unmet := ruling > NO_RULE).any():
        return ruling
    rest = ruling & _WITHOUT_CHALLENGE
    declined = np.where(asks_review(rest), REVIEW_OR_DECLINE, MUST_DECLINE)
    instead = np.where(ruling >= CHALLENGE_OR_DECLINE, declined, rest)
    unmet = unmet if challengeable is None else unmet & ~challengeable
    return np.where(unmet, instead, ruling).astype(np.int8)


def asks_challenge(ruling: Labels) -> Bools:
    return ruling >= MUST_CHALLENGE


def asks_review(ruling: Labels) -> Bools:
    ruling = ruling & _WITHOUT_CHALLENGE
    return (ruling >= REVIEW_OR_DECLINE) & (ruling <= REVIEW_OR_APPROVE)


def must_decline(ruling: Labels) -> Bools:
    """The rows that a rule declines, at least if they are not reviewed."""
    ruling = ruling & _WITHOUT_CHALLENGE
    declined: Bools = (ruling == MUST_DECLINE) | (ruling == REVIEW_OR_DECLINE)
    return declined


def left_to_model(ruling: Labels) -> Bools:
    """The rows that the model decides, if they are neither reviewed nor challenged by a rule."""
    ruling = ruling & _WITHOUT_CHALLENGE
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
    CHALLENGE = 3

    @classmethod
    def named(cls, word: str) -> Self:
        return cls[word.upper()]

    @property
    def word(self) -> str:
        return self.name.lower()

    @property
    def is_alert(self) -> bool:
        """Whether it holds a transaction as suspect, and so comes with reasons."""
        return self is not Action.APPROVE

    def effect(self, costs: Costs) -> Effect:
        match self:
            case Action.APPROVE:
                return Effect(fee=0, stops=0, turns_away=0)
            case Action.REVIEW:
                return Effect(fee=costs.review_cost, stops=costs.review_catch_rate, turns_away=0)
            case Action.DECLINE:
                return Effect(fee=0, stops=1, turns_away=1)
            case Action.CHALLENGE:
                stops, turns_away = costs.challenge_stop_rate, costs.challenge_abandon_rate
                return Effect(costs.challenge_cost, stops, turns_away)


# Plain integers, which NumPy compares several times faster than members of an enum.
APPROVE, REVIEW, DECLINE, CHALLENGE = map(int, Action)


DECISIONS = tuple(action.word for action in Action)


def decisions_of(*, challenge: bool) -> tuple[str, ...]:
    """The words that callers must know. Those who have not turned challenges on never see it."""
    return DECISIONS if challenge else DECISIONS[:CHALLENGE]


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
    challengeable: Bools | None = None  # None if none is
    challenge_floor: float = 0  # what a challenge must be expected to save against approving

    @classmethod
    def of(cls, amount: Floats | None, rows: int, costs: Costs) -> Self:
        if amount is None:
            return cls(costs, np.full(rows, costs.fraud_cost), np.full(rows, costs.decline_cost))
        paid = np.fmax(amount, 0)  # negative and missing amounts count as 0
        return cls(costs, paid + costs.chargeback_fee, costs.decline_cost + costs.margin * paid)

    def with_challenges(self, challengeable: Bools | None, floor: float = 0) -> Self:
        return replace(self, challengeable=challengeable, challenge_floor=floor)

    def options(self, fraud: Floats) -> list[Floats]:
        """The cost of each action, given a probability or a 0/1 label."""
        loss, lost_sale = fraud * self.loss, (1 - fraud) * self.lost_sale
        effects = (action.effect(self.costs) for action in Action)
        return [fee + (1 - stops) * loss + away * lost_sale for fee, stops, away in effects]

    def cost(self, decision: Labels, fraud: Floats) -> Floats:
        """The cost of each decision, given a probability or a 0/1 label."""
        return np.choose(decision, self.options(fraud))

    def decline_saving(self, probability: Floats) -> Floats:
        """What declining is expected to save against approving, or challenging if cheaper."""
        costs = self.options(probability)
        return self._short_of_declining(costs)[1] - costs[DECLINE]

    def without_review(self, probability: Floats, floor: float = 0) -> tuple[Labels, Floats]:
        """The cheapest action that needs no analyst, and what a review is expected to save on it.
        A decline must save more than `floor`."""
        costs = self.options(probability)
        milder, cost = self._short_of_declining(costs)
        declined = cost - costs[DECLINE] > floor
        decision = np.where(declined, DECLINE, milder).astype(np.int8)
        return decision, np.where(declined, costs[DECLINE], cost) - costs[REVIEW]

    def _short_of_declining(self, costs: list[Floats]) -> tuple[Labels | int, Floats]:
        """The cheaper of approving and challenging, and its cost."""
        if self.challengeable is None:
            return APPROVE, costs[APPROVE]
        pays = self.challengeable & (costs[APPROVE] - costs[CHALLENGE] > self.challenge_floor)
        return np.where(pays, CHALLENGE, APPROVE), np.where(pays, costs[CHALLENGE], costs[APPROVE])
