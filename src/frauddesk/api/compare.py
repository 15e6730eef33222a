"""`frauddesk compare`."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from frauddesk.api import on_spark
from frauddesk.api.arguments import load, make_request
from frauddesk.api.records import RECORD_NAME, RunRecord, record_run
from frauddesk.api.tracking import MlflowRun, track, wants_tracking
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.storage import CONTENT, save_bundle
from frauddesk.comparison.arms import plan_arms
from frauddesk.comparison.history import HISTORY_NAME, PendingLook, read_history
from frauddesk.comparison.run import run_comparison
from frauddesk.config import Settings
from frauddesk.config.runs import Comparing
from frauddesk.data.files import Source
from frauddesk.data.files.read import Sources
from frauddesk.data.output import as_json, check_targets, staged
from frauddesk.errors import InputError
from frauddesk.notebook import Page
from frauddesk.report.cards import comparison_card
from frauddesk.report.comparison import render_comparison
from frauddesk.training.refit import windowed

log = logging.getLogger(__name__)

CHOSEN_NAME = "chosen.toml"
_FILES = ("report.html", "summary.json", f"model/{CONTENT}", CHOSEN_NAME, RECORD_NAME, HISTORY_NAME)


@dataclass(frozen=True, repr=False)
class CompareResult:
    """A comparison's summary, and the bundle of each arm."""

    summary: dict[str, Any]  # every figure of the report
    bundles: dict[str, Bundle]  # of the built-in arms, as they were tested
    settings: Settings  # that train the best of those
    record: RunRecord
    viewing: PendingLook
    out: Path | None = None
    tracking: str | None = None  # where MLflow has the run

    def __repr__(self) -> str:
        return "\n".join(self.summary["headline"])

    @property
    def chosen(self) -> str:
        return str(self.summary["chosen"])

    @property
    def bundle(self) -> Bundle:
        """Of the chosen arm or, if that is your own classifier, of the best built-in one."""
        return self.bundles[self.summary["deployable"]]

    def _repr_html_(self) -> str:
        return comparison_card(self.summary).html()

    def report(self) -> str:
        """The HTML report. A notebook shows it whole."""
        return Page(render_comparison(self.summary))

    def save(self, out: str | Path) -> None:
        """Write the results into a folder, and enter this look in its selection history."""
        out, record = Path(out), self.record
        heading = (
            f"The arm {self.summary['deployable']}. Train it with: "
            f"frauddesk train --config {CHOSEN_NAME} --out BUNDLE"
        )
        chosen = self.settings.model_copy(update=Comparing().model_dump())
        self.summary["looks"] = self.viewing.count(out)
        texts = {
            "report.html": self.report(),
            "summary.json": as_json(self.summary),
            CHOSEN_NAME: record.config(chosen, out, heading),
            RECORD_NAME: record.text(out),
        }
        with staged(out) as folder:
            for name, text in texts.items():
                (folder / name).write_text(text, encoding="utf-8")
            save_bundle(self.bundle, folder / "model")
            self.viewing.enter(out)


def compare(
    file: Source | None = None,
    *,
    labels: Sources | None = None,
    config: str | Path | None = None,
    out: str | Path | None = None,
    classifiers: Mapping[str, Any] | None = None,
    **settings: Any,
) -> CompareResult:
    """Run alternatives on the same evidence, and choose one before the test period is scored.

    It takes the arguments of `backtest`. `arm` adds built-in arms, `classifiers` adds scikit-learn
    classifiers by name, and `trials` tunes. Nothing is written unless `out` names a folder.
    """
    request = make_request(file, labels, config, settings)
    if on_spark.is_wanted(request):
        raise InputError("Spark can't run compare. Leave out --spark, and give part of the export.")
    arms = plan_arms(request.settings, {} if classifiers is None else classifiers)
    if len(arms) < 2:
        raise InputError("There is nothing to compare the default model with. Add an --arm.")
    tracked = wants_tracking(request.settings, out, by_default=True)
    if out is not None:
        check_targets([Path(out) / name for name in _FILES], request.inputs)
        read_history(Path(out))
    dataset, read_with = load(request, hold_out=True)
    dataset, record = record_run("compare", request, dataset, read_with)
    comparison = run_comparison(windowed(dataset, read_with.train_window), read_with, arms)

    summary = comparison.summary | {"run": record.figures(), "looks": None}
    fingerprint, chosen = record.recorded.fingerprint, summary["chosen"]
    viewing = PendingLook.of(dataset, fingerprint, "compare", chosen, len(summary["arms"]))
    result = CompareResult(summary, comparison.bundles, comparison.settings, record, viewing)
    if out is not None:
        log.info("Writing the report")
        result.save(out)
        result = replace(result, out=Path(out))
    if tracked:
        result = replace(result, tracking=track(_runs(result), record, Path(out or "")))
    return result


def _runs(result: CompareResult) -> MlflowRun:
    """A run with the chosen arm's model, and under it a run for each arm."""
    settings, arms = result.record.settings, result.summary["arms"]
    parts = {
        name: MlflowRun(
            name,
            settings.model_copy(update=_tuples(arm["settings"] or {})),
            {period: arm[period] for period in ("folds", "test")},
            result.bundles.get(name),
        )
        for name, arm in arms.items()
    }
    best = parts[result.summary["deployable"]]
    return replace(best, name=f"compare: {best.name}", parts=list(parts.values()))


def _tuples(changes: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in changes.items()}
