"""The policy's memory of its declines and of failed challenges, which the replicas share."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache

import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import DAY
from frauddesk.data.schema import Schema
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.policy.memory import Guarding
from frauddesk.store import tables
from frauddesk.store.log import TRANSACTION, Log, transaction_record
from frauddesk.store.sql import in_parts, select, select_among, upsert
from frauddesk.store.tables import failed_challenges, guarded_customers, remembered_declines

_REMEMBERED = "SELECT device, time, until FROM remembered_declines WHERE device IN"
_FAILED = "SELECT payer, time FROM failed_challenges WHERE payer IN"
_OTHERS = (
    "SELECT count(*) FROM (SELECT 1 FROM guarded_customers "
    "WHERE time BETWEEN ? AND ? AND customer <> ? LIMIT ?) AS others"
)


class StoredDeclines:
    """A memory of declines that is written in the transaction that stores the decision."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def remembered(self, devices: Collection[str]) -> dict[str, range]:
        names = {_key(device): device for device in devices}
        return {
            names[key]: range(time, until)
            for part in in_parts(list(names))
            for key, time, until in select_among(self._connection, _REMEMBERED, part)
        }

    def remember(self, device: str, during: range) -> None:
        times = {"time": during.start, "until": during.stop}
        insert = upsert(self._connection, remembered_declines).values(device=_key(device), **times)
        self._connection.execute(
            insert.on_conflict_do_update(index_elements=["device"], set_=times)
        )

    def guards_hit(self, customer: str, time: int, most: int) -> bool:
        key = _key(customer)
        insert = upsert(self._connection, guarded_customers).values(customer=key, time=time)
        later = guarded_customers.c.time < time
        self._connection.execute(
            insert.on_conflict_do_update(
                index_elements=["customer"], set_={"time": time}, where=later
            )
        )
        return bool(
            select(self._connection, _OTHERS, (time - DAY, time + DAY, key, most))[0][0] >= most
        )


class StoredFailures:
    """A memory of failed challenges that is written in the transaction that stores the result."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def times(self, payers: Collection[str]) -> dict[str, list[int]]:
        names, found = {_key(payer): payer for payer in payers}, dict[str, list[int]]()
        for part in in_parts(list(names)):
            for key, time in select_among(self._connection, _FAILED, part):
                found.setdefault(names[key], []).append(time)
        return found

    def add(self, payers: Collection[str], id_: str, time: int) -> None:
        insert = upsert(self._connection, failed_challenges).on_conflict_do_nothing()
        for payer in payers:
            self._connection.execute(insert.values(payer=_key(payer), payment=_key(id_), time=time))

    def clear(self, payers: Collection[str], until: int) -> None:
        failed = failed_challenges.c
        own = failed.payer.in_([*map(_key, payers)]) & (failed.time <= until)
        self._connection.execute(failed_challenges.delete().where(own))


def lift_cleared(log: Log, bundle: Bundle) -> None:
    """Stop declining the customers whose transactions this write has called legitimate."""
    if (guarding := bundle.policy.guarding) is None:
        return
    memory = StoredDeclines(log.connection)
    for part in in_parts(list(log.cleared)):
        for id_, entries in log.about(part).items():
            event = transaction_record(entries).event.spelled_for(bundle.reading)
            guarding.lift(memory, event, bundle.reading.clock, log.cleared[id_])


def forget(log: Log, seqs: Sequence[int]) -> None:
    """Drop what some transactions left here, before they go. Others may have the same times."""
    connection, entry = log.connection, tables.log.c
    own = connection.execute(sa.select(entry.id, entry.time).where(entry.seq.in_(seqs))).all()
    failed, times = failed_challenges.c, {row.time for row in own}
    paid = failed.payment.in_([_key(row.id) for row in own])
    connection.execute(failed_challenges.delete().where(failed.time.in_(times), paid))
    left = set[int]()
    for table in (remembered_declines, guarded_customers, failed_challenges):
        among = table.c.time.in_(times)
        shared = sa.exists().where(
            entry.kind == TRANSACTION, entry.time == table.c.time, entry.seq.not_in(seqs)
        )
        connection.execute(table.delete().where(among, ~shared))
        left.update(connection.scalars(sa.select(table.c.time).where(among).distinct()))
    if left:
        _forget_by_name(log, seqs)


def _forget_by_name(log: Log, seqs: Sequence[int]) -> None:
    """The names are as the model that decided each transaction spelled them."""
    connection, made, by_model = log.connection, tables.decisions.c, defaultdict(list)
    for seq, model in connection.execute(sa.select(made.seq, made.model).where(made.seq.in_(seqs))):
        by_model[model].append(seq)
    for model, decided in by_model.items():
        query = sa.select(tables.models.c.bundle).where(tables.models.c.id == model)
        schema, guarding = _naming_of(connection.execute(query).scalar_one())
        if guarding is None:
            continue
        events = [event.spelled_for(schema) for event in log.transactions(decided).values()]
        arrivals = Arrivals(events, schema.clock)
        for column, keys in (
            (guarded_customers.c.customer, guarding.payer),
            (remembered_declines.c.device, filter(None, [guarding.usual_device])),
        ):
            named = (zip(arrivals.entities(key), arrivals.times, strict=True) for key in keys)
            rows = [{"own": _key(name), "at": at} for each in named for name, at in each if name]
            own = column == sa.bindparam("own"), column.table.c.time == sa.bindparam("at")
            if rows:
                connection.execute(column.table.delete().where(*own), rows)


@lru_cache(2)  # retention asks again for every few transactions
def _naming_of(stored: str) -> tuple[Schema, Guarding | None]:
    """A bundle without guards may have served under published ones."""
    bundle = Bundle.model_validate_json(stored)
    return bundle.reading, bundle.policy.guarding or Guarding.of(bundle.reading)


def _key(name: str) -> int:
    """The names are of stored values, in which a card number is a keyed hash already."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) >> 1
