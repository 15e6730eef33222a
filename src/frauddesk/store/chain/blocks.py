"""Follows the chain by the caller's reports of blocks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from frauddesk.data.events.event import ConflictError
from frauddesk.store.chain.alerts import ChainCases
from frauddesk.store.chain.evidence import Standing, Status
from frauddesk.store.chain.tables import chain_alerts, chain_blocks
from frauddesk.store.sql import in_parts, upsert

_ALERT, _BLOCK = chain_alerts.c, chain_blocks.c
_KEPT = 10_000  # blocks beyond those that are not yet final


def is_orphaned(connection: sa.Connection, block_hash: str) -> bool:
    return bool(connection.scalar(sa.select(_BLOCK.orphaned).where(_BLOCK.hash == block_hash)))


def check_numbers(connection: sa.Connection, blocks: Iterable[tuple[int, str]]) -> None:
    """Refuse a block that is given two numbers."""
    given: dict[str, int] = {}
    for number, block_hash in blocks:
        known = connection.scalar(sa.select(_BLOCK.number).where(_BLOCK.hash == block_hash))
        if (first := given.setdefault(block_hash, number if known is None else known)) != number:
            raise ConflictError("number", f"the block {block_hash} was reported as number {first}.")


def adopt(
    desk: ChainCases,
    number: int,
    block_hash: str,
    transactions: Sequence[str] = (),
    parent_hash: str | None = None,
) -> list[Any]:
    """Take a block to be on the chain, with these transactions in it. Returns what changed."""
    connection, placed = desk.connection, dict[int, tuple[Any, Standing]]()

    def place(condition: sa.ColumnElement[bool], status: Status, block: Any = None) -> None:
        for alert in connection.execute(chain_alerts.select().where(condition)):
            was = Standing.of(alert)
            if block is None:
                placed[alert.case_id] = alert, replace(was, status=status)
            elif was.block_hash != block[1] or was.status is Status.WITHDRAWN:
                failed = was.failed and was.block_hash == block[1]
                placed[alert.case_id] = alert, Standing(status, block[0], block[1], failed)

    blocks = [(number - 1, parent_hash)] if parent_hash and number else []
    for block in (*blocks, (number, block_hash)):
        if _displace(connection, *block, by=block_hash):
            others = _ALERT.block_hash.not_in([block[1], block_hash])
            place((_ALERT.block_number >= block[0]) & others, Status.WITHDRAWN)
        place(_ALERT.block_hash == block[1], Status.INCLUDED, block)
    for part in in_parts(transactions):
        place(_ALERT.tx.in_(part), Status.INCLUDED, (number, block_hash))
    confirmations = desk.settings.confirmations
    deepest = number + 1 - confirmations
    confirmed = (_ALERT.status == Status.INCLUDED.value) & (_ALERT.block_number <= deepest)
    for alert in connection.execute(chain_alerts.select().where(confirmed)):
        placed.setdefault(alert.case_id, (alert, Standing.of(alert)))
    connection.execute(chain_blocks.delete().where(_BLOCK.number < deepest - _KEPT))
    moved = [
        (alert, desk.move(alert, to.at_head(number, confirmations)))
        for alert, to in placed.values()
    ]
    return [after for before, after in moved if after is not before]


def _displace(connection: sa.Connection, number: int, block_hash: str, by: str) -> bool:
    """Record a block. Another at its height is orphaned, with all that were built on that one."""
    other = (_BLOCK.number == number) & (_BLOCK.hash != block_hash) & ~_BLOCK.orphaned
    alerted = (_ALERT.block_number == number) & (_ALERT.block_hash != block_hash)
    alerted &= _ALERT.status != Status.WITHDRAWN.value
    if found := connection.scalar(sa.select(sa.exists().where(other) | sa.exists().where(alerted))):
        above = chain_blocks.update().where(_BLOCK.number >= number, _BLOCK.hash != by)
        connection.execute(above, {"orphaned": True})
    insert = upsert(connection, chain_blocks).values(hash=block_hash, number=number, orphaned=False)
    connection.execute(
        insert.on_conflict_do_update(index_elements=["hash"], set_={"orphaned": False})
    )
    return bool(found)
