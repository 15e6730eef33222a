"""What each contract pays out and ends up with. One that mints a token counts as paying it."""

from collections import Counter, defaultdict

from frauddesk.chain.attacks.pools import accounts
from frauddesk.chain.attacks.scene import Scene, first_between, first_in
from frauddesk.chain.calls import Call
from frauddesk.chain.movements import Movement


class Books:
    def __init__(self, scene: Scene) -> None:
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
