"""Columns that say which row or person this is, and not how the payment behaves."""

import re

import numpy as np
import polars as pl

from frauddesk.audit.evidence import ColumnEvidence
from frauddesk.data.masking import TOLD_SECRET
from frauddesk.data.vocabulary import mentions, says_only, squashed, word_list, words_of

KEY_KINDS = {
    "email": "e-mail addresses",
    "ip": "IP addresses",
    "address": "street addresses",
    "card": "card numbers",
    "wallet": "blockchain addresses",
}
_INDEX_NAME = r"(unnamed\d*|column1|index|idx|indexlevel\d|row(id|no|nr|num|number|index)?)?"
# People write of themselves and ask for things. The names of categories do neither.
_PERSONAL_WORDS = (
    r"(?i)\b(?:i|i'm|my|me|we|our|please|pls|thanks?|ich|meine?|bitte|danke|je|mon|merci|svp"
    r"|mi|favor|gracias|meu|minha|obrigad[oa])\b"
)
_FEWEST_VALUES = 20
_MOST_TEXTS = 500


def protected_trait(column: ColumnEvidence) -> str | None:
    found = mentions(column.name, "protected")
    if not found and column.kind == "category" and 2 <= column.distinct <= 12:
        listed = word_list("protected_value")
        traits = [text for text in column.filled.unique() if squashed(text) in listed]
        found = len(traits) >= 2 and column.filled.is_in(traits).sum() >= 0.8 * len(column.filled)
    return "is a protected trait, which must not decide who is declined" if found else None


def personal_detail(column: ColumnEvidence) -> str | None:
    if column.kind == "category" and (_named_as_name(column.name) or _holds_names(column)):
        return "holds people's names"
    named = mentions(column.name, "personal_number") and says_only(
        column.name, "personal_number", "person", "id", "filler"
    )
    if named and column.distinct > 2:
        return "holds phone, account or document numbers, which identify a person"
    return None


def free_text(column: ColumnEvidence) -> str | None:
    if column.kind != "category":
        return None
    texts = column.filled.head(_MOST_TEXTS)
    sentences = texts.filter(texts.str.count_matches(r"\S+") >= 4)
    personal = sentences.str.contains(_PERSONAL_WORDS).sum() >= 0.25 * len(texts)
    if personal or column.filled.str.contains(TOLD_SECRET).any():
        return "is free text"
    if mentions(column.name, "known_on_arrival"):
        return None
    words = np.mean(texts.str.count_matches(r"\S+").to_numpy())
    varied = column.distinct >= 0.2 * len(column.filled)
    if mentions(column.name, "free_text"):
        found = varied or words >= 3 or column.distinct > 50
    else:
        long = words >= 5 or np.mean(texts.str.len_chars().to_numpy()) >= 80
        found = long and varied
    return "is free text" if found else None


def is_private(column: ColumnEvidence) -> bool:
    """Whether it holds a protected trait or free text. Without values, its name decides."""
    if column.filled.is_empty():
        return named_private(column.name, column.kind)
    return bool(protected_trait(column) or free_text(column))


def named_private(name: str, kind: str) -> bool:
    is_text = kind == "category" and not mentions(name, "known_on_arrival")
    return mentions(name, "protected") or (is_text and mentions(name, "free_text"))


def row_number(column: ColumnEvidence) -> str | None:
    if not column.whole_numbers or column.distinct < _FEWEST_VALUES:
        return None
    if re.fullmatch(_INDEX_NAME, squashed(column.name)):
        return "is a row number"
    if column.distinct < len(column.filled):
        return None
    # Measurements this close together would repeat by chance; only a numbering never does.
    numbers = column.values.drop_nulls()
    span, count = np.ptp(numbers.to_numpy()), len(numbers)
    if span <= max(5 * count, count**2 / 30) and _distinct_share(numbers) == 1:
        return "numbers the rows"
    return None


def unique_id(column: ColumnEvidence) -> str | None:
    if len(column.filled) < _FEWEST_VALUES or column.distinct < 0.95 * len(column.filled):
        return None
    if column.kind == "number":
        if not (column.whole_numbers and (mentions(column.name, "id") or _one_long_length(column))):
            return None
    elif column.kind != "category":
        return None
    # In a sample, an entity with a few rows each looks unique too.
    if _distinct_share(column.values.drop_nulls()) < 0.95:
        return None
    return "is different in nearly every row, so it is an id"


def _distinct_share(values: pl.Series) -> float:
    return values.n_unique() / len(values)


def _one_long_length(column: ColumnEvidence) -> bool:
    sizes = np.abs(column.filled.to_numpy())
    return bool(np.quantile(sizes, 0.2) >= max(1e8, sizes.max() / 10))


def _named_as_name(name: str) -> bool:
    if mentions(name, "name_alone") or squashed(name) in ("first", "last"):
        return True
    return mentions(name, "name") and says_only(name, "name", "person", "filler")


def _holds_names(column: ColumnEvidence) -> bool:
    if column.distinct < 10 or mentions(column.name, "known_on_arrival"):
        return False
    texts = column.filled.unique(maintain_order=True).head(_MOST_TEXTS)
    phrases = [words_of(text) for text in texts.str.head(60)]
    named = sum(2 <= len(words) <= 4 and words[0] in word_list("given_name") for words in phrases)
    return named >= 0.3 * len(texts)
