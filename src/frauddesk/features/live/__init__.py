"""Everything that features look back on, kept up to date one transaction at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from frauddesk.arrays import Floats, Matrix
from frauddesk.data.clock import Clock
from frauddesk.data.events import Event
from frauddesk.data.events.event import LabelSpan
from frauddesk.data.events.present import WITNESSES, TrafficClock
from frauddesk.data.outcomes import FOREVER, Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.features.amounts import Mean
from frauddesk.features.attempts import AttemptFeature
from frauddesk.features.catalogue import check_live
from frauddesk.features.declaration import LARGEST, Feature, HistoryFeature, RowFeature
from frauddesk.features.frauds import KnownFrauds
from frauddesk.features.live.activity import (
    KINDS,
    Activity,
    RecentOutcomes,
    Standing,
    grouped,
    pair_key,
)
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.features.live.attempts import LiveAttempts
from frauddesk.features.live.flows import LiveFlows
from frauddesk.features.live.history import LiveLookback, Question, QuestionRecorder
from frauddesk.features.live.questions import NEVER
from frauddesk.features.live.snapshots import LiveSnapshots
from frauddesk.features.network.flows import FlowFeature
from frauddesk.features.network.measures import GraphFeature
from frauddesk.features.network.sweep import sharing
from frauddesk.features.source import FeatureSource, Key

_TIDY_EVERY = 32  # transactions

__all__ = ["LiveState"]


class LiveState:
    """Everything that features look back on, kept up to date as transactions arrive.

    A transaction that comes up to `lateness` after later ones still finds its whole past.
    """

    def __init__(self, features: Sequence[Feature], clock: Clock, lateness: int) -> None:
        check_live(features)
        self.clock = clock
        self.present = TrafficClock()
        self.horizon = -NEVER  # what happened before this may have been forgotten
        self._width = len(features)
        self._by_row = [(c, f) for c, f in enumerate(features) if isinstance(f, RowFeature)]
        self._by_key: dict[Key, dict[int, HistoryFeature]] = defaultdict(dict)
        for column, feature in enumerate(features):
            if isinstance(feature, HistoryFeature):
                self._by_key[tuple(sorted(set(feature.key)))][column] = feature
        declared = [feature for feature in features if feature.length]
        self.columns = {column for feature in declared for column in feature.columns}
        self.longest = max((feature.length for feature in declared), default=0)
        guarding = {c: f for c, f in enumerate(features) if isinstance(f, AttemptFeature)}
        self._attempts = LiveAttempts(guarding) if guarding else None
        self.longest = max(self.longest, self._attempts.longest if self._attempts else 0)
        self.retention = self.longest + lateness
        self._untidy = 0

        asked = self._questions()
        # A key must be visited after the longer ones that tell it which values it has seen.
        slots = {key: slot for slot, key in enumerate(sorted(asked, key=len, reverse=True))}
        self._activity: dict[Key, Activity] = {}
        self._verdicts: dict[Key, RecentOutcomes] = {}
        for key in slots:
            own = [question for question in asked[key] if question[0] not in KINDS]
            self._activity[key] = Activity(key, own, slots)
            if others := [question for question in asked[key] if question not in own]:
                self._verdicts[key] = RecentOutcomes(others)
        flows = [*map(LiveFlows, sharing(features, FlowFeature, lambda f: f.columns).values())]
        graphs = sharing(features, GraphFeature, lambda feature: feature.series)
        self._snapshots = [*map(LiveSnapshots, graphs.values())]
        self._network: list[LiveFlows | LiveSnapshots] = [*flows, *self._snapshots]
        self._shelves = [activity.entities for activity in self._activity.values()]
        self._shelves += [activity.dated for activity in self._activity.values()]
        self._shelves += [entities for own in flows for entities in own.shelves]
        self._shelves += [entities for held in self._verdicts.values() for entities in held.shelves]

    def load(self, transactions: Transactions, outcomes: Outcomes | None) -> None:
        """Start from many transactions at once."""
        if not len(transactions):
            return
        source = FeatureSource(transactions, outcomes)
        for key, activity in self._activity.items():
            groups = grouped(source, key)
            activity.load(source, *groups)
            if key in self._verdicts and outcomes:
                self._verdicts[key].load(outcomes, *groups)
        for part in self._network:
            part.load(transactions, outcomes)
        if self._attempts:
            self._attempts.load(transactions)
        self.present = TrafficClock.of(transactions.time)

    def has_past_of(self, time: int) -> bool:
        return not self.longest or time - self.longest >= self.horizon

    def observe(
        self,
        arrivals: Arrivals,
        label_spans: Sequence[Sequence[LabelSpan] | None],
        keyed: Arrivals | None = None,
    ) -> Matrix:
        """The features of each transaction in turn, which then joins the past with its label spans.

        One whose spans are None is part of the past already. `keyed` has the same transactions
        with stand-ins for values that must not be kept.
        """
        block, entities, answers = self._visit(keyed or arrivals, label_spans)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            for column, plain in self._by_row:
                block[column] = plain.compute(arrivals)
            for key, members in self._by_key.items():
                history = LiveLookback(arrivals, answers[key], answers.get((), {}))
                for column, feature in members.items():
                    block[column] = feature.compute(history)
                if None in entities[key]:
                    keyless = [entity is None for entity in entities[key]]
                    block[np.ix_(list(members), keyless)] = np.nan
        return np.ascontiguousarray(np.maximum(np.minimum(block, LARGEST), -LARGEST).T)

    def add(self, arrivals: Arrivals, label_spans: Sequence[Sequence[LabelSpan]]) -> None:
        """Like `observe`, for transactions whose own features nobody needs."""
        self._visit(arrivals, label_spans)

    def revise(
        self,
        event: Event,
        before: Sequence[LabelSpan],
        after: Sequence[LabelSpan],
        *,
        was_declined: bool | None = None,
    ) -> None:
        """Replace what is believed about an earlier transaction. `event` is as it stands now, and
        `was_declined` is needed if that has changed."""
        arrival = Arrivals([replace(event, declined=False)], self.clock)
        was = Standing.of(event.declined if was_declined is None else was_declined, before)
        if (now := Standing.of(event.declined, after)) != was and event.time >= self.horizon:
            for key, activity in self._activity.items():
                if activity.reads_refusals and (entity := arrival.entities(key)[0]) is not None:
                    activity.revise(entity, arrival, was, now, self.horizon)
        if self._attempts and was_declined is not None:
            self._attempts.set_refused(arrival, event.declined or event.refused_in_review)
        gone, new = set(before) - set(after), set(after) - set(before)
        for key, verdicts in self._verdicts.items():
            if (entity := arrival.entities(key)[0]) is not None:
                verdicts.replace(entity, gone, new, self.horizon)
        for part in self._network:
            part.revise(arrival, gone, new, self.horizon)

    @classmethod
    def warm_up(cls) -> None:
        """Run every compiled loop once."""
        features = [
            KnownFrauds(per=("key",), window="1d"),
            Mean(per=("key",), window="1d", past="good"),
        ]
        state, span = cls(features, Clock(), 0), LabelSpan(0, FOREVER, True)
        event = Event(None, 0, 1.0, {"key": "a"})
        state.observe(Arrivals([event] * 4, state.clock), [[span]] * 4)
        state.revise(event, [span], [])

    @property
    def size(self) -> int:
        """The bytes held in ledgers and for snapshots."""
        ledgers = sum(one.nbytes for entities in self._shelves for one in entities.ledgers.values())
        return ledgers + sum(snapshots.links.nbytes for snapshots in self._snapshots)

    def _visit(
        self, keyed: Arrivals, label_spans: Sequence[Sequence[LabelSpan] | None]
    ) -> tuple[Matrix, dict[Key, list[str | None]], dict[Key, dict[Question, Floats]]]:
        """Ask the past about each transaction, and add it. Returns a line for each feature, of
        which only the network's are filled, and each key's entities and answers."""
        size, pairs = len(label_spans), list(zip(keyed.times, label_spans, strict=True))
        kept = [held is not None and time >= self.horizon for time, held in pairs]
        neighbours = np.full((len(self._activity), size, 2), NEVER)
        entities = {key: keyed.entities(key) for key in self._activity}
        answers: dict[Key, dict[Question, Floats]] = {}
        units: dict[str, Floats] = {}
        frauds = {
            index: Standing.of(keyed.events[index].declined, held).frauds
            for index, held in enumerate(label_spans)
            if held and any(span.fraud for span in held)
        }
        for key, activity in self._activity.items():
            lines = activity.visit(
                keyed, entities[key], kept, frauds, neighbours, self.horizon, units
            )
            answers[key] = dict(zip(activity.questions, lines, strict=True))
        new = [held or () for held in label_spans]
        for key, verdicts in self._verdicts.items():
            lines = verdicts.visit(keyed.times, entities[key], new, self.horizon)
            answers[key].update(zip(verdicts.questions, lines, strict=True))
        block = np.empty((self._width, size), np.float32)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            for part in self._network:
                part.observe(keyed, kept, new, self.horizon, block)
        if self._attempts:
            self._attempts.observe(keyed, kept, block)
        self.present.add(time for time, held in pairs if held is not None)
        self._tidy(size)
        return block, entities, answers

    def _tidy(self, arrived: int) -> None:
        self._untidy += arrived
        if self._untidy >= _TIDY_EVERY and (settled := self.present.settled) is not None:
            reached = min(settled, self.present.median)
            self.horizon = max(self.horizon, reached - self.retention)
            for entities in self._shelves:
                entities.expire(self.horizon, min(self._untidy, 2 * WITNESSES))
            if self._attempts:
                visits = min(self._untidy, 2 * WITNESSES)
                self._attempts.expire(self.horizon + self.longest, visits)
            self._untidy = 0

    def _questions(self) -> dict[Key, list[Question]]:
        """Run each declaration once, to learn what has to be kept for it."""
        asked: dict[Key, QuestionRecorder] = defaultdict(QuestionRecorder)
        nobody = Arrivals([Event(None, 0, None, {})], self.clock)
        overall = QuestionRecorder()
        with np.errstate(all="ignore"):
            for key, members in self._by_key.items():
                for feature in members.values():
                    feature.compute(LiveLookback(nobody, asked[key], overall))
        questions = {key: list(own) for key, own in asked.items()}
        for key, own in asked.items():
            for of in (question[2] for question in own if question[0] == "distinct"):
                questions.setdefault(pair_key(key, of), [])
        return questions | ({(): list(overall)} if overall else {})
