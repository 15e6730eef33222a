"""The challenger, and the log of what it would have decided. There is one at a time."""

from collections.abc import Mapping
from typing import NamedTuple

import orjson
import polars as pl
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.live.answer import Answer
from frauddesk.errors import InputError
from frauddesk.policy.capacity import MemoryLedger
from frauddesk.store import models, tables
from frauddesk.store.compatibility import check_beside
from frauddesk.store.log import TRANSACTION, Log
from frauddesk.store.sql import fact, insert_rows, read_frame, set_fact
from frauddesk.store.tables import challenger_decisions as shadowed

_FACT = "challenger"


class Challenge(NamedTuple):
    model: str
    seq: int  # of the last entry of the log that it has followed


def current(connection: sa.Connection) -> Challenge | None:
    stored = fact(connection, _FACT)
    return Challenge(*orjson.loads(stored)) if stored else None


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
    id_, champion = bundle.id, models.serving(log)
    bundle = models.with_renames(log, bundle, renamed)
    if id_ == champion.id:
        raise InputError(f"The model {id_} is the one that serves. Train another first.")
    if (earlier := current(log.connection)) is None or earlier.model != id_:
        check_beside(bundle, champion)
        stop(log)
        models.keep(log.connection, bundle)
        _remember(log.connection, Challenge(id_, first - 1))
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
    before: Challenge,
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
    """The reviews that the challenger has used so far. They are not the analysts' real ones."""
    places, own = MemoryLedger(), shadowed.c
    query = sa.select(own.day, own.explored, sa.func.count()).where(own.decision == "review")
    for day, explored, count in connection.execute(query.group_by(own.day, own.explored)):
        places.taken[day, "reserved" if explored else "main"] = count
    return places


def decisions(connection: sa.Connection) -> pl.DataFrame:
    return read_frame(connection, sa.select(shadowed.c.seq, shadowed.c.decision.label("shadowed")))


def _remember(connection: sa.Connection, challenge: Challenge) -> None:
    set_fact(connection, _FACT, orjson.dumps(tuple(challenge)).decode())
