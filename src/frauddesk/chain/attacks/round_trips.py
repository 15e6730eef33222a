"""Pools that pay the sender's side back more than they took from it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from frauddesk.chain.attacks.facts import TransactionFacts, first_in
from frauddesk.chain.attacks.trades import Trade, subject
from frauddesk.chain.calls import APPROVE, RESYNCS, TOKEN_FUNCTIONS, TRANSFERS, Call

REPEATED = 3  # so many of the same call to a pool are a way of moving it, not of using it


@dataclass(slots=True)
class RoundTrip:
    """The side's trades with a pool since it first paid in some asset, the stake."""

    push: Trade
    pushes: int = 0
    staked: int = 0
    bought: int = 0
    sold: int = 0
    returned: int = 0

    @property
    def price_rose(self) -> bool:
        return self.sold > 0 and self.returned * self.bought > self.staked * self.sold


def find_round_trips(scene: TransactionFacts) -> Iterator[tuple[Call, Call | None, Call]]:
    """The push, what moved the price after it, and the trade that collected."""
    own = {trade for trade in scene.trades if is_own(scene, trade)}
    anywhere, by_contract = _interventions(scene, own)
    touching = _touching(scene, set(anywhere))
    for pool, trades in scene.trades_by_pool.items():
        for trip, undo, stake in _returns([trade for trade in trades if trade in own]):
            gains = scene.gain.is_clear or stake in scene.gain.assets
            if not (gains if trip.price_rose else scene.is_windfall):
                continue
            # A pool that is its own token shows only half of each swap, and so looks like a bank.
            is_direct = scene.steps[trip.push.call.index] is trip.push.call
            uses = anywhere if trip.push.pair else by_contract[pool] if is_direct else []
            # Selling more than was bought, as a liquidator does, says nothing about the price.
            if trip.push.pair and not trip.price_rose:
                uses = touching[pool]
            at = bisect_left(uses, trip.push.call.end, key=lambda call: call.index)
            use = uses[at] if at < len(uses) and uses[at].index < undo.call.index else None
            # With nothing in between, it may be arbitrage of two pools that share a contract.
            if use or (trip.price_rose and trip.pushes >= REPEATED):
                yield trip.push.call, use, undo.call
                break


def is_own(scene: TransactionFacts, trade: Trade) -> bool:
    """Whether the side trades for itself, directly or through a router."""
    step = scene.steps[trade.call.index]
    if step is None or step is trade.call:
        return step is not None
    return bool(first_in(scene.payments, step) and first_in(scene.payouts, step))


def _returns(trades: list[Trade]) -> Iterator[tuple[RoundTrip, Trade, str]]:
    """Each trade after which a pool has paid out more of a stake than it took."""
    trips: dict[str, RoundTrip] = {}
    for trade in trades:
        if trade.unknown or len(trade.taken) > 1 or len(trade.paid) > 1:
            continue
        taken = sum(trade.net[asset] for asset in trade.taken)
        paid = -sum(trade.net[asset] for asset in trade.paid)
        for stake in trade.taken:
            trip = trips.setdefault(stake, RoundTrip(trade))
            trip.pushes += 1
            trip.staked += taken
            trip.bought += paid if trade.paid == trip.push.paid else 0
        for stake in trade.paid:
            if stake in trips and trade.taken in ([], trips[stake].push.paid):
                trip = trips[stake]
                trip.sold += taken
                trip.returned += paid
                if trip.returned > trip.staked:
                    yield trip, trade, stake


def _interventions(
    scene: TransactionFacts, own: set[Trade]
) -> tuple[list[Call], dict[str, list[Call]]]:
    """The calls that do more than swap, and the steps that reach each contract indirectly."""
    swapping = {scene.steps[trade.call.index] for trade in own if _is_swap(scene, trade)}
    anywhere, by_contract = [], defaultdict(list)
    for call in scene.actions:
        step = scene.steps[call.index]
        is_more = step is not None and step not in swapping and _does_more(scene, step)
        if call.selector in RESYNCS or (is_more and step is call):
            anywhere.append(call)
        if step and is_more and step.to != call.to and call.selector not in TOKEN_FUNCTIONS:
            by_contract[call.to].append(step)
    return anywhere, by_contract


def _touching(scene: TransactionFacts, uses: set[Call]) -> defaultdict[str, list[Call]]:
    """By contract, the `uses` that call it, ask for its balance or move its money."""
    touched = [(call.index, subject(call)) for call in scene.entries]
    touched += [(m.call, party) for m in scene.transfers for party in (m.sender, m.receiver)]
    touching: defaultdict[str, list[Call]] = defaultdict(list)
    for index, contract in sorted(touched):
        for call in (scene.steps[index], scene.tx.calls[index]):
            if call in uses:
                touching[contract].append(call)
                break
    for own in touching.values():
        own.sort(key=lambda call: call.index)
    return touching


def _is_swap(scene: TransactionFacts, trade: Trade) -> bool:
    """A contract that is made to trade its own money also takes in one asset and pays another."""
    with_side = first_in(scene.payments, trade.call) or first_in(scene.payouts, trade.call)
    is_step = scene.steps[trade.call.index] is trade.call
    return bool(trade.pair and (with_side or trade.prepaid or not is_step))


def _does_more(scene: TransactionFacts, step: Call) -> bool:
    """Whether a step does more than approve, wrap, or pay for a swap."""
    if step.selector in TRANSFERS:
        paid = first_in(scene.transfers, step)
        return paid is None or paid.receiver not in scene.trades_by_pool
    return step.selector not in ("", APPROVE) and step.to not in scene.wrappers
