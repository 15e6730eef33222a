"""The facts about a transaction that the findings share, each worked out once."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace
from functools import cached_property

from frauddesk.chain import interfaces as abi
from frauddesk.chain.attacks.loans import find_loans
from frauddesk.chain.attacks.parties import Gain, beneficiaries, gain_of, is_wide, senders_side
from frauddesk.chain.attacks.pools import Trade, find_trades
from frauddesk.chain.calls import Call, CallType, Transaction
from frauddesk.chain.movements import NATIVE, Movement, wrappers


class Scene:
    def __init__(
        self, tx: Transaction, movements: list[Movement], helpers: frozenset[str] = frozenset()
    ) -> None:
        self.tx, self.helpers = tx, helpers
        self.wrappers = wrappers(tx)
        moved = [m for m in movements if not {m.sender, m.receiver} & self.wrappers]
        self.loans = find_loans(tx, moved)
        self.side = senders_side(tx, self.loans, helpers)
        # Wrapping changes nobody's wealth, so a wrapped coin counts as the coin.
        self.transfers = [
            replace(m, asset=NATIVE) if m.asset in self.wrappers else m for m in moved
        ]
        self.requests = {loan.request for loan in self.loans}
        self.lending = {m.call for loan in self.loans for m in (loan.lent, *loan.repaid)}
        self.gainers = self.side | beneficiaries(tx, self.side, self.transfers)
        self.entries: list[Call] = []  # calls that enter an account and last
        self.reads: set[int] = set()  # calls that change nothing
        # For each call, the latest call above it, or itself, that leaves the sender's side.
        self.steps: list[Call | None] = []
        for call in tx.calls:
            enters = not call.borrows_code and call.type is not CallType.SELFDESTRUCT
            if enters and not call.reverted:
                self.entries.append(call)
            if (
                call.type is CallType.STATICCALL
                or call.selector in abi.VIEWS
                or call.parent in self.reads
            ):
                self.reads.add(call.index)
            if enters and call.sender in self.side and call.to not in self.side:
                self.steps.append(call)
            else:
                self.steps.append(None if call.parent is None else self.steps[call.parent])
        self.actions = [call for call in self.entries if call.index not in self.reads]

    def is_hook(self, call: Call) -> bool:
        """Whether an account gets control only because it pays or is paid."""
        if call.type is not CallType.CALL or (caller := self.tx.caller(call)) is None:
            return False
        if not call.selector or call.selector in abi.HOOKS:
            return True
        if caller.selector not in abi.TRANSFERS or call.selector in abi.TOKEN_FUNCTIONS:
            return False
        moved = first_between(self.transfers, caller.index, caller.index + 1)
        return moved is not None and call.to in (moved.sender, moved.receiver)

    @cached_property
    def trades(self) -> list[Trade]:
        outside = [call for call in self.actions if call.to not in self.side]
        return find_trades(self.tx, outside, self.transfers)

    @cached_property
    def trades_by_pool(self) -> dict[str, list[Trade]]:
        trades = defaultdict(list)
        for trade in self.trades:
            trades[trade.call.to].append(trade)
        return dict(trades)

    @cached_property
    def is_windfall(self) -> bool:
        """Whether the side gains more than arbitrage does, and not as a liquidator."""
        liquidates = any(call.selector in abi.LIQUIDATIONS for call in self.actions)
        wide = self.gain.is_clear and is_wide(self.gain, self.payments, self.trades)
        return wide and not liquidates

    @cached_property
    def gain(self) -> Gain:
        return gain_of(self.gainers, self.transfers, self.trades, self.actions)

    @cached_property
    def payouts(self) -> list[Movement]:
        """What the sender's side receives from others, other than flash loans."""
        return self._crossing(inwards=True)

    @cached_property
    def payments(self) -> list[Movement]:
        """What the sender's side pays to others, other than to repay flash loans."""
        return self._crossing(inwards=False)

    def _crossing(self, *, inwards: bool) -> list[Movement]:
        return [
            move
            for move in self.transfers
            if (move.receiver in self.gainers) == inwards != (move.sender in self.gainers)
            and move.call not in self.lending
        ]


def first_between(movements: list[Movement], start: int, end: int) -> Movement | None:
    """The first movement made by a call from index `start` up to, but not at, `end`."""
    at = bisect_left(movements, start, key=lambda move: move.call)
    return movements[at] if at < len(movements) and movements[at].call < end else None


def first_in(movements: list[Movement], call: Call) -> Movement | None:
    return first_between(movements, call.index, call.end)
