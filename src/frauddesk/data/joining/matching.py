"""Finds the transaction that each row of a labels file is about."""

from collections.abc import Sequence

import polars as pl

from frauddesk.data.files import Cells, Table
from frauddesk.data.masking import quoted
from frauddesk.data.names import folded, name_words
from frauddesk.data.rows.order import reject_lost_digits
from frauddesk.data.values.text import as_text
from frauddesk.errors import InputError

_TRANSACTION = {"transaction", "txn", "tx", "trans", "payment", "charge", "psp", "order", "event"}
_IDENTIFIER = {"id", "ref", "reference", "number", "no", "num", "key"}


def id_column(table: Table, id_name: str, named: Sequence[str], ids: pl.Series) -> str:
    """The column of a labels file that holds transaction ids."""
    if headerless := ids.filter(ids.is_in(table.frame.columns)).to_list():
        raise InputError(
            f"{table.name} starts with the id {quoted(headerless[0])} and not with a header. "
            "Add a first row that names the columns."
        )
    # A bare `id` may be the dispute's own, with the transaction's in another column.
    for name in sorted(named, key=lambda name: folded(name) == "id"):
        if table.find(name):
            return table.require(name, "for --label-id")
    same = table.find(id_name)
    if same and folded(same) != "id":
        return table.require(same, "for the id")
    texts = {name: as_text(table.cells(name).values) for name in table.frame.columns}
    present = ids.filter(ids.is_in(pl.concat(texts.values()).implode())).implode()
    matches = {name: int(text.is_in(present).sum()) for name, text in texts.items()}
    # Small whole numbers match by accident, so such a column must also be named like an id.
    candidates = [
        name
        for name, count in matches.items()
        if count
        and (
            set(name_words(name)) & _IDENTIFIER
            or set(name_words(name)) <= _TRANSACTION
            or not texts[name].str.contains(r"^\d{1,7}$").any()
        )
    ]
    most = max((matches[name] for name in candidates), default=0)
    best = [name for name in candidates if 2 * matches[name] >= most]
    referring = [name for name in best if set(name_words(name)) & _TRANSACTION]
    chosen = referring or ([same] if same and (same in best or not best) else best)
    if len(chosen) == 1:
        return table.require(chosen[0], "for the id")
    if chosen:
        raise InputError(
            f"In {table.name}, {' and '.join(map(quoted, chosen))} could each be the transaction "
            "id. Name the right one with --label-id."
        ).settled_by("label_id", chosen)
    raise InputError(
        f"{table.name} has no column {quoted(id_name)}, and no other that holds the ids of these "
        f"transactions. Name it with --label-id. {table.hint(id_name)}"
    ).settled_by("label_id", table.frame.columns)


def positions(cells: Cells, ids: pl.Series) -> pl.Series:
    """The index in `ids` of each cell, or null if it matches none."""
    reject_lost_digits(cells)
    wanted = as_text(cells.values)
    present = ids.is_in(wanted.implode())
    found = wanted.replace_strict(
        ids.filter(present), present.arg_true(), default=None, return_dtype=pl.Int64
    )
    if found.count() < wanted.count():
        # Where ids differ in length, 7 and 007 may really be two transactions.
        padded = ids.str.len_bytes().n_unique() == 1
        loose_ids, loose = (
            text.str.to_lowercase().str.strip_chars_start("0" if padded else "")
            for text in (ids, wanted)
        )
        near = loose_ids.filter(loose_ids.is_in(loose.filter(found.is_null()).implode()))
        cells.reject(
            found.is_null() & loose.is_in(near.implode()),
            "matches a transaction only without its leading zeros or letter case. Export the ids "
            "of both files as text, written the same way.",
        )
    return found
