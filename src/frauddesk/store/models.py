"""The bundles that have served, and which one serves now."""

import orjson
import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.secrets import with_secrets_marked, without_secrets
from frauddesk.bundle.storage import FORMAT_VERSION
from frauddesk.data.masking import quoted
from frauddesk.errors import InputError
from frauddesk.features.catalogue import check_live
from frauddesk.store.log import MODEL, Log
from frauddesk.store.sql import fact, set_fact, upsert
from frauddesk.store.tables import models

_STORED_AS = {"number": "numbers", "date": "dates", "card": "card numbers"}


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
    row = connection.execute(models.select().where(models.c.id == id_)).one()
    if row.format > FORMAT_VERSION:
        raise InputError(f"The model {id_} is from a newer frauddesk. Upgrade this one.")
    return with_secrets_marked(Bundle.stored(row.bundle, id_))


def keep(connection: sa.Connection, bundle: Bundle) -> None:
    connection.execute(upsert(connection, models).on_conflict_do_nothing(), _row(bundle))


def lists_too_much(connection: sa.Connection, bundle: Bundle) -> bool:
    """Whether an earlier version's copy of a bundle has values that `keep` would have hidden."""
    content = connection.scalar(sa.select(models.c.bundle).where(models.c.id == bundle.id))
    stored, safe = Bundle.stored(content, bundle.id), without_secrets(bundle)
    parts = ("features", "rules", "reference")
    return any(getattr(stored, part) != getattr(safe, part) for part in parts)


def rewrite(connection: sa.Connection, bundle: Bundle) -> None:
    connection.execute(models.update().where(models.c.id == bundle.id), _row(bundle))


def _row(bundle: Bundle) -> dict[str, str | int]:
    content = without_secrets(bundle).model_dump_json()
    return {"id": bundle.id, "bundle": content, "format": FORMAT_VERSION}


def promote(log: Log, bundle: Bundle, by: str = "promote") -> str:
    id_ = bundle.id
    if succession(log)[-1:] != [id_]:
        _check_fit(log.connection, bundle)
        keep(log.connection, bundle)
        log.append(MODEL, id_, {"by": by})
        log.flush()
    return id_


def roll_back(log: Log) -> str:
    earlier = succession(log)[:-1]
    if not earlier:
        raise InputError("There is no earlier model to return to.")
    log.append(MODEL, earlier[-1], {"by": "rollback"})
    log.flush()
    return earlier[-1]


def start_with(log: Log, bundle: Bundle) -> str:
    """The model to serve. Restarting with the same command does not undo a promotion."""
    if fact(log.connection, "started with") != bundle.id:
        set_fact(log.connection, "started with", promote(log, bundle, "start"))
    return succession(log)[-1]


def check_beside(challenger: Bundle, champion: Bundle) -> None:
    """A challenger reads the log, which holds only what the champion has read."""
    check_live(challenger.features.values())
    own, logged = challenger.reading, champion.reading
    lacks = [
        f"the column {quoted(name)} as {form}"
        for name in sorted(challenger.columns - {*own.secrets})
        for form in [_STORED_AS.get(own.columns[name].kind, "text")]
        if name not in logged.stored or _STORED_AS.get(logged.columns[name].kind, "text") != form
    ]
    lacks += ["an amount"] * bool(own.amount and not logged.amount)
    lacks += ["times of another kind"] * (own.clock.counts != logged.clock.counts)
    if lacks:
        raise InputError(
            f"The bundle reads {lacks[0]}, which the serving model does not log, so it can't be a "
            "challenger. Train one with --db, or compare them in a backtest and promote it."
        )


def _check_fit(connection: sa.Connection, bundle: Bundle) -> None:
    """The log holds typed values, so a bundle must read those it looks back on as they are."""
    if not bundle.record.rows:  # the stand-in of `--chain-only`, which reads and logs nothing
        return
    check_live(bundle.features.values())
    schema = bundle.reading
    clock = f"counts of {schema.clock.counts}" if schema.clock.counts else "dates"
    if (stored := fact(connection, "times") or clock) != clock:
        raise InputError(
            f"This database's times are {stored}, and the bundle's are {clock}. Use another --db."
        )
    set_fact(connection, "times", clock)
    forms: dict[str, list[str]] = orjson.loads(fact(connection, "columns") or "{}")
    features = [f for f in bundle.features.values() if f.length]
    looked_back_on = {column for feature in features for column in feature.columns}
    for name, column in schema.columns.items():
        form = _STORED_AS.get(column.kind, "text")
        others = [other for other in forms.get(name, ()) if other != form]
        if others and name in looked_back_on:
            raise InputError(
                f"The bundle reads {quoted(name)} as {form}, and this database has it as "
                f"{others[0]}. Train with --category or --number to match, or use another --db."
            )
        forms[name] = [*others, form]
    set_fact(connection, "columns", orjson.dumps(forms).decode())
