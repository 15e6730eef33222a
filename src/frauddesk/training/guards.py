"""Learns the guards' limits from the ordinary traffic before the cutoff."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.bundle.bundle import layout_of
from frauddesk.bundle.published import combined
from frauddesk.config.durations import DAY
from frauddesk.config.policy import RuleSetting
from frauddesk.data.dataset import Dataset
from frauddesk.data.entities import name_parts
from frauddesk.data.outcomes import FRAUD, Outcomes
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.errors import InputError
from frauddesk.features import Feature, compute
from frauddesk.features.attempts import KNOWN_WITHIN, USUAL_DAYS
from frauddesk.features.declaration import window_length
from frauddesk.features.source import FeatureSource, Key
from frauddesk.models.inputs import Inputs
from frauddesk.policy.compile import compile_rules
from frauddesk.policy.guards import (
    REFUSED,
    Entities,
    Guard,
    guards_for,
    is_issuer,
    possible_segments,
)
from frauddesk.policy.memory import FEWEST_RETURNING, Guarding
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.rules import Rule, RuleSet
from frauddesk.policy.vocabulary import Vocabulary
from frauddesk.store import models
from frauddesk.store.log import Log
from frauddesk.store.traffic import read_past, read_present

FEWEST_DAYS, FEWEST_ROWS = 7, 500
_STORED_DAYS = 90
_MOST_SEGMENTS = 6
_SAMPLE_ROWS = 200_000
# An attack that nobody noticed fills only a few days, so the busiest say nothing of what is usual.
_BUSIEST_SHARE, _BUSIEST_DAYS = 0.1, 3
_HEADROOM = 1.5
_ATTACK = 1 / 3  # of what an entity does over the limit in a day, refused or known to be fraud
_MORE_REFUSED, _MOST_REFUSED = 0.5, 0.9  # than usual, and at all
_RETURNING_SHARE = 0.002  # of a day's transactions: twice what guards should ever decline

WATCHING = (
    f"The guards only watch, as they do after a fit on under {FEWEST_DAYS} days or {FEWEST_ROWS} "
    "transactions. To let them decline, run: frauddesk policy guards resume"
)


@dataclass(frozen=True)
class GuardPlan:
    """The guards that some data allows, before their limits are known."""

    schema: Schema
    guards: tuple[Guard, ...]
    guarding: Guarding | None

    @property
    def features(self) -> dict[str, Feature]:
        read = {feature.name: feature for guard in self.guards for feature in guard.reads}
        return {**read, **(self.guarding.features if self.guarding else {})}


def plan_guards(
    schema: Schema, transactions: Transactions, end: int, unreadable: Collection[str]
) -> GuardPlan:
    """Segments are chosen by the rows before position `end`: the BIN, countries, and then those
    with the most values, which spare the most customers."""
    source = FeatureSource(transactions)
    recent = slice(max(end - _SAMPLE_ROWS, 0), end)
    sizes = {
        key: max(source.column(part)[recent].n_unique() for part in key)
        for key in possible_segments(schema)
        if key in schema.entities or key[0] not in unreadable
    }

    def rank(key: Key) -> tuple[bool, bool, int]:
        return not is_issuer(key), "country" not in name_parts(key[0]), -sizes[key]

    guards = guards_for(schema, sorted(sizes, key=rank)[:_MOST_SEGMENTS])
    return GuardPlan(schema, tuple(guards), Guarding.of(schema) if guards else None)


@dataclass(frozen=True)
class OrdinaryTraffic:
    """The transactions that limits are learnt from: those from position `first` to `cutoff`."""

    transactions: Transactions
    inputs: Inputs  # with the plan's features, for all the transactions
    outcomes: Outcomes | None
    cutoff: int
    first: int = 0
    stands_for: Floats | None = None

    @classmethod
    def of(cls, dataset: Dataset, inputs: Inputs) -> Self:
        transactions, timeline = dataset.transactions, dataset.timeline
        first = 0 if timeline.train_from is None else transactions.count_before(timeline.train_from)
        return cls(
            transactions, inputs, dataset.outcomes, timeline.cutoff, first, dataset.stands_for
        )

    @cached_property
    def rows(self) -> slice:
        return slice(self.first, self.transactions.count_before(self.cutoff))

    @cached_property
    def day(self) -> Ints:
        """Numbered from 0, among those that have transactions."""
        days = self.transactions.clock.day(self.transactions.time[self.rows])
        return np.unique(days, return_inverse=True)[1]

    @cached_property
    def source(self) -> FeatureSource:
        return FeatureSource(self.transactions)

    @cached_property
    def bad(self) -> Bools:
        """Refused, or known to be fraud."""
        bad = self.source.refused
        if self.outcomes:
            bad = bad | (self.outcomes.known_before(self.cutoff) == FRAUD)
        return bad[self.rows]

    @property
    def is_enough(self) -> bool:
        return len(self.day) >= FEWEST_ROWS and self.day[-1] + 1 >= FEWEST_DAYS

    def learn(
        self, plan: GuardPlan, earlier: RuleSet | None = None
    ) -> tuple[list[RuleSetting], Guarding | None]:
        """What `earlier` guards declined is not ordinary, and those that only watched still do."""
        if not plan.guarding or not self.is_enough:
            return [guard.rule(guard.start, shadow=True) for guard in plan.guards], plan.guarding
        inputs = self.inputs.rows(self.rows)
        tripped = self._tripped(earlier, plan) if earlier else {}
        watching = {rule.name for rule in earlier.rules if rule.shadow} if earlier else set()
        limits, attacks = [], np.zeros(len(self.day), bool)
        # Segments come last, and so know the attacks that a device or an address gave away.
        for guard, exposed in zip(plan.guards, self._exposed(plan), strict=True):
            suspect = tripped.get(guard.name, np.zeros(len(exposed), bool))
            if guard.is_segment:  # its pace is learnt from all its traffic, once it has a usual one
                suspect = suspect | exposed | attacks
                exposed = self.day >= min(USUAL_DAYS, self.day[-1] + 1 - FEWEST_DAYS)
            limit, attack = self._limit(guard, inputs, exposed, suspect)
            limits.append(limit)
            attacks[attack] |= not guard.is_segment
        refused = self._refused_limit(~plan.guarding.returning(inputs) & ~attacks)
        rules = [
            guard.rule(limit, refused, shadow=guard.name in watching)
            for guard, limit in zip(plan.guards, limits, strict=True)
        ]
        weights = None if self.stands_for is None else self.stands_for[self.rows]
        most = round(_RETURNING_SHARE * np.median(np.bincount(self.day, weights)))
        return rules, plan.guarding.model_copy(
            update={"most_returning": max(most, FEWEST_RETURNING)}
        )

    def _tripped(self, earlier: RuleSet, plan: GuardPlan) -> dict[str, Bools]:
        def can_run(rule: Rule) -> bool:
            return all(one.name in plan.features for one in earlier.operands_of(rule))

        own = [(earlier, r) for r in earlier.rules if r.is_guard and not r.shadow and can_run(r)]
        guards = combined(earlier, own)
        return dict(zip((rule.name for rule in guards.rules), self._hits(guards), strict=True))

    def _hits(self, rules: RuleSet) -> list[Bools]:
        rows = PolicyRows.of(self.transactions, self.rows)
        return list(rules.hits(rows, self.inputs.rows(self.rows)).T)

    def _exposed(self, plan: GuardPlan) -> Sequence[Bools]:
        """The rows that each guard could decline, under a limit a little lower than its start."""
        lowered = [guard.rule(math.floor(guard.start / _HEADROOM)) for guard in plan.guards]
        return self._hits(compile_rules(lowered, {}, Vocabulary(plan.schema, plan.features, {})))

    def _limit(
        self, guard: Guard, inputs: Inputs, exposed: Bools, suspect: Bools
    ) -> tuple[int, Ints]:
        """Half as much again as the most that anyone ordinary does on a busy day, and the rows that
        were left out as attacks. One `suspect` row makes an attack of its entity's day."""
        value = inputs.columns([guard.measure.name]).x[:, 0].astype(float)
        if guard.allowance:
            value -= guard.allowance[0] * inputs.columns([guard.allowance[1].name]).x[:, 0]
        counted = np.flatnonzero(exposed & (value > math.floor(guard.start / _HEADROOM)))
        episode = self._episodes(guard.measure.per, counted)
        attack = np.bincount(episode, self.bad[counted]) > _ATTACK * np.bincount(episode)
        attack |= np.bincount(episode, suspect[counted]) > 0
        ordinary, peaks = counted[~attack[episode]], np.zeros(self.day[-1] + 1)
        np.maximum.at(peaks, self.day[ordinary], value[ordinary])
        busiest = max(_BUSIEST_DAYS, int(_BUSIEST_SHARE * len(peaks)))
        limit = max(guard.start, math.floor(_HEADROOM * np.sort(peaks)[-1 - busiest]))
        return min(limit, guard.highest or limit), counted[attack[episode]]

    def _episodes(self, key: Key, some: Ints) -> Ints:
        """A number for each entity and day."""
        parts = [self.day[some], *(self.source.codes(part)[self.rows][some] for part in key)]
        return np.unique(np.array(parts), axis=1, return_inverse=True)[1].reshape(-1)

    def _refused_limit(self, new: Bools) -> float:
        """Well above the share of new payers that the issuer refuses on a calm day."""
        tried = np.bincount(self.day[new])
        refused = np.bincount(self.day[new], self.source.refused[self.rows][new])
        usual = np.quantile(refused[tried > 0] / tried[tried > 0], 0.25) if new.any() else 0
        return round(float(np.clip(usual + _MORE_REFUSED, REFUSED, _MOST_REFUSED)), 2)


def with_guards(log: Log, rules: Sequence[RuleSetting]) -> tuple[RuleSetting, ...]:
    """The rules and the guards that they lack, with limits learnt from a service's traffic."""
    bundle, now = models.serving(log), read_present(log).now
    schema, left_out = bundle.reading, bundle.lineage.left_out if bundle.lineage else ()
    if not Entities.of(schema).payer:
        raise InputError(
            "Guards need a customer, card, e-mail, device or IP address among the entities. "
            "Train again with --entity, and --entity-kind to say what it is."
        )
    since, end = (now or 0) - _STORED_DAYS * DAY, (now or 0) + 1
    look_back = window_length(KNOWN_WITHIN)
    past, outcomes = read_past(
        log, schema, schema.columns, since - look_back, end, bundle.label_delay or 0
    )
    plan = plan_guards(schema, past, len(past), {*left_out, *schema.secrets})
    inputs = Inputs(compute(list(plan.features.values()), past), layout_of(plan.features))
    guards, _ = OrdinaryTraffic(past, inputs, outcomes, end, past.count_before(since)).learn(plan)
    names = {rule.name for rule in rules}
    return (*rules, *(guard for guard in guards if guard.name not in names))
