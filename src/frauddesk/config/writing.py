"""Writes a commented `frauddesk.toml`."""

import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import tomli_w
from pydantic_core import to_jsonable_python

from frauddesk.config.model import Periods
from frauddesk.config.policy import Capacity, Costs
from frauddesk.config.settings import CONFIG_VERSION, Settings

_WIDTH = 98
_FLAGS = (
    'Every flag is also a setting of this file: --date-order dmy is date_order = "dmy", and '
    "--rate EUR=1.08 is rate = { EUR = 1.08 }."
)
_DOUBTS = (
    "No run starts while one of these doubts is open. Settle each with the flag that it names, or "
    "with that setting in this file; a guess that is commented out below can be accepted by "
    "removing its #. While this list is here, each run checks the doubts again and fills in the "
    "roles that are left open. Delete the list once they are settled."
)
_ROLES = (
    "file", "time", "id", "amount", "entity", "entity_kind", "labels", "label_id", "label",
    "label_time",
)  # fmt: skip
_SECTIONS = {
    "When outcomes are known, and what is tested": tuple(Periods.model_fields),
    "Costs, in the currency of the amount. Replace the defaults with yours": tuple(
        Costs.model_fields
    ),
    "Your team": tuple(Capacity.model_fields),
    "Transfers, an edge list, or shared entities": ("sender", "receiver", "edges", "graph"),
}
# Shown, commented out, for the settings that have no default.
_EXAMPLES: dict[str, Any] = {
    "time": "COLUMN",
    "id": "COLUMN",
    "amount": "COLUMN",
    "entity": ["COLUMN"],
    "labels": ["FILE"],
    "sender": "COLUMN",
    "receiver": "COLUMN",
    "edges": ["FILE"],
    "graph": True,
    "label": "COLUMN",
    "label_time": "COLUMN",
    "label_delay": "30d",
    "test_from": "YYYY-MM-DD",
    "review_capacity": 50,
    "weekday_capacity": {"sat": 10, "sun": 0},
}


def render_config(
    values: Mapping[str, Any],
    comments: Mapping[str, str],
    doubts: Sequence[str] = (),
    guesses: Collection[str] = (),
) -> str:
    """The text of a config that holds `values`, each under its description and its comment.

    The usual settings that `values` leaves open are commented out, ready to fill in, and so
    are the `guesses`. Paths are written as given, and are read back from the config's folder.
    """
    given = {name: value for name, value in values.items() if value not in (None, (), [], {})}
    placed = {*_ROLES, *(name for names in _SECTIONS.values() for name in names)}
    sections = {
        "Your files, and what their columns mean": _ROLES,
        "Other settings": [name for name in given if name not in placed],
        **_SECTIONS,
    }
    blocks = [f"version = {CONFIG_VERSION}"]
    if doubts:
        lines = "".join(f"    {inline(doubt)},\n" for doubt in doubts)
        blocks += [_heading("Settle these first"), _comment(_FLAGS)]
        blocks += [f"{_comment(_DOUBTS)}\ndoubts = [\n{lines}]"]
    for title, names in sections.items():
        entries = list(_entries(names, given, comments, guesses))
        blocks += [_heading(title), *entries] if entries else []
    return "\n\n".join(blocks) + "\n"


def _entries(
    names: Iterable[str],
    given: Mapping[str, Any],
    comments: Mapping[str, str],
    guesses: Collection[str],
) -> Iterable[str]:
    for name in names:
        field = Settings.model_fields[name]
        suggestion = _EXAMPLES.get(name, field.default)
        if name in given:
            line = "# " * (name in guesses) + _assignment(name, given[name])
        elif suggestion not in (None, (), {}):
            line = "# " + _assignment(name, suggestion)
        else:
            continue
        notes = (field.description, comments.get(name))
        yield "\n".join([*(_comment(note) for note in notes if note), line])


def _assignment(name: str, value: Any) -> str:
    return f"{name} = {inline(to_jsonable_python(value, exclude_none=True))}"


def inline(value: Any) -> str:
    """A value on one line: a `[table]` header would swallow every setting below it."""
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, dict):
        pairs = [f"{inline(k)} = {inline(v)}" for k, v in value.items() if v is not None]
        return "{ " + ", ".join(pairs) + " }"
    return tomli_w.dumps({"value": value}).removeprefix("value = ").removesuffix("\n")


def _heading(title: str) -> str:
    return f"# --- {title} ---"


def _comment(text: str) -> str:
    """Comment lines that no line break or control character in a column's name can leave."""
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    lines = textwrap.wrap(shown, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return "\n".join(f"# {line}" for line in lines)
