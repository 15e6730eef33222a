"""Computes declared features for a whole file: one pass per key, in blocks that fit the cache."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from frauddesk.arrays import Bools, Ints, Matrix
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.features import loops
from frauddesk.features.declaration import LARGEST, Feature, HistoryFeature, RowFeature, Values
from frauddesk.features.history import History
from frauddesk.features.network import sweep as network
from frauddesk.features.source import Key, Source
from frauddesk.parallel import in_parallel

_BLOCK_ROWS = 32_768
_ROW_FEATURES_AT_ONCE = 16


def compute(
    features: Sequence[Feature], transactions: Transactions, outcomes: Outcomes | None = None
) -> Matrix:
    """A row per transaction and a column per feature; NaN where a value is undefined."""
    source = Source(transactions, outcomes)
    matrix = np.empty((len(transactions), len(features)), np.float32)
    by_key: dict[Key, dict[int, HistoryFeature]] = defaultdict(dict)
    by_row: list[tuple[int, RowFeature]] = []
    for column, feature in enumerate(features):
        if isinstance(feature, HistoryFeature):
            by_key[tuple(sorted(set(feature.key)))][column] = feature
        elif isinstance(feature, RowFeature):
            by_row.append((column, feature))

    network.fill(matrix, features, source, transactions.edges)
    step = _ROW_FEATURES_AT_ONCE
    in_parallel(
        partial(_fill_rows, matrix, source),
        [dict(by_row[start : start + step]) for start in range(0, len(by_row), step)],
    )
    in_parallel(source.codes, {part for key in by_key for part in key})
    for key, members in by_key.items():
        rows, begins = source.grouped(key)
        if len(rows) < len(matrix):
            keyless = np.ones(len(matrix), bool)
            keyless[rows] = False
            matrix[np.ix_(keyless, np.array(list(members)))] = np.nan
        in_parallel(partial(_fill_block, matrix, source, members), _blocks(rows, begins))
    return matrix


def _blocks(rows: Ints, begins: Bools) -> list[tuple[Ints, Bools]]:
    """Cut between entities, largest block first so that a hot entity does not finish last."""
    starts = np.append(np.flatnonzero(begins), len(rows))
    wanted = np.append(np.arange(0, len(rows), _BLOCK_ROWS), len(rows))
    cuts = np.unique(starts[starts.searchsorted(wanted)])
    blocks = [(rows[start:end], begins[start:end]) for start, end in pairwise(cuts)]
    return sorted(blocks, key=lambda block: -len(block[0]))


def _fill_rows(matrix: Matrix, source: Source, members: dict[int, RowFeature]) -> None:
    block = np.empty((len(members), len(matrix)), np.float32)
    for line, feature in zip(block, members.values(), strict=True):
        _store(feature.compute(source), line)
    loops.scatter(block, np.arange(len(matrix)), np.array(list(members)), matrix)


def _fill_block(
    matrix: Matrix, source: Source, members: dict[int, HistoryFeature], rows: tuple[Ints, Bools]
) -> None:
    history = History(source, *rows)
    block = np.empty((len(members), len(history.rows)), np.float32)
    with np.errstate(divide="ignore", invalid="ignore"):  # an empty window gives NaN
        for line, feature in zip(block, members.values(), strict=True):
            _store(feature.compute(history), line)
    loops.scatter(block, history.rows, np.array(list(members)), matrix)


def _store(values: Values, line: Matrix) -> None:
    with np.errstate(over="ignore"):
        line[:] = values
    line.clip(-LARGEST, LARGEST, out=line)
