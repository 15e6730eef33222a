"""As little of each test row as the report reads."""

from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from frauddesk.bundle.bundle import Bundle
from frauddesk.cluster.slabs import Slab, frame_of
from frauddesk.config import Settings
from frauddesk.data.audit import Audit
from frauddesk.data.dataset import Dataset
from frauddesk.data.rows.assignment import key_columns
from frauddesk.data.schema import Column, Schema
from frauddesk.evaluation.groups import chosen_columns
from frauddesk.features.source import Source

_CONTENT = " content"  # no column's name starts with a space


@dataclass(frozen=True)
class Narrowing:
    schema: Schema  # of the narrow rows
    whole: list[str]  # the report may slice by these
    keys: list[str]  # of these it asks which are equal,
    others: list[str]  # and of these which are missing
    compared: list[str]  # rows that agree in these are duplicates

    @classmethod
    def of(cls, dataset: Dataset, audit: Audit, bundle: Bundle, settings: Settings) -> Self:
        schema = dataset.schema
        parts = {part for key in schema.entities for part in key}
        keys = audit.keys_only | parts
        whole = chosen_columns(dataset, settings) or [
            name for name in bundle.columns - keys if schema.columns[name].kind == "category"
        ]
        others = (bundle.columns | key_columns(schema.entities)) - parts - {*whole}
        compared = [name for name in schema.columns if name not in audit.excluded or name in keys]
        held = {n: kind for n, kind in schema.columns.items() if n in {*whole, *parts, *others}}
        narrow = schema.model_copy(update={"columns": held | {_CONTENT: Column(kind="date")}})
        return cls(narrow, sorted(whole), sorted(parts - {*whole}), sorted(others), compared)

    def narrowed(self, slab: Slab) -> Slab:
        source = Source(slab.transactions)
        content = {str(place): source.column(name) for place, name in enumerate(self.compared)}
        columns = {_CONTENT: pl.DataFrame(content or {"": slab.time}).hash_rows()}
        for name in self.whole:
            columns[name] = source.column(name)
        for name in self.keys:
            columns[name] = (values := source.column(name)).hash().set(values.is_null(), None)
        for name in self.others:
            columns[name] = (given := source.column(name).is_not_null()).set(~given, None)
        transactions = replace(slab.transactions, columns=frame_of(columns, len(slab)))
        return replace(slab, transactions=transactions)


def compacted(slab: Slab) -> Slab:
    """With four bytes for each category's value, where text takes sixteen or more."""
    columns = slab.transactions.columns.cast({pl.String: pl.Categorical})
    return replace(slab, transactions=replace(slab.transactions, columns=columns))
