"""The selection history: a line for each look at a test period, kept with the output."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from frauddesk.arrays import Ints
from frauddesk.data.dataset import Dataset
from frauddesk.errors import InputError
from frauddesk.evaluation.comparison.looks import Look, count_looks, marks_of
from frauddesk.evaluation.evidence import Figures

HISTORY_NAME = "selection-history.jsonl"


@dataclass(frozen=True)
class Viewing:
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
