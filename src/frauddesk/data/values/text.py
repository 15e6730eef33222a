"""One spelling for a value, whichever program saved it, and the words for outcomes."""

from collections.abc import Callable
from typing import Self

import polars as pl
from pydantic import BaseModel

from frauddesk.config.reading import Reading
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNKNOWN

_BLANK = r"(?i:^(?:|null|none|nan|nat|#?n/a|<na>|\\n)$)"
# These can be real categories (NA is Namibia), but never a number, a date or an entity.
_PLACEHOLDER = r"(?i)^(?:na|--?|–|—|\?|unknown)$"
_TRUTH = r"(?i:^(?:true|false)$)"
_UNTIDY = rf'[^ -~]|^ | $|^="|\.00?$|{_TRUTH}|{_BLANK}'
_LARGEST_EXACT = 2.0**53
_SAMPLE = 1_000

BLANK = -2
_WORDS = {
    FRAUD: "1|1,0|true|t|yes|y|sim|si|s|ja|j|oui|wahr|vrai|verdadero|verdadeiro|x|fraud|fraude|"
    "fraudulent|confirmed fraud|betrug|chargeback|charged back|illicit|bad",
    LEGITIMATE: "0|0,0|false|f|no|n|nao|nein|nee|non|falsch|faux|falso|legit|legitimate|genuine|"
    "not fraud|no fraud|non fraud|nonfraud|not fraudulent|non fraudulent|licit|good|ok|normal",
    UNKNOWN: "unknown|pending|inconclusive|unlabelled|unlabeled|?",
    BLANK: "na|-",
}


def per_distinct(values: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Convert each distinct value once. Null stays null."""
    distinct = values.drop_nulls().unique()
    converted = convert(distinct)
    if converted.dtype == distinct.dtype and converted.equals(distinct):
        return values
    if distinct.is_empty():
        return converted.extend_constant(None, len(values))
    return values.replace_strict(distinct, converted, default=None, return_dtype=converted.dtype)


def sample(values: pl.Series) -> pl.Series:
    """Some of the distinct values, the same ones in whatever order the rows come."""
    values = values.drop_nulls()
    # The smallest hashes are wanted, so most of a long column of different values can be skipped.
    distinct = values.filter(values.hash() < 2**58).unique()
    if len(distinct) < _SAMPLE:
        distinct = values.unique()
    if len(distinct) <= _SAMPLE:
        return distinct.sort()
    chosen = pl.col("value").bottom_k_by(pl.col("value").hash(), _SAMPLE)
    return distinct.to_frame("value").select(chosen).to_series().sort()


def as_text(values: pl.Series) -> pl.Series:
    """Trimmed text, null where blank. `123.0` becomes `123`, and `TRUE` becomes `true`."""
    values = values.alias("cell")
    if values.dtype == pl.String:
        return per_distinct(values, _tidied) if values.str.contains(_UNTIDY).any() else values
    if values.dtype == pl.Datetime:
        zone = "%:z" if getattr(values.dtype, "time_zone", None) else ""
        return values.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{zone}")
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def without_placeholders(text: pl.Series) -> pl.Series:
    found = text.str.contains(_PLACEHOLDER)
    return text.set(found, None) if found.any() else text


def is_filled(values: pl.Series) -> pl.Series:
    """Which cells hold something that ought to be readable as a number or a date."""
    if values.dtype == pl.String:
        values = without_placeholders(as_text(values))
    return values.is_not_null()


def as_words(values: pl.Series) -> pl.Series:
    """Text to compare with a vocabulary: lower case, no accents, and spaces for underscores."""

    def plain(text: pl.Series) -> pl.Series:
        text = text.str.normalize("NFKD").str.replace_all(r"[\u0300-\u036f]", "")
        return text.str.to_lowercase().str.replace_all(r"[\s_]+|\b-\b", " ")

    return per_distinct(as_text(values), plain)


def spelled(*texts: str) -> tuple[str, ...]:
    """Values from the settings as `as_words` spells them, with "" for a blank."""
    return tuple(as_words(pl.Series(texts, dtype=pl.String)).fill_null(""))


def has_lost_digits(values: pl.Series) -> pl.Series:
    """Which ids have been through floating point, as `4.81477E+15` has."""
    if values.dtype.is_float():
        return values.abs() >= (2.0**24 if values.dtype == pl.Float32 else _LARGEST_EXACT)
    if values.dtype == pl.String:
        return values.str.contains(r"^-?\d(?:[.,]\d+)?[eE]\+\d\d$")
    return pl.repeat(False, len(values), eager=True)


def _tidied(text: pl.Series) -> pl.Series:
    text = text.str.normalize("NFC").str.replace_all(r"[\x00\u200b\ufeff]", "")
    text = text.str.replace_all(r"[\u00a0\u202f]", " ").str.strip_chars()
    text = text.str.replace(r'^="([^"]*)"$', "$1")  # how exports guard leading zeros from Excel
    text = text.str.replace(r"^(-?\d+)\.00?$", "$1")  # three zeros may be thousands
    text = text.str.to_lowercase().zip_with(text.str.contains(_TRUTH), text)
    return text.set(text.str.contains(_BLANK), None)


def differ_by_case(values: pl.Series) -> bool:
    """Whether two of the values are the same but for letter case."""
    if values.dtype.is_numeric():
        return False
    distinct = as_text(values.unique()).drop_nulls().unique()
    return distinct.str.to_lowercase().n_unique() < len(distinct)


class LabelWords(BaseModel, frozen=True):
    """The user's own words, spelled as by `as_words`. They overrule the usual ones."""

    fraud: tuple[str, ...] = ()
    legitimate: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Reading) -> Self:
        return cls(
            fraud=spelled(*settings.fraud_value),
            legitimate=spelled(*settings.legitimate_value),
            unknown=spelled(*settings.unknown_value),
        )


def parse_labels(values: pl.Series, own: LabelWords | None = None) -> pl.Series:
    """FRAUD, LEGITIMATE, UNKNOWN or BLANK, and null for a word that is none of these."""
    own = own or LabelWords()
    meanings = {word: label for label, words in _WORDS.items() for word in words.split("|")}
    meanings[""] = BLANK
    for label, words in ((UNKNOWN, own.unknown), (LEGITIMATE, own.legitimate), (FRAUD, own.fraud)):
        meanings |= dict.fromkeys(words, label)
    distinct = values.alias("cell").unique()
    labels = as_words(distinct).fill_null("").replace_strict(meanings, default=None)
    return values.alias("cell").replace_strict(distinct, labels, return_dtype=pl.Int8)
