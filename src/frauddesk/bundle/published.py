"""A model under a policy that the team has published.

What came with the bundle gives way to the next bundle's. What the team has changed, added or
removed stays so under every model. What was learnt, such as the review threshold or a guard's
limit, is the model's.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlglot import TokenType, tokenize

from frauddesk.bundle.bundle import Bundle
from frauddesk.config import Settings
from frauddesk.config.policy import RuleSetting
from frauddesk.data.schema import Schema
from frauddesk.policy.actions import PRECEDENCE
from frauddesk.policy.challenges import CONDITION, Challenging
from frauddesk.policy.compile import compile_rules
from frauddesk.policy.lists import ValueList
from frauddesk.policy.memory import Guarding
from frauddesk.policy.policy import LetThrough, Policy, reserved_of
from frauddesk.policy.rules import GUARD, Operand, Rule, RuleSet
from frauddesk.policy.written import LET_THROUGH, SETTINGS, Part, WrittenPolicy, in_use, lists_read

# Text, in which nothing counts; an operand; a list.
_PLACES = re.compile(r"'(?:[^']|'')*'|\bv(\d+)\b|\blisted\((\d+)")


def written_in(bundle: Bundle) -> WrittenPolicy:
    """The policy that came with a bundle."""
    rules = bundle.policy.rules
    settings = in_use(_settings_of(bundle))
    parts: dict[Part, Any] = {("setting", name): value for name, value in settings.items()}
    parts |= {("rule", rule.name): rule.setting for rule in rules.rules}
    return WrittenPolicy.of(parts | _as_parts(rules.lists))


def carried(written: WrittenPolicy, bundle: Bundle) -> WrittenPolicy:
    """A policy with this bundle's parts in place of those that came with another."""
    earlier, own = written.parts, written_in(bundle).parts
    # A published rule may look in a list that came with the other bundle.
    parts = {part: value if part[0] == "list" else None for part, value in earlier.items()} | own
    for part in (*written.published, *_for_challenge_rules(written, bundle)):
        value = earlier.get(part)
        if isinstance(value, RuleSetting):
            when = _renamed(value.when, bundle.reading)
            fresh = own.get(part) if ("limit", value.name) in written.published else None
            # One that only watches may have had too little traffic to learn a limit from.
            if fresh and (value.shadow or not fresh.shadow):
                when = fresh.when
            value = value.model_copy(update={"when": when})
        elif part == ("setting", CONDITION) and value:
            value = _renamed(value, bundle.reading)
        parts[part] = value
        if part[0] == "list" and value is None:
            parts[part] = own.get(part)
    if bundle.policy.challenging and not parts.get(("setting", "challenge")):
        parts = _without_challenges(parts)
    rules = [rule for rule in parts.values() if isinstance(rule, RuleSetting)]
    read = {name for rule in rules for name in lists_read(rule)}
    kept = {part: value for part, value in parts.items() if part[0] != "list" or part[1] in read}
    return WrittenPolicy.of(kept, written.published)


def published_in(
    written: WrittenPolicy, earlier: WrittenPolicy, bundle: Bundle, learnt: Collection[str] = ()
) -> set[Part]:
    """The parts of an edit of the `earlier` policy that are the team's, and not the bundle's.
    The guards that are named in `learnt` have conditions that frauddesk has just written."""
    own, changed = written_in(bundle), written.changes_from(earlier)
    if bundle.policy.challenging and not written.settings.get("challenge"):
        rules = tuple(map(_unchallenging, own.rules))
        own = own.model_copy(update={"rules": rules})
    published = written.changes_from(own) | ({*earlier.published} - changed)
    published |= {part for part in changed if part[0] == "setting"}
    unedited = {(rule.name, rule.when) for rule in own.rules}
    unedited |= {(r.name, r.when) for r in earlier.rules if ("limit", r.name) in earlier.published}
    limits: set[Part] = {
        ("limit", rule.name)
        for rule in written.rules
        if rule.name.startswith(GUARD) and ("rule", rule.name) in published
        if rule.name in learnt or (rule.name, rule.when) in unedited
    }
    return {part for part in published if part[0] != "limit"} | limits


def under(bundle: Bundle, written: WrittenPolicy) -> Bundle:
    """The same model, with a policy that was written or `carried` for it."""
    own = written_in(bundle)
    if not written.difference_from(own):
        return bundle
    changed, came = written.changes_from(own), rules_in(bundle)
    new = [
        rule
        for rule in written.rules
        if changed & {("rule", rule.name), *(("list", name) for name in lists_read(rule))}
    ]
    compiled = compile_rules(new, written.lists, bundle.vocabulary())
    by_name = {rule.name: (rules, rule) for rules in (came, compiled) for rule in rules.rules}
    rules = combined(compiled, [by_name[rule.name] for rule in written.rules])
    policy = bundle.policy
    if written.settings != own.settings:
        policy = _with_settings(bundle, Settings(**written.settings))
    return bundle.revised(policy=_with_rules(policy, rules, bundle.reading))


def with_cards_hidden(written: WrittenPolicy, compiled: RuleSet) -> WrittenPolicy:
    """The policy as it may be stored: with keyed hashes for the card numbers in its lists."""
    hidden = _as_parts(one for one in compiled.lists if one.key_fingerprint)
    return WrittenPolicy.of(written.parts | hidden, written.published)


@dataclass(frozen=True)
class Published:
    """Which parts of a policy the team has published, over the bundle as it was `trained`."""

    trained: Bundle
    parts: Collection[Part]

    def touches(self, rule: Rule) -> bool:
        """A guard that nobody has edited is a refit's to learn again, whoever published it."""
        if ("limit", rule.name) in self.parts:
            return False
        own = {("rule", rule.name), *(("list", name) for name in lists_read(rule.setting))}
        return not own.isdisjoint(self.parts)

    def left_out_of(self, fitted: Bundle, given: RuleSet | None = None) -> Bundle:
        """A successor that was fitted under them, with its predecessor's or the `given` rules in
        their place. If it took them in, a revert could no longer remove them."""
        if not self.parts:
            return fitted
        under, came = fitted.policy.rules, given or rules_in(self.trained)
        picked = {rule.name: (under, rule) for rule in under.rules if not self.touches(rule)}
        picked |= {rule.name: (came, rule) for rule in came.rules if self.touches(rule)}
        rules = combined(under, list(picked.values()))
        policy = _with_rules(fitted.policy, rules, fitted.reading)
        read = {name for one in policy.conditions for name in one.reads("column")}
        ruled = under.reads("column") - read - {*self.trained.required}
        required = tuple(name for name in fitted.required if name not in ruled)
        return fitted.model_copy(update={"policy": policy, "required": required})


def cannot_follow(bundle: Bundle, written: WrittenPolicy) -> tuple[str, str] | None:
    """A setting that needs what this model lacks, and why."""
    if written.settings.get("anomaly_share") and not bundle.policy.reserved:
        return "anomaly_share", "needs a model that was trained with --anomaly-share"
    if written.settings.get("let_through") and bundle.calibrator is None:
        return "let_through", "needs a model that declines, and this one has no probability"
    return None


def rules_in(bundle: Bundle) -> RuleSet:
    """With the features that they read, which an older bundle holds among the model's."""
    rules = bundle.policy.rules
    features = {name: bundle.all_features[name] for name in sorted(rules.reads("feature"))}
    return rules.model_copy(update={"features": features | rules.features})


def combined(like: RuleSet, picked: Sequence[tuple[RuleSet, Rule]]) -> RuleSet:
    """Rules from several sets as one, which holds only what they read."""
    operands: dict[Operand, int] = {}
    lists: dict[int, ValueList] = {}  # by identity, since comparing long ones is slow
    features, rules = {}, []

    def moved(source: RuleSet, found: re.Match[str]) -> str:
        if found[1]:
            operand = source.operands[int(found[1])]
            if operand.source == "feature":
                features[operand.name] = source.features[operand.name]
            return f"v{operands.setdefault(operand, len(operands))}"
        if found[2]:
            values = source.lists[int(found[2])]
            lists[id(values)] = values
            return f"listed({[*lists].index(id(values))}"
        return found[0]

    for source, rule in sorted(picked, key=lambda pair: PRECEDENCE.index(pair[1].action)):
        sql = _PLACES.sub(partial(moved, source), rule.sql)
        rules.append(rule.model_copy(update={"sql": sql}))
    own = {"rules": tuple(rules), "operands": tuple(operands), "lists": tuple(lists.values())}
    return like.model_copy(update=own | {"features": features})


def _for_challenge_rules(written: WrittenPolicy, bundle: Bundle) -> list[Part]:
    """The settings without which a published rule that challenges would do nothing."""
    published = (rule for rule in written.rules if ("rule", rule.name) in written.published)
    asked = any(rule.action == "challenge" and not rule.shadow for rule in published)
    if bundle.policy.challenging or not asked:
        return []
    return [("setting", name) for name in SETTINGS if "challenge" in name]


def _without_challenges(parts: dict[Part, Any]) -> dict[Part, Any]:
    """A bundle's own terms for challenges give way to a policy that has turned them off."""
    given = {name: one for (kind, name), one in parts.items() if kind == "setting"}
    settings = in_use({name: one for name, one in given.items() if one is not None})
    return {
        part: _unchallenging(value) if isinstance(value, RuleSetting) else value
        for part, value in parts.items()
        if part[0] != "setting" or part[1] in settings
    }


def _unchallenging(rule: RuleSetting) -> RuleSetting:
    """What a rule comes to where nothing can be challenged."""
    if rule.action != "challenge":
        return rule
    if rule.when_full == "decline":
        return rule.model_copy(update={"action": "decline", "when_full": "model"})
    return rule.model_copy(update={"shadow": True, "policy": "new"})


def _as_parts(lists: Iterable[ValueList]) -> dict[Part, Any]:
    """A list is compiled once for each spelling of the columns that are looked up in it."""
    values: dict[str, set[str]] = {}
    for one in lists:
        values.setdefault(one.name, set()).update(one.written())
    return {("list", name): tuple(sorted(own)) for name, own in values.items()}


def _settings_of(bundle: Bundle) -> dict[str, Any]:
    policy = bundle.policy
    settings = policy.costs.model_dump() | policy.model_dump(include={*SETTINGS})
    settings |= {"review_capacity": policy.capacity, "weekday_capacity": policy.weekdays}
    if policy.reserved:
        given = bundle.lineage.settings.get("anomaly_share") if bundle.lineage else None
        settings["anomaly_share"] = given or policy.reserved / policy.capacity
    if policy.challenging:
        settings |= policy.challenging.settings
    if terms := policy.let_through:
        settings |= {name: getattr(terms, field) for name, field in LET_THROUGH.items()}
    return settings


def _with_rules(policy: Policy, rules: RuleSet, schema: Schema) -> Policy:
    guarded = any(rule.is_guard for rule in rules.rules)
    guarding = (policy.guarding or Guarding.of(schema)) if guarded else None
    return policy.changed(rules=rules, guarding=guarding)


def _with_settings(bundle: Bundle, settings: Settings) -> Policy:
    policy, capacity, let_through = bundle.policy, settings.review_capacity or 0, None
    if settings.let_through and bundle.calibrator:
        # No customer has the model, so none can tell which transactions are drawn.
        key = hashlib.sha256(bundle.scorer.model_dump_json().encode()).hexdigest()
        terms = {field: getattr(settings, name) for name, field in LET_THROUGH.items()}
        let_through = LetThrough(**terms, key=policy.let_through.key if policy.let_through else key)
    same_name = {name: getattr(settings, name) for name in SETTINGS if name in Policy.model_fields}
    return policy.changed(**same_name).changed(
        costs=settings.costs,
        capacity=capacity,
        weekdays=settings.weekday_capacity,
        reserved=reserved_of(capacity, settings.anomaly_share) if policy.reserved else 0,
        let_through=let_through,
        challenging=Challenging.of(settings, bundle.vocabulary()) if settings.challenge else None,
    )


def _renamed(when: str, schema: Schema) -> str:
    """With the names that this model has for columns that were renamed."""
    for token in reversed(tokenize(when)) if schema.synonyms else ():
        own = schema.own_name(token.text)
        if own != token.text and token.token_type != TokenType.STRING:
            name = own if own.isidentifier() else '"' + own.replace('"', '""') + '"'
            when = when[: token.start] + name + when[token.end + 1 :]
    return when
