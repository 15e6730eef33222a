"""Checks a rule's SQL condition and the names that it reads, and writes it out again.

SQLite would compare a number with text without complaint, so the types are checked here.
"""

from __future__ import annotations  # sqlglot has had `exp.Expr` only since version 30

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import sqlglot
from sqlglot import exp, parser
from sqlglot.errors import ParseError, SqlglotError

from frauddesk.data.masking import quoted
from frauddesk.policy.vocabulary import (
    WINDOW_FUNCTIONS,
    ConditionError,
    Term,
    Type,
    Window,
    lowered,
    numbers,
)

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
_CLOSED = re.compile(r"""(?:'[^']*'|"[^"]*"|--.*|/\*(?s:.*?)\*/|(?!/\*)[^'"])*""")
_IN_WORDS = {"number": "a number", "text": "text", "date": "a date", "condition": "a condition"}


class _Language(sqlglot.Dialect):
    """SQL, in which `count` and `sum` take a key and a window."""

    class Parser(parser.Parser):
        FUNCTIONS: ClassVar = {
            name: build
            for name, build in parser.Parser.FUNCTIONS.items()
            if name.lower() not in WINDOW_FUNCTIONS
        }


def parse(text: str) -> exp.Expr:
    try:
        return sqlglot.parse_one(text, dialect=_Language, into=exp.Condition)
    except SqlglotError as error:
        found = error.errors if isinstance(error, ParseError) else []
        near = f" near {quoted(found[0]['highlight'])}" if found and found[0]["highlight"] else ""
        raise ConditionError(
            f"is not a SQL condition{near}. Write it as amount > 500 AND country <> 'GB', with "
            "text in single quotes and names that have spaces or signs in double quotes.",
            _place_of(error, text),
        ) from None


def _place_of(error: SqlglotError, text: str) -> range:
    if isinstance(error, ParseError) and error.errors:
        found = error.errors[0]
        before, token = found["start_context"] or "", found["highlight"] or ""
        lines = text.splitlines(keepends=True)
        end = sum(map(len, lines[: (found["line"] or 1) - 1])) + (found["col"] or 0)
        end = max(text.rfind(before + token, 0, end + 1), 0) + len(before + token)
        return range(end - len(token), end)
    # Only an opening that is never closed stops the text from being split into tokens.
    closed = _CLOSED.match(text)
    return range(min(closed.end() if closed else 0, len(text) - 1), len(text))


def _span(node: exp.Expr) -> range | None:
    """From the first to the last of a part's names and values."""
    marks = [part.meta for part in node.walk() if "start" in part.meta]
    if not marks:
        return None
    return range(min(mark["start"] for mark in marks), max(mark["end"] for mark in marks) + 1)


@contextmanager
def _at(node: exp.Expr) -> Iterator[None]:
    """Place an error here, unless a part within has placed it."""
    try:
        yield
    except ConditionError as problem:
        problem.place = problem.place or _span(node)
        raise


@dataclass(frozen=True)
class Translator:
    """Writes a checked condition out again as SQL for the evaluator."""

    named: Callable[[str], Term]
    windowed: Callable[[Window], Term]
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
                f"{_IN_WORDS[term.type]}.{_advice(node, term, wanted)}",
                _span(node),
            )
        return term.sql

    def _term(self, node: exp.Expr) -> Term:
        with _at(node):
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
            case exp.Anonymous() if node.name.lower() in WINDOW_FUNCTIONS:
                return self.windowed(_window(node))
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
            with _at(name):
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
        with _at(node):
            if not (spelled := term.spelled([value])):
                raise ConditionError(
                    f"has {quoted(value)}, which is read as missing. Write IS NULL."
                )
        return _literal(spelled[0])


def _window(node: exp.Anonymous) -> Window:
    function = node.name.lower()
    example, arguments = WINDOW_FUNCTIONS[function], node.expressions
    keys = [_key(argument) for argument in arguments[:-1]]
    if len(keys) != example.count(",") or not all(keys) or not arguments[-1].is_string:
        raise ConditionError(
            f"has {_shown(node)}. Write it as {example}, and join the parts of a key with +."
        )
    return Window(function, keys[-1], keys[0] if len(keys) > 1 else (), arguments[-1].name)


def _key(node: exp.Expr) -> tuple[str, ...]:
    """The columns in `card + merchant`; none if it is anything else."""
    parts = list(node.flatten()) if isinstance(node, exp.Add) else [node]
    plain = all(isinstance(part, exp.Column) and not part.table for part in parts)
    return tuple(part.name for part in parts) if plain else ()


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
        f"Over time, it has {', '.join(WINDOW_FUNCTIONS.values())}."
    )
