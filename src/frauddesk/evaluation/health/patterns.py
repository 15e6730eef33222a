"""Fraud in a part of the traffic that had little, which totals are too noisy to show."""

from collections.abc import Iterator

import numpy as np

from frauddesk.bundle.reference.model import Haunts, Segment
from frauddesk.bundle.reference.segments import segments
from frauddesk.bundle.reference.signals import Rows
from frauddesk.data.outcomes import FRAUD
from frauddesk.evaluation.health.findings import CHANCE, NEW_FRAUD, Finding
from frauddesk.evaluation.health.shifts import chance_of_more
from frauddesk.evaluation.health.watch import Watch
from frauddesk.evaluation.wording import counted, number

_WINDOWS = (14, 28)  # days of transactions, up to the latest
_LOOKS = 2 * len(_WINDOWS)  # at all payments, and at the large ones
_TIMES = 3  # the segment's usual fraud
_OF_ALL = 0.2  # the excess, as a share of all the fraud that is due
_FEWEST_CASES = 3


def new_pattern(watch: Watch) -> Finding | None:
    if not (watch.reference and (haunts := watch.reference.haunts)):
        return None
    payments, days = watch.reference.large_payments, len(watch.calendar.days)
    found = [
        pattern
        for start in sorted({max(days - length, 0) for length in _WINDOWS})
        for pattern in _patterns(watch, haunts, payments.least if payments else None, start)
    ]
    return min(found, key=lambda pattern: pattern[0])[1] if found else None


def _patterns(
    watch: Watch, haunts: Haunts, large: float | None, start: int
) -> Iterator[tuple[float, Finding]]:
    """Each with its chance, among the transactions from the day at `start` on."""
    # Verdicts come long before chargebacks, so in a service all of the fraud may be in already.
    has_verdicts = watch.observed.live and watch.acted_on
    reported = np.ones(len(watch.time)) if has_verdicts else watch.reported_by_now
    during = (watch.calendar.place >= start) & (reported > 0)
    fraud, every = np.flatnonzero(during & (watch.known == FRAUD)), watch.rows
    rows = Rows(every.transactions, every.schema, every.position[fraud], every.inputs.rows(fraud))
    scale = float(reported[during].sum()) / haunts.over
    counts = segments(rows, haunts.segments, haunts.ids, np.ones(len(fraud)), large)
    for name, seen in counts.items():
        feature = watch.bundle.features[name]
        bar = CHANCE / (_LOOKS * len(haunts.segments) * (feature.levels + 1))
        earlier = {(one.place, one.large): one for one in haunts.segments[name]}
        for now in (one for one in seen if one.cases >= _FEWEST_CASES):
            before = earlier.get((now.place, now.large), Segment(now.place, now.large, 0, 0))
            due = before.frauds * scale
            least = max(_TIMES * due, due + _OF_ALL * haunts.frauds * scale)
            chance = chance_of_more(now.cases, before.cases, scale / (1 + scale))
            if chance < bar and now.frauds >= least:
                own, where = rows.feature(name) == now.place, feature.explain(now.place)
                if now.large and large is not None and watch.amount is not None:
                    own &= watch.amount[fraud] >= large
                    where += f" and the amount is {number(large)} or more"
                moved = (
                    f"{counted(now.frauds, 'fraud')} came in where {where}, in at least "
                    f"{now.cases} separate cases. The past predicts {number(due)} by now."
                )
                first = int(watch.calendar.days[watch.calendar.place[fraud[own][0]]])
                title = "Fraud is being reported where there was little"
                yield chance, Finding(title, moved, NEW_FRAUD, first, subject=name)
