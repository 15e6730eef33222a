"""`frauddesk results`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frauddesk.config.section import as_list
from frauddesk.config.serving import DEFAULT_DATABASE
from frauddesk.data.output import as_json, check_targets, staged
from frauddesk.errors import InputError
from frauddesk.results.calendar import Calendar
from frauddesk.results.reading import DailyTotals
from frauddesk.results.summary import MOST_DAYS, USUAL_DAYS, Results
from frauddesk.results.thresholds import LONGEST_TEXT, Thresholds, saved_text
from frauddesk.review.pages.results import as_file
from frauddesk.store import indexing, policies
from frauddesk.store.lock import opened
from frauddesk.store.log import Log
from frauddesk.store.traffic import present

log = logging.getLogger(__name__)

REPORT, SUMMARY = "results.html", "results.json"
_USUAL_SEGMENTS = 6


@dataclass(frozen=True, repr=False)
class BusinessResults:
    """What the service decided and saved, and where the card schemes' ratios stand."""

    summary: dict[str, Any]  # every figure of the report

    def __repr__(self) -> str:
        return "\n".join([self.summary["headline"], *self.summary["warnings"]])

    def report(self) -> str:
        """The HTML report."""
        return as_file(self.summary)

    def save(self, out: str | Path) -> None:
        with staged(Path(out)) as folder:
            (folder / REPORT).write_text(self.report(), encoding="utf-8")
            (folder / SUMMARY).write_text(as_json(self.summary))


def business_results(
    *,
    db: str | Path = DEFAULT_DATABASE,
    days: int = USUAL_DAYS,
    by: str | Sequence[str] | None = None,
    thresholds: str | Path | None = None,
    out: str | Path | None = None,
) -> BusinessResults:
    """The desk's Results page, for the last `days` of the service's traffic.

    `by` names the columns to split by, and `thresholds` a TOML file in place of the desk's.
    """
    if not 1 <= days <= MOST_DAYS:
        raise InputError(f"--days must be from 1 to {MOST_DAYS}.")
    if out is not None:
        check_targets([Path(out) / REPORT, Path(out) / SUMMARY], [])
    given = None if thresholds is None else _read(Path(thresholds))
    log.info("Reading the decisions")
    with opened(db) as database, database.reading() as connection:
        now = present(entries := Log(connection))
        bundle = policies.serving(entries)
        indexing.follow_payments(database, bundle.label_delay)
        limits = given or Thresholds.read(saved_text(connection))
        calendar = Calendar(bundle.reading.clock, now)
        results = Results(connection, bundle, calendar, limits, DailyTotals())
        names = as_list(by) if by else results.columns.segments[:_USUAL_SEGMENTS]
        result = BusinessResults(results.summary(days, names))
    if out is not None:
        result.save(out)
    return result


def _read(path: Path) -> Thresholds:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return Thresholds.read(file.read(LONGEST_TEXT + 1))
    except OSError as error:
        raise InputError(f"Can't open the thresholds {path}: {error.strerror}.") from None
