"""What came of the recent challenges, to set against the abandonment that the policy assumes."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa
from scipy.special import betaincinv

from frauddesk.config.durations import DAY
from frauddesk.policy.rules import GUARD
from frauddesk.store import tables
from frauddesk.store.desk_tables import NOT_APPROVED, payments

DAYS = 30
FEWEST_RESULTS = 30  # before their rate is offered as the policy's


@dataclass(frozen=True)
class ChallengeResults:
    """Without known frauds and what guards challenged, so that an attack can't set the rate."""

    passed: int
    failed: int
    abandoned: int
    unreported: int

    @classmethod
    def recent(cls, connection: sa.Connection, now: int) -> Self:
        payment, made = payments.c, tables.decisions.c
        held = sa.select(payment.seq).where(
            NOT_APPROVED,
            payment.decision == "challenge",
            payment.time > now - DAYS * DAY,
            payment.fraud.is_not(True),
        )
        query = sa.select(made.challenge, sa.func.count().label("results")).where(
            made.seq.in_(held), ~made.shadow, ~made.reasons.contains(f'"feature":"rule:{GUARD}')
        )
        rows = connection.execute(query.group_by(made.challenge))
        counts = Counter({row.challenge: row.results for row in rows})
        return cls(counts["passed"], counts["failed"], counts["abandoned"], counts[None])

    @property
    def reported(self) -> int:
        return self.passed + self.failed + self.abandoned

    @property
    def abandon_rate(self) -> float | None:
        """Rounded as it would be published."""
        return round(self.abandoned / self.reported, 3) if self.reported else None

    @property
    def interval(self) -> tuple[float, float]:
        """Jeffreys' 95% interval."""
        rest = self.reported - self.abandoned
        low, high = betaincinv(self.abandoned + 0.5, rest + 0.5, [0.025, 0.975]).tolist()
        return low if self.abandoned else 0, high if rest else 1

    @property
    def are_enough(self) -> bool:
        return self.reported >= FEWEST_RESULTS
