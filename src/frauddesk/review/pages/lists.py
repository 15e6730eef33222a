"""The allow and block lists."""

from starlette.responses import Response

from frauddesk.config.durations import DAY
from frauddesk.errors import InputError
from frauddesk.review.pages.request import PAGE_LENGTH, PageRequest
from frauddesk.store import lists
from frauddesk.store.entities import Entity, label, own_spelling
from frauddesk.store.log import Log

_LONGEST_VALUE, _MOST_DAYS = 300, 3_650
_DONE = {"added": "The entry is in force.", "removed": "The entry is removed."}


def show(visit: PageRequest, problem: str | None = None) -> Response:
    with visit.runtime.database.reading() as connection:
        total, entries = lists.latest(connection, visit.start, PAGE_LENGTH)
    offered = _of_transaction(visit)
    return visit.page(
        "lists.html",
        problem=problem,
        done=_DONE.get(visit.secret("done")),
        total=total,
        entries=[
            (entry, own_spelling(visit.naming.schema, lists.entity_of(entry))) for entry in entries
        ],
        entities={
            entity: label(offered.get(entity, "")) for entity in offered or visit.naming.entities
        },
        seq=visit.number("seq") if offered else None,
        most_days=_MOST_DAYS,
    )


def add(visit: PageRequest) -> Response:
    naming, action = visit.naming, visit.secret("action")
    try:
        entity = {"+".join(one): one for one in naming.entities}.get(visit.secret("entity"))
        if entity is None or action not in lists.ACTIONS:
            raise InputError("Choose the list, and what to put on it.")
        if not (reason := visit.note("reason")):
            raise InputError("Give a reason, for whoever finds this entry later.")
        days = visit.number("days")
        if visit.text("days") and not 1 <= (days or 0) <= _MOST_DAYS:
            raise InputError(f"Give 1 to {_MOST_DAYS:,} days, or none for an entry that stays.")
        if len(written := visit.secret("value").strip()) > _LONGEST_VALUE:
            raise InputError(f"The value is over the limit of {_LONGEST_VALUE} characters.")
        text = _of_transaction(visit).get(entity) or naming.typed(entity, written)
    except InputError as error:
        return show(visit, str(error))
    length = days * DAY if days else None
    visit.write(
        lambda session: lists.add(
            session.log,
            naming,
            entity,
            text,
            action=action,
            reason=reason,
            length=length,
            author=visit.name,
        )
    )
    return visit.go_to("/lists", done="added")


def remove(visit: PageRequest) -> Response:
    entry = visit.number("entry") or 0
    try:
        visit.write(lambda session: lists.remove(session.log, entry, visit.name))
    except InputError as error:
        return show(visit, str(error))
    return visit.go_to("/lists", done="removed")


def _of_transaction(visit: PageRequest) -> dict[Entity, str]:
    """The entities of the transaction that the lead came from, whose card nobody can type."""
    with visit.runtime.database.reading() as connection:
        events = list(Log(connection).transactions([visit.number("seq") or 0]).values())
    naming = visit.naming
    return {one: text for one in naming.entities for text in naming.texts(one, events) if text}
