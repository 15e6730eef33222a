"""Matches column names against the word lists in `words.toml`."""

import re
import tomllib
from functools import cache, lru_cache
from importlib.resources import files

from frauddesk.data.names import name_words


@lru_cache(maxsize=8192)
def words_of(name: str) -> tuple[str, ...]:
    """`cardHolder_Nº2` is card, holder, no, 2: lower case, without accents or punctuation."""
    return tuple(part for word in name_words(name) for part in re.findall(r"\d+|\D+", word))


def squashed(name: str) -> str:
    """One spelling for `Psp Reference`, `pspReference` and `psp_reference`."""
    return "".join(words_of(name))


def mentions(name: str, *lists: str) -> bool:
    """Whether a word of the name, its singular, or two or three words joined, is in a list."""
    words = words_of(name)
    phrases = {"".join(words[at : at + size]) for at in range(len(words)) for size in (1, 2, 3)}
    phrases |= {phrase.removesuffix("s") for phrase in phrases}
    return any(not phrases.isdisjoint(word_list(title)) for title in lists)


def says_only(name: str, *lists: str) -> bool:
    """Whether the name is made of the lists' words and nothing else."""
    known = frozenset[str]().union(*map(word_list, lists))
    words, ends = words_of(name), {0}
    for end in range(1, len(words) + 1):
        if any(at in ends and "".join(words[at:end]) in known for at in range(end)[-4:]):
            ends.add(end)
    return bool(words) and len(words) in ends


@cache
def word_list(title: str) -> frozenset[str]:
    return frozenset(_lists()[title].split())


@cache
def _lists() -> dict[str, str]:
    return tomllib.loads(files(__package__).joinpath("words.toml").read_text(encoding="utf-8"))
