"""Screens one transaction."""

from frauddesk.chain.calls import Transaction
from frauddesk.chain.findings import Screening
from frauddesk.chain.movements import find_movements, net_gains


def screen_transaction(tx: Transaction) -> Screening:
    movements = find_movements(tx)
    return Screening(tx, [], movements, net_gains(movements))
