"""The transfers that the desk's on-chain alerts made."""

from typing import Any

import orjson
import polars as pl
import sqlalchemy as sa

from frauddesk.chain.movements import Movement
from frauddesk.chain.transfers import transfers_table
from frauddesk.store.chain import alerts as chain_alerts


def transfers(connection: sa.Connection) -> pl.DataFrame:
    return transfers_table(
        (alert.tx, alert.block_number, list(map(_movement, orjson.loads(alert.movements))))
        for alert in chain_alerts.that_moved_money(connection)
    )


def _movement(fields: dict[str, Any]) -> Movement:
    amount = None if fields["amount"] is None else int(fields["amount"])
    return Movement(fields["call"], fields["asset"], fields["from"], fields["to"], amount)
