"""Hides all but the last four digits of card numbers, and secrets that a text spells out."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate, combinations

import numpy as np
import polars as pl

# These patterns serve both Python and Polars.
_DIGIT = r"[0-9\uff10-\uff19]"
SEPARATOR = r"[\s\-./\\_,:|+~\u00ad\u00b7\u200b\u2010-\u2015\u2022\u2060\u2212\ufeff\uff0c-\uff0f]"
_GAP = SEPARATOR + "{1,5}"
_GROUPED = (
    rf"{_DIGIT}{{4}}{_GAP}{_DIGIT}{{6}}{_GAP}{_DIGIT}{{4,5}}"
    rf"|(?:{_DIGIT}{{4}}{_GAP}){{3}}{_DIGIT}{{1,4}}(?:{_GAP}{_DIGIT}{{1,3}})?"
)
_ODD_GAPS = (r"[ \u00a0\u202f]{1,2}", r" ?[\-\u2010-\u2015] ?", r"\.")
_NEXT_DIGIT = rf"(?:(?:{'|'.join(_ODD_GAPS)})?{_DIGIT})"
_ANY_GROUPS = rf"[6\uff16]{_NEXT_DIGIT}{{18}}|[2-6\uff12-\uff16]{_NEXT_DIGIT}{{14,15}}"
# Twelve to nineteen digits, run together or grouped as on a card; or a card's in any groups.
CARD_SHAPE = rf"{_DIGIT}{{12,19}}|{_GROUPED}|{_ANY_GROUPS}"
# What password stores and the issuers of access tokens make, and nothing else does.
CREDENTIAL = (
    r"\beyJ[\w-]{8,}\.[\w-]{4,}\.[\w-]*"
    r"|\b[Bb]earer [\w.~+/=-]{16,}"
    r"|\bBasic (?:[A-Za-z0-9+/]{4}){3,}[A-Za-z0-9+/]{2,3}={1,2}|\bBasic [A-Za-z0-9+/]{24,}"
    r"|[?&](?:(?:access|auth|id|session)_?)?token=[\w.~%+/-]{16,}"
    # A card's magnetic stripe, whose last digits hold its security code. Its number may be masked.
    r"|(?:\bB?[0-9]|\*)[0-9*]{11,18}(?:[=D]|\^[^^]{2,26}\^)[0-9]{2}(?:0[1-9]|1[0-2])[0-9]{6,}"
    r"|\b(?:[sr]k_(?:live|test)|whsec|gh[pousr]|github_pat|shp(?:at|ss))_\w{8,}"
    r"|\b(?:xox[abpr]-|glpat-|ya29\.|sk-)[\w.-]{20,}"
    r"|\bA[KS]IA[0-9A-Z]{16}\b"
    r"|\b(?:pi|seti)_[A-Za-z0-9]+_secret_[A-Za-z0-9]+"
    r"|(?:\$(?:2[abxy]|argon2(?:id|[id])|scrypt|[156y])|\bpbkdf2_sha\d+)\$[\w$./+=,-]{16,}"
)
# As in "my pin is 4821" or "password=hunter2". The group is the secret.
TOLD_SECRET = (
    r"(?i)\b(?:pin|cv[cv]2?|security code|otp)[\"']?(?: is |\s?[:=#]\s?| )[\"']?([0-9]{3,8})\b"
    r"|\b(?:password|passwd|pwd|access_token|api_key)[\"']?(?:=|: ?[\"'])([^\s&\"']+)"
)
HIDDEN = "[secret]"

# The look-ahead finds overlapping candidates, as when a year comes just before a grouped number.
_CANDIDATE = re.compile(rf"(?<!{_DIGIT})(?=({_DIGIT}{{12,20}}|{_GROUPED})(?!{_DIGIT}))")
# The decimals of a number that stands alone, such as a latitude; not those after `v2.`.
_DECIMALS = re.compile(
    r"(?<![\w.])(?:[0-9]{1,3}|(?=[0-9.]{1,18}(?![0-9.]))[0-9]+)\.([0-9]{12,20})(?![0-9]|[./-][0-9])"
)
_GROUP = re.compile(rf"{_DIGIT}+")
_LAST_GROUP = re.compile(rf"{_GAP}{_DIGIT}{{1,3}}$")
# Only the large schemes' numbers are looked for in a longer run or in odd groups, or many
# references would pass.
_OF_A_SCHEME = r"3[47]\d{13}|(?:4\d|5[1-5]|2[2-7]|35|6[025])\d{14}"
_MONTH = r"(?:0[1-9]|1[0-2])"
_WITH_EXPIRY = re.compile(rf"({_OF_A_SCHEME})(?:{_MONTH}[1-4]\d|[1-4]\d{_MONTH})")
_IS_OF_A_SCHEME = re.compile(rf"{_OF_A_SCHEME}|62\d{{17}}").fullmatch
_LENGTHS = (15, 16, 19)
_IS_USUAL = re.compile(rf"{_DIGIT}{{12,19}}|{_GROUPED}").fullmatch
_MAY_BE_ODD = re.compile(_ANY_GROUPS).search
_RUNS = [re.compile(rf"(?<!{_DIGIT}){_DIGIT}+(?:(?:{gap}){_DIGIT}+)+") for gap in _ODD_GAPS]
# A number in odd groups is no part of a word, a decimal number or a UUID.
_STARTS_APART = re.compile(r"(?<![A-Za-z])(?<!\d\.)").match
_ENDS_APART = re.compile(r"(?![A-Za-z]|\.\d|-[0-9a-fA-F]{4}-)").match
_LONGEST_RUN = 27  # digits: a card, with a year before it and its expiry and code after it
# What follows a card's number when all of the card is written down. The group is its code.
_EXPIRY = rf"(?:exp[a-z]*\W{{1,3}})?{_MONTH}\W?(?:20)?[1-4]\d[\s|,;:]{{1,3}}"
_CODE_IS = r"(?:cv[cv]2?|csc|security code)\W{0,3}"
_CODE_AFTER = re.compile(
    rf"(?i)[\W_]{{1,3}}(?:{_EXPIRY}|(?:{_EXPIRY})?{_CODE_IS})([0-9]{{3,4}})(?!\w|[.,/-]\d)"
)
_DOUBLED = (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)


def is_card_number(text: str) -> bool:
    """Whether the digits have a card's length, an issuer's first digit and Luhn's check digit."""
    digits = card_digits(text)
    if not (12 <= len(digits) <= 19 and digits.isascii() and digits.isdigit()):
        return False
    # Of the numbers that start with 1, such as epoch times, only those of 15 digits are cards.
    if digits[0] == "1" and len(digits) != 15:
        return False
    total = sum(map(int, digits[::-2])) + sum(_DOUBLED[int(digit)] for digit in digits[-2::-2])
    return total % 10 == 0


def card_digits(text: str) -> str:
    """A number without the gaps between its groups. Any other text stays as it is."""
    if text.isascii() and text.isdigit():
        return text
    return _digits(text) if _IS_USUAL(text) or (0, text) in _in_odd_groups(text) else text


def _digits(number: str) -> str:
    return unicodedata.normalize("NFKC", re.sub(SEPARATOR, "", number))


def mask_card_numbers(text: str) -> str:
    """The text with each full card number in it masked, as `************1111`, and any security
    code that is written with it."""
    if len(text) < 12:
        return text
    masked = text
    for start, number in _card_numbers(text):
        hidden = [start + digit.start() for digit in re.finditer(_DIGIT, number)][:-4]
        end = hidden[-1] + 1
        masked = masked[:start] + re.sub(_DIGIT, "*", masked[start:end]) + masked[end:]
        if code := _CODE_AFTER.match(text, start + len(number)):
            masked = masked[: code.start(1)] + "*" * len(code[1]) + masked[code.end(1) :]
    return masked


def _card_numbers(text: str) -> Iterator[tuple[int, str]]:
    """Where each starts, and how it is written."""
    decimals = None
    for match in _CANDIDATE.finditer(text):
        if decimals is None:
            decimals = {number.start(1) for number in _DECIMALS.finditer(text)}
        if match.start() in decimals:
            continue
        # A number may be followed by its expiry or its security code.
        joined = _WITH_EXPIRY.fullmatch(unicodedata.normalize("NFKC", match[1]))
        shorter = match[1][: joined.end(1)] if joined else _LAST_GROUP.sub("", match[1])
        if number := next(filter(is_card_number, (match[1], shorter)), None):
            yield match.start(), number
    yield from (found for found in _in_odd_groups(text) if is_card_number(_digits(found[1])))


def _in_odd_groups(text: str) -> Iterator[tuple[int, str]]:
    """The numbers in any groups that start as a large scheme's do, and are as long.

    Dashes and points make one number of a whole run, while spaces may part it from others.
    """
    for pattern in _RUNS if _MAY_BE_ODD(text) else ():
        for run in pattern.finditer(text):
            groups = [one.span() for one in _GROUP.finditer(text, *run.span())]
            sizes = [end - start for start, end in groups]
            is_decimal = run[0].count(".") == 1 and sizes[0] != sizes[1]
            if is_decimal or sum(sizes) > _LONGEST_RUN:
                continue
            before, places = [0, *accumulate(sizes)], range(len(groups))
            for first, last in (
                combinations(places, 2) if pattern is _RUNS[0] else [(0, places[-1])]
            ):
                if before[last + 1] - before[first] not in _LENGTHS:
                    continue
                start, end = groups[first][0], groups[last][1]
                is_apart = _STARTS_APART(text, start) and _ENDS_APART(text, end)
                if is_apart and _IS_OF_A_SCHEME(_digits(text[start:end])):
                    yield start, text[start:end]


def mask_series(values: pl.Series) -> pl.Series:
    """`mask_card_numbers` for a column of text."""
    text = values.alias("text")
    suspects = text.filter(text.str.contains(CARD_SHAPE)).unique()
    if suspects.is_empty():
        return values
    is_number = suspects.str.contains(r"^[0-9]{12,19}$") & ~suspects.str.contains(r"^3[47].{17}$")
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


def mask_message(text: str) -> str:
    """Text for a message or a log: without card numbers, and secrets that show what they are."""

    def hidden(told: re.Match[str]) -> str:
        return told.string[told.start() : told.start(told.lastindex or 0)] + HIDDEN

    return re.sub(TOLD_SECRET, hidden, re.sub(CREDENTIAL, HIDDEN, mask_card_numbers(text)))


def quoted(value: object) -> str:
    """A cell's text, made short and safe to put in a message."""
    text = mask_message(str(value))
    return repr(text if len(text) <= 60 else text[:57] + "...")
