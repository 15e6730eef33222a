"""What all replicas must agree on. Each write reads it afresh, once it has its turn."""

from dataclasses import dataclass
from typing import Self

import orjson
import sqlalchemy as sa

from frauddesk.errors import InputError
from frauddesk.policy.capacity import Leap
from frauddesk.store.sql import select_among, set_fact

_MODEL, _SETTINGS, _LEAP = _NAMES = ("serving", "shared settings", "leap")
_FACTS = "SELECT name, value FROM facts WHERE name IN"


@dataclass(frozen=True)
class Accord:
    model: str  # that decides now, which lags a promotion until the replicas are ready
    settings: dict[str, str]  # see `Serving.shared`
    leap: Leap | None  # the review place that the next transaction may give back

    @classmethod
    def read(cls, connection: sa.Connection) -> Self:
        facts = dict(select_among(connection, _FACTS, _NAMES))
        settings, leap = orjson.loads(facts.get(_SETTINGS, "{}")), facts.get(_LEAP)
        return cls(facts.get(_MODEL, ""), settings, Leap(*orjson.loads(leap)) if leap else None)

    def check(self, settings: dict[str, str]) -> None:
        for name, own in settings.items():
            if (theirs := self.settings.get(name, own)) != own:
                raise InputError(
                    f"The other replicas run with {theirs}, and this one with {own}. "
                    "Give it the same, or stop them all to change that."
                )


def set_model(connection: sa.Connection, model: str) -> None:
    set_fact(connection, _MODEL, model)


def set_settings(connection: sa.Connection, settings: dict[str, str]) -> None:
    set_fact(connection, _SETTINGS, orjson.dumps(settings).decode())


def set_leap(connection: sa.Connection, leap: Leap | None) -> None:
    set_fact(connection, _LEAP, orjson.dumps(list(leap)).decode() if leap else "")
