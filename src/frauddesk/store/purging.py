"""Finds and deletes what earlier versions stored and this one never would: secrets, and the free
text and protected traits that nothing asks for."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import polars as pl
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.secrets import marking
from frauddesk.data.files.secrets import is_credential, secret_in
from frauddesk.data.masking import HIDDEN
from frauddesk.features.words import spoken
from frauddesk.store import audit, health, indexing, lists, models, policies, tables
from frauddesk.store import desk_tables as desk
from frauddesk.store.database import Database
from frauddesk.store.entities import Entity
from frauddesk.store.log import ERASURE, LISTS, TRANSACTION, Log
from frauddesk.store.models import current
from frauddesk.store.sql import fact, set_fact

log = logging.getLogger(__name__)

_CLEAN = "no secrets in"
_ROWS_AT_ONCE = 2_000
_ENTRY = tables.log.c
_BODIES = sa.select(_ENTRY.seq, _ENTRY.body).where(_ENTRY.kind.concat("") == TRANSACTION)


@dataclass(frozen=True)
class Purge:
    """What a database holds, or held until it was `deleted`."""

    values: dict[str, int]  # by column
    models: int  # stored bundles that list some of the values
    deleted: bool = False

    def __bool__(self) -> bool:
        return bool(self.values or self.models)

    def __str__(self) -> str:
        parts = [f"{count:,} values of {name}" for name, count in self.values.items()]
        return ", ".join(parts + [f"values in stored models: {self.models}"] * bool(self.models))


class _Unwanted:
    """The columns that should not be in the database, going by its models and its values."""

    def __init__(self, connection: sa.Connection) -> None:
        ids = connection.scalars(sa.select(tables.models.c.id)).all()
        stored = [models.read_model(connection, id_) for id_ in ids]
        self.secrets = {name for bundle in stored for name in bundle.reading.secrets}
        if older := {name for bundle in stored for name in _unjudged(bundle)}:
            self.secrets |= _secret_by_values(connection, older)
        self.bundles = {
            one.id: one if one.reading.screened else marking(one, self.secrets) for one in stored
        }
        self.listing = [
            id_
            for id_, bundle in self.bundles.items()
            if bundle.reading.secrets and models.lists_too_much(connection, bundle)
        ]
        challenge = current(connection)
        in_use = {
            *models.succession(Log(connection))[-1:],
            *([challenge.model] if challenge else ()),
        }
        private = {name for bundle in stored for name in bundle.reading.unstored or ()}
        wanted = {name for id_ in in_use for name in self.bundles[id_].reading.stored}
        wanted |= {
            other for one in stored for name in wanted for other in one.reading.names_of(name)
        }
        self.columns = (self.secrets | private) - wanted
        self.may_hold_any = bool(self.columns or older)
        self._keys = {part for one in stored for key in one.reading.entities for part in key}

    def within(self, values: dict[str, Any]) -> list[str]:
        return [
            name
            for name, value in values.items()
            if value is not None
            and (name in self.columns or (name not in self._keys and is_credential(name, value)))
        ]


def check_at_start(connection: sa.Connection, bundle: Bundle) -> Bundle:
    """Warn of what is there. Returns the bundle, knowing any secrets that only values show."""
    unwanted = _Unwanted(connection)
    bundle = bundle if bundle.reading.screened else marking(bundle, unwanted.secrets)
    if read := sorted(bundle.columns & {*bundle.reading.secrets}):
        log.warning(
            "This model reads secrets (%s). They are not stored, so it has no history of them. "
            "Train a new one.",
            ", ".join(read),
        )
    if unwanted.may_hold_any:
        _warn_of_any(connection, unwanted)
    return bundle


def _warn_of_any(connection: sa.Connection, unwanted: _Unwanted) -> None:
    """A database that was found clean is not read through again."""
    names = orjson.dumps(sorted(unwanted.columns)).decode()
    if not unwanted.listing and fact(connection, _CLEAN) == names:
        return
    held = (unwanted.within(values) for page in _pages(connection) for _, values in page)
    if (first := next(filter(None, held), None)) or unwanted.listing:
        log.warning(
            "The database holds secrets or private text from an earlier version (%s). "
            "See them, and then delete them, with: frauddesk purge",
            ", ".join(first or sorted(unwanted.secrets)),
        )
    else:
        set_fact(connection, _CLEAN, names)


def preview(connection: sa.Connection) -> Purge:
    unwanted, counts = _Unwanted(connection), Counter[str]()
    for page in _pages(connection):
        counts.update(name for _, values in page for name in unwanted.within(values))
    return Purge(dict(sorted(counts.items())), len(unwanted.listing))


def purge(database: Database, customer: Entity, by: str) -> Purge:
    """In short turns, so that a service goes on deciding. If it is cut short, run it again."""
    with database.reading() as connection:
        unwanted, counts = _Unwanted(connection), Counter[str]()
    # The models go first: once the values are gone, only they say which columns were secret.
    with database.writing() as connection:
        for bundle in unwanted.bundles.values():
            if bundle.reading.secrets:
                models.rewrite(connection, bundle)
                policies.rewrite_parts_of(connection, models.read_model(connection, bundle.id))
    for bundle in unwanted.bundles.values():
        seq: int | None = 0
        while seq is not None and bundle.reading.secrets:
            with database.writing() as connection:
                seq = _purge_decisions(connection, bundle, seq)
    seq = 0
    while seq is not None:
        with database.writing() as connection:
            seq = _purge_log(connection, unwanted, seq, counts)
    result = Purge(dict(sorted(counts.items())), len(unwanted.listing), deleted=True)
    if result:
        with database.writing() as connection:
            if unwanted.secrets:
                _purge_desk(connection, unwanted, customer)
                indexing.forget_entities(connection)
            book = Log(connection)
            book.append(LISTS, "", {})
            book.append(ERASURE, "", {})  # a running service builds its memory again
            book.flush()
            audit.record(connection, by, "purge", str(result))
        _reclaim(database)
    return result


def _unjudged(bundle: Bundle) -> list[str]:
    """The columns whose values no reader has searched for secrets."""
    columns = {} if bundle.reading.screened else bundle.reading.columns
    return [name for name, column in columns.items() if column.kind in ("number", "category")]


def _secret_by_values(connection: sa.Connection, names: Collection[str]) -> set[str]:
    ends = (_BODIES.order_by(order).limit(_ROWS_AT_ONCE) for order in (_ENTRY.seq, -_ENTRY.seq))
    bodies = [orjson.loads(row.body) for query in ends for row in connection.execute(query)]
    found = set()
    for name in names:
        values = [str(body[name]) for body in bodies if body.get(name) is not None]
        if values and secret_in(name, pl.Series(values)):
            found.add(name)
    return found


def _page(connection: sa.Connection, after: int) -> list[tuple[int, dict[str, Any]]]:
    query = _BODIES.where(_ENTRY.seq > after).order_by(_ENTRY.seq).limit(_ROWS_AT_ONCE)
    return [(row.seq, orjson.loads(row.body)) for row in connection.execute(query)]


def _pages(connection: sa.Connection) -> Iterator[list[tuple[int, dict[str, Any]]]]:
    seq = 0
    while page := _page(connection, seq):
        yield page
        seq = page[-1][0]


def _purge_log(
    connection: sa.Connection, unwanted: _Unwanted, after: int, counts: Counter[str]
) -> int | None:
    """One page. Returns the number of its last entry, if it had any."""
    page, changes = _page(connection, after), []
    for seq, values in page:
        if found := unwanted.within(values):
            counts.update(found)
            kept = {name: value for name, value in values.items() if name not in found}
            changes.append({"own": seq, "body": orjson.dumps(kept).decode()})
    _update(connection, tables.log, changes)
    return page[-1][0] if page else None


def _purge_decisions(connection: sa.Connection, bundle: Bundle, after: int) -> int | None:
    """A decision holds the model's inputs, and its reasons quote them."""
    made = tables.decisions.c
    query = sa.select(made.seq, made.reasons, made.features).order_by(made.seq)
    query = query.where(made.model == bundle.id, made.seq > after).limit(_ROWS_AT_ONCE)
    rows, changes = connection.execute(query).all(), []
    hidden = {*bundle.secret_inputs} | {
        rule.reason.feature for rule in bundle.policy.rules.rules if rule.when == HIDDEN
    }
    # A reason may go on to quote other columns than the one that it is named for.
    secrets = "|".join(re.escape(spoken(column)) for column in bundle.reading.secrets)
    quoting = re.compile(rf"(?<!\w)(?:{secrets}) is (?!{re.escape(HIDDEN)})")
    for row in rows:
        features = bundle.storable(np.frombuffer(row.features, "<f4")).tobytes()
        reasons = orjson.loads(row.reasons)
        for reason in reasons:
            is_rule = reason["feature"].startswith("rule:")
            if reason["feature"] in hidden:
                _reword(connection, row.seq, reason, f"{reason['feature']} is {HIDDEN}")
                reason["value"] = reason["value"] if is_rule else None
            elif secrets and not is_rule and (found := quoting.search(reason["text"])):
                _reword(connection, row.seq, reason, reason["text"][: found.end()] + HIDDEN)
        text = orjson.dumps(reasons).decode()
        if (text, features) != (row.reasons, row.features):
            changes.append({"own": row.seq, "reasons": text, "features": features})
    _update(connection, tables.decisions, changes)
    return rows[-1].seq if rows else None


def _reword(connection: sa.Connection, seq: int, reason: dict[str, Any], text: str) -> None:
    """In place, and in the alert and the case that repeat it."""
    was, reason["text"] = reason["text"], text
    alert, case, new = desk.alerts.c, desk.cases.c, {"reason": reason["text"]}
    own = desk.alerts.update().where(alert.seq == seq, alert.reason == was)
    if case_id := connection.scalar(own.returning(alert.case_id), new):
        connection.execute(desk.cases.update().where(case.id == case_id, case.reason == was), new)


def _purge_desk(connection: sa.Connection, unwanted: _Unwanted, customer: Entity) -> None:
    """Health checks quote common values, and a secret may have been listed or named a case."""
    older = [id_ for id_, bundle in unwanted.bundles.items() if bundle.reading.secrets]
    connection.execute(health.checks.delete().where(health.checks.c.model.in_(older)))
    for entry in connection.execute(desk.list_entries.select()).all():
        if unwanted.secrets & {*lists.entity_of(entry)}:
            connection.execute(desk.list_entries.delete().where(desk.list_entries.c.id == entry.id))
            with audit.unlocked(connection):
                lines = desk.audit.update().where(audit.is_about(connection, entry.key))
                connection.execute(lines, {"detail": HIDDEN})
    if unwanted.secrets & {*customer}:
        payments = desk.cases.update().where(desk.cases.c.chain_status.is_(None))
        connection.execute(payments, {"label": HIDDEN})


def _update(connection: sa.Connection, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        connection.execute(table.update().where(table.c.seq == sa.bindparam("own")), rows)


def _reclaim(database: Database) -> None:
    """Both databases keep the earlier form of a row for a while."""
    if database.path:
        database.empty_journal()
        return
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("VACUUM log, decisions, models, alerts, cases, health_checks")
