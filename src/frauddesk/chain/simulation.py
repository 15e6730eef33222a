"""From a transaction and a source of state to a screening. It runs in a worker process."""

import hashlib
import json
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from frauddesk.chain.attacks import screen_transaction
from frauddesk.chain.findings import FindingKind, Screening
from frauddesk.chain.node import Node
from frauddesk.chain.node_trace import trace_on_node
from frauddesk.chain.rpc import (
    CallObject,
    Frame,
    PendingTransaction,
    in_hex,
    is_hash,
    read_as,
    read_bytes,
    read_number,
)
from frauddesk.chain.state import (
    MAINNET,
    ChainState,
    FileSource,
    Header,
    NodeSource,
    UnmodelledError,
    block_name,
    read_prestate,
    unwrapped,
    world_after,
    world_within,
)
from frauddesk.chain.traces import parse_json, read_transactions
from frauddesk.chain.worker import Worker
from frauddesk.config.serving import Fork, Simulating
from frauddesk.errors import InputError

_OSAKA_GAS = 2**24  # the most that a transaction may have (EIP-7825)
_NODE_SHARE = 0.95  # of the time, so that a slow node is named before the worker is stopped

Result = TypeVar("Result")


@dataclass(frozen=True)
class Document:
    """JSON that is parsed in the worker, and the name by which messages know it."""

    raw: bytes
    source: str

    def parsed(self) -> Any:
        return parse_json(self.raw, self.source)


@dataclass(frozen=True)
class SimulationRequest:
    """A transaction to simulate, and where its state comes from."""

    settings: Simulating
    transaction: Document | None  # a signed transaction or a hash as text, or a call object
    prestate: Document | None = None
    header: Document | None = None
    block: str | int | None = None


@dataclass(frozen=True)
class Simulation:
    """What a simulated transaction did, and its screening."""

    screening: Screening
    trace: str  # JSON, as geth's callTracer writes it
    error: str | None  # why the transaction itself failed
    gas_used: int
    nonce: int | None
    fork: Fork | None  # None if the node ran it, under its own rules
    state_block: int | None  # on a node, the block after which the state was read
    state_hash: str | None
    reads: int
    notes: tuple[str, ...]

    @property
    def alert(self) -> bool:
        return self.screening.alert

    def as_json(self) -> dict[str, Any]:
        """The line that `frauddesk chain screen` would write, and how the transaction was run."""
        return self.screening.as_json() | {
            "simulation": {
                "error": self.error,
                "gas_used": self.gas_used,
                "fork": self.fork,
                "state_block": self.state_block,
                "state_hash": self.state_hash,
                "reads": self.reads,
                "notes": list(self.notes),
            }
        }


def in_worker(
    worker: Worker, work: Callable[[SimulationRequest], Result], request: SimulationRequest
) -> Result:
    seconds = request.settings.max_seconds
    try:
        return worker.run(work, request, seconds)
    except TimeoutError:
        raise InputError(
            f"The simulation took more than {seconds:g} s, so the transaction was not screened. "
            "Raise --max-seconds."
        ) from None


def prepare() -> None:
    """Load the EVM, which takes a second or two."""
    from frauddesk.chain.evm import machine  # noqa: F401


def simulate(request: SimulationRequest) -> Simulation:
    settings, document = request.settings, request.transaction
    source = document.source if document else "The transaction"
    given = unwrapped(document.parsed(), source) if document else None
    if (state := request.prestate) is not None:
        prestate = read_prestate(state.parsed(), state.source, _header(request.header))
        tx = _read(prestate.transaction if given is None else given, source, None)
        _check_covered(tx, prestate.source)
        return _run(tx, prestate.world, settings, None)
    if settings.node is None:
        raise InputError("There is no state to run it on. Give a prestate, or name a --node.")
    name = block_name("latest" if request.block is None else request.block)
    with closing(
        Node(settings.node, settings.max_seconds * _NODE_SHARE, settings.max_reads)
    ) as node:
        tx, chain_id = _read(given, source, node), node.read("eth_chainId", into=read_number)
        world = world_after(node, name, chain_id)
        if request.block is None and _is_spent(tx, world) and (found := _find(node, tx.id)):
            world = world_within(node, found.block_hash, chain_id) if found.block_hash else world
        return _run(tx, world, settings, node)


def _header(document: Document | None) -> Header | None:
    if document is None:
        return None
    return read_as(Header, unwrapped(document.parsed(), document.source), document.source)


def _read(given: Any, source: str, node: Node | None) -> PendingTransaction:
    from frauddesk.chain.evm.machine import read_signed

    if given is None:
        raise InputError("Name the transaction: signed, as a call object, or by its hash.")
    if not isinstance(given, str):
        return read_as(CallObject, given, source)
    if not is_hash(given):
        try:
            return read_signed(read_bytes(given))
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{source} {error}, or a call object.") from None
    if node is None:
        raise InputError("A hash can only be looked up on a node. Give the transaction itself.")
    if (found := _find(node, given)) is None:
        raise InputError(f"The node does not know the transaction {given}. Give it signed.")
    return found


def _find(node: Node, tx_hash: str | None) -> PendingTransaction | None:
    def read(result: Any) -> PendingTransaction | None:
        return None if result is None else read_as(PendingTransaction, result, "the transaction")

    return node.read("eth_getTransactionByHash", tx_hash, into=read) if tx_hash else None


def _is_spent(tx: PendingTransaction, world: ChainState) -> bool:
    return tx.nonce is not None and tx.nonce < world.source.nonce(tx.sender)


def _run(
    tx: PendingTransaction, world: ChainState, settings: Simulating, node: Node | None
) -> Simulation:
    if tx.chain_id and world.chain_id and tx.chain_id != world.chain_id:
        raise InputError(
            f"The transaction is for chain {tx.chain_id}, and the state is of chain "
            f"{world.chain_id}. Name that chain's node or prestate."
        )
    world = replace(world, chain_id=world.chain_id or tx.chain_id)
    if tx.authorization_list and world.chain_id is None:
        raise InputError("The transaction's authorizationList needs its chainId. Add that.")
    fork, notes = settings.fork or world.fork, _nonce_notes(tx, world)
    if tx.gas and (cap := _gas_cap(world, fork)) and tx.gas > cap:
        notes.append(f"Its gas limit is over Ethereum's cap of {cap:,}, so no block can hold it.")
    name = tx.id or f"call-{hashlib.sha256(repr(_identity(tx)).encode()).hexdigest()[:24]}"
    gas = _gas(tx, world, fork, settings.max_gas)
    trace, screening, ran_under = _trace(tx, name, gas, world, settings, node)
    pinned = world.source.block if isinstance(world.source, NodeSource) else None
    return Simulation(
        screening,
        json.dumps(trace),
        error=trace.get("error"),
        gas_used=read_number(trace["gasUsed"]),
        nonce=tx.nonce,
        fork=ran_under,
        state_block=pinned.number if pinned else None,
        state_hash=in_hex(pinned.hash) if pinned else None,
        reads=node.reads if node else 0,
        notes=(*notes, *_state_notes(world)),
    )


def _trace(
    tx: PendingTransaction,
    name: str,
    gas: int,
    world: ChainState,
    settings: Simulating,
    node: Node | None,
) -> tuple[Frame, Screening, Fork | None]:
    """The node's own run where it offers one, since only the node surely knows its rules."""
    from frauddesk.chain.evm.machine import execute

    fork = settings.fork or world.fork

    def locally() -> tuple[Frame, Screening, Fork]:
        if settings.fork is None and world.is_after_last_fork:
            raise UnmodelledError(f"Its block follows the rules of a fork after {fork.title()}")
        own = execute(tx, gas, world, fork, settings.max_depth)
        return own, _screened(own, name), fork

    trace = None
    if node and settings.fork is None and isinstance(world.source, NodeSource):
        trace = trace_on_node(node, tx, gas, world.source, world.header)
    if trace is None:
        return locally()
    # Only a local run sees storage, which clears a contract that had settled its books.
    if FindingKind.REENTRANCY in (screening := _screened(trace, name)).kinds:
        with suppress(InputError):
            if _outline((local := locally())[1]) == _outline(screening):
                return local
    return trace, screening, None


def _screened(trace: Frame, name: str) -> Screening:
    return screen_transaction(read_transactions(trace, "The simulation", name)[0])


def _outline(screening: Screening) -> list[tuple[Any, ...]]:
    calls = screening.transaction.calls
    return [(call.depth, call.to, call.input, call.reverted) for call in calls]


def _identity(tx: PendingTransaction) -> tuple[Any, ...]:
    return tx.chain_id, tx.sender, tx.nonce, tx.to, tx.value, tx.data, tx.authorization_list


def _gas(tx: PendingTransaction, world: ChainState, fork: Fork, most: int) -> int:
    if tx.gas is None:
        return min(most, world.header.gas_limit or most, _gas_cap(world, fork) or most)
    if tx.gas > most:
        raise InputError(
            f"The transaction's gas limit of {tx.gas:,} is over {most:,}, so it was not screened. "
            "Raise --max-gas."
        )
    return tx.gas


def _gas_cap(world: ChainState, fork: Fork) -> int | None:
    """Other chains set their own, or none."""
    return _OSAKA_GAS if fork == "osaka" and world.chain_id == MAINNET else None


def _nonce_notes(tx: PendingTransaction, world: ChainState) -> list[str]:
    if tx.nonce is None or tx.nonce == (due := world.source.nonce(tx.sender)):
        return []
    if tx.nonce < due:
        raise InputError(
            f"The transaction's nonce is {tx.nonce} and the sender is at {due}, so it has been "
            "included or replaced. Simulate it on an earlier state, or screen its trace."
        )
    return [
        f"It waits for {tx.nonce - due:,} more of the sender's transactions, which were not run."
    ]


def _state_notes(world: ChainState) -> list[str]:
    source, notes = world.source, []
    if isinstance(source, NodeSource) and world.header.parent_hash == source.block.hash:
        notes.append(
            f"It is in block {world.header.number}, and was run as the first of that block."
        )
    if isinstance(source, FileSource) and (lacking := len(source.lacking)):
        slots = f"{lacking:,} storage slot{'s' * (lacking > 1)}"
        notes.append(f"It read {slots} that the prestate lacks, as zero.")
    return notes


def _check_covered(tx: PendingTransaction, source: FileSource) -> None:
    """On another transaction's prestate no code would run, and nothing would be found."""
    source.delegates.update(one.address for one in tx.authorization_list)
    if tx.to and tx.data and not tx.authorization_list:
        source.require(tx.to, "that the transaction calls")
