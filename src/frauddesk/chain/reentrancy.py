"""Re-entrancy: a contract is entered again through an outside party, and value leaves it.

Contracts call each other back all the time, so how control left the contract decides how much
more evidence it takes. A payment that calls back needs little, and a callback that the contract
offers on purpose needs a plain loss.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from frauddesk.chain.calls import Call, CallType
from frauddesk.chain.findings import Finding, Kind
from frauddesk.chain.interfaces import HOOKS, TOKEN_FUNCTIONS, TRANSFERS
from frauddesk.chain.movements import NOBODY, Movement, net_gains
from frauddesk.chain.scene import Scene, first_between, first_in
from frauddesk.chain.wording import amount_of, short


@dataclass(frozen=True, slots=True)
class _Reentry:
    first: Call
    handover: Call  # gives control to the outside party
    again: Call

    @property
    def repeats(self) -> bool:
        return self.first.selector == self.again.selector


def find_reentrancy(scene: Scene) -> Iterator[Finding]:
    """One finding for each contract that is re-entered."""
    books, found = _Books(scene), set()
    running: defaultdict[str, list[Call]] = defaultdict(list)
    # For each call, the nearest above it that is a payment's hook, and that enters the side.
    above: dict[int | None, tuple[Call | None, Call | None]] = {}
    for call in scene.entries:
        hook, callback = above.get(call.caller, (None, None))
        own = _still_running(running[call.to], call)
        if own and call.to not in found and _can_be_victim(scene, own[-1], call):
            first, reentry, payout = own[-1], None, None
            if hook and hook.index > first.index:
                reentry = _Reentry(first, hook, call)
                party = _still_running(running[hook.to], call)
                is_instigator = hook.to in scene.side or party[0].index < first.index
                if is_instigator and call.to not in scene.side:
                    payout = books.through_payment(reentry)
                else:
                    payout = books.through_stranger(reentry)
            elif callback and callback.index > first.index and call.to not in scene.side:
                payout = books.through_callback(reentry := _Reentry(first, callback, call))
            elif (caller := scene.tx.caller(call)) and caller.index > first.index:
                payout = books.through_stranger(reentry := _Reentry(first, caller, call))
            if reentry and payout:
                found.add(call.to)
                yield _finding(scene, reentry, payout)
        own.append(call)
        if call.index not in scene.reads:
            hook = call if _is_hook(scene, call) else hook
            callback = call if call.to in scene.side and call.sender not in scene.side else callback
        above[call.index] = hook, callback


def _still_running(calls: list[Call], now: Call) -> list[Call]:
    while calls and not calls[-1].holds(now.index):
        calls.pop()
    return calls


def _can_be_victim(scene: Scene, first: Call, again: Call) -> bool:
    # A token is in the middle of every hook that it calls, and is used again as a matter of course.
    return (
        again.sender != again.to
        and again.to not in scene.wrappers
        and first.index not in scene.reads
        and first.type is CallType.CALL
        and first.selector not in TOKEN_FUNCTIONS
        and again.selector not in HOOKS
        and bool(again.selector or not first.selector)
    )


def _is_hook(scene: Scene, call: Call) -> bool:
    """Whether an account gets control only because it pays or is paid."""
    if call.type is not CallType.CALL or (caller := scene.tx.caller(call)) is None:
        return False
    if not call.selector or call.selector in HOOKS:
        return True
    if caller.selector not in TRANSFERS or call.selector in TOKEN_FUNCTIONS:
        return False
    moved = first_between(scene.transfers, caller.index, caller.index + 1)
    return moved is not None and call.to in (moved.sender, moved.receiver)


class _Books:
    """For each way of getting control, finds the payout that makes a re-entry harmful."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    def through_payment(self, reentry: _Reentry) -> Movement | None:
        """The sender's side calls back while it is paid, or while its tokens are taken."""
        scene, (first, hook, again) = self._scene, _calls(reentry)
        if not self._hands_over(reentry):
            return None
        if again.index in scene.reads:
            # Another contract trusts the half-updated state.
            step = scene.steps[again.index]
            acts = step and step.index > hook.index and step.index not in scene.reads
            if not acts or not scene.gain.assets:
                return None
            return first_between(scene.payouts, hook.index, len(scene.tx.calls))
        if payout := self._paid_in(again):
            return payout if not reentry.repeats or self._loses(again.to) else None
        moves_nothing = not first_in(scene.transfers, again)
        if (reentry.repeats and moves_nothing) or not self._loses(again.to):
            return None
        # Without amounts, one payout can't be told from a loan that the second call repays.
        earlier = self._paid_in(first)
        return self._paid_after(again) or (earlier if earlier and earlier.amount else None)

    def through_callback(self, reentry: _Reentry) -> Movement | None:
        """The sender's side calls back from a function that the contract chose to call."""
        scene, (first, callback, again) = self._scene, _calls(reentry)
        if not self._changes_state(again) or not self._hands_over(reentry):
            return None
        if callback.selector in TOKEN_FUNCTIONS:
            planted = scene.loans or callback.to != scene.tx.calls[0].to or first.names(callback.to)
            harmful = bool(planted and scene.gain.assets)
        else:
            # A call that only unlocks a contract for its caller moves nothing itself.
            own = self._sent[first.to]
            pays = first_between(own, first.index, callback.index + 1) or first_between(
                own, callback.end, first.end
            )
            harmful = bool(reentry.repeats or pays) and self._only_loses(again.to)
        return (self._paid_in(again) or self._paid_after(again)) if harmful else None

    def through_stranger(self, reentry: _Reentry) -> Movement | None:
        """The call comes from a contract that the trace doesn't tie to the sender."""
        scene, (first, handover, again) = self._scene, _calls(reentry)
        if not self._changes_state(again):
            return None
        as_token = handover.selector in TOKEN_FUNCTIONS
        as_hook = _is_hook(scene, handover)
        if self._only_loses(again.to):
            if as_token or as_hook or (reentry.repeats and first.names(handover.to)):
                sent = first_in(self._sent[again.to], again)
                return sent or (self._paid_after(again) if reentry.repeats or as_token else None)
        # A token that charges a tax sells it through the router that is moving the token.
        elif as_token and reentry.repeats and not first_in(self._sent[handover.to], again):
            return self._paid_after(again) if scene.gain.is_clear else None
        return None

    def _hands_over(self, reentry: _Reentry) -> bool:
        """Whether the first call gave up control, and not some later call of the side's."""
        step = self._scene.steps[reentry.handover.index]
        return step is None or step.index <= reentry.first.index

    def _changes_state(self, call: Call) -> bool:
        return call.index not in self._scene.reads and call.selector not in TOKEN_FUNCTIONS

    def _paid_in(self, call: Call) -> Movement | None:
        return first_in(self._scene.payouts, call) or first_in(self._paid[call.to], call)

    def _paid_after(self, again: Call) -> Movement | None:
        later = first_between(self._paid[again.to], again.end, len(self._scene.tx.calls))
        last = self._last_payout.get(again.to)
        return last if last and last.call >= again.index else later

    def _loses(self, contract: str) -> bool:
        """Whether it ends with less of something or, if it holds nothing, the side gains."""
        if not self._sent[contract]:
            return bool(self._scene.gain.assets)
        return self._net.get(contract, (0, 0))[0] < 0

    def _only_loses(self, contract: str) -> bool:
        lowest, highest = self._net.get(contract, (0, 0))
        return lowest < 0 and highest <= 0

    @cached_property
    def _net(self) -> dict[str, tuple[int, int]]:
        """Each party's lowest and highest change. An unrecorded amount counts as one unit."""
        scene = self._scene
        counted = (
            Movement(m.call, m.asset, m.sender, m.receiver, m.amount or 1)
            for m in scene.transfers
            if m.asset not in scene.side
        )
        return {
            party: (min(changes.values()), max(changes.values()))
            for party, changes in net_gains(counted).items()
        }

    @cached_property
    def _sent(self) -> defaultdict[str, list[Movement]]:
        sent = defaultdict(list)
        for move in self._scene.transfers:
            if move.receiver != NOBODY:
                sent[move.sender].append(move)
        return sent

    @cached_property
    def _paid(self) -> defaultdict[str, list[Movement]]:
        """As `_sent`, without flash loans."""
        lending = self._scene.lending
        paid = {who: [m for m in own if m.call not in lending] for who, own in self._sent.items()}
        return defaultdict(list, paid)

    @cached_property
    def _last_payout(self) -> dict[str, Movement]:
        """For each contract, a payout to the side in the latest call to it that has one."""
        scene = self._scene
        return {c.to: paid for c in scene.actions if (paid := first_in(scene.payouts, c))}


def _calls(reentry: _Reentry) -> tuple[Call, Call, Call]:
    return reentry.first, reentry.handover, reentry.again


def _finding(scene: Scene, reentry: _Reentry, payout: Movement) -> Finding:
    first, handover, again = _calls(reentry)
    if again.index in scene.reads:
        how = f"had its half-updated state read by {short(again.sender)}"
    else:
        how = f"was entered again, in {'the same' if reentry.repeats else 'another'} function,"
    payer = "was minted for" if payout.sender == NOBODY else f"left {short(payout.sender)} for"
    text = (
        f"{short(first.to)} {how} through {short(handover.to)} before its first call had ended, "
        f"and {amount_of(payout.amount, payout.asset)} {payer} {short(payout.receiver)}."
    )
    calls = {
        "first entry": first,
        "handover": handover,
        "second entry": again,
        "payout": scene.tx.calls[payout.call],
    }
    return Finding(Kind.REENTRANCY, first.to, text, calls)
