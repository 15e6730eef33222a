"""Answers questions about where money went or came from, over transfers that are loaded once."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from frauddesk.arrays import Floats, Ints
from frauddesk.data.files import Table
from frauddesk.data.masking import quoted
from frauddesk.data.rows.columns import read_column
from frauddesk.data.rows.timing import read_moment
from frauddesk.data.values.text import as_text
from frauddesk.errors import InputError
from frauddesk.graph.ledger import STAYS, TOO_SMALL, Trail, follow, make_ledger
from frauddesk.graph.names import TRAIL_ENDS
from frauddesk.graph.transfers import NOBODY, Transfers, picked, shown
from frauddesk.parallel import in_parallel

SMALLEST = 1e-4
OUTSIDE = "(outside the file)"
_ROUNDING = 1e-12  # of the start: what floating point leaves behind in an emptied holding
_DIGITS = 13  # of the largest amount: those after them are floating point's noise

Moment = str | float | date


@dataclass(frozen=True)
class Trace:
    """Where the money of one account or transfer went, or came from."""

    start: str  # in words: `account A`
    back: bool
    started: dict[str | None, float]  # the amount that was followed, for each asset
    transfers: pl.DataFrame  # in the order in which they were followed
    ends: pl.DataFrame  # where each part of the money stopped or, going back, began


class TraceIndex:
    """Transfers that are indexed for tracing."""

    def __init__(self, transfers: Transfers, names: pl.DataFrame) -> None:
        rows = transfers.rows
        if rows.amount is None:
            raise InputError("Tracing needs the amounts. Name their column with --amount.")
        self._transfers, self._rows = transfers, rows
        self._ledger = make_ledger(transfers, rows.amount, names)
        self._names = names.unique("account", keep="first").select("name", "kind", party="account")
        self._assets = shown(rows.assets)
        self._ids = None if rows.id is None else rows.id.gather(self._ledger.position)
        pooled = np.flatnonzero(transfers.transaction >= 0)
        row_of = np.zeros(transfers.transaction.max() + 1, np.int64)
        row_of[transfers.transaction[pooled]] = transfers.position[pooled]
        pools = "transaction " + rows.shown_id.gather(row_of)
        self._labels = pl.concat([transfers.labels, pl.Series([OUTSIDE]), pools], rechunk=True)

    def trace(
        self,
        account: str | int | None,
        transaction: str | int | None,
        *,
        back: bool,
        since: Moment | None,
        until: Moment | None,
        hops: int | None,
        smallest: float,
    ) -> Trace:
        ledger = self._ledger
        if account is not None:
            party = self._party(str(account))
            start = f"account {self._labels[party]}"
            starts = np.flatnonzero((ledger.receiver if back else ledger.sender) == party)
        else:
            starts = self._transaction(str(transaction), back)
            start = f"transaction {self._rows.shown_id[int(ledger.position[starts[0]])]}"
        first, end = self._stretch(since, until)
        starts = starts[(first <= starts) & (starts < end)]
        if not len(starts):
            did, other = ("received", "without") if back else ("sent", "with")
            advice = f"Try {other} --back." if since is until is None else "Widen the dates."
            raise InputError(f"Nothing to trace: {start} {did} no money. {advice}")
        last = first if back else end - 1
        trail = follow(ledger, starts, last, back=back, hops=hops, smallest=smallest)
        assets = trail.started.nonzero()[0]
        sums = _rounded(trail.started[assets], assets).tolist()
        started = dict(zip(self._assets.gather(assets), sums, strict=True))
        tables = [lambda: self._followed(trail), lambda: self._ends(trail, back)]
        return Trace(start, back, started, *in_parallel(lambda make: make(), tables))

    def _party(self, written: str) -> int:
        transfers = self._transfers
        cells = Table.of("--account", pl.DataFrame({"account": [written]})).cells("account")
        text = read_column(cells, transfers.spelling, is_key=True)[0] or ""
        # A masked card can be named as the results show it.
        for known in (transfers.accounts, transfers.labels):
            if (party := known.index_of(text)) is not None:
                return party
        raise InputError(
            f"{self._rows.table.name} has no account {quoted(written)}. Its accounts look like "
            f"{quoted(transfers.labels[0])}."
        )

    def _transaction(self, written: str, back: bool) -> Ints:
        """Its transfers. Of inputs and outputs, those that enter the trail first."""
        if self._ids is None:
            raise InputError("--transaction needs the column of the ids. Name it with --id.")
        ledger, id_ = self._ledger, as_text(pl.Series([written]))[0] or ""
        spellings = [id_, id_.lower()] if id_.startswith("0x") else [id_]
        own: Ints = self._ids.is_in(spellings).arg_true().cast(pl.Int64).to_numpy()
        if not len(own):
            raise InputError(
                f"No transfer that moves money in {self._rows.table.name} has the id "
                f"{quoted(written)}. Check it, and --id."
            )
        return own[(ledger.receiver if back else ledger.sender)[own] <= ledger.outside]

    def _stretch(self, since: Moment | None, until: Moment | None) -> tuple[int, int]:
        """The first transfer in these times, and the one after the last."""
        time, form, clock = self._ledger.time, self._rows.form, self._rows.clock
        first, end = 0, len(time)
        if since is not None:
            first = int(time.searchsorted(read_moment("--since", str(since), form, clock)))
        if until is not None:
            moment = read_moment("--until", str(until), form, clock, day_end=True)
            end = int(time.searchsorted(moment, "right"))
        return first, end

    def _followed(self, trail: Trail) -> pl.DataFrame:
        ledger, own = self._ledger, trail.transfer
        target, receiver, amount = ledger.target[own], ledger.receiver[own], ledger.amount[own]
        arrives, asset = ledger.party[target], ledger.asset[ledger.source[own]]
        crosses = (arrives != receiver) | (ledger.asset[target] != asset)
        # A whole transfer keeps every digit that the file gave it.
        is_whole = trail.traced > amount * (1 - _ROUNDING)
        traced = np.where(is_whole, amount, np.minimum(_rounded(trail.traced, asset), amount))
        return self._rows.described(ledger.position[own]).select(
            pl.Series("hop", trail.hop),
            "row",
            "id",
            "time",
            self._labels.gather(ledger.sender[own]).alias("sender"),
            self._labels.gather(receiver).alias("receiver"),
            "amount",
            pl.Series("traced", traced),
            "asset",
            bridged_to=picked(self._labels, np.where(crosses, arrives, NOBODY)),
        )

    def _ends(self, trail: Trail, back: bool) -> pl.DataFrame:
        ledger = self._ledger
        holding, reason = trail.ends.nonzero()
        amount, asset = trail.ends[holding, reason], ledger.asset[holding]
        real = np.flatnonzero(amount > _ROUNDING * np.bincount(asset, amount)[asset])
        amount = _rounded(amount, asset)
        # Holdings are in the order of their parties, which two stable sorts keep among equals.
        order = real[np.argsort(-amount[real], kind="stable")]
        order = order[np.argsort(asset[order], kind="stable")]
        columns = {
            "party": ledger.party[holding],
            "reason": reason,
            "amount": amount,
            "asset": asset,
        }
        ends = pl.DataFrame({name: values[order] for name, values in columns.items()})
        end = (
            pl.when(pl.col("reason") == TOO_SMALL)
            .then(pl.lit("too small"))
            .when(pl.col("reason") != STAYS)
            .then(pl.lit("hop limit"))
            .when(pl.col("kind").is_in(TRAIL_ENDS))
            .then("kind")
            .when(pl.col("party") == ledger.outside)
            .then(pl.lit("outside"))
            .when(pl.col("party") > ledger.outside)
            .then(pl.lit("minted" if back else "fee"))
            .otherwise(pl.lit("own funds" if back else "held"))
        )
        ends = ends.join(self._names, on="party", how="left", maintain_order="left")
        account, assets = self._labels.gather(ends["party"]), self._assets.gather(ends["asset"])
        return ends.select(
            account.alias("account"), "name", end.alias("end"), "amount", asset=assets
        )

    def named(self) -> pl.DataFrame:
        """The `name` and `kind` of each listed `account`."""
        return self._names.select("name", "kind", account=self._labels.gather(self._names["party"]))


def _rounded(amounts: Floats, asset: Ints) -> Floats:
    largest = np.full(asset.max(initial=0) + 1, 1e-200)
    np.maximum.at(largest, asset, amounts)
    decimals = _DIGITS - 1 - np.floor(np.log10(largest))
    # Only whole powers of ten are exact.
    up, down = ((10 ** np.maximum(power, 0))[asset] for power in (decimals, -decimals))
    rounded: Floats = np.round(amounts * up / down) * down / up
    return rounded
