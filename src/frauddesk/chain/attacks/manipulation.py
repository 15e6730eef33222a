"""Price manipulation: a pool is pushed, something acts on its price, and the sender's side gains.

Arbitrage also trades and gains, but it passes through each pool in one direction, nothing
depends on the price that it leaves behind, and competition keeps its margin thin.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from frauddesk.chain.attacks.facts import TransactionFacts, first_between, first_in
from frauddesk.chain.attacks.round_trips import REPEATED, find_round_trips, is_own
from frauddesk.chain.attacks.trades import Trade, amount_of, short, subject
from frauddesk.chain.calls import BALANCE_OF, RESYNCS, TOKEN_FUNCTIONS, TRANSFERS, WORD, Call
from frauddesk.chain.findings import ChainFinding, FindingKind
from frauddesk.chain.movements import NATIVE

_SLIGHT = 0.005  # of a pool's holdings, which moves a constant product's price by 1%

_LATEST_PUSHES = 8  # looked at for each read, which keeps the time linear

_Found = Iterator[tuple[str, ChainFinding]]


@dataclass(frozen=True, slots=True)
class PriceMove:
    """A call that moves a pool's price, and how long the move lasts."""

    call: Call
    is_swap: bool
    undo: Call | None  # takes back at least half of it
    lasts_until: int  # a call's index


def find_pushes(scene: TransactionFacts) -> dict[str, list[PriceMove]]:
    """By pool and in order: swaps, changes of liquidity that are later undone, loans and gifts."""
    pushes: defaultdict[str, list[PriceMove]] = defaultdict(list)
    holdings = _holdings(scene)
    for pool, trades in scene.trades_by_pool.items():
        is_slight = _is_slight(trades, holdings[pool])
        found = _by_trading(trades, len(scene.tx.calls))
        for push in found:
            if push.undo or not is_slight:
                pushes[pool].append(push)
            # A contract through which a pool is joined issues its shares, and swells with it.
            front = scene.steps[push.call.index]
            if front and front.to != pool and not push.is_swap:
                pushes[front.to].append(push)
    for loan in scene.loans:
        pushes[loan.lent.sender].append(PriceMove(loan.request, False, None, loan.repaid[0].call))
    for pool, gift in _gifts(scene):
        pushes[pool].append(gift)
    return {pool: sorted(own, key=lambda push: push.call.index) for pool, own in pushes.items()}


def _holdings(scene: TransactionFacts) -> defaultdict[str, dict[str, int]]:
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


def _by_trading(trades: list[Trade], end: int) -> Iterable[PriceMove]:
    # Deposits and withdrawals of a lender's or a vault's one asset leave its price as it was.
    is_pool = len({asset for trade in trades for asset in trade.net if "#" not in asset}) > 1
    undoing: dict[tuple[str, bool], Trade] = {}  # the next trade that takes, or pays, an asset
    pushes: dict[Trade, PriceMove] = {}
    for trade in reversed(trades if is_pool else []):
        asset = (trade.paid or trade.taken)[0]
        undo = undoing.get((asset, bool(trade.paid)))
        is_swap = bool(trade.taken and trade.paid)
        if undo and _undoes(undo, trade, asset):
            # A trace without values shows only half of a swap that is paid in the native coin.
            is_swap |= trade.call.value is None and undo.pair == (asset, NATIVE)
            pushes[trade] = PriceMove(trade.call, is_swap, undo.call, undo.call.end)
            # What merely puts the price back is no push, unless it is undone in its turn.
            restores = abs(undo.net[asset]) <= abs(trade.net[asset])
            if restores and undo in pushes and not pushes[undo].undo:
                del pushes[undo]
        elif is_swap:
            pushes[trade] = PriceMove(trade.call, is_swap, None, end)
        undoing.update(((own, change > 0), trade) for own, change in trade.net.items() if change)
    return pushes.values()


def _undoes(undo: Trade, trade: Trade, asset: str) -> bool:
    if trade.pair and undo.net.get(trade.pair[0], 0) >= 0:
        return False
    return asset in undo.unknown or 2 * abs(undo.net[asset]) >= abs(trade.net[asset])


def _gifts(scene: TransactionFacts) -> Iterator[tuple[str, PriceMove]]:
    """Tokens sent straight to a contract swell its balance until a call accounts for them.

    That call pays for them, or is the side's own. Somebody else's bookkeeping leaves them there.
    """
    used = {
        move.call: trade.call.index
        for trade in scene.trades
        if trade.call.selector not in RESYNCS
        and (trade.paid or scene.steps[trade.call.index] is trade.call)
        for move in trade.prepaid
    }
    for move in scene.payments:
        call = scene.tx.calls[move.call]
        caller = scene.tx.caller(call)
        # A payment from a callback is one that the contract asked for.
        is_unasked = call.sender == move.sender and (not caller or caller.sender != move.receiver)
        if is_unasked and call.selector in TOKEN_FUNCTIONS:
            yield (
                move.receiver,
                PriceMove(call, False, None, used.get(move.call, len(scene.tx.calls))),
            )


def find_manipulation(scene: TransactionFacts) -> Iterator[ChainFinding]:
    """One finding for each pool that is pushed."""
    if not scene.payouts:
        return
    found = set()
    for pool, finding in chain(_misled_readers(scene), _round_trips(scene), _forced_moves(scene)):
        if pool not in found:
            found.add(pool)
            yield finding


def _misled_readers(scene: TransactionFacts) -> _Found:
    """Another contract reads a pool's price or balance while the pool is pushed."""
    if not scene.gain.assets:
        return
    pushes, settled = find_pushes(scene), _routing(scene)
    for read in scene.entries:
        step = scene.steps[read.index]
        if step is None or step.index in scene.reads or not _asks(scene, read):
            continue
        pool = subject(read)
        is_outsider = read.sender not in scene.side and pool not in (read.sender, step.to)
        if pool not in pushes or not is_outsider or (step.index, pool) in settled:
            continue
        settled.add((step.index, pool))
        at = bisect_left(pushes[pool], step.index, key=lambda push: push.call.index)
        for push in reversed(pushes[pool][max(at - _LATEST_PUSHES, 0) : at]):
            if step.end <= push.lasts_until and _pays_off(scene, push, step):
                calls = {"push": push.call, "use": step, "price read": read, "undo": push.undo}
                what = f"was pushed, {short(step.to)} acted on the price that it then showed"
                yield pool, _finding(pool, step.to, what, _gained(scene), calls)
                del pushes[pool]
                break


def _asks(scene: TransactionFacts, call: Call) -> bool:
    """Whether a call may be only a question. Not every contract asks with STATICCALL."""
    if call.index in scene.reads:
        return True
    is_known = call.selector in TOKEN_FUNCTIONS or call.selector in RESYNCS
    return bool(call.selector) and not is_known and not first_in(scene.transfers, call)


def _routing(scene: TransactionFacts) -> set[tuple[int, str]]:
    """Each step and pool where the step only passes money through the pool, as a router does."""
    traded: set[tuple[int, str]] = set()
    payers: defaultdict[int, set[str]] = defaultdict(set)  # those that part with their own money
    for trade in scene.trades:
        if step := scene.steps[trade.call.index]:
            traded.add((step.index, trade.call.to))
            if trade.paid and (trade.call is step or not trade.taken):
                payers[step.index].add(trade.call.to)
    return {(index, pool) for index, pool in traded if payers[index] <= {pool}}


def _pays_off(scene: TransactionFacts, push: PriceMove, step: Call) -> bool:
    """Swapping there and back only costs fees, so any gain will do. The rest need a wide one."""
    if push.undo and push.is_swap:
        return True
    # A lender reads its own books whenever it is used.
    return (step.to != push.call.to or push.call.selector in TRANSFERS) and scene.is_windfall


def _round_trips(scene: TransactionFacts) -> _Found:
    for push, use, undo in find_round_trips(scene):
        calls = {"push": push, "use": use, "undo": undo}
        what = "was traded there and back, paid out more than it had taken in"
        yield push.to, _finding(push.to, push.to, what, _gained(scene), calls)


def _forced_moves(scene: TransactionFacts) -> _Found:
    """A pool is moved again and again at no cost to the side, which then trades against it."""
    # By pool, the calls that recount its reserves, and swap others' money in each direction.
    moves: defaultdict[tuple[str, tuple[str, str] | None], list[Call]] = defaultdict(list)
    for call in scene.actions:
        if call.selector in RESYNCS:
            moves[call.to, None].append(call)
    for trade in scene.trades:
        if not (pair := trade.pair) or not (step := scene.steps[trade.call.index]):
            continue
        pool, sale = trade.call.to, trade.call
        if not is_own(scene, trade) and not first_in(scene.payments, step):
            moves[pool, pair].append(sale)
        elif paid := first_between(scene.payouts, sale.index, len(scene.tx.calls)):
            for way, how in ((None, "recount its reserves"), (pair[::-1], "trade others' money")):
                own = moves[pool, way]
                times = bisect_left(own, sale.index, key=lambda call: call.index)
                if times >= REPEATED:
                    what = f"was made to {how} {times:,} times, was then traded at the new price"
                    outcome = f"received {amount_of(paid.amount, paid.asset)}"
                    yield pool, _finding(pool, pool, what, outcome, {"push": own[0], "use": sale})


def _gained(scene: TransactionFacts) -> str:
    assets = scene.gain.assets
    largest = sorted(assets, key=lambda asset: (asset != NATIVE, -(assets[asset] or 0)))
    gains = " and ".join(amount_of(assets[asset], asset) for asset in largest[:2])
    return f"gained {gains}" + (", among other assets" if len(assets) > 2 else "")


def _finding(
    pool: str, contract: str, what: str, outcome: str, calls: dict[str, Call | None]
) -> ChainFinding:
    text = f"Pool {short(pool)} {what}, and the sender's side {outcome}."
    shown = {role: call for role, call in calls.items() if call}
    return ChainFinding(FindingKind.PRICE_MANIPULATION, contract, text, shown)
