"""Who paid each account lately, and the search through that for cycles."""

from collections.abc import Sequence

import numpy as np

from frauddesk.arrays import Floats
from frauddesk.features.live.activity import grouped
from frauddesk.features.live.arrivals import Arrivals
from frauddesk.features.live.history import Question
from frauddesk.features.live.ledger import before
from frauddesk.features.live.shelf import Shelf
from frauddesk.features.network.flows import MOST_ACCOUNTS, MOST_PAYMENTS
from frauddesk.features.source import Source


def _number(account: str) -> int:
    """Ledgers hold only numbers. Among a million accounts, the odds that any two have the same
    64-bit hash are one in thirty million."""
    return hash(account)


class Payments:
    """An account's ledger has the time, payer and amount of each transfer that it received."""

    def __init__(self) -> None:
        self.shelf = Shelf(3)

    def load(self, source: Source) -> None:
        """The source has the columns `sender` and `receiver`."""
        entries = np.column_stack([source.time, source.time, source.amount.view(np.int64)])
        rows, begins, names = grouped(source, ("sender",))
        entries[rows, 1] = np.array([_number(n or "") for n in names], np.int64)[
            begins.cumsum() - 1
        ]
        rows, begins, names = grouped(source, ("receiver",))
        has_payer = source.codes("sender")[rows] >= 0
        owner = (begins.cumsum() - 1)[has_payer]
        begins = np.diff(owner, prepend=-1) != 0
        numbers = [str(_number(names[one] or "")) for one in owner[begins].tolist()]
        self.shelf.load(entries, rows[has_payer], begins, numbers)

    def visit(
        self,
        keyed: Arrivals,
        senders: Sequence[str | None],
        receivers: Sequence[str | None],
        kept: Sequence[bool],
        questions: Sequence[Question],
        horizon: int,
    ) -> Floats:
        """A line of answers for each question. Each transfer that is kept joins the past."""
        answers = np.zeros((len(questions), len(kept)))
        entries = np.column_stack([keyed.time, keyed.time, keyed.amount.view(np.int64)])
        for row, (sender, receiver) in enumerate(zip(senders, receivers, strict=True)):
            if sender is None or receiver is None or sender == receiver:
                continue
            transfer = keyed.times[row], _number(sender), _number(receiver), keyed.amount.item(row)
            answers[:, row] = [self._shortest(transfer, *question[1:]) for question in questions]
            if kept[row]:
                entries[row, 1] = _number(sender)
                self.shelf.add(str(_number(receiver)), entries, row, horizon)
        return answers

    def _shortest(
        self, transfer: tuple[int, int, int, float], window: int, hops: int, tolerance: float | None
    ) -> int:
        time, sender, receiver, amount = transfer
        reached = {sender: time - 1}  # each account, and when it must have had the money
        for length in range(2, hops + 1):
            payers: dict[int, int] = {}
            for account, deadline in reached.items():
                for at, payer, paid in self._received(account, time - window, deadline):
                    if tolerance is None or abs(paid - amount) <= tolerance * abs(amount):
                        payers[payer] = max(at, payers.get(payer, at))
            if receiver in payers:
                return length
            if not 0 < len(payers) <= MOST_ACCOUNTS:
                break
            reached = payers
        return 0

    def _received(self, account: int, since: int, deadline: int) -> list[tuple[int, int, float]]:
        ledger = self.shelf.ledgers.get(str(account), self.shelf.empty)
        rows = ledger[before(ledger, since) + 1 : before(ledger, deadline + 1) + 1]
        if len(rows) > MOST_PAYMENTS:
            return []
        times, payers, amounts = rows[:, 0], rows[:, 1], rows.view(np.float64)[:, 2]
        return list(zip(times.tolist(), payers.tolist(), amounts.tolist(), strict=True))
