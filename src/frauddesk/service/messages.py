"""The bodies of requests and answers, apart from the transaction, which the bundle defines."""

import re
from typing import Annotated, Any, Literal, TypeVar

import orjson
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictFloat,
    StrictInt,
    ValidationError,
)

from frauddesk.bundle.live.answer import Answer
from frauddesk.data.events import FieldError
from frauddesk.data.events.reader import LONGEST_ID
from frauddesk.data.masking import mask_card_numbers

_MEMBER = re.compile(r'"([^"\\]{1,100})"\s*:\s*(-?(?:NaN|Infinity))?')
_PROBLEMS = {
    "missing": "is missing",
    "extra_forbidden": "is not a field of this request. See /docs",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
}


def _whole(value: Any) -> Any:
    """A row of a pandas frame gives the id 7 as 7.0."""
    return int(value) if type(value) is float and value % 1 == 0 and abs(value) < 2**53 else value


Text = Annotated[str, Field(min_length=1, max_length=LONGEST_ID)]
Id = Annotated[Text | StrictInt, BeforeValidator(_whole)]
Moment = Annotated[
    Annotated[str, Field(max_length=LONGEST_ID)] | StrictInt | StrictFloat | None,
    BeforeValidator(lambda value: None if value == "" else value),
]
Label = Literal["fraud", "legitimate"]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


Body = TypeVar("Body", bound=Request)


class Outcome(Request):
    id: Id = Field(description="The transaction's id, or its processor_id.")
    fraud: bool
    known_at: Moment = Field(
        None, description="When it became known; by default the time of the latest transactions."
    )
    source: str = Field("api", pattern=r"^[A-Za-z0-9_ .-]{1,64}$", description="Who reports it.")


class Amendment(Request):
    status: Literal["approved", "declined"] | None = Field(None, description="What happened.")
    processor_id: Id | None = Field(None, description="Another id by which outcomes may come.")


class Reason(BaseModel):
    feature: str
    value: float | str | None
    contribution: float = Field(description="To the score. A rule's is 0.")
    text: str


class Decision(BaseModel):
    id: str
    decision: Literal["approve", "review", "decline"]
    probability: float | None = Field(description="Null from a model without labels.")
    score: float = Field(description="Higher is riskier.")
    reasons: list[Reason]
    model: str
    shadow: bool = Field(description="If true, the decision is only for the record.")
    partial_history: bool = Field(description="It came so late that part of its past had expired.")
    base_value: float | None = Field(None, description="With explain: score less contributions.")
    let_through_chance: float | None = Field(
        None, description="Where the model would decline: the chance that it was let through."
    )


class Report(BaseModel):
    fraud: bool
    known_at: str | float | None
    source: str


class Review(BaseModel):
    case: int
    action: Literal["approve", "decline"] | None = Field(description="Null while it waits.")
    by: Literal["analyst", "deadline"] | None
    deadline: str
    revision: int = Field(description="Rises with each change, as when a verdict is corrected.")


class Record(Decision):
    verdict: Literal["fraud", "legitimate", "inconclusive"] | None
    review: Review | None = Field(description="Null unless the decision opened or joined a case.")
    status: Literal["approved", "declined"] | None = Field(description="As the caller reported.")
    processor_ids: list[str]
    outcomes: list[Report] = Field(description="Those reported, in order; then the verdict.")
    label: Label | None = Field(description="What is known by now; null if nothing is.")


class Receipt(BaseModel):
    id: str
    matched: bool = Field(description="If false, the outcome waits for its transaction.")


class Health(BaseModel):
    status: Literal["ok", "unavailable"]
    model: str
    shadow: bool


class Problem(BaseModel):
    detail: str
    field: str | None = None


def json_object(body: bytes) -> dict[str, Any]:
    try:
        parsed = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        for member in _MEMBER.finditer(error.doc):
            if member[2] and member.start(2) <= error.pos <= member.end(2):
                problem = f"is {member[2]}, which JSON lacks. Send null for a missing value."
                raise FieldError(mask_card_numbers(member[1]), problem) from None
        raise FieldError("body", f"is not valid JSON, from character {error.pos + 1}.") from None
    if type(parsed) is not dict:
        raise FieldError("body", "must be one JSON object.")
    return parsed


def parse(kind: type[Body], body: bytes) -> Body:
    try:
        return kind.model_validate(json_object(body))
    except ValidationError as error:
        problem = error.errors()[0]
        field = mask_card_numbers(str(problem["loc"][0]))[:100]
        said = problem["msg"].removeprefix("Value error, ")
        said = _PROBLEMS.get(problem["type"], re.sub(r"^\w+ should", "must", said))
        raise FieldError(field, f"{said}.") from None


def decision_fields(answer: Answer) -> dict[str, Any]:
    """A `Decision`, made without the cost of validating it."""
    fields = {
        "id": answer.id,
        "decision": answer.decision,
        "probability": answer.probability,
        "score": answer.score,
        "reasons": answer.reasons,
        "model": answer.model,
        "shadow": answer.shadow,
        "partial_history": answer.partial_history,
    }
    if answer.let_through_chance is not None:
        fields["let_through_chance"] = answer.let_through_chance
    return fields if answer.base_value is None else fields | {"base_value": answer.base_value}


def flag(name: str, text: str | None) -> bool:
    if (text or "false").lower() not in ("true", "false", "1", "0"):
        raise FieldError(name, "must be true or false.")
    return (text or "").lower() in ("true", "1")
