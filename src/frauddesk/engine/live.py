"""Decides on transactions as they arrive, with the numbers that a backtest gives."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from frauddesk.arrays import Bools, Ints, Matrix
from frauddesk.bundle.bundle import Bundle
from frauddesk.data.events import Event, EventReader
from frauddesk.data.events.event import LabelSpan
from frauddesk.engine import reasons as explain
from frauddesk.engine.answer import Answer
from frauddesk.engine.decide import decide, overruling
from frauddesk.features.live import LiveState
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.models.compiled_trees import MANY_ROWS
from frauddesk.models.inputs import Inputs, Layout
from frauddesk.models.scorer import Reason
from frauddesk.policy.actions import DECISIONS, is_alert
from frauddesk.policy.capacity import CapacityLedger, LeapCheck
from frauddesk.policy.rows import PolicyRows

SpansOfEach = Sequence[Sequence[LabelSpan] | None]


@dataclass(frozen=True)
class LiveFeatures:
    """The features of some transactions that have just arrived."""

    arrivals: Arrivals
    features: Matrix
    complete: list[bool]  # false for one so late that part of its past had expired
    now: int | None  # before they arrived
    keyed: Arrivals | None = None  # with stand-ins for the values that must not be kept


class LiveEngine:
    """The engine for transactions as they arrive.

    It keeps what features look back on, and nothing else. Use it from one thread at a time.
    """

    def __init__(self, bundle: Bundle, lateness: int) -> None:
        bundle.policy.rules.check()
        self.bundle, self.model = bundle, bundle.id
        self.reader = _reader_for(bundle)
        self._lateness = lateness
        self.state = self.new_state()
        self.leaps = LeapCheck()
        self._seconds_to_explain = 0.0  # one row, once warm

    def adopt(self, bundle: Bundle) -> bool:
        """Go on with the same model under another policy, unless the state lacks its features."""
        held = self.bundle.all_features
        if any(held.get(name) != feature for name, feature in bundle.all_features.items()):
            return False
        # The state still computes those that are no longer read, so a revert needs no new one.
        rules = bundle.policy.rules.model_copy(update={"features": held})
        policy = bundle.policy.changed(rules=rules)
        rules.check()
        self.bundle = self.bundle.revised(policy=policy)
        self.reader = _reader_for(self.bundle)
        return True

    def new_state(self) -> LiveState:
        features = list(self.bundle.all_features.values())
        return LiveState(features, self.bundle.reading.clock, self._lateness)

    def observe(
        self,
        events: Sequence[Event],
        label_spans: SpansOfEach,
        keyed: Sequence[Event] | None = None,
    ) -> LiveFeatures:
        """Compute each transaction's features and add it to the past: see `LiveState.observe`."""
        state = self.state
        complete, now = [state.has_past_of(event.time) for event in events], state.present.now
        arrivals = Arrivals(events, state.clock)
        disguised = None if keyed is None or keyed == events else Arrivals(keyed, state.clock)
        return LiveFeatures(
            arrivals, state.observe(arrivals, label_spans, disguised), complete, now, disguised
        )

    def decide(
        self,
        observed: LiveFeatures,
        ledger: CapacityLedger,
        listed: Mapping[int, list[Reason]] | None = None,
        patience: float = math.inf,
        passed: Bools | None = None,
    ) -> list[Answer]:
        """Score the transactions, and give out review places in order of arrival.

        A row that is `listed` gets what its reasons ask for, whatever the rules say. If the
        model's reasons would take over `patience` seconds, they are left to `with_reasons`.
        A replay knows which rows `passed` a challenge.
        """
        bundle, arrivals, listed = self.bundle, observed.arrivals, listed or {}
        inputs = _Few(observed.features, bundle.all_layout)
        overruled = overruling(listed)
        rows = PolicyRows.live(arrivals, bundle.reading, observed.keyed)
        if passed is not None:
            rows = replace(rows, passed=passed)
        self.leaps.now = observed.now
        made = decide(bundle, inputs, rows, ledger, overruled=overruled, leaps=self.leaps)
        decisions, probability = made.decision.tolist(), made.probability
        chances = made.let_through_chance

        answers = [
            Answer(
                id=event.id or "",
                decision=DECISIONS[decisions[row]],
                probability=None if probability is None else probability.item(row),
                score=made.score.item(row),
                reasons=[*listed.get(row, ())],
                model=self.model,
                explored=made.explored.item(row),
                partial_history=not observed.complete[row],
                features=bundle.storable(inputs.x[row]),
                let_through_chance=None if chances is None else _known(chances.item(row)),
            )
            for row, event in enumerate(arrivals.events)
        ]
        limited, failures = made.over_limit | made.over_cap, made.proposal.failures
        failed = failures is not None and failures.any()
        if made.hits.any() or limited.any() or made.remembered.any() or failed:
            said = explain.policy_reasons(bundle, made)
            unsaid = bundle.policy.rules.matched(made.hits, shadow=True)
            for answer, own, in_shadow in zip(answers, said, unsaid, strict=True):
                answer.reasons += own
                answer.shadow_hits = [rule.reason for rule in in_shadow]
        alerts = is_alert(made.decision).nonzero()[0]
        if len(alerts) and len(alerts) * self._seconds_to_explain < patience:
            found = explain.reasons(bundle, inputs.rows(alerts), made.explored[alerts])
            for row, reasons in zip(alerts.tolist(), found, strict=True):
                answers[row].reasons += reasons
        return answers

    def warm_up(self) -> None:
        """Compile and load everything now, so that the first transaction does not wait for it."""
        state, event = self.new_state(), Event(None, 0, 1.0, {})
        inputs = _Few(state.observe(Arrivals([event], state.clock), [None]), self.bundle.all_layout)
        for explored in (self.bundle.policy.reserved > 0, False, False):  # the last is warm
            began = time.thread_time()
            explain.reasons(self.bundle, inputs, np.array([explored]))
            self._seconds_to_explain = time.thread_time() - began
        for rows in (1, MANY_ROWS):
            self.bundle.scorer.score(inputs.rows(np.zeros(rows, np.int64)))
        LiveState.warm_up()


def _reader_for(bundle: Bundle) -> EventReader:
    trained = [time for period in bundle.record.periods for time in (period.start, period.end)]
    return EventReader(bundle.reading, bundle.columns, bundle.required, trained)


def _known(chance: float) -> float | None:
    return None if math.isnan(chance) else chance


class _Few(Inputs):
    """A few rows, for which finding the models' columns would take longer than scoring."""

    def columns(self, names: Sequence[str]) -> Self:
        positions, layout = _selection(self.layout, tuple(names))
        return type(self)(self.x.take(positions, axis=1), layout)


@lru_cache(256)
def _selection(layout: Layout, names: tuple[str, ...]) -> tuple[Ints, Layout]:
    positions = [layout.names.index(name) for name in names]
    return np.array(positions, np.int64), layout.select(positions)
