"""Price manipulation: a pool is pushed, something acts on its price, and the sender's side gains.

Arbitrage also trades and gains, but it passes through each pool in one direction, nothing
depends on the price that it leaves behind, and competition keeps its margin thin.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

from frauddesk.chain import interfaces as abi
from frauddesk.chain.calls import Call
from frauddesk.chain.findings import Finding, Kind
from frauddesk.chain.movements import as_address
from frauddesk.chain.pools import Trade
from frauddesk.chain.pushes import Push, find_pushes
from frauddesk.chain.scene import Scene, first_between, first_in
from frauddesk.chain.wording import amount_of, short

_REPEATED = 3  # so many of the same call to a pool are a way of moving it, not of using it
_LATEST_PUSHES = 8  # looked at for each read, which keeps the time linear

_Found = Iterator[tuple[str, Finding]]


def find_manipulation(scene: Scene) -> Iterator[Finding]:
    """One finding for each pool that is pushed."""
    if not scene.payouts:
        return
    found = set()
    for pool, finding in chain(_misled_readers(scene), _round_trips(scene), _recounts(scene)):
        if pool not in found:
            found.add(pool)
            yield finding


def _misled_readers(scene: Scene) -> _Found:
    """Another contract reads a pool's price or balance while the pool is pushed."""
    if not scene.gain.assets:
        return
    pushes, settled = find_pushes(scene), _routing(scene)
    for read in scene.entries:
        step = scene.steps[read.index]
        if read.index not in scene.reads or step is None or step.index in scene.reads:
            continue
        pool = _subject(read)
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
                break


def _subject(read: Call) -> str:
    """The contract whose state a call asks about."""
    holder = read.argument(0) if read.selector == abi.BALANCE_OF else None
    return read.to if holder is None else as_address(holder)


def _routing(scene: Scene) -> set[tuple[int, str]]:
    """Each step and pool where the step only passes money through the pool, as a router does."""
    traded, risks_its_own = set(), set()
    for trade in scene.trades:
        if step := scene.steps[trade.call.index]:
            traded.add((step.index, trade.call.to))
            if trade.call is step and trade.paid:
                risks_its_own.add(step.index)
    return {(index, pool) for index, pool in traded if index not in risks_its_own}


def _pays_off(scene: Scene, push: Push, step: Call) -> bool:
    """Swapping there and back only costs fees, so any gain will do. The rest need a wide one."""
    if push.undo and push.is_swap:
        return True
    # A lender reads its own books whenever it is used.
    return (step.to != push.call.to or push.call.selector in abi.TRANSFERS) and _is_windfall(scene)


def _is_windfall(scene: Scene) -> bool:
    return scene.gain.is_clear and scene.has_wide_margin and not scene.liquidates


def _round_trips(scene: Scene) -> _Found:
    """A pool pays back more than it took, because of something that was done in between."""
    swaps = {trade for trade in scene.trades if _is_own_swap(scene, trade)}
    swapping = {scene.steps[trade.call.index] for trade in swaps}
    others = [
        call
        for call in scene.actions
        if call.selector in abi.RESYNCS
        or (scene.steps[call.index] is call and call not in swapping and _does_more(scene, call))
    ]
    for pool, trades in scene.trades_by_pool.items():
        firsts: dict[tuple[str, str], Trade] = {}
        counts: Counter[tuple[str, str]] = Counter()
        taken: Counter[tuple[str, str]] = Counter()
        paid: Counter[tuple[str, str]] = Counter()
        for trade in trades:
            if trade not in swaps or not (back := trade.pair):
                continue
            there = back[::-1]
            firsts.setdefault(back, trade)
            counts[back] += 1
            taken[back] += trade.net[back[0]]
            paid[back] -= trade.net[back[1]]
            if not (push := firsts.get(there)) or paid[back] <= taken[there]:
                continue
            price_rose = paid[back] * paid[there] > taken[back] * taken[there]
            gains = scene.gain.is_clear or back[1] in scene.gain.assets
            if not (gains if price_rose else _is_windfall(scene)):
                continue
            at = bisect_left(others, push.call.end, key=lambda call: call.index)
            use = others[at] if at < len(others) and others[at].index < trade.call.index else None
            # Without one, this may be arbitrage between two pools that share a contract.
            if use or counts[there] >= _REPEATED:
                calls = {"push": push.call, "use": use, "undo": trade.call}
                what = "was traded there and back, paid out more than it had taken in"
                yield pool, _finding(pool, pool, what, _gained(scene), calls)
                break


def _is_own_swap(scene: Scene, trade: Trade) -> bool:
    step = scene.steps[trade.call.index]
    if not trade.pair or trade.unknown or step is None:
        return False
    return step is trade.call or bool(
        first_in(scene.payments, step) and first_in(scene.payouts, step)
    )


def _does_more(scene: Scene, step: Call) -> bool:
    """Whether a step does more than approve, wrap, or pay for a swap."""
    if step.selector in abi.TRANSFERS:
        paid = first_in(scene.transfers, step)
        return paid is None or paid.receiver not in scene.trades_by_pool
    return step.selector not in ("", abi.APPROVE) and step.to not in scene.wrappers


def _recounts(scene: Scene) -> _Found:
    """A pool is made to recount its reserves again and again, and then pays the side."""
    recounts = defaultdict(list)
    for call in scene.actions:
        if call.selector in abi.RESYNCS:
            recounts[call.to].append(call)
    for pool, own in recounts.items():
        if len(own) < _REPEATED:
            continue
        swaps = (trade.call for trade in scene.trades_by_pool.get(pool, []) if trade.pair)
        sale = next((call for call in swaps if call.index > own[_REPEATED - 1].index), None)
        if sale and (paid := first_between(scene.payouts, sale.index, len(scene.tx.calls))):
            what = f"was made to recount its reserves {len(own):,} times, traded at the new price"
            received = f"received {amount_of(paid.amount, paid.asset)}"
            yield pool, _finding(pool, pool, what, received, {"push": own[0], "use": sale})


def _gained(scene: Scene) -> str:
    gains = [amount_of(amount, asset) for asset, amount in scene.gain.assets.items()]
    more = f" and {len(gains) - 2} more" if len(gains) > 2 else ""
    return f"gained {' and '.join(gains[:2])}{more}"


def _finding(
    pool: str, contract: str, what: str, outcome: str, calls: dict[str, Call | None]
) -> Finding:
    text = f"Pool {short(pool)} {what}, and the sender's side {outcome}."
    shown = {role: call for role, call in calls.items() if call}
    return Finding(Kind.PRICE_MANIPULATION, contract, text, shown)
