"""Decides which tables speak about outcomes, reads each, and remembers how it was written."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import polars as pl

from frauddesk.config.reading import Reading
from frauddesk.data.files import Source, Table, read_table
from frauddesk.data.joining.matching import id_column, positions
from frauddesk.data.joining.reports import OutcomeColumns, Reports, outcome_columns, read_reports
from frauddesk.data.masking import quoted
from frauddesk.data.names import folded
from frauddesk.data.rows.columns import holds_dates
from frauddesk.data.schema import Labelling
from frauddesk.data.values.text import LabelWords, spelled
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


@dataclass(frozen=True)
class OutcomeSources:
    """How to read each source. A few rows may not show a file's id column or its order of day
    and month, so a part of a file is read with what more of it has settled."""

    own: Labelling  # the transactions' own columns
    files: tuple[Labelling, ...]

    @classmethod
    def of(cls, labelling: Labelling, files: int) -> Self:
        return cls(labelling, (labelling,) * files)

    @property
    def id_columns(self) -> list[str | None]:
        """Of each labels file, once it is settled; None for an empty one."""
        return [next(iter(file.ids), None) for file in self.files]

    def read(
        self,
        table: Table,
        files: Sequence[Table],
        id_name: str | None,
        ids: pl.Series | None,
        form: TimeFormat,
        counts: Counter[str],
    ) -> tuple[list[Reports], Self]:
        """Each source's reports, the table's own first, and this with what they settle."""
        own = own_reports(table, pl.int_range(len(table), eager=True), self.own, form, counts)
        sources, settled = [own] if own else [], []
        for file, labelling in zip(files, self.files, strict=True):
            reports, column = joined_reports(file, id_name, ids, labelling, form, counts)
            sources.append(reports)
            settled.append(as_found(labelling, [reports], [column]))
        return sources, type(self)(as_found(self.own, [own] if own else [], []), tuple(settled))

    def require_a_match(
        self, files: Sequence[Table], listed: int, ids: pl.Series | None, counts: Counter[str]
    ) -> None:
        """`listed` is the number of rows in the labels files, which `counts` covers."""
        if ids is not None and listed == counts["outcomes with no matching transaction"] > 0:
            file, column = next((f, c) for f, c in zip(files, self.id_columns, strict=True) if c)
            raise InputError(
                f"No row of {file.name} matches a transaction: its {quoted(column)} holds "
                f"{quoted(file.cells(column).values[0])}, and the ids look like {quoted(ids[0])}. "
                "Check that the files belong together, or name the right column with --label-id."
            )


def as_found(
    labelling: Labelling, sources: Sequence[Reports], id_columns: Sequence[str | None]
) -> Labelling:
    """With these id columns, what the sources' values showed, and their order of dates if they
    agree on one."""
    orders = {source.date_order for source in sources} - {None}
    settled = {
        "ids": tuple(dict.fromkeys(filter(None, id_columns))),
        "codes": _with(labelling.codes, (source.columns.codes for source in sources)),
        "kinds": _with(labelling.kinds, (source.columns.kinds for source in sources)),
        "date_order": orders.pop() if len(orders) == 1 else labelling.date_order,
    }
    return labelling.model_copy(update=settled)


def _with(names: Sequence[str], more: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(chain(names, *more)))
