"""A decision in two steps: propose for each row on its own, then allocate in order of arrival.

Files, the service, Spark and the challenger differ only in where the rows come from, where each
step runs, and which ledger holds the day's capacity.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from frauddesk.arrays import Bools, Floats, Labels
from frauddesk.bundle.bundle import Bundle
from frauddesk.models.calibration import Scores
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import Reason
from frauddesk.policy.actions import (
    APPROVE,
    CHALLENGE,
    DECLINE,
    MUST_APPROVE,
    MUST_DECLINE,
    REVIEW,
    asks_review,
)
from frauddesk.policy.capacity import Allocation, CapacityLedger, LeapCheck, allocate
from frauddesk.policy.memory import Marks
from frauddesk.policy.policy import Policy, Proposal
from frauddesk.policy.rows import PolicyRows


@dataclass(frozen=True)
class Assessment:
    """What the model and the policy make of some transactions, before capacity is allocated."""

    scores: Scores
    hits: Bools  # with a column for each of the policy's rules
    ruling: Labels
    proposal: Proposal

    @property
    def score(self) -> Floats:
        return self.scores.score

    @property
    def probability(self) -> Floats | None:
        return self.scores.probability


@dataclass(frozen=True)
class Decisions(Allocation, Assessment):
    """Both steps' results, with a value for each transaction."""

    first_ruling: Labels  # before the second step had its say

    @classmethod
    def of(cls, assessment: Assessment, allocation: Allocation) -> "Decisions":
        first_ruling = assessment.ruling
        if (marks := (proposal := assessment.proposal).marks) is not None:
            ruled = allocation.remembered | (marks.customer.astype(bool) & ~allocation.stood_down)
            if ruled.any():  # the second step has declined these as a rule would
                assessment = replace(
                    assessment,
                    ruling=np.where(ruled, np.int8(MUST_DECLINE), assessment.ruling),
                    proposal=replace(proposal, review=proposal.review & ~ruled),
                )
        return cls(**vars(assessment), **vars(allocation), first_ruling=first_ruling)

    def obeyed(self, policy: Policy) -> Bools:
        """The hits, without those of guards that stood down."""
        guards = np.array([rule.is_guard for rule in policy.rules.rules], bool)
        return self.hits & ~np.outer(self.stood_down, guards)

    @property
    def queue_full(self) -> Bools:
        """The rows for which a rule asked for a review, and found no place."""
        full: Bools = asks_review(self.ruling) & self.proposal.review & (self.decision != REVIEW)
        return full

    @property
    def over_limit(self) -> Bools:
        """The rows that the model would have declined, had its declines not reached their limit."""
        if self.proposal.limited is None:
            return np.zeros(len(self.decision), bool)
        softened = (self.decision == CHALLENGE) & (self.proposal.fallback == DECLINE)
        over: Bools = self.proposal.limited & ((self.decision == APPROVE) | softened)
        return over if self.let_through_chance is None else over & ~(self.let_through_chance > 0)

    @property
    def over_cap(self) -> Bools:
        """The rows that the model would have challenged, but for the limit on its challenges."""
        if self.proposal.over_cap is None:
            return np.zeros(len(self.decision), bool)
        wanted = (self.proposal.fallback == CHALLENGE) & (self.ruling != MUST_DECLINE)
        over: Bools = wanted & ((self.decision == APPROVE) | (self.decision == DECLINE))
        return over


def overruling(listed: Mapping[int, Sequence[Reason]]) -> dict[int, int]:
    """The rulings of the rows that the desk's entries match. A block beats an allow, and either
    beats every rule; among rules, `PRECEDENCE` holds."""
    return {
        row: MUST_DECLINE if any(one.value == "decline" for one in reasons) else MUST_APPROVE
        for row, reasons in listed.items()
    }


def propose(
    bundle: Bundle, inputs: Inputs, rows: PolicyRows, overruled: Mapping[int, int] | None = None
) -> Assessment:
    """Score, calibrate, run the rules and ask the policy. No row's result depends on another's.

    `overruled` gives some rows a ruling that beats the rules, as the desk's lists do.
    """
    policy, scorer = bundle.policy, bundle.scorer
    unusualness = scorer.unusualness(inputs) if policy.reserved else None
    scores = Scores.of(scorer.score(inputs), bundle.calibrator, unusualness)
    hits = policy.rules.hits(rows, inputs, scores.probability)
    return assess(policy, scores, hits, inputs, rows, overruled or {})


def assess(
    policy: Policy,
    scores: Scores,
    hits: Bools,
    inputs: Inputs,
    rows: PolicyRows,
    overruled: Mapping[int, int],
) -> Assessment:
    """The rest of the first step, from the scores and the rules' hits."""

    def ruling_under(some: Bools) -> Labels:
        ruling = policy.rules.ruling(some)
        for row, given in overruled.items():
            ruling[row] = given
        return ruling

    ruling = with_guards = ruling_under(hits)
    if (guarding := policy.guarding) is None:
        return Assessment(scores, hits, ruling, policy.propose(scores, rows, ruling))
    # Whether guards may decline a returning customer is left to the second step.
    if hits.any():
        declining = _guards_declining(policy, rows) & guarding.returning(inputs)[:, np.newaxis]
        ruling = ruling_under(hits & ~declining)
    marks = guarding.marks(inputs, rows, scores.probability, ruling, ruling != with_guards)
    proposal = replace(policy.propose(scores, rows, ruling), marks=marks)
    return Assessment(scores, hits, ruling, proposal)


def _guards_declining(policy: Policy, rows: PolicyRows) -> Bools:
    """Whether each rule is a guard whose hit would decline each row."""
    rules = policy.rules.rules
    always = np.array([rule.is_guard and rule.action == "decline" for rule in rules])
    strict = [r.is_guard and r.action == "challenge" and r.when_full == "decline" for r in rules]
    return always | np.outer(~policy.challengeable(rows), strict) if any(strict) else always


def decide(
    bundle: Bundle,
    inputs: Inputs,
    rows: PolicyRows,
    ledger: CapacityLedger | None = None,
    *,
    overruled: Mapping[int, int] | None = None,
    leaps: LeapCheck | None = None,
) -> Decisions:
    """Both steps in one place. `ledger` holds what earlier decisions took of the same days."""
    if ledger and (challenging := bundle.policy.challenging):
        guarding = bundle.policy.guarding
        # Only guards know a payer's usual devices. Without them, any might be one.
        at_home = guarding.on_usual_device(inputs) if guarding else np.ones(len(rows), bool)
        rows = replace(rows, failures=challenging.failures(ledger.failures, rows, at_home))
    assessment = propose(bundle, inputs, rows, overruled)
    return Decisions.of(assessment, allocate(bundle.policy, assessment.proposal, ledger, leaps))


def replay(
    policy: Policy,
    scores: Scores,
    rows: PolicyRows,
    ruling: Labels,
    marks: Marks | None = None,
    ledger: CapacityLedger | None = None,
) -> Labels:
    """What a policy would have decided on scores that were made already. With the `marks` that
    came with them, it remembers its declines."""
    proposal = replace(policy.propose(scores, rows, ruling), marks=marks and marks.under(ruling))
    return allocate(policy, proposal, ledger).decision
