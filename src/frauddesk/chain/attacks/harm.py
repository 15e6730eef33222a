"""Whether a re-entry does harm. Each function returns the payout that shows it.

Contracts call each other back all the time, so how control left a contract decides how much
evidence it takes. A payment that calls back needs little, and a callback that the contract
offers on purpose needs a plain loss.
"""

from typing import NamedTuple

from frauddesk.chain.attacks.books import Books
from frauddesk.chain.attacks.scene import Scene, first_between, first_in
from frauddesk.chain.calls import Call
from frauddesk.chain.interfaces import TOKEN_FUNCTIONS, TRANSFERS
from frauddesk.chain.movements import Movement


class Reentry(NamedTuple):
    first: Call
    handover: Call  # gives control to the outside party
    again: Call

    @property
    def repeats(self) -> bool:
        return self.first.selector == self.again.selector


def through_payment(scene: Scene, books: Books, reentry: Reentry) -> Movement | None:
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


def through_callback(scene: Scene, books: Books, reentry: Reentry) -> Movement | None:
    """The sender's side calls back from a function that the contract chose to call."""
    first, callback, again = reentry
    if not _changes_state(scene, again) or not _hands_over(scene, reentry):
        return None
    # The contract that the sender calls may be a protocol's own, which its parts call back.
    is_planted = bool(scene.loans) or callback.to != scene.tx.calls[0].to
    is_planted &= callback.to not in scene.helpers
    loses = books.only_loses(first.to)
    if callback.selector in TOKEN_FUNCTIONS:
        harmful = bool(scene.gain.assets) and (is_planted or loses or first.names(callback.to))
    elif (callback.sender == first.to and callback.to == first.sender) or first in scene.requests:
        # A call that only unlocks a contract for its caller moves nothing itself.
        harmful = loses and (reentry.repeats or _pays_outside(books, first, callback))
    else:
        harmful = (loses and reentry.repeats) or (is_planted and scene.is_windfall)
    return (books.paid_in(again) or books.paid_after(again)) if harmful else None


def through_stranger(scene: Scene, books: Books, reentry: Reentry) -> Movement | None:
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


def _hands_over(scene: Scene, reentry: Reentry) -> bool:
    """Whether the first call gave up control, and not some later call of the side's."""
    step = scene.steps[reentry.handover.index]
    return step is None or step.index <= reentry.first.index


def _changes_state(scene: Scene, call: Call) -> bool:
    return call.index not in scene.reads and call.selector not in TOKEN_FUNCTIONS


def _pays_outside(books: Books, first: Call, callback: Call) -> bool:
    sent = books.sent[first.to]
    before = first_between(sent, first.index, callback.index + 1)
    return bool(before or first_between(sent, callback.end, first.end))
