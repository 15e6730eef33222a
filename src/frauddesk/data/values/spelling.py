"""One spelling for each category, whatever its letter case or width: `gb` is `GB`."""

import unicodedata
from functools import cached_property
from typing import Literal, Self

import polars as pl
from pydantic import BaseModel

from frauddesk.data.masking import mask_card_numbers
from frauddesk.data.names import name_words
from frauddesk.data.values.text import per_distinct, sample

Case = Literal["lower", "upper", "title"]

_CASES: tuple[Case, ...] = ("lower", "upper", "title")
_FEWEST_ROWS = 20  # the bundle must not list single customers' details
_MOST_EXCEPTIONS = 1_000
_ID_WORDS = {"id", "key", "token", "hash", "fingerprint", "uuid", "guid", "ref", "reference"}
# Letters of both cases in no order, as in `Xt5EWLLDS7FJjR1c`. There the case carries meaning.
_RANDOM = r"^\S*(?:[a-z0-9][A-Z]+[a-z0-9]+[A-Z0-9]|[a-z][0-9]+[A-Z]|[A-Z][0-9]+[a-z])\S*$"


class Spelling(BaseModel, frozen=True):
    """How a column writes its values: in its usual case, apart from some common ones."""

    case: Case
    exceptions: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, text: pl.Series) -> Self | None:
        """None for ids, which may differ by case alone, and for text that seldom repeats."""
        text = text.drop_nulls().alias("value")
        some = sample(text)
        is_random = some.str.contains(_RANDOM) & some.str.contains("[0-9]|[a-z][A-Z]{2}")
        if _ID_WORDS & {*name_words(name)[-1:]} or 2 * is_random.sum() > len(some):
            return None
        if text.n_unique() > max(len(text) / 2, _FEWEST_ROWS):
            return None
        counts = text.value_counts().sort("count", "value", descending=[True, False])
        usual: dict[str, str] = {}
        rows: dict[str, int] = {}
        for value, count in counts.head(10 * _MOST_EXCEPTIONS).iter_rows():
            usual.setdefault(key := _folded(value), unicodedata.normalize("NFKC", value))
            rows[key] = rows.get(key, 0) + count
        case = max(_CASES, key=lambda case: sum(_in(case, k) == v for k, v in usual.items()))
        odd = [v for k, v in usual.items() if rows[k] >= _FEWEST_ROWS and _in(case, k) != v]
        return cls(case=case, exceptions=tuple(map(mask_card_numbers, odd[:_MOST_EXCEPTIONS])))

    def one(self, value: str) -> str:
        key = _folded(value)
        return self._by_fold.get(key) or _in(self.case, key)

    def many(self, text: pl.Series) -> pl.Series:
        return per_distinct(text, lambda own: pl.Series(map(self.one, own), dtype=pl.String))

    @cached_property
    def _by_fold(self) -> dict[str, str]:
        return {_folded(value): value for value in self.exceptions}


def _folded(value: str) -> str:
    return unicodedata.normalize("NFKC", value).lower()


def _in(case: Case, folded: str) -> str:
    if case == "lower" or folded in ("true", "false"):
        return folded
    return unicodedata.normalize("NFC", folded.upper() if case == "upper" else folded.title())
