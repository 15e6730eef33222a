"""A transaction to simulate, in the fields of JSON-RPC's call object."""

import re
from typing import Any, Self

from pydantic import AliasChoices, ConfigDict, Field, model_validator

from frauddesk.chain.quantities import Address, Count, Data, Hash, Word, Written, in_hex

is_hash = re.compile(r"0x[0-9a-fA-F]{64}").fullmatch


class Access(Written):
    address: Address
    storage_keys: tuple[Word, ...] = ()


class Authorisation(Written):
    """An account's signed consent to run another's code (EIP-7702)."""

    chain_id: Word
    address: Address
    nonce: Word
    y_parity: Word = Field(validation_alias=AliasChoices("yParity", "v"))
    r: Word
    s: Word


class Pending(Written):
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


class Call(Pending):
    """One that a user wrote. A misspelt key would simulate another transaction, so is refused."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="after")
    def _known_keys(self) -> Self:
        if unknown := sorted((self.model_extra or {}).keys() - _UNUSED):
            raise ValueError(f"has the key {unknown[0][:40]!r}, which no transaction has")
        return self


# What nodes and wallets also write, and execution does not depend on.
_UNUSED = {
    "type", "v", "r", "s", "yParity", "blockNumber", "blockTimestamp", "transactionIndex",
    "maxFeePerBlobGas", "data", "gasLimit", "creates", "publicKey", "raw",
}  # fmt: skip
