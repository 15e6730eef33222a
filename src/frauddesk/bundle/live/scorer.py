"""Decides on transactions as they arrive, with the numbers that a backtest gives."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from frauddesk.arrays import Ints, Matrix
from frauddesk.bundle import explain
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.live.answer import Answer
from frauddesk.bundle.live.capacity import Places, Rationing
from frauddesk.bundle.live.trees import quickened
from frauddesk.data.events import Event, EventReader
from frauddesk.data.events.reports import Belief
from frauddesk.features.live import LiveState
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.models.inputs import Inputs
from frauddesk.models.layout import Layout
from frauddesk.models.reasons import Reason
from frauddesk.policy.actions import MUST_APPROVE, MUST_DECLINE
from frauddesk.policy.prices import APPROVE, DECISIONS

Beliefs = Sequence[Sequence[Belief] | None]


@dataclass(frozen=True)
class Observed:
    arrivals: Arrivals
    features: Matrix
    complete: list[bool]  # false for one so late that part of its past had expired
    now: int | None  # before they arrived


class LiveScorer:
    """It keeps what features look back on, and nothing else. Use it from one thread at a time."""

    def __init__(self, bundle: Bundle, lateness: int) -> None:
        bundle.rules.check()
        self.bundle, self.model = bundle, bundle.id
        trained = [time for period in bundle.record.periods for time in (period.start, period.end)]
        self.reader = EventReader(bundle.reading, bundle.columns, bundle.required, trained)
        self._scorer = quickened(bundle.scorer)
        self._lateness = lateness
        self.state = self.new_state()
        self.rationing = Rationing(bundle.policy)
        self._seconds_to_explain = 0.0  # one row, once warm
        names = list(bundle.features)
        self._ruled = {name: names.index(name) for name in bundle.rules.reads("feature")}

    def new_state(self) -> LiveState:
        features = list(self.bundle.features.values())
        return LiveState(features, self.bundle.reading.clock, self._lateness)

    def observe(
        self, events: Sequence[Event], beliefs: Beliefs, keyed: Sequence[Event] | None = None
    ) -> Observed:
        """Compute each transaction's features and add it to the past: see `LiveState.observe`."""
        state = self.state
        complete, now = [state.has_past_of(event.time) for event in events], state.present.now
        arrivals = Arrivals(events, state.clock)
        disguised = None if keyed is None or keyed == events else Arrivals(keyed, state.clock)
        return Observed(arrivals, state.observe(arrivals, beliefs, disguised), complete, now)

    def decide(
        self,
        observed: Observed,
        places: Places,
        listed: Mapping[int, list[Reason]] | None = None,
        patience: float = math.inf,
    ) -> list[Answer]:
        """Score the transactions, and give out review places in order of arrival.

        A row that is `listed` gets what its first reason asks for, whatever the rules say. If the
        model's reasons would take over `patience` seconds, they are left to `with_reasons`.
        """
        bundle, arrivals, listed = self.bundle, observed.arrivals, listed or {}
        inputs = _Few(observed.features, bundle.layout)
        score = self._scorer.score(inputs)
        probability = None if bundle.calibrator is None else bundle.calibrator.probability(score)
        unusualness = score if probability is None else None
        if bundle.policy.reserved:
            unusualness = bundle.scorer.unusualness(inputs)
        hits = np.zeros((len(inputs), len(bundle.rules.rules)), bool)
        for row, event in enumerate(arrivals.events if bundle.rules.rules else ()):
            features = {name: inputs.x.item(row, column) for name, column in self._ruled.items()}
            matched = bundle.rules.matching(event.values, event.amount, features)
            hits[row] = [rule in matched for rule in bundle.rules.rules]
        amount = None if bundle.reading.amount is None else arrivals.amount
        ruling = bundle.rules.ruling(hits)
        for row, reasons in listed.items():
            ruling[row] = MUST_DECLINE if reasons[0].value == "decline" else MUST_APPROVE
        wishes = bundle.policy.wishes(probability, amount, unusualness, ruling)
        draw = bundle.draw(wishes, ruling, arrivals)
        decisions, explored = self.rationing.grant(wishes, arrivals, observed.now, places, draw)

        answers = [
            Answer(
                id=event.id or "",
                decision=DECISIONS[decisions[row]],
                probability=None if probability is None else probability.item(row),
                score=score.item(row),
                reasons=[*listed.get(row, ())],
                model=self.model,
                explored=explored[row],
                partial_history=not observed.complete[row],
                features=bundle.storable(inputs.x[row]),
                let_through_chance=draw.chance_of(row) if draw else None,
            )
            for row, event in enumerate(arrivals.events)
        ]
        for row, rules in enumerate(bundle.rules.matched(hits) if hits.size else ()):
            answers[row].reasons += [rule.reason for rule in rules]
        alerts = [row for row, decision in enumerate(decisions) if decision != APPROVE]
        if alerts and len(alerts) * self._seconds_to_explain < patience:
            rows = np.array(alerts)
            found = explain.reasons(bundle, inputs.rows(rows), np.array(explored)[rows])
            for row, reasons in zip(alerts, found, strict=True):
                answers[row].reasons += reasons
        return answers

    def warm_up(self) -> None:
        """Compile and load everything now, so that the first transaction does not wait for it."""
        state, event = self.new_state(), Event(None, 0, 1.0, {})
        inputs = _Few(state.observe(Arrivals([event], state.clock), [None]), self.bundle.layout)
        for explored in (self.bundle.policy.reserved > 0, False, False):  # the last is warm
            began = time.thread_time()
            explain.reasons(self.bundle, inputs, np.array([explored]))
            self._seconds_to_explain = time.thread_time() - began
        self._scorer.score(inputs)
        LiveState.warm_up()


class _Few(Inputs):
    """A few rows, for which finding the models' columns would take longer than scoring."""

    def columns(self, names: Sequence[str]) -> Self:
        positions, layout = _selection(self.layout, tuple(names))
        return type(self)(self.x.take(positions, axis=1), layout)


@lru_cache(256)
def _selection(layout: Layout, names: tuple[str, ...]) -> tuple[Ints, Layout]:
    positions = [layout.names.index(name) for name in names]
    return np.array(positions, np.int64), layout.select(positions)
