"""Takes screenings in as alerts, and follows them by the caller's blocks or the operator's node."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from frauddesk.chain.alerts import (
    ChainCases,
    among,
    delete_closed,
    due_for_check,
    evidence_of,
    of_case,
    put_off_check,
)
from frauddesk.chain.evidence import ChainPosition, ChainStatus, ScreeningRecord
from frauddesk.chain.node import Node, NodeError
from frauddesk.chain.rpc import Count, Hash, RpcObject, in_hex, is_hash, read_as, read_number
from frauddesk.chain.state import find_block
from frauddesk.config.durations import parse_duration
from frauddesk.config.serving import Serving
from frauddesk.data.events.event import ConflictError
from frauddesk.store import audit
from frauddesk.store.database import Database, wall_clock
from frauddesk.store.desk_tables import chain_alerts, chain_blocks
from frauddesk.store.log import LogSession, Write
from frauddesk.store.sql import in_parts, upsert

log = logging.getLogger(__name__)

_ALERT, _BLOCK = chain_alerts.c, chain_blocks.c
_KEPT = 10_000  # blocks beyond those that are not yet final

_AT_ONCE = 25
_PATIENCE = 3  # seconds for a round of questions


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
    connection, placed = desk.connection, dict[int, tuple[Any, ChainPosition]]()

    def place(condition: sa.ColumnElement[bool], status: ChainStatus, block: Any = None) -> None:
        for alert in connection.execute(chain_alerts.select().where(condition)):
            was = ChainPosition.of(alert)
            if block is None:
                placed[alert.case_id] = alert, replace(was, status=status)
            elif was.block_hash != block[1] or was.status is ChainStatus.WITHDRAWN:
                failed = was.failed and was.block_hash == block[1]
                placed[alert.case_id] = alert, ChainPosition(status, block[0], block[1], failed)

    blocks = [(number - 1, parent_hash)] if parent_hash and number else []
    for block in (*blocks, (number, block_hash)):
        if _displace(connection, *block, by=block_hash):
            others = _ALERT.block_hash.not_in([block[1], block_hash])
            place((_ALERT.block_number >= block[0]) & others, ChainStatus.WITHDRAWN)
        place(_ALERT.block_hash == block[1], ChainStatus.INCLUDED, block)
    for part in in_parts(transactions):
        place(_ALERT.tx.in_(part), ChainStatus.INCLUDED, (number, block_hash))
    confirmations = desk.settings.confirmations
    deepest = number + 1 - confirmations
    confirmed = (_ALERT.status == ChainStatus.INCLUDED.value) & (_ALERT.block_number <= deepest)
    for alert in connection.execute(chain_alerts.select().where(confirmed)):
        placed.setdefault(alert.case_id, (alert, ChainPosition.of(alert)))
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
    alerted &= _ALERT.status != ChainStatus.WITHDRAWN.value
    if found := connection.scalar(sa.select(sa.exists().where(other) | sa.exists().where(alerted))):
        above = chain_blocks.update().where(_BLOCK.number >= number, _BLOCK.hash != by)
        connection.execute(above, {"orphaned": True})
    insert = upsert(connection, chain_blocks).values(hash=block_hash, number=number, orphaned=False)
    connection.execute(
        insert.on_conflict_do_update(index_elements=["hash"], set_={"orphaned": False})
    )
    return bool(found)


def claimed(record: ScreeningRecord) -> ChainPosition:
    """Where the caller says that the transaction is."""
    if record.block_hash is None:
        return ChainPosition()
    return ChainPosition(ChainStatus.INCLUDED, record.block_number, record.block_hash)


def take_in(
    desk: ChainCases,
    records: Sequence[ScreeningRecord],
    on_node: dict[str, ChainPosition],
    request: str | None,
) -> dict[str, Any]:
    """Open or update the cases, and return the alerts that these transactions have.

    With a node, its word in `on_node` counts. Without one, the traces' blocks are reports."""
    connection, has_node = desk.connection, desk.settings.node is not None
    orphaned = set() if has_node else _report_blocks(desk, records)
    alerts = among(connection, [record.tx for record in records])
    for record in records:
        alert, standing = alerts.get(record.tx), on_node.get(record.tx, claimed(record))
        if record.block_hash in orphaned:
            standing = replace(standing, status=ChainStatus.WITHDRAWN)
        elif not has_node:
            standing = standing.at_head(record.block_number or 0, desk.settings.confirmations)
        if alert is not None:
            # Nothing goes back to pending, so that answer is older than what is stored.
            if record.tx in on_node and standing.status is not ChainStatus.PENDING:
                alert = desk.move(alert, standing)
            alerts[record.tx] = _compare(desk, alert, record)
        elif record.evidence is not None:
            alerts[record.tx] = desk.open(record.tx, record.evidence, standing, request)
        if record.tx in on_node and record.tx in alerts:
            put_off_check(connection, alerts[record.tx], answered=True)
    return alerts


def _report_blocks(desk: ChainCases, records: Sequence[ScreeningRecord]) -> set[str]:
    """Returns those that are orphaned: sending a trace again must not bring its block back."""
    blocks: dict[tuple[int, str], list[str]] = defaultdict(list)
    for record in records:
        if record.block_number is not None and record.block_hash is not None:
            blocks[record.block_number, record.block_hash].append(record.tx)
    check_numbers(desk.connection, blocks)
    for (number, block_hash), transactions in sorted(blocks.items()):
        if not is_orphaned(desk.connection, block_hash):
            adopt(desk, number, block_hash, transactions)
    return {one for _, one in blocks if is_orphaned(desk.connection, one)}


def _compare(desk: ChainCases, alert: Any, record: ScreeningRecord) -> Any:
    """A trace from the block that the transaction is in says what really happened."""
    if not record.is_screened or not record.block_hash or record.block_hash != alert.block_hash:
        return alert
    evidence = record.evidence
    if evidence is not None:
        stored = evidence_of(desk.connection, alert.case_id, "result")
        if stored.result != evidence.result:
            alert = desk.replace_evidence(alert, evidence)
    return desk.move(alert, replace(ChainPosition.of(alert), failed=evidence is None))


class _Receipt(RpcObject):
    block_number: Count | None = None
    block_hash: Hash | None = None
    status: Count | None = None


def watch(database: Database, settings: Serving, write: Write) -> None:
    if settings.node is None:
        return
    with database.reading() as connection:
        due = due_for_check(connection, _AT_ONCE)
    if due:
        known = {alert.tx: ChainPosition.of(alert) for alert in due}
        turns = {alert.tx: (alert.sender, alert.nonce) for alert in due if alert.nonce is not None}
        found = ask_node(settings, known, turns)
        write(partial(_take_in, settings=settings, asked=due, found=found))


def ask_node(
    settings: Serving,
    known: dict[str, ChainPosition],
    turns: dict[str, tuple[str, int]] | None = None,
) -> dict[str, ChainPosition]:
    """Where the transactions are now. Those that the node fails to answer about are left out.

    `turns` holds the sender and nonce of those that another transaction may have replaced.
    """
    found: dict[str, ChainPosition] = {}
    if settings.node is None or not (hashes := list(filter(is_hash, known))):
        return found
    failure = None
    with closing(Node(settings.node, _PATIENCE, 1 + 3 * len(hashes))) as node:
        try:
            # Read first, so that no block that replaced a transaction's counts as confirming it.
            head = node.read("eth_blockNumber", into=partial(read_number, bits=63))
        except NodeError as error:
            hashes, failure = [], error
        for tx in hashes:
            try:
                if standing := _locate(node, tx, known[tx]):
                    if standing.block_hash is None and turns and tx in turns:
                        standing = _waiting(node, head, *turns[tx])
                    found[tx] = standing.at_head(head, settings.confirmations)
            except NodeError as error:
                failure = failure or error
    if failure is not None:
        log.warning("Can't follow alerts on the node", extra={"facts": {"cause": str(failure)}})
    return found


def clear_out(settings: Serving, write: Write) -> None:
    if not settings.retention:
        return
    before, total = wall_clock() - parse_duration(settings.retention), 0
    while deleted := write(lambda desk: delete_closed(desk.log.connection, before)):
        total += deleted
    if total:
        detail = f"deleted on-chain cases: {total:,}"
        write(lambda desk: audit.record(desk.log.connection, audit.SERVICE, "retention", detail))


def _locate(node: Node, tx: str, was: ChainPosition) -> ChainPosition | None:
    """A missing receipt withdraws nothing, since nodes lag and prune. Another block does."""
    receipt = node.read(
        "eth_getTransactionReceipt",
        tx,
        into=lambda got: read_as(_Receipt, got or {}, "the receipt"),
    )
    if receipt.block_hash is not None and receipt.block_number is not None:
        block_hash = in_hex(receipt.block_hash)
        if _hash_at(node, receipt.block_number) == block_hash:
            failed = receipt.status == 0 or (was.failed and was.block_hash == block_hash)
            return ChainPosition(ChainStatus.INCLUDED, receipt.block_number, block_hash, failed)
    if was.block_number is None:
        return was
    if (there := _hash_at(node, was.block_number)) is None:
        return None
    return replace(
        was, status=ChainStatus.INCLUDED if there == was.block_hash else ChainStatus.WITHDRAWN
    )


def _waiting(node: Node, head: int, sender: str, nonce: int) -> ChainPosition:
    """With no receipt, it was replaced if its nonce was spent before the receipt was asked for."""
    due = node.read("eth_getTransactionCount", sender, hex(head), into=read_number)
    return ChainPosition(ChainStatus.REPLACED if due > nonce else ChainStatus.PENDING)


def _hash_at(node: Node, number: int) -> str | None:
    block = find_block(node, hex(number))
    return None if block is None else in_hex(block.hash)


def _take_in(
    desk: LogSession, settings: Serving, asked: Sequence[Any], found: dict[str, ChainPosition]
) -> None:
    connection = desk.log.connection
    for before in asked:
        alert = of_case(connection, before.case_id)
        if alert is None or alert.revision != before.revision:  # it changed while we asked
            continue
        if answered := alert.tx in found:
            alert = ChainCases(connection, settings).move(alert, found[alert.tx])
        put_off_check(connection, alert, answered=answered)
