"""The user's list of named addresses: exchanges, mixers, bridges and anything else."""

import polars as pl

from frauddesk.config.reading import Reading
from frauddesk.data.files import Source, Table, read_table
from frauddesk.data.masking import mask_series
from frauddesk.data.rows.columns import read_column, read_numbers
from frauddesk.data.values.text import as_text, as_words
from frauddesk.graph.transfers import Transfers, asset_names

BRIDGE = "bridge"
TRAIL_ENDS = ("exchange", "mixer", BRIDGE)
_OTHER = "other"
_COLUMNS = {
    "account": pl.Int64,
    "name": pl.String,
    "kind": pl.String,
    "asset": pl.Int64,
    "to_account": pl.Int64,
    "to_asset": pl.Int64,
    "rate": pl.Float64,
}


def read_names(source: Source | None, transfers: Transfers, encoding: str) -> pl.DataFrame:
    """The entries about accounts in these transfers, with accounts and assets as their numbers."""
    if source is None:
        return pl.DataFrame(schema=_COLUMNS)
    table = read_table(source, Reading(encoding=encoding))
    address = table.cells(table.find("account") or table.require("address", "of accounts"))
    kinds = table.cells(table.require("kind", "for exchange, mixer, bridge or other"))
    kind = as_words(kinds.values).fill_null(_OTHER)
    kinds.reject(
        ~kind.is_in([*TRAIL_ENDS, _OTHER]),
        f"is not a kind. Write {', '.join(TRAIL_ENDS)}, or {_OTHER} if the trail goes on.",
    )
    names = pl.DataFrame(
        {
            "account": _accounts(table, address.name, transfers),
            "name": mask_series(_text(table, "name")),
            "kind": kind,
            "asset": _assets(table, "asset", transfers),
            "to_account": _accounts(table, "to_address", transfers),
            "to_asset": _assets(table, "to_asset", transfers),
            "rate": _rates(table),
        }
    )
    is_linked = _text(table, "to_address").is_not_null()
    kinds.reject(is_linked & (kind != BRIDGE), "has a to_address, which only a bridge can have.")
    # A list may cover more than the file. A link to something that isn't in it leads nowhere.
    unusable = pl.repeat(False, len(table), eager=True)
    for column in ("asset", "to_asset"):
        unusable |= _text(table, column).is_not_null() & names[column].is_null()
    names = names.with_columns(to_account=pl.when(~unusable).then("to_account"))
    here, linked = pl.col("account").is_not_null(), pl.col("to_account").is_not_null()
    clashes = names.select(
        kind=here & (pl.col("kind") != pl.col("kind").first().over("account")),
        link=here & linked & (linked.cum_sum().over("account", "asset") > 1),
    )
    address.reject(clashes["kind"], "is listed earlier as another kind. Keep one.")
    address.reject(clashes["link"], "already has a link for this asset. Keep one.")
    return names.filter(here)


def _text(table: Table, name: str) -> pl.Series:
    if column := table.find(name):
        return as_text(table.cells(column).values)
    return pl.repeat(None, len(table), dtype=pl.String, eager=True)


def _accounts(table: Table, name: str, transfers: Transfers) -> pl.Series:
    text = _text(table, name)
    if column := table.find(name):
        text = read_column(table.cells(column), transfers.spelling, is_key=True)
    return _positions(text, transfers.accounts)


def _assets(table: Table, name: str, transfers: Transfers) -> pl.Series:
    text = _text(table, name)
    parts = text.str.split(":").list.eval(pl.element().map_batches(asset_names, pl.String))
    return _positions(parts.list.join(":"), transfers.rows.assets)


def _positions(text: pl.Series, among: pl.Series) -> pl.Series:
    known = among.to_frame("text").with_row_index("position")
    found = text.to_frame("text").join(known, on="text", how="left", maintain_order="left")
    return found["position"].cast(pl.Int64)


def _rates(table: Table) -> pl.Series:
    if not (column := table.find("rate")):
        return pl.repeat(1.0, len(table), eager=True)
    rates = read_numbers(table.cells(column), None, "Correct it, or leave it blank for 1.")
    table.cells(column).reject(rates <= 0, "is not above zero. Correct it.")
    return rates.fill_null(1.0)
