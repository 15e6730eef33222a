"""Runs one transaction under a fork's rules, and gives its call tree."""

from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import rlp
from eth.exceptions import OutOfGas, PyEVMError
from eth.vm.execution_context import ExecutionContext
from eth.vm.forks.prague.transactions import Authorization, PragueTransactionBuilder
from eth_hash.auto import keccak
from eth_keys.exceptions import BadSignature
from eth_utils.exceptions import ValidationError

from frauddesk.chain.evm.accounts import Accounts, Stopped
from frauddesk.chain.evm.osaka import MODEXP, OsakaState, mended
from frauddesk.chain.evm.tracer import CallTracer, Opcode
from frauddesk.chain.rpc import Frame, PendingTransaction, in_hex, read_as
from frauddesk.chain.state import NAME_HEADER, ChainState, UnmodelledError
from frauddesk.config.serving import FORKS, Fork
from frauddesk.errors import InputError

_BLOBS, _SETS_CODE = 3, 4
_LARGEST = 2**20  # bytes; eight times what geth's pool takes, or a transaction with six blobs
_FAULTS = (rlp.RLPException, PyEVMError, ValidationError, BadSignature, IndexError, RecursionError)

_BLOCK_HASH, _NUMBER, _RANDOMNESS, _CHAIN_ID, _INVALID = 0x40, 0x43, 0x44, 0x46, 0xFE
_FIRST_ORDINARY_ADDRESS = 0x2000  # chains put their precompiles below it
_HEADER_OPCODES = {
    _BLOCK_HASH: "number",
    0x41: "miner",
    0x42: "timestamp",
    _NUMBER: "number",
    0x45: "gas_limit",
    0x48: "base_fee_per_gas",
    0x4A: "excess_blob_gas",
}
_MOST_EXCESS_BLOB_GAS = 2**29  # beyond it the fee, which is slow to work out, passes all ether


def read_signed(raw: bytes) -> PendingTransaction:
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
    return read_as(PendingTransaction, fields | {"hash": in_hex(keccak(raw))}, "The transaction")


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


def execute(
    tx: PendingTransaction, gas: int, world: ChainState, fork: Fork, most_depth: int
) -> Frame:
    """The transaction runs whatever its nonce, as if those before it had changed nothing else."""
    if gas < (least := _least_gas(tx, fork)):
        raise InputError(f"The transaction's gas is below the {least:,} it needs to start.")
    tracer = CallTracer(most_depth)
    try:
        state = _state(world, fork, tracer, tx.fee_cap)
        if tx.nonce is not None:
            state.set_nonce(tx.sender, tx.nonce)
        return _run(state, _for_executor(tx, gas, fork), tracer)
    except Stopped as stopped:
        raise stopped.error from None


def _run(state: Any, tx: Any, tracer: CallTracer) -> Frame:
    executor = state.get_transaction_executor()
    cost = tx.value + tx.gas * state.get_gas_price(tx)
    cost += executor.calc_data_fee(tx) if tx.blob_versioned_hashes else 0
    if (held := state.get_balance(tx.sender)) < cost:
        raise InputError(
            f"The sender holds {held:,} wei and the transaction needs {cost:,}, so it can't run on "
            "this state and was not screened. Simulate it on a state in which the sender is funded."
        )
    message = executor.build_evm_message(tx)
    if message.is_create:
        state.delete_storage(message.storage_address)
    frame = tracer.enter("CALL" if tx.to else "CREATE", tx.sender, tx.to or None, tx.value)
    try:
        computation = executor.build_computation(message, tx)
    except OutOfGas:
        raise InputError("The transaction's code is longer than a creation may be.") from None
    tracer.leave(computation)
    # Paying the fees would read accounts and change no call, so only the gas is counted.
    used = tx.gas - computation.get_gas_remaining()
    refund = executor.calculate_gas_refund(computation, used)
    used += executor.calc_data_floor_gas(tx, used, refund) - refund
    return frame | {"gas": hex(tx.gas), "gasUsed": hex(used)}


def _state(world: ChainState, fork: Fork, tracer: CallTracer, fee_cap: int) -> Any:
    rules: Any = OsakaState
    if fork != "osaka":
        name = f"{fork.title().replace('_', '')}State"
        rules = getattr(import_module(f"eth.vm.forks.{fork}.state"), name)
    header, accounts = world.header, Accounts(world.source)
    known = rules.computation_class.opcodes
    refusals = {code: one for code, one in _refusals(world, fork).items() if code in known}
    traced = tracer.traced(rules.computation_class, refusals)
    if fork == FORKS[-1]:  # a guess, where an earlier fork is known to be the chain's
        traced = _wary(traced, world)
    if MODEXP in (precompiles := traced.get_precompiles()):
        traced._precompiles = precompiles | {MODEXP: mended(precompiles[MODEXP])}

    class State(rules):  # type: ignore[misc]
        computation_class = traced

        @classmethod
        def get_account_db_class(cls) -> Any:
            return lambda *_: accounts

        def set_system_contracts(self) -> None:
            """The source has them, where the chain does."""

        def get_ancestor_hash(self, number: int) -> bytes:
            is_recent = 0 < self.block_number - number <= 256
            return bytes(accounts.before(world.source.block_hash, number)) if is_recent else b""

    # A transaction that bids below the base fee can only run once the fee has fallen to its bid.
    base_fee = min(header.base_fee_per_gas or 0, fee_cap or 2**256)
    context: Any = ExecutionContext
    return State(
        None,
        context(
            coinbase=header.miner or bytes(20),
            timestamp=header.timestamp,
            block_number=header.number,
            difficulty=header.difficulty,
            mix_hash=header.mix_hash,
            gas_limit=header.gas_limit,
            prev_hashes=(),
            chain_id=world.chain_id,
            base_fee_per_gas=base_fee,
            excess_blob_gas=min(header.excess_blob_gas or 0, _MOST_EXCESS_BLOB_GAS),
        ),
        b"",
    )


def _raising(error: type[InputError], message: str) -> Opcode:
    def refuse(computation: Any) -> None:
        raise error(message)

    return refuse


def _wary(computation_class: Any, world: ChainState) -> Any:
    """A class that stops at what a later fork or another chain may give a meaning."""
    stop = partial(_raising, UnmodelledError)
    unknown = {*range(256)} - computation_class.opcodes.keys() - {_INVALID}
    stops = {code: stop(f"It runs the opcode {code:#04x}") for code in unknown}
    if world.header.l1_block_number is not None:
        stops |= dict.fromkeys((_BLOCK_HASH, _NUMBER), stop("It reads Arbitrum's block number"))

    class Wary(computation_class):  # type: ignore[misc]
        opcodes = computation_class.opcodes | stops

        @classmethod
        def apply_computation(cls, state: Any, message: Any, *args: Any, **kwargs: Any) -> Any:
            address = message.code_address
            # Arbitrum gives its precompiles one invalid instruction as their code.
            is_native = message.code == bytes([_INVALID]) or (message.data and not message.code)
            is_reserved = 0 < int.from_bytes(address) < _FIRST_ORDINARY_ADDRESS
            if is_native and is_reserved and address not in cls.get_precompiles():
                raise UnmodelledError(f"It calls a precompile at {int.from_bytes(address):#x}")
            return super().apply_computation(state, message, *args, **kwargs)

    return Wary


def _refusals(world: ChainState, fork: Fork) -> dict[int, Opcode]:
    """In place of each opcode that reads something unknown. A guess could hide an attack."""

    def refusal(problem: str) -> Opcode:
        return _raising(InputError, f"The transaction reads {problem}")

    fields = _HEADER_OPCODES | {_RANDOMNESS: "mix_hash" if _since(fork, "paris") else "difficulty"}
    opcodes = {
        code: refusal(f"its block's {name.replace('_', ' ')}, which is unknown. {NAME_HEADER}")
        for code, name in fields.items()
        if getattr(world.header, name) is None
    }
    if world.chain_id is None:
        opcodes[_CHAIN_ID] = refusal("the chain's id, which is unknown. Give it a chainId.")
    return opcodes


def _for_executor(tx: PendingTransaction, gas: int, fork: Fork) -> Any:
    """What py-evm reads of a transaction. Its own classes can't be had without a signature."""
    for used, first in ((tx.authorization_list, "prague"), (tx.blob_versioned_hashes, "cancun")):
        if used and FORKS.index(fork) < FORKS.index(first):
            raise InputError(
                f"This type of transaction came with {first}, after {fork}. Check --fork."
            )
    authorisation: Any = Authorization
    return SimpleNamespace(
        sender=tx.sender,
        to=tx.to or b"",
        value=tx.value,
        data=tx.data,
        gas=gas,
        intrinsic_gas=_intrinsic_gas(tx, fork),
        gas_price=tx.fee_cap,
        max_fee_per_gas=tx.fee_cap,
        max_priority_fee_per_gas=tx.tip_cap,
        type_id=4 if tx.authorization_list else 3 if tx.blob_versioned_hashes else 2,
        access_list=[(one.address, one.storage_keys) for one in tx.access_list],
        authorization_list=[authorisation(**dict(one)) for one in tx.authorization_list],
        blob_versioned_hashes=tx.blob_versioned_hashes,
        r=0,
        s=0,
        y_parity=0,
    )


def _intrinsic_gas(tx: PendingTransaction, fork: Fork) -> int:
    zeros = tx.data.count(0)
    gas = 21_000 + 4 * zeros + (16 if _since(fork, "istanbul") else 68) * (len(tx.data) - zeros)
    gas += 32_000 if tx.to is None and _since(fork, "homestead") else 0
    gas += sum(2_400 + 1_900 * len(one.storage_keys) for one in tx.access_list)
    return gas + 25_000 * len(tx.authorization_list)


def _least_gas(tx: PendingTransaction, fork: Fork) -> int:
    """With the charges that py-evm makes later: for code (EIP-3860), and the floor (EIP-7623)."""
    size, zeros = len(tx.data), tx.data.count(0)
    for_code = 2 * -(-size // 32) if tx.to is None and _since(fork, "shanghai") else 0
    floor = 21_000 + 10 * zeros + 40 * (size - zeros) if _since(fork, "prague") else 0
    return max(_intrinsic_gas(tx, fork) + for_code, floor)


def _since(fork: Fork, first: Fork) -> bool:
    return FORKS.index(fork) >= FORKS.index(first)
