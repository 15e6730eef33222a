"""Fields of a nested object, such as `dispute.evidence.due_by`, which follow their parent."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from frauddesk.data.audit.evidence import Evidence
from frauddesk.data.audit.leaks import find_leak, named_after_decision
from frauddesk.data.roles.presets import Preset
from frauddesk.data.roles.vocabulary import mentions, says_only, words_of

# As JSON readers, pandas, warehouses and form encodings flatten an object.
_STEP = re.compile(r"(?<=[\w\]])(?:[./:]|__|\[)(?=[^\W_])")

_CONTAINERS = {"detail", "info", "data", "object"}


def later_fields(columns: Sequence[Evidence], preset: Preset | None) -> dict[str, str]:
    """The fields of each object that is filled in after the decision, with the reason."""
    families: dict[str, list[Evidence]] = defaultdict(list)
    for column in columns:
        for parent in _parents(column.name, preset):
            families[parent].append(column)
    reasons: dict[str, str] = {}
    for parent, fields in families.items():
        if preset and preset.fills_in_later(parent):
            why = f"is filled in only after the decision in a {preset.name} export"
        elif pattern := _presence_leak(parent, fields):
            why = f"gives the label away: it {pattern}"
        elif _names_a_later_event(parent):
            why = "describes what happened after the decision, to judge by its name"
            fields = [field for field in fields if not _known_earlier(field.name[len(parent) :])]
        else:
            continue
        for field in fields:
            reasons.setdefault(field.name, f"is part of {parent}, which {why}")
    return reasons


def _parents(name: str, preset: Preset | None) -> list[str]:
    parents = [name[: step.start()] for step in _STEP.finditer(name)]
    # One underscore may be a step too, but only a known name of several words shows where.
    starts = (name[: step.start()] for step in re.finditer("_", name))
    known = (s for s in starts if preset and len(words_of(s)) > 1 and preset.fills_in_later(s))
    return list(dict.fromkeys([*parents, *known]))


def _presence_leak(parent: str, fields: list[Evidence]) -> str | None:
    """Each field may be too rare to judge, while the object is there for most frauds."""
    filled = pl.DataFrame({str(at): own.values.is_not_null() for at, own in enumerate(fields)})
    present = filled.select(value=pl.when(pl.any_horizontal(pl.all())).then(pl.lit("filled")))
    if len(fields) < 2 or not present["value"].has_nulls():
        return None
    leak = find_leak(replace(fields[0], name=parent, kind="category", values=present["value"]))
    return leak.pattern if leak and leak.certain else None


def _names_a_later_event(parent: str) -> bool:
    *above, own = _STEP.split(parent)
    if any(mentions(step, "owner", "history") for step in above):
        return False
    words = (word.removesuffix("s") for word in words_of(own))
    subject = " ".join(word for word in words if word not in _CONTAINERS)
    event = says_only(subject, "aftermath", "fraud", "transaction")
    return named_after_decision(own) or (event and mentions(own, "aftermath", "fraud"))


def _known_earlier(field: str) -> bool:
    """As `fraud.score` and `disputes.count_90d` are."""
    return mentions(field, "score", "history")
