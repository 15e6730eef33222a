"""Settings for rules, and for the policy that the team has today."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from frauddesk.config.periods import Moment
from frauddesk.config.reading import Values
from frauddesk.config.section import Section, as_list

RuleAction = Literal["approve", "decline", "exclude", "review"]

MOST_RULES = 200
LONGEST_CONDITION = 4_000


class RuleSetting(Section):
    name: str = Field(min_length=1, max_length=100)
    when: str = Field(min_length=1, max_length=LONGEST_CONDITION)
    action: RuleAction
    policy: Literal["new", "today", "both"] = "new"
    blocked_since: Moment | None = None  # or "never"; by default the outcomes tell

    @model_validator(mode="after")
    def _only_declines_block(self) -> Self:
        if self.blocked_since and (self.action != "decline" or self.policy == "new"):
            raise ValueError('blocked_since needs action = "decline" and policy = "today"')
        return self


class ListFile(Section):
    file: Path
    column: str | None = None  # without one, the file has a value on each line and no header


def _parsed_rules(tables: Any) -> list[RuleSetting]:
    rules = []
    for number, table in enumerate(as_list(tables), 1):
        try:
            rules.append(RuleSetting.model_validate(table))
        except ValidationError as error:
            problem = error.errors()[-1]
            reason = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                reason = (
                    f"a rule has only {', '.join(RuleSetting.model_fields)}; "
                    "other settings go above the first [[rules]]"
                )
            place = ", ".join([f"rule {number}", *map(str, problem["loc"])])
            raise ValueError(f"{place}: {reason}") from None
    return rules


def _parsed_list(value: Any) -> Any:
    if isinstance(value, dict | ListFile):
        return ListFile.model_validate(value)
    if isinstance(value, list | tuple | set | frozenset):
        return tuple(sorted(map(str, value)))
    raise ValueError('write a list as ["a", "b"] or as { file = "blocked.txt" }')


class Rules(Section):
    rules: Annotated[tuple[RuleSetting, ...], BeforeValidator(_parsed_rules)] = Field(
        (), max_length=MOST_RULES, description="Conditions that overrule the model."
    )
    lists: dict[str, Annotated[tuple[str, ...] | ListFile, BeforeValidator(_parsed_list)]] = Field(
        {}, description="Named lists of values, for rules to look in."
    )
    today_score: str | None = Field(
        None, description="Column of your current system's score: the baseline to beat."
    )
    today_decision: str | None = Field(
        None, description="Column of your current system's decision: the baseline to beat."
    )
    today_review: Values = Field((), description="Value of --today-decision that means review.")
    today_decline: Values = Field((), description="Value of --today-decision that means decline.")

    @field_validator("rules")
    @classmethod
    def _names_differ(cls, rules: tuple[RuleSetting, ...]) -> tuple[RuleSetting, ...]:
        names = [rule.name for rule in rules]
        for number, name in enumerate(names, 1):
            if (first := names.index(name) + 1) != number:
                raise ValueError(f"rules {first} and {number} have one name; rename one")
        return rules
