"""Reads new transactions, and their history, as a bundle's schema remembers."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Ints
from frauddesk.config.reading import Reading
from frauddesk.data.edges import read_edges
from frauddesk.data.files import Source, Table, read_table
from frauddesk.data.joining.log import build_log, rearranged, with_unknowns
from frauddesk.data.joining.reports import with_dispute_status
from frauddesk.data.joining.sources import joined_reports, own_reports, read_labels_files
from frauddesk.data.masking import quoted
from frauddesk.data.outcomes import LEGITIMATE, OutcomeLog, Outcomes
from frauddesk.data.rows.columns import empty_column, read_column
from frauddesk.data.rows.markers import marked
from frauddesk.data.rows.money import read_amounts
from frauddesk.data.rows.order import TypedRows, distinct_rows, side_by_side
from frauddesk.data.rows.roles import key_columns
from frauddesk.data.rows.timing import adapted, read_event_times, time_cells
from frauddesk.data.schema import Labelling, Schema
from frauddesk.data.transactions import Transactions
from frauddesk.errors import InputError


class NoTransactionsError(InputError):
    """The file has a header and nothing else."""


@dataclass(frozen=True)
class ScoringData:
    """New transactions, together with their history and its outcomes."""

    transactions: Transactions  # history and new rows together; `row` counts within each file
    new: Bools  # the rows to decide
    outcomes: Outcomes | None  # None if the bundle had no labels
    has_labels: bool  # whether any source of outcomes was given
    counts: dict[str, int]
    disputed: Table  # the new file's rows that have a dispute's status


@dataclass(frozen=True)
class LargerFiles:
    """What is known of the whole labels files, and may not show in a piece of them."""

    labellings: Sequence[Labelling] = ()  # how each is written
    call_legitimate: Collection[int] = ()  # the numbers of those that call anything legitimate


@dataclass(frozen=True)
class _File:
    table: Table
    records: TypedRows
    present: set[str]  # the schema's columns that it has


def load_for_scoring(
    schema: Schema,
    source: Source,
    history: Source | None,
    labels: Sequence[Source],
    *,
    delay: int | None,
    needed: Collection[str],
    edges: Sequence[Source] = (),
    larger: LargerFiles | None = None,
) -> ScoringData:
    """Only the time, id, amount and `needed` columns are required; any other may be missing.

    Where the tables are pieces of `larger` files, there may be no new row.
    """
    counts: Counter[str] = Counter()
    settings = _settings(schema)
    new = _read(read_table(source, settings), schema, needed, counts)
    if not larger and not len(new.table):
        raise NoTransactionsError(f"{new.table.name} has no transactions to score.")
    files = [(new.table, np.arange(len(new.table)))]
    records = new.records
    if history is not None:
        of_history: Counter[str] = Counter()
        past = _read(read_table(history, settings), schema, needed, of_history)
        counts.update({f"in the history, {case}": count for case, count in of_history.items()})
        position = _twins(past, new, needed)
        only_past = position < 0
        counts["rows in both the history and the new file, counted once"] += int((~only_past).sum())
        position[only_past] = len(new.table) + np.arange(only_past.sum())
        files.append((past.table, position))
        records = _appended(records, past.records, np.flatnonzero(only_past))

    declined = np.zeros(len(records.time), bool)
    for table, position in files:
        declined[position[marked(table, schema.declined)]] = True
    records = replace(records, refused=declined)
    order = records.order()
    transactions = records.arranged(order, schema.clock)
    if edges:
        links, _ = read_edges(edges, transactions.id, schema.edge_ends, schema.encoding, counts)
        transactions = replace(transactions, edges=links)
    outcomes, has_labels = None, False
    if schema.labelling:
        label_files = read_labels_files(labels, settings)
        larger = larger or LargerFiles([schema.labelling] * len(label_files))
        log = _log(files, label_files, records, declined, schema, schema.labelling, larger, counts)
        outcomes, has_labels = (
            Outcomes(rearranged(log, order), transactions.time, delay),
            bool(log.sources),
        )
    else:
        counts["labels files not read, because the model was trained without labels"] = len(labels)
    is_new, disputed = order < len(new.table), with_dispute_status(new.table)
    return ScoringData(transactions, is_new, outcomes, has_labels, dict(+counts), disputed)


def _settings(schema: Schema) -> Reading:
    """What it takes to find the table in a file."""
    labelling = schema.labelling or Labelling()
    return Reading(
        encoding=schema.encoding,
        sheet=schema.sheet,
        header=schema.header,
        skip_shifted=schema.skip_shifted,
        labels_sheet=labelling.sheet,
        time="+".join(schema.time),
        id=schema.id,
        label_id=labelling.ids,
        label_time=labelling.time,
    )


def _read(table: Table, schema: Schema, needed: Collection[str], counts: Counter[str]) -> _File:
    for name in schema.synonyms:
        if (found_as := table.find(name)) and not table.find(own := schema.own_name(name)):
            table = replace(table, frame=table.frame.rename({found_as: own}))
    time_columns = [table.require(name, "for the time") for name in schema.time]
    found = {
        name: table.require(name, "that the model needs") if name in needed else table.find(name)
        for name in schema.columns
    }
    amount_columns = [
        table.require(n, "for the amount") for n in (schema.money.signs if schema.money else ())
    ]
    compared = [*time_columns, *amount_columns, *filter(None, found.values())]
    table, ids = distinct_rows(table, schema.skip, schema.id, compared, counts)
    cells = time_cells(table, time_columns)
    time = read_event_times(cells, adapted(cells, schema.time_format)).at.to_numpy()
    amount = read_amounts(table, schema.money, counts) if schema.money else None

    keys, columns = key_columns(schema.entities), {}
    for name, column in found.items():
        # A column that the model does not use is no reason to stop.
        with suppress(*(() if name in needed else (InputError,))):
            if column:
                kind = schema.columns[name]
                columns[name] = read_column(table.cells(column), kind, is_key=name in keys)
    complete = {
        name: columns[name] if name in columns else empty_column(kind, len(table))
        for name, kind in schema.columns.items()
    }
    return _File(table, TypedRows(table.row, ids, time, amount, complete), set(columns))


def _twins(past: _File, new: _File, needed: Collection[str]) -> Ints:
    """For each row of the history, the position of the same transaction in the new file, or -1.

    Without ids, the second of some identical rows is the twin of the second in the other file.
    """
    shared = past.present & new.present

    def contents(file: _File, names: Collection[str]) -> pl.DataFrame:
        return side_by_side([pl.Series(file.records.time), *file.records.content(names)])

    def identities(file: _File) -> pl.DataFrame:
        if file.records.id is not None:
            return file.records.id.to_frame()
        content = contents(file, shared)
        return content.with_columns(copy=pl.int_range(pl.len()).over(content.columns))

    left, right = identities(past), identities(new).with_row_index("twin")
    joined = left.join(right, on=left.columns, how="left", nulls_equal=True, maintain_order="left")
    twins = joined["twin"].cast(pl.Int64).fill_null(-1).to_numpy().copy()
    if past.records.id is not None and (both := np.flatnonzero(twins >= 0)).size:
        used = shared & set(needed)
        pairs = zip(contents(past, used)[both], contents(new, used)[twins[both]], strict=True)
        for before, now in pairs:
            for index in both[before.ne_missing(now).to_numpy()].tolist():
                raise InputError(
                    f"{new.table.place(twins[index])} has the id {quoted(past.records.id[index])} "
                    f"of {past.table.place(index)}, but other content. Remove one of the rows."
                )
    return twins


def _appended(new: TypedRows, past: TypedRows, rows: Ints) -> TypedRows:
    ids = amount = None
    if new.id is not None and past.id is not None:
        ids = pl.concat([new.id, past.id[rows]])
    if new.amount is not None and past.amount is not None:
        amount = np.append(new.amount, past.amount[rows])
    columns = {
        name: pl.concat([one, past.columns[name][rows]]) for name, one in new.columns.items()
    }
    row, time = np.append(new.row, past.row[rows]), np.append(new.time, past.time[rows])
    return TypedRows(row, ids, time, amount, columns)


def _log(
    files: Sequence[tuple[Table, Ints]],
    label_files: Sequence[Table],
    records: TypedRows,
    declined: Bools,
    schema: Schema,
    labelling: Labelling,
    larger: LargerFiles,
    counts: Counter[str],
) -> OutcomeLog:
    form = schema.time_format
    sources, blanks = [], []
    for table, position in files:
        if own := own_reports(table, pl.Series(position), labelling, form, counts):
            sources.append(own)
            blanks.append(labelling.blank_is_unknown)
    for number, file in enumerate(label_files):
        written = larger.labellings[number]
        reports, _ = joined_reports(file, schema.id, records.id, written, form, counts)
        sources.append(reports)
        blanks.append(number in larger.call_legitimate or bool((reports.label == LEGITIMATE).any()))
    return with_unknowns(build_log(sources, len(declined)), sources, blanks, declined, counts)
