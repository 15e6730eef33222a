"""Who is on the sender's side of a transaction, and what that side gains."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from frauddesk.chain.attacks.loans import Loan
from frauddesk.chain.attacks.pools import Trade
from frauddesk.chain.calls import Call, CallType, Transaction
from frauddesk.chain.interfaces import BALANCE_OF, TOKEN_FUNCTIONS
from frauddesk.chain.movements import NOBODY, Movement, as_address

_WIDE_MARGIN = 0.05


@dataclass(frozen=True, slots=True)
class Gain:
    assets: dict[str, int | None]  # what is left after the costs that the transaction can price
    is_clear: bool  # there is a gain, and no cost without a price


def senders_side(tx: Transaction, loans: list[Loan], helpers: frozenset[str]) -> set[str]:
    """The sender, the contract that it calls, helpers, flash borrowers, and what these create."""
    side = {tx.sender, tx.calls[0].to, *helpers, *(loan.lent.receiver for loan in loans)}
    if any(loan.request.index == 0 for loan in loans):
        side.remove(tx.calls[0].to)
    for call in tx.calls:
        if call.type is CallType.CREATE and call.sender in side and not call.reverted:
            side.add(call.to)
    return side


def beneficiaries(tx: Transaction, side: set[str], transfers: list[Movement]) -> set[str]:
    """Accounts that the side pays and that take no other part, as when profit is sent on."""
    active = {NOBODY, *(move.sender for move in transfers)}
    for call in tx.calls:
        active.update((call.sender, call.to) if call.selector else (call.sender,))
        if call.selector == BALANCE_OF and call.sender not in side and not call.borrows_code:
            active.add(as_address(call.argument(0) or 0))
    paid = (m.receiver for m in transfers if m.sender in side and tx.calls[m.call].sender in side)
    return set(paid) - active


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
