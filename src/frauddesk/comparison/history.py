"""The selection history: a line for each look at a test period, kept with the output."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from frauddesk.arrays import Ints
from frauddesk.data.dataset import Dataset
from frauddesk.errors import InputError
from frauddesk.metrics.figures import Figures
from frauddesk.wording import counted

_MARKS = 16

HISTORY_NAME = "selection-history.jsonl"


class Look(BaseModel, frozen=True):
    """One line of the selection history."""

    version: Literal[1] = 1
    at: str
    command: str
    model: str
    models: int  # how many were scored on the period
    test_from: str
    test_to: str
    fingerprint: str
    # Times spread over the period, each with its number of rows. They still identify the period
    # after the export has grown, its labels have changed or other columns are read.
    marks: tuple[tuple[int, int], ...] = Field(min_length=1)


def marks_of(time: Ints) -> tuple[tuple[int, int], ...]:
    picked = np.unique(time[np.linspace(0, len(time) - 1, _MARKS).astype(int)])
    return tuple(zip(picked.tolist(), _rows_at(time, picked).tolist(), strict=True))


def count_looks(history: Sequence[Look], now: Look, time: Ints) -> Figures:
    """The use of `now`'s test period, itself included. `time` is that of all the transactions."""
    earlier = [look for look in history if _overlaps(look, now, time)]
    others = sum(look.marks != now.marks for look in earlier)
    models = sum(look.models for look in [*earlier, now])
    sentence = "This is the first use of this test period in this folder's history."
    if earlier:
        partly = f" ({others} of them on a period that overlaps it)" if others else ""
        sentence = (
            f"This test period has been used {len(earlier) + 1} times{partly}, to score "
            f"{counted(models, 'model')}. The more you choose by it, the more it flatters: "
            "confirm on a later period."
        )
    return {
        "count": len(earlier) + 1,
        "overlapping": others,
        "models": models,
        "sentence": sentence,
        "earlier": [look.model_dump(exclude={"version", "marks"}) for look in earlier[-20:]],
    }


def _overlaps(look: Look, now: Look, time: Ints) -> bool:
    if look.marks[0][0] > now.marks[-1][0] or look.marks[-1][0] < now.marks[0][0]:
        return False
    moments, rows = np.array(look.marks).T
    covered = (time[0] <= moments) & (moments <= time[-1])
    return bool(2 * (_rows_at(time, moments) == rows)[covered].sum() >= max(covered.sum(), 1))


def _rows_at(time: Ints, moments: Ints) -> Ints:
    return time.searchsorted(moments, "right") - time.searchsorted(moments)


@dataclass(frozen=True)
class PendingLook:
    """A run's look at its test period, to be entered in the history of wherever it is saved."""

    look: Look
    time: Ints  # of every transaction

    @classmethod
    def of(
        cls, dataset: Dataset, fingerprint: str, command: str, model: str, models: int = 1
    ) -> Self:
        transactions = dataset.transactions
        test = transactions.time[dataset.test]
        look = Look(
            at=datetime.now(UTC).isoformat(timespec="seconds"),
            command=command,
            model=model,
            models=models,
            test_from=transactions.clock.show(test[0]),
            test_to=transactions.clock.show(test[-1]),
            fingerprint=fingerprint,
            marks=marks_of(test),
        )
        return cls(look, transactions.time)

    def count(self, out: Path) -> Figures:
        return count_looks(read_history(out), self.look, self.time)

    def enter(self, out: Path) -> None:
        with (out / HISTORY_NAME).open("a", encoding="utf-8") as history:
            history.write(self.look.model_dump_json() + "\n")


def read_history(out: Path) -> list[Look]:
    """The looks of a folder and of the folders in it. If it lies in a folder that has a history,
    as `frauddesk-out/compare` does, those of that folder and of all the folders in that."""
    out = out.resolve()
    roots = [out, out.parent] if (out.parent / HISTORY_NAME).is_file() else [out]
    paths = {path for root in roots for at in ("", "*/") for path in root.glob(at + HISTORY_NAME)}
    return sorted((look for path in sorted(paths) for look in _read(path)), key=lambda x: x.at)


def _read(path: Path) -> list[Look]:
    try:
        return [Look.model_validate_json(line) for line in path.read_bytes().splitlines() if line]
    except (OSError, ValidationError):
        raise InputError(
            f"The selection history {path} is damaged, or comes from a newer frauddesk. Restore "
            "it, upgrade frauddesk, or choose another --out."
        ) from None
