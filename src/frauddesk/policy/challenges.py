"""Which transactions can be challenged, and what a challenge that was not passed means later."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Literal, Protocol, Self

import numpy as np
from pydantic import BaseModel

from frauddesk.arrays import Bools, Ints
from frauddesk.config import Settings
from frauddesk.config.durations import DAY
from frauddesk.config.policy import RuleSetting
from frauddesk.features.source import Key
from frauddesk.policy.compile import RuleError, compile_rules
from frauddesk.policy.guards import Entities
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.rules import RuleSet
from frauddesk.policy.vocabulary import Vocabulary

ChallengeResult = Literal["passed", "failed", "abandoned"]

CONDITION = "challenge_when"
FAILURES_LAST = DAY


class MemoryOfFailures(Protocol):
    """The challenges that were failed or abandoned, under each name of their payer."""

    def times(self, payers: Collection[str]) -> dict[str, list[int]]:
        """Of the transactions, for each name that has any."""

    def add(self, payers: Collection[str], id_: str, time: int) -> None: ...

    def clear(self, payers: Collection[str], until: int) -> None: ...


class FailuresInMemory:
    """A memory of failed challenges that lasts as long as its process."""

    def __init__(self) -> None:
        self._failed: dict[str, dict[str, int]] = defaultdict(dict)

    def times(self, payers: Collection[str]) -> dict[str, list[int]]:
        return {one: [*self._failed[one].values()] for one in payers if one in self._failed}

    def add(self, payers: Collection[str], id_: str, time: int) -> None:
        for payer in payers:
            self._failed[payer][id_] = time

    def clear(self, payers: Collection[str], until: int) -> None:
        for payer in payers:
            if later := {i: t for i, t in self._failed.pop(payer, {}).items() if t > until}:
                self._failed[payer] = later


class Challenging(BaseModel, frozen=True):
    """The terms on which a policy may answer `challenge`."""

    condition: RuleSet | None = None  # its one rule hits what can be challenged; None if all can
    max_rate: float | None = None  # of the model's challenges among all transactions
    most_failures: int = 3  # within a day, after which the payer is declined
    payer: tuple[Key, ...] = ()
    usual_device: Key | None = None  # the payer's columns and the device's

    @classmethod
    def of(cls, settings: Settings, vocabulary: Vocabulary) -> Self:
        entities, when = Entities.of(vocabulary.schema), settings.challenge_when
        return cls(
            condition=None if when is None else _compiled(when, vocabulary),
            max_rate=settings.max_challenge_rate,
            most_failures=settings.challenge_failures,
            payer=entities.payer,
            usual_device=entities.usual_device,
        )

    @property
    def when(self) -> str | None:
        return self.condition.rules[0].when if self.condition else None

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "challenge": True,
            CONDITION: self.when,
            "max_challenge_rate": self.max_rate,
            "challenge_failures": self.most_failures,
        }

    def allows(self, rows: PolicyRows) -> Bools:
        return self.condition.hits(rows)[:, 0] if self.condition else np.ones(len(rows), bool)

    def note(
        self, memory: MemoryOfFailures, row: PolicyRows, id_: str, result: ChallengeResult
    ) -> None:
        """Giving up counts as failing, or an attacker would simply never enter a wrong code."""
        (names,), time = self._names(row), row.time.item()
        if result == "passed":
            memory.clear([*filter(None, names)], time)
        else:
            memory.add([*filter(None, names)], id_, time)

    def failures(self, memory: MemoryOfFailures, rows: PolicyRows, at_home: Bools) -> Ints:
        """How many challenges each row's payer has not passed within a day.

        A payer who is `at_home`, on a device that they have long used, answers only for that
        device. So an attacker elsewhere can't lock them out.
        """
        names = self._names(rows)
        failed = memory.times({name for own in names for name in own if name})
        counts = np.zeros(len(rows), np.int64)
        for row, own in enumerate(names if failed else ()):
            for name in own[-1:] if at_home[row] and own[-1] else own:
                times = np.array(failed.get(name or "", ()))
                recent = np.count_nonzero(abs(times - rows.time[row]) <= FAILURES_LAST)
                counts[row] = max(counts[row], recent)
        return counts

    def _names(self, rows: PolicyRows) -> list[Sequence[str | None]]:
        """Each row's name under each of the payer's keys, and last that on its device."""
        every = np.arange(len(rows))
        named = [
            [name and f"{place}\0{name}" for name in rows.entities(key, every)]
            if key
            else [None] * len(rows)
            for place, key in enumerate([*self.payer, self.usual_device])
        ]
        return list(zip(*named, strict=True))


def _compiled(when: str, vocabulary: Vocabulary) -> RuleSet:
    """It reads the transaction alone: how a payment is made does not depend on its risk."""
    rule = RuleSetting(name=CONDITION, when=when, action="challenge")
    try:
        condition = compile_rules([rule], {}, replace(vocabulary, features={}))
    except RuleError as error:
        problem = str(error).partition(CONDITION)[2][1:]
        raise RuleError(CONDITION + problem, CONDITION) from None
    if read := sorted(condition.reads("feature") | condition.reads("probability")):
        raise RuleError(
            f"{CONDITION} reads {read[0]}, and may read only a transaction's own columns, amount "
            'and time. To challenge by risk, write a rule with action = "challenge".',
            CONDITION,
        )
    return condition
