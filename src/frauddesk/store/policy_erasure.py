"""Takes an erased customer's values out of every version of the policy, and keeps it runnable."""

from __future__ import annotations  # sqlglot has had `exp.Expr` only since version 30

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlglot import exp

from frauddesk.config.policy import RuleSetting
from frauddesk.data.rows.roles import key_columns
from frauddesk.errors import InputError
from frauddesk.policy.challenges import CONDITION
from frauddesk.policy.conditions import parse
from frauddesk.policy.lists import Members, ValueList, spelled, unquoted
from frauddesk.policy.vocabulary import ConditionError
from frauddesk.policy.written import Part, WrittenPolicy
from frauddesk.store.entities import EntityKeys
from frauddesk.store.tables import policies

Findings = dict[int, dict[str, str] | None]


@dataclass(frozen=True)
class PolicyEraser:
    """Finds one customer in rules, lists and notes."""

    naming: EntityKeys
    values: Collection[str]  # as the log holds them
    mention: re.Pattern[str]  # of any of them, in free text
    written: str  # what the customer was named by, which may be a card number
    erased: str  # what stands in their place

    def search(self, connection: sa.Connection, known: Collection[int] = ()) -> Findings:
        """Each version that is not `known`, and its row without the customer if it names them."""
        found: Findings = {}
        for number in {*connection.scalars(sa.select(policies.c.number))} - {*known}:
            row = connection.execute(policies.select().where(policies.c.number == number)).one()
            before = WrittenPolicy.model_validate_json(row.content)
            note, after = self._text(row.note), self._policy(before)
            same = (note, after) == (row.note, before)
            found[number] = None if same else {"note": note, "content": after.model_dump_json()}
        return found

    def erase(self, connection: sa.Connection, found: Findings) -> int:
        """Within a write, after a `search` outside it. Returns how many versions changed."""
        rows = {n: row for n, row in (found | self.search(connection, found)).items() if row}
        for number, row in rows.items():
            connection.execute(policies.update().where(policies.c.number == number), row)
        return len(rows)

    def _policy(self, policy: WrittenPolicy) -> WrittenPolicy:
        """What changes counts as published, or the bundle would bring it back."""
        parts: dict[Part, Any] = {}
        published = {*policy.published}
        for part, value in policy.parts.items():
            kind, name, new = *part, value
            if kind == "rule":
                name = self._text(name)
                if name != part[1] and ("rule", name) in parts | policy.parts:
                    name = f"{name[:90]} {len(parts)}"
                new = value.model_copy(update={"name": name[:100], "when": self._condition(value)})
            elif kind == "list":
                new = self._list(name, value, policy.rules)
            elif name == CONDITION:
                new = self._condition(RuleSetting(name=name, when=value, action="challenge"))
            parts[kind, name] = new
            if new != value:
                published = published - {("limit", name)} | {(kind, name)}
        named = {
            part
            for part in published
            if part[0] in ("rule", "limit") and self.mention.search(part[1])
        }
        return WrittenPolicy.of(parts, published - named)

    def _condition(self, rule: RuleSetting) -> str:
        when = rule.when
        found = [
            (literal.meta["start"], literal.meta["end"] + 1)
            for test in _tests(rule)
            for literal in test.iter_expressions()
            if isinstance(literal, exp.Literal) and self._theirs([literal.name], test)
        ]
        for start, end in sorted(found, reverse=True):
            when = f"{when[:start]}'{self.erased}'{when[end:]}"
        return when

    def _list(
        self, name: str, values: tuple[str, ...], rules: Collection[RuleSetting]
    ) -> tuple[str, ...]:
        gone = set[str]()
        with suppress(InputError):  # without the lists' secret, no hash can be told from another
            card = Members([re.sub(r"[ -]", "", self.written)], [], [])
            gone.update(ValueList.of(name, card, are_cards=True).written())
        for test in (test for rule in rules for test in _tests(rule)):
            if (field := test.args.get("field")) and field.name == name:
                gone |= self._theirs(values, test)
        return tuple(value for value in values if value not in gone)

    def _theirs(self, values: Collection[str], test: exp.Expr) -> set[str]:
        """A number is theirs only beside an entity: customer 1000 is not an amount of 1000."""
        schema, texts = self.naming.schema, [*map(unquoted, values)]
        found = {
            value
            for value, text in zip(values, texts, strict=True)
            if not text.replace(".", "", 1).isdecimal() and self.mention.search(text)
        }
        read = {schema.own_name(column.name) for column in test.find_all(exp.Column)}
        for name in read & key_columns(tuple(self.naming.entities)) & schema.columns.keys():
            is_key = name in key_columns(schema.entities)
            with suppress(InputError):
                own = spelled(texts, name, schema.columns[name], is_key=is_key)
                found |= {v for v, one in zip(values, own, strict=True) if one in self.values}
        return found

    def _text(self, text: str) -> str:
        return self.mention.sub(self.erased, text)


def _tests(rule: RuleSetting) -> list[exp.Expr]:
    """Where a condition compares something with values."""
    with suppress(ConditionError):  # an old bundle's rule on a secret is hidden
        return [*parse(rule.when).find_all(exp.EQ, exp.NEQ, exp.In, exp.Like, exp.ILike)]
    return []
