"""The reports of every source, and how each source turned out to be written."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import polars as pl

from frauddesk.data.files import Table
from frauddesk.data.joining.reports import Reports
from frauddesk.data.joining.sources import joined_reports, own_reports
from frauddesk.data.masking import quoted
from frauddesk.data.schema import Labelling
from frauddesk.data.values.times import TimeFormat
from frauddesk.errors import InputError


@dataclass(frozen=True)
class Joining:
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
