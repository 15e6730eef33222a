"""The bundles that have served, and which one serves now."""

from collections.abc import Mapping

import sqlalchemy as sa

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.secrets import with_secrets_marked, without_secrets
from frauddesk.bundle.storage import FORMAT_VERSION
from frauddesk.data.events import Event
from frauddesk.errors import InputError
from frauddesk.store import compatibility
from frauddesk.store.compatibility import ColumnChanges
from frauddesk.store.log import MODEL, Log, read_synonyms
from frauddesk.store.sql import fact, set_fact, upsert
from frauddesk.store.tables import models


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
    bundle = with_secrets_marked(Bundle.stored(row.bundle, id_))
    return _with_synonyms(bundle, read_synonyms(connection))


def keep(connection: sa.Connection, bundle: Bundle) -> None:
    connection.execute(upsert(connection, models).on_conflict_do_nothing(), _row(bundle))


def lists_too_much(connection: sa.Connection, bundle: Bundle) -> bool:
    """Whether an earlier version's copy of a bundle has values that `keep` would have hidden."""
    content = connection.scalar(sa.select(models.c.bundle).where(models.c.id == bundle.id))
    stored, safe = Bundle.stored(content, bundle.id), without_secrets(bundle)
    parts = ("features", "policy", "reference")
    return any(getattr(stored, part) != getattr(safe, part) for part in parts)


def rewrite(connection: sa.Connection, bundle: Bundle) -> None:
    connection.execute(models.update().where(models.c.id == bundle.id), _row(bundle))


def _row(bundle: Bundle) -> dict[str, str | int]:
    content = without_secrets(bundle).model_dump_json()
    return {"id": bundle.id, "bundle": content, "format": FORMAT_VERSION}


def promote(log: Log, bundle: Bundle, changes: ColumnChanges, by: str = "promote") -> str:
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
        set_fact(log.connection, "started with", promote(log, bundle, changes, "start"))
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
    return [bundle for bundle in bundles if bundle.record.rows], list(recent.values())
