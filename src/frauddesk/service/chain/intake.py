"""From screenings to cases. Each function runs within a write, and may be repeated."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from frauddesk.chain.dossier import Dossier
from frauddesk.store.chain import alerts as chain_alerts
from frauddesk.store.chain import blocks as chain_blocks
from frauddesk.store.chain.alerts import ChainCases
from frauddesk.store.chain.evidence import Standing, Status


def claimed(dossier: Dossier) -> Standing:
    """Where the caller says that the transaction is."""
    if dossier.block_hash is None:
        return Standing()
    return Standing(Status.INCLUDED, dossier.block_number, dossier.block_hash)


def take_in(
    desk: ChainCases, dossiers: Sequence[Dossier], on_node: dict[str, Standing], request: str | None
) -> dict[str, Any]:
    """Open or update the cases, and return the alerts that these transactions have.

    With a node, its word in `on_node` counts. Without one, the traces' blocks are reports."""
    connection, has_node = desk.connection, desk.settings.node is not None
    orphaned = set() if has_node else _report_blocks(desk, dossiers)
    alerts = chain_alerts.among(connection, [dossier.tx for dossier in dossiers])
    for dossier in dossiers:
        alert, standing = alerts.get(dossier.tx), on_node.get(dossier.tx, claimed(dossier))
        if dossier.block_hash in orphaned:
            standing = replace(standing, status=Status.WITHDRAWN)
        elif not has_node:
            standing = standing.at_head(dossier.block_number or 0, desk.settings.confirmations)
        if alert is not None:
            # Nothing goes back to pending, so that answer is older than what is stored.
            if dossier.tx in on_node and standing.status is not Status.PENDING:
                alert = desk.move(alert, standing)
            alerts[dossier.tx] = _compare(desk, alert, dossier)
        elif dossier.evidence is not None:
            alerts[dossier.tx] = desk.open(dossier.tx, dossier.evidence, standing, request)
        if dossier.tx in on_node and dossier.tx in alerts:
            chain_alerts.put_off_check(connection, alerts[dossier.tx], answered=True)
    return alerts


def _report_blocks(desk: ChainCases, dossiers: Sequence[Dossier]) -> set[str]:
    """Returns those that are orphaned: sending a trace again must not bring its block back."""
    blocks: dict[tuple[int, str], list[str]] = defaultdict(list)
    for dossier in dossiers:
        if dossier.block_number is not None and dossier.block_hash is not None:
            blocks[dossier.block_number, dossier.block_hash].append(dossier.tx)
    chain_blocks.check_numbers(desk.connection, blocks)
    for (number, block_hash), transactions in sorted(blocks.items()):
        if not chain_blocks.is_orphaned(desk.connection, block_hash):
            chain_blocks.adopt(desk, number, block_hash, transactions)
    return {one for _, one in blocks if chain_blocks.is_orphaned(desk.connection, one)}


def _compare(desk: ChainCases, alert: Any, dossier: Dossier) -> Any:
    """A trace from the block that the transaction is in says what really happened."""
    if not dossier.is_screened or not dossier.block_hash or dossier.block_hash != alert.block_hash:
        return alert
    evidence = dossier.evidence
    if evidence is not None:
        stored = chain_alerts.evidence_of(desk.connection, alert.case_id, "result")
        if stored.result != evidence.result:
            alert = desk.replace_evidence(alert, evidence)
    return desk.move(alert, replace(Standing.of(alert), failed=evidence is None))
