"""The reports of every source, once they are known to be about these transactions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from frauddesk.data.files import Table
from frauddesk.data.joining.reports import Reports
from frauddesk.data.joining.sources import (
    joined_reports,
    own_reports,
)
from frauddesk.data.masking import quoted
from frauddesk.data.schema import Labelling
from frauddesk.data.values.times import TimeFormat
from frauddesk.errors import InputError


@dataclass(frozen=True)
class Joined:
    sources: list[Reports]
    own: bool  # whether the first source is the transactions' own label column
    labelling: Labelling


def join(
    table: Table,
    files: Sequence[Table],
    id_name: str | None,
    ids: pl.Series | None,
    labelling: Labelling,
    form: TimeFormat,
    counts: Counter[str],
) -> Joined:
    own = own_reports(table, pl.int_range(len(table), eager=True), labelling, form, counts)
    found = [joined_reports(file, id_name, ids, labelling, form, counts) for file in files]
    listed = sum(map(len, files))
    if ids is not None and listed == counts["outcomes with no matching transaction"] > 0:
        file, column = next((f, c) for f, (_, c) in zip(files, found, strict=True) if c)
        raise InputError(
            f"No row of {file.name} matches a transaction: its {quoted(column)} holds "
            f"{quoted(file.cells(column).values[0])}, and the ids look like {quoted(ids[0])}. "
            "Check that the files belong together, or name the right column with --label-id."
        )
    sources = ([own] if own else []) + [reports for reports, _ in found]
    orders = {source.date_order for source in sources} - {None}
    settled = {
        "ids": tuple(dict.fromkeys(column for _, column in found if column)),
        "date_order": orders.pop() if len(orders) == 1 else labelling.date_order,
    }
    return Joined(sources, own is not None, labelling.model_copy(update=settled))
