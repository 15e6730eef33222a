"""Settings that shape a fit: its periods, features, model and refits."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, field_validator, model_validator

from frauddesk.config.durations import Duration, parse_duration
from frauddesk.config.section import Names, Section, as_list

# TOML and Python may give a date or a number; the data's own clock reads the text later.
Moment = Annotated[str, BeforeValidator(str)]

ModelKind = Literal["auto", "trees", "linear", "anomaly", "forest", "xgboost", "catboost", "none"]

# The least and the most of each parameter. They mean the same in every library.
PARAMETER_RANGES = {
    "leaves": (2, 1024),
    "rounds": (1, 5000),
    "learning_rate": (0.001, 1),
    "l2": (0.001, 100_000),
    "feature_share": (0.01, 1),
}
WHOLE_PARAMETERS = ("leaves", "rounds")
PARAMETERS_OF = {
    "linear": ("l2",),
    "trees": tuple(PARAMETER_RANGES),
    "xgboost": tuple(PARAMETER_RANGES),
    "catboost": tuple(PARAMETER_RANGES),
    "forest": ("leaves", "rounds", "feature_share"),
}

Balance = Literal["none", "weights", "downsample", "smote"]

MOST_PERIODS = 24
HUB = 50
_MOST_SNAPSHOTS_A_WINDOW = 200  # each transaction is read once for each

REFIT_WINDOW = "365d"
_MOST_MONEY = 1e12


class Periods(Section):
    """Settings that place the label delay and the test period in time."""

    label_delay: Duration | None = Field(
        None, description="Time after which no report means legitimate, such as 30d."
    )
    train_from: Moment | None = Field(
        None, description="Learn from rows since this time; earlier ones serve only as history."
    )
    test_from: Moment | None = Field(
        None, description="Start of the test period; by default the last fifth of the matured rows."
    )
    periods: int | None = Field(
        None,
        ge=1,
        le=MOST_PERIODS,
        description="Test this many periods in a row, each with a model fitted before it.",
    )
    as_of: Moment | None = Field(
        None, description="End of the data; by default its last transaction or report."
    )


def _as_tables(value: Any) -> list[Any]:
    """Python callers pass feature objects, and TOML holds the same declarations as tables."""
    return [item.model_dump() if isinstance(item, BaseModel) else item for item in as_list(value)]


class Learning(Section):
    """Settings that shape the features and the model."""

    features: Annotated[tuple[dict[str, Any], ...], BeforeValidator(_as_tables)] = Field(
        (), description="Your own feature declarations, used beside the default ones."
    )
    without: Names = Field((), description="Group of default features to leave out.")
    model: ModelKind = Field(
        "auto", description="The kind of model; auto is a blend, and none leaves it to the rules."
    )
    own_score: str | None = Field(
        None, description="Column of your own model's scores, to price in place of a fit."
    )
    parameters: dict[str, float] = Field(
        {}, description=f"Fit one --model with these, not a blend: {', '.join(PARAMETER_RANGES)}."
    )
    only: Names = Field((), description="Feature that the model may use; by default all.")
    balance: Balance = Field("none", description="How training makes up for fraud being rare.")
    amount_weights: bool = Field(False, description="Weight training rows by their amount.")
    seed: int = Field(0, ge=0, lt=2**31, description="Seed of every random choice.")

    @property
    def model_is_fixed(self) -> bool:
        """Whether the settings name one model, in place of the default blend."""
        return bool(self.parameters) or self.model in ("linear", "forest", "xgboost", "catboost")

    @model_validator(mode="after")
    def _parameters_suit_the_model(self) -> Self:
        if self.parameters and self.model not in PARAMETERS_OF:
            raise ValueError(f"parameters need a --model, one of {', '.join(PARAMETERS_OF)}")
        for name, value in self.parameters.items():
            if name not in PARAMETERS_OF[self.model]:
                known = ", ".join(PARAMETERS_OF[self.model])
                raise ValueError(f"--model {self.model} has no parameter {name}, only {known}")
            least, most = PARAMETER_RANGES[name]
            kind = "whole number" if name in WHOLE_PARAMETERS else "number"
            if not least <= value <= most or (name in WHOLE_PARAMETERS and value % 1):
                raise ValueError(f"the parameter {name} takes a {kind} from {least} to {most}")
        return self


def check_snapshots(every: str, window: str) -> None:
    if not 0 < parse_duration(window) <= _MOST_SNAPSHOTS_A_WINDOW * parse_duration(every):
        raise ValueError(
            f"the graph's window must be longer than zero and hold at most "
            f"{_MOST_SNAPSHOTS_A_WINDOW} snapshots, and {window} with one every {every} does not"
        )


class Network(Section):
    """Settings for links between entities and between transactions."""

    sender: str | None = Field(None, description="Column of the account that a transfer leaves.")
    receiver: str | None = Field(None, description="Column of the account that a transfer enters.")
    edges: Annotated[tuple[Path, ...], BeforeValidator(as_list)] = Field(
        (), description="File of links between transactions: two columns of their ids."
    )
    edge_from: str | None = Field(None, description="Column of the id at which an edge starts.")
    edge_to: str | None = Field(None, description="Column of the id at which an edge ends.")
    graph: bool = Field(False, description="Add measures of the whole graph of entities.")
    graph_every: Duration = Field("1d", description="Time between snapshots of the graph.")
    graph_window: Duration = Field("30d", description="How far back a snapshot reaches.")
    hub: int = Field(HUB, ge=1, description="Most neighbours through which a graph is joined.")

    @model_validator(mode="after")
    def _network_is_whole(self) -> Self:
        if bool(self.sender) != bool(self.receiver):
            raise ValueError("give both --sender and --receiver, or neither")
        if bool(self.edge_from) != bool(self.edge_to):
            raise ValueError("give both --edge-from and --edge-to, or neither")
        check_snapshots(self.graph_every, self.graph_window)
        return self


class Refitting(Section):
    """Settings for refits, and for learning what declines hide."""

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
