"""Finds the event time, which may be spread over several columns."""

from collections.abc import Callable

import numpy as np
import polars as pl

from frauddesk.config import Settings
from frauddesk.data.files import Table
from frauddesk.data.files.table import glimpse
from frauddesk.data.rows.columns import holds_dates
from frauddesk.data.rows.timing import infer_time, read_event_times, time_cells
from frauddesk.data.values.text import as_text
from frauddesk.data.values.times import TimeFormat, parse_zone, time_numbers
from frauddesk.data.vocabulary import mentions, says_only, words_of
from frauddesk.roles.draft import Draft, common, listed, nearly_all

_TRIED = 2_000
_PLAIN = ("transaction", "filler")


def propose_time(draft: Draft) -> None:
    if not draft.settings.time:
        _choose(draft)
    if draft.settings.time:
        parts = draft.table.require_parts(draft.settings.time, "for --time")
        form = time_format(draft.table, parts, draft.settings)
        first = draft.table.where(np.arange(len(draft.table)) < _TRIED)
        read_event_times(time_cells(first, parts), form)


def time_format(table: Table, parts: tuple[str, ...], settings: Settings) -> TimeFormat:
    zone = settings.file_timezone or settings.timezone or "UTC"
    return infer_time(time_cells(table, parts), settings.time_unit, settings.date_order, zone)


def holds_time(table: Table, name: str, *words: str) -> bool:
    """Dates speak for themselves. Numbers are times only if the name, with `words`, says so."""
    values = glimpse(table, name)
    if values.dtype == pl.Time or values.is_empty():
        return False
    named = mentions(name, "time") or words_of(name)[-1:] == ("at",)
    if named and says_only(name, "time", "time_unit", *_PLAIN, *words):
        numbers = time_numbers(values)
        if nearly_all(numbers.is_not_null()):
            return not nearly_all(numbers <= 24) or "step" in words_of(name)
    return _holds_dates(table, name)


def _holds_dates(table: Table, name: str) -> bool:
    """A month has few dates, so a few broken cells can be many of the distinct values."""
    values = glimpse(table, name)
    return holds_dates(values) or (values.dtype == pl.String and holds_dates(common(values)))


def _choose(draft: Draft) -> None:
    table = draft.table
    if known := draft.from_preset("time"):
        draft.choose("time", _completed(draft, known[0]), draft.preset_reason)
        return
    filled = [n for n in draft.free() if table.cells(n).values.count() >= 0.9 * len(table)]
    found = [name for name in filled if holds_time(table, name)]
    named = [name for name in found if says_only(name, "time", "time_unit", *_PLAIN)]
    written = [name for name in named if _holds_dates(table, name)]
    if not written and (parts := _calendar_parts(draft)):
        draft.choose("time", "+".join(parts), "Together these columns spell a date.")
        return
    candidates = written or named or [name for name in found if not _is_another_event(name)]
    candidates = _preferring(candidates, lambda name: _has_clock(table, name))
    candidates = _preferring(candidates, lambda name: mentions(name, "transaction"))
    if not candidates:
        draft.doubt(f"No column looks like the event time. Give --time. {table.hint('')}")
        return
    best = candidates[0]
    held = "dates" if _holds_dates(table, best) else "numbers"
    why = "is named like a time" if named else "is not named after another event"
    draft.choose("time", _completed(draft, best), f"It holds {held} and {why}.")
    if held == "numbers" and not draft.settings.time_unit:
        for word, unit in (("step", "step"), ("ms", "ms"), ("millis", "ms")):
            if word in words_of(best):
                draft.choose("time_unit", unit, "The name of the time column says so.")
    if any(not glimpse(table, name).equals(glimpse(table, best)) for name in candidates):
        draft.doubt(f"{listed(candidates)} could each be the event time. Give --time COLUMN.")


def _is_another_event(name: str) -> bool:
    return mentions(name, "known_date", "aftermath", "fraud", "not_reported", "history", "owner")


def _preferring(names: list[str], test: Callable[[str], bool]) -> list[str]:
    return [name for name in names if test(name)] or names


def _has_clock(table: Table, name: str) -> bool:
    clocks = as_text(glimpse(table, name)).str.extract(r"(\d?\d:\d\d)")
    return not nearly_all(~clocks.str.contains("[1-9]").fill_null(False))


def _completed(draft: Draft, date: str) -> str:
    """The column together with any that hold its time of day and its zone."""
    parts = [date]
    if _holds_dates(draft.table, date):
        clock = [] if _has_clock(draft.table, date) else _clock_parts(draft)
        parts += clock
        if clock or _has_clock(draft.table, date):
            parts += _zone(draft, parts[-1])
    return "+".join(parts)


def _calendar_parts(draft: Draft) -> list[str]:
    date = [name for part in ("year", "month", "day") for name in _called(draft, part)[:1]]
    return [*date, *_clock_parts(draft)] if len(date) == 3 else []


def _clock_parts(draft: Draft) -> list[str]:
    for name in _called(draft, "time") + _called(draft, "hour"):
        values = as_text(glimpse(draft.table, name))
        if nearly_all(values.str.contains(r"^\d?\d:\d\d")):
            return [name]
    hour = _called(draft, "hour")[:1]
    return hour + _called(draft, "minute")[:1] if hour else []


def _zone(draft: Draft, last: str) -> list[str]:
    offsets = as_text(glimpse(draft.table, last)).str.contains(r":\d\d\S*?(Z|[-+]\d\d:?\d\d)$")
    if not nearly_all(~offsets):
        return []
    for name in _called(draft, "time_zone"):
        zones = as_text(common(draft.table.cells(name).values))
        if all(zone and parse_zone(zone, "UTC") is not None for zone in zones):
            return [name]
    return []


def _called(draft: Draft, words: str) -> list[str]:
    return [n for n in draft.free() if mentions(n, words) and says_only(n, words, *_PLAIN)]
