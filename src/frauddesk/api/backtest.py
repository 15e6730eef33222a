"""`frauddesk backtest`."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from frauddesk.api import on_spark
from frauddesk.api.arguments import load, make_request
from frauddesk.api.records import RECORD_NAME, RunRecord, record_run
from frauddesk.api.tracking import MlflowRun, track, wants_tracking
from frauddesk.backtesting.run import Backtest, all_decided, run_backtest
from frauddesk.backtesting.summary import summarise
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.reference import Performance
from frauddesk.bundle.storage import CONTENT, save_bundle, save_tested
from frauddesk.comparison.history import HISTORY_NAME, PendingLook, read_history
from frauddesk.data.files import Source
from frauddesk.data.files.read import Sources
from frauddesk.data.outcomes import UNKNOWN
from frauddesk.data.output import as_json, check_targets, staged, write_table
from frauddesk.engine.tables import alerts, scores_table, with_reasons
from frauddesk.metrics.evaluation import PeriodDecisions, counted_labels
from frauddesk.monitoring.performance import tested_performance
from frauddesk.notebook import Page
from frauddesk.report import render_report
from frauddesk.report.cards import backtest_card

log = logging.getLogger(__name__)

_FILES = ("report.html", "summary.json", "scores.parquet", "alerts.csv", f"model/{CONTENT}")
_RECORDS = (RECORD_NAME, HISTORY_NAME)


@dataclass(frozen=True, repr=False)
class BacktestResult:
    """A backtest's summary, scores and bundle."""

    summary: dict[str, Any]  # every figure of the report
    scores: pl.DataFrame  # a row per transaction of the test period, in the file's order
    alerts: pl.DataFrame  # the reviews and declines, with their reasons
    bundle: Bundle  # the model that was tested; of several periods, the last one's
    record: RunRecord
    viewing: PendingLook
    out: Path | None = None
    tracking: str | None = None  # where MLflow has the run
    tested: Performance | None = None  # what `monitor` holds later periods to

    def __repr__(self) -> str:
        return "\n".join(self.summary["headline"])

    def _repr_html_(self) -> str:
        return backtest_card(self.summary).html()

    def report(self) -> str:
        """The HTML report. A notebook shows it whole."""
        return Page(render_report(self.summary))

    def save(self, out: str | Path) -> None:
        """Write the report, the summary, the scores, the alerts and the bundle into a folder."""
        self.summary["looks"] = self.viewing.count(Path(out))
        with staged(Path(out)) as folder:
            (folder / RECORD_NAME).write_text(self.record.text(Path(out)), encoding="utf-8")
            (folder / "report.html").write_text(self.report(), encoding="utf-8")
            (folder / "summary.json").write_text(as_json(self.summary))
            write_table(self.scores, folder / "scores.parquet")
            write_table(self.alerts, folder / "alerts.csv")
            save_bundle(self.bundle, folder / "model")
            save_tested(self.tested, self.bundle, folder / "model")
            self.viewing.enter(Path(out))


def backtest(
    file: Source | None = None,
    *,
    labels: Sources | None = None,
    config: str | Path | None = None,
    out: str | Path | None = None,
    **settings: Any,
) -> BacktestResult:
    """Fit on the past, decide the test period as it would have happened, and price the result.

    `file` and `labels` are paths, or Polars or pandas frames. Any other setting is a keyword,
    which overrides the TOML file `config`. Nothing is written unless `out` names a folder.
    """
    request = make_request(file, labels, config, settings)
    tracked = wants_tracking(request.settings, out)
    if out is not None:
        check_targets([Path(out) / name for name in _FILES + _RECORDS], request.inputs)
        read_history(Path(out))
    if on_spark.is_wanted(request):
        run, record, chosen = on_spark.backtest(request)
        runs = [run]
    else:
        dataset, chosen = load(request, hold_out=True)
        dataset, record = record_run("backtest", request, dataset, chosen)
        runs = run_backtest(dataset, chosen)
    decided, bundle = all_decided(runs), runs[-1].bundle

    log.info("Working out the figures")
    summary: dict[str, Any] = summarise(decided) | {"run": record.figures(), "looks": None}
    scores, explained = _tables(runs, decided)
    viewing = PendingLook.of(
        decided.dataset, record.recorded.fingerprint, "backtest", bundle.record.model
    )
    tested = tested_performance(decided, bundle, summary["test"])
    result = BacktestResult(summary, scores, explained, bundle, record, viewing, tested=tested)
    if out is not None:
        log.info("Writing the report")
        result.save(out)
        result = replace(result, out=Path(out))
    if tracked:
        entry = MlflowRun("backtest", chosen, {"test": summary["test"]}, bundle)
        result = replace(result, tracking=track(entry, record, Path(out or "")))
    return result


def _tables(runs: list[Backtest], decided: PeriodDecisions) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Every test row in the file's order, and the alerts with their reasons."""
    dataset, tables, found = decided.dataset, [], []
    known = dataset.outcomes.known_before(dataset.timeline.end) if dataset.outcomes else None
    for place, run in enumerate(runs, 1):
        rows = np.arange(run.decided.test.start, run.decided.test.stop)
        table = scores_table(dataset.transactions, dataset.schema, rows, known, run.assessment)
        tables.append(table.with_columns(period=place) if decided.settings.periods else table)
        found.append(rows[alerts(run.assessment)] - decided.test.start)
    scores, alerted = pl.concat(tables, how="diagonal"), np.concatenate(found)
    log.info("Explaining %s alerts", f"{len(alerted):,}")
    explained = with_reasons(scores, alerted, decided.reasons(alerted))[alerted]
    return scores.with_columns(counted=counted_labels(decided) != UNKNOWN).sort("row"), explained
