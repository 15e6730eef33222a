"""What a transaction runs against: its accounts and block, from a node or a file."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, Self

from pydantic import Field, RootModel, model_validator

from frauddesk.chain.node import Node, NodeError
from frauddesk.chain.rpc import (
    Address,
    Count,
    Data,
    Hash,
    RpcObject,
    Word,
    in_hex,
    read_as,
    read_bytes,
    read_number,
)
from frauddesk.config.serving import FORKS, Fork
from frauddesk.errors import InputError

MAINNET = 1
_SLOT = 12  # seconds
# Each block starts by writing its parent's hash (EIP-2935) and beacon root (EIP-4788) into these.
_HISTORY = bytes.fromhex("0000f90827f1c53a10cb7a02335b175320002935")
_BEACON_ROOTS = bytes.fromhex("000f3df6d732807ef1319fb7b8bb8522d0beac02")
_RING = 8191  # the entries that each keeps
# The keys of geth's chain config, with the block or time at which each fork began on mainnet.
_SCHEDULE: dict[Fork, tuple[str, int]] = {
    "homestead": ("homesteadBlock", 1_150_000),
    "tangerine_whistle": ("eip150Block", 2_463_000),
    "spurious_dragon": ("eip158Block", 2_675_000),
    "byzantium": ("byzantiumBlock", 4_370_000),
    "constantinople": ("constantinopleBlock", 7_280_000),
    "petersburg": ("petersburgBlock", 7_280_000),
    "istanbul": ("istanbulBlock", 9_069_000),
    "berlin": ("berlinBlock", 12_244_000),
    "london": ("londonBlock", 12_965_000),
    "shanghai": ("shanghaiTime", 1_681_338_455),
    "cancun": ("cancunTime", 1_710_338_135),
    "prague": ("pragueTime", 1_746_612_311),
    "osaka": ("osakaTime", 1_764_798_551),
}

NAME_HEADER = "Give the block that it runs in with --header."
_DELEGATES = b"\xef\x01\x00"  # starts the code of an account that runs another's (EIP-7702)
_LAST_PRECOMPILE = 0x100
_NO_CODE = bytes.fromhex("c5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470")


class UnmodelledError(InputError):
    """The transaction meets rules that the local EVM lacks, so it may do more than was seen."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]}, which the local EVM does not model, so the transaction was not "
            "screened. Name a --node that offers debug_traceCall, or screen its trace."
        )


class Header(RpcObject):
    """A block's fields. None stands for one that is not known."""

    number: Count | None = None
    timestamp: Count | None = None
    hash: Hash | None = None
    parent_hash: Hash | None = None
    miner: Address | None = None
    gas_limit: Word | None = None
    difficulty: Word | None = None
    mix_hash: Hash | None = None
    base_fee_per_gas: Word | None = None
    excess_blob_gas: Count | None = None
    parent_beacon_block_root: Hash | None = None
    block_access_list_hash: Hash | None = None  # after Osaka (EIP-7928)
    slot_number: Count | None = None  # after Osaka (EIP-7843)
    l1_block_number: Count | None = Field(None, alias="l1BlockNumber")  # on Arbitrum


class Block(Header):
    """A block as a node returns it. One that a node has."""

    number: Count
    timestamp: Count
    hash: Hash
    parent_hash: Hash


class AccountSource(Protocol):
    """The accounts, as they were before the transaction."""

    def balance(self, address: bytes) -> int: ...
    def nonce(self, address: bytes) -> int: ...
    def code(self, address: bytes) -> bytes: ...
    def storage(self, address: bytes, slot: int) -> int: ...
    def lists(self, address: bytes) -> bool:
        """Whether the account is known to exist even if it is empty, as old rules ask."""

    def block_hash(self, number: int) -> bytes: ...


@dataclass(frozen=True)
class ChainState:
    """What a transaction runs against: its accounts, block and chain."""

    source: AccountSource
    header: Header  # of the block in which the transaction runs
    chain_id: int | None
    config: dict[str, Any] = field(default_factory=dict)  # geth's, if the user has it

    @property
    def fork(self) -> Fork:
        """Where the schedule is unknown the newest rules apply, since older ones would stop a
        contract that the chain runs, and so hide what it does."""
        # geth reads keys in any case.
        header, config = self.header, {key.lower(): value for key, value in self.config.items()}
        mainnet = {key.lower(): start for key, start in _SCHEDULE.values()}
        if not config.keys() & mainnet.keys():
            config = mainnet if self.chain_id == MAINNET else {}
        # Arbitrum's config has no dates for its later forks.
        if not config or "arbitrum" in config or header.number is None or header.timestamp is None:
            return FORKS[-1]
        fork = FORKS[0]
        for name, (key, _) in _SCHEDULE.items():
            now = header.timestamp if key.endswith("Time") else header.number
            if type(start := config.get(key.lower())) is int and start <= now:
                fork = name
        return "paris" if fork == "london" and header.difficulty == 0 else fork

    @property
    def is_after_last_fork(self) -> bool:
        """Whether the block, or the chain's schedule, shows rules newer than any that are known."""
        header = self.header
        if header.block_access_list_hash is not None or header.slot_number is not None:
            return True
        starts = {key.lower(): at for key, at in self.config.items() if type(at) is int}
        last = starts.get(_SCHEDULE[FORKS[-1]][0].lower())
        known = {key.lower() for key, _ in _SCHEDULE.values()}
        # Forks named bpo change only how many blobs a block holds.
        return last is not None and any(
            last <= at <= (header.timestamp or at)
            for key, at in starts.items()
            if key.endswith("time") and key not in known and not key.startswith("bpo")
        )


class NodeSource:
    """A node's accounts after one block, as the `following` one finds them. Reads name the block
    by hash, so no new block or reorganisation can mix two states."""

    def __init__(self, node: Node, block: Block, following: Block) -> None:
        self._node, self.block, self._at = node, block, {"blockHash": in_hex(block.hash)}
        self._hashes = {block.number: block.hash, block.number - 1: block.parent_hash}
        self._nonces: dict[bytes, int] = {}  # the sender's is checked before the EVM reads it
        self._written = {(_HISTORY, block.number % _RING): int.from_bytes(block.hash)}
        if (root := following.parent_beacon_block_root) is not None:
            slot = following.timestamp % _RING
            self._written[_BEACON_ROOTS, slot] = following.timestamp
            self._written[_BEACON_ROOTS, slot + _RING] = int.from_bytes(root)

    def balance(self, address: bytes) -> int:
        return self._node.read("eth_getBalance", in_hex(address), self._at, into=read_number)

    def nonce(self, address: bytes) -> int:
        if address not in self._nonces:
            asked = "eth_getTransactionCount", in_hex(address), self._at
            self._nonces[address] = self._node.read(*asked, into=read_number)
        return self._nonces[address]

    def code(self, address: bytes) -> bytes:
        return self._node.read("eth_getCode", in_hex(address), self._at, into=read_bytes)

    def storage(self, address: bytes, slot: int) -> int:
        if (address, slot) in self._written:
            return self._written[address, slot]
        key = f"0x{slot:064x}"
        return self._node.read("eth_getStorageAt", in_hex(address), key, self._at, into=read_number)

    def lists(self, address: bytes) -> bool:
        return False

    def block_hash(self, number: int) -> bytes:
        if number not in self._hashes:
            self._hashes[number] = needed_block(self._node, hex(number)).hash
        return self._hashes[number]


def find_block(node: Node, name: str | bytes) -> Block | None:
    """By its hash, or by a number or tag as JSON-RPC writes them."""
    read = partial(_block_or_none, name=name)
    if isinstance(name, bytes):
        return node.read("eth_getBlockByHash", in_hex(name), False, into=read)
    return node.read("eth_getBlockByNumber", name, False, into=read)


def needed_block(node: Node, name: str | bytes) -> Block:
    if (block := find_block(node, name)) is None:
        shown = in_hex(name) if isinstance(name, bytes) else name
        raise NodeError(f"The node has no block {shown}. Check --block, and that it is in sync.")
    return block


def world_after(node: Node, name: str | bytes, chain_id: int) -> ChainState:
    """For a transaction that comes first in the block after this one."""
    head = needed_block(node, name)
    gap = head.timestamp - needed_block(node, head.parent_hash).timestamp if head.number else _SLOT
    changes = {"number": head.number + 1, "timestamp": head.timestamp + min(max(gap, 1), _SLOT)}
    following = head.model_copy(update=changes)
    return ChainState(NodeSource(node, head, following), following, chain_id)


def world_within(node: Node, block_hash: bytes, chain_id: int) -> ChainState:
    """For a transaction that comes first in this block."""
    block = needed_block(node, block_hash)
    return ChainState(
        NodeSource(node, needed_block(node, block.parent_hash), block), block, chain_id
    )


def block_name(given: str | int) -> str | bytes:
    """`--block`, as `find_block` takes it."""
    if given in ("latest", "safe", "finalized"):
        return str(given)
    try:
        return read_bytes(given) if len(str(given)) == 66 else hex(read_number(given, 63))
    except ValueError:
        raise InputError("--block takes a number, a hash, latest, safe or finalized.") from None


def _block_or_none(result: Any, name: str | bytes) -> Block | None:
    if result is None:
        return None
    block = read_as(Block, result, "the block")
    is_tag = isinstance(name, str) and not name.startswith("0x")
    if not is_tag and name not in (block.hash, hex(block.number)):
        raise ValueError("it is another block")
    return block


class _Account(RpcObject):
    balance: Word = 0
    nonce: Word = 0
    code: Data = b""
    storage: dict[Word, Word] = Field(default_factory=dict)
    code_hash: Hash | None = None

    @model_validator(mode="after")
    def _has_its_code(self) -> Self:
        if not self.code and self.code_hash not in (None, _NO_CODE, bytes(32)):
            raise ValueError("has a codeHash and no code. Record it again without disableCode")
        return self


class _Accounts(RootModel[dict[Address, _Account]]):
    pass


class _Config(RpcObject):
    chain_id: Word | None = None


class _Genesis(Header):
    alloc: dict[Address, _Account]
    config: dict[str, Any] = Field(default_factory=dict)


class FileSource:
    """Accounts that are read from a file.

    The format leaves out what is empty. `lacking` has what was read and is not listed.
    """

    def __init__(self, accounts: dict[bytes, _Account], hashes: dict[int, bytes]) -> None:
        self._accounts, self._hashes = accounts, hashes
        self.lacking: set[tuple[bytes, int | None]] = set()
        self.delegates = {
            one.code.removeprefix(_DELEGATES)
            for one in accounts.values()
            if one.code.startswith(_DELEGATES)
        }

    def balance(self, address: bytes) -> int:
        return self._account(address).balance

    def nonce(self, address: bytes) -> int:
        return self._account(address).nonce

    def code(self, address: bytes) -> bytes:
        # Tracers can miss a delegate, and without its code nothing would run or be found.
        if address in self.delegates:
            self.require(address, "whose code an EIP-7702 authorisation names")
        return self._account(address).code

    def storage(self, address: bytes, slot: int) -> int:
        account = self._account(address)
        if account.code and slot not in account.storage:
            self.lacking.add((address, slot))
        return account.storage.get(slot, 0)

    def lists(self, address: bytes) -> bool:
        return address in self._accounts

    def require(self, address: bytes, role: str) -> None:
        if not self.lists(address) and int.from_bytes(address) > _LAST_PRECOMPILE:
            raise InputError(
                f"The prestate lacks the account {role}, {in_hex(address)}. Add it with its code "
                'or, if it is empty, as {"balance": "0x0"}; or simulate with --node.'
            )

    def block_hash(self, number: int) -> bytes:
        if number not in self._hashes:
            raise InputError(
                f"The transaction reads the hash of block {number}, which the prestate lacks. "
                "Simulate it with --node."
            )
        return self._hashes[number]

    def _account(self, address: bytes) -> _Account:
        return self._accounts.get(address) or _Account()


@dataclass(frozen=True)
class Prestate:
    """The state, and perhaps the transaction, that a file holds."""

    world: ChainState
    source: FileSource
    transaction: Any  # a tracer test holds its own


def read_prestate(document: Any, source: str, header: Header | None) -> Prestate:
    """`header` takes the place of a block that the document gives."""
    document = unwrapped(document, source)
    if not isinstance(document, dict) or not document:
        raise InputError(f"{source} is not a prestate. Record one with geth's prestateTracer.")
    if "pre" in document or "post" in document:
        raise InputError(
            f"{source} was recorded in diffMode, which leaves out what the transaction only reads. "
            "Record it again without."
        )
    hashes: dict[int, bytes] = {}
    if "genesis" in document or "alloc" in document:
        genesis = read_as(_Genesis, document.get("genesis", document), source)
        accounts, config = genesis.alloc, genesis.config
        header = header or read_as(Header, document.get("context", {}), f"{source}, context")
        # A block's excess of blob gas is within a few blobs of its parent's.
        if header.excess_blob_gas is None:
            header = header.model_copy(update={"excess_blob_gas": genesis.excess_blob_gas})
        if genesis.number is not None and genesis.hash:
            hashes[genesis.number] = genesis.hash
    else:
        accounts, config = read_as(_Accounts, document, source).root, {}
        header = header or Header()
    if header.number and header.parent_hash:
        hashes[header.number - 1] = header.parent_hash
    chain_id = read_as(_Config, config, f"{source}, config").chain_id
    state = FileSource(accounts, hashes)
    return Prestate(ChainState(state, header, chain_id, config), state, document.get("input"))


def unwrapped(document: Any, source: str) -> Any:
    """What a saved answer of a node holds, or else the document itself."""
    if not isinstance(document, dict) or not {"jsonrpc", "txHash"} & document.keys():
        return document
    if document.get("result") is None:
        raise InputError(f"{source} holds a node's error or empty answer. Record it again.")
    return document["result"]
