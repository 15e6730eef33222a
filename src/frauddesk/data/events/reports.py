"""The outcomes of one transaction, and what follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from frauddesk.data.events.event import Event
from frauddesk.data.outcomes import FOREVER, OutcomeLog, Outcomes


class Report(NamedTuple):
    fraud: bool
    known_at: int  # or UNDATED
    source: str = "api"
    stamped: bool = False  # it came with no date, so `known_at` is the "now" at which it arrived


class Belief(NamedTuple):
    """A label that is visible strictly after `start`, and up to `end`. One that is `stamped` is
    known already, so a transaction that arrives with an earlier time sees it as just reported."""

    start: int
    end: int
    fraud: bool
    stamped: bool = False

    def known_by(self, moment: int) -> bool:
        return self.stamped or self.start <= moment


@dataclass(slots=True)
class Dossier:
    """A transaction, and all that has been said of it."""

    event: Event
    reports: list[Report] = field(default_factory=list)
    unknowable: bool = False  # silence about it means nothing, though it was not declined

    def beliefs(self, delay: int | None) -> list[Belief]:
        declined = self.event.declined
        # A declined payment has no chargeback, so "no fraud" says nothing unless it overturns one.
        if declined and not any(report.fraud for report in self.reports):
            return []
        return beliefs_of(self.event.time, self.reports, declined or self.unknowable, delay or 0)


def beliefs_of(time: int, reports: Sequence[Report], unknowable: bool, delay: int) -> list[Belief]:
    if not reports:
        return [] if unknowable else [Belief(time + delay, FOREVER, False)]
    first = np.zeros(len(reports), np.int64)
    fraud = np.array([report.fraud for report in reports])
    known_at = np.array([report.known_at for report in reports])
    stamped = np.array([report.stamped for report in reports])
    log = OutcomeLog(first, fraud, known_at, first, ("",), np.array([unknowable]), stamped=stamped)
    held, heard = Outcomes(log, np.array([time]), delay).for_arrivals
    return list(map(Belief, *(c.tolist() for c in (held.start, held.end, held.fraud, heard))))
