"""The sequence-numbered log from which live state is built.

| kind | id | time | body |
| --- | --- | --- | --- |
| transaction | its own | of the event | the columns' typed values |
| outcome | its transaction's | when it became known, if dated | `fraud`, `source`, `stamped` |
| status | its transaction's | | `status`, `declined`, `unknowable`; the latest counts |
| verdict | its transaction's | when it was given | `fraud`, null if inconclusive; `source` |
| model | the model's | | `by`: start, promote or rollback |
| lists | | | empty: the desk's lists have changed |
| erasure | | | empty: earlier entries are gone, and state must be built without them |

A status is `declined` if features must take it so, which our own declines never are.
An outcome is `stamped` if it came live with no date, as a verdict does. Entries that
versions up to 0.2.0 wrote have no such mark, and count from their time.
Only the latest verdict counts, and "legitimate" can't overturn a fraud reported from outside.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import orjson
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.data.events import Event
from frauddesk.data.events.reports import Dossier, Report
from frauddesk.data.outcomes import UNDATED
from frauddesk.store.database import wall_clock
from frauddesk.store.sql import fact, in_parts, insert_rows, select, select_among, set_fact
from frauddesk.store.tables import log

TRANSACTION, OUTCOME, STATUS, MODEL = "transaction", "outcome", "status", "model"
VERDICT, LISTS, ERASURE = "verdict", "lists", "erasure"
VERDICT_SOURCE = "desk:verdict"  # the API refuses a source with a colon

_SYNONYMS = "renamed columns"
_ENTRIES = sa.select(log.c.seq, log.c.kind, log.c.id, log.c.time, log.c.amount, log.c.body)
_ABOUT = "SELECT seq, kind, id, time, amount, body FROM log WHERE id IN"
_AFTER = (
    "SELECT seq, kind, id, time, amount, body FROM log WHERE seq > ? AND seq <= ? "
    "ORDER BY seq LIMIT ?"
)
_HEAD = "SELECT seq, recorded_at FROM log ORDER BY seq DESC LIMIT 1"

Result = TypeVar("Result")


class Entry(NamedTuple):
    seq: int
    kind: str
    id: str
    time: int | None
    amount: float | None
    body: dict[str, Any]


class Log:
    """Append only within `Database.writing`. Entries reach the database on `flush`."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        last = next(iter(select(connection, _HEAD)), (0, 0))
        self.head: int = last[0]
        self.head_recorded_at: int = last[1]
        self.reported: set[str] = set()  # the ids whose outcomes or verdicts it has added
        self._pending: list[tuple[Any, ...]] = []
        self._now = wall_clock()

    @cached_property
    def synonyms(self) -> dict[str, tuple[str, ...]]:
        """See `Schema.synonyms`. A transaction that is read has its values under every name."""
        return read_synonyms(self.connection)

    def add_synonyms(self, names: tuple[str, ...]) -> None:
        self.synonyms = self.synonyms | dict.fromkeys(names, names)
        set_fact(self.connection, _SYNONYMS, orjson.dumps(self.synonyms).decode())

    def append(
        self,
        kind: str,
        id_: str,
        body: dict[str, Any],
        time: int | None = None,
        amount: float | None = None,
    ) -> int:
        self.head, self.head_recorded_at = self.head + 1, self._now
        text = orjson.dumps(body).decode()
        self._pending.append((self.head, kind, id_, time, amount, text, self._now))
        return self.head

    def add_outcome(self, id_: str, report: Report) -> None:
        known_at = None if report.known_at == UNDATED else report.known_at
        body = {"fraud": report.fraud, "source": report.source}
        self.append(OUTCOME, id_, body | {"stamped": True} if report.stamped else body, known_at)
        self.reported.add(id_)

    def add_verdict(self, id_: str, fraud: bool | None, known_at: int) -> None:
        body = {"fraud": fraud, "source": VERDICT_SOURCE, "stamped": True}
        self.append(VERDICT, id_, body, known_at)
        self.reported.add(id_)

    def add_status(self, id_: str, status: str, *, declined: bool) -> None:
        self.append(STATUS, id_, {"status": status, "declined": declined, "unknowable": False})

    def flush(self) -> None:
        if self._pending:
            insert_rows(self.connection, log, self._pending)
            self._pending = []

    def up_to(self, seq: int) -> "Log":
        """For reading the log as it was after an entry."""
        self.flush()
        earlier = copy(self)
        earlier.head, earlier._pending = seq, []
        return earlier

    def has(self, seq: int, recorded_at: int) -> bool:
        """A database that has lost commits gives their numbers to other entries."""
        query = sa.select(log.c.recorded_at).where(log.c.seq == seq)
        return bool(self.connection.scalar(query) == recorded_at)

    def about(self, ids: Collection[str]) -> dict[str, list[Entry]]:
        """The entries of each of these transactions that is known, its own first."""
        self.flush()
        found = defaultdict(list)
        for entry in sorted(self._entries(select_among(self.connection, _ABOUT, ids))):
            if entry.kind not in (MODEL, LISTS, ERASURE):
                found[entry.id].append(entry)
        return dict(found)

    def transactions(self, seqs: Sequence[int]) -> dict[int, Event]:
        return {
            entry.seq: dossier_of([entry]).event
            for part in in_parts(seqs)
            for entry in self._entries(self.connection.execute(_ENTRIES.where(log.c.seq.in_(part))))
        }

    def after(self, seq: int, most: int) -> list[Entry]:
        return self._entries(select(self.connection, _AFTER, (seq, self.head, most)))

    def switches(self) -> list[Entry]:
        return sorted(self._entries(self.connection.execute(_ENTRIES.where(log.c.kind == MODEL))))

    def _entries(self, rows: Iterable[Any]) -> list[Entry]:
        entries = [Entry._make((*row[:-1], orjson.loads(row[-1]))) for row in rows]
        for body in (entry.body for entry in entries if entry.kind == TRANSACTION):
            for name in self.synonyms.keys() & body.keys():
                body.update(dict.fromkeys(self.synonyms[name], body[name]))
        return entries


def read_synonyms(connection: sa.Connection) -> dict[str, tuple[str, ...]]:
    stored = orjson.loads(fact(connection, _SYNONYMS) or "{}")
    return {name: tuple(names) for name, names in stored.items()}


def dossier_of(entries: list[Entry]) -> Dossier:
    first, *later = entries
    dossier = Dossier(Event(first.id, first.time or 0, first.amount, first.body))
    verdict = None
    for entry in later:
        if entry.kind == OUTCOME:
            known_at = UNDATED if entry.time is None else entry.time
            said = entry.body
            dossier.reports.append(
                Report(said["fraud"], known_at, said["source"], bool(said.get("stamped")))
            )
        elif entry.kind == VERDICT:
            verdict = entry
        else:
            dossier.event.declined = entry.body["declined"]
            dossier.unknowable = entry.body["unknowable"]
    if verdict and (fraud := verdict.body["fraud"]) is not None:
        given = verdict.time or 0
        if fraud or not any(one.fraud and one.known_at <= given for one in dossier.reports):
            dossier.reports.append(Report(fraud, given, VERDICT_SOURCE, "stamped" in verdict.body))
    return dossier


def status_of(entries: list[Entry]) -> str | None:
    return next((entry.body["status"] for entry in reversed(entries) if entry.kind == STATUS), None)


class Session(Protocol):
    """One write to a running service's log, with its live state kept in step."""

    @property
    def log(self) -> Log: ...

    @property
    def bundle(self) -> Bundle: ...

    @property
    def now(self) -> int | None:
        """Going by the transactions."""

    def follow(self) -> None:
        """Bring the live state up to what has been appended."""


class Write(Protocol):
    """Runs brief work in the service's next write, and waits until that is durable."""

    def __call__(self, work: Callable[[Session], Result]) -> Result: ...
