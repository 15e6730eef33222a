"""What the case page shows of one alert and its customer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

import sqlalchemy as sa

from frauddesk.bundle.live.answer import Answer, explained, with_reasons
from frauddesk.data.events import Event
from frauddesk.models.reasons import Reason
from frauddesk.policy.rules import is_rule
from frauddesk.service.console.neighbourhood import Neighbourhood, around
from frauddesk.service.console.norm import Comparison, compare
from frauddesk.service.console.visit import Service
from frauddesk.store import lists, sightings, standing
from frauddesk.store.decisions import read_answers
from frauddesk.store.entities import Entity, Naming, label
from frauddesk.store.log import Log, dossier_of

_PAST, _TIMELINE = 200, 40  # transactions
_BARS, _TIMELINE_COLUMNS = 6, 2
_JUST_REPORTED = 1_000  # reports since the last transaction are dated microseconds after it


@dataclass(frozen=True)
class Step:
    seq: int
    event: Event
    details: list[str]
    decision: str | None  # None for one that was loaded as history
    fraud: bool | None


@dataclass(frozen=True)
class Link:
    entity: Entity
    label: str
    is_own: bool  # it is on the alert itself, and not only on the customer's other payments
    frauds: int
    customers: int


@dataclass(frozen=True)
class Evidence:
    event: Event
    answer: Answer
    remarks: list[str]  # the rules that matched, and what is unusual if that is why it is here
    bars: list[Reason]  # what moved the score most, either way
    other_bars: list[Reason]
    fraud: bool | None  # by the reports known so far
    earlier: int
    comparisons: list[Comparison]
    detailed: list[Entity]  # the entities in each step's `details`
    timeline: list[Step]
    links: list[Link]
    listed: Sequence[Any]
    neighbourhood: Neighbourhood


def gather(runtime: Service, connection: sa.Connection, case: Any, alert: Any) -> Evidence:
    log, naming = Log(connection), runtime.casework.naming(runtime.bundle)
    latest = sightings.of_customer(connection, case.customer, log.head, _TIMELINE)
    before = sightings.of_customer(connection, case.customer, alert.seq, _PAST + 1)
    events = log.transactions(sorted({alert.seq, *latest, *before}))
    event = events[alert.seq]
    shown = sorted({alert.seq, *latest} & events.keys(), key=lambda seq: (-events[seq].time, -seq))
    recent = [events[seq] for seq in shown]

    delay, answers = runtime.bundle.label_delay, read_answers(connection, shown)
    frauds = {
        entries[0].seq: standing.reported_by_now(dossier_of(entries), delay, runtime.now)
        for entries in log.about([one.id or "" for one in recent]).values()
    }
    detailed = [one for one in naming.entities if one != naming.customer][:_TIMELINE_COLUMNS]
    texts = {entity: naming.texts(entity, recent) for entity in naming.entities}
    timeline = [
        Step(
            seq,
            events[seq],
            [label(texts[entity][row] or "") for entity in detailed],
            answers[seq].decision if seq in answers else None,
            frauds.get(seq),
        )
        for row, seq in enumerate(shown)
    ]
    bundle = runtime.bundle_of(answers[alert.seq].model)
    answer = with_reasons(bundle, answers[alert.seq])
    reasons = explained(bundle, answer).reasons
    bars = sorted(filterfalse(is_rule, reasons), key=lambda bar: -abs(bar.contribution))
    now = (runtime.now or 0) + _JUST_REPORTED
    # What was reported as fraud is not the customer's own habit.
    past = [one for seq, one in events.items() if one.time < event.time and not frauds.get(seq)]
    own = _keys(naming, {entity: naming.texts(entity, [event]) for entity in naming.entities})
    keys = _keys(naming, texts)
    links = [
        Link(*keys[row.key], row.key in own, row.frauds, row.customers)
        for row in standing.shared_with_fraud(connection, keys, case.customer, now)
    ]
    seen = {entity: set(filter(None, values)) for entity, values in texts.items()}
    return Evidence(
        event=event,
        answer=answer,
        remarks=[reason.text for reason in answer.reasons if is_rule(reason) or answer.explored],
        bars=sorted(bars[:_BARS], key=lambda bar: -bar.contribution),
        other_bars=bars[_BARS:],
        fraud=frauds.get(alert.seq),
        earlier=len(past),
        comparisons=compare(naming, event, past),
        detailed=detailed,
        timeline=timeline,
        links=sorted(links, key=lambda link: (not link.is_own, -link.frauds, link.label)),
        listed=lists.among(connection, own),
        neighbourhood=around(log, naming, case.customer, seen, now),
    )


def _keys(naming: Naming, texts: dict[Entity, list[str | None]]) -> dict[int, tuple[Entity, str]]:
    return {
        naming.key(entity, text): (entity, label(text))
        for entity, own in texts.items()
        for text in filter(None, own)
    }
