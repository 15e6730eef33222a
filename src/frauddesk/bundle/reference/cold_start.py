"""How a model behaves with no history, so that a flood can be told from customers who look new."""

import numpy as np

from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.reference.usual import Calendar, rounded
from frauddesk.config.durations import DAY
from frauddesk.data.joining.log import build_log
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.engine.decide import propose
from frauddesk.policy.prices import is_alert
from frauddesk.policy.rows import PolicyRows

_WEEK = 7 * DAY
_MOST_ROWS, _SCORED = 100_000, 5_000


def cold_alerts(bundle: Bundle, transactions: Transactions, end: int) -> float | None:
    """The highest daily alert rate in the week before position `end`, if nothing came before it."""
    if transactions.edges is not None or not any(f.length for f in bundle.features.values()):
        return None
    start = transactions.count_before(int(transactions.time[end - 1]) - _WEEK)
    own = slice(start, min(end, start + _MOST_ROWS))
    week = Transactions(
        row=transactions.row[own],
        id=None if transactions.id is None else transactions.id[own],
        time=transactions.time[own],
        amount=None if transactions.amount is None else transactions.amount[own],
        columns=transactions.columns[own],
        clock=transactions.clock,
    )
    rows = np.arange(0, len(week), -(-len(week) // _SCORED))
    silence = Outcomes(build_log([], len(week)), week.time, bundle.label_delay)
    inputs = bundle.inputs(week, silence).rows(rows)
    proposal = propose(bundle, inputs, PolicyRows.of(week, rows)).proposal
    calendar = Calendar((week.time[rows] - week.time[0]) // DAY)
    alerts = calendar.sum(proposal.review | is_alert(proposal.fallback))
    # A thin day counts as an average one, or its few rows would set the rate.
    return rounded(float((alerts / calendar.rows.clip(min=calendar.rows.mean())).max()))
