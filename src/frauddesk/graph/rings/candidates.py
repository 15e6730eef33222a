"""Rings as a search finds and scores them, before the best are chosen."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.parallel import in_parallel

CYCLE, GATHER, SCATTER, CLUSTER = "cycle", "gather", "scatter", "cluster"

FLOOR = float(np.log(1e-4))  # weaker patterns are not listed
_WEAK = float(np.log(1e-2))
_STRETCH = 100_000
_ROUNDS = 3


class Ring(NamedTuple):
    """One ring as a search finds it."""

    pattern: str
    score: float  # the natural log of its odds against chance
    links: list[int]  # rows of the table that comes with it


@dataclass(frozen=True)
class Candidates:
    """Patterns that a search has scored, before the best are chosen."""

    scores: Floats
    sizes: Ints
    starts: Ints  # in `members`, which holds the transfers only of those that reach `FLOOR`
    members: Ints

    def where(self, kept: Bools) -> Self:
        return type(self)(self.scores[kept], self.sizes[kept], self.starts[kept], self.members)

    def listed(self) -> Iterator[tuple[float, Ints]]:
        """The score and transfers of each that is still worth listing after `_excess`."""
        scores = self.scores - self._excess()
        for index in np.flatnonzero(scores >= FLOOR):
            start = self.starts[index]
            yield float(scores[index]), self.members[start : start + self.sizes[index]]

    def _excess(self) -> float:
        """How much too high the scores run in this file, as they do where friends pay friends.

        If chance is judged rightly, the odds of all the weak candidates add up to at most 1.
        """
        excess = 0.0
        for _ in range(_ROUNDS):
            weak = self.scores[self.scores < _WEAK + excess]
            excess = float(np.log(max(1.0, np.exp(weak).sum())))
        return excess


def in_stretches(count: int, search: Callable[[int, int], tuple[Floats, Ints, Ints]]) -> Candidates:
    """Share out a search that gives a score and a size for each transfer, and the members."""
    firsts = range(0, count, _STRETCH)
    parts = in_parallel(lambda first: search(first, min(first + _STRETCH, count)), firsts)
    scores, sizes, members = map(np.concatenate, zip(*parts, strict=True))
    stored = sizes * (scores >= FLOOR)
    return Candidates(scores, sizes, stored.cumsum() - stored, members).where(sizes > 0)
