"""Numbers, calls and pending transactions as JSON-RPC, geth and Parity write them."""

import re
from binascii import unhexlify
from functools import partial
from sys import intern
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel

from frauddesk.chain.calls import Call, CallType
from frauddesk.data.masking import quoted
from frauddesk.errors import InputError

# The simulator's own key: after this call returned, its parent made no other and used no state.
TAIL_CALL = "tailCall"

_TYPES = {kind.value: kind for kind in CallType} | {
    "create2": CallType.CREATE,
    "suicide": CallType.SELFDESTRUCT,
    "invalid": CallType.CALL,  # Arbitrum's, for a balance that moves outside the EVM
}
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")
_QUANTITY = re.compile(r"0x[0-9a-fA-F]{1,64}|[0-9]{1,78}")

_HEX = re.compile(r"0x[0-9a-fA-F]*")

Frame = dict[str, Any]  # a call and those below it, as geth's callTracer writes them
Model = TypeVar("Model", bound=BaseModel)

is_hash = re.compile(r"0x[0-9a-fA-F]{64}").fullmatch


# What nodes and wallets also write, and execution does not depend on.
_UNUSED = {
    "type", "v", "r", "s", "yParity", "blockNumber", "blockTimestamp", "transactionIndex",
    "maxFeePerBlobGas", "data", "gasLimit", "creates", "publicKey", "raw",
}  # fmt: skip


class BadFrame(ValueError):
    """What is wrong with a call. The reader adds where it is."""


class UnknownFrame(BadFrame):
    """A well-formed call of a type that some chain has added."""


def geth_call(frame: Any) -> Call:
    if not isinstance(frame, dict):
        raise BadFrame("a call must be a JSON object")
    kind, error = _type(frame.get("type")), _error(frame)
    to = _address(frame, "to", needed=kind not in (CallType.CREATE, CallType.SELFDESTRUCT))
    return Call(
        kind,
        # Early versions of geth recorded nothing of a self-destruct but its type.
        _address(frame, "from", needed=kind is not CallType.SELFDESTRUCT or bool(to)),
        "" if kind is CallType.CREATE and error else to,
        quantity(frame, "value"),
        _data(frame, "input") or b"",
        _data(frame, "output"),
        error,
        frame.get(TAIL_CALL) is True,
    )


def parity_call(entry: Any) -> tuple[Call, list[int]]:
    """The call and its `traceAddress`."""
    if not isinstance(entry, dict) or not isinstance(action := entry.get("action"), dict):
        raise BadFrame("a trace must be a JSON object with an `action`")
    path, result = entry.get("traceAddress"), entry.get("result") or {}
    if not isinstance(path, list) or not set(map(type, path)) <= {int}:
        raise BadFrame("`traceAddress` must be a list of whole numbers")
    if not isinstance(result, dict):
        raise BadFrame("`result` must be a JSON object")
    kind, error = _type(action.get("callType") or entry.get("type")), _error(entry)
    if kind is CallType.SELFDESTRUCT:
        sender, heir = _address(action, "address"), _address(action, "refundAddress", needed=False)
        return Call(kind, sender, heir, quantity(action, "balance"), b"", None, error), path
    if kind is CallType.CREATE:
        to = "" if error else _address(result, "address", needed=False)
        given, output = _data(action, "init"), _data(result, "code")
    else:
        to = _address(action, "to")
        given, output = _data(action, "input"), _data(result, "output")
    sender, value = _address(action, "from"), quantity(action, "value")
    return Call(kind, sender, to, value, given or b"", output, error), path


def quantity(fields: dict[str, Any], key: str) -> int | None:
    given = fields.get(key)
    if given is None or (type(given) is int and 0 <= given < 2**256):
        return given
    if given == "0x":
        return 0
    if not isinstance(given, str) or not _QUANTITY.fullmatch(given):
        raise BadFrame(f"`{key}` must be a whole number, such as 0x1a")
    return int(given, 16 if given.startswith("0x") else 10)


def _type(name: Any) -> CallType:
    if not isinstance(name, str) or name.lower() not in _TYPES:
        fault = UnknownFrame if isinstance(name, str) else BadFrame
        raise fault(f"the call's type must be one of {', '.join(_TYPES)}")
    return _TYPES[name.lower()]


def _error(fields: dict[str, Any]) -> str | None:
    error = fields.get("error")
    return (error if isinstance(error, str) else "failed") if error else None


def _address(fields: dict[str, Any], key: str, needed: bool = True) -> str:
    text = fields.get(key)
    if not needed and text in (None, "", "0x"):
        return ""
    if not isinstance(text, str) or not _ADDRESS.fullmatch(text):
        raise BadFrame(f"`{key}` must be an address: 0x and 40 hex digits")
    return intern(text.lower())


def _data(fields: dict[str, Any], key: str) -> bytes | None:
    if (text := fields.get(key)) is None:
        return None
    try:
        return unhexlify(text.removeprefix("0x"))
    except (AttributeError, ValueError):
        raise BadFrame(f"`{key}` must be bytes in hex") from None


def read_number(given: Any, bits: int = 256) -> int:
    try:
        number = quantity({"number": given}, "number")
    except BadFrame:
        number = None
    if number is None or number >> bits:
        raise ValueError(f"must be a whole number of up to {bits} bits, such as 0x1a")
    return number


def read_bytes(given: Any, length: int | None = None) -> bytes:
    if not (isinstance(given, str) and _HEX.fullmatch(given)) or len(given) % 2:
        raise ValueError("must be 0x and pairs of hex digits")
    if length is not None and len(given) != 2 + 2 * length:
        raise ValueError(f"must be 0x and {2 * length} hex digits")
    return bytes.fromhex(given[2:])


def in_hex(data: bytes) -> str:
    return f"0x{data.hex()}"


Word = Annotated[int, BeforeValidator(read_number)]


Count = Annotated[int, BeforeValidator(partial(read_number, bits=63))]


Data = Annotated[bytes, BeforeValidator(read_bytes)]


Address = Annotated[bytes, BeforeValidator(partial(read_bytes, length=20))]


Hash = Annotated[bytes, BeforeValidator(partial(read_bytes, length=32))]


class RpcObject(BaseModel):
    """An object whose keys are in camel case. Those that no field names are dropped."""

    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


def read_as(kind: type[Model], given: Any, source: str) -> Model:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        place = "".join(f", {quoted(step)}" for step in problem["loc"])
        known = {"model_type": "must be a JSON object", "missing": "is missing"}
        reason = known.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        raise InputError(f"{source}{place}: {reason}.") from None


class Access(RpcObject):
    """An address and its storage keys in an access list."""

    address: Address
    storage_keys: tuple[Word, ...] = ()


class Authorisation(RpcObject):
    """An account's signed consent to run another's code (EIP-7702)."""

    chain_id: Word
    address: Address
    nonce: Word
    y_parity: Word = Field(validation_alias=AliasChoices("yParity", "v"))
    r: Word
    s: Word


class PendingTransaction(RpcObject):
    """A transaction to simulate."""

    sender: Address = Field(alias="from")
    to: Address | None = None  # None creates a contract
    value: Word = 0
    data: Data = Field(b"", validation_alias=AliasChoices("input", "data"))
    gas: Word | None = Field(None, validation_alias=AliasChoices("gas", "gasLimit"))
    nonce: Count | None = None
    chain_id: Word | None = None
    gas_price: Word | None = None
    max_fee_per_gas: Word | None = None
    max_priority_fee_per_gas: Word | None = None
    access_list: tuple[Access, ...] = ()
    authorization_list: tuple[Authorisation, ...] = ()
    blob_versioned_hashes: tuple[Hash, ...] = ()
    hash: Hash | None = None
    block_hash: Hash | None = None  # once it is included

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields = {key: value for key, value in given.items() if value is not None}
        if {"input", "data"} <= fields.keys() and fields["input"] != fields["data"]:
            raise ValueError("has both input and data, and they differ. Give one")
        return fields

    @property
    def id(self) -> str | None:
        return None if self.hash is None else in_hex(self.hash)

    @property
    def fee_cap(self) -> int:
        """The most that it pays for a unit of gas."""
        return (self.gas_price or 0) if self.max_fee_per_gas is None else self.max_fee_per_gas

    @property
    def tip_cap(self) -> int:
        is_legacy = self.max_fee_per_gas is None
        return self.fee_cap if is_legacy else self.max_priority_fee_per_gas or 0


class CallObject(PendingTransaction):
    """A pending transaction as JSON-RPC's call object.

    One that a user wrote. A misspelt key would simulate another transaction, so is refused.
    """

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="after")
    def _known_keys(self) -> Self:
        if unknown := sorted((self.model_extra or {}).keys() - _UNUSED):
            raise ValueError(f"has the key {unknown[0][:40]!r}, which no transaction has")
        return self
