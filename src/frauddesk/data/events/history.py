"""The files of past transactions and outcomes that live scoring starts from."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from frauddesk.config.reading import Reading
from frauddesk.data.events.present import why_untrue
from frauddesk.data.files import Source, Table
from frauddesk.data.joining.matching import id_column
from frauddesk.data.joining.reports import DISPUTES, read_disputes
from frauddesk.data.joining.sources import joined_reports, read_labels_files
from frauddesk.data.masking import quoted
from frauddesk.data.outcomes import FRAUD, LEGITIMATE, UNDATED, OutcomeLog, Outcomes
from frauddesk.data.schema import Labelling, Schema
from frauddesk.data.scoring_data import NoTransactionsError, load_for_scoring
from frauddesk.data.transactions import Transactions
from frauddesk.data.values.text import as_text
from frauddesk.errors import InputError

REPORTS = pl.Schema(
    {"id": pl.String, "fraud": pl.Boolean, "known_at": pl.Int64, "source": pl.String}
)


@dataclass(frozen=True)
class LoadedHistory:
    """The past transactions and outcomes that live scoring starts from."""

    transactions: Transactions | None
    outcomes: Outcomes | None
    unmatched: pl.DataFrame  # the `REPORTS` about transactions that may yet come
    disputes: pl.DataFrame  # the files' `DISPUTES`, each with its `source`

    def reports(self) -> pl.DataFrame:
        """The `REPORTS` that say more than silence would, by `position` in place of `id`."""
        log = self.outcomes.log if self.outcomes else _no_outcomes()
        alone = np.bincount(log.position)[log.position] == 1
        idle = alone & ~log.fraud & (log.known_at == UNDATED) & ~log.unknowable[log.position]
        sources = pl.Series(log.sources, dtype=pl.String).gather(log.source)
        columns = {"position": log.position, "fraud": log.fraud, "known_at": log.known_at}
        return pl.DataFrame(columns | {"source": sources}).filter(pl.Series(~idle))


def read_history(
    schema: Schema,
    history: Source | None,
    labels: Sequence[Source],
    *,
    delay: int | None,
    needed: Collection[str],
    trained: Collection[int],
) -> LoadedHistory:
    """Given the moments on which the model was `trained`, it refuses a date that can't be true."""
    transactions = outcomes = None
    disputes = [pl.DataFrame(schema=DISPUTES).with_columns(source=pl.lit(""))]
    if labels and schema.id is None:
        raise InputError("--labels are joined on the transaction id, and this bundle has none.")
    if history is not None:
        with suppress(NoTransactionsError):  # an empty history is no history
            batch = load_for_scoring(schema, history, None, labels, delay=delay, needed=needed)
            transactions, outcomes = batch.transactions, batch.outcomes
            _reject_untrue(transactions, schema, trained)
            disputes += _own_disputes(batch.disputed, schema)
    known = pl.Series(dtype=pl.String)
    if transactions is not None and transactions.id is not None:
        known = transactions.id
    labelling = schema.labelling or Labelling()
    settings = Reading(
        encoding=schema.encoding, labels_sheet=labelling.sheet, label_time=labelling.time
    )
    unmatched = [pl.DataFrame(schema=REPORTS)]
    for file in filter(len, read_labels_files(labels, settings)):
        column = id_column(file, schema.id or "", labelling.ids, known)
        ids = as_text(file.cells(column).values).drop_nulls().unique(maintain_order=True)
        on_column = labelling.model_copy(update={"ids": (column,)})
        reports, _ = joined_reports(file, schema.id, ids, on_column, schema.time_format, Counter())
        columns = [ids.gather(reports.position), reports.label == FRAUD, reports.known_at]
        frame = pl.DataFrame(dict(zip(REPORTS, columns, strict=False)))
        frame = frame.with_columns(source=pl.lit(file.name))
        frame = frame.filter(pl.Series(reports.label >= LEGITIMATE))
        unmatched.append(frame.filter(~pl.col("id").is_in(known.implode())) if outcomes else frame)
        disputed = read_disputes(file, column, on_column, schema.time_format)
        disputes.append(disputed.with_columns(source=pl.lit(file.name)))
    return LoadedHistory(transactions, outcomes, pl.concat(unmatched), pl.concat(disputes))


def _own_disputes(table: Table, schema: Schema) -> Iterator[pl.DataFrame]:
    """Those in an export of payments that has its own label, as Stripe's does."""
    labelling, form = schema.labelling, schema.time_format
    if len(table) and schema.id and labelling and labelling.label and table.find(labelling.label):
        labelling = labelling.model_copy(update={"date_order": labelling.date_order or form.order})
        found = read_disputes(
            table, table.require(schema.id, "for --id"), labelling, form, own=True
        )
        yield found.with_columns(source=pl.lit(table.name))


def _reject_untrue(transactions: Transactions, schema: Schema, trained: Collection[int]) -> None:
    for end in () if schema.clock.counts else (0, -1):
        if why := why_untrue(moment := int(transactions.time[end]), trained):
            raise InputError(
                f"In the history, data row {transactions.row[end] + 1:,} has "
                f"{schema.clock.show(moment)} in {quoted('+'.join(schema.time))}, which is {why}. "
                "Correct or remove such rows, and check the unit of the times."
            )


def _no_outcomes() -> OutcomeLog:
    nothing, never = np.empty(0, np.int64), np.empty(0, bool)
    return OutcomeLog(nothing, never, nothing, nothing, (), never)
