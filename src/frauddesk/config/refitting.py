"""Settings for refits, and for learning what declines hide."""

from typing import Literal

from pydantic import Field, field_validator

from frauddesk.config.durations import Duration, parse_duration
from frauddesk.config.section import Section

REFIT_WINDOW = "365d"
_MOST_MONEY = 1e12


class Refitting(Section):
    train_window: Duration | None = Field(
        None, description=f"Learn from rows this recent; for a refit, {REFIT_WINDOW} by default."
    )
    refit_every: Duration | None = Field(
        None, description="In a backtest, also price refitting this often, such as 30d."
    )
    refit_promote: Literal["always", "if-better"] = Field(
        "always", description="Whether a backtest's refit serves at once or must win in shadow."
    )
    let_through: float = Field(
        0, ge=0, le=1, description="Share of the model's declines to let through at random."
    )
    let_through_to: Literal["review", "approve"] = Field(
        "review", description="What becomes of a decline that is let through."
    )
    let_through_max: float = Field(
        250, gt=0, le=_MOST_MONEY, description="Most that one of those may lose if it is fraud."
    )
    let_through_daily: float = Field(
        1000, gt=0, le=_MOST_MONEY, description="Most that a day's may lose if all are fraud."
    )

    @field_validator("train_window", "refit_every")
    @classmethod
    def _lasts(cls, length: str | None) -> str | None:
        if length is not None and not parse_duration(length):
            raise ValueError("give a duration longer than zero, such as 30d")
        return length
