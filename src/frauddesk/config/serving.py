"""Settings of the service. They describe one deployment, so they are not in `frauddesk.toml`."""

import re
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, field_validator

from frauddesk.config.desk import NO_CUSTOMER, Reviewing
from frauddesk.config.durations import SECOND, Duration, describe_duration, parse_duration
from frauddesk.config.onchain import OnChain
from frauddesk.config.problems import refusal
from frauddesk.errors import InputError

DEFAULT_DATABASE = "frauddesk.db"
DEFAULT_LATENESS = "7d"
DEFAULT_KEEP_ALIVE = "75s"  # most load balancers keep an idle connection for 60
DEFAULT_REQUEST_TIMEOUT = "30s"
DATABASE_VARIABLE = "FRAUDDESK_DB"
API_KEY_VARIABLE = "FRAUDDESK_API_KEY"
CARD_KEY_VARIABLE = "FRAUDDESK_CARD_KEY"


class Serving(Reviewing, OnChain):
    db: str = Field(DEFAULT_DATABASE, repr=False)
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)
    path_prefix: str = ""
    keep_alive: Duration = DEFAULT_KEEP_ALIVE
    request_timeout: Duration = DEFAULT_REQUEST_TIMEOUT
    shadow: bool = False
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
