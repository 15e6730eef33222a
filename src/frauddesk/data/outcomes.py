"""The one place that answers "what was known at T"."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints, Labels

FRAUD, LEGITIMATE, UNKNOWN = 1, 0, -1
UNDATED = np.iinfo(np.int64).min
FOREVER = np.iinfo(np.int64).max
_MOST_LOST = 0.95  # or one fraud that passed a challenge would stand for any number


@dataclass(frozen=True)
class OutcomeLog:
    """Outcomes as reported, in any order. A transaction may have several, or none."""

    position: Ints  # index into the transactions
    fraud: Bools
    known_at: Ints  # UNDATED where the report has no time
    source: Ints  # index into `sources`
    sources: tuple[str, ...]
    # One per transaction: silence about it means nothing, as when it was declined.
    unknowable: Bools
    # One per transaction: 1 over the chance that its outcome could be seen. None means all 1.
    weight: Floats | None = None
    # One per report: it came live with no date, and `known_at` is when it did. None means none.
    stamped: Bools | None = None

    def keeping(self, kept: Bools) -> Self:
        """With only some of its reports."""
        return replace(
            self,
            position=self.position[kept],
            fraud=self.fraud[kept],
            known_at=self.known_at[kept],
            source=self.source[kept],
            stamped=None if self.stamped is None else self.stamped[kept],
        )

    def last_moment(self, time: Ints) -> int:
        """The time of the last transaction or dated report."""
        return int(self.known_at.max(initial=time[-1]))


@dataclass(frozen=True)
class LabelSpans:
    """Each stretch of time in which a transaction had one label, in order of position."""

    position: Ints
    fraud: Bools
    start: Ints  # visible strictly after this time
    end: Ints  # and up to this one


@dataclass(frozen=True)
class Outcomes:
    """The log together with the label delay, after which silence means legitimate."""

    log: OutcomeLog
    time: Ints  # of each transaction, ascending
    delay: int | None  # None where the user gave no label timing at all

    @property
    def timed(self) -> bool:
        return self.delay is not None

    def starting_at(self, first: int) -> "Outcomes":
        """Those of the transactions from this position on."""
        if not first:
            return self
        log = self.log.keeping(self.log.position >= first)
        later = replace(
            log,
            position=log.position - first,
            unknowable=log.unknowable[first:],
            weight=None if log.weight is None else log.weight[first:],
        )
        return Outcomes(later, self.time[first:], self.delay)

    def known_before(self, moment: int) -> Labels:
        """Each transaction's label, from what was known strictly before `moment`."""
        label_spans = self.label_spans
        held = (label_spans.start < moment) & (moment <= label_spans.end)
        labels = np.full(len(self.time), UNKNOWN, np.int8)
        labels[label_spans.position[held]] = label_spans.fraud[held]
        return labels

    def known_at_end(self) -> Labels:
        """Each transaction's label once the last transaction or report has arrived."""
        return self.known_before(self.log.last_moment(self.time) + 1)

    def count_matured(self, moment: int) -> int:
        """How many transactions were older than the label delay at `moment`."""
        return int(self.time.searchsorted(moment - (self.delay or 0)))

    def matured_before(self, moment: int) -> Labels:
        """Labels to learn from or to count. A young row is unknown even if it was reported,
        because the frauds of a young period are known and its good rows are not."""
        labels = self.known_before(moment)
        labels[self.count_matured(moment) :] = UNKNOWN
        return labels

    @cached_property
    def label_spans(self) -> LabelSpans:
        log, matures = self.log, self.time + (self.delay or 0)
        reported = np.where(
            log.known_at == UNDATED,
            matures[log.position],
            np.maximum(log.known_at, self.time[log.position]),
        )
        silent = ~log.unknowable
        silent[log.position[reported <= matures[log.position]]] = False
        position = np.concatenate([log.position, np.flatnonzero(silent)])
        start = np.concatenate([reported, matures[silent]])
        fraud = np.concatenate([log.fraud, np.zeros(silent.sum(), bool)])

        # Of two reports at one moment the fraud stands, so that file order can't matter.
        order = np.lexsort((~fraud, start, position))
        order = order[_differs_from_previous(position[order], start[order])]
        order = order[_differs_from_previous(position[order], fraud[order])]
        position, fraud, start = position[order], fraud[order], start[order]
        end = np.full(len(start), FOREVER)
        overturned = np.flatnonzero(position[1:] == position[:-1])
        end[overturned] = start[overturned + 1]
        return LabelSpans(position, fraud, start, end)

    @cached_property
    def for_arrivals(self) -> tuple[LabelSpans, Bools]:
        """The spans for transactions that have yet to arrive, and which of them a stamped report
        stands for. That report is known whatever their times, and what it overturned is gone."""
        log, held = self.log, self.label_spans
        if log.stamped is None or not log.stamped.any():
            return held, np.zeros(len(held.start), bool)
        stamp, position = np.full(len(self.time), UNDATED), log.position[log.stamped]
        np.maximum.at(stamp, position, np.maximum(log.known_at[log.stamped], self.time[position]))
        kept = held.end > stamp[held.position]
        held = LabelSpans(held.position[kept], held.fraud[kept], held.start[kept], held.end[kept])
        return held, held.start <= stamp[held.position]


def _differs_from_previous(position: Ints, value: Ints | Bools) -> Bools:
    differs = np.ones(len(position), bool)
    differs[1:] = (position[1:] != position[:-1]) | (value[1:] != value[:-1])
    return differs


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


def after_challenges(
    outcomes: Outcomes, passed: Bools, unpassed: Bools, *, stops: float, loses: float, now: int
) -> Outcomes:
    """Let the challenges that were `passed` stand for those that were not, which have no outcome.

    A challenge `stops` most frauds and `loses` few good customers. Counted as they come, those
    that passed would look safe, and a refit would learn not to challenge them. They never stand
    for more than there were.
    """
    label = outcomes.known_before(now)
    if not passed.any() or not (unseen := (unpassed & (label == UNKNOWN)).sum()):
        return outcomes
    lost = np.where(label == FRAUD, stops, loses).clip(max=_MOST_LOST)
    others = passed * lost / (1 - lost)
    weight = 1 + others * (unseen / max(others.sum(), unseen))
    drawn = outcomes.log.weight
    return replace(
        outcomes, log=replace(outcomes.log, weight=weight * (1 if drawn is None else drawn))
    )
