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
from frauddesk.review.payments import Payment
from frauddesk.store import cases, lists
from frauddesk.store.cards import shown
from frauddesk.store.decisions import read_answers
from frauddesk.store.desk_tables import fraud_links
from frauddesk.store.entities import (
    Entity,
    EntityKeys,
    label,
    of_customer,
    reported_by_now,
    shared_with_fraud,
)
from frauddesk.store.log import Log, status_of, transaction_record

_FEWEST = 3  # earlier payments, for anything to stand out
_RARE = 0.03  # of the earlier payments
_NEAR = 2 * HOUR

_PAST, _TIMELINE, _FRAUDS = 200, 40, 5  # transactions
_MOST_SEARCHED = 10 * _PAST  # for the norm, behind a run of failed attempts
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
        amounts = [one.amount for one in past if one.amount is not None]
        first.append(_amount(event.amount, amounts, schema.currency))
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


def _amount(amount: float | None, earlier: list[float], currency: str | None) -> FieldComparison:
    shown = money(amount, currency)
    if amount is None or not earlier:
        return FieldComparison("amount", shown, "")
    usual, most = statistics.median(earlier), max(earlier)
    text = f"usually {money(usual, currency)}, at most {money(most, currency)}"
    return FieldComparison("amount", shown, text, len(earlier) >= _FEWEST and amount > most)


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
    timeline: list[Payment]
    known_frauds: int  # of this customer, however old
    latest_frauds: list[Payment]
    links: list[LinkedEntity]
    listed: Sequence[Any]
    neighbourhood: Neighbourhood


def gather(runtime: Service, connection: sa.Connection, case: Any, alert: Any) -> CaseEvidence:
    log, naming = Log(connection), runtime.casework.naming(runtime.bundle)
    latest = of_customer(connection, case.customer, log.head, _TIMELINE)
    timeline = _payments(runtime, log, sorted({alert.seq, *latest}))
    (focus,) = (one for one in timeline if one.seq == alert.seq)
    event, recent = focus.event, [one.event for one in timeline]
    detailed = [one for one in naming.entities if one != naming.customer][:_TIMELINE_COLUMNS]
    texts = {entity: naming.texts(entity, recent) for entity in naming.entities}
    now = (runtime.now or 0) + _JUST_REPORTED
    past = _norm(runtime, log, case.customer, focus)
    frauds = _known_frauds(connection, case.customer, now)
    own = _keys(naming, {entity: naming.texts(entity, [event]) for entity in naming.entities})
    keys = _keys(naming, texts)
    links = [
        LinkedEntity(row.key, *keys[row.key], row.key in own, row.frauds, row.customers)
        for row in shared_with_fraud(connection, keys, case.customer, now)
    ]
    seen = {entity: set(filter(None, values)) for entity, values in texts.items()}
    return CaseEvidence(
        **vars(explain(runtime, read_answers(connection, [alert.seq])[alert.seq])),
        event=event,
        fraud=focus.fraud,
        earlier=len(past),
        comparisons=compare(naming, event, past),
        detailed=detailed,
        timeline=timeline,
        known_frauds=len(frauds),
        latest_frauds=_payments(runtime, log, frauds[:_FRAUDS]),
        links=sorted(links, key=lambda link: (not link.is_own, -link.frauds, link.label)),
        listed=lists.among(connection, own),
        neighbourhood=around(log, naming, case.customer, seen, now),
    )


def _payments(runtime: Service, log: Log, seqs: Sequence[int]) -> list[Payment]:
    """Latest first. They come from the log itself, since the index of payments may lag."""
    ids = [event.id or "" for event in log.transactions(seqs).values()]
    answers = read_answers(log.connection, seqs)
    alerts = {alert.seq: alert for alert in cases.find_alerts(log.connection, seqs)}
    found = []
    for entries in log.about(ids).values():
        seq, record = entries[0].seq, transaction_record(entries)
        fraud = reported_by_now(record, runtime.bundle.label_delay, runtime.now)
        found.append(
            Payment(seq, record.event, answers.get(seq), alerts.get(seq), status_of(entries), fraud)
        )
    return sorted(found, key=lambda one: (-one.event.time, -one.seq))


def _norm(runtime: Service, log: Log, customer: int, focus: Payment) -> list[Event]:
    """The customer's own earlier payments: those that went through, and are no known fraud."""
    seqs, past = of_customer(log.connection, customer, focus.seq, _MOST_SEARCHED), list[Event]()
    for first in range(0, len(seqs), _PAST):
        past += [
            one.event
            for one in _payments(runtime, log, seqs[first : first + _PAST])
            if one.event.time < focus.event.time
            and not (one.fraud or one.was_stopped or (one.alert and one.alert.action is None))
        ]
        if len(past) >= _PAST:
            break
    return past[:_PAST]


def _known_frauds(connection: sa.Connection, customer: int, now: int) -> Sequence[int]:
    link = fraud_links.c
    query = sa.select(link.seq).where(link.key == customer, link.known_at <= now)
    return connection.scalars(query.order_by(link.seq.desc())).all()


def _keys(
    naming: EntityKeys, texts: dict[Entity, list[str | None]]
) -> dict[int, tuple[Entity, str]]:
    return {
        naming.key(entity, text): (entity, label(text))
        for entity, own in texts.items()
        for text in filter(None, own)
    }
