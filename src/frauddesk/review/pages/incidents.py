"""The incidents' pages: their list, and for each its curve, its traits and what got through."""

import math
from dataclasses import dataclass
from typing import Any

from sqlglot import exp
from starlette.responses import Response

from frauddesk.config.durations import DAY, HOUR, MINUTE, SECOND
from frauddesk.data.events import Event
from frauddesk.review.incidents import Description
from frauddesk.review.pages.request import PageError, PageRequest
from frauddesk.store import incidents, policies
from frauddesk.store.cards import shown
from frauddesk.store.log import Log

_LISTED = 20
_MOST_READ = 20_000  # transactions around an incident
_MOST_SHOWN = 50
_MOST_BARS = 60
_PAUSES_BEFORE = 50  # between attempts, for which the page looks back from the first hit
_STEPS = (SECOND, 5 * SECOND, 15 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY)


@dataclass
class Bar:
    """The transactions of one stretch of the curve."""

    start: int
    stopped: int = 0
    through: int = 0
    others: int = 0

    @property
    def total(self) -> int:
        return self.stopped + self.through + self.others


def show_list(visit: PageRequest) -> Response:
    schema, before = visit.runtime.bundle.reading, visit.number("before")
    with visit.runtime.database.reading() as connection:
        book, rows = Log(connection), incidents.latest(connection, _LISTED + 1, before)
        listed = [Description.of(book, schema, row) for row in rows[:_LISTED]]
    guarded = any(rule.is_guard for rule in visit.runtime.bundle.policy.rules.rules)
    more = len(rows) > _LISTED
    return visit.page("incidents.html", incidents=listed, more=more, guarded=guarded)


def show(visit: PageRequest) -> Response:
    with visit.runtime.database.reading() as connection:
        if (row := incidents.find(connection, visit.number("incident") or 0)) is None:
            raise PageError(404, "There is no such incident", "Its transactions may be erased.")
        book = Log(connection)
        described = Description.of(book, visit.runtime.bundle.reading, row)
        # An attack begins before its guard trips.
        pause = (row.last - row.began) // max(row.attempts - 1, 1)
        lead = max(min(row.look_back, _PAUSES_BEFORE * pause), 5 * MINUTE)
        around = incidents.traffic(connection, row.began - lead, row.last, _MOST_READ)
        events = book.transactions([one.seq for one in around])
        version = policies.latest(book)
    length = row.last - row.began + lead
    step = next((s for s in _STEPS if length < s * _MOST_BARS), length // _MOST_BARS + 1)
    first = (row.began - lead) // step
    bars = [Bar(number * step) for number in range(first, row.last // step + 1)]
    through: list[tuple[Event, Any]] = []
    for one in around:
        event = events[one.seq]
        bar = bars[event.time // step - first]
        if one.incident != row.id and not described.likeness.fits(event):
            bar.others += 1
        elif _was_stopped(one):
            bar.stopped += 1
        else:
            bar.through += 1
            through.append((event, one))
    return visit.page(
        "incident.html",
        incident=described,
        bars=bars,
        step=step,
        through=through[:_MOST_SHOWN],
        money_through=sum(event.amount or 0 for event, _ in through),
        cut_at=len(around) if len(around) == _MOST_READ else None,
        rule=_rule_form(described, version),
    )


def _was_stopped(decided: Any) -> bool:
    unpassed = decided.decision == "challenge" and decided.challenge != "passed"
    return not decided.shadow and (decided.decision == "decline" or unpassed)


def _rule_form(described: Description, version: policies.Version) -> dict[str, Any] | None:
    """The Policy page's fields for a rule against the attack. It replaces an earlier one."""
    if (when := _condition(described)) is None:
        return None
    name = f"incident {described.row.id}"
    replaces = name if any(rule.name == name for rule in version.written.rules) else ""
    rule = {"name": name, "when": when, "action": "decline"}
    return rule | {"change": "rule", "replaces": replaces, "based_on": version.number}


def _condition(described: Description) -> str | None:
    """A rule's condition that matches the attempts. A rule can't name a card number."""
    small = described.likeness.small
    for trait in described.likeness.traits:
        if any(shown(value) != value for value in trait.values):
            continue
        is_number = described.schema.columns[trait.column].kind == "number"
        values = [exp.Literal(this=value, is_string=not is_number) for value in trait.values]
        condition = exp.column(trait.column, quoted=True).isin(*values).sql()
        # Where good customers have these values too, the amount narrows it.
        return (
            f"{condition} AND amount <= {math.ceil(small[0])}"
            if small and trait.usual
            else condition
        )
    return None
