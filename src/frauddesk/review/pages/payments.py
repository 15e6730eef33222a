"""The list of payments, with its filters and its export."""

import math
from dataclasses import replace
from datetime import date

from starlette.responses import Response

from frauddesk.config.durations import DAY
from frauddesk.data.clock import UNIT_LENGTHS
from frauddesk.data.masking import quoted
from frauddesk.data.values.times import from_wall
from frauddesk.errors import InputError
from frauddesk.policy.actions import DECISIONS
from frauddesk.review import lookup, payments
from frauddesk.review.exports import payment_pages
from frauddesk.review.pages.lead import download, require_whole_index
from frauddesk.review.pages.request import PAGE_LENGTH, PageRequest
from frauddesk.review.payments import NO_DECISION, OUTCOMES, PaymentFilter
from frauddesk.store import cases
from frauddesk.store.log import Log

_FILTERS = ("decision", "rule", "outcome", "from", "to", "least", "most", "entity", "case")
_MOST_COUNTED = 1_000
_LATEST_TIME = 2**62


def show(visit: PageRequest) -> Response:
    is_whole, problem, named, rows = visit.follow_log(), None, None, []
    with visit.runtime.database.reading() as connection:
        log = Log(connection)
        after = payments.row_of(log, visit.number("after") or 0, None)
        try:
            wanted, named = _wanted(visit, log)
            rows = list(payments.find(log, wanted, _MOST_COUNTED + 1, after))
        except InputError as error:
            problem = str(error)
        listed, rules = payments.read(log, rows[:PAGE_LENGTH]), payments.rules_hit(connection)
        case = cases.find(connection, visit.number("case") or 0)
    given = _given(visit)
    return visit.page(
        "payments.html",
        problem=problem,
        is_whole=is_whole,
        filters=given,
        is_filtered=any(given.values()),
        entity=named,
        case=case,
        decisions=DECISIONS
        if given["decision"] == "challenge"
        else visit.runtime.bundle.policy.decisions,
        rules=sorted({*rules, given["rule"]} - {""}),
        payments=listed,
        count=min(len(rows), _MOST_COUNTED),
        worth=None if len(rows) > _MOST_COUNTED else sum(row.amount or 0 for row in rows),
        is_first=after is None,
        older=rows[PAGE_LENGTH - 1].seq if len(rows) > PAGE_LENGTH else None,
    )


def export(visit: PageRequest) -> Response:
    require_whole_index(visit)
    with visit.runtime.database.reading() as connection:
        wanted, _ = _wanted(visit, Log(connection))
    chosen = ", ".join(f"{name} {value}" for name, value in _given(visit).items() if value)
    return download(
        visit,
        "payments",
        lambda connection: payment_pages(Log(connection), visit.runtime.bundle, wanted),
        f"payments ({chosen or 'all'})",
    )


def _given(visit: PageRequest) -> dict[str, str]:
    key = visit.key("entity")  # whose digits could pass for a card's
    own = {"entity": "" if key is None else f"{key:016x}"}
    return {name: visit.text(name) for name in _FILTERS} | own


def _wanted(visit: PageRequest, log: Log) -> tuple[PaymentFilter, lookup.Named | None]:
    wanted = PaymentFilter(
        visit.runtime.now,
        decision=visit.choice("decision", ("", *DECISIONS, NO_DECISION)),
        rule=visit.text("rule"),
        outcome=visit.choice("outcome", ("", *OUTCOMES)),
        since=_moment(visit, "from", is_end=False),
        until=_moment(visit, "to", is_end=True),
        least=_figure(visit, "least"),
        most=_figure(visit, "most"),
        entity=visit.key("entity"),
        case=visit.number("case"),
    )
    ranges = {"period": (wanted.since, wanted.until), "amount": (wanted.least, wanted.most)}
    for name, (low, high) in ranges.items():
        if low is not None and high is not None and (low > high or (name, low) == ("period", high)):
            raise InputError(f"The {name} ends before it starts. Swap the two.")
    if wanted.entity is None:
        return wanted, None
    if (found := lookup.identify(log, visit.naming, wanted.entity)) is None:
        raise InputError("Nothing is stored about that entity any more. Clear the filters.")
    return replace(wanted, is_customer=found[0].entity == visit.naming.customer), found[0]


def _figure(visit: PageRequest, name: str) -> float | None:
    if not (written := visit.text(name)):
        return None
    try:
        number = float(written)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"Can't read {quoted(written[:40])} as a number. Write it like 1250.50.")
    return number


def _moment(visit: PageRequest, name: str, *, is_end: bool) -> int | None:
    """Both ends count: a day to its last moment, in the model's time zone."""
    clock, written = visit.runtime.bundle.reading.clock, visit.text(name)
    if not written:
        return None
    if clock.counts:
        moment = (_figure(visit, name) or 0) * UNIT_LENGTHS[clock.counts]
        return round(max(min(moment, _LATEST_TIME), -_LATEST_TIME)) + is_end
    try:
        day = date.fromisoformat(written)
    except ValueError:
        problem = f"Can't read {quoted(written[:40])} as a date. Write it like 2025-03-31."
        raise InputError(problem) from None
    day = min(max(day, date(1900, 1, 1)), date(2200, 1, 1))
    return from_wall(clock.zone, ((day - date(1970, 1, 1)).days + is_end) * DAY)
