"""From the rules and lists in the settings to a rule set that can run."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import polars as pl

from frauddesk.config import Settings
from frauddesk.config.policy import ListFile, RuleSetting
from frauddesk.config.reading import Reading
from frauddesk.data.files import read_table
from frauddesk.data.masking import mask_card_numbers, mask_series, quoted
from frauddesk.data.rows.timing import read_moment
from frauddesk.data.schema import Schema
from frauddesk.data.values.text import as_text
from frauddesk.errors import InputError
from frauddesk.features import Feature
from frauddesk.policy.actions import PRECEDENCE
from frauddesk.policy.conditions import Translator, parse
from frauddesk.policy.evaluator import Evaluator
from frauddesk.policy.lists import HASHED_CARD, ListError, ValueList
from frauddesk.policy.rules import Operand, Rule, RuleSet
from frauddesk.policy.vocabulary import ConditionError, Term, Vocabulary, closest

MOST_VALUES = 1_000_000

Item = TypeVar("Item")


class RuleError(InputError):
    """A rule was refused. `offset` and `length` place the fault in its condition, from 0."""

    def __init__(self, message: str, rule: str = "", place: range | None = None) -> None:
        super().__init__(message)
        self.rule = rule
        self.offset: int | None = place.start if place else None
        self.length = len(place) if place else 0


def check_syntax(rules: Iterable[RuleSetting]) -> None:
    """All that can be refused before the data is read."""
    for rule in rules:
        with _blaming(rule):
            if any(mask_card_numbers(text) != text for text in (rule.name, rule.when)):
                raise ConditionError(
                    "holds a card number, and rules are saved and shown as written. "
                    "Put it in a list, and write card IN name_of_list."
                )
            parse(rule.when)


def read_lists(settings: Settings) -> dict[str, tuple[str, ...]]:
    lists = {}
    for name, given in settings.lists.items():
        values = _read(given, settings) if isinstance(given, ListFile) else given
        lists[name] = tuple(as_text(pl.Series(values, dtype=pl.String)).drop_nulls())
        if len(values) > MOST_VALUES:
            raise InputError(f"The list {name} is over the limit of {MOST_VALUES:,} values.")
    return lists


def compile_rules(
    rules: Sequence[RuleSetting],
    lists: Mapping[str, Sequence[str]],
    vocabulary: Vocabulary,
    unmeasurable: Collection[str] = (),
) -> RuleSet:
    check_syntax(rules)
    operands: list[Operand] = []
    used: list[ValueList] = []
    read: set[Operand] = set()
    features: dict[str, Any] = {}

    def slot(operand: Operand, feature: Feature | None = None) -> str:
        read.add(operand)
        if feature:
            features[operand.name] = feature
        return f"v{_place(operands, operand)}"

    translator = Translator(
        named=lambda name: vocabulary.term(name, slot),
        windowed=lambda window: vocabulary.windowed(window, slot),
        listed=lambda name, term: _place(used, _list_for(term, name, lists)),
    )
    compiled = []
    for rule in sorted(rules, key=lambda rule: PRECEDENCE.index(rule.action)):
        with _blaming(rule):
            read.clear()
            sql = translator.condition(parse(rule.when))
            if not read:
                raise ConditionError("reads no column or feature. Names take double quotes.")
            # One run shows whether SQLite takes it.
            Evaluator([sql], len(operands), [bool] * len(used)).hits([[None]] * len(operands))
            end = _end_of(rule, vocabulary.schema)
        written = rule.model_dump(include=set(Rule.model_fields)) | {"comes_first": True}
        compiled.append(
            Rule(**written, sql=sql, unmeasurable=rule.name in unmeasurable, expires_at=end)
        )
    return RuleSet(
        rules=tuple(compiled),
        operands=tuple(operands),
        lists=tuple(used),
        features=features,
        clock=vocabulary.schema.clock,
    )


def _end_of(rule: RuleSetting, schema: Schema) -> int | None:
    """A date without a time lasts through that day."""
    if rule.expires is None:
        return None
    try:
        return read_moment("expires", rule.expires, schema.time_format, schema.clock, day_end=True)
    except InputError as error:
        raise ConditionError(f"has a wrong end. {error}") from None


@contextmanager
def _blaming(rule: RuleSetting) -> Iterator[None]:
    try:
        yield
    except ConditionError as problem:
        message = f"The rule {quoted(rule.name)} {problem}"
        raise RuleError(message, rule.name, problem.place) from None
    except (RecursionError, sqlite3.Error):
        raise RuleError(
            f"The rule {quoted(rule.name)} is nested too deeply or holds a control character. "
            "Write it more simply.",
            rule.name,
        ) from None


def _place(items: list[Item], item: Item) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)


def _list_for(term: Term, name: str, lists: Mapping[str, Sequence[str]]) -> ValueList:
    if name not in lists:
        fix = f"Did you mean {close}?" if (close := closest(name, lists)) else "Add it to lists."
        raise ConditionError(f"looks in {quoted(name)}, which is not a list. {fix}")
    given = pl.Series(lists[name], dtype=pl.String)
    is_hashed = given.str.contains(HASHED_CARD)
    hashed, given = given.filter(is_hashed).to_list(), given.filter(~is_hashed)
    try:
        members = term.members(given.to_list())
    except (ConditionError, ListError) as problem:
        raise ConditionError(f"looks in the list {name}, which {problem}") from None
    are_cards = term.holds_cards or not mask_series(given).equals(given)
    return ValueList.of(name, members, hashed, are_cards=are_cards)


def _read(given: ListFile, settings: Settings) -> list[str]:
    if given.column:
        table = read_table(given.file, Reading(encoding=settings.encoding))
        return as_text(table.cells(table.require(given.column, "for a list")).values).to_list()
    if given.file.suffix.lower() != ".txt":
        raise InputError(
            f'Which column of {given.file} holds the list? Add column = "NAME", or give a .txt '
            "file with a value on each line."
        )
    try:
        return given.file.expanduser().read_text(encoding=settings.encoding).splitlines()
    except OSError as error:
        raise InputError(f"Can't open the list {given.file}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{given.file} is not {settings.encoding}. Save it as that.") from None
