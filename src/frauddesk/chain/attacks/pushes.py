"""The ways in which a transaction moves a pool's price, and for how long."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from frauddesk.chain.attacks.pools import Trade, subject
from frauddesk.chain.attacks.scene import Scene
from frauddesk.chain.calls import WORD, Call
from frauddesk.chain.interfaces import BALANCE_OF, RESYNCS, TOKEN_FUNCTIONS
from frauddesk.chain.movements import NATIVE

_SLIGHT = 0.005  # of a pool's holdings, which moves a constant product's price by 1%


@dataclass(frozen=True, slots=True)
class Push:
    call: Call
    is_swap: bool
    undo: Call | None  # takes back at least half of it
    lasts_until: int  # a call's index


def find_pushes(scene: Scene) -> dict[str, list[Push]]:
    """By pool and in order: swaps, changes of liquidity that are later undone, loans and gifts."""
    pushes: defaultdict[str, list[Push]] = defaultdict(list)
    holdings = _holdings(scene)
    for pool, trades in scene.trades_by_pool.items():
        is_slight = _is_slight(trades, holdings[pool])
        found = _by_trading(trades, len(scene.tx.calls))
        pushes[pool].extend(push for push in found if push.undo or not is_slight)
    for loan in scene.loans:
        pushes[loan.lent.sender].append(Push(loan.request, False, None, loan.repaid[0].call))
    for pool, gift in _gifts(scene):
        pushes[pool].append(gift)
    return {pool: sorted(own, key=lambda push: push.call.index) for pool, own in pushes.items()}


def _holdings(scene: Scene) -> defaultdict[str, dict[str, int]]:
    """By account and token, the lowest balance that the token reported."""
    holdings: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for call in scene.entries:
        if call.selector == BALANCE_OF and call.output:
            own, balance = holdings[subject(call)], int.from_bytes(call.output[:WORD])
            asset = NATIVE if call.to in scene.wrappers else call.to
            own[asset] = min(own.get(asset, balance), balance)
    return holdings


def _is_slight(trades: list[Trade], holdings: dict[str, int]) -> bool:
    """Whether all the trades together are too small to move the pool's price by a windfall."""
    moved: Counter[str] = Counter()
    for trade in trades:
        if trade.unknown or not holdings.keys() >= set(trade.paid):
            return False
        moved.update({asset: abs(change) for asset, change in trade.net.items()})
    return all(moved[asset] < _SLIGHT * holdings[asset] for asset in moved.keys() & holdings)


def _by_trading(trades: list[Trade], end: int) -> Iterable[Push]:
    # Deposits and withdrawals of a lender's or a vault's one asset leave its price as it was.
    is_pool = len({asset for trade in trades for asset in trade.net if "#" not in asset}) > 1
    undoing: dict[tuple[str, bool], Trade] = {}  # the next trade that takes, or pays, an asset
    pushes: dict[Trade, Push] = {}
    for trade in reversed(trades if is_pool else []):
        asset = (trade.paid or trade.taken)[0]
        undo = undoing.get((asset, bool(trade.paid)))
        is_swap = bool(trade.taken and trade.paid)
        if undo and _undoes(undo, trade, asset):
            # A trace without values shows only half of a swap that is paid in the native coin.
            is_swap |= trade.call.value is None and undo.pair == (asset, NATIVE)
            pushes[trade] = Push(trade.call, is_swap, undo.call, undo.call.end)
            # What merely puts the price back is no push, unless it is undone in its turn.
            restores = abs(undo.net[asset]) <= abs(trade.net[asset])
            if restores and undo in pushes and not pushes[undo].undo:
                del pushes[undo]
        elif is_swap:
            pushes[trade] = Push(trade.call, is_swap, None, end)
        undoing.update(((own, change > 0), trade) for own, change in trade.net.items() if change)
    return pushes.values()


def _undoes(undo: Trade, trade: Trade, asset: str) -> bool:
    if trade.pair and undo.net.get(trade.pair[0], 0) >= 0:
        return False
    return asset in undo.unknown or 2 * abs(undo.net[asset]) >= abs(trade.net[asset])


def _gifts(scene: Scene) -> Iterator[tuple[str, Push]]:
    """Tokens sent straight to a contract swell its balance until a call accounts for them."""
    used = {
        move.call: trade.call.index
        for trade in scene.trades
        if trade.call.selector not in RESYNCS
        for move in trade.prepaid
    }
    for move in scene.payments:
        call = scene.tx.calls[move.call]
        caller = scene.tx.caller(call)
        # A payment from a callback is one that the contract asked for.
        is_unasked = call.sender == move.sender and (not caller or caller.sender != move.receiver)
        if is_unasked and call.selector in TOKEN_FUNCTIONS:
            yield move.receiver, Push(call, False, None, used.get(move.call, len(scene.tx.calls)))
