"""A few transactions that have just arrived, in the shapes that features read."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from frauddesk.arrays import Floats
from frauddesk.config.durations import DAY, HOUR
from frauddesk.config.reading import age_column
from frauddesk.data.clock import Clock
from frauddesk.data.events import Event
from frauddesk.data.events.event import Value
from frauddesk.data.values.times import local_time
from frauddesk.features.source import Key


class Arrivals:
    """A few transactions that have just arrived, in the shapes that features read."""

    def __init__(self, events: Sequence[Event], clock: Clock) -> None:
        self.events = events
        self.times = [event.time for event in events]
        self.days = [local_time(clock, time) // DAY for time in self.times]
        self.time = np.array(self.times, np.int64)
        self.day = np.array(self.days, np.int64)
        self.hour = np.array([local_time(clock, time) % DAY / HOUR for time in self.times])
        self.amount = np.array([event.amount for event in events], float)
        self.refused = np.array([event.declined for event in events], bool)
        self._values: dict[str, list[Value]] = {}

    def values(self, name: str) -> list[Value]:
        if name not in self._values:
            values = [event.values.get(name) for event in self.events]
            if name not in self.events[0].values and (age := age_column(name)):
                began = np.floor(self.day - self.numbers(age)).tolist()
                values = [None if math.isnan(day) else day for day in began]
            self._values[name] = values
        return self._values[name]

    def numbers(self, name: str) -> Floats:
        values = self.values(name)
        if str in map(type, values):
            return pl.Series(values, dtype=pl.String).cast(pl.Float64, strict=False).to_numpy()
        return np.array(values, float)

    def places(self, name: str, known: tuple[str, ...], *, domain: bool = False) -> Floats:
        texts, place = self._texts(name), _places(known)
        if domain:
            texts = [
                (t.rpartition("@")[2].lower() or None) if t and "@" in t else None for t in texts
            ]
        return np.array([None if t is None else place.get(t, len(known)) for t in texts], float)

    def differ(self, name: str, other: str) -> Floats:
        pairs = zip(self._texts(name), self._texts(other), strict=True)
        return np.array([a.lower() != b.lower() if a and b else None for a, b in pairs], float)

    def entities(self, key: Key) -> list[str | None]:
        return entity_names([self.values(part) for part in key], len(self.times))

    def _texts(self, name: str) -> list[str | None]:
        return [
            value
            if value is None or isinstance(value, str)
            else pl.Series([value]).cast(str).item()
            for value in self.values(name)
        ]


def entity_names(parts: Sequence[Sequence[Value]], rows: int) -> list[str | None]:
    """One text for each row's key, or None if a part is missing. No value holds a NUL."""
    texts = [
        [value if value is None or isinstance(value, str) else repr(value + 0) for value in part]
        for part in parts
    ]
    if len(texts) < 2:
        return texts[0] if texts else [""] * rows
    return [None if None in row else "\0".join(row) for row in zip(*texts, strict=True)]


@lru_cache(1024)
def _places(known: tuple[str, ...]) -> dict[str, int]:
    return {value: place for place, value in enumerate(known)}
