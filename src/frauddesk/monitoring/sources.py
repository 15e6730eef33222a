"""Reads the transactions that `frauddesk monitor` watches, from files or from the service."""

import glob
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from frauddesk.bundle.bundle import Bundle
from frauddesk.config.durations import DAY
from frauddesk.config.reading import Reading
from frauddesk.data.files import Source
from frauddesk.data.files.read import paths_of
from frauddesk.data.joining.matching import id_column, positions
from frauddesk.data.joining.reports import outcome_columns, read_reports
from frauddesk.data.joining.sources import read_labels_files
from frauddesk.data.outcomes import UNDATED
from frauddesk.data.scoring_data import ScoringData, load_for_scoring
from frauddesk.errors import InputError
from frauddesk.monitoring.run import MonitoredTraffic, OutcomeMatches
from frauddesk.monitoring.signals import MEMORY, look_back
from frauddesk.store import health, models, policies
from frauddesk.store.log import Log
from frauddesk.store.traffic import present, read_traffic

WATCHED = 28 * DAY  # of matured transactions in a service, and all that are younger


@dataclass(frozen=True)
class MonitorInput:
    """The transactions to check, or the reason why they could not be read."""

    name: str
    observed: MonitoredTraffic | None  # None if nothing could be read
    problem: str | None = None  # with the new transactions, which is a finding and no error
    notes: tuple[str, ...] = ()


def from_files(
    bundle: Bundle,
    file: Source,
    history: Source | None,
    labels: Sequence[Source],
    edges: Sequence[Source],
) -> MonitorInput:
    def load(needed: Collection[str], *, alone: bool = False) -> ScoringData:
        return load_for_scoring(
            bundle.reading,
            file,
            None if alone else history,
            () if alone else labels,
            delay=bundle.label_delay,
            needed=needed,
            edges=() if alone else edges,
        )

    def problem_in_file(needed: Collection[str]) -> str | None:
        try:
            load(needed, alone=True)
        except InputError as error:
            return str(error)
        return None

    paths, problem = [path.expanduser() for path in paths_of([file])], None
    name = paths[0].name if paths else "the data frame"
    try:
        batch = load(bundle.columns)
    except InputError:
        exists = all(path.exists() or glob.glob(str(path)) for path in paths)  # noqa: PTH207
        if not exists or not (problem := problem_in_file(bundle.columns)):
            raise
        if problem_in_file(()):
            return MonitorInput(name, None, problem)
        batch = load(())  # in which a column that is gone or unreadable is empty

    rows, outcomes = np.flatnonzero(batch.new), batch.outcomes
    time = batch.transactions.time
    # A label column in the history says nothing about a new file that has none.
    covered = outcomes and (bool(labels) or batch.new[outcomes.log.position].any())
    observed = MonitoredTraffic(
        batch.transactions,
        rows,
        outcomes if covered else None,
        outcomes,
        as_of=outcomes.log.last_moment(time) if outcomes else int(time[-1]),
        matching=_matching(bundle, batch, labels),
    )
    notes = tuple(f"{case}: {count:,}" for case, count in batch.counts.items())
    return MonitorInput(name, observed, problem, notes)


def _matching(
    bundle: Bundle, batch: ScoringData, labels: Sequence[Source]
) -> OutcomeMatches | None:
    """A labels file may well cover more time than the transactions do. A dated outcome counts
    only if it came in the watched period, and the data reaches a label delay further back."""
    schema, ids, time = bundle.reading, batch.transactions.id, batch.transactions.time
    if not (labelling := schema.labelling) or ids is None or schema.id is None:
        return None
    settings = Reading(
        encoding=schema.encoding,
        labels_sheet=labelling.sheet,
        id=schema.id,
        label_id=labelling.ids,
        label_time=labelling.time,
    )
    matched, dates = [np.zeros(0, bool)], [np.zeros(0, np.int64)]
    for table in filter(len, read_labels_files(labels, settings)):
        column = id_column(table, schema.id, labelling.ids, ids)
        columns, every = (
            outcome_columns(table, labelling, own=False),
            pl.int_range(len(table), eager=True),
        )
        reports = read_reports(table, columns, every, labelling, schema.time_format, Counter())
        found = positions(table.cells(column), ids).is_not_null().to_numpy()
        matched.append(found[reports.position])
        dates.append(reports.known_at)
    found, date = np.concatenate(matched), np.concatenate(dates)
    watched = time[batch.new]
    start = max(watched[0], watched[-1] - WATCHED, time[0] + (bundle.label_delay or 0))
    due = (start <= date) & (date <= watched[-1])
    counted = due if due.any() else date == UNDATED
    stray = date[due & ~found]
    return OutcomeMatches(
        int((counted & found).sum()),
        int((counted & ~found).sum()),
        since=int(np.quantile(stray, 0.1)) if len(stray) else None,
        certain=bool(due.any()),
    )


def from_service(bundle: Bundle, log: Log) -> MonitorInput:
    """The recent traffic, whichever models decided it."""
    since = present(log) - WATCHED - (bundle.label_delay or 0)
    earlier = policies.in_use_by(log, bundle.id, since)
    features = [one for policy in earlier.values() for one in policy.features.values()]
    reach = max(MEMORY, *map(look_back, [*bundle.all_features.values(), *features]))
    traffic = read_traffic(log, bundle, since=since, look_back=reach)
    transactions, model, notes = traffic.transactions, bundle.id, []
    decided_by = traffic.decisions["model"].fill_null("").to_numpy()
    rows = np.flatnonzero((transactions.time >= since) & (decided_by != ""))
    if not len(rows):
        raise InputError(
            "The service has decided no recent transaction, so there is nothing to check yet. "
            "To check a file of transactions, name it after the bundle."
        )
    if others := np.count_nonzero(decided_by[rows] != model):
        notes.append(
            f"Other models decided {others:,} of these {len(rows):,} transactions. "
            "This model's decisions on them were replayed."
        )
    if (serving := models.succession(log)[-1]) != model:
        notes.append(f"The service runs the model {serving}. Check it with: monitor serving.")
    observed = MonitoredTraffic(
        transactions,
        rows,
        traffic.outcomes if bundle.reading.labelling else None,
        traffic.for_features,
        traffic.as_of,
        OutcomeMatches(*health.recent_outcomes(log.connection), since=None, certain=True),
        live=True,
        stored=traffic.decisions[rows],
        policies=earlier,
        silence=health.silence(log.connection),
    )
    return MonitorInput("the service's database", observed, notes=tuple(notes))
