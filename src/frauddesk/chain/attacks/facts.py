"""The facts about a transaction that the findings share: the sender's side, and its gains."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from frauddesk.chain.attacks.loans import FlashLoan, find_loans
from frauddesk.chain.attacks.trades import Trade, find_trades
from frauddesk.chain.calls import (
    BALANCE_OF,
    HOOKS,
    LIQUIDATIONS,
    TOKEN_FUNCTIONS,
    TRANSFERS,
    VIEWS,
    Call,
    CallType,
    Transaction,
)
from frauddesk.chain.movements import NATIVE, NOBODY, Movement, as_address, net_gains, wrappers

_WIDE_MARGIN = 0.05


@dataclass(frozen=True, slots=True)
class Gain:
    """What the sender's side ends up with."""

    assets: dict[str, int | None]  # what is left after the costs that the transaction can price
    is_clear: bool  # there is a gain, and no cost without a price


def senders_side(tx: Transaction, loans: list[FlashLoan], helpers: frozenset[str]) -> set[str]:
    """The sender, the contract that it calls, helpers, flash borrowers, and what these create."""
    side = {tx.sender, tx.calls[0].to, *helpers, *(loan.lent.receiver for loan in loans)}
    if any(loan.request.index == 0 for loan in loans):
        side.remove(tx.calls[0].to)
    for call in tx.calls:
        if call.type is CallType.CREATE and call.sender in side and not call.reverted:
            side.add(call.to)
    return side


def beneficiaries(tx: Transaction, side: set[str], transfers: list[Movement]) -> set[str]:
    """Accounts that take no other part, and that the side pays or names as a swap's payee."""
    active = {NOBODY, *(move.sender for move in transfers)}
    for call in tx.calls:
        active.update((call.sender, call.to) if call.selector else (call.sender,))
        if call.selector == BALANCE_OF and call.sender not in side and not call.borrows_code:
            active.add(as_address(call.argument(0) or 0))
    orders: list[Call | None] = []  # for each call, the side's latest at or above it
    for call in tx.calls:
        above = None if call.parent is None else orders[call.parent]
        orders.append(call if call.sender in side else above)
    paid = set()
    for move in transfers:
        order = orders[move.call]
        if move.receiver not in active and order is not None:
            is_direct = move.sender in side and order.index == move.call
            if is_direct or (move.sender not in side and order.names(move.receiver)):
                paid.add(move.receiver)
    return paid


def gain_of(
    party: set[str], transfers: list[Movement], trades: list[Trade], actions: Iterable[Call]
) -> Gain:
    """A cost in one asset is priced in another at the transaction's first swap of the two."""
    net: Counter[str] = Counter()
    unknown: Counter[str] = Counter()
    last_spent: dict[str, int] = {}
    for move in transfers:
        sign = (move.receiver in party) - (move.sender in party)
        if sign and move.asset not in party:
            net[move.asset] += sign * (move.amount or 0)
            unknown[move.asset] |= move.amount is None and sign > 0
            if sign < 0:
                last_spent[move.asset] = move.call
    # A contract that is its own token, as pools and vaults are, issues it without a call.
    issued = {
        call.to
        for call in actions
        if call.index < last_spent.get(call.to, 0) and call.selector not in TOKEN_FUNCTIONS
    }
    costs = {a: -n for a, n in net.items() if n < 0 and a not in issued and not unknown[a]}
    for trade in trades:
        if (pair := trade.pair) and not trade.unknown:
            for cost, gain in (pair, pair[::-1]):
                if cost in costs and net[gain] > 0:
                    price = -(-costs[cost] * abs(trade.net[gain]) // abs(trade.net[cost]))
                    net[gain] -= price
                    if net[gain] >= 0:
                        del costs[cost]
    assets = {a: None if unknown[a] else n for a, n in net.items() if n > 0 or unknown[a]}
    return Gain(assets, bool(assets) and not costs)


def is_wide(gain: Gain, payments: list[Movement], trades: list[Trade]) -> bool:
    """Whether a gain is a larger share of the stake than arbitrage usually leaves."""
    stakes: Counter[str] = Counter()
    for move in payments:
        stakes[move.asset] = max(stakes[move.asset], move.amount or 0)
    swaps = [trade for trade in trades if trade.pair and not trade.unknown]
    # Pools can pay each other in a chain, so that the stake never passes through the side.
    for trade in swaps:
        stakes[trade.taken[0]] = stakes[trade.taken[0]] or trade.net[trade.taken[0]]
    purchases = {trade.paid[0]: trade for trade in swaps}
    for asset, amount in gain.assets.items():
        if amount is None:
            continue
        stake = stakes[asset]
        # Profit that was changed into another asset is compared in the one that it was made in.
        if not stake and (purchase := purchases.get(asset)):
            spent = purchase.taken[0]
            stake = stakes[spent] * -purchase.net[asset] // purchase.net[spent]
        if amount > _WIDE_MARGIN * stake:
            return True
    return False


class TransactionFacts:
    """What the detectors share about one transaction, each worked out once."""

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
                or call.selector in VIEWS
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
        if not call.selector or call.selector in HOOKS:
            return True
        if caller.selector not in TRANSFERS or call.selector in TOKEN_FUNCTIONS:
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
        liquidates = any(call.selector in LIQUIDATIONS for call in self.actions)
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


def find_helpers(scene: TransactionFacts) -> frozenset[str]:
    """Those that the side hands all its work to, and those that it sends to collect a gain."""
    errands = [call for call in scene.actions if _is_errand(scene, call)]
    made = Counter(call.caller for call in errands)
    onward = {call.caller for call in errands if not _calls_back(scene, call)}
    paid_by_side = {move.receiver for move in scene.payments}
    gains = net_gains(scene.transfers)
    helpers: set[str] = set()
    for call in errands:
        is_ours = call.sender in scene.side or call.sender in helpers
        if not is_ours or call.to in scene.side or call in scene.requests:
            continue
        collects = call.to not in paid_by_side and min(gains.get(call.to, {"": 0}).values()) > 0
        # One that calls only tokens and its own caller is the other party, and no go-between.
        if call.index in onward and (made[call.caller] == 1 or collects):
            helpers.add(call.to)
    return frozenset(helpers)


def _calls_back(scene: TransactionFacts, call: Call) -> bool:
    caller = scene.tx.caller(call)
    return caller is not None and caller.sender == call.to


def _is_errand(scene: TransactionFacts, call: Call) -> bool:
    """Whether a call does more than move, approve or wrap money."""
    return (
        bool(call.selector)
        and call.selector not in TOKEN_FUNCTIONS
        and call.to not in scene.wrappers
    )
