"""`frauddesk init`."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from frauddesk.api.arguments import RunInputs, make_request
from frauddesk.audit.dates import require_timely_rows
from frauddesk.config import load_settings
from frauddesk.config.writing import render_config
from frauddesk.data.files import Source
from frauddesk.data.files.read import Sources, paths_of
from frauddesk.data.load import load_dataset
from frauddesk.data.output import check_targets, write_text
from frauddesk.errors import InputError
from frauddesk.roles import ProposedRoles, propose


@dataclass(frozen=True, repr=False)
class InitResult:
    """The proposed roles, and the config that was written."""

    proposal: ProposedRoles  # the settings, the reason for each, and what is in doubt
    text: str  # of the config

    def __repr__(self) -> str:
        return self.text


def init(
    file: Source,
    *,
    labels: Sources | None = None,
    out: str | Path | None = None,
    force: bool = False,
    **settings: Any,
) -> InitResult:
    """Propose the roles of a file's columns, as a commented config. Keywords settle any of them.

    The config is written to `out` if that is given, over an existing one only with `force`.
    """
    request = make_request(file, labels, None, settings)
    if out is not None:
        check_targets([Path(out)], request.paths)
        if Path(out).exists() and not force:
            raise InputError(f"{out} already exists. Choose another --out, or --force.")
    proposal = propose(request.source, request.labels, request.settings)
    if late := _late_rows(request, proposal):
        proposal = replace(proposal, doubts=[*proposal.doubts, late])

    folder = Path(out or "").parent
    values = proposal.beside(request.settings.model_dump(exclude_unset=True))
    values["file"] = next((_seen_from(folder, path) for path in paths_of([file])), None)
    values["labels"] = [_seen_from(folder, path) for path in paths_of(request.labels)]
    values["edges"] = [_seen_from(folder, path) for path in request.settings.edges]
    text = render_config(values, proposal.reasons, proposal.doubts, proposal.guesses)
    if out is not None:
        write_text(out, text)
    return InitResult(proposal, text)


def _late_rows(request: RunInputs, proposal: ProposedRoles) -> str | None:
    """What a run with these roles would say about rows that arrived late."""
    try:
        settings = load_settings(None, **proposal.settings)
        if settings.time is None:
            return None
        dataset = load_dataset(request.source, request.labels, settings, hold_out=False)
    except InputError:  # a role is still in doubt, or the file is only a sample
        return None
    try:
        require_timely_rows(dataset, settings)
    except InputError as error:
        return str(error)
    return None


def _seen_from(folder: Path, path: Path) -> str:
    return (path if path.is_absolute() else Path(os.path.relpath(path, folder))).as_posix()
