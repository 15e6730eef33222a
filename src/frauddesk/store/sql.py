"""Statements that differ between SQLite and PostgreSQL, or that must be quick."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain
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


def select_among(connection: sa.Connection, query: str, values: Collection[Any]) -> Sequence[Any]:
    """The rows of a query that ends in `IN`. Like `insert_rows`, this is for the statements of
    every decision, which SQLAlchemy would take longer to prepare than the database to run."""
    if not values:
        return []
    return connection.exec_driver_sql(
        f"{query} {_marks(connection, len(values))}", tuple(values)
    ).all()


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
        values = tuple(chain.from_iterable(part))
        if connection.dialect.name == "sqlite":
            marks = ", ".join([_marks(connection, len(part[0]))] * len(part))
            connection.exec_driver_sql(head + marks + ending, values)
            continue
        from psycopg import RawCursor

        # The usual cursor parses a statement with over 50 values anew each time, in Python.
        driver: Any = connection.connection.driver_connection
        with _wrapping_errors(connection), RawCursor(driver) as cursor:
            cursor.execute(head + _numbered_marks(len(part), len(part[0])) + ending, values)


@cache
def _numbered_marks(rows: int, width: int) -> str:
    marks = [f"${number + 1}" for number in range(rows * width)]
    return ", ".join(f"({', '.join(marks[at : at + width])})" for at in range(0, len(marks), width))


def _marks(connection: sa.Connection, count: int) -> str:
    return f"({', '.join(['?' if connection.dialect.name == 'sqlite' else '%s'] * count)})"


def read_frame(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> pl.DataFrame:
    types: dict[str, Any] = {c.name: c.type.python_type for c in query.selected_columns}
    frames = [pl.DataFrame(schema=types)]
    # Straight from the driver: making SQLAlchemy's rows would double the time that a restart takes.
    with _wrapping_errors(connection), connection.execute(query) as result:
        while rows := result.cursor.fetchmany(_ROWS_A_FETCH):
            columns = zip(types.items(), zip(*rows, strict=True), strict=True)
            frames.append(pl.DataFrame([pl.Series(n, v, t, strict=False) for (n, t), v in columns]))
    return pl.concat(frames, rechunk=True)


def write_frame(connection: sa.Connection, table: sa.Table, frame: pl.DataFrame) -> None:
    """Insert many rows, several times faster than statement by statement."""
    target = f"{table.name} ({', '.join(frame.columns)})"
    for part in frame.iter_slices(_CHUNK) if len(frame) else ():
        if connection.dialect.name == "sqlite":
            marks = _marks(connection, frame.width)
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
