"""The bundles that have served, the one that serves now, and its challenger."""

from collections.abc import Mapping
from typing import NamedTuple

import orjson
import polars as pl
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.secrets import with_secrets_marked, without_secrets
from frauddesk.bundle.storage import FORMAT_VERSION
from frauddesk.data.events import Event
from frauddesk.engine.answer import Answer
from frauddesk.errors import InputError
from frauddesk.policy.capacity import MemoryLedger
from frauddesk.store import compatibility, retention, tables
from frauddesk.store.compatibility import ColumnChanges, check_beside
from frauddesk.store.log import MODEL, TRANSACTION, Log, read_synonyms
from frauddesk.store.sql import fact, insert_rows, read_frame, set_fact, upsert
from frauddesk.store.tables import challenger_decisions as shadowed

_FACT = "challenger"


def succession(log: Log) -> list[str]:
    """The models that a rollback can return to, and last the one that serves."""
    stack: list[str] = []
    for entry in log.switches():
        stack = stack[:-1] if entry.body["by"] == "rollback" else [*stack, entry.id]
    return stack


def serving(log: Log) -> Bundle:
    if not (stack := succession(log)):
        raise InputError("No model has served from this database. Name the service's with --db.")
    return read_model(log.connection, stack[-1])


def read_model(connection: sa.Connection, id_: str) -> Bundle:
    row = connection.execute(tables.models.select().where(tables.models.c.id == id_)).one()
    if row.format > FORMAT_VERSION:
        raise InputError(f"The model {id_} is from a newer frauddesk. Upgrade this one.")
    bundle = with_secrets_marked(Bundle.stored(row.bundle, id_))
    return _with_synonyms(bundle, read_synonyms(connection))


def keep(connection: sa.Connection, bundle: Bundle) -> None:
    connection.execute(upsert(connection, tables.models).on_conflict_do_nothing(), _row(bundle))


def lists_too_much(connection: sa.Connection, bundle: Bundle) -> bool:
    """Whether an earlier version's copy of a bundle has values that `keep` would have hidden."""
    content = connection.scalar(
        sa.select(tables.models.c.bundle).where(tables.models.c.id == bundle.id)
    )
    stored, safe = Bundle.stored(content, bundle.id), without_secrets(bundle)
    parts = ("features", "policy", "reference")
    return any(getattr(stored, part) != getattr(safe, part) for part in parts)


def rewrite(connection: sa.Connection, bundle: Bundle) -> None:
    connection.execute(tables.models.update().where(tables.models.c.id == bundle.id), _row(bundle))


def _row(bundle: Bundle) -> dict[str, str | int]:
    content = without_secrets(bundle).model_dump_json()
    return {"id": bundle.id, "bundle": content, "format": FORMAT_VERSION}


def make_serving(log: Log, bundle: Bundle, changes: ColumnChanges, by: str = "promote") -> str:
    id_, bundle = bundle.id, with_renames(log, bundle, changes.renamed)
    if succession(log)[-1:] != [id_]:
        compatibility.check_serving(log, bundle, *_recent(log), changes)
        keep(log.connection, bundle)
        log.append(MODEL, id_, {"by": by})
        log.flush()
    return id_


def roll_back(log: Log, changes: ColumnChanges) -> str:
    earlier = succession(log)[:-1]
    if not earlier:
        raise InputError("There is no earlier model to return to.")
    bundle = with_renames(log, read_model(log.connection, earlier[-1]), changes.renamed)
    compatibility.check_serving(log, bundle, *_recent(log), changes)
    log.append(MODEL, bundle.id, {"by": "rollback"})
    log.flush()
    return bundle.id


def start_with(log: Log, bundle: Bundle, changes: ColumnChanges) -> str:
    """The model to serve. Restarting with the same command does not undo a promotion."""
    if fact(log.connection, "started with") != bundle.id:
        set_fact(log.connection, "started with", make_serving(log, bundle, changes, "start"))
    return succession(log)[-1]


def with_renames(log: Log, bundle: Bundle, renamed: Mapping[str, str]) -> Bundle:
    """Record which columns were renamed, and give the bundle every name that its own have had."""
    if renamed or log.synonyms:
        compatibility.record_renames(log, bundle, _recent(log)[0], renamed)
    return _with_synonyms(bundle, log.synonyms)


def _with_synonyms(bundle: Bundle, synonyms: dict[str, tuple[str, ...]]) -> Bundle:
    if synonyms == bundle.reading.synonyms:
        return bundle
    reading = bundle.reading.model_copy(update={"synonyms": synonyms})
    copy = bundle.model_copy(update={"reading": reading})
    vars(copy)["id"] = bundle.id  # synonyms are not saved, so it is the same model
    return copy


def _recent(log: Log) -> tuple[list[Bundle], list[Event]]:
    """The models that read the latest transactions or serve now, and those transactions."""
    recent, switches = compatibility.recent_transactions(log), log.switches()
    before = sum(entry.seq <= min(recent, default=log.head) for entry in switches)
    latest_first = dict.fromkeys(entry.id for entry in reversed(switches[max(before - 1, 0) :]))
    bundles = [read_model(log.connection, id_) for id_ in reversed(latest_first)]
    return [bundle for bundle in bundles if bundle.takes_payments], list(recent.values())


class Challenger(NamedTuple):
    """The challenger's model, and how far it has followed the log."""

    model: str
    seq: int  # of the last entry of the log that it has followed


def current(connection: sa.Connection) -> Challenger | None:
    stored = fact(connection, _FACT)
    return Challenger(*orjson.loads(stored)) if stored else None


def knows_until(bundle: Bundle) -> int:
    """The moment from which traffic is new to a bundle."""
    if bundle.lineage:
        return bundle.lineage.cutoff
    return max(period.end for period in bundle.record.periods) + (bundle.label_delay or 0)


def first_new_entry(log: Log, bundle: Bundle) -> int:
    """The number of the first decided transaction that is new to a bundle, or the next number."""
    entry, made = tables.log.c, tables.decisions.c
    query = sa.select(sa.func.min(entry.seq)).join(tables.decisions, made.seq == entry.seq)
    query = query.where(entry.kind == TRANSACTION, entry.time >= knows_until(bundle))
    return log.connection.scalar(query) or log.head + 1


def start(log: Log, bundle: Bundle, first: int, renamed: Mapping[str, str]) -> str:
    """Put a bundle in any earlier challenger's place, to follow the log from entry `first`."""
    id_, champion = bundle.id, serving(log)
    bundle = with_renames(log, bundle, renamed)
    if id_ == champion.id:
        raise InputError(f"The model {id_} is the one that serves. Train another first.")
    if (earlier := current(log.connection)) is None or earlier.model != id_:
        check_beside(bundle, champion)
        stop(log)
        keep(log.connection, bundle)
        _remember(log.connection, Challenger(id_, first - 1))
    return id_


def stop(log: Log) -> str | None:
    """Drop the challenger and its decisions. Returns its id, if there was one."""
    if (challenge := current(log.connection)) is None:
        return None
    log.connection.execute(shadowed.delete())
    set_fact(log.connection, _FACT, "")
    if challenge.model not in {entry.id for entry in log.switches()}:
        log.connection.execute(tables.models.delete().where(tables.models.c.id == challenge.model))
    return challenge.model


def advance(
    connection: sa.Connection,
    before: Challenger,
    seq: int,
    answers: Mapping[int, tuple[int, Answer]],
) -> bool:
    """Log each answer, with its day, under its transaction's number. Returns false and writes
    nothing if another process has got there first, so that each is logged once."""
    if current(connection) != before:
        return False
    made = tables.decisions.c.seq
    # An erasure may have taken some since they were read.
    there = set(connection.scalars(sa.select(made).where(made.between(before.seq + 1, seq))))
    rows = [
        (own, answer.decision, answer.probability, answer.score, answer.explored, day)
        for own, (day, answer) in answers.items()
        if own in there
    ]
    insert_rows(connection, shadowed, rows)
    _remember(connection, before._replace(seq=seq))
    return True


def ledger_of(connection: sa.Connection) -> MemoryLedger:
    """What the challenger has used of the reviews and the limits. They are not the real ones."""
    places, own = MemoryLedger(), shadowed.c
    kinds = own.day, own.decision, own.explored
    query = sa.select(*kinds, sa.func.count()).group_by(*kinds)
    for day, decision, explored, count in connection.execute(query):
        places.tally(day, "transactions", count)
        if decision == "review":
            places.taken[day, "reserved" if explored else "main"] = count
        elif decision == "decline":  # its rules' too, which are not told apart here
            places.tally(day, "declines", count)
        elif decision == "challenge":
            places.tally(day, "challenges", count)
    return places


def decisions(connection: sa.Connection) -> pl.DataFrame:
    return read_frame(connection, sa.select(shadowed.c.seq, shadowed.c.decision.label("shadowed")))


def _remember(connection: sa.Connection, challenge: Challenger) -> None:
    set_fact(connection, _FACT, orjson.dumps(tuple(challenge)).decode())


def switch_to(log: Log, bundle: Bundle, changes: ColumnChanges) -> str:
    retention.check(log.connection, bundle)
    model, challenge = make_serving(log, bundle, changes), current(log.connection)
    if challenge and challenge.model == model:
        stop(log)
    return model
