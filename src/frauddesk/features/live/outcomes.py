"""The recent outcomes of every entity of one key."""

from collections.abc import Sequence

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.data.events.reports import Belief
from frauddesk.data.outcomes import FOREVER, Outcomes
from frauddesk.features.live import ledger as ledgers
from frauddesk.features.live import questions as asked
from frauddesk.features.live.history import Question
from frauddesk.features.live.shelf import Shelf

KINDS = {
    "known": asked.KNOWN,
    "since latest": asked.SINCE_LATEST,
    "since earliest": asked.SINCE_EARLIEST,
}


class Verdicts:
    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = questions
        self._plan = np.array([(KINDS[word], *rest) for word, *rest in questions], np.int64)
        # Legitimate, fraud, overturned, and again those that are stamped.
        self.shelves = Shelf(1), Shelf(1), Shelf(3), Shelf(2)

    def load(self, outcomes: Outcomes, rows: Ints, begins: Bools, names: list[str | None]) -> None:
        beliefs, stamped = outcomes.for_arrivals
        owner = np.full(len(outcomes.time), -1)
        owner[rows] = begins.cumsum() - 1
        owner = owner[beliefs.position]
        entries = np.column_stack([beliefs.start, beliefs.end, beliefs.fraud])
        place = np.where(beliefs.end == FOREVER, beliefs.fraud, 2)
        held = [(entries, place == number) for number in range(3)]
        held.append((np.column_stack([beliefs.start, beliefs.fraud]), stamped))
        order = np.lexsort((beliefs.start, owner))
        for shelf, (columns, wanted) in zip(self.shelves, held, strict=True):
            own = order[(wanted & (owner >= 0))[order]]
            starts = np.diff(owner[own], prepend=-1) != 0
            shelf.load(columns, own, starts, [names[one] for one in owner[own[starts]].tolist()])

    def visit(
        self,
        times: Sequence[int],
        entities: Sequence[str | None],
        beliefs: Sequence[Sequence[Belief]],
        horizon: int,
    ) -> Floats:
        """A line of answers for each question. Then each transaction's beliefs join the past."""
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
                for belief in beliefs[index]:
                    self.add(entity, belief, horizon)
        return answers

    def add(self, entity: str, belief: Belief, horizon: int) -> None:
        if belief.start >= horizon:
            for shelf, entry in self._entries(belief):
                shelf.add(entity, np.array([entry], np.int64), 0, horizon)

    def replace(self, entity: str, gone: set[Belief], new: set[Belief], horizon: int) -> None:
        for belief in gone:
            for shelf, entry in self._entries(belief):
                ledgers.remove(shelf.ledgers.get(entity, shelf.empty), np.array(entry, np.int64))
        for belief in new:
            self.add(entity, belief, horizon)

    def _entries(self, belief: Belief) -> list[tuple[Shelf, tuple[int, ...]]]:
        """Each shelf that holds a belief, and its row there."""
        start, end, fraud, stamped = belief
        shelf = self.shelves[fraud if end == FOREVER else 2]
        own = shelf, (start, end, fraud)[: shelf.width]
        return [own, (self.shelves[3], (start, fraud))] if stamped else [own]
