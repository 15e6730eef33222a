"""Asks the operator's node where alerts' transactions are, and clears out old cases."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from frauddesk.chain.node import Node, NodeError
from frauddesk.chain.pending import is_hash
from frauddesk.chain.quantities import Count, Hash, Written, in_hex, read_as, read_number
from frauddesk.chain.world import find_block
from frauddesk.config.durations import parse_duration
from frauddesk.config.serving import Serving
from frauddesk.store import audit
from frauddesk.store.chain import alerts as chain_alerts
from frauddesk.store.chain.alerts import ChainCases
from frauddesk.store.chain.evidence import Standing, Status
from frauddesk.store.database import Database, wall_clock
from frauddesk.store.log import Session, Write

log = logging.getLogger(__name__)

_AT_ONCE = 25
_PATIENCE = 3  # seconds for a round of questions


class _Receipt(Written):
    block_number: Count | None = None
    block_hash: Hash | None = None
    status: Count | None = None


def watch(database: Database, settings: Serving, write: Write) -> None:
    if settings.node is None:
        return
    with database.reading() as connection:
        due = chain_alerts.due_for_check(connection, _AT_ONCE)
    if due:
        known = {alert.tx: Standing.of(alert) for alert in due}
        turns = {alert.tx: (alert.sender, alert.nonce) for alert in due if alert.nonce is not None}
        found = ask_node(settings, known, turns)
        write(partial(_take_in, settings=settings, asked=due, found=found))


def ask_node(
    settings: Serving, known: dict[str, Standing], turns: dict[str, tuple[str, int]] | None = None
) -> dict[str, Standing]:
    """Where the transactions are now. Those that the node fails to answer about are left out.

    `turns` holds the sender and nonce of those that another transaction may have replaced.
    """
    found: dict[str, Standing] = {}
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
    while deleted := write(lambda desk: chain_alerts.delete_closed(desk.log.connection, before)):
        total += deleted
    if total:
        detail = f"deleted on-chain cases: {total:,}"
        write(lambda desk: audit.record(desk.log.connection, audit.SERVICE, "retention", detail))


def _locate(node: Node, tx: str, was: Standing) -> Standing | None:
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
            return Standing(Status.INCLUDED, receipt.block_number, block_hash, failed)
    if was.block_number is None:
        return was
    if (there := _hash_at(node, was.block_number)) is None:
        return None
    return replace(was, status=Status.INCLUDED if there == was.block_hash else Status.WITHDRAWN)


def _waiting(node: Node, head: int, sender: str, nonce: int) -> Standing:
    """With no receipt, it was replaced if its nonce was spent before the receipt was asked for."""
    due = node.read("eth_getTransactionCount", sender, hex(head), into=read_number)
    return Standing(Status.REPLACED if due > nonce else Status.PENDING)


def _hash_at(node: Node, number: int) -> str | None:
    block = find_block(node, hex(number))
    return None if block is None else in_hex(block.hash)


def _take_in(
    desk: Session, settings: Serving, asked: Sequence[Any], found: dict[str, Standing]
) -> None:
    connection = desk.log.connection
    for before in asked:
        alert = chain_alerts.of_case(connection, before.case_id)
        if alert is None or alert.revision != before.revision:  # it changed while we asked
            continue
        if answered := alert.tx in found:
            alert = ChainCases(connection, settings).move(alert, found[alert.tx])
        chain_alerts.put_off_check(connection, alert, answered=answered)
