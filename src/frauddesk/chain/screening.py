"""Screens one transaction."""

from itertools import islice

from frauddesk.chain.calls import Transaction
from frauddesk.chain.findings import Screening
from frauddesk.chain.manipulation import find_manipulation
from frauddesk.chain.movements import find_movements, net_gains
from frauddesk.chain.reentrancy import find_reentrancy
from frauddesk.chain.scene import Scene

MOST_FINDINGS = 10  # of each kind


def screen_transaction(tx: Transaction) -> Screening:
    movements = find_movements(tx)
    scene = Scene(tx, movements)
    loans = (loan.finding(tx) for loan in scene.loans)
    kinds = (find_reentrancy(scene), find_manipulation(scene), loans)
    findings = [finding for found in kinds for finding in islice(found, MOST_FINDINGS)]
    return Screening(tx, findings, movements, net_gains(movements))
