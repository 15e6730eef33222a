"""Whether a bundle can serve from a database: its traffic, lists, cases and history.

A renamed column keeps all its names, as synonyms. Nothing stored is rewritten, so a rollback and
callers that still use the old name go on working.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import orjson
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.data.events import Event
from frauddesk.data.events.reader import EventReader
from frauddesk.data.masking import quoted
from frauddesk.data.schema import Schema
from frauddesk.errors import InputError
from frauddesk.features.catalogue import check_live
from frauddesk.features.declaration import key_columns
from frauddesk.store import lists, tables
from frauddesk.store.entities import mark_stale, stored_customer
from frauddesk.store.log import TRANSACTION, Log
from frauddesk.store.sql import fact, set_fact

_STORED_AS = {"number": "numbers", "date": "dates", "card": "card numbers"}
_RECENT = 1_000  # transactions


@dataclass(frozen=True)
class ColumnChanges:
    """What the operator says has changed since the model that serves."""

    renamed: Mapping[str, str] = field(default_factory=dict)  # from the old name to the new
    added: Collection[str] = ()  # callers send these, whatever the log shows
    regroups: bool = False  # whether the customer entity is being chosen anew


def recent_transactions(log: Log) -> dict[int, Event]:
    entry = tables.log.c
    query = sa.select(entry.seq).where(entry.kind.concat("") == TRANSACTION)  # so it goes by seq
    seqs = log.connection.scalars(query.order_by(entry.seq.desc()).limit(_RECENT)).all()
    return log.transactions(seqs)


def record_renames(
    log: Log, bundle: Bundle, earlier: Sequence[Bundle], renamed: Mapping[str, str]
) -> None:
    """`earlier` are the models that read the recent transactions."""
    logged = _stored_forms(log.connection)
    known = {*logged, *log.synonyms, *(name for one in earlier for name in _fields(one.reading))}
    for old, new in renamed.items():
        names = log.synonyms.get(old, (old,))
        if old != new and new in names:
            continue
        if new not in _fields(bundle.reading):
            raise InputError(f"--renamed: the bundle has no column {quoted(new)}. Give OLD=NEW.")
        if old == new or (earlier and old not in known):
            raise InputError(f"--renamed: this database has no other column called {quoted(old)}.")
        log.add_synonyms((*names, *log.synonyms.get(new, (new,))))
        if new in logged:  # so that transactions are indexed under both names
            mark_stale(log.connection)
    for one in (bundle, *earlier):
        fields = _fields(one.reading)
        for names in log.synonyms.values():
            if len(both := [quoted(name) for name in names if name in fields]) > 1:
                raise InputError(
                    f"The model {one.id} has both {both[0]} and {both[1]}, so they can't be one "
                    "renamed column. Check --renamed, or train with --ignore for one of them."
                )


def check_serving(
    log: Log,
    bundle: Bundle,
    earlier: Sequence[Bundle],
    recent: Collection[Event],
    changes: ColumnChanges,
) -> None:
    """Refuse a bundle that can't take the place of the last of the `earlier` ones."""
    if not bundle.takes_payments:
        return
    check_live(bundle.all_features.values())
    connection, schema = log.connection, bundle.reading
    for name in sorted({*changes.added} - {*_fields(schema)}):
        raise InputError(f"--added: the bundle has no column {quoted(name)}.")
    customer = stored_customer(connection) if recent and not changes.regroups else None
    listed = {name for entity in lists.entities(connection) for name in key_columns(entity)}
    keys = {schema.own_name(name) for name in (*listed, *key_columns(customer or ()))}
    for name in sorted(keys - schema.columns.keys()):
        use, remedy = "the desk's lists have entries for", "remove those entries first"
        if name not in listed:
            use, remedy = "cases and erasure go by", "restart with this bundle and a --customer"
        raise InputError(
            f"The bundle has no column {quoted(name)}, which {use}. If it was renamed, give "
            f"--renamed {name}={_only(_new_fields(schema, earlier), 'NEW')}. Otherwise {remedy}."
        )
    _check_forms(connection, bundle, keys)
    if recent and earlier:
        _check_traffic(bundle, earlier, recent, changes.added)


def check_beside(challenger: Bundle, champion: Bundle) -> None:
    """A challenger reads the log, which holds only what the champion has read."""
    check_live(challenger.features.values())
    own, logged = challenger.reading, champion.reading
    forms = {own.own_name(name): _form(logged, name) for name in logged.stored}
    lacks = [
        f"the column {quoted(name)} as {_form(own, name)}"
        for name in sorted(challenger.columns - {*own.secrets})
        if forms.get(name) != _form(own, name)
    ]
    lacks += ["an amount"] * bool(own.amount and not logged.amount)
    lacks += ["times of another kind"] * (own.clock.counts != logged.clock.counts)
    if lacks:
        raise InputError(
            f"The bundle reads {lacks[0]}, which the serving model does not log, so it can't be a "
            "challenger. If a column was renamed, give --renamed OLD=NEW. Otherwise train one "
            "with --db, or compare them in a backtest and promote it."
        )


def _check_traffic(
    bundle: Bundle, earlier: Sequence[Bundle], recent: Collection[Event], added: Collection[str]
) -> None:
    """The log has only the fields that a model read, so any other takes the operator's word."""
    schema, serving = bundle.reading, earlier[-1]
    money = [*schema.money.signs, schema.money.currency] if schema.money else []
    essential = {schema.id, *schema.time, *money, *bundle.required, *_looked_back_on(bundle)}
    gone = [
        name for name in _fields(serving.reading) if schema.own_name(name) not in _fields(schema)
    ]
    for name in _new_fields(schema, earlier):
        # The model can do without any other, unless it has taken the place of one that it had.
        if name not in added and (name in essential or (gone and name in bundle.columns)):
            raise InputError(
                f"The bundle needs the column {quoted(name)}, which the recent transactions were "
                f"stored without. If it was renamed, give --renamed {_only(gone, 'OLD')}={name}. "
                f"If it is new, have callers send it and give --added {name}."
            )
    unchecked = {
        *added,
        *serving.required,
        *(name for one in earlier for name in one.reading.unstored),
    }
    for name in sorted({*bundle.required} - {*map(schema.own_name, unchecked)}):
        values = [
            event.values.get(name, "not read") if name in schema.columns else event.amount
            for event in recent
        ]
        if lacking := values.count(None):
            raise InputError(
                f"The bundle refuses a transaction without {quoted(name)}, and {lacking:,} of the "
                f"last {len(recent):,} had none. Train it on such rows too, or have callers "
                f"always send it and give --added {name}."
            )


def _check_forms(connection: sa.Connection, bundle: Bundle, keys: set[str]) -> None:
    """The log holds typed values, so a bundle must read those it looks back on as they are."""
    schema = bundle.reading
    clock = f"counts of {schema.clock.counts}" if schema.clock.counts else "dates"
    if (stored := fact(connection, "times") or clock) != clock:
        raise InputError(
            f"This database's times are {stored}, and the bundle's are {clock}. Use another --db."
        )
    set_fact(connection, "times", clock)
    forms, read_back = _stored_forms(connection), keys | _looked_back_on(bundle)
    for name in schema.columns:
        form = _form(schema, name)
        others = [was for one in schema.names_of(name) for was in forms.get(one, ()) if was != form]
        if others and name in read_back:
            raise InputError(
                f"The bundle reads {quoted(name)} as {form}, and this database has it as "
                f"{others[0]}. Train with --category or --number to match, or use another --db."
            )
        forms[name] = [*dict.fromkeys(others), form]
    set_fact(connection, "columns", orjson.dumps(forms).decode())


def _stored_forms(connection: sa.Connection) -> dict[str, list[str]]:
    return dict(orjson.loads(fact(connection, "columns") or "{}"))


def _form(schema: Schema, name: str) -> str:
    return _STORED_AS.get(schema.columns[name].kind, "text")


def _looked_back_on(bundle: Bundle) -> set[str]:
    return {name for one in bundle.all_features.values() if one.length for name in one.columns}


def _fields(schema: Schema) -> tuple[str, ...]:
    return EventReader(schema, (), ()).fields


def _new_fields(schema: Schema, earlier: Sequence[Bundle]) -> list[str]:
    read = {schema.own_name(name) for one in earlier for name in _fields(one.reading)}
    return [name for name in _fields(schema) if name not in read]


def _only(names: Sequence[str], otherwise: str) -> str:
    return names[0] if len(names) == 1 else otherwise
