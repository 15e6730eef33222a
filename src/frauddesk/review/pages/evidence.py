"""What the case page shows of one alert: its reasons, timeline and the customer's norm."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from frauddesk.config.durations import DAY, HOUR
from frauddesk.data.clock import Clock
from frauddesk.data.events import Event
from frauddesk.data.values.times import local_time
from frauddesk.engine.answer import Answer, grouped, with_reasons
from frauddesk.engine.reasons import ReasonGroup
from frauddesk.features import words
from frauddesk.policy.rules import is_rule
from frauddesk.review.pages.neighbourhood import Neighbourhood, around
from frauddesk.review.pages.rendering import BLANK, event_time, money
from frauddesk.review.pages.request import Service
from frauddesk.store import lists
from frauddesk.store.cards import shown
from frauddesk.store.decisions import read_answers
from frauddesk.store.entities import (
    Entity,
    EntityKeys,
    label,
    of_customer,
    reported_by_now,
    shared_with_fraud,
)
from frauddesk.store.log import Log, transaction_record

_FEWEST = 3  # earlier payments, for anything to stand out
_RARE = 0.03  # of the earlier payments
_NEAR = 2 * HOUR

_PAST, _TIMELINE = 200, 40  # transactions
_TIMELINE_COLUMNS = 2
_JUST_REPORTED = 1_000  # reports since the last transaction are dated microseconds after it


@dataclass(frozen=True)
class FieldComparison:
    """One field of a payment beside the customer's usual value."""

    field: str
    value: str
    usual: str
    stands_out: bool = False
    column: str = ""


def compare(naming: EntityKeys, event: Event, past: Sequence[Event]) -> list[FieldComparison]:
    """The amount and time come first, and then whatever stands out."""
    schema, first, rest = naming.schema, [], []
    if schema.amount is not None:
        first.append(_amount(event.amount, [one.amount for one in past if one.amount is not None]))
    if not schema.clock.counts and len({one.time % DAY for one in (event, *past)}) > 1:
        first.append(_time_of_day(schema.clock, event, past))
    for name, value in event.values.items():
        kind = schema.columns[name].kind if name in schema.columns else "category"
        earlier = [seen for one in past if (seen := one.values.get(name)) is not None]
        field = words.spoken(name)
        if (name,) == naming.customer or name != schema.own_name(name):
            continue
        if value is None:
            blank = f"blank in {len(past) - len(earlier)} of {len(past)}" if earlier else ""
            rest.append(FieldComparison(field, BLANK, blank))
        elif isinstance(value, str):
            rest.append(_text(field, value, [str(one) for one in earlier]))
        elif kind == "date":
            date = event_time(schema.clock, int(value), "%d %b %Y")
            same = earlier and set(earlier) == {value}
            rest.append(FieldComparison(field, date, "always the same" if same else ""))
        else:
            rest.append(_number(field, value, [one for one in earlier if not isinstance(one, str)]))
        rest[-1] = replace(rest[-1], column=name)
    return first + sorted(rest, key=lambda comparison: not comparison.stands_out)


def _amount(amount: float | None, earlier: list[float]) -> FieldComparison:
    if amount is None or not earlier:
        return FieldComparison("amount", money(amount), "")
    usual, most = statistics.median(earlier), max(earlier)
    text = f"usually {money(usual)}, at most {money(most)}"
    return FieldComparison("amount", money(amount), text, len(earlier) >= _FEWEST and amount > most)


def _time_of_day(clock: Clock, event: Event, past: Sequence[Event]) -> FieldComparison:
    own = local_time(clock, event.time)
    apart = [(local_time(clock, one.time) - own) % DAY for one in past]
    near = sum(min(gap, DAY - gap) <= _NEAR for gap in apart)
    text = f"within 2 h in {near} of {len(past)}" if near else "never near this hour"
    value = f"{own % DAY // HOUR:02}:{own % HOUR * 60 // HOUR:02}"
    return FieldComparison(
        "time of day", value, text, len(past) >= _FEWEST and near <= _RARE * len(past)
    )


def _text(field: str, value: str, earlier: list[str]) -> FieldComparison:
    if not earlier:
        return FieldComparison(field, shown(value), "")
    counts = Counter(earlier)
    if counts[value] == len(earlier):
        return FieldComparison(field, shown(value), "always the same")
    if counts[value]:
        rare = counts[value] <= _RARE * len(earlier)
        return FieldComparison(field, shown(value), f"in {counts[value]} of {len(earlier)}", rare)
    usual = f"new; most often {shown(counts.most_common(1)[0][0])}"
    return FieldComparison(field, shown(value), usual, len(earlier) >= _FEWEST)


def _number(field: str, value: float, earlier: list[float]) -> FieldComparison:
    if not earlier:
        return FieldComparison(field, f"{value:.10g}", "")
    low, high = min(earlier), max(earlier)
    usual = f"always {low:.10g}" if low == high else f"{low:.6g} to {high:.6g}"
    outside = len(earlier) >= _FEWEST and not low <= value <= high
    return FieldComparison(field, f"{value:.10g}", usual, outside)


@dataclass(frozen=True)
class TimelineRow:
    """One transaction in a customer's timeline."""

    seq: int
    event: Event
    decision: str | None  # None for one that was loaded as history
    fraud: bool | None


@dataclass(frozen=True)
class LinkedEntity:
    """An entity of the alert, and who else uses it."""

    key: int
    entity: Entity
    label: str
    is_own: bool  # it is on the alert itself, and not only on the customer's other payments
    frauds: int
    customers: int


@dataclass(frozen=True)
class Explanation:
    """Why a decision was made, as pages show it."""

    answer: Answer
    remarks: list[str]  # the rules that matched, and what is unusual if that is why it is here
    leading: list[ReasonGroup]  # what raised the score most
    others: list[ReasonGroup]


def explain(runtime: Service, stored: Answer) -> Explanation:
    bundle = runtime.bundle_of(stored.model)
    answer = with_reasons(bundle, stored)
    leading, others = grouped(bundle, answer)
    return Explanation(
        answer=answer,
        remarks=[reason.text for reason in answer.reasons if is_rule(reason) or answer.explored],
        leading=leading,
        others=others,
    )


@dataclass(frozen=True)
class CaseEvidence(Explanation):
    """What the case page shows of one alert and its customer."""

    event: Event
    fraud: bool | None  # by the reports known so far
    earlier: int
    comparisons: list[FieldComparison]
    detailed: list[Entity]  # the entities that the timeline shows
    timeline: list[TimelineRow]
    links: list[LinkedEntity]
    listed: Sequence[Any]
    neighbourhood: Neighbourhood


def gather(runtime: Service, connection: sa.Connection, case: Any, alert: Any) -> CaseEvidence:
    log, naming = Log(connection), runtime.casework.naming(runtime.bundle)
    latest = of_customer(connection, case.customer, log.head, _TIMELINE)
    before = of_customer(connection, case.customer, alert.seq, _PAST + 1)
    events = log.transactions(sorted({alert.seq, *latest, *before}))
    event = events[alert.seq]
    shown = sorted({alert.seq, *latest} & events.keys(), key=lambda seq: (-events[seq].time, -seq))
    recent = [events[seq] for seq in shown]

    delay, answers = runtime.bundle.label_delay, read_answers(connection, shown)
    frauds = {
        entries[0].seq: reported_by_now(transaction_record(entries), delay, runtime.now)
        for entries in log.about([one.id or "" for one in recent]).values()
    }
    detailed = [one for one in naming.entities if one != naming.customer][:_TIMELINE_COLUMNS]
    texts = {entity: naming.texts(entity, recent) for entity in naming.entities}
    timeline = [
        TimelineRow(
            seq,
            events[seq],
            answers[seq].decision if seq in answers else None,
            frauds.get(seq),
        )
        for seq in shown
    ]
    now = (runtime.now or 0) + _JUST_REPORTED
    # What was reported as fraud is not the customer's own habit.
    past = [one for seq, one in events.items() if one.time < event.time and not frauds.get(seq)]
    own = _keys(naming, {entity: naming.texts(entity, [event]) for entity in naming.entities})
    keys = _keys(naming, texts)
    links = [
        LinkedEntity(row.key, *keys[row.key], row.key in own, row.frauds, row.customers)
        for row in shared_with_fraud(connection, keys, case.customer, now)
    ]
    seen = {entity: set(filter(None, values)) for entity, values in texts.items()}
    return CaseEvidence(
        **vars(explain(runtime, answers[alert.seq])),
        event=event,
        fraud=frauds.get(alert.seq),
        earlier=len(past),
        comparisons=compare(naming, event, past),
        detailed=detailed,
        timeline=timeline,
        links=sorted(links, key=lambda link: (not link.is_own, -link.frauds, link.label)),
        listed=lists.among(connection, own),
        neighbourhood=around(log, naming, case.customer, seen, now),
    )


def _keys(
    naming: EntityKeys, texts: dict[Entity, list[str | None]]
) -> dict[int, tuple[Entity, str]]:
    return {
        naming.key(entity, text): (entity, label(text))
        for entity, own in texts.items()
        for text in filter(None, own)
    }
