"""Price manipulation: a pool is pushed, something acts on its price, and the sender's side gains.

Arbitrage also trades and gains, but it passes through each pool in one direction, nothing
depends on the price that it leaves behind, and competition keeps its margin thin.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from frauddesk.chain import interfaces as abi
from frauddesk.chain.attacks.pools import subject
from frauddesk.chain.attacks.pushes import Push, find_pushes
from frauddesk.chain.attacks.round_trips import REPEATED, find_round_trips, is_own
from frauddesk.chain.attacks.scene import Scene, first_between, first_in
from frauddesk.chain.attacks.wording import amount_of, short
from frauddesk.chain.calls import Call
from frauddesk.chain.findings import Finding, Kind
from frauddesk.chain.movements import NATIVE

_LATEST_PUSHES = 8  # looked at for each read, which keeps the time linear

_Found = Iterator[tuple[str, Finding]]


def find_manipulation(scene: Scene) -> Iterator[Finding]:
    """One finding for each pool that is pushed."""
    if not scene.payouts:
        return
    found = set()
    for pool, finding in chain(_misled_readers(scene), _round_trips(scene), _forced_moves(scene)):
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


def _asks(scene: Scene, call: Call) -> bool:
    """Whether a call may be only a question. Not every contract asks with STATICCALL."""
    if call.index in scene.reads:
        return True
    is_known = call.selector in abi.TOKEN_FUNCTIONS or call.selector in abi.RESYNCS
    return bool(call.selector) and not is_known and not first_in(scene.transfers, call)


def _routing(scene: Scene) -> set[tuple[int, str]]:
    """Each step and pool where the step only passes money through the pool, as a router does."""
    traded: set[tuple[int, str]] = set()
    payers: defaultdict[int, set[str]] = defaultdict(set)  # those that part with their own money
    for trade in scene.trades:
        if step := scene.steps[trade.call.index]:
            traded.add((step.index, trade.call.to))
            if trade.paid and (trade.call is step or not trade.taken):
                payers[step.index].add(trade.call.to)
    return {(index, pool) for index, pool in traded if payers[index] <= {pool}}


def _pays_off(scene: Scene, push: Push, step: Call) -> bool:
    """Swapping there and back only costs fees, so any gain will do. The rest need a wide one."""
    if push.undo and push.is_swap:
        return True
    # A lender reads its own books whenever it is used.
    return (step.to != push.call.to or push.call.selector in abi.TRANSFERS) and scene.is_windfall


def _round_trips(scene: Scene) -> _Found:
    for push, use, undo in find_round_trips(scene):
        calls = {"push": push, "use": use, "undo": undo}
        what = "was traded there and back, paid out more than it had taken in"
        yield push.to, _finding(push.to, push.to, what, _gained(scene), calls)


def _forced_moves(scene: Scene) -> _Found:
    """A pool is moved again and again at no cost to the side, which then trades against it."""
    # By pool, the calls that recount its reserves, and swap others' money in each direction.
    moves: defaultdict[tuple[str, tuple[str, str] | None], list[Call]] = defaultdict(list)
    for call in scene.actions:
        if call.selector in abi.RESYNCS:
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


def _gained(scene: Scene) -> str:
    assets = scene.gain.assets
    largest = sorted(assets, key=lambda asset: (asset != NATIVE, -(assets[asset] or 0)))
    gains = " and ".join(amount_of(assets[asset], asset) for asset in largest[:2])
    return f"gained {gains}" + (", among other assets" if len(assets) > 2 else "")


def _finding(
    pool: str, contract: str, what: str, outcome: str, calls: dict[str, Call | None]
) -> Finding:
    text = f"Pool {short(pool)} {what}, and the sender's side {outcome}."
    shown = {role: call for role, call in calls.items() if call}
    return Finding(Kind.PRICE_MANIPULATION, contract, text, shown)
