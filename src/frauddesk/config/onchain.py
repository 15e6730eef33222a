"""Settings for simulating on-chain transactions, and for following them at the desk."""

from typing import Literal, get_args

from pydantic import Field, field_validator

from frauddesk.config.section import Section
from frauddesk.config.urls import is_web_address

NODE_VARIABLE = "FRAUDDESK_NODE"
DEFAULT_MAX_GAS = 50_000_000
DEFAULT_MAX_DEPTH = 1024  # the EVM's own limit
DEFAULT_MAX_READS = 5_000
DEFAULT_MAX_SECONDS = 10.0
DEFAULT_CONFIRMATIONS = 64

Fork = Literal[
    "frontier", "homestead", "tangerine_whistle", "spurious_dragon", "byzantium", "constantinople",
    "petersburg", "istanbul", "berlin", "london", "paris", "shanghai", "cancun", "prague", "osaka",
]  # fmt: skip
FORKS: tuple[Fork, ...] = get_args(Fork)


class Simulating(Section):
    node: str | None = Field(None, repr=False)  # a URL may hold a key
    fork: Fork | None = None
    max_gas: int = Field(DEFAULT_MAX_GAS, ge=21_000, le=10**9)
    max_depth: int = Field(DEFAULT_MAX_DEPTH, ge=0, le=DEFAULT_MAX_DEPTH)
    max_reads: int = Field(DEFAULT_MAX_READS, ge=1)
    max_seconds: float = Field(DEFAULT_MAX_SECONDS, gt=0, le=3_600)

    @field_validator("node")
    @classmethod
    def _node_address(cls, url: str | None) -> str | None:
        if url is not None and not is_web_address(url):
            raise ValueError("give the node's HTTP address, such as http://127.0.0.1:8545")
        return url


class OnChain(Simulating):
    confirmations: int = Field(DEFAULT_CONFIRMATIONS, ge=1, le=10**9)
    chain_only: bool = False
