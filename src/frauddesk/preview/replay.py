"""Decides on stored traffic again, under a policy and under each of its rules turned on or off."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Labels
from frauddesk.data.schema import Schema
from frauddesk.engine.decide import Decisions, assess, replay
from frauddesk.policy.actions import MUST_APPROVE, MUST_DECLINE, NO_RULE
from frauddesk.policy.capacity import allocate
from frauddesk.policy.memory import Marks
from frauddesk.policy.policy import Policy
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.rules import Rule, RuleSet
from frauddesk.policy.written import lists_read
from frauddesk.preview.traffic import RecentTraffic

_DESK_LISTS = {"rule:allow list": MUST_APPROVE, "rule:block list": MUST_DECLINE}  # the last wins


@dataclass(frozen=True)
class Replay:
    """A policy's decisions on the recent traffic, in order of arrival."""

    policy: Policy
    traffic: RecentTraffic
    rows: PolicyRows
    listed: Labels  # the ruling of the desk's lists, as they stood for each row
    hits: Bools
    obeyed: Bools  # the hits, but for those of guards that stood down
    marks: Marks | None
    ruling: Labels
    decision: Labels

    @classmethod
    def of(
        cls,
        policy: Policy,
        traffic: RecentTraffic,
        as_served: Mapping[str, Bools],
        cards: Mapping[str, str],
        earlier: Self | None = None,
    ) -> Self:
        """The rules that are named in `as_served` also hit those rows. `cards` are the card numbers
        that are at hand, by their stand-ins. What an `earlier` replay ran is not run again."""
        listed = np.full(len(traffic.rows), NO_RULE, np.int8)
        for feature, given in _DESK_LISTS.items():
            listed[traffic.hit_by(feature)] = given
        rows, scores = PolicyRows.of(traffic.transactions, traffic.rows), traffic.scores
        if policy.challenging:
            rows = replace(rows, failures=traffic.failures, passed=traffic.passed)
        if cards:
            rows = replace(rows, column=lambda name: _with_cards(traffic, name, cards))
        rules, hits = policy.rules, np.zeros((len(rows), len(policy.rules.rules)), bool, order="F")
        known = earlier.hits_of_same(rules) if earlier else {}
        new = [column for column in range(len(rules.rules)) if column not in known]
        to_run = rules.model_copy(update={"rules": tuple(rules.rules[one] for one in new)})
        hits[:, new] = to_run.hits(rows, traffic.inputs, scores.probability)
        for column, own in known.items():
            hits[:, column] = own
        for column, rule in enumerate(policy.rules.rules):
            if rule.name in as_served:
                hits[:, column] |= as_served[rule.name]
        overruled = {row: listed.item(row) for row in np.flatnonzero(listed != NO_RULE).tolist()}
        assessed = assess(policy, scores, hits, traffic.inputs, rows, overruled)
        marks = assessed.proposal.marks and _worth_recalling(assessed.proposal.marks)
        made = Decisions.of(assessed, allocate(policy, replace(assessed.proposal, marks=marks)))
        obeyed = made.obeyed(policy)
        ruling = np.where(listed == NO_RULE, policy.rules.ruling(obeyed), listed)
        return cls(policy, traffic, rows, listed, hits, obeyed, marks, ruling, made.decision)

    def hits_of_same(self, rules: RuleSet) -> dict[int, Bools]:
        """The hits of those of some other rules that test what one of its own does, by column."""
        own = self.policy.rules
        columns = {(rule.when, rule.expires_at): place for place, rule in enumerate(own.rules)}
        changed = {one.name for one in rules.lists if one not in own.lists}
        return {
            column: self.hits[:, columns[rule.when, rule.expires_at]]
            for column, rule in enumerate(rules.rules)
            if (rule.when, rule.expires_at) in columns and not changed & lists_read(rule.setting)
        }

    def toggled(self, column: int) -> Labels:
        """The decisions with one rule in shadow or, if it is in shadow, with that rule deciding."""
        rules = list(self.policy.rules.rules)
        rules[column] = rules[column].model_copy(update={"shadow": not rules[column].shadow})
        other = self.policy.rules.model_copy(update={"rules": tuple(rules)})
        ruling, hit = self.ruling.copy(), self.obeyed[:, column] & (self.listed == NO_RULE)
        ruling[hit] = other.ruling(self.obeyed[hit])
        if np.array_equal(ruling, self.ruling):
            return self.decision
        policy = self.policy.changed(rules=other)
        return replay(policy, self.traffic.scores, self.rows, ruling, self.marks)


def reading_cards(rules: RuleSet, schema: Schema) -> list[Rule]:
    """The rules that read card numbers, of which the log has only stand-ins."""
    cards = {name for name, column in schema.columns.items() if column.kind == "card"}
    return [
        rule
        for rule in rules.rules
        if any(one.source == "column" and one.name in cards for one in rules.operands_of(rule))
    ]


def _worth_recalling(marks: Marks) -> Marks:
    """A replay starts with no memory, so only devices with a confident decline in it matter."""
    declined, device = set(marks.device[marks.confident].tolist()), marks.device.copy()
    device[[one not in declined for one in device.tolist()]] = None
    return replace(marks, device=device)


def _with_cards(traffic: RecentTraffic, name: str, cards: Mapping[str, str]) -> pl.Series:
    values = traffic.transactions.columns[name][traffic.rows]
    return values.alias("text").replace(dict(cards)) if values.dtype == pl.String else values
