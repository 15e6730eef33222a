"""Fits a successor to a bundle: by the same procedure, on a rolling window of what is known."""

import logging
from dataclasses import replace
from typing import Any

from frauddesk.audit import Audit, audit
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.published import Published, combined, rules_in
from frauddesk.config import Settings
from frauddesk.config.durations import parse_duration
from frauddesk.config.model import REFIT_WINDOW
from frauddesk.data.dataset import Dataset
from frauddesk.data.names import folded
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.timeline import FEWEST_ROWS
from frauddesk.errors import InputError
from frauddesk.features import plan_features
from frauddesk.features.catalogue import unique_names
from frauddesk.policy.rows import PolicyRows
from frauddesk.policy.rules import RuleSet
from frauddesk.training.fit import FitResult, fit_bundle
from frauddesk.training.prepare import AppliedRule, PreparedData, prepare, without_outcomes
from frauddesk.training.reference import with_reference
from frauddesk.training.thresholds import with_fresh_thresholds

log = logging.getLogger(__name__)


def inherited(champion: Bundle) -> dict[str, Any]:
    """The settings that a refit takes over, unless it is given others."""
    policy = champion.policy
    # The capacity is the team's, so it must not grow with the traffic as its default would.
    settings: dict[str, Any] = policy.costs.model_dump() | {
        "review_capacity": policy.capacity,
        "weekday_capacity": policy.weekdays,
        "max_decline_rate": policy.max_decline_rate,
        "guards": policy.guarding is not None,
        "train_window": REFIT_WINDOW,
    }
    if policy.challenging:
        settings |= policy.challenging.settings
    if terms := champion.policy.let_through:
        settings |= {"let_through": terms.share, "let_through_to": terms.to}
        settings |= {"let_through_max": terms.most, "let_through_daily": terms.daily}
    if champion.lineage:
        return settings | champion.lineage.settings
    if champion.calibrator is None and champion.reading.labelling:
        settings["model"] = "anomaly"
    return settings | {"anomaly_share": policy.reserved / max(policy.capacity, 1)}


def windowed(dataset: Dataset, window: str | None) -> Dataset:
    """The data set with only its latest rows to learn from. Earlier ones serve as history."""
    if window is None:
        return dataset
    timeline, transactions = dataset.timeline, dataset.transactions
    # Reports go on after the last transaction, and must not push the window past it.
    last = int(transactions.time[transactions.count_before(timeline.cutoff) - 1])
    start = last - parse_duration(window) + 1
    start = start if timeline.train_from is None else max(start, timeline.train_from)
    matured = transactions.count_before(timeline.cutoff - (timeline.delay or 0))
    if (usable := matured - transactions.count_before(start)) < FEWEST_ROWS:
        raise InputError(
            f"A --train-window of {window} holds {max(usable, 0)} matured rows, and at least "
            f"{FEWEST_ROWS} are needed. Give a window that is well over the label delay."
        )
    return replace(dataset, timeline=replace(timeline, train_from=start))


def refreshed(fitted: FitResult) -> FitResult:
    """The fit with its thresholds set on the latest traffic."""
    past = fitted.past
    bundle = with_fresh_thresholds(fitted.bundle, past, fitted.inputs.rows(past.rows))
    return replace(fitted, bundle=with_reference(bundle, fitted.prepared, past, fitted.scored))


def refit(
    champion: Bundle,
    dataset: Dataset,
    for_features: Outcomes | None,
    settings: Settings,
    published: Published | None = None,
) -> FitResult:
    """In `dataset` our own declines are unknown, and features read `for_features` instead.

    The champion's rules stay in force, unless the settings name rules; the `published` ones stay
    even then. Its guards learn their limits again.
    """
    dataset = windowed(_as_left_out(dataset, champion, settings), settings.train_window)
    log.info("Auditing the columns")
    findings = audit(dataset, settings)
    seen = replace(dataset, outcomes=for_features)
    keeps_rules = "rules" not in settings.model_fields_set
    settings = _with_missing_features(settings, champion, seen, findings)
    rules, published = rules_in(champion), published or Published(champion, ())
    kept = [r for r in rules.rules if not r.is_guard and (keeps_rules or published.touches(r))]
    own = combined(rules, [(rules, rule) for rule in kept])
    prepared = prepare(seen, findings, settings, None, own.features, rules)
    prepared = replace(prepared, dataset=without_outcomes(dataset, prepared.blocked))
    given = None if keeps_rules else prepared.rules
    if given and (kept or any(map(published.touches, given.rules))):
        named = [(given, r) for r in given.rules if not r.is_guard and not published.touches(r)]
        prepared = _under(combined(given, [*named, *((rules, rule) for rule in kept)]), prepared)
    elif keeps_rules:
        prepared = _under(own, prepared)
    fitted = refreshed(
        fit_bundle(dataset, findings, settings, with_rivals=False, prepared=prepared)
    )
    return replace(fitted, bundle=published.left_out_of(fitted.bundle, given))


def _as_left_out(dataset: Dataset, champion: Bundle, settings: Settings) -> Dataset:
    """A column that gave the label away in an export may look harmless among live rows."""
    kept = set(map(folded, settings.keep))
    names = champion.lineage.left_out if champion.lineage else ()
    earlier = {n: "was left out of the serving model" for n in names if folded(n) not in kept}
    return replace(dataset, excluded=earlier | dataset.excluded)


def _with_missing_features(
    settings: Settings, champion: Bundle, dataset: Dataset, findings: Audit
) -> Settings:
    """If the champion does not say which features were the user's own, declare any of its
    features that the defaults lack."""
    wanted: set[str] = set()
    if champion.lineage is None and not {"features", "without"} & _given(settings):
        usable = dataset.schema.columns.keys() - (findings.excluded.keys() - findings.keys_only)
        wanted |= {name for name, f in champion.features.items() if usable >= set(f.columns)}
    if not wanted:
        return settings
    planned = unique_names(plan_features(dataset, findings, settings).features)
    missing = [champion.features[name].model_dump() for name in sorted(wanted - set(planned))]
    return settings.model_copy(update={"features": (*settings.features, *missing)})


def _given(settings: Settings) -> set[str]:
    return set(settings.model_dump(exclude_defaults=True))


def _under(rules: RuleSet, prepared: PreparedData) -> PreparedData:
    """Their lists may hold keyed hashes of cards, so they can't be compiled again."""
    learnt = [(prepared.rules, rule) for rule in prepared.rules.rules if rule.is_guard]
    rules = combined(prepared.rules, [*((rules, rule) for rule in rules.rules), *learnt])
    hits = rules.hits(PolicyRows.of(prepared.dataset.transactions), prepared.inputs)
    applied = tuple(
        AppliedRule(rule.setting, hit, in_force=not rule.shadow, unmeasurable=rule.unmeasurable)
        for rule, hit in zip(rules.rules, hits.T, strict=True)
    )
    return replace(prepared, every=rules, rules=rules, applied=applied)
