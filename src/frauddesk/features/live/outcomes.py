"""The recent outcomes of every entity of one key."""

from collections.abc import Sequence

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.data.events.reports import Belief
from frauddesk.data.outcomes import FOREVER, Beliefs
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
        self.shelves = Shelf(1), Shelf(1), Shelf(3)  # legitimate, fraud and overturned
        self._entry = np.zeros((1, 3), np.int64)

    def load(
        self, beliefs: Beliefs, size: int, rows: Ints, begins: Bools, names: list[str | None]
    ) -> None:
        owner = np.full(size, -1)
        owner[rows] = begins.cumsum() - 1
        owner = owner[beliefs.position]
        entries = np.column_stack([beliefs.start, beliefs.end, beliefs.fraud])
        place = np.where(beliefs.end == FOREVER, beliefs.fraud, 2)
        order = np.lexsort((beliefs.start, owner))
        for number, shelf in enumerate(self.shelves):
            own = order[((place == number) & (owner >= 0))[order]]
            starts = np.diff(owner[own], prepend=-1) != 0
            shelf.load(entries, own, starts, [names[one] for one in owner[own[starts]].tolist()])

    def visit(
        self,
        times: Sequence[int],
        entities: Sequence[str | None],
        beliefs: Sequence[Sequence[Belief]],
        horizon: int,
    ) -> Floats:
        """A line of answers for each question. Then each transaction's beliefs join the past."""
        answers = np.full((len(self._plan), len(entities)), np.nan)
        good, bad, overturned = self.shelves
        for index, entity in enumerate(entities):
            if entity is not None:
                asked.recall(
                    good.ledgers.get(entity, good.empty),
                    bad.ledgers.get(entity, bad.empty),
                    overturned.ledgers.get(entity, overturned.empty),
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
            self._entry[0] = belief
            self._shelf(belief).add(entity, self._entry, 0, horizon)

    def replace(self, entity: str, gone: set[Belief], new: set[Belief], horizon: int) -> None:
        for belief in gone:
            shelf = self._shelf(belief)
            entry = np.array(belief[: shelf.width], np.int64)
            ledgers.remove(shelf.ledgers.get(entity, shelf.empty), entry)
        for belief in new:
            self.add(entity, belief, horizon)

    def _shelf(self, belief: Belief) -> Shelf:
        return self.shelves[belief.fraud if belief.end == FOREVER else 2]
