"""Time-ordered splits for the user's own models, with the labels that were known at each start."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import clone

from frauddesk.arrays import Floats, Ints
from frauddesk.config.durations import describe_duration
from frauddesk.data.dataset import Dataset
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNKNOWN
from frauddesk.errors import InputError
from frauddesk.notebook import Card
from frauddesk.wording import counted


@dataclass(frozen=True)
class _Split:
    """One fit and the period that it serves. Rows are positions in the feature table."""

    train: Ints
    judged: Ints  # the period's rows that have a label to count
    served: Ints  # all of them, up to the next fit


@dataclass(frozen=True, repr=False, eq=False)
class TimeSplits:
    """Folds before the test period, for scikit-learn's `cv`, and the test period itself."""

    _folds: tuple[_Split, ...]
    _last: _Split
    _rows: int
    periods: pl.DataFrame  # each fold's and the test period's start, rows and frauds

    @classmethod
    def of(cls, dataset: Dataset, folds: int) -> Self:
        transactions, timeline, outcomes = dataset.transactions, dataset.timeline, dataset.outcomes
        if outcomes is None:
            raise InputError("Splits need outcomes. Give label or labels.")
        time, clock = transactions.time, transactions.clock
        place = transactions.row.argsort().argsort()
        first = 0 if timeline.train_from is None else transactions.count_before(timeline.train_from)
        final = outcomes.known_before(timeline.end)

        def settled(moment: int) -> Ints:
            """The table has each row's last label, so a row that had another then is left out."""
            rows = np.flatnonzero((outcomes.matured_before(moment) == final) & (final != UNKNOWN))
            return rows[rows >= first]

        def split(start: int, end: int, judged: Ints) -> _Split:
            served = np.arange(*time.searchsorted([start, end]))
            return _Split(settled(start), np.intersect1d(served, judged), served)

        matured, delay = outcomes.count_matured(timeline.cutoff), timeline.delay or 0
        moments = [*_fold_starts(time[first:matured], delay, folds), timeline.cutoff]
        judged = settled(timeline.cutoff)
        splits = [split(start, end, judged) for start, end in pairwise(moments)]
        if len(splits) < folds or any({*final[one.train]} != {FRAUD, LEGITIMATE} for one in splits):
            raise InputError(
                f"{dataset.name} is too short for {counted(folds, 'fold')}: each needs a fraud and "
                f"a legitimate row to learn from that are {describe_duration(delay)} older than "
                "its start. Ask for fewer folds, use a longer export, or give a later test_from."
            )
        splits.append(split(timeline.cutoff, timeline.end, settled(timeline.end)))
        periods = pl.DataFrame(
            {
                "period": [*(f"fold {number + 1}" for number in range(folds)), "test"],
                "start": clock.series(np.array(moments)),
                "train_rows": [len(one.train) for one in splits],
                "train_frauds": [int(final[one.train].sum()) for one in splits],
                "rows": [len(one.judged) for one in splits],
                "frauds": [int(final[one.judged].sum()) for one in splits],
            }
        )
        *earlier, last = (_Split(place[s.train], place[s.judged], place[s.served]) for s in splits)
        return cls(tuple(earlier), last, len(place), periods)

    @property
    def train(self) -> Ints:
        """The table's rows that a final model may learn from, in order of time."""
        return self._last.train

    @property
    def test(self) -> Ints:
        """The test period's rows that have matured with a label."""
        return self._last.judged

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(self._folds)

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[Ints, Ints]]:
        """Each fold's rows to learn from and to judge on, as positions in `X`.

        `X` is the whole table or, for a search that refits on all it is given, its `train` rows.
        """
        place = np.arange(self._rows)
        if X is not None and _length(X) != self._rows:
            self._require(X, len(self.train))
            place = np.full(self._rows, -1)
            place[self.train] = np.arange(len(self.train))
        for fold in self._folds:
            train = place[fold.train]
            yield train[train >= 0], place[fold.judged]

    def predict(self, classifier: Any, X: Any, y: Any) -> Floats:
        """Each row's probability from a copy of the classifier that was fitted before its period.

        Rows before the first fold get NaN. `X` and `y` cover the whole table.
        """
        self._require(X, self._rows)
        self._require(y, self._rows)
        labels, scores = np.asarray(y), np.full(self._rows, np.nan)
        for one in (*self._folds, self._last):
            fitted = clone(classifier).fit(_taken(X, one.train), labels[one.train].astype(int))
            scores[one.served] = fitted.predict_proba(_taken(X, one.served))[:, 1]
        return scores

    def _require(self, given: Any, rows: int) -> None:
        if _length(given) != rows:
            raise InputError(
                f"These splits are for a feature table of {self._rows:,} rows, and were given "
                f"{_length(given):,}. Keep all of its rows, in their order. Only cv also takes "
                f"the {len(self.train):,} rows of .train."
            )

    def __repr__(self) -> str:
        return (
            f"{counted(len(self._folds), 'fold')} in {counted(len(self.train), 'row')} to learn "
            f"from, and a test period of {counted(len(self.test), 'matured row')}."
        )

    def _repr_html_(self) -> str:
        return Card([repr(self)], table=self.periods).html()


def _fold_starts(time: Ints, delay: int, folds: int) -> list[int]:
    """Folds of one size, which is also about what the first has to learn from."""
    to_learn_from = time.searchsorted(time - delay)
    enough = np.flatnonzero(to_learn_from * folds >= len(time) - np.arange(len(time)))
    if not len(enough) or folds > len(time):
        return []
    return sorted({*time[np.linspace(enough[0], len(time), folds, False).astype(int)].tolist()})


def _length(given: Any) -> int:
    return int(given.shape[0]) if hasattr(given, "shape") else len(given)


def _taken(given: Any, rows: Ints) -> Any:
    return getattr(given, "iloc", given)[rows]  # pandas would take them for column names
