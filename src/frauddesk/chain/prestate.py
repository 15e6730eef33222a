"""State from a file: the output of geth's `prestateTracer`, a genesis, or a tracer test."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, RootModel, model_validator

from frauddesk.chain.quantities import Address, Data, Hash, Word, Written, in_hex, read_as
from frauddesk.chain.world import Header, World
from frauddesk.errors import InputError

NAME_HEADER = "Give the block that it runs in with --header."
_DELEGATES = b"\xef\x01\x00"  # starts the code of an account that runs another's (EIP-7702)
_LAST_PRECOMPILE = 0x100
_NO_CODE = bytes.fromhex("c5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470")


class _Account(Written):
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


class _Config(Written):
    chain_id: Word | None = None


class _Genesis(Header):
    alloc: dict[Address, _Account]
    config: dict[str, Any] = Field(default_factory=dict)


class FileSource:
    """The format leaves out what is empty. `lacking` has what was read and is not listed."""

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
    world: World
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
    return Prestate(World(state, header, chain_id, config), state, document.get("input"))


def unwrapped(document: Any, source: str) -> Any:
    """What a saved answer of a node holds, or else the document itself."""
    if not isinstance(document, dict) or not {"jsonrpc", "txHash"} & document.keys():
        return document
    if document.get("result") is None:
        raise InputError(f"{source} holds a node's error or empty answer. Record it again.")
    return document["result"]
