"""Logs a run to MLflow, with its bundle as a model that needs no pickle."""

import json
import logging
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from frauddesk.api.bundles import import_mlflow
from frauddesk.api.mlflow_model import save_model
from frauddesk.api.records import RECORD_NAME, RunRecord
from frauddesk.api.score import score
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.storage import load_bundle
from frauddesk.config import Settings
from frauddesk.errors import InputError
from frauddesk.extras import require
from frauddesk.metrics.figures import Figures, masked

log = logging.getLogger(__name__)

EXPERIMENT = "frauddesk"
STORE_NAME = "mlflow-store"
_STORE_VARIABLE = "MLFLOW_TRACKING_URI"
_EXPERIMENT_VARIABLE = "MLFLOW_EXPERIMENT_NAME"
_LONGEST_PARAMETER = 500


@dataclass(frozen=True)
class MlflowRun:
    """One MLflow run."""

    name: str
    settings: Settings
    figures: Figures
    bundle: Bundle | None
    parts: list["MlflowRun"] = field(default_factory=list)  # its child runs


def wants_tracking(settings: Settings, out: str | Path | None, by_default: bool = False) -> bool:
    """Asked before the work, so that a request that can't be met is refused at once."""
    wanted = True if settings.mlflow is None and settings.mlflow_experiment else settings.mlflow
    if wanted:
        if out is None and not os.environ.get(_STORE_VARIABLE):
            raise InputError(f"MLflow needs a store. Give out, or set {_STORE_VARIABLE}.")
        import_mlflow()
    if wanted is None:
        return by_default and out is not None and find_spec("mlflow") is not None
    return wanted


def track(run: MlflowRun, record: RunRecord, folder: Path) -> str:
    """Log to the store that MLflow's own variable names, or else to one in `folder`.

    Returns a sentence on where the run went. The results are safe by now, so a store that fails
    costs only this sentence.
    """
    log.info("Logging to MLflow")
    mlflow, own, folder = (
        import_mlflow(),
        os.environ.get(_STORE_VARIABLE),
        folder.resolve() / STORE_NAME,
    )
    store = own or f"sqlite:///{(folder / 'mlflow.db').as_posix()}"
    name = run.settings.mlflow_experiment or os.environ.get(_EXPERIMENT_VARIABLE) or EXPERIMENT
    chatter = logging.getLogger("mlflow")
    level = chatter.level
    chatter.setLevel(logging.ERROR)
    try:
        if not own:
            folder.mkdir(parents=True, exist_ok=True)
        client = mlflow.MlflowClient(store)
        if found := client.get_experiment_by_name(name):
            experiment = found.experiment_id
        else:
            artifacts = None if own else (folder / "artifacts").as_uri()
            experiment = client.create_experiment(name, artifacts)
        run_id = _log(mlflow, client, experiment, run, record, {})
    except Exception as error:  # stores raise whatever their drivers do
        # The message is left out, since it may quote a password in the store's address.
        return (
            f"MLflow did not take the run ({type(error).__name__}). Check {_STORE_VARIABLE}, and "
            f"that it allows the experiment {name!r}. --mlflow-experiment names another; "
            "Databricks needs a path, such as /Shared/frauddesk."
        )
    finally:
        chatter.setLevel(level)
    place = f"the store in {_STORE_VARIABLE}" if own else f"{_STORE_VARIABLE}={store}"
    return f"MLflow has the model as runs:/{run_id}/model, with {place}"


def _log(
    mlflow: ModuleType,
    client: Any,
    experiment: str,
    run: MlflowRun,
    record: RunRecord,
    tags: dict[str, str],
) -> str:
    run_id: str = client.create_run(experiment, run_name=run.name, tags=tags).info.run_id
    values = masked(record.values(run.settings)) | record.figures()
    values.pop("lists", None)
    now, entities = int(time.time() * 1000), mlflow.entities
    client.log_batch(
        run_id,
        metrics=[entities.Metric(name, value, now, 0) for name, value in _numbers(run.figures)],
        params=[
            entities.Param(name, _text(value)[:_LONGEST_PARAMETER])
            for name, value in values.items()
        ],
    )
    if run.bundle:
        with TemporaryDirectory() as scratch:
            # The loader is stored with the model, so this module keeps its name.
            model = save_model(run.bundle, Path(scratch), loader=__name__)
            client.log_artifacts(run_id, str(model), "model")
    client.log_text(run_id, record.config(run.settings, None, run.name), RECORD_NAME)
    for part in run.parts:
        _log(mlflow, client, experiment, part, record, {"mlflow.parentRunId": run_id})
    client.set_terminated(run_id)
    return run_id


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _numbers(figures: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in figures.items():
        name = prefix.removesuffix(".") if key == "value" else prefix + re.sub(r"\W", "_", key)
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{name}.")
        elif isinstance(value, int | float):
            yield name, float(value)


@dataclass(frozen=True)
class _Model:
    bundle: Bundle

    def predict(self, transactions: Any) -> Any:
        """Decide on a pandas frame of raw transactions, which are also each other's history."""
        scores = score(self.bundle, transactions).scores
        return require("pandas", "mlflow").DataFrame(scores.to_dict(as_series=False))


def _load_pyfunc(folder: str) -> _Model:
    """MLflow looks for a function of this name."""
    return _Model(load_bundle(folder))
