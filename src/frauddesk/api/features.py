"""The features as a frame, and splits of it, for models of the user's own."""

import logging
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from frauddesk.api import on_spark
from frauddesk.api.arguments import RunInputs, load, make_request
from frauddesk.arrays import Matrix
from frauddesk.audit import audit
from frauddesk.audit.dates import require_timely_rows
from frauddesk.backtesting.splits import TimeSplits
from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.files.read import Source, Sources
from frauddesk.data.names import folded
from frauddesk.data.outcomes import UNDATED
from frauddesk.data.timeline import TooFewRowsError
from frauddesk.engine.tables import rows_table
from frauddesk.errors import InputError
from frauddesk.features import Category, Feature
from frauddesk.training.prepare import PreparedData, prepare
from frauddesk.training.refit import windowed

log = logging.getLogger(__name__)


def feature_table(
    file: Source | None = None,
    *,
    labels: Sources | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> pl.DataFrame:
    """Each transaction's `row`, `id`, `time`, `label` and features, as `backtest` computes them.

    It takes `backtest`'s settings, and keeps the file's order. A label is null while unknown.
    """
    request = _request(file, labels, config, settings)
    try:
        dataset, chosen = load(request, hold_out=True)
    except TooFewRowsError:
        dataset, chosen = _without_test_period(request)
    prepared = _prepared(dataset, chosen)
    dataset, values = prepared.dataset, prepared.offered.x
    known = dataset.outcomes.known_before(dataset.timeline.end) if dataset.outcomes else None
    order = dataset.transactions.row.argsort()
    table = rows_table(dataset.transactions, dataset.schema, order, known).drop("amount")

    columns, taken = table.get_columns(), {*table.columns, *prepared.features}
    for (name, feature), own in zip(prepared.features.items(), values.T, strict=True):
        if chosen.own_score and folded(chosen.own_score) in map(folded, feature.columns):
            continue
        if name in table.columns:  # a column of the user's that is called row, id, time or label
            name = next(new for copy in count(2) if (new := f"{name}_{copy}") not in taken)
        columns.append(_column(feature, own[order]).alias(name))
    return pl.DataFrame(columns)


def time_splits(
    file: Source | None = None,
    *,
    folds: int = 4,
    labels: Sources | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> TimeSplits:
    """Split the `feature_table` of the same arguments in time, learning only from matured labels.

    The result is a `cv` for scikit-learn. Its folds end before the backtest's test period.
    """
    if not isinstance(folds, int | np.integer) or folds < 1:
        raise InputError(f"folds takes a whole number of 1 or more, not {folds!r}.")
    dataset, chosen = load(_request(file, labels, config, settings), hold_out=True)
    if chosen.today_decision or any(rule.policy != "new" for rule in chosen.rules):
        # What today's policy blocked has no label, and its rules may read features.
        return TimeSplits.of(_prepared(dataset, chosen).dataset, folds)
    return TimeSplits.of(windowed(dataset, chosen.train_window), folds)


def _request(
    file: Source | None, labels: Sources | None, config: str | Path | None, flags: dict[str, Any]
) -> RunInputs:
    request = make_request(file, labels, config, flags)
    if on_spark.is_wanted(request):
        raise InputError(
            "A feature table is made on one machine. Leave out spark, and give a file or a Polars "
            "or pandas frame."
        )
    return request


def _without_test_period(request: RunInputs) -> tuple[Dataset, Settings]:
    """A file that is too short to fit on still has features."""
    settings = request.settings
    unfitted = replace(request, settings=settings.model_copy(update={"model": "none"}))
    dataset, chosen = load(unfitted, hold_out=False)
    outcomes = dataset.outcomes
    if outcomes and not outcomes.timed and (outcomes.log.known_at != UNDATED).any():
        raise InputError(f"{dataset.name} is too short to show its label delay. Give label_delay.")
    log.warning("%s is too short for a test period, so all rows judged the columns", dataset.name)
    return dataset, chosen.model_copy(update={"model": settings.model, "train_window": None})


def _prepared(dataset: Dataset, settings: Settings) -> PreparedData:
    """As in a backtest, with every feature and without the guards, which are no model's inputs."""
    model = "auto" if settings.model == "none" else settings.model
    settings = settings.model_copy(update={"guards": False, "own_score": None, "model": model})
    dataset = windowed(dataset, settings.train_window)
    require_timely_rows(dataset, settings)
    findings = audit(dataset, settings)
    for name, reason in findings.excluded.items():
        log.info("Left out %s: %s", name, reason)
    for finding in findings.findings:
        log.log(logging.WARNING if finding.serious else logging.INFO, "%s", finding.text)
    return prepare(dataset, findings, settings)


def _column(feature: Feature, values: Matrix) -> pl.Series:
    column = pl.Series(values, nan_to_null=True)
    if not isinstance(feature, Category):
        return column
    rare = str(feature.shown(feature.levels))
    while rare in feature.known:
        rare += "_"
    levels = [*feature.known, rare]
    return pl.Series(levels, dtype=pl.Enum(levels)).gather(column.cast(pl.UInt32))
