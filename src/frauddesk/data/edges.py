"""Reads lists of links between transactions."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from frauddesk.arrays import Ints
from frauddesk.config.reading import Reading
from frauddesk.data.files import Source, Table, read_table
from frauddesk.data.joining.matching import positions
from frauddesk.data.masking import quoted
from frauddesk.data.names import name_words
from frauddesk.data.values.text import as_text
from frauddesk.errors import InputError

Ends = tuple[str, str]  # the columns of the ids at which an edge starts and ends

_STARTS = {"from", "source", "src", "parent"}
_FINISHES = {"to", "target", "tgt", "destination", "dest", "dst", "child"}


def read_edges(
    sources: Sequence[Source],
    ids: pl.Series | None,
    named: Ends | None,
    encoding: str,
    counts: Counter[str],
) -> tuple[Ints, Ends | None]:
    """Each distinct edge as a row of two positions in `ids`, and the columns that held them."""
    if ids is None:
        raise InputError("--edges links transactions by their ids. Name that column with --id.")
    found, headers = [np.empty((0, 2), np.int64)], named
    for source in sources:
        table = read_table(source, Reading(encoding=encoding, label_id=named or ()))
        has_header = not ids.is_in(as_text(pl.Series(table.frame.columns)).implode()).any()
        if not has_header:
            table = read_table(source, Reading(encoding=encoding, header=False))
        counts.update({f"in the edge list, {case}": count for case, count in table.counts.items()})
        ends = _ends(table, named)
        headers = headers or (ends if has_header else None)
        found.append(_matched(table, ends, ids, counts))
    first, second = np.concatenate(found).T
    keys = (first * len(ids) + second)[first != second]
    distinct = np.unique(keys)
    counts["edges from a transaction to itself, not used"] += len(first) - len(keys)
    counts["repeats of an edge, not used"] += len(keys) - len(distinct)
    return np.column_stack(np.divmod(distinct, len(ids))), headers


def _ends(table: Table, named: Ends | None) -> Ends:
    columns = table.frame.columns
    if named and (len(columns) != 2 or any(map(table.find, named))):
        return table.require(named[0], "for --edge-from"), table.require(named[1], "for --edge-to")
    starts, finishes = (
        [name for name in columns if words & {*name_words(name)}] for words in (_STARTS, _FINISHES)
    )
    if len(starts) == len(finishes) == 1 and starts != finishes:
        return starts[0], finishes[0]
    if len(columns) != 2:
        raise InputError(
            f"{table.name} is no plain edge list, which has two columns of transaction ids. "
            f"Name them with --edge-from and --edge-to. {table.hint('')}"
        )
    first, second = columns
    is_swapped = first.endswith("2") and second == f"{first[:-1]}1"
    return (second, first) if is_swapped else (first, second)


def _matched(table: Table, ends: Ends, ids: pl.Series, counts: Counter[str]) -> Ints:
    if not len(table):
        return np.empty((0, 2), np.int64)
    edges = np.column_stack([positions(table.cells(end), ids).fill_null(-1) for end in ends])
    for end, column in zip(ends, edges.T, strict=True):
        if (column < 0).all():
            given = table.cells(end).values.drop_nulls()
            held = quoted(given[0]) if len(given) else "nothing"
            raise InputError(
                f"No edge of {table.name} joins two transactions: its {quoted(end)} holds "
                f"{held}, and the ids look like {quoted(ids[0])}. "
                "Check that the files belong together. For transfers between accounts, use "
                "--sender and --receiver in place of --edges."
            )
    whole = (edges >= 0).all(axis=1)
    counts["edges with an end that is no transaction, not used"] += int((~whole).sum())
    return np.asarray(edges[whole], np.int64)
