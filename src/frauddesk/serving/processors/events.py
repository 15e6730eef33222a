"""What a processor's event says of a payment, in the same words for every processor."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from frauddesk.data.events import FieldError
from frauddesk.data.events.reader import read_id
from frauddesk.store import disputes
from frauddesk.store.processor_events import PaymentNews

_LONGEST_REASON = 200


class SignatureError(Exception):
    """A message is not the processor's, or not a fresh one."""


@dataclass(frozen=True)
class Complaint:
    """A dispute, a fraud warning, or something short of a dispute that may tell of a fraud.

    An `inquiry` is a fraud if its reason says so, and a `report` is the merchant's word for one.
    """

    kind: disputes.Kind | Literal["inquiry", "report"]
    at: datetime | None
    reference: str = ""  # the processor's id for it
    reasons: tuple[str, ...] | None = None  # a scheme's code first; None if it tells only a result
    result: disputes.Result | None = None
    result_at: datetime | None = None


@dataclass(frozen=True)
class ProcessorEvent:
    """One event whose signature held. Nothing else of the message is kept."""

    live: bool
    news: PaymentNews | None = None  # None for an event that is of no use here
    complaint: Complaint | None = None


def within(value: Any, *path: str) -> Any:
    """The part of a JSON value at a path, or None. Its shape changes with the API's version."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *path: str) -> str:
    found = within(value, *path)
    return found if isinstance(found, str) else ""


def id_at(value: Any, *path: str) -> str | None:
    """Spelled as the API would read it. One that the API would refuse can match nothing."""
    if (text := text_at(value, *path)) and text.isprintable():
        with suppress(FieldError):
            return read_id("id", text)
    return None


def reasons_of(*texts: str) -> tuple[str, ...]:
    tidy = (" ".join(text.replace("\0", " ").split()) for text in texts)
    return tuple(text for text in tidy if 0 < len(text) <= _LONGEST_REASON)
