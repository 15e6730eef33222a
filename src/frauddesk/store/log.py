"""The sequence-numbered log from which live state is built, and outcomes that wait to join it.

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
from frauddesk.data.events.event import OutcomeReport, TransactionRecord
from frauddesk.data.outcomes import UNDATED
from frauddesk.store.database import wall_clock
from frauddesk.store.sql import fact, in_parts, insert_rows, select, select_among, set_fact
from frauddesk.store.tables import aliases, log, unmatched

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

_WAITING = "SELECT id, fraud, known_at, source, stamped FROM unmatched WHERE id IN"


class LogEntry(NamedTuple):
    """One numbered entry of the log."""

    seq: int
    kind: str
    id: str
    time: int | None
    amount: float | None
    body: dict[str, Any]


class Log:
    """The numbered log of transactions, outcomes and changes.

    Append only within `Database.writing`. Entries reach the database on `flush`.
    """

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        last = next(iter(select(connection, _HEAD)), (0, 0))
        self.head: int = last[0]
        self.head_recorded_at: int = last[1]
        self.reported: set[str] = set()  # the ids whose outcomes or verdicts it has added
        # Of those, the ones called legitimate, and from when if not from now.
        self.cleared: dict[str, int | None] = {}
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

    def add_outcome(self, id_: str, report: OutcomeReport) -> None:
        known_at = None if report.known_at == UNDATED else report.known_at
        body = {"fraud": report.fraud, "source": report.source}
        self.append(OUTCOME, id_, body | {"stamped": True} if report.stamped else body, known_at)
        self.reported.add(id_)
        if not report.fraud and known_at is not None:
            self.cleared[id_] = None if report.stamped else known_at

    def add_verdict(self, id_: str, fraud: bool | None, known_at: int) -> None:
        body = {"fraud": fraud, "source": VERDICT_SOURCE, "stamped": True}
        self.append(VERDICT, id_, body, known_at)
        if fraud is False:
            self.cleared[id_] = None
        self.reported.add(id_)

    def add_status(self, id_: str, status: str, *, declined: bool, in_review: bool = False) -> None:
        body = {"status": status, "declined": declined, "unknowable": False}
        self.append(STATUS, id_, body | {"in_review": True} if in_review else body)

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

    def about(self, ids: Collection[str]) -> dict[str, list[LogEntry]]:
        """The entries of each of these transactions that is known, its own first."""
        self.flush()
        found = defaultdict(list)
        for entry in sorted(self._entries(select_among(self.connection, _ABOUT, ids))):
            if entry.kind not in (MODEL, LISTS, ERASURE):
                found[entry.id].append(entry)
        return dict(found)

    def transactions(self, seqs: Sequence[int]) -> dict[int, Event]:
        return {
            entry.seq: transaction_record([entry]).event
            for part in in_parts(seqs)
            for entry in self._entries(self.connection.execute(_ENTRIES.where(log.c.seq.in_(part))))
        }

    def after(self, seq: int, most: int) -> list[LogEntry]:
        return self._entries(select(self.connection, _AFTER, (seq, self.head, most)))

    def switches(self) -> list[LogEntry]:
        return sorted(self._entries(self.connection.execute(_ENTRIES.where(log.c.kind == MODEL))))

    def _entries(self, rows: Iterable[Any]) -> list[LogEntry]:
        entries = [LogEntry._make((*row[:-1], orjson.loads(row[-1]))) for row in rows]
        for body in (entry.body for entry in entries if entry.kind == TRANSACTION):
            for name in self.synonyms.keys() & body.keys():
                body.update(dict.fromkeys(self.synonyms[name], body[name]))
        return entries


def read_synonyms(connection: sa.Connection) -> dict[str, tuple[str, ...]]:
    stored = orjson.loads(fact(connection, _SYNONYMS) or "{}")
    return {name: tuple(names) for name, names in stored.items()}


def transaction_record(entries: list[LogEntry]) -> TransactionRecord:
    first, *later = entries
    record = TransactionRecord(Event(first.id, first.time or 0, first.amount, first.body))
    verdict = None
    for entry in later:
        if entry.kind == OUTCOME:
            known_at = UNDATED if entry.time is None else entry.time
            said = entry.body
            record.reports.append(
                OutcomeReport(said["fraud"], known_at, said["source"], bool(said.get("stamped")))
            )
        elif entry.kind == VERDICT:
            verdict = entry
        else:
            record.event.declined = entry.body["declined"]
            record.event.refused_in_review = bool(entry.body.get("in_review"))
            record.unknowable = entry.body["unknowable"]
    if verdict and (fraud := verdict.body["fraud"]) is not None:
        given = verdict.time or 0
        if fraud or not any(one.fraud and one.known_at <= given for one in record.reports):
            record.reports.append(
                OutcomeReport(fraud, given, VERDICT_SOURCE, "stamped" in verdict.body)
            )
    return record


def status_of(entries: list[LogEntry]) -> str | None:
    return next((entry.body["status"] for entry in reversed(entries) if entry.kind == STATUS), None)


class LogSession(Protocol):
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

    def __call__(self, work: Callable[[LogSession], Result]) -> Result: ...


def find_transaction(log: Log, either_id: str) -> list[LogEntry] | None:
    """The entries of the transaction that has this id, or else this alias."""
    if entries := log.about([either_id]).get(either_id):
        return entries
    id_ = log.connection.scalar(sa.select(aliases.c.id).where(aliases.c.alias == either_id))
    return log.about([id_])[id_] if id_ else None


def aliases_of(connection: sa.Connection, id_: str) -> list[str]:
    return sorted(connection.scalars(sa.select(aliases.c.alias).where(aliases.c.id == id_)))


def add_alias(connection: sa.Connection, alias: str, id_: str) -> None:
    connection.execute(aliases.insert(), {"alias": alias, "id": id_})


def waiting_outcomes(
    connection: sa.Connection, ids: Collection[str]
) -> dict[str, list[OutcomeReport]]:
    found = defaultdict(list)
    for id_, fraud, known_at, source, stamped in select_among(connection, _WAITING, ids):
        moment = UNDATED if known_at is None else known_at
        found[id_].append(OutcomeReport(bool(fraud), moment, source, bool(stamped)))
    return {id_: sorted(reports) for id_, reports in found.items()}


def take_waiting(connection: sa.Connection, ids: Collection[str]) -> dict[str, list[OutcomeReport]]:
    if found := waiting_outcomes(connection, ids):
        connection.execute(unmatched.delete().where(unmatched.c.id.in_(found)))
    return found


def add_waiting(connection: sa.Connection, id_: str, report: OutcomeReport) -> None:
    known_at = None if report.known_at == UNDATED else report.known_at
    connection.execute(unmatched.insert(), {"id": id_} | report._asdict() | {"known_at": known_at})


def count_unmatched(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(unmatched)).scalar_one()
