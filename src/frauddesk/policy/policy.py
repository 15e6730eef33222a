"""The policy, and the first step of a decision: what it proposes for each row on its own."""

import hashlib
import hmac
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field

from frauddesk.arrays import Bools, Floats, Ints, Labels, take
from frauddesk.config import Costs
from frauddesk.config.durations import DAY, HOUR
from frauddesk.config.policy import Weekday
from frauddesk.features import Feature
from frauddesk.models.calibration import Scores
from frauddesk.policy.actions import (
    APPROVE,
    CHALLENGE,
    CHALLENGE_OR_DECLINE,
    DECLINE,
    MUST_APPROVE,
    MUST_DECLINE,
    NO_RULE,
    Prices,
    asks_challenge,
    asks_review,
    decisions_of,
    is_alert,
    left_to_model,
    must_decline,
    ruling_for,
)
from frauddesk.policy.challenges import Challenging
from frauddesk.policy.memory import Guarding, Marks
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.rules import RuleSet
from frauddesk.policy.week import week_of, weekday_of

HUNDREDTHS = 100  # money is added up as whole numbers, so that the order of adding can't matter
FLOOR_FILLS = 0.9  # of a limit on declines or challenges, so that a burst finds room
_LEARNT: Mapping[str, Any] = {
    "review_threshold": True, "unusual_threshold": True, "decline_threshold": True,
    "let_through": {"key"}, "held_places": True, "held_for": True, "decline_floors": True,
    "guarding": True, "usual_day": True, "challenge_floors": True,
}  # fmt: skip


@dataclass(frozen=True)
class Proposal:
    """What the policy wants for each of some transactions, whatever is left of the day's capacity.

    Review it if `review` and the main pool has a place beyond those `held`; else if `explore` and
    the reserved pool has one; else do without a challenge or a decline whose limit is reached; else
    let it through if it is `drawn` and the day can afford its `stake`; else decide `fallback`.
    """

    time: Ints
    day: Ints
    review: Bools
    explore: Bools
    fallback: Labels  # the action that needs no analyst
    # Only where the policy lets declines through:
    stake: Floats | None = None  # hundredths at risk; NaN outside the draw, infinite over its limit
    drawn: Bools | None = None
    held: Ints | None = None  # places that it must leave for the reviews that rules will ask for
    # Only where the model's declines have a limit:
    limited: Bools | None = None  # its fallback, or what stands in for that, is such a decline
    reviewable: Bools | None = None  # no rule keeps it out of the queue
    arrivals: Ints | None = None  # itself, and the plain approvals before it that were left out
    marks: Marks | None = None  # with guards: where our earlier decisions come before all of this
    # Only where challenges are turned on:
    challengeable: Bools | None = None
    failures: Ints | None = None  # its payer's recent ones, where they have a say
    over_cap: Labels | None = None  # the fallback once the model's challenges reach their limit

    @classmethod
    def fixed(cls, rows: PolicyRows, review: Bools, decline: Bools) -> Self:
        """What another system decided."""
        fallback = np.where(decline, DECLINE, APPROVE).astype(np.int8)
        return cls(rows.time, rows.day, review, np.zeros(len(rows), bool), fallback)

    @property
    def claims(self) -> Bools:
        """The rows that are not simply approved and, if all are counted, each day's last."""
        claims = self.review | self.explore | is_alert(self.fallback)
        if self.marks is not None:
            claims |= self.marks.any
        if self.arrivals is not None and len(claims):
            claims |= np.append(np.diff(self.day) != 0, True)
        return claims

    def claiming(self) -> Self:
        """Only those rows, which are allocated just as they are among the rest."""
        claims = self.claims
        own = take(self, claims)
        if self.arrivals is None:
            return own
        return replace(own, arrivals=np.diff(self.arrivals.cumsum()[claims], prepend=0))


class LetThrough(BaseModel, frozen=True):
    """Lets a random share of the model's declines through, to learn what declining hides."""

    share: float
    to: Literal["review", "approve"]
    most: float  # that one transaction may lose
    daily: float  # that a day's may lose together
    key: str = Field(repr=False)  # without it, nobody can tell which transactions are drawn

    def draw(self, entered: Bools, rows: PolicyRows, loss: Floats) -> tuple[Floats, Bools]:
        """Each row's stake, and whether it is drawn. Both follow from that row alone."""
        stake, drawn = np.where(entered, np.inf, np.nan), np.zeros(len(rows), bool)
        within = entered & (loss <= self.most)
        if rows.amount is not None:
            within &= ~np.isnan(rows.amount)  # an unknown amount could be any amount
        some = np.flatnonzero(within)
        ids: Sequence[str | None] = rows.ids(some) if rows.ids else [""] * len(some)
        for row, id_ in zip(some.tolist(), ids, strict=True):
            stake[row] = hundredths = math.ceil(round(loss[row] * HUNDREDTHS, 4))
            name = f"{rows.time[row]} {hundredths} {id_}"
            digest = hmac.digest(self.key.encode(), name.encode(), "sha256")
            drawn[row] = int.from_bytes(digest[:8]) < self.share * 2**64
        return stake, drawn


class Policy(BaseModel, frozen=True):
    """What to do about a probability: costs, capacity, rules and lists, and learnt thresholds."""

    costs: Costs
    capacity: int  # reviews on a usual day
    weekdays: dict[Weekday, int] = {}  # and on the days that differ
    reserved: int = 0  # the part of the capacity kept for unusual rows that look safe
    rules: RuleSet = RuleSet()
    guarding: Guarding | None = None
    let_through: LetThrough | None = None
    max_decline_rate: float | None = None  # of the model's declines among all transactions
    challenging: Challenging | None = None

    # A row is reviewed above this expected saving or, with no probability, this anomaly score.
    review_threshold: float = 0
    unusual_threshold: float = 0  # the anomaly score above which a row may take a reserved place
    decline_threshold: float | None = None  # the best single cut-off, for comparison only
    # The reviews that rules may still ask for from each hour on, and those rules' checksums.
    held_places: tuple[int, ...] = ()
    held_for: tuple[str, ...] = ()
    # Rising shares of all transactions, each with the expected saving that so many declines reach.
    decline_floors: tuple[tuple[float, float], ...] = ()
    challenge_floors: tuple[tuple[float, float], ...] = ()  # the same for challenges
    usual_day: int = 0  # transactions, which those two limits go by until more have arrived

    @property
    def version(self) -> str:
        """A checksum of what the team chose. What was learnt belongs to the model."""
        return hashlib.sha256(self.model_dump_json(exclude=_LEARNT).encode()).hexdigest()[:12]

    @property
    def features(self) -> dict[str, Feature]:
        """All that it reads, beside the model's inputs."""
        return {**self.rules.features, **(self.guarding.features if self.guarding else {})}

    @property
    def conditions(self) -> list[RuleSet]:
        """The rules, and the condition for a challenge."""
        condition = self.challenging.condition if self.challenging else None
        return [self.rules, condition] if condition else [self.rules]

    @property
    def columns(self) -> set[str]:
        """The user's columns that its conditions read."""
        return {name for rules in self.conditions for name in rules.columns}

    @property
    def decisions(self) -> tuple[str, ...]:
        return decisions_of(challenge=self.challenging is not None)

    def challengeable(self, rows: PolicyRows) -> Bools:
        return self.challenging.allows(rows) if self.challenging else np.zeros(len(rows), bool)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)

    def capacity_on(self, day: int) -> int:
        return int(week_of(self.capacity, self.weekdays)[weekday_of(day)])

    def pools(self) -> tuple[Ints, Ints]:
        """The reviews that the model and the rules share, and the reserved ones, from Monday to
        Sunday. Each day reserves the same share."""
        week = week_of(self.capacity, self.weekdays)
        reserved = week * self.reserved // max(self.capacity, 1)
        return week - reserved, reserved

    @property
    def decline_floor(self) -> float:
        """What a decline by the model must be expected to save, so that the best fit the limit."""
        return _floor(self.decline_floors, self.max_decline_rate)

    @property
    def max_challenge_rate(self) -> float | None:
        return self.challenging.max_rate if self.challenging else None

    @property
    def challenge_floor(self) -> float:
        return _floor(self.challenge_floors, self.max_challenge_rate)

    def places_held(self, rows: PolicyRows) -> Ints | None:
        """How many of the day's places the model must leave to the rules, when each row arrives.

        A decision can't be taken back, so this is how a rule's review comes first. For a rule that
        came after the fit, it is the share of the day that is left, up to a half.
        """
        first = [r for r in self.rules.reviewing if r.comes_first or r.checksum in self.held_for]
        if not first and (self.held_for or not self.held_places):
            return None
        hour = self.rules.clock.local(rows.time) % DAY // HOUR
        learnt = np.array(self.held_places or (0,) * 24)[hour]
        paced = self.pools()[0][weekday_of(rows.day)] * np.minimum(23 - hour, 12) // 24
        held = np.zeros(len(rows), np.int64) if self.held_for else learnt
        for rule in first:
            lasts = rule.expires_at is None or rows.time < rule.expires_at
            held = np.maximum(held, lasts * (learnt if rule.checksum in self.held_for else paced))
        return held

    def propose(self, scores: Scores, rows: PolicyRows, ruling: Labels) -> Proposal:
        challengeable = self.challenging.allows(rows) if self.challenging else None
        ruling, failures = self._after_failures(
            ruling_for(ruling, challengeable), rows, challengeable
        )
        prices = Prices.of(rows.amount, len(rows), self.costs)
        fallback, merit = self._cheapest(
            scores, prices.with_challenges(challengeable, self.challenge_floor)
        )
        fallback[~left_to_model(ruling)] = APPROVE
        # A decline that a guard or a failure has a part in is neither softened nor limited.
        doubted = ruling >= CHALLENGE_OR_DECLINE
        if failures is not None:
            doubted |= failures > 0
        insisted = doubted | asks_challenge(ruling)
        fallback[insisted & ~(doubted & (fallback == DECLINE))] = CHALLENGE
        unruled, over_cap, limited, arrivals = ruling == NO_RULE, None, None, None
        if self.max_challenge_rate is not None:
            capped = (fallback == CHALLENGE) & ~insisted
            over_cap = np.where(capped, self._cheapest(scores, prices)[0], fallback)
            over_cap[must_decline(ruling)] = DECLINE
        if self.max_decline_rate is not None:
            limited = ((fallback if over_cap is None else over_cap) == DECLINE) & ~doubted
            limited &= ~must_decline(ruling)
        if over_cap is not None or limited is not None:
            arrivals = np.ones(len(rows), np.int64)
        fallback[must_decline(ruling)] = DECLINE
        if (held := self.places_held(rows)) is not None:
            held[asks_review(ruling)] = 0
        explore = np.zeros(len(rows), bool)
        if self.reserved and scores.unusualness is not None:
            explore = (
                unruled & (fallback == APPROVE) & (scores.unusualness > self.unusual_threshold)
            )
        review, stake, drawn = wants_review(merit, self.review_threshold, ruling), None, None
        if self.let_through:
            entered = unruled & ~doubted & (fallback == DECLINE)
            stake, drawn = self.let_through.draw(entered, rows, prices.loss)
        return Proposal(
            rows.time,
            rows.day,
            review,
            explore,
            fallback,
            stake,
            drawn,
            held=held,
            limited=limited,
            reviewable=None if limited is None else unruled,
            arrivals=arrivals,
            challengeable=challengeable,
            failures=failures,
            over_cap=over_cap,
        )

    def _cheapest(self, scores: Scores, prices: Prices) -> tuple[Labels, Floats]:
        """The model's action without an analyst, and the merit of a review."""
        if scores.probability is None:  # it stops nothing: unusual is not the same as fraud
            return np.full(len(scores.score), APPROVE, np.int8), scores.score
        return prices.without_review(scores.probability, self.decline_floor)

    def _after_failures(
        self, ruling: Labels, rows: PolicyRows, challengeable: Bools | None
    ) -> tuple[Labels, Ints | None]:
        """Too many are as a rule's decline. They have no say where no challenge can be, as at a
        shop counter, or where a rule approves."""
        if rows.failures is None or challengeable is None or self.challenging is None:
            return ruling, None
        failures = rows.failures * (challengeable & (ruling != MUST_APPROVE))
        too_many = failures >= self.challenging.most_failures
        return np.where(too_many, np.int8(MUST_DECLINE), ruling), failures


def _floor(floors: tuple[tuple[float, float], ...], rate: float | None) -> float:
    if rate is None or not floors:
        return 0
    shares, savings = zip(*floors, strict=True)
    return float(np.interp(FLOOR_FILLS * rate, shares, savings, right=0))


def reserved_of(capacity: int, share: float) -> int:
    """The reviews that are kept for unusual rows."""
    return min(max(round(share * capacity), 1), capacity) if share else 0


def wants_review(merit: Floats, threshold: float, ruling: Labels) -> Bools:
    wanted: Bools = asks_review(ruling) | ((ruling == NO_RULE) & (merit > threshold))
    return wanted
