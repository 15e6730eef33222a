"""The names that a condition may read, and how values compared with them are spelled."""

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from frauddesk.data.files import Table
from frauddesk.data.files.names import folded
from frauddesk.data.masking import quoted
from frauddesk.data.rows.assignment import key_columns
from frauddesk.data.rows.kinds import read_column
from frauddesk.data.schema import Schema
from frauddesk.features import Feature
from frauddesk.policy.rules import Operand

Type = Literal["number", "text", "date", "condition"]
Spelling = Callable[[Sequence[str]], list[str] | list[float]]


class ConditionError(Exception):
    """Its text continues "The rule NAME ..."."""


@dataclass(frozen=True)
class Term:
    """A checked part of a condition."""

    sql: str
    type: Type
    spelling: Spelling | None = None  # of the values that it is compared with
    holds_cards: bool = False
    any_case: bool = False  # of a category, whose letter case means nothing

    def spelled(self, values: Sequence[str]) -> list[str] | list[float]:
        if self.spelling:
            return self.spelling(values)
        return numbers(values) if self.type == "number" else list(values)


@dataclass(frozen=True)
class Vocabulary:
    schema: Schema
    features: Mapping[str, Feature]
    excluded: Mapping[str, str]  # column to the audit's reason
    exempt: Collection[str] = ()  # excluded columns that may be read all the same

    def term(self, name: str, slot: Callable[[Operand], str]) -> Term:
        """What a name means; `slot` gives the engine's name for an operand."""
        schema = self.schema
        if name in schema.columns or name in self.excluded:
            return self._column(name, slot)
        if schema.amount and name in ("amount", schema.amount):
            return Term(slot(Operand(source="amount", name="amount")), "number")
        if name in self._domains:
            address = self._column(name.removesuffix("_domain"), slot).sql
            return Term(f"substr({address}, instr({address}, '@') + 1)", "text", lowered)
        if name in self.features:
            return Term(slot(Operand(source="feature", name=name)), "number", _single_precision)
        raise ConditionError(f"reads {quoted(name)}, {self._why_not(name)}")

    def _column(self, name: str, slot: Callable[[Operand], str]) -> Term:
        column, reason = self.schema.columns.get(name), self.excluded.get(name)
        if column is None:
            raise ConditionError(f"reads {quoted(name)}, which no rule may read ({reason}).")
        if reason and name not in self.exempt:
            raise ConditionError(
                f"reads {quoted(name)}, which {reason}. If that is wrong, --keep the column."
            )
        sql = slot(Operand(source="column", name=name))
        if column.kind in ("number", "date"):
            return Term(sql, "number" if column.kind == "number" else "date")
        spelling, any_case = partial(self._as_read, name), column.spelling is not None
        return Term(sql, "text", spelling, column.kind == "card", any_case)

    def _as_read(self, name: str, values: Sequence[str]) -> list[str]:
        column = self.schema.columns[name]
        for value in values:
            if column.kind == "ip" and "/" in value:
                raise ConditionError(f"has the range {quoted(value)}. Write ip LIKE '10.1.%'.")
        cells = Table.of("a list", pl.DataFrame({"value": pl.Series(values, dtype=pl.String)}))
        is_key = name in key_columns(self.schema.entities)
        return read_column(cells.cells("value"), column, is_key=is_key).drop_nulls().to_list()

    @property
    def _domains(self) -> list[str]:
        return [f"{name}_domain" for name, c in self.schema.columns.items() if c.kind == "email"]

    def _why_not(self, name: str) -> str:
        schema, labelling = self.schema, self.schema.labelling
        outcome = [labelling.label, labelling.time, *labelling.reasons] if labelling else []
        if folded(name) in {folded(column) for column in outcome if column}:
            return "which is the outcome, and is not known when a transaction arrives."
        if name in (*schema.time, schema.id):
            return "and a rule can't read the id or the time. Use hour_of_day or day_of_week."
        amount = ["amount", schema.amount] if schema.amount else []
        if close := closest(name, [*schema.columns, *amount, *self._domains, *self.features]):
            written = close if close.isidentifier() else f'"{close}"'
            return f"which is no column or feature. Did you mean {written}?"
        return (
            "which is no column or feature. Text goes in single quotes, and a feature that is not "
            "a default one must be declared under features."
        )


def closest(name: str, names: Iterable[str]) -> str | None:
    by_fold = {folded(other): other for other in names}
    close = difflib.get_close_matches(folded(name), by_fold, n=1, cutoff=0.7)
    return by_fold[close[0]] if close else None


def numbers(values: Sequence[str]) -> list[float]:
    texts = pl.Series(values, dtype=pl.String)
    read = texts.str.strip_chars().cast(pl.Float64, strict=False)
    for text in texts.filter(~read.is_finite().fill_null(False)):
        raise ConditionError(f"has {quoted(text)} where it needs a number.")
    return read.to_list()


def lowered(values: Sequence[str]) -> list[str]:
    return [value.lower() for value in values]


def _single_precision(values: Sequence[str]) -> list[float]:
    """Features have about seven digits, and a sum of 100.10 must still equal 100.10."""
    return [float(np.float32(np.clip(number, -1e38, 1e38))) for number in numbers(values)]
