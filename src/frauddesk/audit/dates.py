"""Columns that repeat the clock, hold a time that had not yet come, or show late arrivals."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.audit.evidence import MOST_ROWS, ColumnEvidence, thinned, values_of
from frauddesk.config import Settings
from frauddesk.config.durations import DAY, HOUR, MINUTE, describe_duration
from frauddesk.data.clock import UNIT_LENGTHS
from frauddesk.data.dataset import Dataset
from frauddesk.data.masking import quoted
from frauddesk.data.names import folded
from frauddesk.data.outcomes import FRAUD
from frauddesk.data.vocabulary import mentions, words_of
from frauddesk.errors import InputError

_WIDEST_OFFSET = 14 * HOUR
_FEWEST_VALUES = 30

# The starts of words. A name only tips the balance: the values must fit in any case.
_ARRIVAL = re.compile(
    r"\b(ingest|arriv|receiv|receipt|recv|rcvd|load|upload|insert|import|sync|land|enqueu|etl|"
    r"recib|receb|eingang|empfang|recu)"
)
_LATER_STEP = re.compile(
    r"\b(ship|deliver|dispatch|fulfil|captur|clear|post|book|paid|complet|availab|export)"
)
_LONGEST_USUAL_DELAY = 2 * DAY
_ZONE_STEP = 15 * MINUTE
_MATERIAL_SHARE = 0.01  # of all rows
_MATERIAL_FRAUD_SHARE = 0.05
_FEWEST_ROWS = 3


def lies_later(dates: Ints, time: Ints) -> Bools:
    """A date without a clock time may be the transaction's own day in another zone."""
    return dates - time > np.where(dates % DAY == 0, _WIDEST_OFFSET, MINUTE)


def later_date(column: ColumnEvidence) -> str | None:
    if column.kind != "date" or column.clock.counts or mentions(column.name, "known_date"):
        return None
    share = lies_later(column.filled.to_numpy(), column.time).mean()
    if share < 0.05:
        return None
    return f"lies after the transaction in {share:.0%} of the rows that have it, so it came later"


def clock_copy(column: ColumnEvidence) -> str | None:
    """A model would learn the dates of past frauds from it. Hours and weekdays come round again."""
    if len(column.filled) < _FEWEST_VALUES:
        return None
    if column.kind == "date":
        return "is a copy of the transaction's time" if _same_moment(column) else None
    if mentions(column.name, "cyclic") and column.distinct <= 60:
        return None
    if column.kind == "number":
        if part := _calendar_part(column):
            return f"is the {part} of the transaction, a copy of the clock"
        if _follows_time(column):
            return "rises or falls with time, so it is a counter or a copy of the clock"
    if _comes_in_stretches(column):
        return "has each value for one stretch of time, so it is a copy of the clock"
    return None


def _same_moment(column: ColumnEvidence) -> bool:
    dates = column.filled.to_numpy()
    lead = dates - column.time
    if (column.clock.local(dates) % DAY == 0).all() or (dates % DAY == 0).all():
        same = (lead > -DAY - _WIDEST_OFFSET) & (lead <= _WIDEST_OFFSET)
    else:
        off_a_zone = (lead + MINUTE) % (15 * MINUTE)
        same = (np.abs(lead) <= _WIDEST_OFFSET) & (off_a_zone <= 2 * MINUTE)
    return bool(same.mean() >= 0.95)


def _calendar_part(column: ColumnEvidence) -> str | None:
    if column.clock.counts or column.distinct > 366 or not column.whole_numbers:
        return None
    step = max(len(column.time) // 1000, 1)
    values = column.filled.gather_every(step)
    date = column.clock.series(column.time[::step]).dt
    parts = {"year": date.year()}
    if column.distinct > 1:
        parts |= {"month": date.month(), "quarter": date.quarter(), "week": date.week()}
    if column.distinct > 7:
        parts |= {"day": date.day(), "day of the year": date.ordinal_day()}
    for name, part in parts.items():
        # A column that is nearly always 1 must not pass for the January that most rows are in.
        agrees = np.mean((values == part).to_numpy())
        constant = np.mean((part == part.mode().min()).to_numpy()) if name != "year" else 0
        if agrees >= 0.9 and 1 - agrees < (1 - constant) / 4:
            return name
    return None


def _follows_time(column: ColumnEvidence) -> bool:
    if column.distinct < _FEWEST_VALUES:
        return False
    ranks = column.filled.gather_every(max(len(column.time) // 2000, 1)).rank().to_numpy()
    if ranks.std() and abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) >= 0.98:
        return True
    # A counter that starts again with each monthly file, as opposed to with each day.
    steps = np.diff(column.filled.to_numpy())
    restarts = min(np.count_nonzero(steps < 0), np.count_nonzero(steps > 0))
    few = min((column.time[-1] - column.time[0]) / (10 * DAY), column.distinct / 20)
    return column.whole_numbers and bool(restarts <= few)


def _comes_in_stretches(column: ColumnEvidence) -> bool:
    """True of a batch number or the name of a month, but not of a flag that is rarely set."""
    rows = len(column.filled)
    if not 3 <= column.distinct <= rows / 20:
        return False
    stretches = column.filled.rle().struct.field("len")
    months = (column.time[-1] - column.time[0]) / (30 * DAY) + 1
    long = np.median(stretches.to_numpy()) >= 10
    return bool(long and len(stretches) <= 1.2 * max(column.distinct, months))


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
