"""Settings for links between entities and between transactions."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from frauddesk.config.durations import Duration, parse_duration
from frauddesk.config.section import Section, as_list

HUB = 50
_MOST_SNAPSHOTS_A_WINDOW = 200  # each transaction is read once for each


def check_snapshots(every: str, window: str) -> None:
    if not 0 < parse_duration(window) <= _MOST_SNAPSHOTS_A_WINDOW * parse_duration(every):
        raise ValueError(
            f"the graph's window must be longer than zero and hold at most "
            f"{_MOST_SNAPSHOTS_A_WINDOW} snapshots, and {window} with one every {every} does not"
        )


class Network(Section):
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
