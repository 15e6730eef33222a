"""Accounts, erasure and export. They go through the database, so the service may be running."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from frauddesk.config.serving import DEFAULT_DATABASE
from frauddesk.data.output import check_table_path, check_targets, write_table
from frauddesk.errors import InputError
from frauddesk.review import people
from frauddesk.review.exports import TABLES, write_export
from frauddesk.review.people import ANALYST, User, random_password
from frauddesk.store import audit, erasure, indexing, models, purging, rekeying
from frauddesk.store.audit import COMMAND_LINE
from frauddesk.store.cards import CardKey
from frauddesk.store.database import Database
from frauddesk.store.entities import EntityKeys, stored_customer
from frauddesk.store.lock import opened, writing_to
from frauddesk.store.log import Log


def add_user(name: str, *, role: str = ANALYST, db: str | Path = DEFAULT_DATABASE) -> str:
    """Make an account and return its random password, which can't be read again."""
    password = random_password()
    password_hash = people.hashed(password)
    with writing_to(db, create=True) as connection:
        people.add(connection, name, role, password_hash, COMMAND_LINE)
    return password


def reset_password(name: str, *, db: str | Path = DEFAULT_DATABASE) -> str:
    """Give an account a new random password, and sign it out everywhere."""
    password = random_password()
    password_hash = people.hashed(password)
    with writing_to(db) as connection:
        people.change(connection, name, COMMAND_LINE, password_hash=password_hash)
    return password


def change_user(
    name: str,
    *,
    role: str | None = None,
    active: bool | None = None,
    db: str | Path = DEFAULT_DATABASE,
) -> None:
    """Change an account's role, or disable or enable it."""
    with writing_to(db) as connection:
        people.change(connection, name, COMMAND_LINE, role=role, active=active)


def list_users(*, db: str | Path = DEFAULT_DATABASE) -> list[User]:
    """List the review desk's accounts."""
    with writing_to(db) as connection:
        return people.list_users(connection)


def erase(
    customer: str | None = None,
    *,
    id: str | None = None,
    db: str | Path = DEFAULT_DATABASE,
    card_key_file: str | Path | None = None,
) -> erasure.Erasure:
    """Delete a customer's data for good. Name them, or give the id of one of their transactions."""
    if (customer is None) == (id is None):
        raise InputError("Give either the customer, or one of their transactions with --id.")
    with writing_to(db) as connection:
        if (entity := stored_customer(connection)) is None:
            raise InputError("No service has used this database yet. Check --db.")
        cards = CardKey.of_database(connection, Path(card_key_file) if card_key_file else None)
        rekeying.hide_whole_numbers(Log(connection), cards, entity)
        model = models.succession(Log(connection))[-1]
    with closing(Database(db)) as database, database.blamed():
        with database.reading() as connection:
            naming = EntityKeys(cards, models.read_model(connection, model).reading, entity)
        written = customer or id or ""
        return erasure.erase(database, naming, written, is_id=id is not None, by=COMMAND_LINE)


def purge(*, delete: bool = False, db: str | Path = DEFAULT_DATABASE) -> purging.Purge:
    """Count the secrets that an earlier version stored, and the free text and protected traits
    that nothing asks for. With `delete`, remove them for good."""
    with opened(db) as database:
        with database.reading() as connection:
            if not delete:
                return purging.preview(connection)
            customer = stored_customer(connection) or ()
        return purging.purge(database, customer, COMMAND_LINE)


def export(
    table: str, *, out: str | Path | None = None, db: str | Path = DEFAULT_DATABASE
) -> pl.DataFrame:
    """The `decisions`, each with its outcome; the `cases`, a row for each alert; the `audit` log;
    or the `transfers` that on-chain alerts made. `out` is a CSV or Parquet file."""
    with _exporting(table, out, db) as connection:
        frame = pl.concat(TABLES[table](connection))
    if out is not None:
        write_table(frame, out)
    return frame


def export_to_file(table: str, *, out: str | Path, db: str | Path = DEFAULT_DATABASE) -> int:
    """Like `export`, for a table of any size. Returns the number of rows."""
    with _exporting(table, out, db) as connection:
        return write_export(TABLES[table](connection), Path(out))


@contextmanager
def _exporting(table: str, out: str | Path | None, db: str | Path) -> Iterator[sa.Connection]:
    if table not in TABLES:
        raise InputError(f"Export {' or '.join(TABLES)}.")
    if out is not None:
        check_table_path(out)
        check_targets([Path(out)], [])
    with writing_to(db) as connection:
        audit.record(connection, COMMAND_LINE, "export", table)
    with closing(Database(db)) as database, database.blamed(), database.reading() as connection:
        if table == "decisions":
            indexing.follow_payments(database, models.serving(Log(connection)).label_delay)
        yield connection
