"""Outcomes as a policy leaves them: what it declines is never charged back."""

from dataclasses import replace

import numpy as np

from frauddesk.arrays import Bools, Floats
from frauddesk.data.outcomes import Outcomes


def after_declines(outcomes: Outcomes, stopped: Bools, chance: Floats, *, heard: Bools) -> Outcomes:
    """The outcomes to learn from and to count. Each array has a value per transaction.

    Silence about a `stopped` row means nothing, and only the reports of `heard` rows are kept.
    `chance` is that of being let through, and 0 or NaN for a row that had none. A row that had one
    and is heard of stands for all that were declined in its place.
    """
    log, drawn = outcomes.log, chance > 0
    kept, weighed = heard[log.position], drawn & heard
    weight = np.ones(len(chance))
    weight[weighed] = 1 / chance[weighed]
    seen = replace(
        log.keeping(kept),
        unknowable=log.unknowable | stopped,
        weight=weight if weighed.any() else None,
    )
    return replace(outcomes, log=seen)
