"""Screens one transaction for re-entrancy, price manipulation and flash loans."""

from itertools import islice

from frauddesk.chain.attacks.facts import TransactionFacts, find_helpers
from frauddesk.chain.attacks.manipulation import find_manipulation
from frauddesk.chain.attacks.reentrancy import find_reentrancy
from frauddesk.chain.calls import Transaction
from frauddesk.chain.findings import ChainFinding, Screening
from frauddesk.chain.movements import find_movements, net_gains

MOST_FINDINGS = 10  # of each kind


def screen_transaction(tx: Transaction) -> Screening:
    if tx.untraced is not None:
        return Screening(tx, [], [], {})
    movements = find_movements(tx)
    scene = TransactionFacts(tx, movements)
    attacks = _attacks(scene)
    # What looks like a helper may be the victim, so the narrower side is tried first.
    if not attacks and (helpers := find_helpers(scene)):
        attacks = _attacks(TransactionFacts(tx, movements, helpers))
    loans = [loan.finding(tx) for loan in scene.loans[:MOST_FINDINGS]]
    return Screening(tx, attacks + loans, movements, net_gains(movements))


def _attacks(scene: TransactionFacts) -> list[ChainFinding]:
    kinds = find_reentrancy(scene), find_manipulation(scene)
    return [finding for found in kinds for finding in islice(found, MOST_FINDINGS)]
