"""Findings about the rows: repeats, and stretches of time without any."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from frauddesk.config.durations import DAY, HOUR, describe_duration
from frauddesk.data.audit.evidence import values_of
from frauddesk.data.audit.result import Finding
from frauddesk.data.dataset import Dataset
from frauddesk.data.rows.records import REPEATS
from frauddesk.data.ties import side_by_side, tied_rows

_SHORTEST_GAP = 18 * HOUR  # longer than a night
_FEWEST_MISSED = 30
_MOST_GAPS_SHOWN = 3


def repeated_ids(dataset: Dataset) -> Iterator[Finding]:
    if dropped := dataset.counts.get(REPEATS):
        text = f"Rows that repeat another's id and content, and so count once: {dropped:,}."
        yield Finding("Duplicate ids", text, serious=False)


def repeated_rows(dataset: Dataset, compared: list[str]) -> Iterator[Finding]:
    """Rows that agree in time, amount and the `compared` columns."""
    transactions = dataset.transactions
    candidates = tied_rows(transactions.time)
    parts = [pl.Series(transactions.time), *(values_of(dataset, name) for name in compared)]
    if transactions.amount is not None:
        parts.append(pl.Series(transactions.amount))
    if len(parts) == 1:
        return
    rows = side_by_side(part.gather(candidates) for part in parts)
    repeats = rows.height - rows.hash_rows().n_unique()
    if repeats:
        share = repeats / len(transactions)
        apart = "" if transactions.id is None else " apart from their id"
        text = (
            f"Rows that are the same as another{apart}: {repeats:,} ({100 * share:.2g}%). "
            "Each counts as a transaction; if overlapping exports made them, remove them."
        )
        yield Finding("Duplicate rows", text, serious=share >= 0.05)


def gaps(dataset: Dataset) -> Iterator[Finding]:
    """Pauses well beyond those that come every week, such as a weekend."""
    time, clock = dataset.transactions.time, dataset.transactions.clock
    pauses = np.diff(time)
    first, last = np.quantile(time, [0.05, 0.95])
    weekly = int(np.clip((last - first) / (14 * DAY), 1, None)) + _MOST_GAPS_SHOWN
    weekly = min(weekly, len(pauses) // 2 + 1)
    routine = np.partition(pauses, -weekly)[-weekly]
    mean_pause = (last - first) / (0.9 * len(time))
    found = np.flatnonzero(pauses > max(_SHORTEST_GAP, 2 * routine, _FEWEST_MISSED * mean_pause))
    if not len(found):
        return
    longest = np.sort(found[np.argsort(-pauses[found], kind="stable")[:_MOST_GAPS_SHOWN]])
    spans = "; ".join(
        f"{describe_duration(pauses[at])} from {clock.show(time[at])} to {clock.show(time[at + 1])}"
        for at in longest
    )
    more = f"; and in {len(found) - len(longest)} shorter gaps" if len(found) > len(longest) else ""
    text = (
        f"There are no transactions for {spans}{more}. If part of the export is missing, "
        "histories look quieter than they were just afterwards."
    )
    yield Finding("Gaps in time", text, serious=bool(pauses[found].sum() > 0.1 * (last - first)))
