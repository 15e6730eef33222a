"""The search on every page, the page of one entity, and blocking one for a while."""

import re

from starlette.responses import Response

from frauddesk.config.durations import DAY
from frauddesk.data.masking import CARD_SHAPE
from frauddesk.errors import InputError
from frauddesk.review import lookup, payments
from frauddesk.review.pages.request import BLOCK_DAYS, PAGE_LENGTH, PageError, PageRequest
from frauddesk.store import lists
from frauddesk.store.log import Log, LogSession

_LONGEST_SEARCH = 300
_INVISIBLE = re.compile("[\u200b-\u200f\ufeff]")  # which come along when an id is copied


def search(visit: PageRequest) -> Response:
    """The form is posted, so that a whole card number reaches no address, history or proxy log.
    A search that finds one thing goes straight to it."""
    written = _INVISIBLE.sub("", visit.secret("q")).strip()[:_LONGEST_SEARCH]
    if not written:
        return visit.go_to("/payments")
    is_whole, naming = visit.follow_log(), visit.naming
    with visit.runtime.database.reading() as connection:
        found = lookup.search(Log(connection), naming, written, visit.runtime.now)
    if len(found) == 1 and is_whole:
        paths = [f"/payments/{payment.seq}" for payment in found.payments]
        paths += [f"/entities/{named.key:016x}" for named in found.entities]
        paths += [
            f"/cases/{one.id}" for one in found.cases if visit.is_analyst or not one.chain_status
        ]
        if paths:
            return visit.go_to(paths[0])
    # Even a mistyped card number gives most of it away.
    safe = re.sub(CARD_SHAPE, lambda card: _ending(card[0]), written)
    if visit.request.method == "POST" and safe == written == visit.text("q"):
        return visit.go_to("/search", q=safe)
    return visit.page("search.html", searched=safe, found=found, is_whole=is_whole)


def _ending(card: str) -> str:
    return re.sub(r"\d", "*", card[:-4]) + card[-4:]


def show(visit: PageRequest, problem: str | None = None) -> Response:
    is_whole, key = visit.follow_log(), visit.key("entity")
    with visit.runtime.database.reading() as connection:
        log = Log(connection)
        profile = None if key is None else lookup.profile(log, visit.naming, key, visit.runtime.now)
        if profile is None:
            advice = "Search for its value. Erasure and retention remove its payments for good."
            raise PageError(404, "Nothing is stored about this", advice)
        timeline = payments.read(log, profile.rows[:PAGE_LENGTH])
    return visit.page(
        "entity.html",
        problem=problem,
        done=blocked_notice(visit),
        is_whole=is_whole,
        profile=profile,
        payments=timeline,
        most_linked=lookup.MOST_LINKED,
    )


def block(visit: PageRequest) -> Response:
    try:
        result = add_block(visit, visit.note("reason"))
    except InputError as error:
        return show(visit, str(error))
    return visit.go_to(f"/entities/{visit.path['entity']}", blocked=result)


def add_block(visit: PageRequest, reason: str) -> str:
    """Block the form's `entity` for its `days`. Returns what `blocked_notice` takes."""
    naming, key, days = visit.naming, visit.key("entity"), visit.number("days") or 0
    if not 1 <= days <= max(BLOCK_DAYS):
        raise InputError(f"Block for 1 to {max(BLOCK_DAYS)} days. An admin can list it for longer.")
    if not reason:
        raise InputError("Give a reason, for whoever finds this entry later.")
    visit.follow_log()
    with visit.runtime.database.reading() as connection:
        found = None if key is None else lookup.identify(Log(connection), naming, key)
    if found is None or not (text := found[1]):
        raise InputError("Choose what to block, from a payment that is still stored.")
    named = found[0]

    def add(session: LogSession) -> lists.Added:
        # The block would replace the entry, which would then be gone when the block ends.
        listed = lists.among(session.log.connection, naming.every_key(named.entity, text))
        for entry in (one for one in listed if one.action == "allow"):
            raise InputError(
                f"{entry.author} put {entry.label} on the allow list, so nothing was blocked. "
                f"An admin can remove entry {entry.id} first."
            )
        return lists.block(
            session.log,
            naming,
            named.entity,
            text,
            length=days * DAY,
            reason=reason,
            author=visit.name,
        )

    return "already" if visit.write(add).kept else "now"


def blocked_notice(visit: PageRequest) -> str | None:
    return {
        "now": "The block is in force, from the very next payment.",
        "already": "It is blocked for longer already, and was left so.",
    }.get(visit.secret("blocked"))
