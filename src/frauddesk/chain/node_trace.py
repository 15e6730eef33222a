"""Has the node run a transaction with `debug_traceCall`, under rules that only it may know."""

from typing import Any

from frauddesk.chain.node import Node, NodeError
from frauddesk.chain.rpc import Frame, PendingTransaction, in_hex, read_number
from frauddesk.chain.state import Header, NodeSource
from frauddesk.chain.traces import read_transactions


def trace_on_node(
    node: Node, tx: PendingTransaction, gas: int, source: NodeSource, header: Header
) -> Frame | None:
    """The call tree, or None if the node gives none that can be trusted."""
    options: dict[str, Any] = {
        "tracer": "callTracer",
        "blockOverrides": {"number": hex(header.number or 0), "time": hex(header.timestamp or 0)},
    }
    if tx.nonce is not None and tx.nonce != source.nonce(tx.sender):
        options["stateOverrides"] = {in_hex(tx.sender): {"nonce": hex(tx.nonce)}}
    asked = _as_call(tx, gas), in_hex(source.block.hash), options
    try:
        trace = node.read("debug_traceCall", *asked, into=_checked)
    except NodeError:  # providers have no one way to say that they don't offer it
        return None
    # A node lowers the gas to its own cap without saying so.
    return None if "out of gas" in str(trace.get("error")).lower() else trace


def _checked(result: Any) -> Frame:
    if not isinstance(result, dict) or "type" not in result:
        raise ValueError("it is no call tree")
    read_number(result.get("gasUsed"))
    read_transactions(result, "The node's trace")
    return result


def _as_call(tx: PendingTransaction, gas: int) -> dict[str, Any]:
    """It has no signature, so the node can't put it in a block."""
    fees = {"maxFeePerGas": hex(tx.fee_cap), "maxPriorityFeePerGas": hex(tx.tip_cap)}
    fields = {
        "from": in_hex(tx.sender),
        "to": in_hex(tx.to) if tx.to else None,
        "value": hex(tx.value),
        "data": in_hex(tx.data),
        "gas": hex(gas),
        "accessList": [
            {
                "address": in_hex(one.address),
                "storageKeys": [f"0x{slot:064x}" for slot in one.storage_keys],
            }
            for one in tx.access_list
        ],
        "authorizationList": [
            {
                key: in_hex(value) if isinstance(value, bytes) else hex(value)
                for key, value in one.model_dump(by_alias=True).items()
            }
            for one in tx.authorization_list
        ],
        "blobVersionedHashes": list(map(in_hex, tx.blob_versioned_hashes)),
    }
    if tx.fee_cap:
        fields |= {"gasPrice": hex(tx.fee_cap)} if tx.max_fee_per_gas is None else fees
    return {key: value for key, value in fields.items() if value}
