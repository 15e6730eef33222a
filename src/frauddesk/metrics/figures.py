"""Figures in JSON's own types."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frauddesk.data.masking import mask_card_numbers

Figures = dict[str, Any]

FEW_FRAUDS = 30  # with fewer in the test period, every figure is rough


def plain(value: Any, text: Callable[[str], str] = str) -> Any:
    """The same data without NumPy types, NaN or infinity, and with `text` applied to its words."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {text(key): plain(item, text) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, text) for item in value]
    if isinstance(value, str):
        return text(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def masked(value: Any) -> Any:
    """For the parts of a result that quote the user's files."""
    return plain(value, mask_card_numbers)
