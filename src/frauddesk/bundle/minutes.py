"""Writes down how a bundle was fitted, for its report."""

from typing import Literal

import numpy as np

from frauddesk.bundle.past import Past
from frauddesk.bundle.record import FitRecord, Period
from frauddesk.bundle.supervised import FEW_FRAUDS, Supervised
from frauddesk.bundle.unusual import RollingDetectors
from frauddesk.data.outcomes import FRAUD, UNKNOWN


def supervised_record(past: Past, fit: Supervised) -> FitRecord:
    matured = past.outcomes.count_matured(past.cutoff) if past.outcomes else len(past)
    select = past.folds[0].rows.start if past.folds else matured
    calibrate = fit.selected_on[-1].rows.stop if fit.selected_on else select
    scored = fit.scored_rows[past.labels[fit.scored_rows] != UNKNOWN]
    rate = np.average(past.labels[scored], weights=past.weight[scored]) if len(scored) else None
    return FitRecord(
        regime="few labels" if fit.few_labels else "many labels",
        model=fit.choice.name,
        periods=(
            *_period(past, "train", 0, select),
            *_period(past, "select", select, calibrate),
            *_period(past, "calibrate", calibrate, matured),
        ),
        rows=round(past.stands_for[past.labels != UNKNOWN].sum()),
        frauds=past.frauds,
        calibration_fraud_rate=rate,
        candidates=fit.choice.candidates,
        features=fit.model.names,
        dropped_features=tuple(n for n in past.inputs.layout.names if n not in fit.model.names),
        notes=_notes(past, fit),
    )


def anomaly_record(past: Past, detectors: RollingDetectors) -> FitRecord:
    window = detectors.window(past.cutoff)
    return FitRecord(
        regime="no labels",
        model="A blend of five anomaly detectors",
        periods=_period(past, "train", int(window[0]), len(past)),
        rows=len(window),
        frauds=None,
        calibration_fraud_rate=None,
        candidates=(),
        features=detectors.names,
        dropped_features=(),
        notes=(),
    )


def _period(
    past: Past, name: Literal["train", "select", "calibrate"], first: int, end: int
) -> tuple[Period, ...]:
    if first >= end:
        return ()
    frauds = int((past.labels[first:end] == FRAUD).sum()) if past.outcomes else None
    until = int(past.time[end]) if end < len(past) else past.cutoff
    rows = round(past.stands_for[first:end].sum())
    return (Period(name=name, start=past.time[first], end=until, rows=rows, frauds=frauds),)


def _notes(past: Past, fit: Supervised) -> tuple[str, ...]:
    notes = []
    if fit.few_labels:
        problem = (
            f"Only {past.frauds} matured {'fraud is' if past.frauds == 1 else 'frauds are'} known,"
            if past.frauds < FEW_FRAUDS
            else f"The {past.frauds:,} matured frauds are so bunched in time that there are"
        )
        notes.append(
            f"{problem} too few for the usual model, so a heavily regularised linear one is used, "
            "with anomaly detectors. "
            "Its probabilities are rough."
        )
    if not past.folds:
        notes.append("No earlier period had frauds to learn from, so the model is not calibrated.")
    if past.gapless:
        notes.append(
            "The history is short against the label delay, so selection and calibration used all "
            "the labels known when training ended, without waiting for them to mature."
        )
    return tuple(notes)
