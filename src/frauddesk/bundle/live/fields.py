"""The fields without which a live transaction is refused."""

import numpy as np

from frauddesk.bundle import explain
from frauddesk.bundle.bundle import Bundle
from frauddesk.data.transactions import Transactions
from frauddesk.models.inputs import Inputs

_LEAST_SHARE = 0.05  # of the importance of all features
_RECENT = 5_000


def always_given(
    bundle: Bundle, transactions: Transactions, inputs: Inputs, cutoff: int
) -> tuple[str, ...]:
    """The important columns that no transaction before the cutoff lacked.

    The amount prices every decision. Any other column is important if the features that read it
    carry a twentieth of the model, or if a rule reads it and so would be dodged without it.
    """
    rows = transactions.count_before(cutoff)
    recent = inputs.rows(slice(max(rows - _RECENT, 0), rows))
    importance = explain.quick_importance(bundle, recent, bundle.scorer.score(recent))
    money, found = bundle.reading.money, []
    if money and transactions.amount is not None and not np.isnan(transactions.amount[:rows]).any():
        found.append(next(iter(money.signs)))
    ruled = bundle.policy.rules.reads("column")
    for column in sorted(bundle.columns):
        readers = [name for name, feature in bundle.features.items() if column in feature.columns]
        weight = sum(importance.get(name, 0) for name in readers)
        important = column in ruled or weight >= _LEAST_SHARE * sum(importance.values()) > 0
        if important and not transactions.columns.get_column(column).head(rows).has_nulls():
            found.append(column)
    return tuple(dict.fromkeys(found))
