"""Everything that was read for one run."""

from dataclasses import dataclass
from typing import Any

from frauddesk.arrays import Floats
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.schema import Schema
from frauddesk.data.timeline import Timeline
from frauddesk.data.transactions import Transactions


@dataclass(frozen=True)
class Dataset:
    """Everything that was read for one run."""

    name: str  # the file's name without its folder
    transactions: Transactions
    outcomes: Outcomes | None  # None without labels
    schema: Schema
    timeline: Timeline
    excluded: dict[str, str]  # column to reason, for those left out while reading
    totals: dict[str, Any]  # `rows`, `frauds` and `amount` as read
    counts: dict[str, int]  # what happened while reading and joining, in words, to how often
    assumptions: tuple[str, ...]  # sentences for the top of the report
    stands_for: Floats | None = None  # in a sample, how many transactions each row stands for

    @property
    def test(self) -> slice:
        """The transactions from the cutoff to the end of the data."""
        before = self.transactions.count_before
        return slice(before(self.timeline.cutoff), before(self.timeline.end))
