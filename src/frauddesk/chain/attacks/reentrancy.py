"""Re-entrancy: a contract is entered again through an outside party, and value leaves it."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from frauddesk.chain.attacks.books import Books
from frauddesk.chain.attacks.harm import (
    Reentry,
    through_callback,
    through_payment,
    through_stranger,
)
from frauddesk.chain.attacks.scene import Scene
from frauddesk.chain.attacks.wording import amount_of, short
from frauddesk.chain.calls import Call, CallType
from frauddesk.chain.findings import Finding, Kind
from frauddesk.chain.interfaces import HOOKS, TOKEN_FUNCTIONS
from frauddesk.chain.movements import NOBODY, Movement

_Judge = Callable[[Scene, Books, Reentry], Movement | None]


def find_reentrancy(scene: Scene) -> Iterator[Finding]:
    """One finding for each contract that is re-entered to its harm."""
    books, found = None, set()
    for reentry, judge in _reentries(scene):
        if _was_finished(scene, reentry):
            continue
        books = books or Books(scene)
        if reentry.first.to not in found and (payout := judge(scene, books, reentry)):
            found.add(reentry.first.to)
            yield _finding(scene, reentry, payout)


def _reentries(scene: Scene) -> Iterator[tuple[Reentry, _Judge]]:
    running: defaultdict[str, list[Call]] = defaultdict(list)
    # For each call, the nearest above it that is a payment's hook, and that enters the side.
    above: dict[int | None, tuple[Call | None, Call | None]] = {}
    for call in scene.entries:
        hook, callback = above.get(call.caller, (None, None))
        own = running[call.to]
        while own and not own[-1].holds(call.index):
            own.pop()
        if own and _can_be_victim(scene, first := own[-1], call):
            is_outsider = call.to not in scene.side
            if hook and hook.index > first.index:
                started_it = hook.to in scene.side or running[hook.to][0].index < first.index
                judge = through_payment if started_it and is_outsider else through_stranger
                yield Reentry(first, hook, call), judge
            elif callback and callback.index > first.index and is_outsider:
                yield Reentry(first, callback, call), through_callback
            elif caller := scene.tx.caller(call):
                yield Reentry(first, caller, call), through_stranger
        own.append(call)
        if call.index not in scene.reads:
            hook = call if scene.is_hook(call) else hook
            callback = call if call.to in scene.side and call.sender not in scene.side else callback
        above[call.index] = hook, callback


def _can_be_victim(scene: Scene, first: Call, again: Call) -> bool:
    return (
        again.sender != again.to
        and first.type is CallType.CALL
        and first.index not in scene.reads
        # A token is in the middle of every hook that it calls, and is used again routinely.
        and first.selector not in TOKEN_FUNCTIONS
        and first.to not in scene.wrappers
        # Being paid is not being entered.
        and again.selector not in HOOKS
        and bool(again.selector or not first.selector)
    )


def _was_finished(scene: Scene, reentry: Reentry) -> bool:
    """Whether nothing was left to do, so that the second call might as well have come afterwards.

    Every contract between the party that calls back and the payer could hold a stale record.
    """
    first, handover, again = reentry
    done = scene.tx.calls[handover.finishes]
    if handover.to != again.sender or done.index > first.index:
        return False
    return done.index == 0 or handover.to in (first.sender, done.sender, done.to)


def _finding(scene: Scene, reentry: Reentry, payout: Movement) -> Finding:
    first, handover, again = reentry
    if again.index in scene.reads:
        how = f"was read by {short(again.sender)} with its state half updated"
    else:
        how = f"was entered again in {'the same' if reentry.repeats else 'another'} function"
    went = "was minted for" if payout.sender == NOBODY else f"went from {short(payout.sender)} to"
    text = (
        f"Before its first call had ended, {short(first.to)} gave control to {short(handover.to)} "
        f"and {how}; {amount_of(payout.amount, payout.asset)} {went} {short(payout.receiver)}."
    )
    calls = {
        "first entry": first,
        "handover": handover,
        "second entry": again,
        "payout": scene.tx.calls[payout.call],
    }
    return Finding(Kind.REENTRANCY, first.to, text, calls)
