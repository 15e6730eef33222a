"""Disputes of any reason, and the issuers' early fraud warnings.

They are kept beside the log because no feature reads them. One that reports a fraud is an outcome
as well, and its caller adds that to the log. A row is under its transaction's own id or, until
that transaction is known, under the id that it came with.

A file's inquiries and refunds for fraud are here too, as `other`, only so that their outcomes are
not taken for disputes.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

import sqlalchemy as sa

from frauddesk.data.joining.reports import OTHER
from frauddesk.store.sql import in_parts, upsert
from frauddesk.store.tables import disputes, log

Kind = Literal["dispute", "warning"]
Result = Literal["won", "lost"]

_ROW = disputes.c
COUNTED = _ROW.kind != OTHER
_KEY = ("id", "kind", "reference")


class Dispute(NamedTuple):
    """A chargeback or an early fraud warning. Its texts are as they may be stored."""

    id: str
    kind: Kind | Literal["other"]
    reference: str  # the processor's own id for it, or empty
    fraud: bool
    reason: str | None
    opened_at: int | None
    source: str
    result: Result | None = None
    result_at: int | None = None

    def among(self, known: Iterable["Dispute"]) -> "Dispute | None":
        """The one that this is news of. A file gives no reference, so its row may be any."""
        alike = (
            one
            for one in known
            if one.kind == self.kind
            and (one.reference == self.reference or "" in (one.reference, self.reference))
        )
        return max(alike, key=lambda one: one.fraud == self.fraud, default=None)

    def with_news(self, news: "Dispute") -> "Dispute":
        """Messages about one dispute come to the same in any order, and any number of times."""
        times = [one.opened_at for one in (self, news) if one.opened_at is not None]
        told = max(self, news, key=lambda one: (one.fraud, one.reason is not None))
        ended = max(news, self, key=lambda one: (one.result is not None, one.result_at or 0))
        named = news if news.reference and not self.reference else self
        return named._replace(
            fraud=told.fraud,
            reason=told.reason,
            opened_at=min(times, default=None),
            result=ended.result,
            result_at=ended.result_at,
        )


def changes(connection: sa.Connection, heard: Iterable[Dispute]) -> list[Dispute]:
    """Those that are new or tell something new, as they would be stored."""
    heard = list(heard)
    before = _stored(connection, {one.id for one in heard})
    after: dict[tuple[str, str], list[Dispute]] = defaultdict(list)
    for one in (*before, *heard):
        own = after[one.id, one.kind]
        if same := one.among(own):
            own[own.index(same)] = same.with_news(one)
        else:
            own.append(one)
    stored = set(before)
    return [one for own in after.values() for one in own if one not in stored]


def record(connection: sa.Connection, heard: Iterable[Dispute]) -> list[Dispute]:
    """Store these, and return their `changes`."""
    if changed := changes(connection, heard):
        for one in (one for one in changed if one.reference):
            unnamed = _ROW.id == one.id, _ROW.kind == one.kind, _ROW.reference == ""
            connection.execute(disputes.delete().where(*unnamed))
        insert = upsert(connection, disputes)
        news = {name: insert.excluded[name] for name in Dispute._fields if name not in _KEY}
        statement = insert.on_conflict_do_update(index_elements=_KEY, set_=news)
        connection.execute(statement, [one._asdict() for one in changed])
    return changed


def about(connection: sa.Connection, ids: Collection[str]) -> list[Dispute]:
    return counted(_stored(connection, ids))


def counted(rows: Iterable[Dispute]) -> list[Dispute]:
    """Those that are disputes or warnings."""
    return [one for one in rows if one.kind != OTHER]


def _stored(connection: sa.Connection, ids: Collection[str]) -> list[Dispute]:
    query = sa.select(*_ROW[*Dispute._fields]).order_by(_ROW.opened_at, *_ROW[*_KEY])
    return [
        Dispute(*row)
        for part in in_parts(sorted(ids))
        for row in connection.execute(query.where(_ROW.id.in_(part)))
    ]


def move(connection: sa.Connection, alias: str, id_: str) -> None:
    """Put those that waited under an alias with their transaction's own."""
    if waiting := _stored(connection, [alias]):
        connection.execute(disputes.delete().where(_ROW.id == alias))
        record(connection, (one._replace(id=id_) for one in waiting))


def without_transaction() -> sa.ColumnElement[bool]:
    return ~sa.exists().where(log.c.id == _ROW.id)
