"""What is kept of an on-chain alert. A worker imports this, so it needs no database library."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self


class Status(StrEnum):
    """In rising order of urgency."""

    WITHDRAWN = "withdrawn"
    REPLACED = "replaced"
    FINAL = "final"
    INCLUDED = "included"
    PENDING = "pending"


@dataclass(frozen=True)
class Standing:
    """Where a transaction is."""

    status: Status = Status.PENDING
    block_number: int | None = None
    block_hash: str | None = None
    failed: bool = False

    @classmethod
    def of(cls, alert: Any) -> Self:
        return cls(Status(alert.status), alert.block_number, alert.block_hash, alert.failed)

    def at_head(self, head: int, confirmations: int) -> Self:
        """Final, if it is included and enough blocks follow."""
        is_deep = (self.block_number or 0) + confirmations <= head + 1
        is_final = is_deep and self.status is Status.INCLUDED
        return replace(self, status=Status.FINAL) if is_final else self


@dataclass(frozen=True)
class Evidence:
    """An alert as screening found it. The last three are JSON."""

    sender: str
    nonce: int | None  # a trace lacks it
    kinds: str
    parties: str
    reason: str
    simulated: bool
    result: str
    calls: str
    movements: str
