"""Cuts rows whose times have been read into slabs, and puts each slab's parts together."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from frauddesk.arrays import Ints
from frauddesk.cluster.slabs import by_task, frame_of
from frauddesk.data.joining.reports import Reports
from frauddesk.data.reader import Timed


def cut(rows: Timed, cuts: Ints, columns: Collection[str]) -> Iterator[tuple[int, Timed]]:
    """The rows that belong to each slab, with only some of the table's columns."""
    table, place = rows.table, np.empty(len(rows.time), int)
    slab = cuts.searchsorted(rows.time, side="right")
    reports = [dict(by_task(slab[source.position])) for source in rows.reports]
    needed = [column for column in table.frame if column.name in columns]
    for task, own in by_task(slab):
        place[own] = np.arange(len(own))
        sources = [
            keeping(source, found.get(task, np.arange(0)), place)
            for source, found in zip(rows.reports, reports, strict=True)
        ]
        frame = frame_of({column.name: column[own] for column in needed}, len(own))
        part = replace(table, frame=frame, row=table.row[own])
        ids = None if rows.id is None else rows.id[own]
        amount = None if rows.amount is None else rows.amount[own]
        yield task, Timed(part, ids, rows.time[own], amount, sources)


def joined(parts: list[Timed]) -> Timed:
    parts = sorted(parts, key=lambda part: part.table.row[0])
    frame = pl.concat([part.table.frame for part in parts], rechunk=True)
    ids = [part.id for part in parts if part.id is not None]
    amounts = [part.amount for part in parts if part.amount is not None]
    return Timed(
        replace(parts[0].table, frame=frame, row=np.concatenate([p.table.row for p in parts])),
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


def keeping(reports: Reports, kept: Ints, place: Ints) -> Reports:
    """Some of the reports, about rows that have moved to `place`."""
    position, label, known_at = reports.position[kept], reports.label[kept], reports.known_at[kept]
    return replace(reports, position=place[position], label=label, known_at=known_at)
