"""What can be done with a transaction: what each action costs and stops, and which rule wins."""

from collections.abc import Sequence

import numpy as np

from frauddesk.arrays import Bools, Labels
from frauddesk.config.rules import RuleAction

PRECEDENCE: tuple[RuleAction, ...] = ("approve", "decline", "exclude", "review")
# A ruling is the winning rule action's place in that order.
MUST_APPROVE, MUST_DECLINE, NO_REVIEW, MUST_REVIEW, NO_RULE = range(5)


def ruling_of(actions: Sequence[RuleAction], hits: Bools) -> Labels:
    """Each row's ruling. `hits` has a row per transaction and a column per rule."""
    ruling = np.full(len(hits), NO_RULE, np.int8)
    for action, hit in zip(actions, hits.T, strict=True):
        ruling[hit] = np.minimum(ruling[hit], PRECEDENCE.index(action))
    return ruling
