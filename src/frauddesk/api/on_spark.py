"""`frauddesk backtest --spark` and `frauddesk train --spark`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from frauddesk.api.arguments import RunInputs
from frauddesk.api.records import RunRecord, record_run
from frauddesk.backtesting.run import Backtest
from frauddesk.config import Settings
from frauddesk.errors import InputError
from frauddesk.features.catalogue import parse_feature
from frauddesk.spark import backtest as spark_backtest
from frauddesk.spark import training
from frauddesk.spark.backtest import draw_for_test
from frauddesk.spark.files import open_table, require_parquet
from frauddesk.spark.loading import SparkDataset, load_export
from frauddesk.spark.routes import refuse_unsplittable
from frauddesk.spark.session import is_spark_frame, open_cluster
from frauddesk.spark.training import SampledData
from frauddesk.training.fit import FitResult

log = logging.getLogger(__name__)

# Settings that need every row on one machine. A backtest alone reads the first three.
_ONLY_TESTED = ("look_ahead", "refit_every", "periods")
_ONE_MACHINE = ("graph", "edges", "own_score", "today_score", "today_decision", "train_window")


def is_wanted(request: RunInputs) -> bool:
    return bool(request.settings.spark) or any(map(is_spark_frame, request.sources))


def backtest(request: RunInputs) -> tuple[Backtest, RunRecord, Settings]:
    settings = request.settings
    with _export(request, hold_out=True) as export:
        sampled = draw_for_test(export, settings)
        sampled, record = _recorded("backtest", request, sampled)
        return spark_backtest.backtest(sampled, settings), record, settings


def train(request: RunInputs) -> tuple[FitResult, RunRecord, Settings]:
    settings = request.settings
    with _export(request, hold_out=False) as export:
        sampled = training.draw(export, settings, moments=np.arange(0))
        sampled, record = _recorded("train", request, sampled)
        return training.fit(sampled, settings, tested=False).fitted, record, settings


def _recorded(
    command: str, request: RunInputs, sampled: SampledData
) -> tuple[SampledData, RunRecord]:
    dataset, record = record_run(command, request, sampled.dataset, request.settings)
    return replace(sampled, dataset=dataset), record


@contextmanager
def _export(request: RunInputs, *, hold_out: bool) -> Iterator[SparkDataset]:
    settings = request.settings
    _refuse_what_cannot_run(request, hold_out)
    log.info("Starting Spark")
    with open_cluster(settings, request.sources) as cluster:
        log.info("Reading the transactions")
        opened = partial(open_table, settings=settings, cluster=cluster, size=settings.task_rows)
        table, *labels = map(opened, [request.source, *request.labels])
        yield load_export(table, labels, settings, hold_out=hold_out)


def _refuse_what_cannot_run(request: RunInputs, hold_out: bool) -> None:
    settings = request.settings
    names = [*_ONE_MACHINE, *(_ONLY_TESTED if hold_out else ())]
    refused = [f"--{name.replace('_', '-')}" for name in names if getattr(settings, name)]
    refused += ["--edges"] if request.edges and not settings.edges else []
    refused += [f"today's rule {rule.name!r}" for rule in settings.rules if rule.policy != "new"]
    if refused:
        them = "it" if len(refused) == 1 else "them"
        raise InputError(f"Spark can't run {', '.join(refused)}. Leave {them} out, or --spark.")
    if settings.sender and "flows" not in settings.without:
        raise InputError(
            "Spark can't run the flows between --sender and --receiver, which read other "
            "accounts' rows. Give --without flows, or leave out --spark."
        )
    refuse_unsplittable([parse_feature(table) for table in settings.features])
    require_parquet([request.source])
    if settings.time is None:
        raise InputError(
            "On Spark no role is guessed. Give --time and the other roles, or run frauddesk init "
            "on one of the files and use the config that it writes."
        )
