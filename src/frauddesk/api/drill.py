"""`frauddesk drill`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frauddesk.api.bundles import find_bundle
from frauddesk.bundle.bundle import Bundle
from frauddesk.config.section import as_list
from frauddesk.data.files import Source
from frauddesk.data.files.read import Sources, listed, paths_of
from frauddesk.data.masking import quoted
from frauddesk.data.output import as_json, check_targets, staged
from frauddesk.data.scoring_data import load_for_scoring
from frauddesk.drills.run import run_drill
from frauddesk.drills.scenarios import SCENARIOS
from frauddesk.errors import InputError
from frauddesk.notebook import Page
from frauddesk.report.cards import drill_card
from frauddesk.report.drill import headline, render_drill
from frauddesk.store import policies
from frauddesk.store.lock import opened
from frauddesk.store.log import Log

log = logging.getLogger(__name__)

REPORT, SUMMARY = "drill.html", "drill.json"


@dataclass(frozen=True, repr=False)
class DrillResult:
    """What got through in a drill, and whom it hurt."""

    summary: dict[str, Any]  # every figure of the report

    def __repr__(self) -> str:
        missed = (one for one in self.scenarios.values() if one["verdict"] == "missed")
        lines = [f"- {one['name']}: {', and '.join(one['faults'])}" for one in missed]
        return "\n".join([headline(self.summary), *lines])

    @property
    def scenarios(self) -> dict[str, dict[str, Any]]:
        """Each attack's and rush's figures, under its name."""
        return {one["name"]: one for one in self.summary["scenarios"]}

    def _repr_html_(self) -> str:
        return drill_card(self.summary).html()

    def report(self) -> str:
        """The HTML report. A notebook shows it whole."""
        return Page(render_drill(self.summary))

    def save(self, out: str | Path) -> None:
        with staged(Path(out)) as folder:
            (folder / REPORT).write_text(self.report(), encoding="utf-8")
            (folder / SUMMARY).write_text(as_json(self.summary))


def drill(
    bundle: Bundle | str | Path,
    *,
    history: Source,
    labels: Sources | None = None,
    db: str | Path | None = None,
    seeds: int = 5,
    only: str | Sequence[str] | None = None,
    out: str | Path | None = None,
) -> DrillResult:
    """Plant attacks and innocent rushes in `history`, and see what the bundle does about them.

    Each scenario runs once for each of the `seeds`, at another moment of the last four weeks.
    `only` names some of the scenarios. `labels` are the history's outcomes, as for `score`.
    With `db`, the policy is the one in force there, and not the bundle's own.
    """
    outcomes, names = listed(labels), [one.name for one in SCENARIOS]
    wanted = list(as_list(only)) if only else names
    for name in wanted:
        if name not in names:
            raise InputError(f"--only {quoted(name)} is none of: {', '.join(names)}.")
    if seeds < 1:
        raise InputError(f"--seeds is {seeds}. Give 1 or more.")
    if out is not None:
        check_targets([Path(out) / REPORT, Path(out) / SUMMARY], paths_of([history, *outcomes]))
    found = find_bundle(bundle)
    if db is not None:
        with opened(db) as database, database.reading() as connection:
            found = policies.applied(found, policies.latest(Log(connection)))
    log.info("Reading the transactions")
    data = load_for_scoring(
        found.reading, history, None, outcomes, delay=found.label_delay, needed=found.columns
    )
    scenarios = [one for one in SCENARIOS if one.name in wanted]
    result = DrillResult(run_drill(found, data, scenarios, range(seeds)))
    if out is not None:
        result.save(out)
    return result
