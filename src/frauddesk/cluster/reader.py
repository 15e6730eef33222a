"""Reads a large export: how it is written is settled from a glimpse, and applied to each piece."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from frauddesk.arrays import Floats, Ints
from frauddesk.cluster.files import Piece
from frauddesk.cluster.matching import id_columns
from frauddesk.cluster.slabs import by_task, frame_of
from frauddesk.config import Settings
from frauddesk.data.files import Table
from frauddesk.data.joining.matching import positions
from frauddesk.data.joining.reports import Reports, outcome_columns, read_reports
from frauddesk.data.joining.sources import labelling_of, own_reports
from frauddesk.data.load import column_kinds, declined_marker, spare_columns
from frauddesk.data.rows.assignment import Assignment, assign
from frauddesk.data.rows.assumptions import money_assumptions, time_assumptions
from frauddesk.data.rows.markers import marker_of
from frauddesk.data.rows.money import infer_money, read_amounts
from frauddesk.data.rows.records import distinct_rows
from frauddesk.data.rows.timing import clock_of, infer_time, read_event_times, time_cells
from frauddesk.data.schema import Schema
from frauddesk.errors import InputError


@dataclass(frozen=True)
class Timed:
    """Distinct transactions in no order. The kinds of their other columns are not yet known."""

    table: Piece
    id: pl.Series | None
    time: Ints
    amount: Floats | None
    reports: list[Reports]  # of each source

    def cut(self, cuts: Ints) -> Iterator[tuple[int, Self]]:
        """The rows that belong to each slab."""
        slab, place = cuts.searchsorted(self.time, side="right"), np.empty(len(self.time), int)
        reports = [dict(by_task(slab[source.position])) for source in self.reports]
        for task, rows in by_task(slab):
            place[rows] = np.arange(len(rows))
            own = [
                _some(source, found.get(task, np.arange(0)), place)
                for source, found in zip(self.reports, reports, strict=True)
            ]
            ids = None if self.id is None else self.id[rows]
            amount = None if self.amount is None else self.amount[rows]
            yield task, type(self)(self.table.take(rows), ids, self.time[rows], amount, own)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        parts = sorted(parts, key=lambda part: part.table.row[0])
        ids = [part.id for part in parts if part.id is not None]
        amounts = [part.amount for part in parts if part.amount is not None]
        return cls(
            parts[0].table.joined([part.table for part in parts]),
            pl.concat(ids, rechunk=True) if ids else None,
            np.concatenate([part.time for part in parts]),
            np.concatenate(amounts) if amounts else None,
            joined_sources([part.reports for part in parts], [len(part.time) for part in parts]),
        )


def joined_sources(parts: list[list[Reports]], rows: list[int]) -> list[Reports]:
    """Each source's reports, from parts that have so many rows and come one after another."""
    firsts = np.cumsum([0, *rows])
    return [
        replace(
            own[0],
            position=np.concatenate([one.position + firsts[n] for n, one in enumerate(own)]),
            label=np.concatenate([one.label for one in own]),
            known_at=np.concatenate([one.known_at for one in own]),
        )
        for own in zip(*parts, strict=True)
    ]


def _some(reports: Reports, kept: Ints, place: Ints) -> Reports:
    position, label, known_at = reports.position[kept], reports.label[kept], reports.known_at[kept]
    return replace(reports, position=place[position], label=label, known_at=known_at)


@dataclass(frozen=True)
class Reader:
    settings: Settings
    roles: Assignment
    schema: Schema  # without the columns, whose kinds depend on where the test period starts
    spare: list[str]
    label_ids: list[str | None]  # the column of the id in each labels file
    assumptions: tuple[str, ...]

    @classmethod
    def of(cls, glimpse: Piece, files: Sequence[Piece], settings: Settings) -> Self:
        roles = assign(glimpse, files, settings)
        labelling = labelling_of(glimpse, files, settings)
        spare = spare_columns(glimpse, roles, labelling)
        skip = marker_of(glimpse, settings.skip, "--skip")
        table, ids = distinct_rows(glimpse, skip, roles.id, (), Counter())
        if not len(table):
            raise InputError(f"{table.name} has no transactions. Check the export, and any --skip.")
        cells, zone = time_cells(table, roles.time), settings.timezone or "UTC"
        file_zone = settings.file_timezone or zone
        form = infer_time(cells, settings.time_unit, settings.date_order, file_zone)
        money = infer_money(table, roles.amount, spare, settings) if roles.amount else None
        schema = Schema(
            clock=clock_of(form, zone),
            id=roles.id,
            amount=next(iter(roles.amount)) if len(roles.amount) == 1 else settings.amount,
            entities=roles.entities,
            columns={},
            time=roles.time,
            time_format=form,
            money=money,
            labelling=labelling,
            declined=marker_of(table, settings.declined, "--declined"),
            skip=skip,
            encoding=settings.encoding,
            sheet=settings.sheet,
            header=settings.header,
            transfer=roles.transfer,
        )
        assumptions = (
            *time_assumptions(table, schema, read_event_times(cells, form), settings),
            *money_assumptions(schema, read_amounts(table, money, Counter()) if money else None),
        )
        label_ids = id_columns(files, roles.id, settings.label_id, ids)
        reader = cls(settings, roles, schema, spare, label_ids, assumptions)
        if labelling:
            orders = {own.date_order for own in reader._reports(table, ids, files, Counter())}
            orders -= {None}
            settled = {
                "ids": tuple(dict.fromkeys(filter(None, label_ids))),
                "date_order": orders.pop() if len(orders) == 1 else labelling.date_order,
            }
            schema = schema.model_copy(update={"labelling": labelling.model_copy(update=settled)})
        return replace(reader, schema=schema)

    def read(self, piece: Piece, files: Sequence[Piece], counts: Counter[str]) -> Timed:
        """`files` has the outcomes of the piece's transactions."""
        schema = self.schema
        compared = [name for name in piece.frame.columns if name not in self.roles.ignored]
        table, ids = distinct_rows(piece, schema.skip, schema.id, compared, counts)
        times = read_event_times(time_cells(table, schema.time), schema.time_format)
        counts["times in an hour that a clock change repeats or skips"] += times.unclear
        amount = read_amounts(table, schema.money, counts) if schema.money else None
        reports = self._reports(table, ids, files, counts)
        needed = {*self.spare, *self.roles.key_columns, *schema.declined}
        columns = {column.name: column for column in table.frame if column.name in needed}
        narrow = replace(piece, frame=frame_of(columns, len(table)), row=table.row)
        return Timed(narrow, ids, times.at.to_numpy(), amount, reports)

    def completed(self, glimpse: Timed, cutoff: int) -> Schema:
        """The schema with its columns, judged by the rows before the cutoff."""
        table, early, roles, schema = glimpse.table, glimpse.time < cutoff, self.roles, self.schema
        declined = declined_marker(table, self.spare, early, self.settings)
        inputs = {*self.spare} - {*roles.ignored, *declined} | roles.key_columns
        kinds = column_kinds(
            table.where(early), inputs, roles, schema.time_format, schema.money, self.settings
        )
        return schema.model_copy(update={"declined": declined, "columns": kinds})

    def _reports(
        self, table: Table, ids: pl.Series | None, files: Sequence[Piece], counts: Counter[str]
    ) -> list[Reports]:
        labelling, form = self.schema.labelling, self.schema.time_format
        if labelling is None:
            return []
        own = own_reports(table, pl.int_range(len(table), eager=True), labelling, form, counts)
        sources = [own] if own else []
        for file, column in zip(files, self.label_ids, strict=True):
            found = pl.Series(dtype=pl.Int64)
            if column and ids is not None:
                found = positions(file.cells(column), ids)
            columns = outcome_columns(file, labelling, own=False)
            sources.append(read_reports(file, columns, found, labelling, form, counts))
        return sources
