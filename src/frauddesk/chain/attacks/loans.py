"""Flash loans: paid out, used in a call to the borrower, and repaid before the lender returns."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

from frauddesk.chain.attacks.trades import amount_of, short
from frauddesk.chain.calls import HOOKS, TOKEN_FUNCTIONS, Call, CallType, Transaction
from frauddesk.chain.findings import ChainFinding, FindingKind
from frauddesk.chain.movements import Movement

_NO_CALLBACKS = TOKEN_FUNCTIONS | HOOKS


@dataclass(slots=True)
class FlashLoan:
    """Assets that are lent and repaid within one call."""

    request: Call
    callback: Call
    lent: Movement
    repaid: list[Movement]
    owed: int

    def finding(self, tx: Transaction) -> ChainFinding:
        text = (
            f"{short(self.lent.receiver)} borrowed {amount_of(self.lent.amount, self.lent.asset)} "
            f"from {short(self.request.to)} and repaid it within the same call."
        )
        calls = {
            "request": self.request,
            "loan": tx.calls[self.lent.call],
            "callback": self.callback,
            "repayment": tx.calls[self.repaid[-1].call],
        }
        return ChainFinding(FindingKind.FLASH_LOAN, self.request.to, text, calls)


def find_loans(tx: Transaction, movements: list[Movement]) -> list[FlashLoan]:
    entries: defaultdict[str, list[Call]] = defaultdict(list)
    for call in tx.calls[1:]:
        runs = call.type is CallType.CALL and (call.selector or call.end > call.index + 1)
        if runs and not call.reverted and call.selector not in _NO_CALLBACKS:
            entries[call.to].append(call)
    # The sender's own contracts pay into others and are paid back, without lending.
    traders = {call.to for call in tx.calls if not call.index or call.type is CallType.CREATE}
    loans: list[FlashLoan] = []
    unpaid: defaultdict[tuple[str, str], list[FlashLoan]] = defaultdict(list)
    for move in movements:
        owing = unpaid[move.asset, move.receiver]
        while owing and not owing[-1].request.holds(move.call):
            owing.pop()
        if owing and owing[-1].callback.index < move.call:
            loan = owing[-1]
            loan.repaid.append(move)
            loan.owed -= loan.owed if move.amount is None else move.amount
            if loan.owed <= 0 and _is_loan(tx, owing.pop(), traders):
                loans.append(loan)
                continue
        # The lender calls back the receiver or, as dYdX allows, whoever asked for the loan.
        payer = tx.caller(tx.calls[move.call])
        for borrower in (move.receiver, payer.sender if payer else ""):
            later = entries[borrower]
            at = bisect_left(later, move.call, key=lambda call: call.index)
            if at < len(later) and (request := tx.caller(later[at])) and request.holds(move.call):
                loan = FlashLoan(request, later[at], move, [], move.amount or 0)
                unpaid[move.asset, move.sender].append(loan)
                break
    return sorted(loans, key=lambda loan: loan.lent.call)


def _is_loan(tx: Transaction, loan: FlashLoan, traders: set[str]) -> bool:
    """A trader who pays a pool, calls it and ends up with more has lent nothing."""
    request, borrower, repayment = loan.request, loan.lent.receiver, loan.repaid[-1]
    if not request.selector or request.selector in _NO_CALLBACKS:
        return False
    if (request.index and request.to in traders) or tx.calls[loan.lent.call].sender == borrower:
        return False
    if request.sender == loan.callback.to:
        return True
    in_time = loan.callback.holds(repayment.call) or tx.calls[repayment.call].sender == request.to
    return in_time and repayment.sender == borrower and request.names(borrower)
