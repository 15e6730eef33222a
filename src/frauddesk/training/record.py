"""Writes down how a bundle was fitted: for its report, for refits and for live requests."""

import hashlib
from collections.abc import Collection
from typing import Literal

import numpy as np

from frauddesk.bundle.bundle import Bundle, FitRecord, Lineage, Period
from frauddesk.config import Settings
from frauddesk.config.model import Learning
from frauddesk.data.dataset import Dataset
from frauddesk.data.masking import mask_card_numbers
from frauddesk.data.names import folded
from frauddesk.data.outcomes import FRAUD, UNKNOWN
from frauddesk.data.rows.roles import key_columns
from frauddesk.data.transactions import Transactions
from frauddesk.engine.reasons import quick_importance
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import Scorer
from frauddesk.policy.policy import LetThrough
from frauddesk.training.detectors import RollingDetectors
from frauddesk.training.supervised import FEW_FRAUDS, SupervisedFit
from frauddesk.training.trainer import describe
from frauddesk.training.training_set import TrainingSet

# The costs, the capacity, the rules and the roles are in other parts of the bundle.
_REMEMBERED = {
    *Learning.model_fields, "anomaly_share", "train_window", "graph", "graph_every",
    "graph_window", "hub", "challenge_guards",
}  # fmt: skip

_LEAST_SHARE = 0.05  # of the importance of all features
_RECENT = 5_000
_FEWEST_ABSENT, _NEARLY_ALL = 30, 0.9


def supervised_record(past: TrainingSet, fit: SupervisedFit) -> FitRecord:
    matured = past.outcomes.count_matured(past.cutoff) if past.outcomes else len(past)
    calibrate = int(fit.scored_rows[0]) if len(fit.scored_rows) else matured
    scored = fit.scored_rows[past.labels[fit.scored_rows] != UNKNOWN]
    rate = np.average(past.labels[scored], weights=past.weight[scored]) if len(scored) else None
    return FitRecord(
        regime="few labels" if fit.few_labels else "many labels",
        model=describe(fit.mixture),
        periods=(
            *period_of(past, "train", 0, calibrate),
            *period_of(past, "calibrate", calibrate, matured),
        ),
        rows=round(past.stands_for[past.labels != UNKNOWN].sum()),
        frauds=past.frauds,
        calibration_fraud_rate=rate,
        candidates=fit.plan.candidates,
        features=fit.model.names,
        dropped_features=tuple(n for n in past.inputs.layout.names if n not in fit.model.names),
        notes=_notes(past, fit),
    )


def anomaly_record(past: TrainingSet, detectors: RollingDetectors) -> FitRecord:
    window = detectors.window(past.cutoff)
    return FitRecord(
        regime="no labels",
        model="A blend of five anomaly detectors",
        periods=period_of(past, "train", int(window[0]), len(past)),
        rows=len(window),
        frauds=None,
        calibration_fraud_rate=None,
        candidates=(),
        features=detectors.names,
        dropped_features=(),
        notes=(),
    )


def period_of(
    past: TrainingSet, name: Literal["train", "calibrate"], first: int, end: int
) -> tuple[Period, ...]:
    if first >= end:
        return ()
    frauds = int((past.labels[first:end] == FRAUD).sum()) if past.outcomes else None
    until = int(past.time[end]) if end < len(past) else past.cutoff
    rows = round(past.stands_for[first:end].sum())
    return (Period(name=name, start=past.time[first], end=until, rows=rows, frauds=frauds),)


def _notes(past: TrainingSet, fit: SupervisedFit) -> tuple[str, ...]:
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
            "The history is short against the label delay, so the blend and calibration used all "
            "the labels known when training ended, without waiting for them to mature."
        )
    return tuple(notes)


def lineage_of(dataset: Dataset, excluded: Collection[str], settings: Settings) -> Lineage:
    given = settings.model_dump(mode="json", include=_REMEMBERED, exclude_defaults=True)
    if settings.model == "none":  # a refit is there to add one
        del given["model"]
    for setting in ("keep", "store"):
        wanted = set(map(folded, getattr(settings, setting)))
        if named := sorted(name for name in dataset.schema.columns if folded(name) in wanted):
            given[setting] = named
    left_out = tuple(sorted(map(mask_card_numbers, excluded)))
    return Lineage(cutoff=dataset.timeline.cutoff, settings=given, left_out=left_out)


def let_through_of(settings: Settings, scorer: Scorer) -> LetThrough | None:
    """The key comes from the fitted model: no customer has that, and the same fit repeats it."""
    if not settings.let_through or scorer.model is None:  # an anomaly score declines nothing
        return None
    return LetThrough(
        share=settings.let_through,
        to=settings.let_through_to,
        most=settings.let_through_max,
        daily=settings.let_through_daily,
        key=hashlib.sha256(f"{settings.seed} {scorer.model_dump_json()}".encode()).hexdigest(),
    )


def always_given(
    bundle: Bundle, transactions: Transactions, inputs: Inputs, cutoff: int
) -> tuple[str, ...]:
    """The important columns that no transaction before the cutoff lacked.

    The amount prices every decision. Any other column is important if the features that read it
    carry a twentieth of the model, or if a rule reads it and so would be dodged without it.
    """
    rows = transactions.count_before(cutoff)
    recent = inputs.rows(slice(max(rows - _RECENT, 0), rows))
    importance = quick_importance(bundle, recent, bundle.scorer.score(recent))
    money, found = bundle.reading.money, []
    if money and transactions.amount is not None and not np.isnan(transactions.amount[:rows]).any():
        found.append(next(iter(money.signs)))
    ruled = bundle.policy.columns
    for column in sorted(bundle.columns):
        readers = [name for name, feature in bundle.features.items() if column in feature.columns]
        weight = sum(importance.get(name, 0) for name in readers)
        important = column in ruled or weight >= _LEAST_SHARE * sum(importance.values()) > 0
        if important and not transactions.columns.get_column(column).head(rows).has_nulls():
            found.append(column)
    return tuple(dict.fromkeys(found))


def absent_where(
    bundle: Bundle, transactions: Transactions, cutoff: int
) -> dict[str, tuple[str, str]]:
    """For each key that one kind of transaction goes without, as a payment in a store does without
    a device, the category and its value. To call that key missing would suggest a fault."""
    schema, end = bundle.reading, transactions.count_before(cutoff)
    recent, keys = transactions.columns[max(end - _RECENT, 0) : end], key_columns(schema.entities)
    closed = {*keys, *schema.unstored, *(bundle.lineage.left_out if bundle.lineage else ())}
    categories = [n for n, one in schema.columns.items() if one.kind == "category"]
    found: dict[str, tuple[str, str]] = {}
    for key in sorted(keys & {*recent.columns}):
        if (absent := recent[key].is_null()).sum() < _FEWEST_ABSENT:
            continue
        for name in (name for name in categories if name not in closed and name in recent):
            if (value := recent[name].filter(absent).mode().sort()[0]) is not None:
                own = recent[name].eq_missing(value)
                if (own & absent).sum() >= _NEARLY_ALL * (own | absent).sum() and not own.all():
                    found.setdefault(key, (name, mask_card_numbers(value)))
    return found
