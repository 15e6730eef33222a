"""Decides, column by column, what a model may learn from."""

import difflib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from frauddesk.audit import dates, identity
from frauddesk.audit.evidence import AuditFinding, ColumnEvidence, gather_evidence
from frauddesk.audit.leaks import Leak, find_leak, named_after_decision
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.masking import quoted
from frauddesk.data.names import folded
from frauddesk.data.rows.roles import key_columns
from frauddesk.data.vocabulary import mentions, says_only, words_of
from frauddesk.errors import InputError
from frauddesk.parallel import in_parallel
from frauddesk.roles.presets import Preset, recognise

# As JSON readers, pandas, warehouses and form encodings flatten an object.
_STEP = re.compile(r"(?<=[\w\]])(?:[./:]|__|\[)(?=[^\W_])")

_CONTAINERS = {"detail", "info", "data", "object"}

_ABOUT_PEOPLE = (identity.protected_trait, identity.personal_detail)
# An entity's id is expected to look like all of these.
_NOT_MEASUREMENTS = (identity.row_number, dates.clock_copy, identity.free_text, identity.unique_id)
# What these find is no model input, but it is known on arrival and fair to write a rule about.
_READABLE = (identity.personal_detail, identity.free_text, identity.unique_id)


def later_fields(columns: Sequence[ColumnEvidence], preset: Preset | None) -> dict[str, str]:
    """The fields of each object that is filled in after the decision, with the reason."""
    families: dict[str, list[ColumnEvidence]] = defaultdict(list)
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
            fields = [child for child in fields if not _known_earlier(child.name[len(parent) :])]
        else:
            continue
        for child in fields:
            reasons.setdefault(child.name, f"is part of {parent}, which {why}")
    return reasons


def _parents(name: str, preset: Preset | None) -> list[str]:
    parents = [name[: step.start()] for step in _STEP.finditer(name)]
    # One underscore may be a step too, but only a known name of several words shows where.
    starts = (name[: step.start()] for step in re.finditer("_", name))
    known = (s for s in starts if preset and len(words_of(s)) > 1 and preset.fills_in_later(s))
    return list(dict.fromkeys([*parents, *known]))


def _presence_leak(parent: str, fields: list[ColumnEvidence]) -> str | None:
    """Each child may be too rare to judge, while the object is there for most frauds."""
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


def _known_earlier(child: str) -> bool:
    """As `fraud.score` and `disputes.count_90d` are."""
    return mentions(child, "score", "history")


@dataclass
class Exclusions:
    """The columns that a model may not learn from, each with its reason."""

    excluded: dict[str, str] = field(default_factory=dict)
    keys_only: set[str] = field(default_factory=set)
    readable: set[str] = field(default_factory=set)
    findings: list[AuditFinding] = field(default_factory=list)


@dataclass(frozen=True)
class _Verdict:
    hindsight: str | None  # why it was not known when the decision was made
    unsuitable: str | None  # why it is no input even so
    suspicion: Leak | None
    readable: bool = False  # by a rule, although it is unsuitable


def decide_exclusions(dataset: Dataset, settings: Settings) -> Exclusions:
    keys = key_columns(dataset.schema.entities)
    kept = _kept(dataset, settings)
    preset = recognise(_headers(dataset, settings))
    columns = gather_evidence(dataset)
    nested = later_fields(columns, preset)
    verdicts = in_parallel(
        lambda column: _judge(column, preset, column.name in keys, nested.get(column.name)), columns
    )
    result = Exclusions(dict(dataset.excluded))
    for column, verdict in zip(columns, verdicts, strict=True):
        if settings.own_score and folded(column.name) == folded(settings.own_score):
            result.findings += _too_good(column.name, verdict.suspicion)
        else:
            _record(result, column, verdict, column.name in keys, folded(column.name) in kept)
    return result


def _headers(dataset: Dataset, settings: Settings) -> list[str]:
    """The file's headers, of which those with a role are no longer among the columns."""
    schema = dataset.schema
    roles = [*schema.time, *(schema.money.signs if schema.money else ()), schema.id, settings.label]
    return [*schema.columns, *dataset.excluded, *filter(None, roles)]


def _kept(dataset: Dataset, settings: Settings) -> set[str]:
    known = set(map(folded, _headers(dataset, settings)))
    for name in settings.keep:
        if folded(name) not in known:
            close = difflib.get_close_matches(name, dataset.schema.columns, n=1)
            fix = f"Did you mean {quoted(close[0])}?" if close else "Remove it."
            raise InputError(f"{dataset.name} has no input column {quoted(name)} for --keep. {fix}")
    return set(map(folded, settings.keep))


def _judge(
    column: ColumnEvidence, preset: Preset | None, is_key: bool, inherited: str | None
) -> _Verdict:
    leak = find_leak(column, is_key=is_key)
    empty = column.filled.is_empty()
    hindsight = None
    if leak and leak.certain:
        hindsight = f"gives the label away: it {leak.pattern}"
    elif preset and preset.fills_in_later(column.name):
        hindsight = f"is filled in only after the decision in a {preset.name} export"
    elif named_after_decision(column.name):
        hindsight = "describes what happened after the decision, to judge by its name"
    elif inherited:
        hindsight = inherited
    elif not empty:
        hindsight = dates.later_date(column)

    checks = () if empty else _ABOUT_PEOPLE if is_key else _ABOUT_PEOPLE + _NOT_MEASUREMENTS
    for check in checks:
        if unsuitable := check(column):
            return _Verdict(hindsight, unsuitable, leak, not hindsight and check in _READABLE)
    return _Verdict(hindsight, None, leak)


def _too_good(name: str, leak: Leak | None) -> list[AuditFinding]:
    """The user's own score is priced whatever it looks like, but not without a word."""
    if not (leak and leak.certain):
        return []
    text = (
        f"Your score in {name} {leak.pattern}. If its model was fitted on these rows, the policy "
        "learns to trust it too much. Score each row with a model that was fitted before it."
    )
    return [AuditFinding("Own score", text, serious=True)]


def _record(
    result: Exclusions, column: ColumnEvidence, verdict: _Verdict, key: bool, keep: bool
) -> None:
    name, reason = column.name, verdict.hindsight or verdict.unsuitable
    if verdict.hindsight and key:
        text = (
            f"The entity column {name} {verdict.hindsight}. Features keyed on it carry the same "
            "hindsight, so the figures are too good. Remove it from --entity."
        )
        result.findings.append(AuditFinding("Leaking entity", text, serious=True))

    if column.kind in identity.KEY_KINDS and (keep or not verdict.hindsight):
        held = identity.KEY_KINDS[column.kind]
        result.excluded[name] = f"holds {held}, which serve as keys but never as model inputs"
        result.keys_only.add(name)
        result.readable.add(name)
        reason = verdict.hindsight
    elif reason and not keep:
        result.excluded[name] = reason
        if key:
            result.keys_only.add(name)
        if verdict.readable:
            result.readable.add(name)

    if reason and keep:
        text = f"{name} is used because of --keep, although it {reason}."
        result.findings.append(AuditFinding("Kept column", text, serious=bool(verdict.hindsight)))
    elif verdict.suspicion and not keep and name not in result.excluded:
        text = (
            f"{name} {verdict.suspicion.pattern}. It stays in as a strong predictor. "
            "If it is not known when a payment arrives, leave it out with --ignore."
        )
        result.findings.append(AuditFinding("Strong predictor", text, serious=False))
