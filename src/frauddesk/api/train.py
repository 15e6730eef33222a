"""`frauddesk train`."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from frauddesk.api import on_spark
from frauddesk.api.arguments import RunInputs, load, make_request
from frauddesk.api.records import RECORD_NAME, RunRecord, record_run
from frauddesk.api.tracking import MlflowRun, track, wants_tracking
from frauddesk.audit import audit
from frauddesk.audit.dates import require_timely_rows
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.storage import CONTENT, save_bundle
from frauddesk.config import Settings, load_settings
from frauddesk.config.durations import describe_duration
from frauddesk.data.dataset import Dataset
from frauddesk.data.files import Source
from frauddesk.data.files.read import Sources
from frauddesk.data.output import check_targets, staged
from frauddesk.errors import InputError
from frauddesk.notebook import Card
from frauddesk.training.day_one import audit_of_example, rules_alone
from frauddesk.training.fit import FitResult, fit_bundle
from frauddesk.training.prepare import PreparedData, prepare
from frauddesk.training.refit import refit, refreshed, windowed
from frauddesk.wording import counted

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class TrainResult:
    """A fitted bundle, with what the audit left out of it."""

    bundle: Bundle
    excluded: dict[str, str]  # column to the reason that it was left out
    assumptions: tuple[str, ...]
    record: RunRecord
    tracking: str | None = None  # where MLflow has the run

    def __repr__(self) -> str:
        record = self.bundle.record
        reviews = counted(self.bundle.policy.capacity, "review")
        if not self.bundle.has_model:
            rules = counted(len(self.bundle.policy.rules.rules), "rule")
            return f"No model, and {rules}, for up to {reviews} a day."
        if record.own_score:
            return f"{record.model}, for up to {reviews} a day."
        frauds = "" if record.frauds is None else f" with {record.frauds:,} frauds"
        return (
            f"{record.model}. Fitted on {record.rows:,} transactions{frauds}, "
            f"for up to {reviews} a day."
        )

    def _repr_html_(self) -> str:
        left_out = [f"Left out {name}: {reason}." for name, reason in self.excluded.items()]
        return Card([repr(self)], notes=[*self.assumptions, *left_out]).html()

    @property
    def model(self) -> str:
        """The id by which the service, `monitor` and `promote` know this bundle."""
        return self.bundle.id

    def save(self, out: str | Path) -> None:
        with staged(Path(out)) as folder:
            save_bundle(self.bundle, folder)
            (folder / RECORD_NAME).write_text(self.record.text(Path(out)), encoding="utf-8")


class _Trained(NamedTuple):
    bundle: Bundle
    prepared: PreparedData
    settings: Settings
    record: RunRecord

    @classmethod
    def of(cls, fitted: FitResult, record: RunRecord) -> "_Trained":
        return cls(fitted.bundle, fitted.prepared, fitted.past.settings, record)


def train(
    file: Source | None = None,
    *,
    labels: Sources | None = None,
    db: str | Path | None = None,
    config: str | Path | None = None,
    out: str | Path | None = None,
    **settings: Any,
) -> TrainResult:
    """Fit a bundle on everything known, by the procedure that `backtest` tests.

    It takes the arguments of `backtest`, and keeps no test period. With `db` in place of files,
    it refits the model that serves from that database, and takes over its settings. That, or a
    `train_window`, sets the review bar on the latest traffic.
    """
    if db is None:
        bundle, prepared, chosen, record = _from_files(
            make_request(file, labels, config, settings), out
        )
    elif file is None and labels is None:
        bundle, prepared, chosen, record = _from_database(db, config, settings, out)
    else:
        raise InputError("--db holds the transactions and their outcomes. Name no file beside it.")
    dataset, findings = prepared.dataset, prepared.audit
    timing = _timing(dataset) if bundle.has_model else []
    serious = [finding.text for finding in findings.findings if finding.serious]
    assumptions = (*dataset.assumptions, *timing, *bundle.record.notes, *serious)
    if chosen.test_from:
        assumptions += ("The fit includes the rows after --test-from, which only backtests use.",)
    result = TrainResult(bundle, findings.excluded, assumptions, record)
    if out is not None:
        result.save(out)
    if wants_tracking(chosen, out):
        run = MlflowRun("train", chosen, bundle.record.model_dump(), bundle)
        result = replace(result, tracking=track(run, record, Path(out or "").parent))
    return result


def _from_files(request: RunInputs, out: str | Path | None) -> _Trained:
    _check(request.settings, request.inputs, out)
    if on_spark.is_wanted(request):
        return _Trained.of(*on_spark.train(request)[:2])
    dataset, chosen = load(request, hold_out=False)
    dataset, record = record_run("train", request, dataset, chosen)
    if chosen.model == "none":
        prepared = prepare(dataset, audit_of_example(dataset, chosen), chosen)
        return _Trained(rules_alone(prepared, chosen), prepared, chosen, record)
    dataset = windowed(dataset, chosen.train_window)
    log.info("Auditing the columns")
    require_timely_rows(dataset, chosen)
    fitted = fit_bundle(dataset, audit(dataset, chosen), chosen, with_rivals=False)
    return _Trained.of(refreshed(fitted) if chosen.train_window else fitted, record)


def _from_database(
    db: str | Path, config: str | Path | None, flags: dict[str, Any], out: str | Path | None
) -> _Trained:
    # The database libraries take a second to import, and a file needs none of them.
    from frauddesk.training.stored_traffic import load_stored

    configured = load_settings(config)
    if configured.doubts:
        configured = make_request(None, None, config, flags).settings
    stored = load_stored(db, configured, flags)
    request = RunInputs(stored.dataset.transactions.columns, [], stored.settings)
    _check(stored.settings, request.inputs, out)
    dataset, record = record_run("train --db URL", request, stored.dataset, stored.settings)
    fitted = refit(stored.champion, dataset, stored.for_features, stored.settings, stored.published)
    return _Trained.of(fitted, replace(record, from_frames=False))


def _check(settings: Settings, inputs: list[Path], out: str | Path | None) -> None:
    """Refuse now what would otherwise fail after the fit."""
    wants_tracking(settings, out)
    if out is not None:
        check_targets([Path(out) / CONTENT, Path(out) / RECORD_NAME], inputs)


def _timing(dataset: Dataset) -> list[str]:
    if dataset.outcomes is None:
        return ["There are no labels, so the bundle ranks transactions by how unusual they are."]
    if dataset.timeline.delay is None:
        return ["No label timing was given, so every outcome is taken to be known at once."]
    source = ", as the report times suggest" if dataset.timeline.delay_estimated else ""
    delay = describe_duration(dataset.timeline.delay)
    return [f"No report within {delay} means legitimate{source}."]
