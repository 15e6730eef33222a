"""Decides, column by column, what a model may learn from."""

import difflib
from dataclasses import dataclass, field

from frauddesk.config import Settings
from frauddesk.data.audit import dates, identity
from frauddesk.data.audit.evidence import Evidence, gather_evidence
from frauddesk.data.audit.leaks import Leak, find_leak, named_after_decision
from frauddesk.data.audit.nesting import later_fields
from frauddesk.data.audit.result import Finding
from frauddesk.data.dataset import Dataset
from frauddesk.data.files.names import folded
from frauddesk.data.masking import quoted
from frauddesk.data.roles.presets import Preset, recognise
from frauddesk.data.rows.assignment import key_columns
from frauddesk.errors import InputError
from frauddesk.parallel import in_parallel

_ABOUT_PEOPLE = (identity.protected_trait, identity.personal_detail)
# An entity's id is expected to look like all of these.
_NOT_MEASUREMENTS = (identity.row_number, dates.clock_copy, identity.free_text, identity.unique_id)
# What these find is no model input, but it is known on arrival and fair to write a rule about.
_READABLE = (identity.personal_detail, identity.free_text, identity.unique_id)


@dataclass
class Exclusions:
    excluded: dict[str, str] = field(default_factory=dict)
    keys_only: set[str] = field(default_factory=set)
    readable: set[str] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)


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
    column: Evidence, preset: Preset | None, is_key: bool, inherited: str | None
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


def _record(result: Exclusions, column: Evidence, verdict: _Verdict, key: bool, keep: bool) -> None:
    name, reason = column.name, verdict.hindsight or verdict.unsuitable
    if verdict.hindsight and key:
        text = (
            f"The entity column {name} {verdict.hindsight}. Features keyed on it carry the same "
            "hindsight, so the figures are too good. Remove it from --entity."
        )
        result.findings.append(Finding("Leaking entity", text, serious=True))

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
        result.findings.append(Finding("Kept column", text, serious=bool(verdict.hindsight)))
    elif verdict.suspicion and not keep and name not in result.excluded:
        text = (
            f"{name} {verdict.suspicion.pattern}. It stays in as a strong predictor. "
            "If it is not known when a payment arrives, leave it out with --ignore."
        )
        result.findings.append(Finding("Strong predictor", text, serious=False))
