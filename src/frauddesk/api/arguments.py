"""From a caller's arguments to settings, a data set and a bundle."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from frauddesk.config import Settings, load_settings
from frauddesk.config.policy import ListFile
from frauddesk.config.section import shown
from frauddesk.data.dataset import Dataset
from frauddesk.data.files.read import Source, Sources, listed, paths_of
from frauddesk.data.load import load_dataset
from frauddesk.errors import InputError
from frauddesk.policy.compile import check_syntax
from frauddesk.roles import propose
from frauddesk.spark.session import is_spark_frame

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunInputs:
    """The files and settings that a caller gave for one run."""

    source: Source
    labels: list[Source]
    settings: Settings
    edges: Sequence[Source] = ()
    assumptions: tuple[str, ...] = ()

    @property
    def sources(self) -> list[Source]:
        return [self.source, *self.labels, *self.edges]

    @property
    def paths(self) -> list[Path]:
        return paths_of(self.sources)

    @property
    def inputs(self) -> list[Path]:
        """Every file that the run reads, the lists for rules among them."""
        lists = self.settings.lists.values()
        return [*self.paths, *(given.file for given in lists if isinstance(given, ListFile))]


def make_request(
    file: Source | None, labels: Sources | None, config: str | Path | None, flags: dict[str, Any]
) -> RunInputs:
    edges = flags.get("edges")
    files = None if edges is None else paths_of(listed(edges))  # a frame can't be a setting
    settings = load_settings(config, **flags | {"edges": files})
    check_syntax(settings.rules)
    source = settings.file if file is None else file
    if source is None:
        raise InputError(
            "Which transactions? Name the file, or run frauddesk init FILE to write a config. "
            "To try it without data, run frauddesk demo."
        )
    outcomes = listed(settings.labels if labels is None else labels)
    links = settings.edges if edges is None else listed(edges)
    request = RunInputs(source, outcomes, settings, links)
    return settled(request, config) if settings.doubts else request


def settled(request: RunInputs, config: str | Path | None = None) -> RunInputs:
    """With the roles that the settings leave open, if all of them are beyond doubt.

    `config` is the file that lists doubts, if one does.
    """
    settings, source, labels = request.settings, request.source, request.labels
    if settings.file and (settings.spark or any(map(is_spark_frame, request.sources))):
        source, labels = settings.file, [*settings.labels]  # what init read fits one machine
    proposal = propose(source, labels, settings)
    if proposal.doubts:
        doubts = "".join(f"\n- {doubt}" for doubt in proposal.doubts)
        if config:
            raise InputError(
                f"{config} has doubts that are not settled:{doubts}\n"
                "Settle each with its flag, or with the setting of that name in the config."
            )
        raise InputError(
            f"The roles of the columns are not beyond doubt:{doubts}\n"
            "Give the roles as flags, or run frauddesk init and edit the config that it writes."
        )
    given = settings.model_dump(exclude_unset=True)
    values = proposal.beside(given)
    found = {k: v for k, v in values.items() if v and v != given.get(k)}
    roles = "; ".join(f"{k} = {shown(v)}" for k, v in found.items())
    assumed = (f"Roles were taken from the columns' names and values: {roles}.",) if found else ()
    settings = load_settings(None, **values | {"doubts": ()})
    return replace(request, settings=settings, assumptions=assumed)


def load(request: RunInputs, *, hold_out: bool) -> tuple[Dataset, Settings]:
    """Read the data. Until a time column is named, take the roles that are beyond doubt."""
    log.info("Reading the transactions")
    if request.settings.time is None:
        request = settled(request)
    settings, assumed = request.settings, request.assumptions
    dataset = load_dataset(
        request.source, request.labels, settings, hold_out=hold_out, edges=request.edges
    )
    return replace(dataset, assumptions=(*assumed, *dataset.assumptions)), settings
