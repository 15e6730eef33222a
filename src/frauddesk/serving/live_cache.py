"""Live state as a cache of the log, for the model that serves and the one that is to follow it."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby

import sqlalchemy as sa

from frauddesk.arrays import Matrix
from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import DAY
from frauddesk.data.events import Event
from frauddesk.data.events.event import label_spans_of
from frauddesk.engine.live import LiveEngine, LiveFeatures
from frauddesk.errors import InputError
from frauddesk.features.live import LiveState
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.features.live.questions import NEVER
from frauddesk.serving.live_policy import LivePolicy
from frauddesk.store import models, traffic
from frauddesk.store.database import Database
from frauddesk.store.list_matching import DeskLists
from frauddesk.store.log import (
    ERASURE,
    LISTS,
    MODEL,
    TRANSACTION,
    Log,
    LogEntry,
    transaction_record,
)
from frauddesk.store.traffic import has_more_than, read_present

log = logging.getLogger(__name__)

_ENTRIES_AT_ONCE = 2_000
MOST_RECALLED = 100_000  # transactions in one late transaction's past
_RECALLED_FOR = 300  # seconds after its last use
_LATE_IN_A_ROW = 1_000  # transactions, after which the traffic has gone back for good

_QUICK_TO_FOLLOW = 2_000  # entries, for which the other replicas can wait
_QUICKER_TO_BUILD = 200_000  # entries, as when another replica has loaded a history


class LiveCache:
    """One bundle's view of the log, up to entry `seq`."""

    def __init__(self, bundle: Bundle, lateness: int, log: Log) -> None:
        self.scorer = LiveEngine(bundle, lateness)
        self.policy: LivePolicy | None = None  # in a service
        self.seq = log.head
        self.called_for = self.scorer.model  # by the last switch that it has followed
        self.lists = DeskLists.stored(log.connection)
        self.holds_erased = False  # so that it must be built again
        self.recalled: Recalled | None = None
        self._late_in_a_row = 0
        state, present = self.scorer.state, read_present(log)
        if (settled := present.settled) is not None:
            reached = min(settled, max(present.median, settled - state.retention))
            state.horizon = reached - state.retention
        if state.longest:
            _load(state, bundle, log, state.horizon, NEVER)
        state.present = present

    @property
    def bundle(self) -> Bundle:
        return self.scorer.bundle

    @property
    def version(self) -> int:
        """Of the policy."""
        return self.policy.version if self.policy else 0

    @property
    def outdated(self) -> str | None:
        """If it should be built again, what that achieves, in words for the log. Now may go back
        to a time whose past has expired, as when a long run of wrong clocks ends."""
        if self.holds_erased:
            return "Forgot what was erased"
        if self.policy and self.policy.lacks_state:
            return "Built the state for a new policy, and switched to it"
        now = self.scorer.state.present.settled or 0
        went_back = self._late_in_a_row >= _LATE_IN_A_ROW and self.is_late(now)
        return "Went back in time" if went_back else None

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
                    self.lists.refresh(log.connection)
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
        self,
        log: Log,
        observed: LiveFeatures,
        keyed: Sequence[Event],
        seqs: Sequence[int],
        head: int,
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
        self, scorer: LiveEngine, log: Log, moment: int, earlier: "Recalled | None"
    ) -> None:
        """It reads a day on either side of `moment`. For a backfill that has outgrown the
        `earlier` one it doubles, so that all the reading comes to a few times the rows."""
        self.seq, self.used_at, self._bundle = log.head, time.monotonic(), scorer.bundle
        self._state: LiveState | None = None
        longest, delay = scorer.state.longest, self._bundle.label_delay or 0
        spans = [(moment - DAY, moment + DAY, 2 * MOST_RECALLED), (moment, moment, MOST_RECALLED)]
        self.first, self.last, _ = spans[0]
        if has_more_than(log, MOST_RECALLED, moment - longest - delay, moment):
            return
        if earlier:
            first, last = min(earlier.first, moment), max(earlier.last, moment)
            margin = (last - first) // 2
            spans.insert(0, (first - margin, last + margin, 2 * MOST_RECALLED))
        for first, last, most in spans:
            self.first, self.last = first, last
            if not has_more_than(log, most, first - longest - delay, last):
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
        silence = label_spans_of(event.time, (), False, self._bundle.label_delay or 0)
        self.seq += is_new
        # Its refusal is an entry of its own, which is yet to be followed.
        arrival, disguised = (
            Arrivals([replace(one, declined=False)], state.clock) for one in (event, keyed)
        )
        return state.observe(arrival, [silence if is_new else None], disguised)


def _load(state: LiveState, bundle: Bundle, log: Log, since: int, until: int) -> None:
    delay = bundle.label_delay if bundle.reads_outcomes else None
    schema, columns = bundle.reading, state.columns
    state.load(*traffic.read_past(log, schema, columns, since, until, delay, for_arrivals=True))


def _add(state: LiveState, bundle: Bundle, transactions: list[LogEntry]) -> None:
    if records := [transaction_record([entry]) for entry in transactions]:
        label_spans = [record.label_spans(bundle.label_delay) for record in records]
        events = [record.event.spelled_for(bundle.reading) for record in records]
        state.add(Arrivals(events, state.clock), label_spans)


def _revise(state: LiveState, bundle: Bundle, log: Log, changes: list[LogEntry]) -> None:
    if not state.longest:
        return
    first, last, delay = changes[0].seq, changes[-1].seq, bundle.label_delay
    for entries in log.about({change.id for change in changes}).values():
        if entries[0].seq >= first:
            continue  # it was erased, and has been sent again since
        before = transaction_record([entry for entry in entries if entry.seq < first])
        after = transaction_record([entry for entry in entries if entry.seq <= last])
        event = after.event.spelled_for(bundle.reading)
        spans = before.label_spans(delay), after.label_spans(delay)
        state.revise(event, *spans, was_declined=before.event.declined)


class ModelCaches:
    """The live caches of the model that serves and of the one that is to follow it.

    The old model serves while the new one's state is built, so no request waits. Only `at_hand` and
    `recall` are quick enough to call within a write.
    """

    def __init__(self, database: Database, bundle: Bundle, lateness: int) -> None:
        self._database, self._lateness = database, lateness
        self.bundle, self.model = bundle, bundle.id
        self._current: LiveCache | None = None
        self._next: LiveCache | None = None
        self._builder = ThreadPoolExecutor(1, "builder")
        self._building: tuple[str, Future[LiveCache]] | None = None
        self._refused: str | None = None
        self._policy: LivePolicy | None = None  # of the model that serves
        self._compiler = ThreadPoolExecutor(1, "compiler")
        self._recaller = ThreadPoolExecutor(1, "recaller")
        self._recalling: tuple[LiveCache, Future[Recalled]] | None = None

    @property
    def ready_for(self) -> str:
        return self.model if self._next is None else self._next.scorer.model

    @property
    def version(self) -> int:
        """Of the policy that decides."""
        return self._policy.version if self._policy else 0

    @property
    def recalling(self) -> bool:
        return self._recalling is not None and not self._recalling[1].done()

    def recall(self, cache: LiveCache, moment: int) -> bool:
        """Whether a transaction at this time can be decided with no reading. If not, its past is
        read on another thread: ask again when that has stopped `recalling`."""
        self._collect_recalled()
        if not cache.is_late(moment) or cache.has_recalled(moment):
            return True
        if self._recalling is None:
            self._recalling = cache, self._recaller.submit(self._read_past, cache, moment)
        return False

    def at_hand(self, book: Log, model: str) -> LiveCache | None:
        """The model's state, up to date, unless getting it would take long."""
        return self._followed(book, model, _QUICK_TO_FOLLOW)

    def caught_up(self, book: Log, model: str) -> LiveCache:
        """The model's state, however long it takes."""
        if (cache := self._followed(book, model, _QUICKER_TO_BUILD)) is not None:
            return cache
        self._current = None  # frees it before the next is built
        if model == self.model:
            self._policy = self._policy.again() if self._policy else LivePolicy(self.bundle, book)
            self._current = cache = self._built(self._policy, book)
            return cache
        if model == self._refused:
            raise InputError(f"The other replicas serve the model {model}, and this one can't.")
        # The others have switched without this one, which may not answer with the old model.
        self._next = None
        failure = self._start_building(model).exception()
        self._collect()
        if isinstance(failure, sa.exc.SQLAlchemyError):
            raise failure
        return self.caught_up(Log(book.connection), model)

    def follow_policy(self, latest: int) -> None:
        """Take up the latest version if it is compiled and needs no new state."""
        for cache in filter(None, (self._current, self._next)):
            policy = cache.policy
            followed = policy and policy.follow(
                latest, cache.scorer, self._database, self._compiler
            )
            if followed and self._refused == self.model:
                self._refused = None  # its state may be easier to build
        if self._current:
            self.bundle, self._policy = self._current.bundle, self._current.policy

    def prepare(self, book: Log, current: LiveCache) -> None:
        """Work towards the model that the log calls for, and a new state if this is outdated."""
        self._collect()
        self._collect_recalled()
        current.tend_recalled(book)
        wanted = self.model if current.called_for == self._refused else current.called_for
        cache, self._next = self._next, None
        if cache is not None and cache.scorer.model == wanted:
            if cache.seq <= book.head:  # its builder may have seen more of the log
                cache.follow(book)
            if wanted != self.model:
                self._next = cache
            elif current.outdated and cache.version >= current.version:
                self._current = cache
                log.info(current.outdated, extra={"facts": {"model": wanted}})
        elif wanted != self._refused and (wanted != self.model or current.outdated):
            self._start_building(wanted)

    def drop_current(self) -> None:
        """It is built again when it is next needed."""
        self._current = None

    def drop_all(self) -> None:
        self._current = self._next = self._building = self._recalling = None

    def close(self) -> None:
        self._builder.shutdown(cancel_futures=True)
        self._compiler.shutdown(cancel_futures=True)
        self._recaller.shutdown(cancel_futures=True)

    def _followed(self, book: Log, model: str, most: int) -> LiveCache | None:
        if model != self.model and model == self.ready_for and self._next is not None:
            self._current, self._next = self._next, None
            self.bundle, self.model = self._current.bundle, model
            self._policy = self._current.policy
            log.info("Switched models", extra={"facts": {"model": model}})
        cache = self._current
        if cache is None or model != self.model:
            return None
        if not 0 <= book.head - cache.seq <= most:
            return None
        self._current = None  # half-followed, it would be no use
        cache.follow(book)
        self._current = cache
        return cache

    def _start_building(self, model: str) -> Future[LiveCache]:
        """Or carry on with the one under way, which can't be stopped."""
        if self._building is None:
            self._building = model, self._builder.submit(self._build_next, model)
        return self._building[1]

    def _collect(self) -> None:
        if self._building is None or not self._building[1].done():
            return
        (model, built), self._building = self._building, None
        try:
            self._next = built.result()
        except sa.exc.SQLAlchemyError:
            pass  # the next look starts it again
        except Exception as error:
            self._refused = model
            why = str(error) if isinstance(error, InputError) else repr(error)
            log.error("Can't switch models", extra={"facts": {"model": model, "cause": why}})

    def _collect_recalled(self) -> None:
        if self._recalling and not self.recalling:
            (cache, read), self._recalling = self._recalling, None
            cache.recalled = read.result()

    def _build_next(self, model: str) -> LiveCache:
        with self._database.reading() as connection:
            book = Log(connection)
            cache = self._built(LivePolicy(models.read_model(connection, model), book), book)
            cache.follow(Log(connection))
            return cache

    def _read_past(self, cache: LiveCache, moment: int) -> Recalled:
        with self._database.reading() as connection:
            return Recalled(cache.scorer, Log(connection), moment, cache.recalled)

    def _built(self, policy: LivePolicy, book: Log) -> LiveCache:
        cache = LiveCache(policy.bundle, self._lateness, book)
        cache.policy = policy
        if policy.bundle.takes_payments:
            cache.scorer.warm_up()
        cache.called_for = models.succession(book)[-1]
        return cache
