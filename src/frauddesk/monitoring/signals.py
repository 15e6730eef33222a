"""What is counted in each row, in the same way for the reference and for new transactions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.bundle.reference import Segment, Symptom, rounded
from frauddesk.config.durations import DAY, HOUR
from frauddesk.data.schema import Schema
from frauddesk.data.transactions import Transactions
from frauddesk.features import Feature
from frauddesk.features.declaration import window_length
from frauddesk.models.inputs import Inputs
from frauddesk.monitoring.performance import entity_codes

MEMORY = 14 * DAY  # a value that did not occur within this time is unseen
FAR = 20  # times the median, or a part of it
FULL = 0.9  # of a look-back or of a day, which is as good as all of it
_COLD = 0.05  # of the importance: with more on a short look-back, scores are not comparable
_NEARLY = 0.8  # of the look-back that the reference had
_GAP = 4 * DAY  # without a transaction: longer than a holiday weekend

EPISODE = 28 * DAY  # a card or a shop that is hit again after this time is another case


@dataclass(frozen=True)
class MonitoredRows:
    """Some of the transactions, in order, with their features."""

    transactions: Transactions
    schema: Schema
    position: Ints
    inputs: Inputs

    def feature(self, name: str) -> Floats:
        return self.inputs.x[:, self.inputs.layout.names.index(name)].astype(float)

    def column(self, name: str) -> pl.Series:
        if name == self.schema.amount and self.transactions.amount is not None:
            return pl.Series(self.transactions.amount[self.position], nan_to_null=True)
        # Polars takes names such as * for patterns.
        return self.transactions.columns.get_column(name).alias("value").gather(self.position)

    def showing(self, symptom: Symptom, features: Mapping[str, Feature]) -> tuple[Bools, Bools]:
        """Which rows show the symptom, and which could."""
        values = self.column(symptom.column)
        filled = values.is_not_null().to_numpy()
        if symptom.fault == "empty":
            return ~filled, np.ones(len(filled), bool)
        if symptom.fault == "stuck":
            return self._repeats(values, filled), filled
        if symptom.median is not None:
            size = values.to_numpy() / symptom.median
            return (size > FAR if symptom.fault == "large" else size < 1 / FAR), filled
        if symptom.fault == "renamed":
            fine, coarse = (form.is_in(symptom.known) for form in forms(values))
            return ~(fine | coarse).fill_null(True).to_numpy(), filled
        if symptom.feature:
            return self.feature(symptom.feature) == features[symptom.feature].levels, filled
        if symptom.known:
            listed = values.cast(pl.String).is_in(symptom.known)
            return ~listed.fill_null(True).to_numpy(), filled
        remembered = coverage(self.transactions.time, self.time, MEMORY) >= FULL
        return self._is_unseen(symptom.column), filled & remembered

    @property
    def time(self) -> Ints:
        return self.transactions.time[self.position]

    def _repeats(self, values: pl.Series, filled: Bools) -> Bools:
        """Whether a row has the value of another, some way on in its day. Neighbours would not
        do, because they are often one customer's."""
        rows = np.flatnonzero(filled)
        day = np.maximum.accumulate(self.transactions.clock.day(self.time[rows]))
        first = day.searchsorted(day)
        count = day.searchsorted(day, side="right") - first
        other = first + (np.arange(len(rows)) - first + count // 16 + 1) % count
        repeats = np.zeros(len(filled), bool)
        repeats[rows] = (values.gather(rows) == values.gather(rows[other])).to_numpy() & (count > 1)
        return repeats

    def _is_unseen(self, name: str) -> Bools:
        first = self.transactions.count_before(int(self.time[0]) - MEMORY)
        recent = slice(first, int(self.position[-1]) + 1)
        values = self.transactions.columns.get_column(name).alias("value")[recent]
        frame = pl.DataFrame({"value": values, "time": self.transactions.time[recent]})
        since = frame.select(pl.col("time").diff().over("value")).to_series()
        return (since > MEMORY).fill_null(True).to_numpy()[self.position - first]


def forms(ids: pl.Series) -> tuple[pl.Series, pl.Series]:
    """How ids are written: as `card_9`, for any number, and as `xxxx_xxxxx`, which suits hashes."""
    texts = ids.cast(pl.String)
    return texts.str.replace_all(r"\d+", "9"), texts.str.replace_all(r"[\p{L}\d]", "x")


def in_parts(values: Floats, cuts: Sequence[float], is_category: bool) -> list[Bools]:
    """The rows behind each share of a `Distribution`."""
    return [np.isnan(values), *(values == cut if is_category else values <= cut for cut in cuts)]


def look_back(feature: Feature) -> int:
    return window_length(getattr(feature, "window", "0d"))


def coverage(time: Ints, moments: Ints, length: int) -> Floats:
    """How much of the look-back before each moment lies within the data, and in no gap of it."""
    if not length:
        return np.ones(len(moments))
    gaps = np.flatnonzero(np.diff(time) > _GAP)
    begins, ends = np.append(time[0], time[gaps + 1]), np.append(time[gaps], time[-1])
    edges = np.column_stack([begins, ends]).ravel()
    covered = np.column_stack([np.zeros(len(ends)), ends - begins]).ravel().cumsum()
    within: Floats = np.interp(moments, edges, covered) - np.interp(
        moments - length, edges, covered
    )
    return within / length


def is_warm(
    time: Ints,
    moments: Ints,
    features: Mapping[str, Feature],
    importance: Mapping[str, float],
    age: int,
) -> Bools:
    """For each moment, whether the model could look about as far back as in data of that `age`."""
    weights: dict[int, float] = {}
    for name, share in importance.items():
        length = look_back(features[name])
        weights[length] = weights.get(length, 0) + share
    cold = np.zeros(len(moments))
    for length, share in weights.items():
        cold += share * (coverage(time, moments, length) < _NEARLY * min(age / max(length, 1), 1))
    return cold <= _COLD


def whole_days(local: Ints, hours: Sequence[float]) -> Bools:
    """For each day from the first local time to the last, whether the data holds all of it."""
    passed = np.append(0, hours)
    first, last = local.min(), local.max()
    share = np.ones(last // DAY - first // DAY + 1)
    share[-1] = passed[last % DAY // HOUR + 1]
    share[0] -= passed[first % DAY // HOUR]
    return share >= FULL


def segments(
    frauds: MonitoredRows,
    names: Iterable[str],
    ids: Iterable[str],
    weight: Floats,
    large: float | None,
) -> dict[str, tuple[Segment, ...]]:
    """For each of these features, the values that have any fraud: at all, and from `large` up."""
    time, amount = frauds.time, frauds.transactions.amount
    codes = entity_codes(frauds.transactions, frauds.schema, frauds.position, ids)
    keys = {f"key {n}": key for n, key in enumerate([*codes, np.arange(len(time))])}
    every = pl.DataFrame(
        {"weight": weight, "period": (time.max(initial=0) - time) // EPISODE} | keys
    )
    is_large = np.zeros(len(time), bool)
    if amount is not None and large is not None:
        is_large = amount[frauds.position] >= large
    found = {}
    for name in names:
        own = every.with_columns(place=pl.Series(frauds.feature(name), nan_to_null=True))
        counts = (
            pl.concat(
                [own.with_columns(large=False), own.filter(is_large).with_columns(large=True)]
            )
            .drop_nulls("place")
            .group_by("place", "large", "period")
            .agg(pl.sum("weight"), cases=pl.min_horizontal(pl.col(key).n_unique() for key in keys))
            .group_by("place", "large")
            .agg(pl.sum("weight", "cases"))
            .sort("place", "large")
        )
        found[name] = tuple(
            Segment(int(place), only_large, rounded(total), cases)
            for place, only_large, total, cases in counts.iter_rows()
        )
    return found
