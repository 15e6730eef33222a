"""Computes declared features for a whole file: one pass per key, in blocks that fit the cache."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from operator import call
from typing import TypeVar

import numpy as np

from frauddesk.arrays import Bools, Ints, Matrix
from frauddesk.data.outcomes import Outcomes
from frauddesk.data.transactions import Transactions
from frauddesk.features import loops
from frauddesk.features.attempt_history import SweepAttempts
from frauddesk.features.attempts import AttemptFeature, Payers, inputs_of, payers_of
from frauddesk.features.declaration import LARGEST, Feature, HistoryFeature, RowFeature, Values
from frauddesk.features.history import SweepLookback
from frauddesk.features.network import sweep as network
from frauddesk.features.source import FeatureSource, Key
from frauddesk.parallel import in_parallel

Name = TypeVar("Name")
Item = TypeVar("Item")

_BLOCK_ROWS = 32_768
_ROW_FEATURES_AT_ONCE = 16
# These bound the memory that a large file, and a hot entity's block, need beside the result.
_KEYED_ROWS_AT_ONCE = 8_000_000
_VALUES_AT_ONCE = 8_000_000
_CLEARING_TASKS = 16


def compute(
    features: Sequence[Feature], transactions: Transactions, outcomes: Outcomes | None = None
) -> Matrix:
    """A row per transaction and a column per feature; NaN where a value is undefined."""
    source = FeatureSource(transactions, outcomes)
    matrix = np.empty((len(transactions), len(features)), np.float32)
    by_key: dict[Key, dict[int, HistoryFeature]] = defaultdict(dict)
    by_row: dict[int, RowFeature] = {}
    of_attempts: dict[Key, dict[int, AttemptFeature]] = defaultdict(dict)
    for column, feature in enumerate(features):
        if isinstance(feature, HistoryFeature):
            by_key[tuple(sorted(set(feature.key)))][column] = feature
        elif isinstance(feature, RowFeature):
            by_row[column] = feature
        elif isinstance(feature, AttemptFeature):
            of_attempts[feature.key][column] = feature

    # The first write to new memory is slow, so the cores share it out, beside numbering the keys.
    jobs: list[Callable[[], object]] = [
        *(partial(source.codes, part) for part in {part for key in by_key for part in key}),
        *(partial(rows.fill, np.nan) for rows in np.array_split(matrix, _CLEARING_TASKS)),
    ]
    in_parallel(call, jobs)
    network.fill(matrix, features, source, transactions.edges)
    in_parallel(partial(_fill_rows, matrix, source), _batches(by_row, _ROW_FEATURES_AT_ONCE))
    for some in _batches(by_key, _KEYED_ROWS_AT_ONCE // (len(matrix) + 1)):
        _fill_keys(matrix, source, some)
    picked = picked_rows(payers_of(features), transactions)
    for key, members in of_attempts.items():
        matrix[:, list(members)] = 0
        fill = partial(_fill_attempts, matrix, source, members, picked)
        in_parallel(fill, _blocks(*source.grouped(key)))
    return matrix


def picked_rows(payers: Sequence[Payers], transactions: Transactions) -> dict[Payers, Bools]:
    """Which rows are among each of the payers' attempts. A part of a larger file brings that."""
    if all(one.column in transactions.columns for one in payers):
        return {one: transactions.columns.get_column(one.column).to_numpy() for one in payers}
    inputs = inputs_of(payers)
    values = dict(zip(inputs, compute(inputs, transactions).T, strict=True))
    return {one: one.picks([values[feature] for feature in one.inputs]) for one in payers}


def _batches(whole: dict[Name, Item], size: int) -> list[dict[Name, Item]]:
    items, size = list(whole.items()), max(size, 1)
    return [dict(items[start : start + size]) for start in range(0, len(items), size)]


def _fill_keys(
    matrix: Matrix, source: FeatureSource, by_key: dict[Key, dict[int, HistoryFeature]]
) -> None:
    """Rows that lack a key are left as they are."""
    groupings = in_parallel(source.grouped, by_key)
    blocks = [
        (members, *block)
        for members, grouped in zip(by_key.values(), groupings, strict=True)
        for block in _blocks(*grouped)
    ]
    blocks.sort(key=lambda block: -len(block[1]))  # so that a hot entity does not finish last
    in_parallel(lambda block: _fill_block(matrix, source, *block), blocks)


def _blocks(rows: Ints, begins: Bools) -> list[tuple[Ints, Bools]]:
    """Cut between entities."""
    starts = np.append(np.flatnonzero(begins), len(rows))
    wanted = np.append(np.arange(0, len(rows), _BLOCK_ROWS), len(rows))
    cuts = np.unique(starts[starts.searchsorted(wanted)])
    return [(rows[start:end], begins[start:end]) for start, end in pairwise(cuts)]


def _fill_rows(matrix: Matrix, source: FeatureSource, members: dict[int, RowFeature]) -> None:
    block = np.empty((len(members), len(matrix)), np.float32)
    for line, feature in zip(block, members.values(), strict=True):
        _store(feature.compute(source), line)
    loops.scatter(block, np.arange(len(matrix)), np.array(list(members)), matrix)


def _fill_block(
    matrix: Matrix,
    source: FeatureSource,
    members: dict[int, HistoryFeature],
    rows: Ints,
    begins: Bools,
) -> None:
    history = SweepLookback(source, rows, begins)
    for some in _batches(members, _VALUES_AT_ONCE // len(rows)):
        block = np.empty((len(some), len(rows)), np.float32)
        with np.errstate(divide="ignore", invalid="ignore"):  # an empty window gives NaN
            for line, feature in zip(block, some.values(), strict=True):
                _store(feature.compute(history), line)
        loops.scatter(block, rows, np.array(list(some)), matrix)


def _fill_attempts(
    matrix: Matrix,
    source: FeatureSource,
    members: dict[int, AttemptFeature],
    picked: dict[Payers, Bools],
    entities: tuple[Ints, Bools],
) -> None:
    past = SweepAttempts(source, *entities, picked)
    block = np.array([feature.compute(past) for feature in members.values()], np.float32)
    loops.scatter(block, entities[0], np.array(list(members)), matrix)


def _store(values: Values, line: Matrix) -> None:
    with np.errstate(over="ignore"):
        line[:] = values
    line.clip(-LARGEST, LARGEST, out=line)
