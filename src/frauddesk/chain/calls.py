"""A transaction as a tree of calls, whichever client recorded it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

DEEPEST_CALL = 1025  # the EVM runs 1,024 calls below the first, and refuses the next
WORD = 32


class CallType(StrEnum):
    CALL = "call"
    STATICCALL = "staticcall"
    DELEGATECALL = "delegatecall"
    CALLCODE = "callcode"
    CREATE = "create"
    SELFDESTRUCT = "selfdestruct"


@dataclass(slots=True, eq=False)
class Call:
    """One call. Addresses are lower case, and None stands for what the trace leaves out."""

    type: CallType
    sender: str
    to: str  # empty for a creation that failed
    value: int | None
    input: bytes
    output: bytes | None
    error: str | None
    is_tail: bool = False  # known to be the last thing that its parent does
    index: int = 0  # in `Transaction.calls`
    end: int = 0  # the index after its last descendant
    parent: int | None = None
    caller: int | None = None  # as `parent`, but passing over delegate calls
    finishes: int = 0  # the outermost call known to have nothing left to do once this returns
    position: int = 0  # among its parent's children
    depth: int = 0
    reverted: bool = False  # it failed, or a call above it did
    selector: str = field(init=False)  # the function's four bytes in hex, if one is named
    borrows_code: bool = field(init=False)  # the code at `to` runs on the sender's own account

    def __post_init__(self) -> None:
        named = len(self.input) >= 4 and self.type is not CallType.CREATE
        self.selector = self.input[:4].hex() if named else ""
        self.borrows_code = self.type in (CallType.DELEGATECALL, CallType.CALLCODE)

    def holds(self, index: int) -> bool:
        """Whether the call at `index` is this one or runs inside it."""
        return self.index <= index < self.end

    def names(self, address: str) -> bool:
        """Whether an address is among the first arguments."""
        return bytes.fromhex(address[2:]) in self.input[: 4 + 128 * WORD]

    def argument(self, position: int) -> int | None:
        word = self.input[4 + WORD * position : 4 + WORD * (position + 1)]
        return int.from_bytes(word) if len(word) == WORD else None


@dataclass(frozen=True, slots=True)
class Transaction:
    """The calls are a flat list in order of entry, so that no depth needs recursion."""

    id: str
    calls: list[Call]
    block: int | None = None
    block_hash: str | None = None
    untraced: str | None = None  # the node's error, in place of any calls

    @property
    def sender(self) -> str:
        return self.calls[0].sender

    def children(self, call: Call) -> Iterator[Call]:
        index = call.index + 1
        while index < call.end:
            yield self.calls[index]
            index = self.calls[index].end

    def caller(self, call: Call) -> Call | None:
        """The call that entered the account which made this one."""
        return None if call.caller is None else self.calls[call.caller]

    def path(self, call: Call) -> list[int]:
        """Which child to take at each level to reach a call, as in Parity's `traceAddress`."""
        steps = []
        while call.parent is not None:
            steps.append(call.position)
            call = self.calls[call.parent]
        return steps[::-1]

    def describe(self, call: Call) -> dict[str, Any]:
        """A call as JSON values. Amounts are text, as they overflow most readers' numbers."""
        return {
            "index": call.index,
            "path": self.path(call),
            "type": call.type.value,
            "from": call.sender,
            "to": call.to,
            "selector": f"0x{call.selector}" if call.selector else None,
            "value": str(call.value) if call.value else None,
        }
