"""Previews a policy: the stored traffic is decided again under it, and under the one in force."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import DAY, describe_duration
from frauddesk.data.masking import CARD_SHAPE, card_digits, quoted
from frauddesk.errors import InputError
from frauddesk.metrics.figures import Figures, plain
from frauddesk.preview.figures import Tally
from frauddesk.preview.replay import Replay, reading_cards
from frauddesk.preview.traffic import RecentTraffic, read_recent
from frauddesk.store.cards import CardKey
from frauddesk.store.log import Log
from frauddesk.store.traffic import read_present
from frauddesk.wording import counted, in_currency, number, percent, signed, with_interval

DEFAULT_DAYS, MOST_DAYS = 30, 3_650
STEEP_RISE = 0.05  # in the decline rate, over which publishing asks first
_OUTCOMES = {
    "frauds": "fraud",
    "good": "good",
    "disputed": "disputed already (provisional)",
    "young": "too young to tell",
    "unknown": "unknown",
}


@dataclass(frozen=True, repr=False)
class Preview:
    """What a policy would have changed on the stored traffic."""

    summary: Figures  # every figure, in JSON's own types

    @property
    def rows(self) -> int:
        return int(self.summary["rows"])

    @property
    def decline_rate_change(self) -> float:
        if not self.rows:
            return 0.0
        before, after = (self.summary[one]["decline_rate"] for one in ("before", "after"))
        return float(after - before)

    @property
    def needs_confirming(self) -> bool:
        return round(self.decline_rate_change, 12) > STEEP_RISE

    @property
    def warning(self) -> str | None:
        if not self.needs_confirming:
            return None
        before, after = (percent(self.summary[one]["decline_rate"]) for one in ("before", "after"))
        return f"This policy would raise the decline rate from {before} to {after}."

    def __repr__(self) -> str:
        figures = self.summary
        if not self.rows:
            return "The database has no transactions yet, so there is nothing to preview on."
        before, after, changed = figures["before"], figures["after"], figures["changed"]
        cost, currency = figures["cost"], figures["currency"]
        lines = [
            f"Of {counted(self.rows, 'transaction')} from {figures['from']} to {figures['to']}, "
            f"{changed['count']:,} would be decided differently.",
            *(
                f"- {one['from']} to {one['to']}: {one['count']:,} ({_outcomes(one)})"
                for one in changed["each"]
            ),
            f"Decline rate: {percent(before['decline_rate'])} now, "
            f"{percent(after['decline_rate'])} with this policy.",
            f"Reviews a day: {number(before['reviews_per_day'])} now, "
            f"{number(after['reviews_per_day'])} with this policy, against a capacity of "
            f"{after['capacity']:,}. The queue fills on {after['days_at_capacity']} of "
            f"{counted(after['days'], 'day')}.",
            *_challenge_rate(before["decisions"], after["decisions"]),
            f"Change in cost: {_money(cost['change'], cost['provisional'], currency)}",
        ]
        for rule in figures["rules"]["each"]:
            line = f"Rule {quoted(rule['name'])}{' (shadow)' * rule['shadow']}: "
            line += counted(rule["hits"], "hit")
            if rule["hits"]:
                line += f" ({_outcomes(rule)}). Saves: "
                line += _money(rule["adds"], rule["provisionally_adds"], currency)
            lines.append(line)
        lines += ["For example:"] * bool(figures["samples"])
        lines += [
            f"- {one['id']} at {one['time']}: {one['from']} to {one['to']}, "
            f"{_OUTCOMES[one['outcome']]}"
            for one in figures["samples"]
        ]
        return "\n".join([*lines, *figures["notes"], *filter(None, [self.warning])])


def preview(
    log: Log,
    current: Bundle,
    proposed: Bundle,
    *,
    days: int = DEFAULT_DAYS,
    cards: Mapping[str, str] | None = None,
) -> Preview:
    """Both bundles are the serving model. `cards` are the card numbers that the proposed policy
    lists, by their stand-ins."""
    if (replays := replay_both(log, current, proposed, days, cards or {})) is None:
        each = [{"name": rule.name, "hits": 0} for rule in proposed.policy.rules.rules]
        return Preview({"rows": 0, "days": days, "rules": {"each": each}})
    before, after = replays
    traffic, clock = after.traffic, current.reading.clock
    tally = Tally(traffic, proposed.policy)
    summary = {
        "rows": traffic.counted.sum(),
        "days": days,
        "from": clock.show(tally.first),
        "to": clock.show(tally.last),
        "model": current.id,
        "currency": current.reading.currency,
        "outcomes": tally.outcomes(traffic.counted),
        "before": tally.workload(before),
        "after": tally.workload(after),
        "changed": tally.changes(before.decision, after.decision),
        "cost": tally.cost(before.decision, after.decision),
        "rules": {"each": [tally.rule(after, one) for one in range(after.hits.shape[1])]},
        "samples": tally.samples(before.decision, after),
    }
    return Preview(plain(summary | {"notes": _notes(current, proposed, summary)}))


def cards_among(text: str, key: Callable[[], CardKey]) -> dict[str, str]:
    """The card numbers in a policy's text, by the stand-ins that the log has for them."""
    found = re.finditer(rf"(?<!\w)(?:{CARD_SHAPE})(?!\w)", text)
    if not (numbers := {card_digits(one[0]) for one in found}):
        return {}
    hide = key().hide
    return {hide(number, is_card=True): number for number in numbers}


def replay_both(
    log: Log, current: Bundle, proposed: Bundle, days: int, cards: Mapping[str, str]
) -> tuple[Replay, Replay] | None:
    """The decisions under each policy, or None if there is no traffic."""
    if not 1 <= days <= MOST_DAYS:
        raise InputError(f"--days must be from 1 to {MOST_DAYS:,}.")
    if (now := read_present(log).now) is None:
        return None
    traffic = read_recent(log, current, (current.policy, proposed.policy), now - days * DAY, now)
    before = _replay(current, current, traffic, cards)
    same = proposed.policy == current.policy
    return before, before if same else _replay(proposed, current, traffic, cards, before)


def _replay(
    bundle: Bundle,
    current: Bundle,
    traffic: RecentTraffic,
    cards: Mapping[str, str],
    earlier: Replay | None = None,
) -> Replay:
    in_force = {(rule.name, rule.when) for rule in current.policy.rules.rules}
    as_served = {
        rule.name: traffic.hit_by(rule.reason.feature)
        for rule in reading_cards(bundle.policy.rules, bundle.reading)
        if (rule.name, rule.when) in in_force
    }
    return Replay.of(bundle.policy, traffic, as_served, cards, earlier)


def _notes(current: Bundle, proposed: Bundle, summary: Figures) -> list[str]:
    notes, rules = [], proposed.policy.rules
    read = {name for one in proposed.policy.conditions for name in one.reads("column")}
    changed, delay = summary["changed"], current.label_delay
    unpriced = summary["cost"]["change"]["value"] is None
    if delay and unpriced and changed["young"] + changed["disputed"]:
        notes.append(
            f"Outcomes take {describe_duration(delay)} to mature. To price the change on matured "
            "ones, preview a period well over that."
        )
    if unknown := changed["unknown"]:
        notes.append(
            f"The cost leaves out {counted(unknown, 'changed decision')} with no outcome, such as "
            "what was declined."
        )
    if proposed.policy.challenging and not current.policy.challenging:
        notes.append("Callers will get the answer challenge. Publish only once they all handle it.")
    if any("challenge" in (one["from"], one["to"]) for one in changed["each"]):
        notes.append(
            "Challenges are priced at the assumed rates. Those that were passed stand for those "
            "that were not."
        )
    if proposed.policy.costs != current.policy.costs:
        notes.append("Both policies are priced at the new costs.")
    notes += [
        f"The rule {quoted(rule.name)} reads card numbers, which are not stored. It is tried on "
        "the numbers written in this policy and on what it hit before, so it may hit more."
        for rule in reading_cards(rules, proposed.reading)
    ]
    notes += [
        f"The column {quoted(name)} has not been stored, so rules that read it can't be tried."
        for name in sorted(read & {*current.reading.unstored})
    ]
    return notes


def _challenge_rate(before: Figures, after: Figures) -> list[str]:
    if "challenge" not in {*before, *after}:
        return []
    now, then = (percent(one.get("challenge", 0) / sum(one.values())) for one in (before, after))
    return [f"Challenge rate: {now} now, {then} with this policy."]


def _outcomes(counts: Figures) -> str:
    return ", ".join(f"{counts[name]:,} {word}" for name, word in _OUTCOMES.items() if counts[name])


def _money(settled: Figures, provisional: Figures | None, currency: str | None) -> str:
    def shown(value: float) -> str:
        return in_currency(signed(value), currency)

    if settled["value"] is None:
        said = "undefined, as no changed decision has a matured outcome."
    else:
        said = f"{with_interval(settled, shown)}."
    if provisional:
        said += f" Provisional, if no more disputes come: {with_interval(provisional, shown)}."
    return said
