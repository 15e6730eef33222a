"""A ring as a search finds it."""

from typing import NamedTuple

CYCLE, GATHER, SCATTER, CLUSTER = "cycle", "gather", "scatter", "cluster"


class Ring(NamedTuple):
    pattern: str
    score: float  # the natural log of its odds against chance
    links: list[int]  # rows of the table that comes with it
