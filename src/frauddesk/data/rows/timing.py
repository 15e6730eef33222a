"""Event times, report times, and the moments that settings name."""

from collections.abc import Sequence
from typing import cast

import polars as pl

from frauddesk.config.durations import DAY
from frauddesk.config.reading import DateOrder, TimeUnit
from frauddesk.data.clock import Clock
from frauddesk.data.files import Cells, Table
from frauddesk.data.masking import quoted
from frauddesk.data.names import name_words
from frauddesk.data.values.text import as_text, is_filled, sample
from frauddesk.data.values.times import (
    ParsedTimes,
    TimeFormat,
    epoch_unit,
    fitting_orders,
    parse_times,
    time_numbers,
)
from frauddesk.errors import InputError

_PLAUSIBLE = (-7_305 * DAY, 84_006 * DAY)  # 1950 to 2200
_EXCEL_DAYS = (32_874, 54_789)  # 1990 to 2050
_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_CLOCK_PARTS = (("hour", "hours", "hr", "hh"), ("minute", "minutes", "min"), ("second", "sec"))


def time_cells(table: Table, columns: Sequence[str]) -> Cells:
    """The cells of a time, joined into one text if they are in several columns."""
    if len(columns) == 1:
        return table.cells(columns[0])
    texts = {name: as_text(table.cells(name).values) for name in columns}
    # Some programs save a date as its midnight. Before a zone, midnight is the time itself.
    date = texts[columns[0]].str.replace(r"[ T]00:00:00(?:\.0+)?$", "")
    has_clock = texts[columns[1]].str.contains(r"^\d").fill_null(False)
    texts[columns[0]] = date.zip_with(has_clock, texts[columns[0]])
    joined, clock_parts = texts[columns[0]], 0
    for name in columns[1:]:
        text, last_word = texts[name], (name_words(name) or [""])[-1]
        part = next((n for n, words in enumerate(_CLOCK_PARTS) if last_word in words), None)
        if part == clock_parts and not text.str.contains(":").any():
            joined = joined + (":" if part else " ") + text.str.zfill(2)
            clock_parts += 1
        else:
            joined = joined + (":00 " if clock_parts == 1 else " ") + text
            clock_parts = len(_CLOCK_PARTS) if clock_parts else 0
    joined = joined + ":00" if clock_parts == 1 else joined
    # A time with a part missing is unreadable, which is not the same as blank.
    return Cells(table, "+".join(columns), joined.fill_null(texts[columns[0]] + " (incomplete)"))


def infer_time(
    cells: Cells, unit: TimeUnit | None, order: DateOrder | None, zone: str
) -> TimeFormat:
    """How a column of times is written, given what the settings say."""
    zone = "UTC" if {"utc", "gmt"} & set(name_words(cells.name)) else zone
    if cells.values.dtype.is_temporal():
        return TimeFormat(order=order, zone=zone)
    some = sample(cells.values)
    numbers = time_numbers(some).drop_nulls()
    written = parse_times(some, TimeFormat()).at.count()  # 20240131 is also a number
    if 2 * len(numbers) <= len(some) or (unit is None and written >= 0.9 * len(numbers)):
        return TimeFormat(order=order or infer_order(cells, None), zone=zone)

    sized = epoch_unit(cast(float, numbers.median()))
    if unit is None and numbers.is_between(*_EXCEL_DAYS).all():
        dated = "date" in cells.name.lower() or (numbers % 1 != 0).any()
        cells.reject(
            cells.values.is_not_null() & dated,
            "could be a spreadsheet's day number or a count of seconds. "
            "Give --time-unit excel or --time-unit s.",
        )
    unit = unit or sized or "s"
    return TimeFormat(unit=unit, counts=unit not in (sized, "excel"), order=order, zone=zone)


def infer_report_time(cells: Cells, usual: DateOrder | None, events: TimeFormat) -> TimeFormat:
    """Reports come from another system, so their own spelling counts before the `usual` one."""
    if events.counts:
        return events
    numbers = time_numbers(sample(cells.values)).drop_nulls()
    is_serial = len(numbers) and numbers.is_between(*_EXCEL_DAYS).all()
    form = infer_time(cells, "excel" if is_serial else None, infer_order(cells, usual), events.zone)
    return form.model_copy(update={"unit": None, "counts": False}) if form.counts else form


def infer_order(cells: Cells, usual: DateOrder | None) -> DateOrder | None:
    """The order that the dates show, or the `usual` one where they leave it open."""
    orders = fitting_orders(cells.values)
    if not orders or usual in orders:
        return usual
    if len(orders) > 1:
        readings = [parse_times(cells.values, TimeFormat(order=order)).at for order in orders[:2]]
        cells.reject(
            readings[0] != readings[1],
            f"could have the {' or the '.join(_ORDER_WORDS[order] for order in orders)}, and no "
            f"other date settles it. Give {' or '.join(f'--date-order {o}' for o in orders)}.",
            setting="date_order",
        )
    return orders[0]


def clock_of(form: TimeFormat, zone: str) -> Clock:
    return Clock(zone=zone, counts=form.unit if form.counts and form.unit != "excel" else None)


def read_times(cells: Cells, form: TimeFormat, *, day_end: bool = False) -> ParsedTimes:
    """Times that are null only where the cell is blank."""
    times = parse_times(cells.values, form, day_end=day_end)
    if times.at.count() < cells.values.count():
        if form.counts:
            fix = "Times in this data are numbers."
        elif form.unit:
            fix = f"Other numbers here are dates in the unit {form.unit!r}."
        else:
            order = f"Dates here have the {_ORDER_WORDS[form.order]}. " if form.order else ""
            fix = f"{order}Write it as 2024-01-31 13:45:00, with any zone as +01:00."
        flag = "See --time-unit." if form.unit and not form.counts else ""
        cells.reject(times.at.is_null() & is_filled(cells.values), f"is not a time. {fix}", flag)
    return times


def read_event_times(cells: Cells, form: TimeFormat) -> ParsedTimes:
    times = read_times(cells, form)
    cells.reject(
        times.at.is_null(),
        "is not a time, and every transaction needs one.",
        "Fill it in, or leave such rows out "
        f"with --skip {quoted(cells.name.partition('+')[0] + '=')}.",
    )
    reject_implausible(cells, times, form)
    return times


def reject_implausible(cells: Cells, times: ParsedTimes, form: TimeFormat) -> None:
    if form.counts:
        problem = f"is over 1,000 years in the unit {form.unit!r}."
        cells.reject(times.at.abs() > 365_000 * DAY, problem, "Check --time-unit.")
    else:
        problem = "is not between the years 1950 and 2200. Correct it."
        cells.reject(~times.at.is_between(*_PLAUSIBLE), problem)


def adapted(cells: Cells, form: TimeFormat) -> TimeFormat:
    """A remembered format, with what it leaves open settled from these cells."""
    if form.counts or (form.order and form.unit):
        return form
    found = infer_time(cells, form.unit, form.order, form.zone)
    unit = form.unit or (None if found.counts else found.unit)
    return TimeFormat(unit=unit, order=found.order, zone=form.zone)


def read_moment(
    flag: str, text: str, form: TimeFormat, clock: Clock, *, day_end: bool = False
) -> int:
    """The moment in a setting, on the data's own clock."""
    own = form.model_copy(update={"zone": clock.zone})
    if (moment := parse_times(pl.Series([text]), own, day_end=day_end).at[0]) is not None:
        return int(moment)
    example = "a number, as the times in this data are" if form.counts else "a date, as 2024-01-31"
    raise InputError(f"Can't read {flag} {quoted(text)}. Write {example}.")
