"""Rules and lists as a policy carries them: checked, and ready to run on one row or many."""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from frauddesk.arrays import Bools, Floats, Ints, Labels
from frauddesk.config.policy import WEEKDAYS, RuleAction, RuleSetting, WhenFull
from frauddesk.data.clock import Clock
from frauddesk.features.attempts import AttemptFeature
from frauddesk.features.catalogue import RuleFeature
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import Reason
from frauddesk.policy.actions import ruling_of
from frauddesk.policy.evaluator import Evaluator, Values, places_read
from frauddesk.policy.lists import ValueList
from frauddesk.policy.rows import PolicyRows

GUARD = "guard: "  # how the name of every guard starts
SHADOW = "shadow"  # in a reason, in place of the action

TIME_PARTS: dict[str, Callable[[pl.Series], pl.Series]] = {
    "minute": lambda time: time.dt.minute(),
    "hour": lambda time: time.dt.hour(),
    "weekday": lambda time: pl.Series(WEEKDAYS).gather(time.dt.weekday() - 1),
    "day_of_month": lambda time: time.dt.day(),
    "month": lambda time: time.dt.month(),
}

_SAYS = {
    "approve": "approve",
    "decline": "decline",
    "exclude": "keep out of the queue",
    "review": "review",
    "challenge": "challenge",
}


Source = Literal["column", "amount", "feature", "time", "probability"]


class Operand(BaseModel, frozen=True):
    """Something that a condition reads."""

    source: Source
    name: str


class Rule(BaseModel, frozen=True):
    """A condition, and the action that it asks for."""

    name: str
    action: RuleAction
    when: str  # as the user wrote it
    sql: str  # as the evaluator runs it
    unmeasurable: bool = False  # it was blocking already, so its declines have no outcomes
    shadow: bool = False
    expires: str | None = None  # as the user wrote it
    expires_at: int | None = None  # the first event time that it no longer hits
    when_full: WhenFull = "model"
    comes_first: bool = False  # its reviews, before the model's; not so in older bundles

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self.when.encode()).hexdigest()[:12]

    @property
    def is_guard(self) -> bool:
        return self.name.startswith(GUARD)

    @property
    def setting(self) -> RuleSetting:
        return RuleSetting(**self.model_dump(include=set(RuleSetting.model_fields)))

    @property
    def reason(self) -> Reason:
        """A rule moves the decision and not the score, so it contributes 0."""
        says = f"{'in shadow would say' if self.shadow else 'says'} {_SAYS[self.action]}"
        text = f"rule “{self.name}” {says}: {' '.join(self.when.split())}"
        return Reason(f"rule:{self.name}", SHADOW if self.shadow else self.action, 0.0, text)


def is_rule(reason: Reason) -> bool:
    return reason.feature.startswith("rule:") and not reason.contribution


def is_shadow(reason: Reason) -> bool:
    return is_rule(reason) and reason.value == SHADOW


class RuleSet(BaseModel, frozen=True):
    """Checked rules, with what they read."""

    rules: tuple[Rule, ...] = ()  # in order of precedence
    operands: tuple[Operand, ...] = ()
    lists: tuple[ValueList, ...] = ()
    # Those that the rules read, so that they run under any model. Older bundles hold them instead.
    features: dict[str, RuleFeature] = {}
    clock: Clock = Clock()

    def reads(self, source: Source) -> set[str]:
        return {operand.name for operand in self.operands if operand.source == source}

    @property
    def columns(self) -> set[str]:
        """The user's columns that the rules read, themselves or through a feature. Guards
        do without theirs, so that no caller is refused for want of one."""
        needed = (one for one in self.features.values() if not isinstance(one, AttemptFeature))
        return self.reads("column").union(*(one.columns for one in needed))

    @property
    def reviewing(self) -> list[Rule]:
        """The rules that ask for reviews."""
        return [rule for rule in self.rules if rule.action == "review" and not rule.shadow]

    def check(self) -> None:
        """Raise InputError now, and not at the first transaction, if a list's key is missing."""
        if self.rules:
            self._evaluator  # noqa: B018

    def hits(
        self, rows: PolicyRows, inputs: Inputs | None = None, probability: Floats | None = None
    ) -> Bools:
        """A row per transaction and a column per rule, in shadow or not. Safe across threads."""
        if not self.rules:
            return np.zeros((len(rows), 0), bool)
        operands: list[Values] = []
        for operand in self.operands:
            if operand.source == "feature" and inputs is not None:
                operands.append(inputs.x[:, inputs.layout.names.index(operand.name)])
            elif operand.source == "amount" and rows.amount is not None:
                operands.append(rows.amount)
            elif operand.source == "probability":
                operands.append(np.full(len(rows), np.nan) if probability is None else probability)
            elif operand.source == "time":
                operands.append(TIME_PARTS[operand.name](self._wall_clock(rows.time)))
            else:
                operands.append(rows.column(operand.name))
        hits = self._evaluator.hits(operands)
        for place, rule in enumerate(self.rules):
            if rule.expires_at is not None:
                hits[:, place] &= rows.time < rule.expires_at
        return hits

    def _wall_clock(self, time: Ints) -> pl.Series:
        return pl.Series(self.clock.local(time)).cast(pl.Datetime("us"))

    def operands_of(self, rule: Rule) -> list[Operand]:
        return [self.operands[place] for place in places_read(rule.sql, len(self.operands))]

    def ruling(self, hits: Bools) -> Labels:
        deciding = [place for place, rule in enumerate(self.rules) if not rule.shadow]
        return ruling_of([self.rules[place] for place in deciding], hits[:, deciding])

    def matched(self, hits: Bools, *, shadow: bool = False) -> list[tuple[Rule, ...]]:
        """The deciding rules that each row hits, the winning one first; or those in `shadow`."""
        hits = hits & np.array([rule.shadow == shadow for rule in self.rules], bool)
        return [tuple(self.rules[index] for index in np.flatnonzero(row)) for row in hits]

    @property
    def _evaluator(self) -> Evaluator:
        return _evaluator_of(_Same(self))


class _Same:
    """Finds a rule set's evaluator without hashing its lists. That is kept outside the rule
    set, which can then be compared, copied and sent to another process."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules

    def __hash__(self) -> int:
        return id(self.rules)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.rules is self.rules


@lru_cache(maxsize=8)
def _evaluator_of(same: _Same) -> Evaluator:
    rules = same.rules
    lookups = [values.lookup() for values in rules.lists]
    return Evaluator([rule.sql for rule in rules.rules], len(rules.operands), lookups)
