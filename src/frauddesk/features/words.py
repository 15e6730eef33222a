"""Column names, windows and numbers as an analyst would say them."""

import re
from functools import lru_cache

from frauddesk.config.durations import describe_duration, parse_duration
from frauddesk.config.reading import age_column


def name_words(column: str) -> list[str]:
    """`merchantCountry` and `MERCHANT_COUNTRY` both give `merchant`, `country`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())


@lru_cache(4096)
def spoken(column: str) -> str:
    words = name_words(column)
    is_word = column.isalpha() and column.istitle()  # and not a code, such as MCC or V14
    return " ".join(words) if len(words) > 1 or is_word else column


@lru_cache(4096)
def noun(key: tuple[str, ...]) -> str:
    """What a key identifies: `CUSTOMER_ID` is a `customer`."""
    parts = (re.sub(r" (id|number|num|no|key|hash)$", "", spoken(part)) for part in key)
    return " and ".join(
        "start day" if age_column(c) else p for c, p in zip(key, parts, strict=True)
    )


@lru_cache(4096)
def span(window: str) -> str:
    """`30d` is `30 days`."""
    return describe_duration(parse_duration(window))


def within(window: str) -> str:
    return f"in the last {span(window).removeprefix('1 ')}"


def number(value: float) -> str:
    if abs(value) >= 100 or value == round(value):
        return f"{value:,.0f}"
    return f"{value:.3g}"


def times(ratio: float) -> str:
    if 0 <= ratio < 0.95:
        return f"{ratio:.0%} of" if ratio >= 0.01 else "under 1% of"
    return f"{ratio:,.0f} times" if ratio >= 9.95 else f"{ratio:.1f} times"


def counted(count: float, thing: str) -> str:
    return f"{number(count) if count else 'no'} {thing}{'' if count == 1 else 's'}"
