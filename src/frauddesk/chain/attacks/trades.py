"""What each contract takes in and pays out in each call, and how a finding words that."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from frauddesk.chain.calls import BALANCE_OF, TOKEN_FUNCTIONS, Call, Transaction
from frauddesk.chain.movements import NATIVE, NOBODY, Movement, as_address


def short(address: str) -> str:
    return f"{address[:6]}…{address[-4:]}"


def amount_of(amount: int | None, asset: str) -> str:
    if asset == NATIVE:
        coins = "an unrecorded amount" if amount is None else f"{amount / 10**18:,.6g}"
        return f"{coins} of the native coin"
    token, _, item = asset.partition("#")
    if item:
        return f"item {item} of {short(token)}"
    # A trace doesn't say how many decimals a token has.
    units = "an unrecorded amount" if amount is None else f"{amount:,.6g} base units"
    return f"{units} of token {short(token)}"


@dataclass(eq=False)
class Trade:
    """What a contract takes in and pays out in one call."""

    call: Call
    net: dict[str, int] = field(default_factory=dict)  # the contract's own change, by asset
    unknown: set[str] = field(default_factory=set)  # assets that moved by an unrecorded amount
    prepaid: list[Movement] = field(default_factory=list)

    def add(self, move: Movement, sign: int) -> None:
        if move.amount is None:
            self.unknown.add(move.asset)
        self.net[move.asset] = self.net.get(move.asset, 0) + sign * (move.amount or 1)

    @cached_property
    def taken(self) -> list[str]:
        return [asset for asset, change in self.net.items() if change > 0]

    @cached_property
    def paid(self) -> list[str]:
        return [asset for asset, change in self.net.items() if change < 0]

    @cached_property
    def pair(self) -> tuple[str, str] | None:
        """The asset in and the asset out, if this is a swap of one for another."""
        taken, paid = self.taken, self.paid
        return (taken[0], paid[0]) if len(taken) == len(paid) == 1 else None


def find_trades(tx: Transaction, actions: list[Call], transfers: list[Movement]) -> list[Trade]:
    """A trade for each of the `actions` that changes its contract's holdings, in order.

    What a contract receives between calls counts towards its next call, as pools are often
    paid first and called afterwards.
    """
    trades: list[Trade] = []
    running: defaultdict[str, list[Trade]] = defaultdict(list)
    prepaid: defaultdict[str, list[Movement]] = defaultdict(list)
    unfinished: defaultdict[str, list[Movement]] = defaultdict(list)
    calls = (call for call in actions if call.selector not in TOKEN_FUNCTIONS)
    events: list[Call | Movement] = [*calls, *transfers]
    for event in sorted(events, key=_moment):
        index = _moment(event)
        if isinstance(event, Call):
            if event.selector or event.end > index + 1:
                trades.append(trade := Trade(event))
                running[event.to].append(trade)
                # A token may call the pool in the middle of a transfer that it has yet to make.
                making, made = unfinished[event.to], prepaid.pop(event.to, [])
                while making and not tx.calls[making[-1].call].holds(index):
                    made.append(making.pop())
                for move in made:
                    if tx.calls[move.call].holds(index):
                        making.append(move)
                    else:
                        trade.prepaid.append(move)
                        trade.add(move, 1)
            continue
        for party, sign in zip(accounts(tx, event), (-1, 1), strict=True):
            own = running[party]
            while own and not own[-1].call.holds(index):
                own.pop()
            if own:
                own[-1].add(event, sign)
            elif sign > 0:
                prepaid[party].append(event)
            else:
                prepaid.pop(party, None)
    return [trade for trade in trades if any(trade.net.values())]


def accounts(tx: Transaction, move: Movement) -> tuple[str, str]:
    """Payer and payee. Whoever mints or burns a token deals in it, as if from a stock."""
    issuer = tx.calls[move.call].sender
    payer, payee = (issuer if party == NOBODY else party for party in (move.sender, move.receiver))
    return payer, payee


def subject(call: Call) -> str:
    """The contract whose state a call is about."""
    holder = call.argument(0) if call.selector == BALANCE_OF else None
    return call.to if holder is None else as_address(holder)


def _moment(event: Call | Movement) -> int:
    return event.index if isinstance(event, Call) else event.call
