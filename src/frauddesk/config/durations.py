"""Durations such as `30d`. Inside frauddesk every time and duration is in whole microseconds."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_LONGEST = 36_500 * DAY
_UNITS = {
    "w": (7 * DAY, "week"),
    "d": (DAY, "day"),
    "h": (HOUR, "hour"),
    "m": (MINUTE, "minute"),
    "s": (SECOND, "second"),
}


def parse_duration(text: str) -> int:
    """Microseconds in a duration such as `90s`, `15m`, `12h`, `30d` or `2w`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([wdhms])", text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a duration; write a number and s, m, h, d or w, as 30d")
    length = float(match[1]) * _UNITS[match[2]][0]
    if length > _LONGEST:
        raise ValueError(f"{text!r} is longer than the limit of 100 years")
    return round(length)


def describe_duration(length: float) -> str:
    """A length in microseconds as people say it: `3 days`, `1 hour`."""
    size, word = next((_UNITS[unit] for unit in "dhm" if length >= _UNITS[unit][0]), _UNITS["s"])
    count = round(length / size, 1 if length < 10 * size else 0)
    return f"{count:,g} {word}{'' if count == 1 else 's'}"


def _checked(given: Any) -> str:
    if isinstance(given, timedelta):
        seconds = given.total_seconds()
        given = f"{seconds:.15g}s" if seconds % (DAY // SECOND) else f"{given.days}d"
    parse_duration(text := str(given))
    return text.strip().replace(" ", "")


Duration = Annotated[str, BeforeValidator(_checked)]
