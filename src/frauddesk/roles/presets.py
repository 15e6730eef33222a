"""The exports of known payment providers, as described in `exports/*.toml`."""

import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from pydantic import BaseModel

from frauddesk.data.names import folded
from frauddesk.data.vocabulary import squashed


class Preset(BaseModel, frozen=True, extra="forbid"):
    """One kind of export. Headers match whatever their letter case, accents and punctuation."""

    name: str
    signature: tuple[str | tuple[str, ...], ...]  # headers it always has; a list is "one of"
    telltales: tuple[str, ...]  # headers that, spelled just so, other systems don't have
    roles: dict[str, tuple[str, ...]]  # setting to the headers that may hold it, best first
    entities: tuple[str, ...] = ()
    fixed: dict[str, str] = {}  # settings that are the same for every such export
    declined: dict[str, tuple[str, ...]] = {}  # header to the values that mark a declined payment
    approved: dict[str, tuple[str, ...]] = {}  # header to the only values that mark no refusal
    # Headers to values, in which * is any text. A row counts if it has one of each header's
    # `payments`, and none of the `not_payments`.
    payments: dict[str, tuple[str, ...]] = {}
    not_payments: dict[str, tuple[str, ...]] = {}
    refunds: dict[str, tuple[str, ...]] = {}
    after_decision: tuple[str, ...] = ()  # headers that are filled in or changed later

    def fills_in_later(self, column: str) -> bool:
        return squashed(column) in map(squashed, self.after_decision)

    def lacks(self, present: set[str]) -> int:
        """How many headers of the signature are not among these squashed ones."""
        return sum(present.isdisjoint(map(squashed, choice)) for choice in self._choices)

    def knows(self, present: set[str]) -> int:
        """How many of these squashed headers belong to the export."""
        lists = (
            *self._choices, *self.roles.values(), self.telltales, self.entities, self.declined,
            self.approved, self.payments, self.refunds, self.after_decision,
        )  # fmt: skip
        return len(present & {squashed(header) for headers in lists for header in headers})

    @property
    def _choices(self) -> list[tuple[str, ...]]:
        return [(entry,) if isinstance(entry, str) else entry for entry in self.signature]


def recognise(headers: Iterable[str]) -> Preset | None:
    """The first preset whose whole signature is among the headers, or else the nearest.

    People choose an export's columns, so one or two may be missing. The file must then have a
    telltale, and two more of the export's headers in place of each that it lacks.
    """
    headers = list(headers)
    present, exact = set(map(squashed, headers)), set(map(folded, headers))
    if whole := [preset for preset in presets() if not preset.lacks(present)]:
        return whole[0]
    near = [
        preset
        for preset in presets()
        if (lacking := preset.lacks(present)) <= (len(preset.signature) - 1) // 2
        and preset.knows(present) >= len(preset.signature) + lacking
        and not exact.isdisjoint(map(folded, preset.telltales))
    ]
    return max(near, key=lambda one: (-one.lacks(present), one.knows(present)), default=None)


@cache
def presets() -> tuple[Preset, ...]:
    folder = files(__package__).joinpath("exports")
    return tuple(
        Preset(**entry)
        for file in sorted(folder.iterdir(), key=lambda file: file.name)
        if file.name.endswith(".toml")
        for entry in tomllib.loads(file.read_text(encoding="utf-8"))["preset"]
    )
