"""What guards read: an entity's attempts in order of arrival, and the issuer's answers to them.

Unlike a model's features, these count the rows of the same timestamp that arrived first. They read
no outcomes and none of our decisions, and a row that lacks the key has 0.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from pydantic import Field

from frauddesk.config.durations import DAY
from frauddesk.features import words
from frauddesk.features.declaration import Feature, KeyField, Window, key_columns, window_length
from frauddesk.features.source import Key

KNOWN_WITHIN = "90d"
ESTABLISHED = 1  # days from a payer's first payment, after which it is a returning one
MOST_FROM_ONE_SOURCE = 5  # attempts in an hour
USUAL_DAYS = 7
FEWEST_A_DAY = 6  # a rarer segment's usual pace is taken as this
DOUBT = 3  # attempts that are added to the returning payers', so that one refusal is no outage

Answer = Any  # a number for a live transaction, and an array of them for a file's


class Payers(NamedTuple):
    """Picks out new or returning payers' attempts, without their retries.

    A payer is returning if any of its `keys` is. The last key tells a retry: for a new payer one
    within a day, and for a returning one within an hour.
    """

    keys: tuple[Key, ...]
    returning: bool = False
    sources: tuple[Key, ...] = ()  # a busy value of one of these has only its first few picked

    @property
    def column(self) -> str:
        """Where a file's rows may bring the result. No user's column starts with a space."""
        return f" {self}"

    @property
    def inputs(self) -> tuple["AttemptFeature", ...]:
        return (
            Attempts(per=self.keys[-1], window="1h" if self.returning else "1d"),
            *(Attempts(per=key, window="1h") for key in self.sources),
            *(DaysKnown(per=key, window=KNOWN_WITHIN) for key in self.keys),
        )

    def picks(self, values: Sequence[Answer]) -> Answer:
        """From the values of the `inputs`."""
        picked, known = values[0] == 1, False
        for attempts in values[1 : 1 + len(self.sources)]:
            picked = picked & (attempts <= MOST_FROM_ONE_SOURCE)
        for days in values[1 + len(self.sources) :]:
            known = known | (days >= ESTABLISHED)
        return picked & (known == self.returning)


class PastAttempts(Protocol):
    """What a declaration may ask about an entity's attempts: all of them, or some payers'.

    The sweep and the live state both answer. A window starts at `time - window`.
    """

    def count(self, payers: Payers | None, window: int, /) -> Answer:
        """Up to and including this one."""

    def since_first_paid(self, window: int, /) -> Answer:
        """The age of the oldest that was not refused, or 0."""

    def refused_share(self, payers: Payers, last: int, window: int, /) -> Answer:
        """Among those from the first to the latest of the `last` refusals; 0 if there are fewer."""

    def refused_meanwhile(self, payers: Payers, last: int, window: int, /) -> Answer:
        """The share of returning payers' that were refused in the time of those refusals."""

    def surge(self, payers: Payers, last: int, window: int, /) -> Answer:
        """The pace of the `last` in the window over that of a usual one; 0 if there are fewer."""


class AttemptFeature(Feature):
    """A feature of an entity's attempts, in order of arrival."""

    per: KeyField
    window: Window

    group = "attempts"
    statistic: ClassVar[str]

    @abstractmethod
    def compute(self, past: PastAttempts) -> Answer: ...

    @property
    def picked(self) -> tuple[Payers, ...]:
        """The payers whose attempts it counts, if not everybody's."""
        return ()

    @property
    def key(self) -> Key:
        return self.per

    @property
    def partition(self) -> Key:
        return self.per

    @cached_property
    def span(self) -> int:
        return window_length(self.window)

    @property
    def length(self) -> int:
        return self.span

    @property
    def columns(self) -> tuple[str, ...]:
        inputs = [feature for payers in self.picked for feature in payers.inputs]
        return key_columns(tuple(dict.fromkeys(p for one in (self, *inputs) for p in one.per)))

    @property
    def name(self) -> str:
        return f"{'_'.join(self.per)}_{self._statistic}_{self.window}"

    @property
    def _statistic(self) -> str:
        return self.statistic

    @property
    def _scope(self) -> str:
        return f"for this {words.noun(self.per)} {words.within(self.window)}"


class Attempts(AttemptFeature):
    """The number of the entity's attempts in the window, with this one."""

    kind: Literal["attempts"] = "attempts"
    statistic = "attempts"

    def compute(self, past: PastAttempts) -> Answer:
        return past.count(None, self.span)

    @property
    def label(self) -> str:
        return f"attempts {self._scope}, with this one"


class DaysKnown(AttemptFeature):
    """Whole days since the entity's first payment in the window that was not refused."""

    kind: Literal["days_known"] = "days_known"
    statistic = "days_known"

    def compute(self, past: PastAttempts) -> Answer:
        return past.since_first_paid(self.span) // DAY

    @property
    def label(self) -> str:
        return f"days since the first payment that was not refused {self._scope}"


class _OfPayers(AttemptFeature):
    payer: tuple[KeyField, ...] = Field(min_length=1)  # the widest first: customer, then card

    @cached_property
    def payers(self) -> Payers:
        return Payers(self.payer)

    @property
    def picked(self) -> tuple[Payers, ...]:
        return (self.payers,)


class NewPayers(_OfPayers):
    """The number of payers with no established history that tried in the window, with this one."""

    kind: Literal["new_payers"] = "new_payers"
    statistic = "new_payers"

    def compute(self, past: PastAttempts) -> Answer:
        return past.count(self.payers, self.span)

    @property
    def label(self) -> str:
        return f"new {words.noun(self.payer[-1])} values {self._scope}"


class ReturningPayers(_OfPayers):
    """The number of visits by payers with an established history in the window."""

    kind: Literal["returning_payers"] = "returning_payers"
    statistic = "returning_payers"

    @cached_property
    def payers(self) -> Payers:
        return Payers(self.payer, returning=True)

    def compute(self, past: PastAttempts) -> Answer:
        return past.count(self.payers, self.span)

    @property
    def label(self) -> str:
        return f"visits by returning payers {self._scope}"


class Surge(_OfPayers):
    """How many times faster than usual the `last` new payers came.

    Usual is the median of the seven windows before this one, which one attack does not move.
    """

    kind: Literal["surge"] = "surge"
    last: int = Field(20, ge=2)
    statistic = "surge"

    def compute(self, past: PastAttempts) -> Answer:
        return past.surge(self.payers, self.last, self.span)

    @property
    def length(self) -> int:
        return (USUAL_DAYS + 1) * self.span

    @property
    def label(self) -> str:
        return f"pace of the last {self.last} new payers {self._scope}, in times the usual"


class NewRefused(_OfPayers):
    """The share of new payers that the issuer refused, over the stretch of its `last` refusals.

    They must fit in one window. Declined attempts bring no refusals, so the value stays as it was
    while a guard holds, until the latest is a window old.
    """

    kind: Literal["new_refused"] = "new_refused"
    last: int = Field(20, ge=2)
    sources: tuple[KeyField, ...] = ()  # narrower keys, whose own floods are not held against it
    statistic = "new_refused"

    @cached_property
    def payers(self) -> Payers:
        return Payers(self.payer, sources=self.sources)

    def compute(self, past: PastAttempts) -> Answer:
        return past.refused_share(self.payers, self.last, self.span)

    @property
    def length(self) -> int:
        return 2 * self.span

    @property
    def label(self) -> str:
        return f"share of new payers refused during the last {self.last} refusals {self._scope}"


class ReturningRefused(NewRefused):
    """The share of returning payers that were refused during that stretch: high in an outage."""

    kind: Literal["returning_refused"] = "returning_refused"  # type: ignore[assignment]
    statistic = "returning_refused"

    @property
    def picked(self) -> tuple[Payers, ...]:
        return self.payers, Payers(self.payer, returning=True)

    def compute(self, past: PastAttempts) -> Answer:
        return past.refused_meanwhile(self.payers, self.last, self.span)

    @property
    def label(self) -> str:
        return f"share of returning payers refused while new ones were, {self._scope}"


def payers_of(features: Sequence[Feature]) -> list[Payers]:
    own = [feature for feature in features if isinstance(feature, AttemptFeature)]
    return list(dict.fromkeys(payers for feature in own for payers in feature.picked))


def inputs_of(payers: Sequence[Payers]) -> list[AttemptFeature]:
    return list(dict.fromkeys(feature for one in payers for feature in one.inputs))
