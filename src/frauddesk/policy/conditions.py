"""Checks a rule's SQL condition and the names that it reads, and writes it out again.

SQLite would compare a number with text without complaint, so the types are checked here.
"""

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import polars as pl
import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from frauddesk.data.files import Table
from frauddesk.data.masking import quoted
from frauddesk.data.names import folded
from frauddesk.data.rows.columns import read_column
from frauddesk.data.rows.roles import key_columns
from frauddesk.data.schema import Schema
from frauddesk.features import Feature
from frauddesk.policy.rules import Operand

Type = Literal["number", "text", "date", "condition"]
Spelling = Callable[[Sequence[str]], list[str] | list[float]]

_EQUALITY = {exp.EQ: "=", exp.NEQ: "<>"}
_ORDER = {exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<="}
_LOGIC = {exp.And: " AND ", exp.Or: " OR "}
# Each operation's SQL, the types of its arguments, and the type of its result.
_OPERATIONS: dict[type, tuple[str, tuple[Type, ...], Type]] = {
    exp.Not: ("(NOT {})", ("condition",), "condition"),
    exp.Add: ("({} + {})", ("number", "number"), "number"),
    exp.Sub: ("({} - {})", ("number", "number"), "number"),
    exp.Mul: ("({} * {})", ("number", "number"), "number"),
    exp.Div: ("({} / {})", ("number", "number"), "number"),
    exp.Mod: ("remainder({}, {})", ("number", "number"), "number"),
    exp.Neg: ("(- {})", ("number",), "number"),
    exp.Abs: ("abs({})", ("number",), "number"),
    exp.Length: ("(length({}) + 0.0)", ("text",), "number"),
    exp.Lower: ("lower({})", ("text",), "text"),
    exp.Left: ("substr({}, 1, {})", ("text", "number"), "text"),
    exp.Right: ("substr({}, - {})", ("text", "number"), "text"),
    exp.Like: ("(lower({}) LIKE lower({}))", ("text", "text"), "condition"),
    exp.ILike: ("(lower({}) LIKE lower({}))", ("text", "text"), "condition"),
}
_KNOWN_PARTS = {"this", "expression", "expressions", "field", "low", "high", "negate", "is_string"}
_IN_WORDS = {"number": "a number", "text": "text", "date": "a date", "condition": "a condition"}


class ConditionError(Exception):
    """A rule's condition was refused. Its text continues "The rule NAME ..."."""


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
    """The columns and features that a condition may read."""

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


def parse(text: str) -> exp.Expr:
    try:
        return sqlglot.parse_one(text, into=exp.Condition)
    except SqlglotError as error:
        found = error.errors if isinstance(error, ParseError) else []
        near = f" near {quoted(found[0]['highlight'])}" if found and found[0]["highlight"] else ""
        raise ConditionError(
            f"is not a SQL condition{near}. Write it as amount > 500 AND country <> 'GB', with "
            "text in single quotes and names that have spaces or signs in double quotes."
        ) from None


@dataclass(frozen=True)
class Translator:
    """Writes a checked condition out again as SQL for the evaluator."""

    named: Callable[[str], Term]
    listed: Callable[[str, Term], int]  # the number of a list, spelled to suit a term

    def condition(self, node: exp.Expr) -> str:
        return self._typed(node, "condition")

    def _typed(self, node: exp.Expr, wanted: Type) -> str:
        term = self._term(node)
        if wanted == "condition" and term.type == "number" and isinstance(node, exp.Column):
            return f"({term.sql} <> 0)"
        if term.type != wanted:
            raise ConditionError(
                f"needs {_IN_WORDS[wanted]} where it has {_shown(node)}, which is "
                f"{_IN_WORDS[term.type]}.{_advice(node, term, wanted)}"
            )
        return term.sql

    def _term(self, node: exp.Expr) -> Term:
        if any(value and part not in _KNOWN_PARTS for part, value in node.args.items()):
            raise _unsupported(node)
        term = self._plain(node)
        return Term(f"(NOT {term.sql})", "condition") if node.args.get("negate") else term

    def _plain(self, node: exp.Expr) -> Term:
        match node:
            case exp.Paren():
                return self._term(node.this)
            case exp.Column():
                return self.named(node.name)
            case exp.Literal() if node.is_string:
                return Term(_literal(node.name), "text")
            case exp.Literal():
                return Term(_literal(numbers([node.name])[0]), "number")
            case exp.And() | exp.Or():
                parts = [self.condition(part) for part in node.flatten()]
                return Term(f"({_LOGIC[type(node)].join(parts)})", "condition")
            case exp.Is() if isinstance(node.expression, exp.Null):
                return Term(f"({self._term(node.this).sql} IS NULL)", "condition")
            case exp.EQ() | exp.NEQ():
                return self._comparison(node.this, _EQUALITY[type(node)], node.expression)
            case exp.GT() | exp.GTE() | exp.LT() | exp.LTE():
                return self._comparison(node.this, _ORDER[type(node)], node.expression)
            case exp.Between():
                self._typed(node.this, "number")
                term = self._term(node.this)
                low, high = (self._beside(term, node.args[end]) for end in ("low", "high"))
                return Term(f"({term.sql} BETWEEN {low} AND {high})", "condition")
            case exp.In():
                return Term(self._membership(node), "condition")
            case exp.Coalesce() if node.expressions:
                term = self._term(node.this)
                others = ", ".join(self._typed(other, term.type) for other in node.expressions)
                sql = f"coalesce({term.sql}, {others})"
                if term.any_case:
                    return _in_any_case(sql)
                return Term(sql, term.type, None, term.holds_cards)
            case exp.Like() | exp.ILike() if not node.expression.is_string:
                raise ConditionError("needs a pattern in single quotes after LIKE, as '%.ru'.")
        if type(node) not in _OPERATIONS:
            raise _unsupported(node)
        sql, types, result = _OPERATIONS[type(node)]
        arguments = map(self._typed, (node.this, node.expression), types)
        if isinstance(node, exp.Left | exp.Right) and self._term(node.this).any_case:
            return _in_any_case(sql.format(*arguments))
        return Term(sql.format(*arguments), result, lowered if type(node) is exp.Lower else None)

    def _comparison(self, left: exp.Expr, sign: str, right: exp.Expr) -> Term:
        if flipped := _value(left) is not None:
            left, right = right, left
        term = self._term(left)
        if sign in _ORDER.values() and term.type != "date":
            self._typed(left, "number")
        sides = [term.sql, self._beside(term, right)]
        # Each column has a spelling of its own.
        if _value(right) is None and (term.any_case or self._term(right).any_case):
            sides = [f"lower({side})" for side in sides]
        return Term(f"({f' {sign} '.join(sides[::-1] if flipped else sides)})", "condition")

    def _membership(self, node: exp.In) -> str:
        term, name = self._term(node.this), node.args.get("field")
        if term.type not in ("number", "text"):
            self._typed(node.this, "text")
        if isinstance(name, exp.Column) and not name.table:
            return f"listed({self.listed(name.name, term)}, {term.sql})"
        if not node.expressions:
            raise ConditionError("needs values in brackets or the name of a list after IN.")
        return f"({term.sql} IN ({', '.join(self._beside(term, e) for e in node.expressions)}))"

    def _beside(self, term: Term, node: exp.Expr) -> str:
        """What a term is compared with. A value is spelled as the term's own are."""
        value = _value(node)
        if value is None or term.type not in ("number", "text"):
            return self._typed(node, term.type)
        if isinstance(node, exp.Boolean) and term.type == "number":
            value = str(int(node.this))
        if not (spelled := term.spelled([value])):
            raise ConditionError(f"has {quoted(value)}, which is read as missing. Write IS NULL.")
        return _literal(spelled[0])


def _in_any_case(sql: str) -> Term:
    return Term(f"lower({sql})", "text", lowered, any_case=True)


def _value(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Neg) and node.is_number:
        return f"-{node.this.sql()}"
    if isinstance(node, exp.Boolean):
        return "true" if node.this else "false"
    return node.name if isinstance(node, exp.Literal) else None


def _literal(value: str | float) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else f"({value!r})"


def _shown(node: exp.Expr) -> str:
    return quoted(node.sql())


def _advice(node: exp.Expr, term: Term, wanted: Type) -> str:
    if wanted == "date" or term.type == "date":
        return " For the days since a date column, read the feature COLUMN_age_days."
    if isinstance(node, exp.Column) and (term.type, wanted) == ("text", "number"):
        return " If the column holds numbers, name it with --number."
    return " Compare it with a value." if wanted == "condition" else ""


def _unsupported(node: exp.Expr) -> ConditionError:
    if isinstance(node, exp.Null):
        return ConditionError("compares with NULL, which never matches. Write IS NULL.")
    return ConditionError(
        f"has {_shown(node)}. A rule reads one transaction, with AND, OR, NOT, comparisons, "
        "arithmetic, IN, BETWEEN, LIKE, IS NULL, abs, coalesce, left, length, lower and right. "
        "For counts and sums over time, read a feature."
    )
