"""Reads a signed transaction from the bytes that a wallet sends to a node."""

from typing import Any

import rlp
from eth.exceptions import PyEVMError
from eth.vm.forks.prague.transactions import PragueTransactionBuilder
from eth_hash.auto import keccak
from eth_keys.exceptions import BadSignature
from eth_utils.exceptions import ValidationError

from frauddesk.chain.pending import Pending
from frauddesk.chain.quantities import in_hex, read_as
from frauddesk.errors import InputError

_BLOBS, _SETS_CODE = 3, 4
_LARGEST = 2**20  # bytes; eight times what geth's pool takes, or a transaction with six blobs
_FAULTS = (rlp.RLPException, PyEVMError, ValidationError, BadSignature, IndexError, RecursionError)


def read_signed(raw: bytes) -> Pending:
    if len(raw) > _LARGEST:
        raise InputError(f"The transaction is over the limit of {_LARGEST >> 20} MB.")
    try:
        raw = _without_blobs(raw)
        signed: Any = PragueTransactionBuilder.decode(raw)
        fields = _fields(signed)
    except _FAULTS:
        raise InputError(
            "The transaction is neither a hash nor a signed transaction of type 0 to 4. "
            "Give the whole of what eth_sendRawTransaction takes."
        ) from None
    return read_as(Pending, fields | {"hash": in_hex(keccak(raw))}, "The transaction")


def _without_blobs(raw: bytes) -> bytes:
    """On its way to a node, a transaction is wrapped with its blobs, which no contract can read."""
    if raw[0] == _BLOBS and isinstance(inner := rlp.decode(raw[1:])[0], list):
        return raw[:1] + bytes(rlp.encode(inner))
    return raw


def _fields(signed: Any) -> dict[str, Any]:
    fields = {
        "from": in_hex(signed.sender),
        "to": in_hex(signed.to) if signed.to else None,
        "value": signed.value,
        "input": in_hex(signed.data),
        "gas": signed.gas,
        "nonce": signed.nonce,
        "chainId": signed.chain_id,
        "maxFeePerGas": signed.max_fee_per_gas,
        "maxPriorityFeePerGas": signed.max_priority_fee_per_gas,
        "accessList": [
            {"address": in_hex(address), "storageKeys": slots}
            for address, slots in signed.access_list
        ],
    }
    if signed.type_id == _BLOBS:
        fields["blobVersionedHashes"] = list(map(in_hex, signed.blob_versioned_hashes))
    if signed.type_id == _SETS_CODE:
        fields["authorizationList"] = [
            {"chainId": one.chain_id, "address": in_hex(one.address), "nonce": one.nonce}
            | {"yParity": one.y_parity, "r": one.r, "s": one.s}
            for one in signed.authorization_list
        ]
    return fields
