"""The recent transactions and outcomes of every entity of one key, and their expiry."""

from collections import deque
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.data.events.event import LabelSpan
from frauddesk.data.outcomes import FOREVER, Outcomes
from frauddesk.features.live import ledger as ledgers
from frauddesk.features.live import questions as asked
from frauddesk.features.live.arrivals import entity_names
from frauddesk.features.live.history import Question
from frauddesk.features.lookback import angle, is_small, units_in_one, whole_units
from frauddesk.features.source import FeatureSource, Fields, Key

_LIMBS = {"amount": 2, "amount squared": 4}

KINDS = {
    "known": asked.KNOWN,
    "since latest": asked.SINCE_LATEST,
    "since earliest": asked.SINCE_EARLIEST,
}


class EntityLedgers:
    """A ledger for each entity of one key. Every ledger on it has room for one more row."""

    def __init__(self, width: int, sums: int = 1, peak: int = 0) -> None:
        self.width, self.sums, self.peak = width, sums, peak
        self.ledgers: dict[str, Ints] = {}
        self.empty = self._blank(0)
        self.rota: deque[str] = deque()

    def load(self, entries: Ints, rows: Ints, begins: Bools, names: Sequence[str | None]) -> None:
        """Take in the `rows` of `entries`, grouped by entity and in order of time within each."""
        bounds = pairwise([*np.flatnonzero(begins).tolist(), len(rows)])
        for name, (first, end) in zip(names, bounds, strict=True):
            ledger = self.ledgers[name or ""] = self._blank(end - first)
            ledgers.fill(ledger, entries, rows, first, end, self.sums, self.peak)
        self.rota = deque(self.ledgers)

    def add(self, entity: str, entries: Ints, index: int, horizon: int) -> None:
        if ledgers.insert(self.open(entity), entries, index, self.sums, self.peak):
            self.refit(entity, horizon)

    def open(self, entity: str) -> Ints:
        if (ledger := self.ledgers.get(entity)) is None:
            ledger = self.ledgers[entity] = self._blank(1)
            self.rota.append(entity)
        return ledger

    def refit(self, entity: str, horizon: int) -> None:
        """Drop an entity's rows from before the horizon, and leave room for more."""
        old = self.ledgers[entity]
        expired = ledgers.before(old, horizon)
        new = self.ledgers[entity] = self._blank(old.item(0) - expired + 2)
        ledgers.move(old, new, expired, self.sums, self.peak)

    def expire(self, horizon: int, visits: int) -> None:
        """Look in on the next few entities, so that no transaction waits for a whole sweep."""
        for _ in range(min(visits, len(self.rota))):
            entity = self.rota.popleft()
            ledger = self.ledgers[entity]
            rows = ledger.item(0)
            if not rows or ledger.item(rows, 0) < horizon:
                del self.ledgers[entity]
                continue
            if ledger.item(rows // 2 + 1, 0) < horizon:
                self.refit(entity, horizon)
            self.rota.append(entity)

    def _blank(self, rows: int) -> Ints:
        return np.zeros((rows + rows // 8 + 2, self.width), np.int64)


def pair_key(key: Key, of: Key) -> Key:
    """The longer key under which an entity's uses of each value are kept."""
    pair = tuple(sorted({*key, *of}))
    return pair if pair != key else key + of


def grouped(source: FeatureSource, key: Key) -> tuple[Ints, Bools, list[str | None]]:
    """A file's rows by entity, where each entity begins, and its name."""
    rows, begins = source.grouped(key)
    firsts = rows[begins]
    parts = [source.column(part).gather(firsts).to_list() for part in key]
    return rows, begins, entity_names(parts, len(firsts))


def _owners(rows: Ints, begins: Bools, size: int) -> Ints:
    """The number of each row's entity, or -1."""
    owner = np.full(size, -1)
    owner[rows] = begins.cumsum() - 1
    return owner


def _load_by_owner(
    entities: EntityLedgers, entries: Ints, order: Ints, owner: Ints, names: list[str | None]
) -> None:
    starts = np.diff(owner[order], prepend=-1) != 0
    entities.load(entries, order, starts, [names[one] for one in owner[order[starts]].tolist()])


class Standing(NamedTuple):
    """What keeps a transaction out of its entity's habits."""

    refused: bool
    frauds: list[LabelSpan]

    @classmethod
    def of(cls, refused: bool, label_spans: Sequence[LabelSpan]) -> "Standing":
        return cls(refused, [span for span in label_spans if span.fraud and not refused])


class Activity:
    """The recent transactions of every entity of one key.

    `slots` numbers the keys, by which they tell each other of a transaction's neighbours.

    Sums of good transactions lack every standing fraud, whenever it is known. `dated` says when
    each such change became known, so that it can be taken back for an earlier transaction.
    """

    def __init__(self, key: Key, questions: Sequence[Question], slots: Mapping[Key, int]) -> None:
        self.key, self.questions = key, questions
        self._slot = slots[key]
        self._columns: dict[Question, int] = {}  # where the columns of each ingredient start
        self._width = 1
        for question in questions:
            match question:
                case ("total", _, quantity, past):
                    self._column(("total", quantity, past), _LIMBS.get(quantity, 1))
                case ("distinct", window, of):
                    self._column(("spells", window, of), 2)
                case ("small run", _, below):
                    self._column(("not small", below), 1)
                case ("place age", _, place):
                    self._column(("located", place), 1)
        sums = self._width
        self._plan = np.array([self._line(q) for q in questions], np.int64).reshape(-1, 4)
        units = [units_in_one(q[2]) if q[0] == "total" else 1.0 for q in questions]
        self._units = np.array(units).reshape(-1, 1)
        spells = [(name, first) for name, first in self._columns.items() if name[0] == "spells"]
        links = [(slots[pair_key(key, of)], window, first) for (_, window, of), first in spells]
        self._links = np.array(links, np.int64).reshape(-1, 3)
        self.entities = EntityLedgers(self._width, sums, self._columns.get(("amount",), 0))
        self.dated = EntityLedgers(sums + 1)  # when it was known, the change, and the row's time
        # The columns that leave out refusals, and those that also leave out frauds.
        self._paid, self._good = np.zeros((2, sums), bool)
        for (word, *rest), first in self._columns.items():
            if word == "total":
                own = slice(first, first + _LIMBS.get(rest[0], 1))
                self._paid[own], self._good[own] = rest[1] != "all", rest[1] == "good"
        self.reads_refusals, self._reads_frauds = self._paid.any(), self._good.any()

    def load(
        self, source: FeatureSource, rows: Ints, begins: Bools, names: list[str | None]
    ) -> None:
        entries = self._entries(source, {})
        for name, first in self._columns.items():
            if name[0] == "spells":
                uses, changes = source.grouped(pair_key(self.key, name[2]))
                changes[1:] |= np.diff(source.time[uses]) >= name[1]
                entries[uses, first], entries[uses, first + 1] = changes, np.roll(changes, -1)
        if self._reads_frauds and source.outcomes:
            self._load_frauds(source.outcomes, entries, _owners(rows, begins, len(entries)), names)
        self.entities.load(entries, rows, begins, names)

    def _load_frauds(
        self, outcomes: Outcomes, entries: Ints, owner: Ints, names: list[str | None]
    ) -> None:
        held, stamped = outcomes.for_arrivals
        fraud, sums = held.fraud & (owner[held.position] >= 0), self.entities.sums
        known, overturned = fraud & ~stamped, fraud & (held.end != FOREVER)
        about = np.append(held.position[known], held.position[overturned])
        dated = np.column_stack([entries[about, :sums] * self._good, entries[about, 0]])
        dated[: known.sum(), :sums] *= -1
        dated[:, 0] = np.append(held.start[known], held.end[overturned])
        order = np.lexsort((dated[:, 0], owner[about]))
        _load_by_owner(self.dated, dated, order, owner[about], names)
        entries[np.ix_(held.position[fraud & ~overturned], np.flatnonzero(self._good))] = 0

    def visit(
        self,
        fields: Fields,
        entities: Sequence[str | None],
        kept: Sequence[bool],
        frauds: Mapping[int, Sequence[LabelSpan]],
        neighbours: Ints,
        horizon: int,
        units: dict[str, Floats],
    ) -> Floats:
        """A line of answers for each question. Each transaction that is kept joins the past,
        with its spans as a fraud if it has any."""
        entries, store, dated = self._entries(fields, units), self.entities, self.dated
        answers = np.full((len(self._plan), len(entities)), np.nan)
        fixed = (
            self._plan,
            answers,
            self._links,
            neighbours,
            self._slot,
            store.sums,
            store.peak,
        )
        for index, (entity, keep) in enumerate(zip(entities, kept, strict=True)):
            if entity is not None:
                ledger = store.open(entity) if keep else store.ledgers.get(entity, store.empty)
                own = dated.ledgers.get(entity, dated.empty)
                if asked.visit(ledger, own, entries, index, *fixed, keep):
                    store.refit(entity, horizon)
                if keep and index in frauds:
                    self._take_out(entity, entries[index], frauds[index], 1, horizon)
        answers /= self._units
        return answers

    def revise(self, entity: str, paid: Fields, was: Standing, now: Standing, horizon: int) -> None:
        """Change a past transaction's standing. `paid` has it alone, as if it was not refused."""
        (entry,) = self._entries(paid, {})
        ledger = self.entities.ledgers.get(entity, self.entities.empty)
        if was.refused != now.refused:
            change = entry[: self.entities.sums] * self._paid * (was.refused - now.refused)
            asked.amend(ledger, entry[0], change)
        self._take_out(entity, entry, [s for s in was.frauds if s not in now.frauds], -1, horizon)
        self._take_out(entity, entry, [s for s in now.frauds if s not in was.frauds], 1, horizon)

    def _take_out(
        self, entity: str, entry: Ints, frauds: Sequence[LabelSpan], sign: int, horizon: int
    ) -> None:
        """Take a row out of the good sums during its spans as a fraud. A `sign` of -1 undoes it."""
        ledger = self.entities.ledgers.get(entity, self.entities.empty)
        change = entry[: self.entities.sums] * self._good * -sign
        for span in frauds if self._reads_frauds else ():
            steps = [(span.start, change, not span.stamped), (span.end, -change, True)]
            for moment, step, is_dated in steps:
                if moment != FOREVER and asked.amend(ledger, entry[0], step) and is_dated:
                    row = np.concatenate([[moment], step[1:], entry[:1]])
                    self.dated.add(entity, row[np.newaxis], 0, horizon)

    def _column(self, ingredient: Question, width: int) -> int:
        if ingredient not in self._columns:
            self._columns[ingredient] = self._width
            self._width += width
        return self._columns[ingredient]

    def _line(self, question: Question) -> tuple[int, int, int, int]:
        columns = self._columns
        match question:
            case ("count", window):
                return asked.COUNT, window, 0, 0
            case ("total", window, quantity, past):
                first = columns["total", quantity, past]
                return asked.TOTAL, window, first, _LIMBS.get(quantity, 1)
            case ("maximum", window):
                return asked.MAXIMUM, window, self._column(("amount",), 2), 0
            case ("distinct", window, of):
                return asked.DISTINCT, window, columns["spells", window, of], 0
            case ("since last", window):
                return asked.SINCE_LAST, window, 0, 0
            case ("small run", window, below):
                return asked.RUN, window, columns["not small", below], 0
            case ("place age", window, place):
                return asked.MARKED_AGE, window, columns["located", place], 0
            case ("coordinate", window, place, axis):
                value = self._column(("number", place[axis]), 1)
                return asked.MARKED_VALUE, window, columns["located", place], value
        raise ValueError(f"live state can't answer {question}")

    def _entries(self, fields: Fields, units: dict[str, Floats]) -> Ints:
        """The row that each transaction adds to a ledger. `units` is shared between keys."""
        entries = np.zeros((len(fields.time), self._width), np.int64)
        entries[:, 0] = fields.time
        for ingredient, first in self._columns.items():
            match ingredient:
                case ("total", quantity, _):
                    if quantity not in units:
                        values = angle(fields.hour) if "hour" in quantity else fields.amount
                        units[quantity] = whole_units(quantity, values)
                    asked.split(units[quantity], entries, first, _LIMBS.get(quantity, 1))
                case ("amount",):
                    entries[:, first] = np.fmax(fields.amount, -np.inf).view(np.int64)
                case ("not small", below):
                    entries[:, first] = ~is_small(fields.amount, below)
                case ("located", (lat, lon)):
                    entries[:, first] = ~np.isnan(fields.numbers(lat) + fields.numbers(lon))
                case ("number", column):
                    entries[:, first] = fields.numbers(column).view(np.int64)
        if self.reads_refusals and fields.refused.any():
            entries[np.ix_(fields.refused, np.flatnonzero(self._paid))] = 0
        return entries


class RecentOutcomes:
    """The recent outcomes of every entity of one key."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = questions
        self._plan = np.array([(KINDS[word], *rest) for word, *rest in questions], np.int64)
        # Legitimate, fraud, overturned, and again those that are stamped.
        self.shelves = EntityLedgers(1), EntityLedgers(1), EntityLedgers(3), EntityLedgers(2)

    def load(self, outcomes: Outcomes, rows: Ints, begins: Bools, names: list[str | None]) -> None:
        label_spans, stamped = outcomes.for_arrivals
        owner = _owners(rows, begins, len(outcomes.time))[label_spans.position]
        entries = np.column_stack([label_spans.start, label_spans.end, label_spans.fraud])
        place = np.where(label_spans.end == FOREVER, label_spans.fraud, 2)
        held = [(entries, place == number) for number in range(3)]
        held.append((np.column_stack([label_spans.start, label_spans.fraud]), stamped))
        order = np.lexsort((label_spans.start, owner))
        for entities, (columns, wanted) in zip(self.shelves, held, strict=True):
            _load_by_owner(entities, columns, order[(wanted & (owner >= 0))[order]], owner, names)

    def visit(
        self,
        times: Sequence[int],
        entities: Sequence[str | None],
        label_spans: Sequence[Sequence[LabelSpan]],
        horizon: int,
    ) -> Floats:
        """A line of answers for each question. Then each transaction's labels join the past."""
        answers = np.full((len(self._plan), len(entities)), np.nan)
        good, bad, overturned, stamped = self.shelves
        for index, entity in enumerate(entities):
            if entity is not None:
                asked.recall(
                    good.ledgers.get(entity, good.empty),
                    bad.ledgers.get(entity, bad.empty),
                    overturned.ledgers.get(entity, overturned.empty),
                    stamped.ledgers.get(entity, stamped.empty),
                    times[index],
                    self._plan,
                    answers,
                    index,
                )
                for span in label_spans[index]:
                    self.add(entity, span, horizon)
        return answers

    def add(self, entity: str, span: LabelSpan, horizon: int) -> None:
        if span.start >= horizon:
            for entities, entry in self._entries(span):
                entities.add(entity, np.array([entry], np.int64), 0, horizon)

    def replace(self, entity: str, gone: set[LabelSpan], new: set[LabelSpan], horizon: int) -> None:
        for span in gone:
            for entities, entry in self._entries(span):
                ledgers.remove(
                    entities.ledgers.get(entity, entities.empty), np.array(entry, np.int64)
                )
        for span in new:
            self.add(entity, span, horizon)

    def _entries(self, span: LabelSpan) -> list[tuple[EntityLedgers, tuple[int, ...]]]:
        """Each store that holds a label span, and its row there."""
        start, end, fraud, stamped = span
        entities = self.shelves[fraud if end == FOREVER else 2]
        own = entities, (start, end, fraud)[: entities.width]
        return [own, (self.shelves[3], (start, fraud))] if stamped else [own]
