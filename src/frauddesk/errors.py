"""The errors that are no fault of ours: wrong input, and a database that is away."""

from collections.abc import Iterable
from typing import NamedTuple, Self


class Doubt(NamedTuple):
    """What a file leaves open, for a page that asks where a command would name a flag."""

    setting: str  # that would settle it
    values: tuple[str, ...]  # to choose among, or the cells whose meaning is unknown
    column: str


class InputError(ValueError):
    """Wrong input. The message names the file, column or row, and the fix."""

    doubt: Doubt | None = None

    def settled_by(self, setting: str, values: Iterable[str] = (), column: str = "") -> Self:
        self.doubt = Doubt(setting, tuple(values), column)
        return self


class UnavailableError(Exception):
    """The service can't use its database just now. Sending the request again is safe."""
