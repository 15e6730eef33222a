"""Rows that reached the system so late that a replay in order of event time would see too much."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.config import Settings
from frauddesk.config.durations import DAY, HOUR, MINUTE, describe_duration
from frauddesk.data.audit.evidence import MOST_ROWS, thinned, values_of
from frauddesk.data.clock import UNIT_LENGTHS
from frauddesk.data.dataset import Dataset
from frauddesk.data.files.names import folded
from frauddesk.data.masking import quoted
from frauddesk.data.outcomes import FRAUD
from frauddesk.data.roles.vocabulary import mentions, words_of
from frauddesk.errors import InputError

# The starts of words. A name only tips the balance: the values must fit in any case.
_ARRIVAL = re.compile(
    r"\b(ingest|arriv|receiv|receipt|recv|rcvd|load|upload|insert|import|sync|land|enqueu|etl|"
    r"recib|receb|eingang|empfang|recu)"
)
_LATER_STEP = re.compile(
    r"\b(ship|deliver|dispatch|fulfil|captur|clear|post|book|paid|complet|availab|export)"
)
_LONGEST_USUAL_DELAY = 2 * DAY
_WIDEST_OFFSET = 14 * HOUR
_ZONE_STEP = 15 * MINUTE
_MATERIAL_SHARE = 0.01  # of all rows
_MATERIAL_FRAUD_SHARE = 0.05
_FEWEST_ROWS = 3


@dataclass(frozen=True)
class _Disorder:
    """The rows whose order of arrival is not that of their times."""

    late: Bools  # arrived after a later row
    early: Bools  # arrived before an earlier row, which its features would count


def require_timely_rows(dataset: Dataset, settings: Settings) -> None:
    """Stop if a column says when rows arrived, and features would count rows before they had."""
    time, kept = dataset.transactions.time, set(map(folded, settings.keep))
    for name in dataset.schema.columns:
        if folded(name) in kept or (delay := _delays(dataset, name)) is None:
            continue
        if (late := _materially_late(dataset, time + delay)).any():
            column, usual = quoted(name), describe_duration(int(np.median(delay[late])))
            raise InputError(
                f"In {dataset.name}, {column} seems to say when each row arrived, and "
                f"{late.sum():,} of {len(time):,} rows arrived after later ones, typically {usual} "
                "late. Features would count them before they had arrived, so the figures would "
                f"be too good. To replay the rows in order of arrival, give --time {column}. If "
                f"your live system had each row at its event time, give --ignore {column}."
            )


def _delays(dataset: Dataset, name: str) -> Ints | None:
    """How long after its time each row arrived, if the column can be that moment."""
    words = " ".join(words_of(name))
    named = bool(_ARRIVAL.search(words))
    other = _LATER_STEP.search(words) or mentions(name, "not_reported", "maybe_later", "report")
    if mentions(name, "aftermath", "fraud", "known_date") or (other and not named):
        return None
    time, values = dataset.transactions.time, values_of(dataset, name)
    if values.count() < (1 if named else 0.9 * len(values)):
        return None
    sampled = thinned(np.flatnonzero(values.is_not_null().to_numpy()), MOST_ROWS // 10)
    some = _numbers(values.gather(sampled))
    if np.isnan(some).any():
        return None
    for unit in _units(dataset, name):
        lag = some * unit - time[sampled]
        whole_days = _are_days(dataset, some * unit) and not _are_days(dataset, time[sampled])
        offset = 0 if whole_days else _zone_offset(lag)
        slack = DAY + _WIDEST_OFFSET if whole_days else 2 * MINUTE
        first, quick, usual, slow = np.quantile(lag - offset, [0.02, 0.1, 0.5, 0.95])
        if first < -slack or usual > min(_LONGEST_USUAL_DELAY, (time[-1] - time[0]) / 4):
            continue
        # Some rows arrive almost at once, whereas shipping or clearing always takes a while.
        if named or (not whole_days and quick <= max(HOUR, slow / 8)):
            delay = np.nan_to_num(_numbers(values) * unit - time - offset)
            return delay.clip(0, 36_500 * DAY).astype(np.int64)
    return None


def _numbers(values: pl.Series) -> Floats:
    return values.cast(pl.Float64, strict=False).to_numpy()


def _units(dataset: Dataset, name: str) -> list[float]:
    """What 1 may stand for in a column of moments, in microseconds."""
    counts = dataset.transactions.clock.counts
    if dataset.schema.columns[name].kind == "date":
        return [] if counts else [1]
    return [UNIT_LENGTHS[unit] for unit in ([counts] if counts else ["s", "ms", "us", "ns"])]


def _are_days(dataset: Dataset, moments: Floats | Ints) -> bool:
    if not (np.abs(moments) < 100_000 * DAY).all() or (moments % _ZONE_STEP).any():
        return False
    local = dataset.transactions.clock.local(moments.astype(np.int64))
    return not (moments % DAY).any() or not (local % DAY).any()


def _zone_offset(lag: Floats) -> int:
    """The gap between two clocks, where the promptest rows all lie at one zone's distance."""
    prompt = np.quantile(lag, [0.02, 0.25])
    offset = round(prompt[0] / _ZONE_STEP) * _ZONE_STEP
    fits = abs(offset) <= _WIDEST_OFFSET and np.abs(prompt - offset).max() <= 2 * MINUTE
    return int(offset) if fits else 0


def _materially_late(dataset: Dataset, arrival: Ints) -> Bools:
    """The late rows, if they are many or they bear on frauds. Within an entity, minutes count."""
    columns, outcomes = dataset.schema.columns, dataset.outcomes
    fraud = outcomes.known_at_end() == FRAUD if outcomes else np.zeros(len(arrival), bool)
    entities = [[part for part in parts if part in columns] for parts in dataset.schema.entities]
    for parts in [*filter(None, entities), []]:
        found = _disorder(dataset, arrival, parts, MINUTE if parts else HOUR)
        touched = found.late | found.early
        frauds = np.count_nonzero(touched & fraud)
        expected = max(_MATERIAL_FRAUD_SHARE, 2 * touched.mean()) * fraud.sum()
        many = found.late.sum() >= max(_MATERIAL_SHARE * len(arrival), _FEWEST_ROWS)
        if many or (parts and frauds >= max(expected, _FEWEST_ROWS)):
            return found.late
    return np.zeros(len(arrival), bool)


def _disorder(dataset: Dataset, arrival: Ints, parts: list[str], grace: int) -> _Disorder:
    keys = {f"key{at}": values_of(dataset, part) for at, part in enumerate(parts)}
    frame = pl.DataFrame({"time": dataset.transactions.time, "arrival": arrival, **keys})
    # Rows of one time never count each other, so their order of arrival is no disorder.
    frame = frame.with_row_index().sort("time", "arrival")
    own = pl.col("arrival")
    late, early = own - own.cum_min(reverse=True) > grace, own.cum_max() - own > grace
    if keys:
        known = pl.all_horizontal(pl.col(*keys).is_not_null())
        late, early = late.over(*keys) & known, early.over(*keys) & known
    found = frame.select("index", late=late, early=early).sort("index")
    return _Disorder(found["late"].to_numpy(), found["early"].to_numpy())
