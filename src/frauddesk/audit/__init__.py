"""Finds the columns that would mislead a model, and what else is wrong with an export."""

from frauddesk.audit.evidence import Audit, AuditFinding
from frauddesk.audit.exclusions import decide_exclusions
from frauddesk.audit.findings import (
    column_changes,
    curve_points,
    gaps,
    immaturity,
    missing_labels,
    repeated_ids,
    repeated_rows,
    shifted_rows,
    short_delay,
    stray_report,
    unmatured_share,
)
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.names import folded
from frauddesk.data.timeline import delay_curve

__all__ = ["Audit", "AuditFinding", "audit"]


def audit(dataset: Dataset, settings: Settings, training: Dataset | None = None) -> Audit:
    """Judge the columns from the rows before the cutoff, and describe the whole export.

    Where later outcomes had a say in which rows `dataset` holds, `training` judges the columns.
    """
    verdicts = decide_exclusions(training or dataset, settings)
    inputs = [name for name in dataset.schema.columns if name not in verdicts.excluded]
    if settings.own_score:  # it has none for the rows that its first model learnt from
        inputs = [name for name in inputs if folded(name) != folded(settings.own_score)]
    used = [*inputs, *sorted(verdicts.keys_only)]
    outcomes = dataset.outcomes
    curve = delay_curve(outcomes.log, outcomes.time, dataset.timeline.end) if outcomes else None
    unmatured = unmatured_share(dataset)
    findings = [
        *verdicts.findings,
        *missing_labels(dataset),
        *stray_report(dataset),
        *short_delay(dataset, curve),
        *immaturity(dataset, unmatured),
        *shifted_rows(dataset),
        *repeated_ids(dataset),
        *repeated_rows(dataset, used),
        *gaps(dataset),
        *column_changes(dataset, used),
    ]
    return Audit(
        excluded=verdicts.excluded,
        keys_only=frozenset(verdicts.keys_only),
        findings=tuple(sorted(findings, key=lambda finding: not finding.serious)),
        delay_curve=curve_points(curve) if curve else None,
        unmatured_share=unmatured,
        readable=frozenset(verdicts.readable),
    )
