"""The past of arriving transactions, as declarations ask for it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from frauddesk.arrays import Floats
from frauddesk.features.lookback import Lookback, Past, Place, Quantity, angle
from frauddesk.features.source import Fields, Key, remembered

Question = tuple[Any, ...]  # a word, a window, and whatever else it takes
Answers = Mapping[Question, Floats]


class QuestionRecorder(dict[Question, Floats]):
    """Stands in for the answers, to learn which questions the declarations ask."""

    def __missing__(self, question: Question) -> Floats:
        self[question] = np.ones(1)
        return self[question]


class LiveLookback(Lookback):
    """The past of arriving transactions' entities.

    `answers` are about the entity, and `overall` about all traffic.
    """

    def __init__(
        self, fields: Fields, answers: Answers, overall: Answers, past: Past = "all"
    ) -> None:
        self._fields = fields
        self._answers = answers
        self._overall = overall
        self._past = past

    @property
    def amount(self) -> Floats:
        return self._fields.amount

    @property
    def hour_angle(self) -> Floats:
        return angle(self._fields.hour)

    def numbers(self, column: str) -> Floats:
        return self._fields.numbers(column)

    @property
    def outcomes(self) -> "LiveOutcomes":
        return LiveOutcomes(self._answers)

    @remembered
    def among(self, past: Past) -> "LiveLookback":
        return LiveLookback(self._fields, self._answers, self._overall, past)

    def count(self, window: int) -> Floats:
        if self._past != "all":
            return self.total("one", window)
        return self._answers["count", window]

    def traffic(self, window: int) -> Floats:
        return self._overall["count", window]

    def total(self, quantity: Quantity, window: int) -> Floats:
        return self._answers["total", window, quantity, self._past]

    def maximum(self, window: int) -> Floats:
        return self._answers["maximum", window]

    def distinct(self, of: Key, window: int) -> Floats:
        return self._answers["distinct", window, of]

    def since_last(self, window: int) -> Floats:
        return self._answers["since last", window]

    def small_run(self, below: float, window: int) -> Floats:
        return self._answers["small run", window, below]

    def last_place(self, place: Place, window: int) -> tuple[Floats, Floats, Floats]:
        lat, lon = (self._answers["coordinate", window, place, axis] for axis in (0, 1))
        return lat, lon, self._answers["place age", window, place]


class LiveOutcomes:
    """The known outcomes of arriving transactions' entities."""

    def __init__(self, answers: Answers) -> None:
        self._answers = answers

    def count(self, fraud: bool, window: int) -> Floats:
        return self._answers["known", window, fraud]

    def since_latest(self, fraud: bool, window: int) -> Floats:
        return self._answers["since latest", window, fraud]

    def since_earliest(self, fraud: bool, window: int) -> Floats:
        return self._answers["since earliest", window, fraud]
