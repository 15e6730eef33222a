"""The bodies of the chain endpoints' requests and answers."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from frauddesk.chain.quantities import read_number
from frauddesk.service.messages import Request
from frauddesk.store.chain.evidence import Status

_MOST_TRANSACTIONS = 3_000  # as many hashes as fit in a body

Hash = Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{64}$"), AfterValidator(str.lower)]
Height = Annotated[int, Field(ge=0, lt=2**53), BeforeValidator(lambda given: read_number(given))]


class TraceQuery(Request):
    tx: Hash | None = Field(None, description="The transaction's hash, if its trace lacks it.")
    block_number: Height | None = Field(None, description="Of the block that it is in.")
    block_hash: Hash | None = Field(None, description="Goes with block_number.")


class ChainTransaction(Request):
    transaction: str | dict[str, Any] = Field(
        description="Signed and in hex, or a call object, or a hash that the node knows."
    )
    prestate: dict[str, Any] | None = Field(None, description="State, in place of the node's.")
    header: dict[str, Any] | None = Field(None, description="The block, to go with a prestate.")


class ChainBlock(Request):
    number: Height
    hash: Hash
    parent_hash: Hash | None = Field(None, description="It shows a reorganisation of the parent.")
    transactions: list[Hash] = Field([], max_length=_MOST_TRANSACTIONS)


class BlockPlace(BaseModel):
    number: int
    hash: str


class ChainReview(BaseModel):
    case: int
    status: Status
    block: BlockPlace | None = Field(description="Once withdrawn, the block that it was in.")
    failed: bool = Field(description="In that block it did not do what the alert says.")
    verdict: Literal["fraud", "legitimate", "inconclusive"] | None
    revision: int = Field(description="Rises with each change.")


class ChainScreening(BaseModel):
    tx: str
    alert: bool | None = Field(description="Null if the node failed to trace it.")
    error: str | None = Field(None, description="What the node said, if so.")
    kinds: list[str]
    evidence: list[dict[str, Any]] = Field(description="Each finding, with the calls that show it.")
    gains: dict[str, dict[str, str]] = Field(description="By party, then asset.")
    simulation: dict[str, Any] | None = Field(None, description="How it was run, if it was.")
    review: ChainReview | None = Field(description="Null unless the transaction has a case.")


class ChainScreenings(BaseModel):
    transactions: list[ChainScreening]


class ChainChanges(BaseModel):
    changed: dict[str, ChainReview] = Field(description="By transaction.")
