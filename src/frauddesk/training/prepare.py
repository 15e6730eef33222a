"""A run's features, with its rules and today's policy applied to every transaction."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Labels, Matrix
from frauddesk.audit import Audit
from frauddesk.bundle.bundle import layout_of
from frauddesk.config import Settings
from frauddesk.config.policy import RuleSetting
from frauddesk.data.dataset import Dataset
from frauddesk.data.files import Table
from frauddesk.data.masking import quoted
from frauddesk.data.names import folded
from frauddesk.data.outcomes import FRAUD
from frauddesk.data.rows.timing import read_moment
from frauddesk.data.values.text import as_words, spelled
from frauddesk.errors import InputError
from frauddesk.features import Feature, Number, compute, plan_features
from frauddesk.features.catalogue import unique_names
from frauddesk.features.plan import FeaturePlan
from frauddesk.models.inputs import Inputs
from frauddesk.policy.actions import APPROVE, DECLINE, REVIEW, ruling_of
from frauddesk.policy.challenges import Challenging
from frauddesk.policy.compile import compile_rules, read_lists
from frauddesk.policy.memory import Guarding
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.rules import GUARD, RuleSet
from frauddesk.policy.vocabulary import NO_PROBABILITY, Vocabulary
from frauddesk.training.guards import WATCHING, GuardPlan, OrdinaryTraffic, plan_guards

log = logging.getLogger(__name__)

_WORDS = {
    APPROVE: (
        "", "approve", "approved", "accept", "accepted", "allow", "allowed", "authorised",
        "authorized", "pass", "passed", "succeeded", "paid", "completed",
    ),
    REVIEW: ("review", "reviewed", "manual review", "manual", "refer", "referred", "hold"),
    DECLINE: (
        "decline", "declined", "block", "blocked", "reject", "rejected", "refused", "deny",
        "denied",
    ),
}  # fmt: skip
_CHANCE = 1e-4


def today_column(dataset: Dataset, name: str, flag: str) -> pl.Series:
    table = Table.of(dataset.name, dataset.transactions.columns)
    return table.frame.get_column(table.require(name, f"for {flag}"))


def read_score(column: pl.Series) -> Floats:
    if column.dtype != pl.Float64:
        raise InputError(
            f"--today-score needs numbers, and {quoted(column.name)} is not read as such. "
            "Name it with --number too, or use --today-decision."
        )
    return column.to_numpy()


def read_decisions(column: pl.Series, settings: Settings) -> Labels:
    given = {REVIEW: spelled(*settings.today_review), DECLINE: spelled(*settings.today_decline)}
    meaning = {w: d for words in (_WORDS, given) for d, own in words.items() for w in own}
    words = as_words(column).fill_null("")
    seen = set(words.unique())
    for word in sorted({*given[REVIEW], *given[DECLINE]} - seen):
        raise InputError(
            f"{quoted(column.name)} never holds {quoted(word)}. Correct --today-review or "
            "--today-decline."
        )
    if not any(given.values()) and (unclear := sorted(seen - meaning.keys())):
        raise InputError(
            f"What does {quoted(unclear[-1])} in {quoted(column.name)} mean? Name the values with "
            "--today-review and --today-decline; any others then mean approve."
        )
    return words.replace_strict(meaning, default=APPROVE, return_dtype=pl.Int8).to_numpy()


def blocked_rows(declined: Bools, dataset: Dataset) -> Bools:
    """Those of today's declines that never went through, judging by the rows before the cutoff.

    A blocked payment can't be charged back. So declines with frauds among them were only tried on
    paper, up to the point where the frauds stop for longer than chance explains.
    """
    blocked = declined.copy()
    if dataset.outcomes is None:
        return blocked
    cutoff = dataset.timeline.cutoff
    rows = np.flatnonzero(declined[: dataset.outcomes.count_matured(cutoff)])
    labels = dataset.outcomes.known_before(cutoff)[rows]
    frauds = np.flatnonzero((labels == FRAUD) & ~dataset.outcomes.log.unknowable[rows])
    if len(frauds):
        # Frauds come in bunches, so a day's count once.
        last, quiet = frauds[-1], len(rows) - frauds[-1] - 1
        days = dataset.schema.clock.day(dataset.transactions.time[rows[frauds]])
        stopped = (1 - len(np.unique(days)) / (last + 2)) ** quiet < _CHANCE
        blocked[: rows[last] + 1 if stopped else None] = False
    return blocked


def without_outcomes(dataset: Dataset, blocked: Bools) -> Dataset:
    """The data set with some rows unknown. A label on a blocked row is only somebody's guess."""
    if dataset.outcomes is None or not blocked.any():
        return dataset
    log = dataset.outcomes.log
    log = replace(log.keeping(~blocked[log.position]), unknowable=log.unknowable | blocked)
    counts = dataset.counts | {"blocked by today's policy, taken as unknown": int(blocked.sum())}
    return replace(dataset, outcomes=replace(dataset.outcomes, log=log), counts=counts)


@dataclass(frozen=True)
class AppliedRule:
    """A rule, with the transactions that it matches."""

    setting: RuleSetting
    hits: Bools  # one per transaction
    in_force: bool  # in the new policy, and not in shadow
    unmeasurable: bool  # it blocked its hits, so they have no outcomes

    @property
    def today(self) -> bool:
        return self.setting.policy != "new"


@dataclass(frozen=True)
class PreparedData:
    """What fitting and figures start from. Each array has a value per transaction."""

    dataset: Dataset  # in which the rows that today's policy blocked have no outcomes
    audit: Audit  # which also leaves out today's score and decision
    plan: FeaturePlan
    features: dict[str, Feature]  # that a model may use
    inputs: Inputs  # those, and then the ones that only rules read
    applied: tuple[AppliedRule, ...]  # every rule in the settings, in order of precedence
    every: RuleSet  # the same rules, compiled
    rules: RuleSet  # those in force or in shadow
    unreadable: tuple[str, ...]  # the columns that no rule may read
    today_score: Floats | None  # None too where today's rules set the cut-offs on it
    today_decision: Labels | None
    blocked: Bools
    challenging: Challenging  # whether or not it is turned on
    guarding: Guarding | None

    @property
    def offered(self) -> Inputs:
        """A rule's own feature is kept from the model, which a new rule must not change."""
        return Inputs(self.inputs.x[:, : len(self.features)], layout_of(self.features))

    def scored(self, probability: Floats) -> Self:
        """With the hits of the rules that had to wait for the model."""
        hits = self.every.hits(PolicyRows.of(self.dataset.transactions), self.inputs, probability)
        found = zip(self.applied, hits.T, strict=True)
        return replace(self, applied=tuple(replace(rule, hits=own) for rule, own in found))

    @property
    def notes(self) -> tuple[str, ...]:
        return _notes(self.applied, sampled=self.dataset.stands_for is not None)

    def ruling(self, rules: list[AppliedRule] | None = None) -> Labels:
        """Under some of the rules; by default those in force."""
        rules = [rule for rule in self.applied if rule.in_force] if rules is None else rules
        hits = np.array([rule.hits for rule in rules], bool).reshape(len(rules), len(self.inputs))
        return ruling_of([rule.setting for rule in rules], hits.T)


def prepare(
    dataset: Dataset,
    audit: Audit,
    settings: Settings,
    elsewhere: Callable[[Sequence[Feature]], Matrix] | None = None,
    further: Mapping[str, Feature] | None = None,
    earlier: RuleSet | None = None,
) -> PreparedData:
    """Check the rules, and only then compute the features and find each rule's hits.

    A sample lacks its rows' history, so its features are computed `elsewhere`. `further`
    features are for rules that come from another bundle, and `earlier` has that bundle's guards.
    """
    score, decision, columns = _today_columns(dataset, settings)
    judged, audit = audit.excluded, _without(audit, columns, settings)
    plan = plan_features(dataset, audit, settings)
    features = dict(zip(unique_names(plan.features), plan.features, strict=True))
    lists = read_lists(settings)
    learns = dataset.outcomes is not None and settings.model not in ("anomaly", "none")
    lack = None if learns else NO_PROBABILITY
    vocabulary = Vocabulary(dataset.schema, features, judged, audit.readable, lack)
    lenient = replace(vocabulary, exempt={*audit.readable, *columns})
    compile_rules([rule for rule in settings.rules if rule.policy != "today"], lists, vocabulary)
    modelless = replace(lenient, no_probability="today's policy has no such model")
    todays = compile_rules([r for r in settings.rules if r.policy != "new"], lists, modelless)
    every = compile_rules(settings.rules, lists, lenient)
    for name in sorted(lists.keys() - {used.name for used in every.lists}):
        raise InputError(f'No rule looks in the list {name}. Add one: when = "COLUMN IN {name}".')
    challenging = Challenging.of(settings, vocabulary)
    since = {rule.name: _since(rule, dataset) for rule in settings.rules}

    if settings.own_score:
        column = today_column(dataset, settings.own_score, "--own-score").name
        features = {column: Number(column=column)}
    features = {} if settings.model == "none" else features
    unreadable = tuple(sorted(dataset.schema.columns.keys() & judged.keys() - audit.readable))
    end = dataset.transactions.count_before(dataset.timeline.cutoff)
    planned = GuardPlan(dataset.schema, (), None)
    if settings.guards:
        planned = plan_guards(dataset.schema, dataset.transactions, end, {*unreadable, *columns})
    ruled = {**every.features, **(further or {}), **planned.features}
    computed = features | {name: one for name, one in ruled.items() if name not in features}
    log.info("Computing %d features", len(computed))
    # No feature depends on a rule's decisions, so `score` and the service give the same values.
    here = partial(compute, transactions=dataset.transactions, outcomes=dataset.outcomes)
    inputs = Inputs((elsewhere or here)(list(computed.values())), layout_of(computed))

    guards, guarding = OrdinaryTraffic.of(dataset, inputs).learn(planned, earlier)
    if settings.challenge and settings.challenge_guards:
        softer = {"action": "challenge", "when_full": "decline"}
        guards = [guard.model_copy(update=softer) for guard in guards]
    by_name = {rule.name: rule for rule in settings.rules}
    by_name |= {guard.name: guard for guard in guards if guard.name not in by_name}
    every = compile_rules(list(by_name.values()), lists, lenient) if guards else every
    since = dict.fromkeys(by_name) | since
    hits = every.hits(PolicyRows.of(dataset.transactions), inputs)
    found = {by_name[rule.name]: hit for rule, hit in zip(every.rules, hits.T, strict=True)}
    applied, blocked = _judged(found, since, dataset)
    if decision is not None:
        blocked |= blocked_rows(decision == DECLINE, dataset)
    in_force = [rule.setting for rule in applied if rule.in_force or rule.setting.shadow]
    unmeasurable = [rule.setting.name for rule in applied if rule.unmeasurable]
    return PreparedData(
        dataset=without_outcomes(dataset, blocked),
        audit=audit,
        plan=plan,
        features=features,
        inputs=inputs,
        applied=applied,
        every=every,
        rules=compile_rules(in_force, lists, lenient, unmeasurable),
        unreadable=unreadable,
        today_score=None if todays.reads("column") & set(columns) else score,
        today_decision=decision,
        blocked=blocked,
        guarding=guarding,
        challenging=challenging,
    )


def _today_columns(
    dataset: Dataset, settings: Settings
) -> tuple[Floats | None, Labels | None, list[str]]:
    score = decision = None
    names = []
    if settings.today_score:
        column = today_column(dataset, settings.today_score, "--today-score")
        score, names = read_score(column), [column.name]
    if settings.today_decision:
        column = today_column(dataset, settings.today_decision, "--today-decision")
        decision, names = read_decisions(column, settings), [*names, column.name]
    elif settings.today_review or settings.today_decline:
        raise InputError("Name the column of today's decisions with --today-decision.")
    return score, decision, names


def _without(audit: Audit, columns: list[str], settings: Settings) -> Audit:
    kept = set(map(folded, settings.keep))
    left_out = [name for name in columns if folded(name) not in kept]
    about = tuple(f"{name} " for name in left_out)
    findings = [
        f for f in audit.findings if f.topic != "Strong predictor" or not f.text.startswith(about)
    ]
    excluded = dict.fromkeys(left_out, "comes from today's system, the baseline") | audit.excluded
    return replace(audit, excluded=excluded, findings=tuple(findings))


def _since(rule: RuleSetting, dataset: Dataset) -> int | None:
    """The first row that the rule is said to have blocked, if the user says."""
    if rule.blocked_since is None:
        return None
    if rule.blocked_since == "never":
        return len(dataset.transactions)
    form, clock = dataset.schema.time_format, dataset.schema.clock
    moment = read_moment("blocked_since", rule.blocked_since, form, clock)
    return dataset.transactions.count_before(moment)


def _judged(
    hits: dict[RuleSetting, Bools], since: dict[str, int | None], dataset: Dataset
) -> tuple[tuple[AppliedRule, ...], Bools]:
    """Which rules are in force, and which rows today's rules blocked."""
    rows = np.arange(len(dataset.transactions))
    allowed, blocked, overruled = np.zeros((3, len(rows)), bool)
    todays = {rule: hit for rule, hit in hits.items() if rule.policy != "new"}
    for rule, hit in todays.items():
        allowed |= hit & (rule.action == "approve")
    unmeasurable = set()
    for rule, hit in todays.items():
        if rule.action == "decline":
            declined, first = hit & ~allowed, since[rule.name]
            own = blocked_rows(declined, dataset) if first is None else declined & (rows >= first)
            if own.any():
                unmeasurable.add(rule)
                blocked |= own
                overruled |= hit & allowed
    # A rule that stays on keeps its exceptions, or customers whom it spares today would be hit.
    overruled[dataset.transactions.count_before(dataset.timeline.cutoff) :] = False
    exceptions = {r for r in todays if r.action == "approve" and (hits[r] & overruled).any()}
    kept = unmeasurable | exceptions
    kept |= {rule for rule in hits if rule.policy != "today" and not rule.shadow}
    applied = tuple(
        AppliedRule(rule, hit, rule in kept, rule in unmeasurable) for rule, hit in hits.items()
    )
    return applied, blocked


def _notes(applied: tuple[AppliedRule, ...], *, sampled: bool) -> tuple[str, ...]:
    notes = []
    if names := [quoted(rule.setting.name) for rule in applied if rule.unmeasurable]:
        subject, verb = ("rule", "is") if len(names) == 1 else ("rules", "are")
        notes.append(
            f"Today's {subject} {', '.join(names)} {verb} unmeasurable: what was blocked has no "
            "outcomes. That blocking stays on, and savings come on top of it."
        )
    guards = [rule for rule in applied if rule.setting.name.startswith(GUARD)]
    if guards and all(rule.setting.shadow for rule in guards):
        notes.append(WATCHING)
    own = [rule for rule in applied if not rule.setting.name.startswith(GUARD)]
    if names := [quoted(rule.setting.name) for rule in own if not rule.hits.any()]:
        rows = "transaction of the sample" if sampled else "transaction"
        notes.append(f"No {rows} matches {', '.join(names)}. Check the values' spelling.")
    return tuple(notes)
