"""Finds the columns that would mislead a model, and what else is wrong with an export."""

from frauddesk.config import Settings
from frauddesk.data.audit import labels, rows
from frauddesk.data.audit.changes import column_changes
from frauddesk.data.audit.exclusions import decide_exclusions
from frauddesk.data.audit.result import Audit, Finding
from frauddesk.data.dataset import Dataset
from frauddesk.data.delays import delay_curve

__all__ = ["Audit", "Finding", "audit"]


def audit(dataset: Dataset, settings: Settings, training: Dataset | None = None) -> Audit:
    """Judge the columns from the rows before the cutoff, and describe the whole export.

    Where later outcomes had a say in which rows `dataset` holds, `training` judges the columns.
    """
    verdicts = decide_exclusions(training or dataset, settings)
    inputs = [name for name in dataset.schema.columns if name not in verdicts.excluded]
    used = [*inputs, *sorted(verdicts.keys_only)]
    outcomes = dataset.outcomes
    curve = delay_curve(outcomes.log, outcomes.time, dataset.timeline.end) if outcomes else None
    unmatured = labels.unmatured_share(dataset)
    findings = [
        *verdicts.findings,
        *labels.missing_labels(dataset),
        *labels.stray_report(dataset),
        *labels.short_delay(dataset, curve),
        *labels.immaturity(dataset, unmatured),
        *rows.repeated_ids(dataset),
        *rows.repeated_rows(dataset, used),
        *rows.gaps(dataset),
        *column_changes(dataset, used),
    ]
    return Audit(
        excluded=verdicts.excluded,
        keys_only=frozenset(verdicts.keys_only),
        findings=tuple(sorted(findings, key=lambda finding: not finding.serious)),
        delay_curve=labels.curve_points(curve) if curve else None,
        unmatured_share=unmatured,
        readable=frozenset(verdicts.readable),
    )
