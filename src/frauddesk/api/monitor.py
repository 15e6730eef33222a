"""`frauddesk monitor`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frauddesk.api.bundles import find_bundle
from frauddesk.bundle.bundle import Bundle
from frauddesk.bundle.storage import load_tested
from frauddesk.config.section import as_list
from frauddesk.config.serving import DEFAULT_DATABASE
from frauddesk.data.files import Source
from frauddesk.data.files.read import Sources, paths_of
from frauddesk.data.output import as_json, check_targets, staged
from frauddesk.errors import InputError
from frauddesk.monitoring.run import MonitorRun
from frauddesk.monitoring.sources import from_files, from_service
from frauddesk.monitoring.summary import summarise_health
from frauddesk.notebook import Page
from frauddesk.report.cards import health_card
from frauddesk.report.health import render_health
from frauddesk.store import health, models, policies
from frauddesk.store.lock import opened, writing_to
from frauddesk.store.log import Log

log = logging.getLogger(__name__)

SERVING = "serving"  # in place of a bundle: whichever one the service runs
REPORT, SUMMARY = "health.html", "health.json"


@dataclass(frozen=True, repr=False)
class MonitorResult:
    """The findings of one check of a model's health."""

    summary: dict[str, Any]  # every figure of the report

    def __repr__(self) -> str:
        urgent = [f"- {one['title']}" for one in self.findings if one["level"] == "attention"]
        return "\n".join([self.summary["headline"], *urgent])

    @property
    def needs_attention(self) -> bool:
        return bool(self.summary["needs_attention"])

    @property
    def findings(self) -> list[dict[str, Any]]:
        """Each says what `moved`, `since` when, and the `action` to take."""
        return list(self.summary["findings"])

    def _repr_html_(self) -> str:
        return health_card(self.summary).html()

    def report(self) -> str:
        """The HTML report. A notebook shows it whole."""
        return Page(render_health(self.summary))

    def save(self, out: str | Path) -> None:
        with staged(Path(out)) as folder:
            (folder / REPORT).write_text(self.report(), encoding="utf-8")
            (folder / SUMMARY).write_text(as_json(self.summary))


def monitor(
    bundle: Bundle | str | Path,
    file: Source | None = None,
    *,
    history: Source | None = None,
    labels: Sources | None = None,
    edges: Sources | None = None,
    db: str | Path | None = None,
    out: str | Path | None = None,
) -> MonitorResult:
    """Check a model against new transactions: those of `file`, or else the service's.

    `history` holds earlier transactions and `labels` outcomes, as for `score`. With `db` the
    result is stored there too, for the health page and the metrics, and `bundle` may be "serving".
    """
    outcomes, links = ([] if given is None else list(as_list(given)) for given in (labels, edges))
    if file is None and (history is not None or outcomes or links):
        raise InputError(
            "--history, --labels and --edges go with a file of new transactions. Name that file, "
            "or leave them out to check the service's database."
        )
    is_serving = bundle == SERVING and not Path(SERVING).exists()
    place = db or DEFAULT_DATABASE
    if file is None and db is None and not Path(place).exists():
        raise InputError(
            "Name a file of new transactions after the bundle, or the service's database with --db."
        )
    if out is not None:
        inputs = paths_of([file, history, *outcomes, *links])
        check_targets([Path(out) / REPORT, Path(out) / SUMMARY], inputs)
    found = _serving(place) if is_serving else find_bundle(bundle)
    found.policy.rules.check()
    tested = None if isinstance(bundle, Bundle) else load_tested(found, Path(bundle))

    log.info("Reading the transactions")
    if file is None:
        with _reading(place) as entries:
            if found.id in models.succession(entries)[-1:] and not is_serving:
                found = policies.applied(found, policies.latest(entries))
            read = from_service(found, entries)
    else:
        read = from_files(found, file, history, outcomes, links)
    log.info("Checking")
    watch = MonitorRun(found, read.observed, tested) if read.observed else None
    result = MonitorResult(summarise_health(found, read.name, watch, read.problem, read.notes))
    if db or file is None:
        with writing_to(place) as connection:
            health.save(connection, result.summary)
    if out is not None:
        result.save(out)
    return result


def _serving(db: str | Path) -> Bundle:
    with _reading(db) as entries:
        return policies.serving(entries)


@contextmanager
def _reading(db: str | Path) -> Iterator[Log]:
    with opened(db) as database, database.reading() as connection:
        yield Log(connection)
