"""What payments can be grouped by: their amount, or a stored column that has few values."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import polars as pl
import sqlalchemy as sa

from frauddesk.data.masking import quoted
from frauddesk.data.schema import Schema
from frauddesk.errors import InputError
from frauddesk.results.reading import Value
from frauddesk.results.schemes import SCHEMES
from frauddesk.store import tables
from frauddesk.store.desk_tables import payments
from frauddesk.store.sql import read_frame
from frauddesk.store.traffic import decode_values

_EDGES = (0, 10, 50, 100, 500, 1_000, 10_000)
AMOUNT_BANDS = (
    "refunds",
    *(f"{low:,} to {high:,}" for low, high in pairwise(_EDGES)),
    f"{_EDGES[-1]:,} or more",
)
_SAMPLE, _MOST_VALUES = 1_000, 100
_SCHEMES_SHARE = 0.3  # of a column's values, to be taken as naming the scheme


@dataclass(frozen=True)
class Columns:
    """The stored categories, as the latest payments have them."""

    schema: Schema
    sample: pl.DataFrame
    dialect: str

    @classmethod
    def read(cls, connection: sa.Connection, schema: Schema, now: int) -> Self:
        people = {parts for parts in schema.entities if schema.kind_of(parts) != "merchant"}
        names = [
            name
            for name in schema.stored
            if schema.columns[name].kind == "category"
            and (name,) not in people
            # SQLite's paths into JSON have no way to escape these.
            and not {'"', "\\"} & set("".join(schema.names_of(name)))
        ]
        entry = tables.log.c
        latest = sa.select(entry.body).where(entry.kind == "transaction", entry.time <= now)
        bodies = read_frame(connection, latest.order_by(entry.time.desc()).limit(_SAMPLE))["body"]
        return cls(schema, decode_values(bodies, schema, names), connection.dialect.name)

    @property
    def segments(self) -> list[str]:
        few = [one.name for one in self.sample if 1 < one.n_unique() <= _MOST_VALUES]
        return [*filter(None, [self.schema.amount]), *few]

    @property
    def scheme(self) -> str | None:
        """The column that names the card's scheme."""
        for values in self.sample:
            named = sum(values.str.contains(scheme.spelling).sum() for scheme in SCHEMES)
            if named > _SCHEMES_SHARE * values.count():
                return values.name
        return None

    def value(self, name: str, purpose: str) -> Value:
        if name == self.schema.amount:
            amount = payments.c.amount
            bands = [
                (amount < edge, band) for edge, band in zip(_EDGES, AMOUNT_BANDS, strict=False)
            ]
            return sa.case(*bands, (amount >= _EDGES[-1], AMOUNT_BANDS[-1]))
        if name not in self.sample.columns:
            choices = ", ".join([*filter(None, [self.schema.amount]), *self.sample.columns])
            raise InputError(
                f"No stored category is called {quoted(name)}, {purpose}. "
                f"There are: {choices or 'none'}."
            )
        body = (sa.type_coerce if self.dialect == "sqlite" else sa.cast)(tables.log.c.body, sa.JSON)
        spellings = [body[one].as_string() for one in self.schema.names_of(name)]
        return sa.func.coalesce(*spellings, None).cast(sa.Text)

    def spelled(self, name: str, stored: pl.Series) -> pl.Series:
        """The bundle that stored a value may have spelled it otherwise."""
        column = self.schema.columns.get(name)
        if name == self.schema.amount or not (column and column.spelling):
            return stored
        return column.spelling.many(stored.alias("text")).alias(stored.name)
