"""The signs of a broken column that are worth watching, and how often each is seen anyway."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from frauddesk.bundle.reference import Baseline, Symptom, rounded
from frauddesk.features import Category
from frauddesk.monitoring import signals
from frauddesk.training.reference.period import ReferencePeriod

_FEW_VALUES, _NEARLY_ALL = 50, 0.9
_FEW_FORMS = 3
_FEWEST_IDS = 20  # of one form, so that it gives none of them away


def usual_symptoms(recent: ReferencePeriod) -> Iterator[tuple[Symptom, Baseline]]:
    for symptom in _symptoms(recent):
        showing = recent.rows.showing(symptom, recent.bundle.features)
        if usual := Baseline.of(recent.calendar.share(*showing)):
            yield symptom, usual


def _symptoms(recent: ReferencePeriod) -> Iterator[Symptom]:
    """For every column that the model was offered, since the next one may read it."""
    schema, listed = recent.bundle.reading, {one.column: one for one in _unlisted_values(recent)}
    offered = {name for feature in recent.prepared.features.values() for name in feature.columns}
    for name in [*filter(None, [schema.amount]), *sorted(offered & schema.columns.keys())]:
        yield Symptom(column=name, fault="empty")
        yield Symptom(column=name, fault="stuck")
        kind = "number" if name == schema.amount else schema.columns[name].kind
        if kind == "number" and name not in recent.keys:
            yield from _other_units(recent, name)
        elif name in listed:
            yield listed[name]
        # In a sample, a value may be unseen only because its earlier rows were left out.
        elif kind != "date" and recent.prepared.dataset.stands_for is None:
            yield Symptom(column=name, fault="unseen")
        if kind == "category" and name in recent.keys:
            yield from _other_forms(recent, name)


def _other_units(recent: ReferencePeriod, name: str) -> Iterator[Symptom]:
    values = recent.rows.column(name).to_numpy()
    positive = values[values > 0]
    steady = name == recent.bundle.reading.amount or not recent.grows(values)
    if steady and 2 * len(positive) > np.count_nonzero(~np.isnan(values)):
        median = rounded(float(np.median(positive)), 2)
        yield Symptom(column=name, fault="large", median=median)
        yield Symptom(column=name, fault="small", median=median)


def _unlisted_values(recent: ReferencePeriod) -> Iterator[Symptom]:
    """They need no history. Of lists that the model lacks, only short ones are kept."""
    for name, feature in recent.prepared.features.items():
        if type(feature) is not Category or feature.column in recent.keys:
            continue
        if name in recent.bundle.features:
            yield Symptom(column=feature.column, fault="unseen", feature=name)
        elif 0 < feature.levels <= _FEW_VALUES:
            values = recent.rows.column(feature.column).drop_nulls().cast(pl.String)
            if values.is_in(feature.known).sum() >= _NEARLY_ALL * len(values):
                yield Symptom(column=feature.column, fault="unseen", known=feature.known)


def _other_forms(recent: ReferencePeriod, name: str) -> Iterator[Symptom]:
    """A bundle can't list an entity's ids, but most are written in one of a few ways."""
    ids = recent.rows.column(name).drop_nulls()
    for forms in signals.forms(ids):
        counts = pl.DataFrame({"form": forms, "id": ids}).group_by("form")
        common = counts.agg(pl.len(), ids=pl.col("id").n_unique()).filter(
            pl.col("ids") >= _FEWEST_IDS
        )
        if 0 < len(common) <= _FEW_FORMS and common["len"].sum() >= _NEARLY_ALL * len(ids):
            yield Symptom(column=name, fault="renamed", known=tuple(common["form"].sort()))
            return
