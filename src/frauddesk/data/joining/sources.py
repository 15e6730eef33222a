"""Decides which tables speak about outcomes, and reads each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from frauddesk.config.reading import Reading
from frauddesk.data.files import Source, Table, read_table
from frauddesk.data.files.names import folded
from frauddesk.data.joining.matching import id_column, positions
from frauddesk.data.joining.reports import OutcomeColumns, Reports, outcome_columns, read_reports
from frauddesk.data.masking import quoted
from frauddesk.data.rows.kinds import holds_dates
from frauddesk.data.schema import Labelling
from frauddesk.data.values.labels import LabelWords
from frauddesk.data.values.text import spelled
from frauddesk.data.values.times import TimeFormat
from frauddesk.errors import InputError


def read_labels_files(labels: Sequence[Source], settings: Reading) -> list[Table]:
    changes = {"sheet": settings.labels_sheet, "time": settings.label_time, "header": True}
    own = settings.model_copy(update=changes)
    return [read_table(source, own) for source in labels]


def labelling_of(table: Table, files: Sequence[Table], settings: Reading) -> Labelling | None:
    """What the settings say about outcomes, once the tables are known to bear it out."""
    if not settings.label and not files:
        if settings.label_time:
            raise InputError(
                "--label-time dates outcomes, and there are none. Give --label or --labels. "
                "If a date in that column is itself the mark of a fraud, name it as --label too."
            )
        return None
    report_times = (settings.label_time or "").split("|")
    labelling = Labelling(
        label=settings.label,
        words=LabelWords.of(settings),
        time=settings.label_time,
        times_own_label=not files or folded(settings.time or "") not in map(folded, report_times),
        date_order=settings.date_order,
        ids=settings.label_id,
        reasons=settings.reason,
        fraud_reasons=spelled(*settings.fraud_reason),
        other_reasons=spelled(*settings.other_reason),
        ignored=settings.ignore,
        sheet=settings.labels_sheet,
    )
    speaking = [*files, table] if settings.label and table.find(settings.label) else [*files]
    named = [("--reason", name, speaking) for name in settings.reason]
    named += [("--label-id", name, [*files]) for name in settings.label_id]
    for flag, name, tables in [("--label", settings.label or "", [*files, table]), *named]:
        if name and tables and not any(one.find(name) for one in tables):
            tables[0].require(name, f"for {flag}")
    if settings.label_time:
        _check_report_times(speaking, labelling, settings.label_time, table)
    return labelling


def _check_report_times(
    speaking: Sequence[Table], labelling: Labelling, spelling: str, transactions: Table
) -> None:
    undated = [one for one in speaking if not outcome_columns(one, labelling, own=False).time]
    if len(undated) == len(speaking):
        undated[0].require_parts(spelling, "for --label-time")
    for file in undated:
        for name in () if file is transactions else file.frame.columns:
            if name not in labelling.ignored and holds_dates(file.cells(name).values):
                raise InputError(
                    f"{file.name} has no column {quoted(spelling)} for --label-time. If its "
                    f"{quoted(name)} dates the reports, give --label-time "
                    f"{quoted(f'{spelling}|{name}')}; if not, --ignore that column."
                )


def own_reports(
    table: Table,
    position: pl.Series,
    labelling: Labelling,
    events: TimeFormat,
    counts: Counter[str],
) -> Reports | None:
    """The outcomes in a table of transactions, if it has the label column."""
    columns = outcome_columns(table, labelling, own=True)
    if columns.label is None:
        return None
    if not labelling.times_own_label:
        columns = replace(columns, time=())
    same_file = labelling.model_copy(update={"date_order": labelling.date_order or events.order})
    return read_reports(table, columns, position, same_file, events, counts)


def joined_reports(
    file: Table,
    id_name: str | None,
    ids: pl.Series | None,
    labelling: Labelling,
    events: TimeFormat,
    counts: Counter[str],
) -> tuple[Reports, str | None]:
    """The outcomes in a labels file, and the column that they were joined on."""
    if id_name is None or ids is None:
        raise InputError(
            f"{file.name} is joined on the transaction id. Name that column with --id when you "
            "backtest or train."
        )
    counts.update(file.counts)
    if not len(file):
        nothing = OutcomeColumns(None, (), ())
        return read_reports(
            file, nothing, pl.Series(dtype=pl.Int64), labelling, events, counts
        ), None
    column = id_column(file, id_name, labelling.ids, ids)
    position = positions(file.cells(column), ids)
    columns = outcome_columns(file, labelling, own=False)
    return read_reports(file, columns, position, labelling, events, counts), column
