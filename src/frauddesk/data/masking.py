"""Hides all but the last four digits of card numbers."""

import re

import numpy as np
import polars as pl

# Twelve to nineteen digits, run together or grouped as on a card.
CARD_SHAPE = (
    r"[0-9]{12,19}"
    r"|[0-9]{4}[ -][0-9]{6}[ -][0-9]{4,5}"
    r"|[0-9]{4}(?:[ -][0-9]{4}){2}[ -][0-9]{1,4}(?:[ -][0-9]{1,3})?"
)
# The look-ahead finds overlapping candidates, as when a year comes just before a grouped number.
_CANDIDATE = re.compile(rf"(?<![0-9])(?<![0-9]\.)(?=({CARD_SHAPE})(?![0-9]))")
_DOUBLED = (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)


def is_card_number(text: str) -> bool:
    """Whether the digits have a card's length, an issuer's first digit and Luhn's check digit."""
    digits = text.replace(" ", "").replace("-", "")
    if not (12 <= len(digits) <= 19 and digits.isascii() and digits.isdigit()):
        return False
    # Of the numbers that start with 1, such as epoch times, only those of 15 digits are cards.
    if digits[0] == "1" and len(digits) != 15:
        return False
    total = sum(map(int, digits[::-2])) + sum(_DOUBLED[int(digit)] for digit in digits[-2::-2])
    return total % 10 == 0


def mask_card_numbers(text: str) -> str:
    """The text with each full card number in it masked: `************1111`."""
    for match in _CANDIDATE.finditer(text):
        # A grouped number may be followed by an expiry month or a security code.
        for number in (match[1], re.sub(r"[ -][0-9]{1,3}$", "", match[1])):
            if is_card_number(number):
                hidden = re.sub(r"[0-9]", "*", number[:-4])
                text = text[: match.start()] + hidden + text[match.start() + len(hidden) :]
                break
    return text


def mask_series(values: pl.Series) -> pl.Series:
    """`mask_card_numbers` for a column of text."""
    text = values.alias("text")
    suspects = text.filter(text.str.contains(CARD_SHAPE)).unique()
    if suspects.is_empty():
        return values
    is_number = suspects.str.contains(r"^[0-9]{12,19}$")
    numbers = suspects.filter(is_number)
    suspects = pl.concat([suspects.filter(~is_number), numbers.filter(_pass_luhn(numbers))])
    masked = pl.Series([mask_card_numbers(suspect) for suspect in suspects], dtype=pl.String)
    return text.replace(suspects, masked).alias(values.name)


def _pass_luhn(numbers: pl.Series) -> pl.Series:
    """The check digit of many numbers at once, as in a column of 16-digit references."""
    joined = "".join(numbers.str.zfill(19)).encode()
    digits = np.frombuffer(joined, np.uint8).reshape(-1, 19) - ord("0")
    total = digits[:, ::2].sum(axis=1) + np.array(_DOUBLED, np.uint8)[digits[:, 1::2]].sum(axis=1)
    return pl.Series(total % 10 == 0)


def quoted(value: object) -> str:
    """A cell's text, made short and safe to put in a message."""
    text = mask_card_numbers(str(value))
    return repr(text if len(text) <= 60 else text[:57] + "...")
