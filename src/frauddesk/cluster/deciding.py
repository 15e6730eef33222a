"""The engine's two steps on a cluster: executors propose, and the driver allocates.

A day's reviews span partitions, so only the driver can give them out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from frauddesk.arrays import Ints, concatenated, take
from frauddesk.engine.decide import Assessment, Decisions
from frauddesk.policy.capacity import Allocation, allocate
from frauddesk.policy.policy import Policy, Proposal


@dataclass(frozen=True)
class Claims:
    """The rows that are not simply approved, and what is proposed for each."""

    position: Ints
    proposal: Proposal

    @classmethod
    def of(cls, proposal: Proposal, position: Ints) -> Self:
        return take(cls(position, proposal), proposal.claims)


@dataclass(frozen=True)
class Grants:
    """The driver's answer to all the claims."""

    position: Ints
    allocation: Allocation

    @classmethod
    def of(cls, policy: Policy, claims: Sequence[Claims]) -> Self:
        """`claims` are in order of arrival."""
        every = concatenated(claims)
        return cls(every.position, allocate(policy, every.proposal))

    def decisions(self, assessment: Assessment, position: Ints) -> Decisions:
        """On the rows at some positions."""
        claimed = assessment.proposal.claims
        granted = take(self.allocation, self.position.searchsorted(position[claimed]))
        decision, explored = assessment.proposal.fallback.copy(), np.zeros(len(position), bool)
        decision[claimed], explored[claimed], chance = granted.decision, granted.explored, None
        if granted.let_through_chance is not None:
            chance = np.full(len(position), np.nan)
            chance[claimed] = granted.let_through_chance
        return Decisions.of(assessment, Allocation(decision, explored, chance))
