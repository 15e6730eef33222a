"""The words that people use for outcomes."""

from typing import Self

import polars as pl
from pydantic import BaseModel

from frauddesk.config.reading import Reading
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNKNOWN
from frauddesk.data.values.text import as_words, spelled

BLANK = -2
_WORDS = {
    FRAUD: "1|1,0|true|t|yes|y|sim|si|s|ja|j|oui|wahr|vrai|verdadero|verdadeiro|x|fraud|fraude|"
    "fraudulent|confirmed fraud|betrug|chargeback|charged back|illicit|bad",
    LEGITIMATE: "0|0,0|false|f|no|n|nao|nein|nee|non|falsch|faux|falso|legit|legitimate|genuine|"
    "not fraud|no fraud|non fraud|nonfraud|not fraudulent|non fraudulent|licit|good|ok|normal",
    UNKNOWN: "unknown|pending|inconclusive|unlabelled|unlabeled|?",
    BLANK: "na|-",
}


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
