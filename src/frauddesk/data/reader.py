"""The steps from an export to typed transactions, for a whole table or for each piece of one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from frauddesk.arrays import Floats, Ints
from frauddesk.config import Settings
from frauddesk.data.entities import entity_kinds
from frauddesk.data.files import Table
from frauddesk.data.joining.log import build_log, rearranged, with_unknowns
from frauddesk.data.joining.reports import Reports, outcome_columns
from frauddesk.data.joining.sources import OutcomeSources, as_found, labelling_of
from frauddesk.data.masking import quoted
from frauddesk.data.outcomes import OutcomeLog, Outcomes
from frauddesk.data.rows.columns import infer_column, read_column
from frauddesk.data.rows.markers import infer_declined, marked, marker_of
from frauddesk.data.rows.money import currency_code, infer_money, read_amounts
from frauddesk.data.rows.order import TypedRows, distinct_rows
from frauddesk.data.rows.roles import (
    ColumnRoles,
    account_column,
    assign,
    money_assumptions,
    time_assumptions,
)
from frauddesk.data.rows.secrets import secret_columns
from frauddesk.data.rows.timing import clock_of, infer_time, read_event_times, time_cells
from frauddesk.data.schema import Column, Labelling, Marker, Schema
from frauddesk.data.timeline import Timeline
from frauddesk.data.transactions import Transactions
from frauddesk.data.values.keys import ids_hold_cards
from frauddesk.data.values.text import differ_by_case
from frauddesk.data.values.times import ParsedTimes
from frauddesk.errors import InputError


@dataclass(frozen=True)
class TimedRows:
    """Distinct transactions in no order. The kinds of their other columns are not yet known."""

    table: Table
    id: pl.Series | None
    time: Ints
    amount: Floats | None
    reports: list[Reports]  # of each source


@dataclass(frozen=True)
class Reader:
    """Turns an export's cells into typed transactions.

    Made by `of`, which settles how times, amounts and outcomes are written. The kinds of the other
    columns depend on where the test period starts, so `typed` needs it `completed`.
    """

    settings: Settings
    roles: ColumnRoles
    schema: Schema
    spare: list[str]  # the columns that are neither time, id or amount, nor about the outcome
    joining: OutcomeSources | None  # None without labels
    assumptions: tuple[str, ...] = ()
    blank_is_unknown: Sequence[bool] = ()  # for each source
    secrets: dict[str, str] = field(default_factory=dict)  # column to why it is left out

    @classmethod
    def of(
        cls,
        table: Table,
        files: Sequence[Table],
        settings: Settings,
        counts: Counter[str],
        priced: Table | None = None,
    ) -> tuple[Self, TimedRows]:
        """From the transactions and the labels files, or a glimpse of them; and those rows.

        `priced` is the glimpse and more rows, so that it has every currency of the export.
        """
        roles = assign(table, files, settings)
        labelling = labelling_of(table, files, settings)
        spare = _spare_columns(table, roles, labelling)
        skip = marker_of(table, settings.skip, "--skip")
        table, ids = _distinct(table, skip, roles, counts)
        if not len(table):
            raise InputError(f"{table.name} has no transactions. Check the export, and any --skip.")

        priced = table if priced is None else priced.where(~marked(priced, skip))
        cells, zone = time_cells(table, roles.time), settings.timezone or "UTC"
        file_zone = settings.file_timezone or zone
        form = infer_time(cells, settings.time_unit, settings.date_order, file_zone)
        times = read_event_times(cells, form)
        schema = Schema(
            clock=clock_of(form, zone),
            id=roles.id,
            amount=next(iter(roles.amount)) if len(roles.amount) == 1 else settings.amount,
            entities=roles.entities,
            columns={},
            time=roles.time,
            time_format=form,
            money=infer_money(priced, roles.amount, spare, settings) if roles.amount else None,
            currency_code=currency_code(table, settings),
            declined=marker_of(table, settings.declined, "--declined"),
            skip=skip,
            skip_shifted=settings.skip_shifted,
            encoding=settings.encoding,
            sheet=settings.sheet,
            header=settings.header,
            transfer=roles.transfer,
        )
        joining = OutcomeSources.of(labelling, len(files)) if labelling else None
        rows, joining = _timed(table, ids, times, files, schema, joining, counts)
        if labelling and joining:
            labelling = as_found(labelling, rows.reports, joining.id_columns)
            schema = schema.model_copy(update={"labelling": labelling})
        assumptions = (
            *time_assumptions(table, schema, times, settings),
            *money_assumptions(schema, rows.amount),
        )
        return cls(settings, roles, schema, spare, joining, assumptions), rows

    def read(self, piece: Table, files: Sequence[Table], counts: Counter[str]) -> TimedRows:
        """Other rows of the same export. `files` has their outcomes."""
        schema = self.schema
        table, ids = _distinct(piece, schema.skip, self.roles, counts)
        times = read_event_times(time_cells(table, schema.time), schema.time_format)
        return _timed(table, ids, times, files, schema, self.joining, counts)[0]

    def completed(
        self, seen: TimedRows, cutoff: int, ids: pl.Series | None, blank_is_unknown: Sequence[bool]
    ) -> Self:
        """With the columns' kinds, judged by the rows that were `seen` before the cutoff."""
        table, early, roles, schema = seen.table, seen.time < cutoff, self.roles, self.schema
        kept = {table.find(name) for name in self.settings.keep}
        declined = schema.declined or infer_declined(
            table, [name for name in self.spare if name not in kept], early
        )
        inputs = {*self.spare} - {*roles.ignored, *declined} | roles.key_columns
        before = table.where(early)
        secrets = secret_columns(before, inputs, roles, self.settings)
        labelling = schema.labelling
        if labelling and self.joining and len(blank_is_unknown) > len(self.joining.files):
            labelling = labelling.model_copy(update={"blank_is_unknown": blank_is_unknown[0]})
        settled = {
            "columns": self._kinds(before, inputs - secrets.keys()),
            "screened": True,
            "id_holds_cards": ids is not None and ids_hold_cards(ids),
            "entity_kinds": entity_kinds(before, roles.entities, self.settings),
            "labelling": labelling,
            "declined": declined,
            "case_sensitive": tuple(
                name
                for name in sorted(roles.key_columns)
                if differ_by_case(table.cells(name).values.filter(early))
            ),
        }
        schema = schema.model_copy(update=settled)
        return replace(self, schema=schema, blank_is_unknown=blank_is_unknown, secrets=secrets)

    def typed(
        self, rows: TimedRows, timeline: Timeline, counts: Counter[str]
    ) -> tuple[Transactions, OutcomeLog | None]:
        """The rows and their outcomes, in order of arrival."""
        table, schema = rows.table, self.schema
        columns = {
            name: read_column(table.cells(name), kind, is_key=name in self.roles.key_columns)
            for name, kind in schema.columns.items()
        }
        log = known = None
        declined = marked(table, schema.declined)
        if schema.labelling:
            log = build_log(rows.reports, len(table))
            log = with_unknowns(log, rows.reports, self.blank_is_unknown, declined, counts)
            if rows.id is None:  # identical rows may differ in a label that is learned from
                known = Outcomes(log, rows.time, timeline.delay).known_before(timeline.cutoff)
        records = TypedRows(table.row, rows.id, rows.time, rows.amount, columns, declined)
        order = records.order(known)
        return records.arranged(order, schema.clock), log and rearranged(log, order)

    @property
    def excluded(self) -> dict[str, str]:
        """The columns that are left out, each with the reason."""
        excluded = dict.fromkeys(self.schema.declined, "holds the old system's decision")
        excluded |= self.secrets
        return excluded | dict.fromkeys(self.roles.ignored, "left out with --ignore")

    def _kinds(self, early: Table, inputs: set[str]) -> dict[str, Column]:
        roles, money, form = self.roles, self.schema.money, self.schema.time_format
        decimal = self.settings.decimal or (money.decimal if money else None)
        keys = roles.key_columns
        kinds = {
            name: infer_column(
                early.cells(name), roles.told.get(name), decimal, form, is_key=name in keys
            )
            for name in early.frame.columns
            if name in inputs
        }
        if roles.transfer:
            kinds |= dict.fromkeys(roles.transfer, account_column(early, roles.transfer, kinds))
        return kinds


def _spare_columns(table: Table, roles: ColumnRoles, labelling: Labelling | None) -> list[str]:
    outcome = outcome_columns(table, labelling, own=True).names if labelling else set()
    for name in sorted(outcome & roles.key_columns - roles.taken):
        raise InputError(f"{quoted(name)} describes the outcome, so it can't be in an --entity.")
    for name in sorted(outcome & roles.amount.keys()):
        raise InputError(f"{quoted(name)} describes the outcome, so it can't be the --amount.")
    return [name for name in table.frame.columns if name not in outcome | roles.taken]


def _distinct(
    table: Table, skip: Marker, roles: ColumnRoles, counts: Counter[str]
) -> tuple[Table, pl.Series | None]:
    compared = [name for name in table.frame.columns if name not in roles.ignored]
    return distinct_rows(table, skip, roles.id, compared, counts)


def _timed(
    table: Table,
    ids: pl.Series | None,
    times: ParsedTimes,
    files: Sequence[Table],
    schema: Schema,
    joining: OutcomeSources | None,
    counts: Counter[str],
) -> tuple[TimedRows, OutcomeSources | None]:
    counts["times in an hour that a clock change repeats or skips"] += times.unclear
    amount = read_amounts(table, schema.money, counts) if schema.money else None
    reports: list[Reports] = []
    if joining:
        reports, joining = joining.read(table, files, schema.id, ids, schema.time_format, counts)
    return TimedRows(table, ids, times.at.to_numpy(), amount, reports), joining
