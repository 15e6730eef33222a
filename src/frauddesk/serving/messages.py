"""The bodies of requests and answers, apart from the transaction, which the bundle defines."""

import re
from typing import Annotated, Any, Literal, TypeVar

import orjson
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictFloat,
    StrictInt,
    ValidationError,
)

from frauddesk.chain.evidence import ChainStatus
from frauddesk.chain.rpc import read_number
from frauddesk.data.events import FieldError
from frauddesk.data.events.reader import LONGEST_ID
from frauddesk.data.masking import mask_card_numbers
from frauddesk.engine.answer import Answer
from frauddesk.policy.challenges import ChallengeResult
from frauddesk.store.disputes import Kind as DisputeKind
from frauddesk.store.disputes import Result as DisputeResult

_MEMBER = re.compile(r'"([^"\\]{1,100})"\s*:\s*(-?(?:NaN|Infinity))?')
_PROBLEMS = {
    "missing": "is missing",
    "extra_forbidden": "is not a field of this request. See /docs",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
}


Text = Annotated[str, Field(min_length=1, max_length=LONGEST_ID)]
Moment = Annotated[
    Annotated[str, Field(max_length=LONGEST_ID)] | StrictInt | StrictFloat | None,
    BeforeValidator(lambda value: None if value == "" else value),
]
Label = Literal["fraud", "legitimate"]

_MOST_TRANSACTIONS = 3_000  # as many hashes as fit in a body

Hash = Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{64}$"), AfterValidator(str.lower)]
Height = Annotated[int, Field(ge=0, lt=2**53), BeforeValidator(lambda given: read_number(given))]


def _whole(value: Any) -> Any:
    """A row of a pandas frame gives the id 7 as 7.0."""
    return int(value) if type(value) is float and value % 1 == 0 and abs(value) < 2**53 else value


Id = Annotated[Text | StrictInt, BeforeValidator(_whole)]


class RequestBody(BaseModel):
    """A request's body, which may have no unknown field."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


Body = TypeVar("Body", bound=RequestBody)


class Outcome(RequestBody):
    """A report that a transaction was or was not fraud, or of a dispute or a fraud warning."""

    id: Id = Field(description="The transaction's id, or its processor_id.")
    fraud: bool | None = Field(None, description="Needed unless kind and reason tell.")
    kind: DisputeKind | None = Field(
        None, description="A chargeback, or an issuer's early fraud warning."
    )
    reason: Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")] | None = Field(
        None, description="The scheme's code or the processor's word. Only fraud gives a label."
    )
    result: DisputeResult | None = Field(None, description="How a dispute ended.")
    known_at: Moment = Field(
        None, description="When it became known; by default the time of the latest transactions."
    )
    source: str = Field("api", pattern=r"^[A-Za-z0-9_ .-]{1,64}$", description="Who reports it.")


class Amendment(RequestBody):
    """What happened to a transaction after its decision."""

    status: Literal["approved", "declined"] | None = Field(None, description="What happened.")
    challenge: ChallengeResult | None = Field(None, description="What came of its challenge.")
    processor_id: Id | None = Field(None, description="Another id by which outcomes may come.")


class Reason(BaseModel):
    """One cause of a decision."""

    feature: str
    value: float | str | None
    contribution: float = Field(description="To the score. A rule's is 0.")
    text: str


class Decision(BaseModel):
    """The decision on a transaction."""

    id: str
    decision: Literal["approve", "review", "decline", "challenge"] = Field(
        description="Only a policy that has challenges turned on answers challenge."
    )
    probability: float | None = Field(description="Null from a model without labels.")
    score: float = Field(description="Higher is riskier.")
    reasons: list[Reason]
    model: str
    policy: int | None = Field(None, description="The version of the policy that decided.")
    shadow: bool = Field(description="If true, the decision is only for the record.")
    partial_history: bool = Field(description="It came so late that part of its past had expired.")
    base_value: float | None = Field(None, description="With explain: score less contributions.")
    let_through_chance: float | None = Field(
        None, description="Where the model would decline: the chance that it was let through."
    )


class Report(BaseModel):
    """An outcome as it was recorded."""

    fraud: bool
    known_at: str | float | None
    source: str


class Dispute(BaseModel):
    """A dispute or an early fraud warning as it was recorded."""

    kind: DisputeKind
    reason: str | None
    fraud: bool
    known_at: str | float | None
    result: DisputeResult | None
    source: str


class Review(BaseModel):
    """Where a transaction's review stands."""

    case: int
    action: Literal["approve", "decline"] | None = Field(description="Null while it waits.")
    by: Literal["analyst", "deadline"] | None
    deadline: str
    revision: int = Field(description="Rises with each change, as when a verdict is corrected.")


class Record(Decision):
    """A decision, with all that has been heard of it since."""

    verdict: Literal["fraud", "legitimate", "inconclusive"] | None
    review: Review | None = Field(description="Null unless the decision opened or joined a case.")
    status: Literal["approved", "declined"] | None = Field(description="As the caller reported.")
    challenge: ChallengeResult | None = Field(
        None, description="Only if it was challenged: the result, or null until that is reported."
    )
    processor_ids: list[str]
    outcomes: list[Report] = Field(description="Those reported, in order; then the verdict.")
    disputes: list[Dispute] = Field(description="With early fraud warnings, of any reason.")
    label: Label | None = Field(description="What is known by now; null if nothing is.")


class SharedValue(BaseModel):
    """A value that an incident's transactions have far more often than others."""

    column: str
    value: str
    share: float = Field(description="Of the incident's transactions.")
    usual: float = Field(description="Of the ordinary traffic before it.")


class Incident(BaseModel):
    """One attack: which guards tripped, since when, and what its transactions share."""

    id: int
    status: Literal["open", "closed"]
    began: str | float = Field(description="The time of its first transaction.")
    last_attempt: str | float
    opened_at: str = Field(description="By the wall clock.")
    closed_at: str | None
    attempts: int = Field(description="The transactions that tripped a guard.")
    guards: list[str]
    stood_down: bool = Field(description="Guards stood down for returning customers.")
    shared: list[SharedValue] = Field(description="The most telling column first.")


class Receipt(BaseModel):
    """Whether an outcome found its transaction."""

    id: str
    matched: bool = Field(description="If false, the outcome waits for its transaction.")


class Health(BaseModel):
    """Whether the service can decide, and with which model."""

    status: Literal["ok", "unavailable"]
    model: str
    shadow: bool


class Problem(BaseModel):
    """Why a request was refused."""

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
        "policy": answer.policy,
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


class TraceQuery(RequestBody):
    """Says which transaction and block a trace is of, where the trace does not."""

    tx: Hash | None = Field(None, description="The transaction's hash, if its trace lacks it.")
    block_number: Height | None = Field(None, description="Of the block that it is in.")
    block_hash: Hash | None = Field(None, description="Goes with block_number.")


class ChainTransaction(RequestBody):
    """A pending transaction to simulate."""

    transaction: str | dict[str, Any] = Field(
        description="Signed and in hex, or a call object, or a hash that the node knows."
    )
    prestate: dict[str, Any] | None = Field(None, description="State, in place of the node's.")
    header: dict[str, Any] | None = Field(None, description="The block, to go with a prestate.")


class ChainBlock(RequestBody):
    """A block that the caller has seen."""

    number: Height
    hash: Hash
    parent_hash: Hash | None = Field(None, description="It shows a reorganisation of the parent.")
    transactions: list[Hash] = Field([], max_length=_MOST_TRANSACTIONS)


class BlockPlace(BaseModel):
    """A block's number and hash."""

    number: int
    hash: str


class ChainReview(BaseModel):
    """Where an on-chain alert's case stands."""

    case: int
    status: ChainStatus
    block: BlockPlace | None = Field(description="Once withdrawn, the block that it was in.")
    failed: bool = Field(description="In that block it did not do what the alert says.")
    verdict: Literal["fraud", "legitimate", "inconclusive"] | None
    revision: int = Field(description="Rises with each change.")


class ChainScreening(BaseModel):
    """What screening found in one transaction."""

    tx: str
    alert: bool | None = Field(description="Null if the node failed to trace it.")
    error: str | None = Field(None, description="What the node said, if so.")
    kinds: list[str]
    evidence: list[dict[str, Any]] = Field(description="Each finding, with the calls that show it.")
    gains: dict[str, dict[str, str]] = Field(description="By party, then asset.")
    simulation: dict[str, Any] | None = Field(None, description="How it was run, if it was.")
    review: ChainReview | None = Field(description="Null unless the transaction has a case.")


class ChainScreenings(BaseModel):
    """The screenings of a trace's transactions."""

    transactions: list[ChainScreening]


class ChainChanges(BaseModel):
    """The alerts whose status a block changed."""

    changed: dict[str, ChainReview] = Field(description="By transaction.")
