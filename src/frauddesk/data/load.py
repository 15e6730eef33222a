"""From files and settings to a `Dataset`, with any links between its transactions."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from frauddesk.config import Settings
from frauddesk.data.dataset import Dataset
from frauddesk.data.edges import read_edges
from frauddesk.data.files import Source, Table, read_table
from frauddesk.data.joining.log import build_log, count_cases, says_legitimate
from frauddesk.data.joining.sources import read_labels_files
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.reader import Reader
from frauddesk.data.rows.columns import infer_decimal, read_numbers
from frauddesk.data.scoring_data import ScoringData, load_for_scoring
from frauddesk.data.timeline import timeline_of
from frauddesk.data.values.text import as_text

__all__ = ["ScoringData", "load_dataset", "load_for_scoring"]


def load_dataset(
    source: Source,
    labels: Sequence[Source],
    settings: Settings,
    *,
    hold_out: bool,
    edges: Sequence[Source] = (),
) -> Dataset:
    """Read transactions and outcomes. `hold_out` keeps a test period, which settles nothing."""
    counts: Counter[str] = Counter()
    table, files = read_table(source, settings), read_labels_files(labels, settings)
    reader, rows = Reader.of(table, files, settings, counts)
    if reader.joining:
        reader.joining.require_a_match(files, sum(map(len, files)), rows.id, counts)

    time, form, clock = rows.time, reader.schema.time_format, reader.schema.clock
    log = build_log(rows.reports, len(time)) if reader.joining else None
    learns = hold_out or settings.model != "none"
    timeline = timeline_of(
        np.sort(time), log, form, clock, settings, hold_out=hold_out, log_time=time, learns=learns
    )
    blanks = [says_legitimate(one, time, timeline.delay, timeline.cutoff) for one in rows.reports]
    reader = reader.completed(rows, timeline.cutoff, rows.id, blanks)
    transactions, log = reader.typed(rows, timeline, counts)
    outcomes = Outcomes(log, transactions.time, timeline.delay) if log else None

    ends = (
        (settings.edge_from, settings.edge_to) if settings.edge_from and settings.edge_to else None
    )
    if edges := edges or settings.edges:
        links, ends = read_edges(edges, transactions.id, ends, settings.encoding, counts)
        transactions = replace(transactions, edges=links)
    left_out = reader.excluded.keys() - reader.schema.columns.keys()
    for column in _todays_columns(rows.table, left_out, settings):
        in_order = column.gather(rows.table.row.searchsorted(transactions.row))
        transactions = replace(transactions, columns=transactions.columns.hstack([in_order]))
    amount = rows.amount
    totals = {
        "rows": len(transactions),
        "frauds": count_cases(outcomes, counts) if outcomes else None,
        "amount": None if amount is None else round(math.fsum(amount[~np.isnan(amount)]), 6),
    }
    return Dataset(
        table.name,
        transactions,
        outcomes,
        reader.schema.model_copy(update={"edge_ends": ends}),
        timeline,
        reader.excluded,
        totals,
        dict(+counts),
        reader.assumptions,
    )


def _todays_columns(table: Table, left_out: set[str], settings: Settings) -> list[pl.Series]:
    """Today's score and decision, where they were left out: the baseline still needs them."""
    found = {}
    if (name := table.find(settings.today_decision or "")) in left_out:
        found[name] = as_text(table.cells(name).values)
    if (name := table.find(settings.today_score or "")) in left_out:
        cells = table.cells(name)
        decimal = infer_decimal(cells, settings.decimal, strict=False)
        found[name] = read_numbers(cells, decimal, "--today-score needs numbers.")
    return [values.alias(name) for name, values in found.items()]
