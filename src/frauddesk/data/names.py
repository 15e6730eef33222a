"""Column names, compared as people compare them."""

import re
import unicodedata
from collections.abc import Iterable

from frauddesk.data.masking import mask_card_numbers


def folded(name: str) -> str:
    """What is left of a name without its letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def name_words(name: str) -> list[str]:
    """The words of a name in lower case, without accents: `posEntryMode` has three."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", plain)
    return re.findall(r"[^\W_]+", spaced.lower())


def distinct_names(headers: Iterable[str | None]) -> tuple[list[str], set[str]]:
    """A trimmed name of its own for each column, and the names that were used more than once."""
    names: dict[str, None] = {}
    repeated = set()
    for position, header in enumerate(headers, 1):
        name = first = mask_card_numbers((header or "").strip()) or f"column {position}"
        while name in names:
            repeated.add(first)
            name = f"{name} ({position})"
        names[name] = None
    return list(names), repeated
