"""A screening as the desk keeps it. It is made in a worker, so it needs no database library."""

import hashlib
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import orjson

from frauddesk.chain.attacks import screen_transaction
from frauddesk.chain.calls import Call
from frauddesk.chain.findings import FindingKind, Screening
from frauddesk.chain.simulation import Document, Simulation, SimulationRequest, simulate
from frauddesk.chain.traces import read_transactions
from frauddesk.errors import InputError

_MOST_CALLS = 1_000  # in the tree that is kept, beside those that a finding needs
_MOST_PARTIES = 100


class ChainStatus(StrEnum):
    """How far an on-chain transaction has got. In rising order of urgency."""

    WITHDRAWN = "withdrawn"
    REPLACED = "replaced"
    FINAL = "final"
    INCLUDED = "included"
    PENDING = "pending"


@dataclass(frozen=True)
class ChainPosition:
    """Where a transaction is."""

    status: ChainStatus = ChainStatus.PENDING
    block_number: int | None = None
    block_hash: str | None = None
    failed: bool = False

    @classmethod
    def of(cls, alert: Any) -> Self:
        return cls(ChainStatus(alert.status), alert.block_number, alert.block_hash, alert.failed)

    def at_head(self, head: int, confirmations: int) -> Self:
        """Final, if it is included and enough blocks follow."""
        is_deep = (self.block_number or 0) + confirmations <= head + 1
        is_final = is_deep and self.status is ChainStatus.INCLUDED
        return replace(self, status=ChainStatus.FINAL) if is_final else self


@dataclass(frozen=True)
class ChainEvidence:
    """An alert as screening found it. The last three are JSON."""

    sender: str
    nonce: int | None  # a trace lacks it
    kinds: str
    parties: str
    reason: str
    simulated: bool
    result: str
    calls: str
    movements: str


@dataclass(frozen=True)
class ScreeningRecord:
    """A screening as the desk keeps it."""

    tx: str
    result: bytes  # JSON: the line that the commands write
    block_number: int | None
    block_hash: str | None
    evidence: ChainEvidence | None  # of an alert
    is_screened: bool


def of_traces(given: tuple[Document, str | None]) -> list[ScreeningRecord]:
    """For a document, and the hash of its transaction if it holds one and does not name it."""
    document, tx = given
    name = f"trace-{hashlib.sha256(document.raw).hexdigest()[:24]}"
    transactions = read_transactions(document.parsed(), document.source, tx or name)
    if tx and [one.id for one in transactions] != [tx]:
        raise InputError("The trace is not that of the one transaction that tx names.")
    screenings = map(screen_transaction, transactions)
    return [_record(one, None) for one in screenings]


def of_simulation(request: SimulationRequest) -> ScreeningRecord:
    simulation = simulate(request)
    return _record(simulation.screening, simulation)


def _record(screening: Screening, simulation: Simulation | None) -> ScreeningRecord:
    tx, evidence = screening.transaction, None
    result = orjson.dumps((simulation or screening).as_json())
    if screening.alert:
        findings = sorted(screening.findings, key=lambda one: one.kind is FindingKind.FLASH_LOAN)
        parties = [tx.calls[0].to, *(one.contract for one in findings), *screening.gains]
        evidence = ChainEvidence(
            sender=tx.sender,
            nonce=simulation.nonce if simulation else None,
            kinds=" ".join(screening.kinds),
            parties=" ".join(list(dict.fromkeys(parties))[:_MOST_PARTIES]),
            reason=f"{in_words(findings[0].kind)}: {findings[0].text}",
            simulated=simulation is not None,
            result=result.decode(),
            calls=orjson.dumps({"total": len(tx.calls), "shown": _tree(screening)}).decode(),
            movements=orjson.dumps([one.as_json() for one in screening.movements]).decode(),
        )
    return ScreeningRecord(tx.id, result, tx.block, tx.block_hash, evidence, tx.untraced is None)


def in_words(kind: str) -> str:
    return kind.replace("reentrancy", "re-entrancy").replace("_", " ")


def _tree(screening: Screening) -> list[dict[str, Any]]:
    """A long tree keeps its findings' calls and those above them, then what moves money."""
    calls, kept = screening.transaction.calls, set[int]()

    def keep(index: int | None) -> None:
        while index is not None and index not in kept:
            kept.add(index)
            index = calls[index].parent

    for finding in screening.findings:
        for call in finding.calls.values():
            keep(call.index)
    room = len(kept) + _MOST_CALLS
    for index in (*(one.call for one in screening.movements), *range(len(calls))):
        if len(kept) < room:
            keep(index)
    return [_row(calls[index]) for index in sorted(kept)]


def _row(call: Call) -> dict[str, Any]:
    return {
        "index": call.index,
        "depth": call.depth,
        "type": call.type.value,
        "to": call.to,
        "selector": call.selector,
        "reverted": call.reverted,
        "error": call.error and "".join(filter(str.isprintable, call.error[:80])),
    }
