"""What a transaction moves, read from its calls alone so that every trace form agrees."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from frauddesk.chain.calls import (
    CALLER,
    DEPOSIT,
    ERC20,
    NO_ONE,
    ON_ERC721,
    ON_ERC1155,
    ONE,
    SUPPLY,
    TRANSFERS,
    VIEWS,
    WITHDRAW,
    WORD,
    Call,
    CallType,
    Transaction,
)

NATIVE = "native"
NOBODY = f"0x{0:040x}"  # sends what is minted, and receives what is burnt

_MOVING = TRANSFERS | SUPPLY
# WETH and WBNB. Other wrappers are recognised when a transaction also uses them as tokens.
_WRAPPED = {
    "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2",
    "0xbb4cdb9cbd36b01bd1cbaebf2de08d9173bc095c",
}

_COLUMNS = pl.Schema(
    {
        "tx": pl.String,
        "time": pl.Int64,
        "sender": pl.String,
        "receiver": pl.String,
        "asset": pl.String,
        "amount": pl.String,  # up to 78 digits
    }
)


@dataclass(frozen=True, slots=True)
class Movement:
    """An amount of one asset that went from one address to another."""

    call: int  # the index of the call that made it
    asset: str  # `native`, a token's address, or address#number for an NFT
    sender: str
    receiver: str
    amount: int | None  # in the asset's smallest unit; None if the trace doesn't say

    def as_json(self) -> dict[str, Any]:
        return {
            "call": self.call,
            "asset": self.asset,
            "from": self.sender,
            "to": self.receiver,
            "amount": None if self.amount is None else str(self.amount),
        }


def find_movements(tx: Transaction) -> list[Movement]:
    """The movements that last, in the order of their calls."""
    wrapping = wrappers(tx)
    found: list[Movement] = []
    for call in tx.calls:
        if call.reverted or call.borrows_code or call.type is CallType.STATICCALL:
            continue
        found.extend(_native(tx, call, wrapping))
        caller = tx.caller(call)
        # Some tokens are a front that passes the same request on to a second contract.
        if call.selector in _MOVING and not (caller and caller.input == call.input):
            found.extend(_token(call))
        elif call.selector in (ON_ERC721, ON_ERC1155) and call.argument(1) == 0:
            # Only the receiver's hook shows that what was minted is an NFT.
            if found and (found[-1].call, found[-1].sender) == (call.caller, NOBODY):
                found.pop()
            amount = 1 if call.selector == ON_ERC721 else call.argument(3)
            item = f"{call.sender}#{call.argument(2)}"
            found.append(Movement(call.index, item, NOBODY, call.to, amount))
    return [move for move in found if move.sender != move.receiver and move.amount != 0]


def wrappers(tx: Transaction) -> set[str]:
    """The contracts that swap the native coin for a token one for one, as WETH does."""
    tokens = {call.to for call in tx.calls if call.selector in ERC20 and not call.borrows_code}
    found: set[str] = set()
    unlike: set[str] = set()
    busy: dict[str, int] = {}  # the end of each token's latest call
    for call in tx.calls:
        if call.to not in tokens or call.reverted or call.type is not CallType.CALL:
            continue
        # A vault can have the same functions, but a wrapper is never entered while it pays.
        if call.index < busy.get(call.to, 0) and call.selector not in VIEWS:
            unlike.add(call.to)
        elif call.selector in (DEPOSIT, WITHDRAW):
            (found if _wraps(tx, call) else unlike).add(call.to)
        busy[call.to] = max(busy.get(call.to, 0), call.end)
    return (found - unlike) | _WRAPPED


def _wraps(tx: Transaction, call: Call) -> bool:
    made = list(tx.children(call))
    while len(made) == 1 and made[0].borrows_code:
        made = list(tx.children(made[0]))
    if call.selector == DEPOSIT:
        return not made
    return (
        len(made) == 1
        and (made[0].to, made[0].input) == (call.sender, b"")
        and made[0].value in (None, call.argument(0))
    )


def _native(tx: Transaction, call: Call, wrapping: set[str]) -> Iterator[Movement]:
    amount, unwraps = call.value, call.to in wrapping and call.selector == WITHDRAW
    wraps = call.to in wrapping and call.selector in ("", DEPOSIT)
    if amount is None and call.sender in wrapping and call.parent is not None:
        asked = tx.calls[call.parent]
        amount = asked.argument(0) if asked.selector == WITHDRAW and not call.input else None
    # A call that names no function is there to pay, even where the trace omits how much.
    pays = wraps or (call.type is not CallType.CREATE and not call.input)
    if call.to and (amount or (amount is None and pays)):
        yield Movement(call.index, NATIVE, call.sender, call.to, amount)
        if wraps:
            yield Movement(call.index, call.to, call.to, call.sender, amount)
    if unwraps and (amount := call.argument(0)):
        yield Movement(call.index, call.to, call.sender, call.to, amount)


def _token(call: Call) -> Iterator[Movement]:
    *places, item = _MOVING[call.selector]
    fixed = {CALLER: int(call.sender, 16), NO_ONE: 0, ONE: 1}
    sender, receiver, amount = (fixed[at] if at < 0 else call.argument(at) for at in places)
    refused = call.selector in ERC20 and call.output == bytes(WORD)
    if refused or sender is None or receiver is None or amount is None:
        return
    asset = call.to if item is None else f"{call.to}#{call.argument(item)}"
    yield Movement(call.index, asset, as_address(sender), as_address(receiver), amount)


def as_address(word: int) -> str:
    return f"0x{word % 2**160:040x}"


def net_gains(movements: Iterable[Movement]) -> dict[str, dict[str, int]]:
    """What each party ends up with, by asset, leaving out zeros and unknown amounts."""
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for move in movements:
        totals[move.sender][move.asset] -= move.amount or 0
        totals[move.receiver][move.asset] += move.amount or 0
    totals.pop(NOBODY, None)
    return {
        party: changed
        for party, assets in totals.items()
        if (changed := {asset: amount for asset, amount in assets.items() if amount})
    }


def transfers_table(transactions: Iterable[tuple[str, int | None, list[Movement]]]) -> pl.DataFrame:
    """A row for each movement of a known amount, from each transaction's id, block and movements.

    A trace has no clock, so `time` is the block's number, or 0, and `order` counts the rows.
    """
    rows = [
        (tx, block or 0, move.sender, move.receiver, move.asset, str(move.amount))
        for tx, block, movements in transactions
        for move in movements
        if move.amount is not None
    ]
    table = pl.DataFrame(rows, _COLUMNS, orient="row").with_row_index("order")
    return table.select("tx", "time", "order", "sender", "receiver", "asset", "amount")
