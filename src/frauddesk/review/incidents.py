"""Opens and closes a service's incidents, and says what each one is."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from frauddesk.config.durations import SECOND
from frauddesk.config.serving import Serving
from frauddesk.data.clock import Clock, utc_datetime
from frauddesk.data.schema import Schema
from frauddesk.engine.incidents import (
    ALARM,
    QUIET,
    GuardHit,
    HitFinder,
    Incident,
    IncidentTracker,
    Likeness,
)
from frauddesk.policy.rules import RuleSet
from frauddesk.store import deliveries, incidents
from frauddesk.store.cards import shown
from frauddesk.store.database import Database, wall_clock
from frauddesk.store.incidents import Progress
from frauddesk.store.log import Log, LogSession, Write
from frauddesk.wording import counted, percent

log = logging.getLogger(__name__)

_AT_ONCE = 2_000  # entries of the log
_RECALLED = 50_000  # entries whose hits a replica reads again when it takes over
_SETTLING = 5 * SECOND  # so that hits which arrive late don't each open an incident
_ATTEMPTS_READ, _ORDINARY_READ = 300, 500


class IncidentWatch:
    """Follows the stored decisions, whichever replica made them, and groups their guards' hits.

    All that it knows can be read again from the database, so any replica can take over.
    """

    def __init__(self, database: Database, settings: Serving, write: Write) -> None:
        self._database, self._settings, self._write = database, settings, write
        self._tracker: IncidentTracker | None = None
        self._finding: tuple[RuleSet, HitFinder] | None = None
        self._stored, self._seq = Progress(), 0

    def step(self, rules: RuleSet, now: int | None) -> bool:
        """Returns whether there are more decisions to search. `now` goes by the transactions."""
        if self._finding is None or self._finding[0] is not rules:
            self._finding = rules, HitFinder(rules)
        finder, joined = self._finding[1], defaultdict[int, set[int]](set)
        # Until this step is stored, the tracker is ahead of the database.
        tracker, self._tracker = self._tracker, None
        with self._database.reading() as connection:
            book, stored = Log(connection), incidents.progress(connection)
            rows = {row.id: row for row in incidents.ongoing(connection)}
            if tracker is None or stored != self._stored or self._seq > book.head:
                recent = _hits(book, finder, max(stored.seq - _RECALLED, 0), stored.seq)
                ongoing = map(incidents.as_incident, rows.values())
                tracker = IncidentTracker(stored.next_id, ongoing, (h for hs in recent for h in hs))
                self._stored, self._seq = stored, stored.seq
            tracker.open = {id_: one for id_, one in tracker.open.items() if id_ in rows}
            # Loaded history has no decisions, and an attack must not wait while it is searched.
            first = incidents.next_decided(connection, self._seq) or book.head
            until = min(first - 1 + _AT_ONCE, book.head)
            for hits in _hits(book, finder, self._seq, until):
                for hit in tracker.add(hits):
                    joined[hit.incident or 0].add(hit.seq)
        idle = [row for row in rows.values() if row.id not in joined and until == book.head]
        ended = [row.id for row in idle if _has_ended(row, now)]
        if joined or ended or until - stored.seq >= _AT_ONCE:
            grown = [(tracker.open[id_], seqs) for id_, seqs in sorted(joined.items())]
            reached = Progress(until, max([stored.next_id, *(id_ + 1 for id_ in joined)]))
            if not self._write(lambda session: self._save(session, grown, ended, reached)):
                return True
            self._stored = reached
        self._tracker, self._seq = tracker, until
        return until < book.head

    def _save(
        self,
        session: LogSession,
        grown: list[tuple[Incident, set[int]]],
        ended: list[int],
        reached: Progress,
    ) -> bool:
        connection = session.log.connection
        if incidents.progress(connection) != self._stored:
            return False  # another replica got there first
        incidents.set_progress(connection, reached)
        news = []
        for incident, seqs in grown:
            before = incidents.find(connection, incident.id)
            incidents.grow(connection, incident, seqs)
            if before is None:
                news.append((incident.id, "opened"))
            elif ALARM in incident.guards and ALARM not in orjson.loads(before.guards):
                news.append((incident.id, "stood_down"))
        still_open = {row.id for row in incidents.ongoing(connection)}
        for id_ in still_open.intersection(ended):
            incidents.close(connection, id_)
            news.append((id_, "closed"))
        for id_, event in news:
            log.warning(
                "An incident has changed", extra={"facts": {"incident": id_, "event": event}}
            )
            fields = {"type": "incident", "event": event, "incident": id_}
            if self._settings.webhook:
                deliveries.add(connection, 0, fields)
            if self._settings.chat_webhook:
                deliveries.add(connection, 0, fields, deliveries.CHAT)
        return True


def _hits(book: Log, finder: HitFinder, after: int, until: int) -> Iterator[list[GuardHit]]:
    rows = incidents.guarded(book.connection, after, until) if until > after else ()
    events = book.transactions([row.seq for row in rows])
    for row in rows:
        reasons = [reason["feature"] for reason in orjson.loads(row.reasons)]
        hits = finder.hits(row.seq, events[row.seq], reasons) if row.seq in events else []
        for hit in hits:
            hit.incident = row.incident
        yield hits


def _has_ended(row: Any, now: int | None) -> bool:
    """By the transactions' clock or, if none arrive, by the wall's."""
    quiet, idle = incidents.as_incident(row).quiet, wall_clock() - row.grew_at
    return bool(idle > quiet or (idle > _SETTLING and now is not None and now - row.last > quiet))


@dataclass(frozen=True)
class Description:
    """A stored incident, with what its transactions share."""

    row: Any
    likeness: Likeness
    schema: Schema

    @classmethod
    def of(cls, book: Log, schema: Schema, row: Any) -> "Description":
        own = book.transactions(incidents.sample(book.connection, row, _ATTEMPTS_READ))
        earlier = incidents.ordinary(book.connection, row.began - QUIET, _ORDINARY_READ)
        ordinary = book.transactions(earlier)
        return cls(row, Likeness.of(schema, [*own.values()], [*ordinary.values()]), schema)

    @property
    def guards(self) -> list[str]:
        return [name for name in orjson.loads(self.row.guards) if name != ALARM]

    @property
    def stood_down(self) -> bool:
        return ALARM in orjson.loads(self.row.guards)

    def fields(self) -> dict[str, Any]:
        """Those of a `messages.Incident`."""
        row, clock = self.row, self.schema.clock
        return {
            "id": row.id,
            "status": "closed" if row.closed_at else "open",
            "began": _time(clock, row.began),
            "last_attempt": _time(clock, row.last),
            "opened_at": utc_datetime(row.opened_at).isoformat(),
            "closed_at": row.closed_at and utc_datetime(row.closed_at).isoformat(),
            "attempts": row.attempts,
            "guards": self.guards,
            "stood_down": self.stood_down,
            "shared": [
                {"column": trait.column, "value": shown(value), "share": share, "usual": usual}
                for trait in self.likeness.traits
                for value, (share, usual) in trait.values.items()
            ],
        }

    def chat_text(self, event: str) -> str:
        """A chat is somebody else's server, so it is told of no transaction's values."""
        opening = f"frauddesk incident {self.row.id}"
        attempts = counted(self.row.attempts, "attempt")
        if event == "closed":
            return f"{opening} has ended, after {attempts}."
        tripped = ", ".join(_inert(name.removeprefix("guard: ")) for name in self.guards)
        lines = [f"{opening} is open: {attempts} so far tripped the guards."]
        lines += [f"Guards: {tripped}."] if tripped else []
        lines += [
            f"{percent(trait.share)} share {counted(len(trait.values), 'value')} of "
            f"{_inert(trait.column)}, against {percent(trait.usual)} of ordinary traffic."
            for trait in self.likeness.traits[:3]
        ]
        if self.stood_down:
            lines.append("The guards were declining returning customers, and stood down for them.")
        return "\n".join([*lines, "See Incidents on the desk."])


def message(book: Log, schema: Schema, delivery: Any) -> bytes | None:
    """The body of a message about an incident as it stands now, or None if it has been erased."""
    fields = orjson.loads(delivery.body)
    if (row := incidents.find(book.connection, fields["incident"])) is None:
        return None
    described = Description.of(book, schema, row)
    if delivery.id.startswith(deliveries.CHAT):
        return orjson.dumps({"text": described.chat_text(fields["event"])})
    return orjson.dumps(fields | {"incident": described.fields()})


def _inert(name: str) -> str:
    """As code, with nothing that a chat would take for a mention or a link."""
    return "`" + "".join(" " if c in "`<>@&" or not c.isprintable() else c for c in name) + "`"


def _time(clock: Clock, moment: int) -> str | float:
    value = clock.series(np.array([moment]))[0]
    return value if isinstance(value, float) else str(value.isoformat())
