"""Live state as a cache of the log: built from it, and kept up with it."""

from itertools import groupby

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.live.scorer import LiveScorer, Observed
from frauddesk.data.events import Event
from frauddesk.data.events.present import WITNESSES, Present
from frauddesk.features.live import LiveState
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.features.live.questions import NEVER
from frauddesk.store import past
from frauddesk.store.lists import Lists
from frauddesk.store.log import ERASURE, LISTS, MODEL, TRANSACTION, Entry, Log, dossier_of

_ENTRIES_AT_ONCE = 2_000
MOST_RECALLED = 100_000


class Mirror:
    """One bundle's view of the log, up to entry `seq`."""

    def __init__(self, bundle: Bundle, lateness: int, log: Log) -> None:
        self.scorer = LiveScorer(bundle, lateness)
        self.bundle = bundle
        self.seq = log.head
        self.called_for = self.scorer.model  # by the last switch that it has followed
        self.lists = Lists(log.connection)
        self.holds_erased = False  # so that it must be built again
        state, present = self.scorer.state, Present(past.last_arrivals(log, WITNESSES))
        if present.settled is not None:
            state.horizon = present.settled - state.retention
        if state.longest:
            self._load(state, log, state.horizon, NEVER)
        state.present = present

    @property
    def outdated(self) -> bool:
        """Whether most traffic has gone back to a time whose past has expired, as when a run of
        wrong clocks ends. Building it again then brings that past back."""
        settled = self.scorer.state.present.settled
        return settled is not None and not self.scorer.state.has_past_of(settled)

    def follow(self, log: Log) -> None:
        log.flush()
        while self.seq < log.head and (entries := log.after(self.seq, _ENTRIES_AT_ONCE)):
            self.seq = entries[-1].seq
            for kind, run in groupby(entries, key=lambda entry: entry.kind):
                if kind == TRANSACTION:
                    dossiers = [dossier_of([entry]) for entry in run]
                    beliefs = [dossier.beliefs(self.bundle.label_delay) for dossier in dossiers]
                    state = self.scorer.state
                    state.add(Arrivals([one.event for one in dossiers], state.clock), beliefs)
                elif kind == MODEL:
                    self.called_for = list(run)[-1].id
                elif kind == LISTS:
                    self.lists = Lists(log.connection)
                elif kind == ERASURE:
                    self.holds_erased = True
                elif self.bundle.reads_outcomes:
                    self._revise(log, list(run))

    def recall(self, log: Log, observed: Observed, keyed: list[Event]) -> None:
        """Give each transaction whose past has expired its features from the log instead, unless
        reading that past would hold up the others for long."""
        longest, delay = self.scorer.state.longest, self.bundle.label_delay or 0
        for row, event in enumerate(observed.arrivals.events):
            since = event.time - longest
            if observed.complete[row] or past.has_more_than(
                log, MOST_RECALLED, since - delay, event.time
            ):
                continue
            state = self.scorer.new_state()
            self._load(state, log, since, event.time)
            arrival, disguised = (Arrivals([one], state.clock) for one in (event, keyed[row]))
            observed.features[row] = state.observe(arrival, [None], disguised)[0]
            observed.complete[row] = True

    def _load(self, state: LiveState, log: Log, since: int, until: int) -> None:
        delay = self.bundle.label_delay if self.bundle.reads_outcomes else None
        state.load(*past.read_past(log, self.bundle.reading, state.columns, since, until, delay))

    def _revise(self, log: Log, changes: list[Entry]) -> None:
        first, last = changes[0].seq, changes[-1].seq
        for entries in log.about({change.id for change in changes}).values():
            if entries[0].seq >= first:
                continue  # it was erased, and has been sent again since
            before = dossier_of([entry for entry in entries if entry.seq < first])
            after = dossier_of([entry for entry in entries if entry.seq <= last])
            delay = self.bundle.label_delay
            self.scorer.state.revise(after.event, before.beliefs(delay), after.beliefs(delay))
