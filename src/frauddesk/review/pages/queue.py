"""The queue, and taking the next case from it."""

import math
import re
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from starlette.responses import Response

from frauddesk.config.durations import DAY, parse_duration
from frauddesk.data.masking import CARD_SHAPE
from frauddesk.data.values.times import local_time
from frauddesk.errors import InputError
from frauddesk.review import queue
from frauddesk.review.pages.request import PAGE_LENGTH, PageRequest, Service
from frauddesk.store import cases, incidents
from frauddesk.store.log import Log, LogSession, find_transaction

_LONGEST_SEARCH = 300


def show(visit: PageRequest) -> Response:
    if not visit.is_analyst:
        return visit.go_to("/payments")
    least = None
    with suppress(ValueError):
        least = number if math.isfinite(number := float(visit.secret("least"))) else None
    key = "" if visit.key("key") is None else visit.secret("key")
    wanted = queue.Search(
        view=visit.choice("view", queue.VIEWS),
        order=visit.choice("order", queue.ORDERS),
        text=visit.text("q")[:_LONGEST_SEARCH],
        customer=visit.key("key"),
        seq=visit.number("seq"),
        least_amount=least,
    )
    with visit.runtime.database.reading() as connection:
        total, rows = queue.search(connection, wanted, visit.name, visit.start, PAGE_LENGTH)
        backlog, load = queue.backlog(connection), todays_load(visit.runtime, connection)
        saved = cases.find(connection, visit.number("saved") or 0)
        attacks = incidents.ongoing(connection)
    filters = {"view": wanted.view, "order": wanted.order, "q": wanted.text, "key": key}
    filters |= {"seq": str(wanted.seq or ""), "least": "" if least is None else f"{least:.12g}"}
    return visit.page(
        "queue.html",
        cases=rows,
        total=total,
        filters=filters,
        backlog=backlog,
        load=load,
        saved=saved,
        attacks=attacks,
        none_free=bool(visit.secret("none")),
    )


def narrow(visit: PageRequest) -> Response:
    """The form is posted, so that a whole card number reaches no address, history or proxy log."""
    naming, written = visit.naming, visit.secret("q").strip()[:_LONGEST_SEARCH]
    key = seq = None
    if written and written == visit.secret("was"):
        key, seq = visit.secret("key"), visit.number("seq")
    elif written:
        with suppress(InputError):
            if naming.customer:
                key = f"{naming.key(naming.customer, naming.typed(naming.customer, written)):016x}"
        with visit.runtime.database.reading() as connection:
            entries = find_transaction(Log(connection), naming.cards.hide(written))
        seq = entries[0].seq if entries else None
    plain = {name: visit.text(name)[:_LONGEST_SEARCH] for name in ("view", "order", "q", "least")}
    is_card = any(
        c.kind == "card" for n, c in naming.schema.columns.items() if n in naming.customer
    )
    if is_card and re.fullmatch(CARD_SHAPE, written):  # a mistyped number gives most of it away
        plain["q"] = re.sub("[0-9]", "*", written[:-4]) + written[-4:]
    return visit.go_to("/", **plain, key=key, seq=seq)


def claim_next(visit: PageRequest, saved: int | None = None) -> Response:
    lapse, skip = parse_duration(visit.runtime.settings.claim_lapse), visit.number("skip")
    case = visit.write(
        lambda session: cases.claim_next(session.log.connection, visit.name, lapse, skip)
    )
    return (
        visit.go_to(f"/cases/{case}", saved=saved)
        if case
        else visit.go_to("/", none=1, saved=saved)
    )


def release(visit: PageRequest) -> Response:
    """Only the page's own case, since the analyst may have taken another in another tab."""

    def let_go(session: LogSession) -> None:
        case = cases.find(session.log.connection, visit.number("case") or 0)
        if case is not None and case.claimed_by == visit.name:
            cases.release(session.log.connection, visit.name)

    visit.write(let_go)
    return visit.go_to("/")


def todays_load(runtime: Service, connection: sa.Connection) -> dict[str, Any] | None:
    """Reviews against capacity, on the day of the latest transactions."""
    if (now := runtime.now) is None:
        return None
    day = local_time(runtime.bundle.reading.clock, now) // DAY
    capacity = runtime.bundle.policy.capacity_on(day)
    return {"now": now, "reviews": queue.reviews_on(connection, day), "capacity": capacity}
