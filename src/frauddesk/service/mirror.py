"""Live state as a cache of the log: built from it, and kept up with it."""

import time
from collections.abc import Sequence
from itertools import groupby

from frauddesk.arrays import Matrix
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.live.scorer import LiveScorer, Observed
from frauddesk.config.durations import DAY
from frauddesk.data.events import Event
from frauddesk.data.events.reports import beliefs_of
from frauddesk.features.live import LiveState
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.features.live.questions import NEVER
from frauddesk.store import past
from frauddesk.store.lists import Lists
from frauddesk.store.log import ERASURE, LISTS, MODEL, TRANSACTION, Entry, Log, dossier_of

_ENTRIES_AT_ONCE = 2_000
MOST_RECALLED = 100_000  # transactions in one late transaction's past
_RECALLED_FOR = 300  # seconds after its last use
_LATE_IN_A_ROW = 1_000  # transactions, after which the traffic has gone back for good


class Mirror:
    """One bundle's view of the log, up to entry `seq`."""

    def __init__(self, bundle: Bundle, lateness: int, log: Log) -> None:
        self.scorer = LiveScorer(bundle, lateness)
        self.bundle = bundle
        self.seq = log.head
        self.called_for = self.scorer.model  # by the last switch that it has followed
        self.lists = Lists(log.connection)
        self.holds_erased = False  # so that it must be built again
        self.recalled: Recalled | None = None
        self._late_in_a_row = 0
        state, present = self.scorer.state, past.read_present(log)
        if (settled := present.settled) is not None:
            reached = min(settled, max(present.median, settled - state.retention))
            state.horizon = reached - state.retention
        if state.longest:
            _load(state, bundle, log, state.horizon, NEVER)
        state.present = present

    @property
    def outdated(self) -> bool:
        """Whether it should be built again: to forget what was erased, or because now has gone
        back to a time whose past has expired, as when a long run of wrong clocks ends."""
        if self.holds_erased or self._late_in_a_row < _LATE_IN_A_ROW:
            return self.holds_erased
        return self.is_late(self.scorer.state.present.settled or 0)

    def is_late(self, moment: int) -> bool:
        """Whether part of the past of a transaction at this time has expired."""
        return not self.scorer.state.has_past_of(moment)

    def has_recalled(self, moment: int) -> bool:
        return self.recalled is not None and self.recalled.covers(moment)

    def follow(self, log: Log) -> None:
        log.flush()
        while self.seq < log.head and (entries := log.after(self.seq, _ENTRIES_AT_ONCE)):
            self.seq = entries[-1].seq
            for kind, run in groupby(entries, key=lambda entry: entry.kind):
                if kind == TRANSACTION:
                    _add(self.scorer.state, self.bundle, list(run))
                elif kind == MODEL:
                    self.called_for = list(run)[-1].id
                elif kind == LISTS:
                    self.lists = Lists(log.connection)
                elif kind == ERASURE:
                    self.holds_erased, self.recalled = True, None
                else:
                    _revise(self.scorer.state, self.bundle, log, list(run))

    def tend_recalled(self, log: Log) -> None:
        """Keep the recalled past ready while a backfill lasts, and free it afterwards."""
        recalled, self.recalled = self.recalled, None  # half-followed, it would be no use
        if recalled and time.monotonic() - recalled.used_at < _RECALLED_FOR:
            self.recalled = recalled if recalled.follow(log) else None

    def recall(
        self, log: Log, observed: Observed, keyed: Sequence[Event], seqs: Sequence[int], head: int
    ) -> None:
        """Give each transaction whose past has expired its features from the recalled past, which
        is read here unless it is at hand. `seqs` are their entries, and those after `head`
        have just arrived."""
        for row, (event, seq) in enumerate(zip(observed.arrivals.events, seqs, strict=True)):
            is_new, head = seq > head, max(head, seq)
            self._late_in_a_row = 0 if observed.complete[row] else self._late_in_a_row + 1
            if observed.complete[row]:
                continue
            before, recalled = log.up_to(head - is_new), self.recalled
            if not (recalled and recalled.covers(event.time) and recalled.follow(before)):
                recalled = self.recalled = Recalled(self.scorer, before, event.time, recalled)
            if (features := recalled.observe(event, keyed[row], is_new)) is not None:
                observed.features[row], observed.complete[row] = features[0], True


class Recalled:
    """The expired past of late transactions from `first` to `last`, as a state of its own. It is
    read once and then follows the log, so each further one costs what a live transaction does."""

    def __init__(
        self, scorer: LiveScorer, log: Log, moment: int, earlier: "Recalled | None"
    ) -> None:
        """It reads a day on either side of `moment`. For a backfill that has outgrown the
        `earlier` one it doubles, so that all the reading comes to a few times the rows."""
        self.seq, self.used_at, self._bundle = log.head, time.monotonic(), scorer.bundle
        self._state: LiveState | None = None
        longest, delay = scorer.state.longest, self._bundle.label_delay or 0
        spans = [(moment - DAY, moment + DAY, 2 * MOST_RECALLED), (moment, moment, MOST_RECALLED)]
        self.first, self.last, _ = spans[0]
        if past.has_more_than(log, MOST_RECALLED, moment - longest - delay, moment):
            return
        if earlier:
            first, last = min(earlier.first, moment), max(earlier.last, moment)
            margin = (last - first) // 2
            spans.insert(0, (first - margin, last + margin, 2 * MOST_RECALLED))
        for first, last, most in spans:
            self.first, self.last = first, last
            if not past.has_more_than(log, most, first - longest - delay, last):
                break
        self._state = state = scorer.new_state()
        state.horizon, state.retention = self.first - longest, NEVER
        _load(state, self._bundle, log, state.horizon, self.last)

    def covers(self, moment: int) -> bool:
        return self.first <= moment <= self.last

    def follow(self, log: Log) -> bool:
        """Returns whether it may still be used, which it may not after an erasure."""
        while self._state and self.seq < log.head:
            if not (entries := log.after(self.seq, _ENTRIES_AT_ONCE)):
                break
            self.seq = entries[-1].seq
            for kind, run in groupby(entries, key=lambda entry: entry.kind):
                if kind == ERASURE:
                    return False
                if kind == TRANSACTION:
                    _add(self._state, self._bundle, [e for e in run if (e.time or 0) < self.last])
                elif kind not in (MODEL, LISTS):
                    _revise(self._state, self._bundle, log, list(run))
        self.seq = max(self.seq, log.head)
        return True

    def observe(self, event: Event, keyed: Event, is_new: bool) -> Matrix | None:
        """Its features, or None if its past is too large to hold. If it `is_new`, it is the next
        entry of the log."""
        self.used_at = time.monotonic()
        if (state := self._state) is None:
            return None
        silence = beliefs_of(event.time, (), False, self._bundle.label_delay or 0)
        self.seq += is_new
        arrival, disguised = (Arrivals([one], state.clock) for one in (event, keyed))
        return state.observe(arrival, [silence if is_new else None], disguised)


def _load(state: LiveState, bundle: Bundle, log: Log, since: int, until: int) -> None:
    delay = bundle.label_delay if bundle.reads_outcomes else None
    schema, columns = bundle.reading, state.columns
    state.load(*past.read_past(log, schema, columns, since, until, delay, for_arrivals=True))


def _add(state: LiveState, bundle: Bundle, transactions: list[Entry]) -> None:
    if dossiers := [dossier_of([entry]) for entry in transactions]:
        beliefs = [dossier.beliefs(bundle.label_delay) for dossier in dossiers]
        events = [dossier.event.spelled_for(bundle.reading) for dossier in dossiers]
        state.add(Arrivals(events, state.clock), beliefs)


def _revise(state: LiveState, bundle: Bundle, log: Log, changes: list[Entry]) -> None:
    if not bundle.reads_outcomes:
        return
    first, last, delay = changes[0].seq, changes[-1].seq, bundle.label_delay
    for entries in log.about({change.id for change in changes}).values():
        if entries[0].seq >= first:
            continue  # it was erased, and has been sent again since
        before = dossier_of([entry for entry in entries if entry.seq < first])
        after = dossier_of([entry for entry in entries if entry.seq <= last])
        event = after.event.spelled_for(bundle.reading)
        state.revise(event, before.beliefs(delay), after.beliefs(delay))
