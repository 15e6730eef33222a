"""The roles that `init` proposes, and the draft of them that each finder adds to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl

from frauddesk.config import Settings
from frauddesk.data.files.table import Table
from frauddesk.data.masking import quoted
from frauddesk.data.names import folded
from frauddesk.data.vocabulary import squashed
from frauddesk.errors import InputError
from frauddesk.roles.presets import Preset, recognise

_MOST_LISTED = 6
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class ProposedRoles:
    """The settings that `init` proposes, with its reasons and doubts."""

    settings: dict[str, Any]  # those that were found, beside those that were given
    reasons: dict[str, str]  # for each that was found
    doubts: list[str]  # each names the flag that settles it
    preset: str | None  # the export that the headers belong to
    guesses: tuple[str, ...] = ()  # the settings that a doubt is about

    def beside(self, given: dict[str, Any]) -> dict[str, Any]:
        """All the settings. What is given stands, but lists by column gain the other columns."""
        extended = [name for name in ("skip", "entity_kind") if given.get(name)]
        return self.settings | given | {name: self.settings[name] for name in extended}


class Draft:
    """Proposed roles while they are being found."""

    def __init__(self, table: Table, labels: Sequence[Table], given: Settings) -> None:
        self.table, self.labels, self.settings = table, labels, given
        self.preset: Preset | None = recognise(table.frame.columns)
        self._values = given.model_dump(exclude_defaults=True)
        self._reasons: dict[str, str] = {}
        self._doubts: list[str] = []
        self._guesses: list[str] = []

    def choose(self, setting: str, value: object, reason: str) -> None:
        self._values[setting], self._reasons[setting] = value, reason
        self.settings = Settings(**self._values)

    def propose(self, step: Callable[["Draft"], None]) -> None:
        """Take a step, and note its choices as guesses if stating them would silence its doubts.

        A config must not state those, because a setting that is given is never doubted.
        """
        chosen, doubted = len(self._reasons), len(self._doubts)
        with self.errors_as_doubts():
            step(self)
        choices, doubts = list(self._reasons)[chosen:], self._doubts[doubted:]
        if choices and doubts:
            stated = Draft(self.table, self.labels, self.settings)
            with stated.errors_as_doubts():
                step(stated)
            if not set(doubts) <= set(stated._doubts):
                self._guesses += choices

    def doubt(self, text: str) -> None:
        if text not in self._doubts:
            self._doubts.append(text)

    @contextmanager
    def errors_as_doubts(self) -> Iterator[None]:
        """What would stop a backtest need not stop a config from being written."""
        try:
            yield
        except InputError as error:
            self.doubt(str(error))

    def free(self, table: Table | None = None) -> list[str]:
        """The columns that have no role yet, of the transactions unless a `table` is given."""
        settings, used = self.settings, list(self.settings.ignore)
        if table is None:
            table = self.table
            roles = (settings.time, settings.id, settings.amount, settings.label)
            others = (settings.label_time, settings.currency, settings.sender, settings.receiver)
            for spelling in filter(None, (*roles, *others)):
                used += table.parts(spelling)
        taken = set(map(folded, [*used, *table.unusable, *table.secrets]))
        return [name for name in table.frame.columns if folded(name) not in taken]

    def from_preset(self, role: str) -> list[str]:
        """The columns in which the recognised export keeps a role, best first."""
        return matching(self.preset.roles.get(role, ()), self.free()) if self.preset else []

    @property
    def preset_reason(self) -> str:
        return f"The headers are those of this export: {self.preset.name}." if self.preset else ""

    def finished(self) -> ProposedRoles:
        preset = self.preset.name if self.preset else None
        return ProposedRoles(
            self._values, self._reasons, self._doubts, preset, tuple(self._guesses)
        )


def matching(headers: Iterable[str], columns: Iterable[str]) -> list[str]:
    """The columns that have these headers, however they are spelled."""
    by_spelling = {squashed(name): name for name in columns}
    return [by_spelling[key] for key in map(squashed, headers) if key in by_spelling]


def nearly_all(passed: pl.Series) -> bool:
    """Whether a test holds for all cells but the few that broken rows account for."""
    return passed.sum() >= _NEARLY_ALL * len(passed) > 0


def common(values: pl.Series) -> pl.Series:
    """The most frequent values, as many as it takes to cover nearly all cells."""
    counts = values.alias("cell").value_counts().sort("count", "cell", descending=True)
    before = counts["count"].cum_sum() - counts["count"]
    return counts["cell"].filter(before < _NEARLY_ALL * len(values))


def listed(names: Sequence[str]) -> str:
    shown = [quoted(name) for name in names[:_MOST_LISTED]]
    if len(names) > _MOST_LISTED:
        shown.append(f"{len(names) - _MOST_LISTED} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
