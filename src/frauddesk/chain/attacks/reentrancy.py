"""Re-entrancy: a contract is entered again through an outside party, and value leaves it.

Contracts call each other back all the time, so how control left a contract decides how much
evidence it takes. A payment that calls back needs little, and a callback that the contract
offers on purpose needs a plain loss.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from frauddesk.chain.attacks.facts import TransactionFacts, first_between, first_in
from frauddesk.chain.attacks.trades import accounts, amount_of, short
from frauddesk.chain.calls import HOOKS, TOKEN_FUNCTIONS, TRANSFERS, Call, CallType
from frauddesk.chain.findings import ChainFinding, FindingKind
from frauddesk.chain.movements import NOBODY, Movement


class Balances:
    """What each contract pays out and ends up with."""

    def __init__(self, scene: TransactionFacts) -> None:
        self._scene = scene
        self.sent: defaultdict[str, list[Movement]] = defaultdict(list)
        self._paid: defaultdict[str, list[Movement]] = defaultdict(list)  # without flash loans
        net: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for move in scene.transfers:
            payer, payee = accounts(scene.tx, move)
            # The side can make up any number of a token that is its own.
            if move.asset in scene.side:
                continue
            self.sent[payer].append(move)
            if move.call not in scene.lending:
                self._paid[payer].append(move)
                # An unrecorded amount counts as one unit.
                net[payer][move.asset] -= move.amount or 1
                net[payee][move.asset] += move.amount or 1
        self._losers = {party for party, own in net.items() if min(own.values()) < 0}
        self._winners = {party for party, own in net.items() if max(own.values()) > 0}
        self._last_payout = {
            call.to: paid for call in scene.actions if (paid := first_in(scene.payouts, call))
        }

    def paid_in(self, call: Call) -> Movement | None:
        """A payment during a call, to the sender's side or by the contract called."""
        return first_in(self._scene.payouts, call) or first_in(self._paid[call.to], call)

    def paid_after(self, call: Call) -> Movement | None:
        """The same, by the time that the transaction ends."""
        last = self._last_payout.get(call.to)
        if last and last.call >= call.index:
            return last
        return first_between(self._paid[call.to], call.end, len(self._scene.tx.calls))

    def loses(self, contract: str) -> bool:
        """Whether it ends with less of something or, if it pays nothing itself, the side gains."""
        return contract in self._losers if self.sent[contract] else bool(self._scene.gain.assets)

    def only_loses(self, contract: str) -> bool:
        return contract in self._losers and contract not in self._winners


class Reentry(NamedTuple):
    """A contract that is entered again before its first call has returned."""

    first: Call
    handover: Call  # gives control to the outside party
    again: Call

    @property
    def repeats(self) -> bool:
        return self.first.selector == self.again.selector


def through_payment(scene: TransactionFacts, books: Balances, reentry: Reentry) -> Movement | None:
    """The sender's side calls back while it is paid, or while its tokens are taken."""
    first, hook, again = reentry
    if not _hands_over(scene, reentry):
        return None
    if again.index in scene.reads:
        # It matters only if another contract acts on the half-updated state.
        step = scene.steps[again.index]
        acts = step and step.index > hook.index and step.index not in scene.reads
        if not acts or not scene.gain.assets:
            return None
        return first_between(scene.payouts, hook.index, len(scene.tx.calls))
    if payout := books.paid_in(again):
        return payout if not reentry.repeats or books.loses(again.to) else None
    moved = first_in(scene.transfers, again)
    if not moved and (reentry.repeats or again.selector in TRANSFERS):  # it was turned away
        return None
    earlier = books.paid_in(first)
    # A balance that is passed on while it is being paid out can be cashed again another day.
    if earlier and moved and moved.asset == again.to != moved.receiver:
        return earlier
    if not books.loses(again.to):
        return None
    # Without amounts, one payout can't be told from a loan that the second call repays.
    is_taken = earlier and earlier.amount and not _pays_back(moved, earlier)
    return books.paid_after(again) or (earlier if is_taken else None)


def through_callback(scene: TransactionFacts, books: Balances, reentry: Reentry) -> Movement | None:
    """The sender's side calls back from a function that the contract chose to call."""
    first, callback, again = reentry
    if not _changes_state(scene, again) or not _hands_over(scene, reentry):
        return None
    # The contract that the sender calls may be a protocol's own, which its parts call back.
    is_planted = bool(scene.loans) or callback.to != scene.tx.calls[0].to
    is_planted &= callback.to not in scene.helpers
    loses, caller = books.only_loses(first.to), scene.tx.caller(callback)
    # The side poses as a token, or a token calls it in the middle of other people's transfer.
    if callback.selector in TOKEN_FUNCTIONS or (caller and caller.selector in TRANSFERS):
        harmful = bool(scene.gain.assets) and (is_planted or loses or first.names(callback.to))
    elif (callback.sender == first.to and callback.to == first.sender) or first in scene.requests:
        # A call that only unlocks a contract for its caller moves nothing itself.
        harmful = loses and (reentry.repeats or _pays_outside(books, first, callback))
    else:
        harmful = (loses and reentry.repeats) or (is_planted and scene.is_windfall)
    return (books.paid_in(again) or books.paid_after(again)) if harmful else None


def through_stranger(scene: TransactionFacts, books: Balances, reentry: Reentry) -> Movement | None:
    """The call comes from a contract that the trace doesn't tie to the sender."""
    first, handover, again = reentry
    if not _changes_state(scene, again):
        return None
    as_token = handover.selector in TOKEN_FUNCTIONS
    if books.only_loses(first.to):
        payout = first_in(books.sent[first.to], again)
        is_paid = payout is not None and payout.receiver == handover.to
        was_chosen = reentry.repeats and (is_paid or first.names(handover.to))
        if not (as_token or was_chosen or scene.is_hook(handover)):
            return None
        return payout or (books.paid_after(again) if as_token else None)
    # A token that charges a tax sells it through the very router that is moving the token.
    if as_token and reentry.repeats and not first_in(books.sent[handover.to], again):
        return books.paid_after(again) if scene.gain.is_clear else None
    return None


def _pays_back(moved: Movement | None, payout: Movement) -> bool:
    """Whether some of a payout is put straight back."""
    back = payout.asset, payout.receiver, payout.sender
    return moved is not None and (moved.asset, moved.sender, moved.receiver) == back


def _hands_over(scene: TransactionFacts, reentry: Reentry) -> bool:
    """Whether the first call gave up control, and not some later call of the side's."""
    step = scene.steps[reentry.handover.index]
    return step is None or step.index <= reentry.first.index


def _changes_state(scene: TransactionFacts, call: Call) -> bool:
    return call.index not in scene.reads and call.selector not in TOKEN_FUNCTIONS


def _pays_outside(books: Balances, first: Call, callback: Call) -> bool:
    sent = books.sent[first.to]
    before = first_between(sent, first.index, callback.index + 1)
    return bool(before or first_between(sent, callback.end, first.end))


_Judge = Callable[[TransactionFacts, Balances, Reentry], Movement | None]


def find_reentrancy(scene: TransactionFacts) -> Iterator[ChainFinding]:
    """One finding for each contract that is re-entered to its harm."""
    books, found = None, set()
    for reentry, judge in _reentries(scene):
        if _was_finished(scene, reentry):
            continue
        books = books or Balances(scene)
        if reentry.first.to not in found and (payout := judge(scene, books, reentry)):
            found.add(reentry.first.to)
            yield _finding(scene, reentry, payout)


def _reentries(scene: TransactionFacts) -> Iterator[tuple[Reentry, _Judge]]:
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


def _can_be_victim(scene: TransactionFacts, first: Call, again: Call) -> bool:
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


def _was_finished(scene: TransactionFacts, reentry: Reentry) -> bool:
    """Whether nothing was left to do, so that the second call might as well have come afterwards.

    Every contract between the party that calls back and the payer could hold a stale record.
    """
    first, handover, again = reentry
    done = scene.tx.calls[handover.finishes]
    if handover.to != again.sender or done.index > first.index:
        return False
    return done.index == 0 or handover.to in (first.sender, done.sender, done.to)


def _finding(scene: TransactionFacts, reentry: Reentry, payout: Movement) -> ChainFinding:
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
    return ChainFinding(FindingKind.REENTRANCY, first.to, text, calls)
