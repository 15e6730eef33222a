"""The schemes' thresholds as dated data: the package's own, or the text that the team has saved."""

import tomllib
from datetime import date
from importlib.resources import files
from typing import Literal, Self

import sqlalchemy as sa
from pydantic import Field, ValidationError

from frauddesk.config.reading import Values
from frauddesk.config.section import Section
from frauddesk.errors import InputError
from frauddesk.store import audit
from frauddesk.store.sql import fact, set_fact

Programme = Literal["VAMP", "ECM"]

LONGEST_TEXT = 20_000
_SAVED = "scheme thresholds"


class Threshold(Section):
    """One level of a monitoring programme, from a date on."""

    programme: Programme
    level: str = Field(min_length=1, max_length=60)
    since: date
    ratio: float = Field(gt=0, le=1)
    count: int = Field(0, ge=0, le=10**9)


class CardPresent(Section):
    """The values of one column that mean that the card was present."""

    column: str
    values: Values


class Thresholds(Section):
    """The thresholds, and how to tell which payments they apply to."""

    thresholds: tuple[Threshold, ...]
    warn_at: float = Field(0.75, gt=0, le=1)
    scheme_column: str | None = None
    card_present: CardPresent | None = None

    @classmethod
    def read(cls, text: str) -> Self:
        if len(text) > LONGEST_TEXT:
            raise InputError(f"The thresholds are over the limit of {LONGEST_TEXT:,} characters.")
        try:
            return cls.model_validate(tomllib.loads(text))
        except ValidationError as error:
            problem = error.errors()[0]
            place = (str(part + 1 if isinstance(part, int) else part) for part in problem["loc"])
            raise InputError(f"In the thresholds, {', '.join(place)}: {problem['msg']}.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"The thresholds are not valid TOML: {error}.") from None

    def in_force(self, programme: Programme, day: date) -> list[Threshold]:
        """The lowest first."""
        own = (one for one in self.thresholds if one.programme == programme and one.since <= day)
        latest = {one.level: one for one in sorted(own, key=lambda one: one.since)}
        return sorted(latest.values(), key=lambda one: one.ratio)


def saved_text(connection: sa.Connection) -> str:
    return fact(connection, _SAVED) or files(__package__).joinpath("schemes.toml").read_text(
        "utf-8"
    )


def save(connection: sa.Connection, text: str, by: str) -> None:
    """An empty text brings back the package's own."""
    set_fact(connection, _SAVED, text)
    audit.record(connection, by, "change scheme thresholds", "" if text else "to the defaults")
