"""From files and settings to a `Dataset`."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Ints
from frauddesk.config import Settings
from frauddesk.data.batch import Batch, load_for_scoring
from frauddesk.data.clock import Clock
from frauddesk.data.dataset import Dataset
from frauddesk.data.edges import read_edges
from frauddesk.data.files import Source, Table, read_table
from frauddesk.data.joining.joined import join
from frauddesk.data.joining.log import (
    build_log,
    count_cases,
    rearranged,
    says_legitimate,
    with_unknowns,
)
from frauddesk.data.joining.reports import outcome_columns
from frauddesk.data.joining.sources import (
    labelling_of,
    read_labels_files,
)
from frauddesk.data.masking import quoted
from frauddesk.data.outcomes import OutcomeLog, Outcomes
from frauddesk.data.rows.accounts import account_column
from frauddesk.data.rows.assignment import Assignment, assign
from frauddesk.data.rows.assumptions import money_assumptions, time_assumptions
from frauddesk.data.rows.kinds import infer_column, read_column
from frauddesk.data.rows.markers import infer_declined, marked, marker_of
from frauddesk.data.rows.money import infer_money, read_amounts
from frauddesk.data.rows.numeric import infer_decimal, read_numbers
from frauddesk.data.rows.records import Records, distinct_rows
from frauddesk.data.rows.timing import (
    clock_of,
    infer_time,
    read_event_times,
    time_cells,
)
from frauddesk.data.schema import Column, Labelling, Marker, Money, Schema
from frauddesk.data.timeline import Timeline, timeline_of
from frauddesk.data.values.keys import holds_cards
from frauddesk.data.values.text import as_text
from frauddesk.data.values.times import TimeFormat
from frauddesk.errors import InputError

__all__ = ["Batch", "load_dataset", "load_for_scoring"]


def load_dataset(
    source: Source,
    labels: Sequence[Source],
    settings: Settings,
    *,
    hold_out: bool,
    edges: Sequence[Source] = (),
) -> Dataset:
    """Read transactions and outcomes. `hold_out` keeps a test period, which settles nothing."""
    counts: Counter[str] = Counter()
    table, files = read_table(source, settings), read_labels_files(labels, settings)
    roles = assign(table, files, settings)
    labelling = labelling_of(table, files, settings)
    spare = spare_columns(table, roles, labelling)
    skip = marker_of(table, settings.skip, "--skip")
    compared = [name for name in table.frame.columns if name not in roles.ignored]
    table, ids = distinct_rows(table, skip, roles.id, compared, counts)
    if not len(table):
        raise InputError(f"{table.name} has no transactions. Check the export, and any --skip.")

    cells = time_cells(table, roles.time)
    zone = settings.timezone or "UTC"
    form = infer_time(
        cells, settings.time_unit, settings.date_order, settings.file_timezone or zone
    )
    times = read_event_times(cells, form)
    counts["times in an hour that a clock change repeats or skips"] += times.unclear
    time, clock = times.at.to_numpy(), clock_of(form, zone)
    money = infer_money(table, roles.amount, spare, settings) if roles.amount else None
    amount = read_amounts(table, money, counts) if money else None
    joined = join(table, files, roles.id, ids, labelling, form, counts) if labelling else None

    log = build_log(joined.sources, len(table)) if joined else None
    timeline = _timeline(time, log, form, clock, settings, hold_out)
    early = time < timeline.cutoff
    declined = declined_marker(table, spare, early, settings)
    inputs = {*spare} - {*roles.ignored, *declined} | roles.key_columns
    kinds = column_kinds(table.where(early), inputs, roles, form, money, settings)
    columns = {
        name: read_column(table.cells(name), kind, is_key=name in roles.key_columns)
        for name, kind in kinds.items()
    }

    known = None
    if joined and log:
        blanks = [says_legitimate(s, time, timeline.delay, timeline.cutoff) for s in joined.sources]
        log = with_unknowns(log, joined.sources, blanks, marked(table, declined), counts)
        labelling = joined.labelling.model_copy(
            update={"blank_is_unknown": joined.own and blanks[0]}
        )
        if ids is None:  # identical rows may differ in a label that is learned from
            known = Outcomes(log, time, timeline.delay).known_before(timeline.cutoff)
    records = Records(table.row, ids, time, amount, columns)
    order = records.order(known)
    transactions = records.arranged(order, clock)
    outcomes = Outcomes(rearranged(log, order), transactions.time, timeline.delay) if log else None
    ends = (
        (settings.edge_from, settings.edge_to) if settings.edge_from and settings.edge_to else None
    )
    if edges := edges or settings.edges:
        links, ends = read_edges(edges, transactions.id, ends, settings.encoding, counts)
        transactions = replace(transactions, edges=links)

    schema = Schema(
        clock=clock,
        id=roles.id,
        amount=next(iter(roles.amount)) if len(roles.amount) == 1 else settings.amount,
        entities=roles.entities,
        columns=kinds,
        time=roles.time,
        time_format=form,
        id_holds_cards=ids is not None and holds_cards(ids),
        money=money,
        labelling=labelling,
        declined=declined,
        skip=skip,
        encoding=settings.encoding,
        sheet=settings.sheet,
        header=settings.header,
        transfer=roles.transfer,
        edge_ends=ends,
    )
    totals = {
        "rows": len(transactions),
        "frauds": count_cases(outcomes, counts) if outcomes else None,
        "amount": None if amount is None else round(math.fsum(amount[~np.isnan(amount)]), 6),
    }
    excluded = dict.fromkeys(declined, "holds the old system's decision")
    excluded |= dict.fromkeys(roles.ignored, "left out with --ignore")
    if todays := _todays_columns(table, excluded.keys() - columns.keys(), settings):
        kept = transactions.columns.hstack([column.gather(order) for column in todays])
        transactions = replace(transactions, columns=kept)
    assumptions = (
        *time_assumptions(table, schema, times, settings),
        *money_assumptions(schema, amount),
    )
    return Dataset(
        table.name,
        transactions,
        outcomes,
        schema,
        timeline,
        excluded,
        totals,
        dict(+counts),
        assumptions,
    )


def spare_columns(table: Table, roles: Assignment, labelling: Labelling | None) -> list[str]:
    """The columns that are neither time, id or amount, nor about the outcome."""
    outcome = outcome_columns(table, labelling, own=True).names if labelling else set()
    for name in sorted(outcome & roles.key_columns - roles.taken):
        raise InputError(f"{quoted(name)} describes the outcome, so it can't be in an --entity.")
    for name in sorted(outcome & roles.amount.keys()):
        raise InputError(f"{quoted(name)} describes the outcome, so it can't be the --amount.")
    return [name for name in table.frame.columns if name not in outcome | roles.taken]


def _timeline(
    time: Ints,
    log: OutcomeLog | None,
    form: TimeFormat,
    clock: Clock,
    settings: Settings,
    hold_out: bool,
) -> Timeline:
    order = np.argsort(time, kind="stable")
    in_order = rearranged(log, order) if log else None
    return timeline_of(time[order], in_order, form, clock, settings, hold_out=hold_out)


def declined_marker(table: Table, spare: list[str], early: Bools, settings: Settings) -> Marker:
    kept = {table.find(name) for name in settings.keep}
    return marker_of(table, settings.declined, "--declined") or infer_declined(
        table, [name for name in spare if name not in kept], early
    )


def _todays_columns(table: Table, left_out: set[str], settings: Settings) -> list[pl.Series]:
    """Today's score and decision, where they were left out: the baseline still needs them."""
    found = {}
    if (name := table.find(settings.today_decision or "")) in left_out:
        found[name] = as_text(table.cells(name).values)
    if (name := table.find(settings.today_score or "")) in left_out:
        cells = table.cells(name)
        decimal = infer_decimal(cells, settings.decimal, strict=False)
        found[name] = read_numbers(cells, decimal, "--today-score needs numbers.")
    return [values.alias(name) for name, values in found.items()]


def column_kinds(
    early: Table,
    inputs: set[str],
    roles: Assignment,
    form: TimeFormat,
    money: Money | None,
    settings: Settings,
) -> dict[str, Column]:
    decimal = settings.decimal or (money.decimal if money else None)
    kinds = {
        name: infer_column(
            early.cells(name), roles.told.get(name), decimal, form, is_key=name in roles.key_columns
        )
        for name in early.frame.columns
        if name in inputs
    }
    if roles.transfer:
        kinds |= dict.fromkeys(roles.transfer, account_column(early, roles.transfer, kinds))
    return kinds
