"""Written, typed and numeric times to microseconds since 1970, UTC."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl
from pydantic import BaseModel

from frauddesk.config.durations import DAY, HOUR, MINUTE, SECOND
from frauddesk.config.reading import DateOrder, TimeUnit
from frauddesk.data.clock import UNIT_LENGTHS, Clock
from frauddesk.data.values.numbers import parse_numbers
from frauddesk.data.values.text import as_text, per_distinct

# How each month's name starts in English, Spanish, Portuguese, French and German.
_MONTHS = (
    "jan|ene", "feb|f[eé]v", "m[aä]r", "apr|a[bv]r", "ma[yi]", "jun|juin",
    "jul|juil", "aug|ago|ao[uû]", "se[pt]", "o[cku]t", "nov", "d[eé][cz]|dic",
)  # fmt: skip
_FILLER = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th|t)\b|\b(de|at)\b|[年月日]"
)
_CLOCK = (
    r"(?i)^(?<hour>\d{1,2}):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d)(?:[.,](?<fraction>\d+))?)?"
    r" ?(?:(?<half>[ap])\.? ?m\b\.?)? ?(?<zone>.*)$"
)
# Hours ahead of UTC. IST is missing because India, Ireland and Israel all use it.
_ABBREVIATIONS = {
    "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1,
    "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "SAST": 2, "SGT": 8, "HKT": 8, "AWST": 8, "JST": 9,
    "KST": 9, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3,
    "BRST": -2, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8,
    "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10,
}  # fmt: skip
_CENTURY_TURN = 50

_EXCEL_1970 = 25_569
_FURTHEST = 2.0**61
_EPOCH_YEARS = (3e8 * SECOND, 7e9 * SECOND)  # 1979 to 2191
_ISO = r"^[0-9-]{10}[T ][0-9:]{8}(?:\.[0-9]+)?Z?$"
_COMPACT = r"^((?:19|20)\d{6})[T ]?(\d\d)(\d\d)(\d\d)?"


def parse_date(text: str, order: DateOrder | None) -> int | None:
    """The start of a date, in microseconds. Only a date such as 01/02/2024 needs an order."""
    text = _FILLER.sub(" ", text.lower()).strip(" ,_")
    if compact := re.fullmatch(r"((?:19|20)\d\d)(\d\d)(\d\d)", text):
        return _midnight(*compact.groups())
    if not re.fullmatch(r"[^\W_]{1,10}([-/., ]+[^\W_]{1,10}){2}\.?", text):
        return None
    first, second, third = re.findall(r"[^\W_]+", text)
    if len(first) == 4 and first.isdigit():
        order = "ymd"
    elif not first.isdigit():
        order = "mdy"
    elif (not second.isdigit() or text.startswith(f"{first}.")) and order in (None, "mdy"):
        order = "mdy" if order and second.isdigit() else "dmy"
    if order is None:
        return None
    parts = dict(zip(order, (first, second, third), strict=True))
    return _midnight(parts["y"], parts["m"], parts["d"])


def _midnight(year: str, month: str, day: str) -> int | None:
    named = next((n for n, starts in enumerate(_MONTHS, 1) if re.match(starts, month)), None)
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    try:
        century = 0 if len(year) == 4 else 2000 if int(year) < _CENTURY_TURN else 1900
        return (
            date(century + int(year), named or int(month), int(day)) - date(1970, 1, 1)
        ).days * DAY
    except (ValueError, OverflowError):
        return None


def parse_clocks(text: pl.Series) -> pl.DataFrame:
    """`since_midnight` and the `zone` as written, from text such as `1:05:09.25 PM +02:00`."""
    hour, minute, second = (
        pl.col(name).cast(pl.Int64, strict=False) for name in ("hour", "minute", "second")
    )
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False)
    afternoon = pl.col("half").str.to_lowercase() == "p"
    hour = (
        pl.when(afternoon.is_null() & (hour < 24))
        .then(hour)
        .when(hour <= 12)
        .then(hour % 12 + 12 * afternoon.cast(pl.Int64))
    )
    total = hour * HOUR + minute * MINUTE + second.fill_null(0) * SECOND + fraction.fill_null(0)
    return text.str.extract_groups(_CLOCK).struct.unnest().select("zone", since_midnight=total)


def parse_zone(text: str, home: str) -> int | str | None:
    """An offset in microseconds, or a zone's name. The `home` zone explains its abbreviations."""
    offset = r"(?:UTC|GMT)? ?([-+])([01]?\d)(?::?([0-5]\d))?(?: ?[(\[]?[A-Z][A-Z_/ ]*[)\]]?)?"
    if match := re.fullmatch(offset, text.upper()):
        return int(f"{match[1]}1") * (int(match[2]) * HOUR + int(match[3] or 0) * MINUTE)
    for month in (1, 7):
        moment = datetime(2024, month, 15, tzinfo=ZoneInfo(home))
        if moment.tzname() == text.upper():
            return (moment.utcoffset() or timedelta()) // timedelta(microseconds=1)
    if text.upper() in _ABBREVIATIONS:
        return round(_ABBREVIATIONS[text.upper()] * HOUR)
    return text if "/" in text and text in _zone_names() else None


@cache
def _zone_names() -> set[str]:
    return available_timezones()


class TimeFormat(BaseModel, frozen=True):
    """How a column writes its times."""

    unit: TimeUnit | None = None  # of the cells that are numbers
    counts: bool = False  # they count from an unknown start
    order: DateOrder | None = None
    zone: str = "UTC"  # of the times that have no offset


@dataclass(frozen=True)
class ParsedTimes:
    """A column's times, and how each was written."""

    at: pl.Series  # null where a cell is blank or unreadable
    bare: int = 0  # how many are dates without a time of day
    zoned: int = 0  # how many name their own offset or zone
    unclear: int = 0  # how many fall in an hour that a clock change repeats or skips


def parse_times(values: pl.Series, form: TimeFormat, *, day_end: bool = False) -> ParsedTimes:
    """With `day_end`, a date without a time of day means its last moment and not its first."""
    values = values.alias("cell")
    if isinstance(values.dtype, pl.Datetime | pl.Date) and not form.counts:
        wall = values.dt.epoch("us")
        if getattr(values.dtype, "time_zone", None):
            return ParsedTimes(wall, zoned=wall.count())
        bare = wall.is_not_null() & (values.dtype == pl.Date)
        return _placed(wall, bare, form.zone, day_end)
    if form.unit is None:
        return _parse_written(values, form, day_end)
    numbers = time_numbers(values)
    times = _parse_numeric(numbers, form.unit, form, day_end)
    if form.counts or numbers.count() == values.count():
        return times
    return ParsedTimes(times.at.fill_null(_parse_written(values, form, day_end).at))


def time_numbers(values: pl.Series) -> pl.Series:
    if values.dtype.is_numeric():
        return parse_numbers(values)
    return parse_numbers(values.cast(pl.String).str.replace(r"^(\d+),(\d+)$", "$1.$2"))


def epoch_unit(number: float) -> TimeUnit | None:
    """The unit in which a number is a date of our own era, if there is one."""
    units: tuple[TimeUnit, ...] = ("s", "ms", "us", "ns")
    first, last = _EPOCH_YEARS
    return next((unit for unit in units if first <= number * UNIT_LENGTHS[unit] < last), None)


def fitting_orders(values: pl.Series) -> tuple[DateOrder, ...]:
    """The orders that read the most dates: none if no order is needed, and several if the dates
    can be read in ways that differ."""
    if values.dtype != pl.String or not values.str.contains(r"^\D*\d\d?[-/. ]").any():
        return ()
    dates = _split(as_text(values))[0].drop_nulls().unique()
    open_dates = [text for text in dates if parse_date(text, None) is None]
    orders: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
    readings = {
        order: [day for text in open_dates if (day := parse_date(text, order)) is not None]
        for order in orders
    }
    most = max(map(len, readings.values()))
    best = {order: days for order, days in readings.items() if len(days) == most > 0}
    # Two-digit years seldom come first: that reading counts only if it is the most compact.
    spans = {order: max(days) - min(days) for order, days in best.items()}
    if any(span <= spans.get("ymd", -1) for order, span in spans.items() if order != "ymd"):
        del best["ymd"]
    return tuple(best)


def _split(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Dates and times of day, which each have far fewer distinct values than whole times."""
    if text.str.contains(_COMPACT).any():
        text = text.str.replace(_COMPACT, "$1 $2:$3:$4").str.replace(r":(\D|$)", "$1")
    clock = text.str.extract(r"[0-9]{1,2}:[0-9]{2}.*", 0)
    return text.str.strip_suffix(pl.lit(clock.fill_null(""))), clock


def _parse_written(values: pl.Series, form: TimeFormat, day_end: bool) -> ParsedTimes:
    text = values.str.strip_chars() if values.dtype == pl.String else as_text(values)
    if text.str.contains(_ISO).all() and (times := _parse_iso(text, form.zone)):
        return times
    dates, clocks = _split(text)
    midnight = per_distinct(
        dates, lambda some: pl.Series([parse_date(one, form.order) for one in some], dtype=pl.Int64)
    )
    distinct = clocks.drop_nulls().unique()
    known = parse_clocks(distinct).with_columns(clock=distinct)
    parsed = clocks.to_frame("clock").join(known, on="clock", how="left", maintain_order="left")
    bare = clocks.is_null() & midnight.is_not_null()
    wall = midnight + parsed["since_midnight"].set(bare, 0)
    written = parsed["zone"].fill_null("")

    zones = {name: parse_zone(name, form.zone) for name in known["zone"].drop_nulls().unique()}
    offsets = {name: zone for name, zone in zones.items() if isinstance(zone, int)}
    at = wall - written.replace_strict(offsets | {"": None}, default=None, return_dtype=pl.Int64)
    unclear = 0
    for name, zone in (zones | {"": form.zone}).items():
        if isinstance(zone, str):
            placed = _placed(wall.set(written != name, None), bare, zone, day_end)
            at, unclear = at.fill_null(placed.at), unclear + placed.unclear
    return ParsedTimes(at, int(bare.sum()), int((written != "").sum()), unclear)


def _parse_iso(text: pl.Series, zone: str) -> ParsedTimes | None:
    """The commonest spelling, several times faster. None if the cells differ in their form."""
    first = text.first(ignore_nulls=True)
    if not isinstance(first, str):
        return None
    pattern = f"%Y-%m-%d{first[10]}%H:%M:%S%.f" + "Z" * first.endswith("Z")
    wall = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False).dt.epoch("us")
    if wall.count() < text.count():
        return None
    if first.endswith("Z"):
        return ParsedTimes(wall, zoned=wall.count())
    return _placed(wall, pl.repeat(False, len(wall), eager=True), zone, day_end=False)


def _parse_numeric(
    numbers: pl.Series, unit: TimeUnit, form: TimeFormat, day_end: bool
) -> ParsedTimes:
    if unit == "excel":
        wall = _whole(((numbers - _EXCEL_1970) * (DAY // SECOND)).round() * SECOND)
        return _placed(wall, (wall % DAY == 0).fill_null(False), form.zone, day_end)
    at = _whole(numbers * UNIT_LENGTHS[unit])
    if not form.counts:  # a number of another size is in another unit, or stands for a blank
        at = at.set(~at.is_between(*_EPOCH_YEARS), None)
    return ParsedTimes(at, zoned=at.count())


def _whole(microseconds: pl.Series) -> pl.Series:
    return microseconds.set(microseconds.abs() > _FURTHEST, None).round().cast(pl.Int64)


def _placed(wall: pl.Series, bare: pl.Series, zone: str, day_end: bool) -> ParsedTimes:
    """Wall-clock times in a zone. A repeated hour is its first; a skipped one moves forward."""
    whole_days = bare.cast(pl.Int64) * int(day_end)
    wall = wall + whole_days * DAY
    if zone == "UTC":
        return ParsedTimes(wall - whole_days, int(bare.sum()))

    def in_zone(times: pl.Series, ambiguous: str) -> pl.Series:
        moments = times.cast(pl.Datetime("us")).dt.replace_time_zone(
            zone, ambiguous=pl.Series([ambiguous]), non_existent="null"
        )
        return moments.dt.epoch("us")

    at = in_zone(wall, "null")
    unclear = at.null_count() - wall.null_count()
    if unclear:
        at = in_zone(wall, "earliest").fill_null(in_zone(wall + HOUR, "earliest"))
    return ParsedTimes(at - whole_days, int(bare.sum()), unclear=unclear)


def local_time(clock: Clock, time: int) -> int:
    if clock.zone == "UTC" or clock.counts:
        return time
    offset = _steady_offset(clock.zone, time // DAY)
    return int(clock.local(np.array([time]))[0]) if offset is None else time + offset


def from_wall(zone: str, wall: int) -> int:
    """The moment at which a wall clock in the zone shows this."""
    if zone == "UTC":
        return wall
    if (offset := _steady_offset(zone, wall // DAY)) is not None:
        return wall - offset
    return int(parse_times(pl.Series([wall]).cast(pl.Datetime("us")), TimeFormat(zone=zone)).at[0])


@lru_cache(4096)
def _steady_offset(zone: str, day: int) -> int | None:
    """The zone's offset, unless it changes within a day of this one."""
    moments = np.arange(day - 1, day + 3) * DAY
    offsets = set((Clock(zone=zone).local(moments) - moments).tolist())
    return offsets.pop() if len(offsets) == 1 else None
