"""From a bundle and a database to a runtime that is ready for its first request."""

import gc
import hashlib
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from frauddesk.bundle.bundle import Bundle
from frauddesk.config import Costs
from frauddesk.config.serving import API_KEY_VARIABLE, Serving
from frauddesk.data.clock import Clock
from frauddesk.data.events.history import read_history
from frauddesk.data.files.read import Source, files_in
from frauddesk.data.schema import Schema
from frauddesk.errors import InputError
from frauddesk.policy.policy import Policy
from frauddesk.review import people
from frauddesk.review.casework import Casework, chosen_customer
from frauddesk.review.people import ADMIN, list_users, random_password
from frauddesk.serving.heartbeat import Heartbeat
from frauddesk.serving.runtime import Runtime
from frauddesk.store import audit, keys, models, policies, purging, rekeying, replicas, retention
from frauddesk.store.cards import CardKey
from frauddesk.store.compatibility import ColumnChanges
from frauddesk.store.database import Database
from frauddesk.store.entities import EntityKeys, stored_customer
from frauddesk.store.importing import import_history
from frauddesk.store.lock import ServeLock, migrate_for_command
from frauddesk.store.log import Log
from frauddesk.store.replicas import SharedState, set_settings
from frauddesk.store.sql import fact, set_fact

log = logging.getLogger(__name__)

_LOADING_STALL = 600  # seconds for one step of reading a large history


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Reading the log makes millions of tuples, and searching them for cycles would take a third
    of a restart."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def chain_only(settings: Serving) -> Bundle:
    """A bundle with no model and no columns. It never displaces one that takes payments."""
    with closing(Database(settings.db)) as database, database.blamed():
        migrate_for_command(database)
        with database.reading() as connection:
            serving = models.succession(Log(connection))[-1:]
            if serving and models.read_model(connection, serving[0]).takes_payments:
                raise InputError(
                    f"This database serves the model {serving[0]}. Name its bundle in place of "
                    "--chain-only: a desk with a model takes on-chain transactions too."
                )
    nothing = Schema(clock=Clock(), id=None, amount=None, entities=(), columns={})
    return Bundle.without_model(nothing, Policy(costs=Costs(), capacity=0))


@_collecting_seldom()
def start(
    bundle: Bundle, history: Source | None, labels: Sequence[Source], settings: Serving
) -> Runtime:
    """Replicas that start together take turns at the one write here, so the first sets the
    database up and the rest find it so."""
    bundle.policy.rules.check()
    for source in (history, *labels):
        if isinstance(source, str | Path):
            files_in(Path(source).expanduser())  # a wrong name must leave no new database behind
    database, files = Database(settings.db), _fingerprint([history, *labels])
    with ExitStack() as on_failure, database.blamed():
        on_failure.callback(database.close)
        on_failure.callback((lock := ServeLock(database)).release)
        on_failure.callback((heartbeat := Heartbeat(database, lock)).stop)
        connection = lock.connection()
        database.migrate()
        with database.writing(connection):
            cards = CardKey.of_database(connection, settings.card_key_file)
            book = Log(connection)
            rekeyed = rekeying.hide_whole_numbers(book, cards, stored_customer(connection))
            bundle = models.with_renames(book, bundle, settings.renamed)
            bundle = (_join if heartbeat.others(connection) else _open)(book, bundle, settings)
            bundle = purging.check_at_start(connection, bundle)
            loaded_after = book.head
            if files and fact(connection, files):
                log.info("The history is in the database already")
            elif history is not None or labels:
                database.allow_stall(connection, _LOADING_STALL)
                _load(book, bundle, cards, history, labels)
                if files:
                    set_fact(connection, files, "yes")
            casework = Casework.prepare(book, bundle, cards, settings, loaded_after)
            set_settings(connection, settings.shared(casework.customer))
            deleted_before = retention.deleted_before(connection)
            policies.follow_model(book)
            heartbeat.start()  # within the turn, so that the next to start finds it
        if rekeyed:
            database.empty_journal()
        log.info("Building the live state")
        runtime = Runtime(database, lock, heartbeat, casework, bundle)
        runtime.look_round()
        on_failure.pop_all()
    if runtime.now is None and any(f.length for f in bundle.all_features.values()):
        log.warning("There is no history, so regular customers will look new. Use --history.")
    if (
        deleted_before is not None
        and (runtime.now or 0) - retention.needed(bundle, 0) < deleted_before
    ):
        log.warning("An earlier --retention deleted history that this model reads.")
    return runtime


def first_admin(runtime: Runtime) -> str | None:
    """The password of a new account called admin, if this database has never had an account."""
    with runtime.database.blamed(), runtime.database.writing() as connection:
        if list_users(connection):
            return None
        password = random_password()
        people.add(connection, ADMIN, ADMIN, people.hashed(password), audit.SERVICE)
    return password


def first_key(runtime: Runtime) -> str | None:
    """A new key, if none was given and this database has never had one."""
    with runtime.database.blamed():
        with runtime.database.writing() as connection:
            has_one = os.environ.get(API_KEY_VARIABLE, "").strip() or keys.list_keys(connection)
            key = None if has_one else keys.add_key(connection, "first")
        runtime.look_round()  # another replica may just have made it
    return key


def _open(book: Log, bundle: Bundle, settings: Serving) -> Bundle:
    """The bundle that the only replica serves."""
    changes = ColumnChanges(added=settings.added, regroups=settings.customer is not None)
    model = models.start_with(book, bundle, changes)
    replicas.set_model(book.connection, model)
    if model == bundle.id:
        return bundle
    log.warning("Serving the model %s, which replaced this bundle earlier", model)
    return models.read_model(book.connection, model)


def _join(book: Log, bundle: Bundle, settings: Serving) -> Bundle:
    """The bundle that the other replicas serve. Only one that is new to the database replaces
    it, or any replica that restarted with an old command would take them all back."""
    agreed, own = SharedState.read(book.connection), bundle.id
    served = bundle if own == agreed.model else models.read_model(book.connection, agreed.model)
    customer = chosen_customer(served.reading, settings.customer, stored_customer(book.connection))
    agreed.check(settings.shared(customer))
    if own not in {entry.id for entry in book.switches()}:
        retention.check(book.connection, bundle)
        models.start_with(book, bundle, ColumnChanges(added=settings.added))
        log.info("All replicas will switch to this bundle", extra={"facts": {"model": own}})
    elif own != (model := models.succession(book)[-1]):
        log.warning("Serving the model %s, as the other replicas do", model)
    return served


def _load(
    book: Log, bundle: Bundle, cards: CardKey, history: Source | None, labels: Sequence[Source]
) -> None:
    log.info("Loading the history")
    schema = bundle.reading
    loaded = read_history(
        schema,
        history,
        labels,
        delay=bundle.label_delay,
        needed=bundle.columns,
        trained=bundle.record.moments,
    )
    if loaded.transactions is not None:
        naming = EntityKeys(cards, schema, stored_customer(book.connection) or ())
        rekeying.move_tombstones(book.connection, naming, loaded.transactions)
    added = import_history(book, loaded, schema, cards)
    log.info("Added %(transactions)d transactions and %(outcomes)d outcomes", added)


def _fingerprint(sources: Sequence[Source | None]) -> str | None:
    """Of plain files, so that a restart need not read them again to find nothing new."""
    whole = hashlib.sha256()
    for source in sources:
        if isinstance(source, str | Path) and os.access(source, os.R_OK) and Path(source).is_file():
            with Path(source).open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        elif source is not None:
            return None
        whole.update(b"|")
    return f"loaded {whole.hexdigest()}"
