"""A feature is declared once, as data. Its name, values and wording all follow from that."""

from abc import abstractmethod
from collections.abc import Collection
from functools import cache
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.config.durations import Duration, parse_duration
from frauddesk.config.reading import age_column
from frauddesk.features import words
from frauddesk.features.lookback import Lookback, Past
from frauddesk.features.source import Fields

Values = Floats | Ints | Bools
LARGEST = 1e30  # well inside float32

window_length = cache(parse_duration)  # live features ask for every transaction


def _split(key: Any) -> Any:
    return key.split("+") if isinstance(key, str) else key


def _positive(window: str) -> str:
    if not parse_duration(window):
        raise ValueError("a window must be longer than zero")
    return window


KeyField = Annotated[tuple[str, ...], BeforeValidator(_split), Field(min_length=1)]
Window = Annotated[Duration, AfterValidator(_positive)]


class Feature(BaseModel):
    """The declaration of one model input."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    group: ClassVar[str]
    reads_amount: ClassVar[bool] = False
    reads_outcomes: ClassVar[bool] = False
    # 1 if more of it never lowers a new model's risk, -1 if less never does, and 0 for no promise.
    direction: ClassVar[int] = 0

    @property
    @abstractmethod
    def name(self) -> str:
        """Derived from the definition, so it can't contradict it."""

    @property
    @abstractmethod
    def label(self) -> str:
        """What it measures, in a few words."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The user's columns that it reads."""
        return ()

    @property
    def partition(self) -> tuple[str, ...] | None:
        """The key by which rows can be split without changing its values: () if any split will
        do, and None if it reads other entities' rows."""
        return None

    @property
    def length(self) -> int:
        """How far back it reads."""
        return 0

    @property
    def levels(self) -> int:
        """How many known categories its values stand for; 0 for a number."""
        return 0

    @property
    def uses_outcomes(self) -> bool:
        """Whether outcomes change it, even if it can do without them."""
        return self.reads_outcomes

    @property
    def if_missing(self) -> float | None:
        """What a new model takes a missing value for, where that means that the bad sign is
        absent. Otherwise its first occurrence could lower the risk."""
        return None

    def shows(self, columns: Collection[str]) -> bool:
        """Whether its value gives away that of one of these columns."""
        return isinstance(self, RowFeature) and getattr(self, "column", None) in columns

    def explain(self, value: float) -> str:
        """One row's value, as an analyst would say it."""
        return self._say_missing() if np.isnan(value) else self._say(value)

    def shown(self, value: float) -> float | str | None:
        return None if np.isnan(value) else float(f"{value:.7g}")

    def _say(self, value: float) -> str:
        return f"{self.label} is {words.number(value)}"

    def _say_missing(self) -> str:
        return f"{self.label} is missing"


class RowFeature(Feature):
    """A feature of the transaction alone."""

    @abstractmethod
    def compute(self, source: Fields) -> Values: ...

    @property
    def partition(self) -> tuple[str, ...] | None:
        return ()


class HistoryFeature(Feature):
    """A feature of an entity's past. Beyond the window, the entity is new again."""

    per: KeyField
    window: Window

    statistic: ClassVar[str]

    @abstractmethod
    def compute(self, history: Lookback) -> Values: ...

    @property
    def key(self) -> tuple[str, ...]:
        """The columns that the sweep groups by."""
        return self.per

    @property
    def partition(self) -> tuple[str, ...] | None:
        return self.key

    @property
    def length(self) -> int:
        return window_length(self.window)

    @property
    def name(self) -> str:
        return f"{'+'.join(self.per)}_{self._statistic}_{self.window}"

    @property
    def columns(self) -> tuple[str, ...]:
        return key_columns(self.key)

    @property
    def _statistic(self) -> str:
        return self.statistic.format(**{k: _in_name(v) for k, v in self if k != "per"})

    @property
    def _entity(self) -> str:
        return words.noun(self.per)

    @property
    def _scope(self) -> str:
        return f"for this {self._entity} {words.within(self.window)}"

    def _say_missing(self) -> str:
        return f"too little history {self._scope}"


class Habit(HistoryFeature):
    """A feature of what is usual for an entity, which failed attempts must not teach."""

    past: Past = "all"  # as in older bundles; a fit sets it

    @property
    def uses_outcomes(self) -> bool:
        return self.past == "good"


def key_columns(key: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(age_column(part) or part for part in key)


def _in_name(value: Any) -> str:
    if isinstance(value, tuple):
        return "+".join(value)
    return f"{value:g}" if isinstance(value, float) else str(value)
