"""Settings of the service. They describe one deployment, so they are not in `frauddesk.toml`."""

import os
import re
from pathlib import Path
from typing import Any, Literal, get_args
from urllib.parse import urlsplit

from pydantic import Field, ValidationError, field_validator

from frauddesk.config.durations import SECOND, Duration, describe_duration, parse_duration
from frauddesk.config.section import Section, refusal
from frauddesk.errors import InputError

DEFAULT_DEADLINE = "24h"
DEFAULT_LAPSE = "15m"
NO_CUSTOMER = "none"
WEBHOOK_SECRET_VARIABLE = "FRAUDDESK_WEBHOOK_SECRET"
CHAT_WEBHOOK_VARIABLE = "FRAUDDESK_CHAT_WEBHOOK"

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

DEFAULT_DATABASE = "frauddesk.db"
DEFAULT_LATENESS = "7d"
DEFAULT_KEEP_ALIVE = "75s"  # most load balancers keep an idle connection for 60
DEFAULT_REQUEST_TIMEOUT = "30s"
DATABASE_VARIABLE = "FRAUDDESK_DB"
API_KEY_VARIABLE = "FRAUDDESK_API_KEY"
CARD_KEY_VARIABLE = "FRAUDDESK_CARD_KEY"
STRIPE_SECRET_VARIABLE = "FRAUDDESK_STRIPE_SECRET"
ADYEN_KEY_VARIABLE = "FRAUDDESK_ADYEN_HMAC_KEY"
# Each with the variable that holds its secret.
PROCESSORS = {"stripe": STRIPE_SECRET_VARIABLE, "adyen": ADYEN_KEY_VARIABLE}


def processor_secrets() -> dict[str, list[str]]:
    """Those of each processor that has any. Commas part several, as while one replaces another."""
    given = {name: os.environ.get(variable, "") for name, variable in PROCESSORS.items()}
    return {
        name: parts for name, text in given.items() if (parts := text.replace(",", " ").split())
    }


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        named = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # whose message would quote part of the URL
        return False
    return named and url.isascii() and url.isprintable() and " " not in url


class Reviewing(Section):
    """Settings of the review desk."""

    customer: str | None = None
    review_deadline: Duration = DEFAULT_DEADLINE
    claim_lapse: Duration = DEFAULT_LAPSE
    webhook: str | None = Field(None, repr=False)  # a URL may hold a token
    chat_webhook: str | None = Field(None, repr=False)
    retention: Duration | None = None

    @field_validator("review_deadline", "claim_lapse", "retention")
    @classmethod
    def _longer_than_zero(cls, duration: str | None) -> str | None:
        if duration is not None and not parse_duration(duration):
            raise ValueError("it must be longer than zero")
        return duration

    @field_validator("webhook", "chat_webhook")
    @classmethod
    def _web_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if not is_web_address(url):
            raise ValueError("give a URL such as https://shop.example.com/frauddesk")
        if urlsplit(url).username is not None:
            raise ValueError("leave out the user and password, and check the signature instead")
        return url


class Simulating(Section):
    """Settings for simulating on-chain transactions."""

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
    """Settings for following on-chain alerts at the desk."""

    confirmations: int = Field(DEFAULT_CONFIRMATIONS, ge=1, le=10**9)
    chain_only: bool = False


class Serving(Reviewing, OnChain):
    """Settings of one deployment of the service."""

    db: str = Field(DEFAULT_DATABASE, repr=False)
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)
    path_prefix: str = ""
    keep_alive: Duration = DEFAULT_KEEP_ALIVE
    request_timeout: Duration = DEFAULT_REQUEST_TIMEOUT
    shadow: bool = False
    test_events: bool = False  # whether to record those from a processor's test mode
    lateness: Duration = DEFAULT_LATENESS
    card_key_file: Path | None = None
    renamed: dict[str, str] = Field(default={})  # from columns' old names to the bundle's
    added: tuple[str, ...] = ()  # columns that the bundle needs, and callers now send

    @field_validator("path_prefix")
    @classmethod
    def _plain_path(cls, given: str) -> str:
        prefix = f"/{given.removeprefix('/')}".removesuffix("/")
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", prefix, re.ASCII):
            raise ValueError("it must be a path of letters, digits, - and _, such as /fraud")
        return prefix

    @field_validator("keep_alive", "request_timeout")
    @classmethod
    def _at_least_a_second(cls, duration: str) -> str:
        if parse_duration(duration) < SECOND:
            raise ValueError("it must be at least 1s")
        return duration

    def shared(self, customer: tuple[str, ...]) -> dict[str, str]:
        """Those that replicas must have alike, in words. The rest can change one by one."""
        kept = self.retention and describe_duration(parse_duration(self.retention))
        return {
            "customer": f"--customer {'+'.join(customer) or NO_CUSTOMER}",
            "shadow": "--shadow" if self.shadow else "no --shadow",
            "webhook": "a --webhook" if self.webhook else "no --webhook",
            "chat_webhook": "a --chat-webhook" if self.chat_webhook else "no --chat-webhook",
            "retention": f"a --retention of {kept}" if kept else "no --retention",
            "node": "a --node" if self.node else "no --node",
            "confirmations": f"--confirmations {self.confirmations}",
        }


def read_renames(written: list[str] | None) -> dict[str, str]:
    pairs = [one.partition("=")[::2] for one in written or ()]
    if not all(map(all, pairs)) or len(dict(pairs)) < len(set(pairs)):
        raise InputError("--renamed takes OLD=NEW, such as card=card_id, once for each column.")
    return dict(pairs)


def serving_settings(**given: Any) -> Serving:
    try:
        return Serving(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        raise refusal(error.errors()[0], Serving.model_fields) from None
