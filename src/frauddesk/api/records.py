"""The record of a run: a config that repeats it, with the data's fingerprint and the versions."""

import hashlib
import os
import platform
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import tomli_w
from pydantic_core import to_jsonable_python

from frauddesk.api.arguments import RunInputs
from frauddesk.config import CONFIG_VERSION, Settings
from frauddesk.config.policy import ListFile
from frauddesk.config.runs import Recorded
from frauddesk.data.dataset import Dataset
from frauddesk.data.files.read import places_of, without_password
from frauddesk.metrics.figures import Figures, masked
from frauddesk.parallel import in_parallel

RECORD_NAME = "run.toml"
_PACKAGES = (
    "frauddesk", "lightgbm", "numba", "numpy", "polars", "scikit-learn", "scipy", "catboost",
    "imbalanced-learn", "optuna", "xgboost", "xgboost-cpu",
)  # fmt: skip


@dataclass(frozen=True)
class RunRecord:
    """A config that repeats a run, with what that run saw."""

    recorded: Recorded
    settings: Settings  # with `file` and `labels` as they were read, and none for a frame
    from_frames: bool

    def figures(self) -> Figures:
        return self.recorded.model_dump() | {"seed": self.settings.seed}

    def text(self, folder: Path) -> str:
        """The config, for a file in `folder`."""
        command = self.recorded.command
        heading = f"Repeat this run with: frauddesk {command} --config {RECORD_NAME} --out FOLDER"
        return self.config(self.settings, folder, heading, self.recorded)

    def config(
        self,
        settings: Settings,
        folder: Path | None,
        heading: str,
        recorded: Recorded | None = None,
    ) -> str:
        """Other settings for the same files."""
        values, notes = self.values(settings, folder), [heading]
        if self.from_frames:
            notes.append("Some of the data came as a frame, and has to be given again.")
        # A masked list would match nothing without a word, whereas a missing one is refused.
        lists = values.get("lists", {})
        for name in [name for name, given in lists.items() if masked(given) != given]:
            del lists[name]
            notes.append("A list of card numbers is left out. Give it again, best as a file.")
        if settings.entries:
            notes.append("The desk's entries are left out. Give them again from policy show.")
        if masked(values) != values:
            notes.append("Card numbers are masked. Write them out again before you use this.")
        whole = {"version": CONFIG_VERSION, **masked(values)}
        if recorded:
            whole["recorded"] = recorded.model_dump()
        return "".join(f"# {note}\n" for note in dict.fromkeys(notes)) + tomli_w.dumps(whole)

    def values(self, settings: Settings, folder: Path | None = None) -> dict[str, Any]:
        """What differs from the defaults, and the seed and the costs in any case."""
        apart = {"file", "labels", "edges", "recorded"}
        values = settings.model_dump(exclude=apart, exclude_defaults=True)
        values |= {"seed": settings.seed, **settings.costs.model_dump()}
        for name, given in settings.lists.items():
            if isinstance(given, ListFile):
                values["lists"][name]["file"] = self._shown(given.file, folder)
        files: dict[str, Any] = {}
        if self.settings.file:
            files["file"] = self._shown(self.settings.file, folder)
        for name, paths in (("labels", self.settings.labels), ("edges", self.settings.edges)):
            if paths:
                files[name] = [self._shown(path, folder) for path in paths]
        return dict(_without_none(to_jsonable_python(files | values)))

    def _shown(self, path: str | Path, folder: Path | None) -> str:
        """Relative to the folder. A bundle travels, so it never spells out a path from the root."""
        if isinstance(path, str):  # a URL, which means the same from any folder
            url, local = without_password(path), path.startswith("file:")
            travels = folder is None or (local and self.recorded.command == "train")
            return Path(url).name if travels else url
        path = path.expanduser().resolve()
        if folder is None or path.anchor != (folder := folder.resolve()).anchor:
            return path.name
        if self.recorded.command == "train" and path.parts[1:2] != folder.parts[1:2]:
            return path.name
        return Path(os.path.relpath(path, folder)).as_posix()


def record_run(
    command: str, request: RunInputs, dataset: Dataset, settings: Settings
) -> tuple[Dataset, RunRecord]:
    """The data set comes back with a warning if the run repeats a record and something differs."""
    now = Recorded(command=command, fingerprint=fingerprint(dataset), versions=_versions())
    files = {
        "file": next(iter(places_of([request.source])), None),
        "labels": tuple(places_of(request.labels)),
    }
    from_frames = len(request.paths) < len(request.sources)
    record = RunRecord(now, settings.model_copy(update=files), from_frames)
    warnings = _differences(settings.recorded, now) if settings.recorded else []
    return replace(dataset, assumptions=(*warnings, *dataset.assumptions)), record


def fingerprint(dataset: Dataset) -> str:
    """Of the transactions and outcomes as read, whatever the file's format or order."""
    rows = dataset.transactions
    parts = [pl.Series("time", rows.time), *sorted(rows.columns, key=lambda own: own.name)]
    parts += [] if rows.id is None else [rows.id.alias("id")]
    parts += [] if rows.amount is None else [pl.Series("amount", rows.amount)]
    parts += [] if rows.edges is None else [pl.Series("edges", rows.edges.ravel())]
    if outcomes := dataset.outcomes:
        log = outcomes.log
        # Identical rows without ids keep the file's order, so an outcome goes by its row's time.
        reports = np.array([rows.time[log.position], log.known_at, log.fraud])
        parts.append(pl.Series("outcomes", reports[:, np.lexsort(reports)].ravel()))
    return "sha256:" + hashlib.sha256(b"".join(in_parallel(_digest, parts))).hexdigest()


def _digest(column: pl.Series) -> bytes:
    digest = hashlib.sha256(column.name.encode())
    column = column.alias("values")  # Polars takes names such as * for patterns
    if column.dtype.is_numeric():
        numbers = column.fill_nan(None) if column.dtype.is_float() else column
        digest.update(numbers.to_numpy().tobytes())
    else:
        digest.update(column.cast(pl.String).fill_null("\x00").str.join("\x1f").item().encode())
    return digest.digest()


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def _differences(then: Recorded, now: Recorded) -> list[str]:
    warnings = []
    if then.fingerprint != now.fingerprint:
        warnings.append(
            "Warning: the data's fingerprint differs from the one in the config, so this run does "
            "not repeat the recorded one. The files have changed, or are read differently."
        )
    if changed := [
        f"{name} {old} is now {now.versions[name]}"
        for name, old in then.versions.items()
        if now.versions.get(name, old) != old
    ]:
        warnings.append(f"Warning: results may differ from the record, as {', '.join(changed)}.")
    return warnings


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list) else value
