"""Statements that differ between SQLite and PostgreSQL, or that must be quick."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

import polars as pl
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from frauddesk.store.tables import facts

_CHUNK = 50_000
_ROWS_A_STATEMENT = 32
_ROWS_A_FETCH = 5_000
_VALUES_A_QUERY = 500

Value = TypeVar("Value")


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that can be told what to do on a conflict."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def fact(connection: sa.Connection, name: str) -> str | None:
    value: str | None = connection.scalar(sa.select(facts.c.value).where(facts.c.name == name))
    return value


def set_fact(connection: sa.Connection, name: str, value: str) -> None:
    insert = upsert(connection, facts).values(name=name, value=value)
    connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_={"value": value}))


def select(connection: sa.Connection, query: str, values: Collection[Any] = ()) -> list[Any]:
    """The rows of a query with a `?` for each value. Like `insert_rows`, this is for the statements
    of every decision, which SQLAlchemy would take longer to prepare than the database to run."""
    with _cursor(connection) as cursor:
        rows: list[Any] = cursor.execute(_spelled(connection, query), tuple(values)).fetchall()
    return rows


def select_among(connection: sa.Connection, query: str, values: Collection[Any]) -> list[Any]:
    """The rows of a query that ends in `IN`."""
    return select(connection, f"{query} {_marks(len(values))}", values) if values else []


def in_parts(values: Sequence[Value]) -> Iterator[Sequence[Value]]:
    """Few enough at a time for one `IN`."""
    for start in range(0, len(values), _VALUES_A_QUERY):
        yield values[start : start + _VALUES_A_QUERY]


def insert_rows(
    connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]], ending: str = ""
) -> None:
    """Each row has a value for each of the table's columns."""
    head = f"INSERT INTO {table.name} ({', '.join(table.columns.keys())}) VALUES "
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        part = rows[start : start + _ROWS_A_STATEMENT]
        statement = head + ", ".join([_marks(len(part[0]))] * len(part)) + ending
        with _cursor(connection) as cursor:
            cursor.execute(_spelled(connection, statement), tuple(chain.from_iterable(part)))


@contextmanager
def _cursor(connection: sa.Connection) -> Iterator[Any]:
    if not connection.in_transaction():
        connection.begin()  # as for a statement of SQLAlchemy's own, so that it gets ended
    driver: Any = connection.connection.driver_connection
    with _wrapping_errors(connection):
        if connection.dialect.name == "sqlite":
            cursor = driver.cursor()
        else:
            from psycopg import RawCursor

            # The usual cursor parses a statement with over 50 values anew each time, in Python.
            cursor = RawCursor(driver)
        with closing(cursor):
            yield cursor


def _spelled(connection: sa.Connection, statement: str) -> str:
    return statement if connection.dialect.name == "sqlite" else _numbered(statement)


@lru_cache(1024)
def _numbered(statement: str) -> str:
    first, *parts = statement.split("?")
    return first + "".join(f"${number}{part}" for number, part in enumerate(parts, 1))


def _marks(count: int) -> str:
    return f"({', '.join('?' * count)})"


def read_frame(connection: sa.Connection, query: "sa.Select[*tuple[Any, ...]]") -> pl.DataFrame:
    types: dict[str, Any] = {c.name: c.type.python_type for c in query.selected_columns}
    frames = [pl.DataFrame(schema=types)]
    # Straight from the driver: making SQLAlchemy's rows would double the time that a restart takes.
    with _wrapping_errors(connection), connection.execute(query) as result:
        while rows := result.cursor.fetchmany(_ROWS_A_FETCH):
            # Not zip(*rows), whose iterator for each row keeps the garbage collector busy.
            columns = [
                pl.Series(name, list(map(itemgetter(place), rows)), kind, strict=False)
                for place, (name, kind) in enumerate(types.items())
            ]
            frames.append(pl.DataFrame(columns))
    return pl.concat(frames, rechunk=True)


def write_frame(connection: sa.Connection, table: sa.Table, frame: pl.DataFrame) -> None:
    """Insert many rows, several times faster than statement by statement."""
    target = f"{table.name} ({', '.join(frame.columns)})"
    for part in frame.iter_slices(_CHUNK) if len(frame) else ():
        if connection.dialect.name == "sqlite":
            marks = _marks(frame.width)
            connection.exec_driver_sql(f"INSERT INTO {target} VALUES {marks}", part.rows())
            continue
        with _wrapping_errors(connection):
            cursor: Any = connection.connection.cursor()
            with closing(cursor), cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
                copy.write(part.write_csv(include_header=False, quote_style="non_numeric"))


@contextmanager
def _wrapping_errors(connection: sa.Connection) -> Iterator[None]:
    try:
        yield
    except connection.dialect.loaded_dbapi.Error as error:
        raise sa.exc.DBAPIError(None, None, error) from None
