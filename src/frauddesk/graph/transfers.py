"""Reads a file as transfers between accounts, each with a label that is safe to show.

Unlike a backtest's rows, several may share an id, and amounts may be in many assets.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from frauddesk.arrays import Bools, Floats, Ints
from frauddesk.config import Settings
from frauddesk.data.clock import Clock
from frauddesk.data.files import Table
from frauddesk.data.masking import CARD_SHAPE, mask_series, quoted
from frauddesk.data.rows.columns import infer_column, read_column, read_numbers
from frauddesk.data.rows.markers import infer_declined, marked, marker_of
from frauddesk.data.rows.money import currency_cells, infer_money, read_amounts
from frauddesk.data.rows.order import reject_lost_digits, side_by_side
from frauddesk.data.rows.roles import ColumnRoles, account_column
from frauddesk.data.rows.timing import clock_of, infer_time, read_event_times, time_cells
from frauddesk.data.schema import Column
from frauddesk.data.values.keys import normalised
from frauddesk.data.values.text import as_text, sample
from frauddesk.data.values.times import TimeFormat
from frauddesk.errors import InputError

NOBODY = -1
_HASH = r"^(?:0x)?[0-9a-fA-F-]{32,}$"

_LARGEST = 1e78  # a token's amount has 256 bits
_FEWEST_COPIES = 10
_COPIED_SHARE = 0.05


def numbered(values: pl.Series) -> tuple[Ints, pl.Series]:
    """Each value's position among the sorted distinct values, or `NOBODY`, and those values."""
    distinct = values.drop_nulls().unique().sort()
    codes = values.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(NOBODY)
    return codes.to_numpy(), distinct


def shown(values: pl.Series, *, are_cards: bool = False) -> pl.Series:
    """The values, masked if they hold card numbers.

    One long number in ten passes for a card, so an account number that does is left whole.
    """
    suspects = values.filter(values.str.contains(CARD_SHAPE))
    some = sample(suspects.filter(~suspects.str.contains(_HASH)))
    if are_cards or 2 * (mask_series(some) != some).sum() > len(some):
        return mask_series(values)
    return values


def distinct_labels(distinct: pl.Series, *, are_cards: bool) -> pl.Series:
    """Like `shown`, but two cards that end alike are told apart by a number."""
    labels = shown(distinct, are_cards=are_cards)
    if labels.equals(distinct):
        return labels
    label = pl.col("label")
    copy = label.cum_count().over("label")
    numbered_copy = pl.when(copy > 1).then(pl.format("{} #{}", label, copy)).otherwise(label)
    return labels.to_frame("label").select(numbered_copy).to_series()


def picked(values: pl.Series, codes: Ints) -> pl.Series:
    """The values at these positions, and null for `NOBODY`."""
    return values.gather(pl.Series(codes).replace(NOBODY, None))


@dataclass(frozen=True)
class FileRows:
    """What every row has, whether or not it is a transfer. In the file's order."""

    table: Table
    roles: ColumnRoles
    id: pl.Series | None
    shown_id: pl.Series
    time: Ints
    form: TimeFormat
    clock: Clock
    amount: Floats | None
    asset: Ints
    assets: pl.Series  # holds one null if the file names no asset

    def described(self, positions: Ints) -> pl.DataFrame:
        """Some of the rows, as results show them."""
        blank = pl.repeat(None, len(positions), eager=True)
        amount = blank if self.amount is None else pl.Series(self.amount[positions])
        columns = {
            "row": pl.Series(self.table.row[positions]),
            "id": self.shown_id.gather(positions),
            "time": self.clock.series(self.time[positions]),
            "amount": amount.cast(pl.Float64).fill_nan(None),
            "asset": shown(self.assets).gather(self.asset[positions]),
        }
        return pl.DataFrame(columns)

    def key(self, name: str) -> Column:
        return infer_column(self.table.cells(name), "text", None, self.form, is_key=True)


@dataclass(frozen=True)
class Transfers:
    """The rows that move money, in order of time and then content, whatever the file's order."""

    rows: FileRows
    position: Ints  # among `rows`
    tick: Ints  # equal where neither the time nor `--order` says which came first
    sender: Ints  # `NOBODY` for an output of a transaction with many
    receiver: Ints  # `NOBODY` for an input
    transaction: Ints  # numbers the transactions that have inputs and outputs; else `NOBODY`
    accounts: pl.Series  # sorted
    labels: pl.Series
    spelling: Column  # of accounts


def read_rows(
    table: Table, roles: ColumnRoles, settings: Settings, asset: str | None, counts: Counter[str]
) -> FileRows:
    counts.update(table.counts)
    skipped = marked(table, marker_of(table, settings.skip, "--skip"))
    counts["rows left out by --skip"] += int(skipped.sum())
    table = table.where(~skipped)
    if not len(table):
        raise InputError(f"{table.name} has no transactions. Check the export, and any --skip.")
    cells, zone = time_cells(table, roles.time), settings.timezone or "UTC"
    form = infer_time(
        cells, settings.time_unit, settings.date_order, settings.file_timezone or zone
    )
    time = read_event_times(cells, form).at.to_numpy()
    ids, shown_ids = None, pl.repeat(None, len(table), dtype=pl.String, eager=True)
    if roles.id:
        reject_lost_digits(table.cells(roles.id))
        ids = as_text(table.cells(roles.id).values)
        shown_ids = shown(ids)
    amount, names = _money(table, roles, settings, asset)
    codes, assets = numbered(names.fill_null(""))
    assets = assets.replace("", None)
    return FileRows(
        table, roles, ids, shown_ids, time, form, clock_of(form, zone), amount, codes, assets
    )


def read_transfers(
    rows: FileRows,
    ends: tuple[str, str],
    order: str | None,
    settings: Settings,
    counts: Counter[str],
    *,
    as_evidence: bool = False,
) -> Transfers:
    """`as_evidence` is for weighing coincidences, which a copy would seem to confirm."""
    table = rows.table
    spelling = account_column(table, ends, {end: rows.key(end) for end in ends})
    sides = [read_column(table.cells(end), spelling, is_key=True) for end in ends]
    codes, accounts = numbered(pl.concat(sides))
    sender, receiver = codes[: len(table)], codes[len(table) :]
    is_whole = (sender != NOBODY) & (receiver != NOBODY)

    declined = marker_of(table, settings.declined, "--declined") or infer_declined(
        table, _spare(table, rows.roles), np.ones(len(table), bool)
    )
    empty = np.zeros(len(table), bool) if rows.amount is None else ~(rows.amount > 0)
    kept = np.ones(len(table), bool)
    for reason, found in (
        ("declined transfers", marked(table, declined)),
        ("transfers whose amount is blank, zero or negative", empty),
        ("rows with no account, or the same one on both sides", sender == receiver),
        ("exact repeats of a transfer and its id", _repeats(rows) & is_whole),
    ):
        counts[f"{reason}, left out"] += int((found & kept).sum())
        kept &= ~found
    if not kept.any():
        raise InputError(
            f"No row of {table.name} moves money between two accounts. Check --sender and "
            "--receiver. If the amounts are negative, give --amount=-COLUMN."
        )

    steps = {f"step{n}": step for n, step in enumerate(_steps(table, order))}
    frame = pl.DataFrame(
        {"time": rows.time, **steps, "sender": sender, "receiver": receiver, "asset": rows.asset}
    ).with_columns(
        amount=0 if rows.amount is None else pl.Series(rows.amount),
        transaction=pl.Series(_transactions(rows.id, sender, receiver, kept)),
        position=pl.int_range(pl.len()),
    )
    frame = _without_copies(frame.filter(pl.Series(kept)), rows.id, as_evidence, counts)
    if steps:  # inputs and outputs are numbered apart, but move at one moment
        frame = frame.with_columns(
            pl.when(pl.col("transaction") == NOBODY)
            .then(step)
            .otherwise(pl.col(step).min().over("transaction"))
            for step in steps
        )
    frame = frame.sort(frame.columns)
    tick = frame.select(pl.struct("time", *steps).rle_id().cast(pl.Int64)).to_series()
    return Transfers(
        rows,
        frame["position"].to_numpy(),
        tick.to_numpy(),
        frame["sender"].to_numpy(),
        frame["receiver"].to_numpy(),
        frame["transaction"].to_numpy(),
        accounts,
        distinct_labels(accounts, are_cards=spelling.kind == "card"),
        spelling,
    )


def asset_names(values: pl.Series) -> pl.Series:
    return normalised(as_text(values), "wallet")


def _spare(table: Table, roles: ColumnRoles) -> list[str]:
    used = {*roles.taken, *roles.key_columns, *roles.ignored}
    return [name for name in table.frame.columns if name not in used]


def _money(
    table: Table, roles: ColumnRoles, settings: Settings, asset: str | None
) -> tuple[Floats | None, pl.Series]:
    """Each row's amount and asset. Currencies are assets too, unless they have been converted."""
    names = pl.repeat(None, len(table), dtype=pl.String, eager=True)
    spare = _spare(table, roles)
    if not (asset or settings.converted or settings.rate) and table.find("asset") in spare:
        asset = "asset"
    if asset:
        parts = table.require_parts(asset, "for --asset")
        texts = {part: asset_names(table.cells(part).values) for part in parts}
        joined = pl.concat_str(pl.all(), separator=":", ignore_nulls=True)
        names = pl.DataFrame(texts).select(joined).to_series()
        settings = settings.model_copy(update={"converted": not settings.rate})
    if not roles.amount:
        return None, names
    money = infer_money(table, roles.amount, spare, settings, kept_apart=True)
    if len(money.rates) > 1 and not settings.rate:
        names = currency_cells(table, money).values
    return read_amounts(table, money, Counter(), _LARGEST), names


def _steps(table: Table, order: str | None) -> list[pl.Series]:
    steps = []
    for name in table.require_parts(order, "for --order") if order else ():
        cells = table.cells(name)
        steps.append(read_numbers(cells, None, "--order needs numbers."))
        cells.reject(steps[-1].is_null(), f"gives no order. Fill in {quoted(name)}.")
    return steps


def _repeats(rows: FileRows) -> Bools:
    """The later copies of rows with an id, as when two exports overlap."""
    repeats = np.zeros(len(rows.table), bool)
    if rows.id is not None:
        shared = (rows.id.is_duplicated() & rows.id.is_not_null()).arg_true()
        names = [name for name in rows.table.frame.columns if name not in rows.roles.ignored]
        cells = side_by_side(rows.table.cells(name).values[shared] for name in names)
        first = cells.select(pl.struct(pl.all()).is_first_distinct()).to_series()
        repeats[shared.filter(~first).to_numpy()] = True
    return repeats


def _without_copies(
    frame: pl.DataFrame, ids: pl.Series | None, as_evidence: bool, counts: Counter[str]
) -> pl.DataFrame:
    """Transfers that agree in time, accounts and amount. A few are payments made twice, whereas
    many come from exports that overlap. Money with an id of its own is always traced."""
    is_whole = (pl.col("sender") != NOBODY) & (pl.col("receiver") != NOBODY)
    repeats = ~pl.struct(pl.exclude("position")).is_first_distinct() & is_whole
    alike = frame.select(repeats).to_series().to_numpy()
    unnamed = np.ones(len(frame), bool)
    if ids is not None:
        unnamed = ids.gather(frame["position"]).is_null().to_numpy()
    if alike.sum() >= max(_FEWEST_COPIES, _COPIED_SHARE * len(frame)):
        copies = alike & (unnamed | as_evidence)
    else:
        copies = alike & unnamed & as_evidence
    case = "repeats of a transfer's time, accounts and amount"
    counts[f"{case}, left out"] += int(copies.sum())
    counts[f"{case}, taken as further transfers"] += int((alike & unnamed & ~copies).sum())
    return frame.filter(pl.Series(~copies))


def _transactions(ids: pl.Series | None, sender: Ints, receiver: Ints, kept: Bools) -> Ints:
    """A number for each id that has both inputs and outputs, on those rows."""
    numbers = np.full(len(sender), NOBODY)
    halves = np.flatnonzero(kept & ((sender == NOBODY) | (receiver == NOBODY)))
    if ids is not None and len(halves):
        own, _ = numbered(ids.gather(halves))
        is_input = receiver[halves] == NOBODY
        has_both = np.isin(own, own[is_input]) & np.isin(own, own[~is_input])
        numbers[halves[has_both]] = own[has_both]
    return numbers
