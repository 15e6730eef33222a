"""Numbers as the headline and the report write them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

UNDEFINED = "undefined"


def number(value: float | None) -> str:
    """A count, a rate or a sum of money: whole from 100 up, and otherwise to two figures."""
    if value is None:
        return UNDEFINED
    size = abs(value)
    text = f"{size:,.0f}" if size >= 100 else _figures(size, 3 if size >= 10 else 2)
    return f"−{text}" if value < 0 else text


def money(value: float | None, currency: str | None = None) -> str:
    """A sum: `1,234 EUR`, `12.50 EUR` or `$3`, and a bare `number` in an unknown currency."""
    if value is None or not currency:
        return number(value)
    text = f"{value:z,.0f}" if abs(value) >= 100 else f"{value:z.2f}".removesuffix(".00")
    return in_currency(text.replace("-", "−"), currency)


def in_currency(text: str, currency: str | None) -> str:
    """A number that is written already. A code follows it, and a sign such as $ leads it."""
    if not currency or text == UNDEFINED:
        return text
    if currency[-1].isalpha():
        return f"{text} {currency}"
    digits = text.lstrip("+−-")
    return text.removesuffix(digits) + currency + digits


def exact(value: float | None) -> str:
    """An amount or a setting, as the user gave it."""
    return UNDEFINED if value is None else f"{value:,.12g}"


def decimal(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:z.3f}".replace("-", "−")


def small(value: float | None) -> str:
    """A loss, which with rare fraud lies far under 0.001."""
    if value is None:
        return UNDEFINED
    return (
        "<0.00001" if 0 < value < 1e-5 else f"{value:.5f}" if value < 0.01 else _figures(value, 3)
    )


def signed(value: float) -> str:
    return f"+{number(value)}" if value > 0 else number(value)


def percent(share: float | None) -> str:
    """A share, never rounded to 0% or 100% unless it is that."""
    if share is None:
        return UNDEFINED
    if 0.99 < share < 1:
        return f"{min(share * 100, 99.99):.2f}".rstrip("0").rstrip(".") + "%"
    if 0 < share < 1e-5:
        return "<0.001%"
    return f"{share:.0%}" if share >= 0.1 else f"{_figures(share * 100, 2)}%"


def with_interval(figure: Mapping[str, Any], show: Callable[[float], str], unit: str = "") -> str:
    """`12 (95% interval: 8 to 17)`, with any `unit` after the 12."""
    value, low, high = (show(figure[part]) for part in ("value", "low", "high"))
    return f"{value}{unit} (95% interval: {low} to {high})"


def counted(count: float, noun: str) -> str:
    text = number(count)
    return f"{text} {noun}{'' if text == '1' else 's'}"


def _figures(value: float, figures: int) -> str:
    return np.format_float_positional(value, precision=figures, fractional=False, trim="-")
