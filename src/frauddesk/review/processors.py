"""What the desk shows of the processors' webhooks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import sqlalchemy as sa

from frauddesk.config.serving import PROCESSORS, processor_secrets
from frauddesk.data.joining.reasons import means_fraud
from frauddesk.data.schema import Labelling
from frauddesk.store import processor_events
from frauddesk.store.processor_events import Reception


@dataclass(frozen=True)
class ProcessorState:
    """One processor's endpoint."""

    name: str
    variable: str
    on: bool  # in this replica
    reception: Reception
    waiting: int


@dataclass(frozen=True)
class ProcessorOverview:
    """When each processor was last heard from, and what could not be used."""

    states: list[ProcessorState]
    waiting: Sequence[Any]  # the first of them
    unknown_reasons: dict[str, int]  # and how many disputes have each

    @classmethod
    def read(cls, connection: sa.Connection, labelling: Labelling | None, most: int) -> Self:
        counts, on = processor_events.count_waiting(connection), processor_secrets()
        states = [
            ProcessorState(
                name,
                variable,
                name in on,
                processor_events.reception(connection, name),
                counts[name],
            )
            for name, variable in PROCESSORS.items()
        ]
        reasons = processor_events.other_reasons(connection, [*PROCESSORS])
        lists = labelling or Labelling()
        unknown = {text: n for text, n in reasons.items() if means_fraud(text, lists) is None}
        return cls(states, processor_events.list_waiting(connection, most), unknown)
