"""The outcomes of one transaction, and what follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from frauddesk.config.durations import SECOND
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


def new_report(
    fraud: bool, known_at: int | None, source: str, earlier: Sequence[Report], now: int | None
) -> Report | None:
    """The report to add, or None if it repeats an earlier one. Without a time it is stamped
    `now`, and after any other that is known already, so that a correction stands."""
    if known_at is not None:
        report = Report(fraud, known_at, source)
        return None if report in earlier else report
    stamp = now or 0
    past = [one for one in earlier if one.stamped or one.known_at <= stamp + SECOND]
    if standing := max(past, key=lambda report: (report.known_at, report.fraud), default=None):
        if standing.stamped and (standing.fraud, standing.source) == (fraud, source):
            return None
        stamp = max(stamp, standing.known_at + 1)
    return Report(fraud, stamp, source, stamped=True)


def after_waiting(reports: Sequence[Report], time: int) -> list[Report]:
    """Reports that came before their transaction, with stamps from its `time` on and still in
    their order. At one moment a fraud would stand over its own correction."""
    moved: list[Report] = []
    for report in sorted(reports, key=lambda report: report.known_at):
        if report.stamped:
            time = max(time + bool(moved), report.known_at)
        moved.append(report._replace(known_at=time) if report.stamped else report)
    return moved
