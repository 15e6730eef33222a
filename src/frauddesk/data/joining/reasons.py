"""Tells disputes about fraud from disputes about anything else."""

import re
import tomllib
from collections.abc import Collection, Sequence
from functools import cache, reduce
from importlib.resources import files
from typing import Literal

import polars as pl

from frauddesk.data.files import Table
from frauddesk.data.names import folded, name_words
from frauddesk.data.schema import Labelling
from frauddesk.data.values.text import as_words, per_distinct

_REASON = {"reason", "reasoncode", "motivo", "motif", "grund"}
_DISPUTE = {"dispute", "chargeback", "cb", "rfi", "nof"}
_BESIDE = {"code", "description", "desc", "text", "category", "network", "scheme", "refund"}
_SCHEME = r"(?:(?:visa|mastercard|mc|amex|discover)\W+)?"
_SCHEMES = {"scheme", "network", *_DISPUTE}
_NOT_CODES = {"id", "ref", "reference", "amount", "fee", "total", "mcc", "last4", "4", "decline"}
_MOST_CODES = 100
# Other codes could as well be a price, a merchant category or a customer.
_UNMISTAKABLE = rf"^{_SCHEME}(?:10[.,]4|48(?:37|53|63)|ua0[12])\b"


def reason_columns(table: Table, labelling: Labelling, *, among_transactions: bool) -> list[str]:
    """The columns that the settings name, or else those whose name says that they are reasons."""
    if named := [column for name in labelling.reasons if (column := table.find(name))]:
        return named
    ignored = set(map(folded, labelling.ignored))
    return [
        column
        for column in table.frame.columns
        if (words := set(name_words(column))) & _REASON
        and words <= _REASON | _DISPUTE | _BESIDE
        and (words & _DISPUTE or not among_transactions)
        and folded(column) not in ignored
    ]


def code_columns(table: Table, labelling: Labelling, taken: Collection[str]) -> list[str]:
    """A labels file's other columns that hold the schemes' reason codes, whatever their names."""
    settled, found = set(map(folded, labelling.codes)), []
    for name in () if labelling.reasons else open_columns(table, labelling, taken):
        words, values = set(name_words(name)), table.cells(name).values
        if folded(name) in settled:
            found.append(name)
        elif not words & _NOT_CODES and values.head(1_000).n_unique() <= _MOST_CODES:
            texts = as_words(values).drop_nulls()
            codes = texts.filter(_verdicts(texts, "codes").is_not_null())
            named = bool(words & (_REASON | {"rc"})) or ("code" in words and bool(words & _SCHEMES))
            sure = codes.str.contains(r"^\S{3}" if named else _UNMISTAKABLE).any()
            if sure and len(codes) >= 0.8 * len(texts):
                found.append(name)
    return found


def open_columns(table: Table, labelling: Labelling, taken: Collection[str]) -> list[str]:
    closed = set(map(folded, [*labelling.ignored, *labelling.ids, *taken]))
    return [name for name in table.frame.columns if folded(name) not in closed]


def parse_reasons(table: Table, columns: Sequence[str], labelling: Labelling) -> pl.Series:
    """For each row, true for a fraud reason, false for another, and null for none that is known.

    The user's own lists count first, then a scheme's code, then words. A chargeback's code counts
    before that of the inquiry which led to it.
    """
    own = dict.fromkeys(labelling.other_reasons, False) | dict.fromkeys(
        labelling.fraud_reasons, True
    )
    columns = sorted(columns, key=lambda name: {"cb", "chargeback"}.isdisjoint(name_words(name)))
    texts = [as_words(table.cells(name).values) for name in columns]
    # NA is also how R writes a blank, so elsewhere than on a Discover card it yields to words.
    unsure = [(text == "na").fill_null(False) for text in texts]
    if any(rows.any() for rows in unsure):
        others = [as_words(table.cells(name).values) for name in table.frame.columns]
        discover = pl.select(pl.any_horizontal(t.is_in(["discover", "diners"]) for t in others))
        unsure = [rows & ~discover.to_series().fill_null(False) for rows in unsure]
    codes = [_verdicts(text, "codes") for text in texts]
    sure = [code.set(rows, None) for code, rows in zip(codes, unsure, strict=True)]
    alone = [text.str.contains(f"^{_SCHEME}\\S+$").fill_null(False) for text in texts]
    ranked = [
        *(text.replace_strict(own, default=None, return_dtype=pl.Boolean) for text in texts if own),
        *(code.set(~rows, None) for code, rows in zip(sure, alone, strict=True)),
        *sure,
        *(_verdicts(text, "words") for text in texts),
        *codes,
    ]
    nothing = pl.repeat(None, len(table), dtype=pl.Boolean, eager=True)
    return reduce(lambda verdict, later: verdict.fill_null(later), ranked, nothing)


def means_fraud(reason: str, labelling: Labelling) -> bool | None:
    """What `parse_reasons` says of a reason that comes alone."""
    text = as_words(pl.Series([reason]))
    if text[0] in (*labelling.fraud_reasons, *labelling.other_reasons):
        return text[0] in labelling.fraud_reasons
    verdict: bool | None = _verdicts(text, "codes").fill_null(_verdicts(text, "words"))[0]
    return verdict


def deciding_reason(reasons: Sequence[str], labelling: Labelling) -> tuple[str | None, bool | None]:
    """Which of one dispute's reasons, with any code first, decides as in a file, and what it says.
    A dispute without any is a fraud."""
    own = (*labelling.fraud_reasons, *labelling.other_reasons)
    for reason in sorted(reasons, key=lambda one: as_words(pl.Series([one]))[0] not in own):
        if (fraud := means_fraud(reason, labelling)) is not None:
            return reason, fraud
    return (reasons[0], None) if reasons else (None, True)


def _verdicts(texts: pl.Series, part: Literal["codes", "words"]) -> pl.Series:
    def verdict(reason: str) -> bool | None:
        return next((fraud for pattern, fraud in _patterns(part) if pattern.search(reason)), None)

    return per_distinct(texts, lambda some: pl.Series(list(map(verdict, some)), dtype=pl.Boolean))


@cache
def _patterns(part: Literal["codes", "words"]) -> list[tuple[re.Pattern[str], bool]]:
    lists = tomllib.loads(files(__package__).joinpath("reasons.toml").read_text("utf-8"))["reasons"]

    def at_start(code: str) -> str:
        # A code of letters alone must be set off: "at" also starts "at risk of fraud".
        end = r"(?![\w.])" if re.search(r"\d|\\d", code) else r"(?:$| ?[-–—:(])"
        return f"^{_SCHEME}{code}{end}".replace(r"\.", "[.,]")

    return [
        (re.compile("|".join(map(at_start if part == "codes" else str, some))), entry["fraud"])
        for entry in lists
        if (some := entry.get(part))
    ]
