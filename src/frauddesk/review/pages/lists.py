"""The allow and block lists."""

from collections.abc import Sequence
from dataclasses import asdict

from starlette.responses import Response

from frauddesk.config.durations import DAY
from frauddesk.data.masking import quoted
from frauddesk.errors import InputError
from frauddesk.review.pages.request import PAGE_LENGTH, PageRequest
from frauddesk.store import lists
from frauddesk.store.entities import Entity, label, own_spelling
from frauddesk.store.list_matching import RECENT_DAYS, Entry, RecentMatches, recent_matches
from frauddesk.store.log import Log

_LONGEST_VALUE, _MOST_DAYS, _MOST_AT_ONCE = 300, 3_650, 10_000


def show(
    visit: PageRequest,
    problem: str | None = None,
    checked: Sequence[tuple[str, int | None]] = (),
    checked_against: int = 0,
) -> Response:
    with visit.runtime.database.reading() as connection:
        total, rows = lists.latest(connection, visit.start, PAGE_LENGTH)
    naming, offered = visit.naming, _of_transaction(visit)
    return visit.page(
        "lists.html",
        problem=problem,
        done=_done(visit),
        total=total,
        entries=[(row, own_spelling(naming.schema, lists.entity_of(row))) for row in rows],
        recent=_recent(visit, [Entry.of(row) for row in rows]),
        entities={one: label(offered.get(one, "")) for one in offered or lists.listable(naming)},
        seq=visit.number("seq") if offered else None,
        recent_days=RECENT_DAYS,
        most_days=_MOST_DAYS,
        checked=checked,
        checked_against=checked_against,
    )


def add(visit: PageRequest) -> Response:
    """Add the values or, if the lead only asks to `check` them, say what each would match."""
    naming, action = visit.naming, visit.secret("action")
    try:
        entity = {"+".join(one): one for one in lists.listable(naming)}.get(visit.secret("entity"))
        if entity is None or action not in lists.ACTIONS:
            raise InputError("Choose the list, and what to put on it.")
        texts = _texts(visit, entity, action)
        if visit.secret("check"):
            recent = _recent(visit, _drafts(visit, entity, action, texts))
            counts = [(lists.label_of(text), recent.each[n]) for n, text in enumerate(texts)]
            counts.sort(key=lambda count: -(count[1] or 0))
            return show(visit, checked=counts, checked_against=recent.transactions)
        if not (reason := visit.note("reason")):
            raise InputError("Give a reason, for whoever finds this entry later.")
        days = visit.number("days")
        if visit.text("days") and not 1 <= (days or 0) <= _MOST_DAYS:
            raise InputError(f"Give 1 to {_MOST_DAYS:,} days, or none for an entry that stays.")
        added = visit.write(
            lambda session: lists.add(
                session.log,
                naming,
                entity,
                texts,
                action=action,
                reason=reason,
                length=days * DAY if days else None,
                author=visit.name,
            )
        )
    except InputError as error:
        return show(visit, str(error))
    return visit.go_to("/lists", done="added", **{k: n or None for k, n in asdict(added).items()})


def remove(visit: PageRequest) -> Response:
    entry = visit.number("entry") or 0
    try:
        visit.write(lambda session: lists.remove(session.log, entry, visit.name))
    except InputError as error:
        return show(visit, str(error))
    return visit.go_to("/lists", done="removed")


def _texts(visit: PageRequest, entity: Entity, action: str) -> list[str]:
    """What to list. A value that looks like a mistake must have been seen lately."""
    if text := _of_transaction(visit).get(entity):
        return [text]
    lines = [line for one in visit.secret("value").splitlines() if (line := one.strip())]
    too_many = InputError(f"Add at most {_MOST_AT_ONCE:,} values at a time.")
    if len(lines) > _MOST_AT_ONCE:
        raise too_many
    if not (read := lists.read(visit.naming, entity, lines)):
        raise InputError("Give a value that is not blank, or several with one on each line.")
    if len(read) > _MOST_AT_ONCE:
        raise too_many
    if any(len(lists.label_of(text)) > _LONGEST_VALUE for text in read):
        raise InputError(f"A value is over the limit of {_LONGEST_VALUE} characters.")
    doubted = [text for text, doubt in read.items() if doubt]
    seen = _recent(visit, _drafts(visit, entity, action, doubted)).each
    for text in (text for place, text in enumerate(doubted) if not seen[place]):
        shown = quoted(lists.label_of(text))
        raise InputError(f"Nothing was added, since no recent payment has {shown}. {read[text]}")
    return list(read)


def _drafts(visit: PageRequest, entity: Entity, action: str, texts: Sequence[str]) -> list[Entry]:
    naming = visit.naming
    first = naming.first_spelling(entity)
    return [
        Entry(place, action, first, naming.key(entity, text), lists.label_of(text))
        for place, text in enumerate(texts)
    ]


def _recent(visit: PageRequest, entries: Sequence[Entry]) -> RecentMatches:
    with visit.runtime.database.reading() as connection:
        return recent_matches(connection, visit.naming, entries, visit.runtime.now)


def _done(visit: PageRequest) -> str | None:
    if (done := visit.secret("done")) != "added":
        return "The entry is removed." if done == "removed" else None
    entries, kept, allows = (visit.number(name) or 0 for name in ("entries", "kept", "allows"))
    said = {
        "The entry is in force." if entries == 1 else f"{entries:,} entries are in force.": entries,
        f"Blocked for longer already, and left so: {kept:,}.": kept,
        f"Taken off the allow list: {allows:,}.": allows,
    }
    return " ".join(words for words, count in said.items() if count)


def _of_transaction(visit: PageRequest) -> dict[Entity, str]:
    """The entities of the transaction that the lead came from, whose card nobody can type."""
    with visit.runtime.database.reading() as connection:
        events = list(Log(connection).transactions([visit.number("seq") or 0]).values())
    naming, entities = visit.naming, lists.listable(visit.naming)
    return {one: text for one in entities for text in naming.texts(one, events) if text}
