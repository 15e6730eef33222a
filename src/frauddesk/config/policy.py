"""Settings of the policy: costs, capacity, rules and lists."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from frauddesk.config.model import Moment
from frauddesk.config.reading import Values
from frauddesk.config.section import Section, as_list

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)

RuleAction = Literal["approve", "decline", "exclude", "review", "challenge"]
WhenFull = Literal["model", "approve", "decline"]

MOST_RULES = 200
LONGEST_CONDITION = 4_000


class Costs(Section):
    """What each outcome of a decision costs, in the currency of the amount."""

    chargeback_fee: float = Field(15, ge=0, description="Cost of a fraud on top of its amount.")
    decline_cost: float = Field(20, ge=0, description="Cost of declining a good customer.")
    margin: float = Field(0.1, ge=0, description="Share of the amount lost with a declined sale.")
    review_cost: float = Field(5, ge=0, description="Cost of one review.")
    review_catch_rate: float = Field(
        0.9, ge=0, le=1, description="Share of reviewed frauds that the analyst stops."
    )
    fraud_cost: float = Field(500, ge=0, description="Cost of a fraud when there is no amount.")
    challenge_cost: float = Field(0.1, ge=0, description="Cost of one challenge.")
    challenge_stop_rate: float = Field(
        0.85, ge=0, le=1, description="Share of a challenged fraud's loss that is prevented."
    )
    challenge_abandon_rate: float = Field(
        0.1, ge=0, le=1, description="Share of good customers who don't get through a challenge."
    )


class Capacity(Section):
    """How many reviews the analysts can do, and how many declines the business can bear."""

    review_capacity: int | None = Field(
        None, ge=0, le=10**9, description="Reviews a day; by default 1% of a median day's rows."
    )
    weekday_capacity: dict[Weekday, Annotated[int, Field(ge=0, le=10**9)]] = Field(
        {}, description="Reviews on a day of the week that differs from the rest: sun=0."
    )
    anomaly_share: float = Field(
        0, ge=0, le=1, description="Share of the reviews kept for unusual rows that look safe."
    )
    max_decline_rate: float | None = Field(
        None, ge=0, le=1, description="Most that the model's declines may be of all transactions."
    )


class Challenges(Section):
    """Settings for the fourth decision, which asks the customer for 3-D Secure or another proof."""

    challenge: bool = Field(False, description="Let the policy answer challenge.")
    challenge_when: str | None = Field(
        None,
        min_length=1,
        max_length=LONGEST_CONDITION,
        description="Condition for the transactions that can be challenged; by default all can.",
    )
    max_challenge_rate: float | None = Field(
        None, ge=0, le=1, description="Most that the model's challenges may be of all transactions."
    )
    challenge_failures: int = Field(
        3, ge=1, le=1000, description="Challenges not passed in a day that end in a decline."
    )


class RuleSetting(Section):
    """One rule as the user writes it."""

    name: str = Field(min_length=1, max_length=100)
    when: str = Field(min_length=1, max_length=LONGEST_CONDITION)
    action: RuleAction
    policy: Literal["new", "today", "both"] = "new"
    blocked_since: Moment | None = None  # or "never"; by default the outcomes tell
    shadow: bool = False  # its hits are recorded, and it decides nothing
    expires: Moment | None = None
    when_full: WhenFull = "model"  # who decides if there can be no review, or no challenge

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.when_full != "model" and self.action not in ("review", "challenge"):
            raise ValueError('when_full needs action = "review" or "challenge"')
        if self.when_full == "approve" and self.action == "challenge":
            raise ValueError('a challenge takes when_full = "model" or "decline"')
        if self.shadow and self.policy != "new":
            raise ValueError("a rule in shadow decides nothing, so it is no part of today's policy")
        if self.blocked_since and (self.action != "decline" or self.policy == "new"):
            raise ValueError('blocked_since needs action = "decline" and policy = "today"')
        return self


class ListFile(Section):
    """A file that holds a list's values."""

    file: Path
    column: str | None = None  # without one, the file has a value on each line and no header


class EntrySetting(Section):
    """One of the desk's allow and block entries, as `policy show` writes it."""

    action: Literal["block", "allow"]
    entity: str
    value: str
    key: str | None = Field(None, pattern=r"^[a-z2-7]+:[0-9a-f]{16}$")  # where `value` is masked
    since: Moment | None = None
    until: Moment | None = None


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
    """Settings for rules, lists and the policy that the team has today."""

    rules: Annotated[tuple[RuleSetting, ...], BeforeValidator(_parsed_rules)] = Field(
        (), max_length=MOST_RULES, description="Conditions that overrule the model."
    )
    guards: bool = Field(
        True, description="Write rules against card testing, and remember confident declines."
    )
    challenge_guards: bool = Field(
        False, description="With --challenge, guards challenge what they can, and decline the rest."
    )
    lists: dict[str, Annotated[tuple[str, ...] | ListFile, BeforeValidator(_parsed_list)]] = Field(
        {}, description="Named lists of values, for rules to look in."
    )
    # They are personal data that no bundle needs, so no record of a run has them.
    entries: tuple[EntrySetting, ...] = Field(
        (), exclude=True, description="The desk's allow and block entries, for a backtest to run."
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
