"""A transaction as a tree of calls, and the standard functions that screening knows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

# The arguments that hold a token function's sender, receiver, amount and item number.
CALLER, NO_ONE, ONE = -1, -2, -3
TRANSFERS: dict[str, tuple[int, int, int, int | None]] = {
    "a9059cbb": (CALLER, 0, 1, None),  # ERC-20 transfer
    "23b872dd": (0, 1, 2, None),  # ERC-20 transferFrom
    "4000aea0": (CALLER, 0, 1, None),  # ERC-677 transferAndCall
    "9bd9bbc6": (CALLER, 0, 1, None),  # ERC-777 send
    "62ad1b83": (0, 1, 2, None),  # ERC-777 operatorSend
    "42842e0e": (0, 1, ONE, 2),  # ERC-721 safeTransferFrom
    "b88d4fde": (0, 1, ONE, 2),  # the same, with data
    "f242432a": (0, 1, 3, 2),  # ERC-1155 safeTransferFrom
}
SUPPLY: dict[str, tuple[int, int, int, int | None]] = {
    "40c10f19": (NO_ONE, 0, 1, None),  # mint(address,uint256)
    "9dc29fac": (0, NO_ONE, 1, None),  # burn(address,uint256)
    "79cc6790": (0, NO_ONE, 1, None),  # burnFrom(address,uint256)
}
APPROVE, BALANCE_OF = "095ea7b3", "70a08231"
ERC20 = frozenset({"a9059cbb", "23b872dd", APPROVE})
DEPOSIT, WITHDRAW = "d0e30db0", "2e1a7d4d"
ON_ERC721, ON_ERC1155 = "150b7a02", "f23a6e61"
HOOKS = frozenset(
    {
        ON_ERC721,
        ON_ERC1155,
        "bc197c81",  # onERC1155BatchReceived
        "0023de29",  # ERC-777 tokensReceived
        "75ab9782",  # ERC-777 tokensToSend
        "a4c0ed36",  # ERC-677 onTokenTransfer
        "c0ee0b8a",  # ERC-223 tokenFallback
        "88a7ca5c",  # ERC-1363 onTransferReceived
    }
)
# Contracts built before STATICCALL existed read these with an ordinary call.
VIEWS = frozenset(
    {
        BALANCE_OF,
        "18160ddd",  # totalSupply
        "dd62ed3e",  # allowance
        "313ce567",  # decimals
        "0902f1ac",  # getReserves
        "bb7b8b80",  # get_virtual_price
        "cd7724c3",  # getEthToTokenInputPrice
        "95b68fe7",  # getTokenToEthInputPrice
    }
)
RESYNCS = frozenset({"fff6cae9", "bc25cf77", "8c28cbe8"})  # a pool's sync, skim and gulp
LIQUIDATIONS = frozenset({"f5e3c462", "aae40a2a", "00a718a9"})  # Compound's two, and Aave's
TOKEN_FUNCTIONS = ERC20 | TRANSFERS.keys()

DEEPEST_CALL = 1025  # the EVM runs 1,024 calls below the first, and refuses the next
WORD = 32


class CallType(StrEnum):
    """The ways in which one contract calls or creates another."""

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
    """An on-chain transaction and its calls.

    The calls are a flat list in order of entry, so that no depth needs recursion.
    """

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
