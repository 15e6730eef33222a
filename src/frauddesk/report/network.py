"""Rings and trails in words, and as an offline page with a picture."""

from collections.abc import Collection
from typing import Any

import polars as pl

from frauddesk.graph.rings import Rings
from frauddesk.graph.rings.candidates import CLUSTER, CYCLE, GATHER
from frauddesk.graph.tracer import Trace
from frauddesk.report.page import fill, static
from frauddesk.report.scenes import Scene, amount_text, ring_scene, trail_scene
from frauddesk.wording import counted, percent

STRONG = 2  # a score: odds of 100 to 1
_MOST_RINGS, _MOST_ROWS, _MOST_ASSETS = 200, 300, 3
_ROWS_AN_ACCOUNT = 3
_ENDS = {
    "held": "still held",
    "own funds": "not received in this file",
    "exchange": "trail ends at an exchange",
    "mixer": "trail ends at a mixer",
    "bridge": "trail ends at a bridge",
    "outside": "no account on the other side",
    "fee": "fee",
    "minted": "more than the inputs",
    "too small": "in parts too small to follow",
    "hop limit": "past the limit of hops",
}


def rings_headline(found: Rings) -> str:
    if found.rings.is_empty():
        return "Found no rings."
    strong = found.rings.filter(pl.col("score") >= STRONG)
    patterns = strong["pattern"].value_counts().sort("pattern").rows()
    listed = f" ({', '.join(counted(n, name) for name, n in patterns)})" if patterns else ""
    weaker = len(found.rings) - len(strong)
    rest = f", and {counted(weaker, 'weaker one')}" if weaker else ""
    return (
        f"Found {counted(len(strong), 'ring')} with odds of over {10**STRONG} to 1 against chance"
        f"{listed}{rest}."
    )


def trace_headline(trace: Trace) -> str:
    sums = [amount_text(amount, asset) for asset, amount in trace.started.items()]
    if len(sums) > _MOST_ASSETS:
        sums = [counted(len(sums), "asset")]
    return (
        f"Followed {' and '.join(sums)} {'back' if trace.back else 'forward'} from {trace.start}, "
        f"through {counted(len(trace.transfers), 'transfer')}."
    )


def rings_table(found: Rings, most: int) -> list[dict[str, str]]:
    links = found.transfers.filter(pl.col("ring") <= most).partition_by("ring")
    return [
        {
            "Ring": str(ring["ring"]),
            "Pattern": ring["pattern"],
            "Score": f"{ring['score']:.1f}",
            "Accounts": f"{ring['accounts']:,}",
            "What shows it": _story(ring["pattern"], own),
        }
        for ring, own in zip(found.rings.head(most).rows(named=True), links, strict=True)
    ]


def ends_table(trace: Trace, most: int, drawn: Collection[str] = ()) -> list[dict[str, str]]:
    """The largest ends, and those of the `drawn` accounts."""
    share = pl.col("amount") / pl.col("amount").sum().over("asset")
    ends = trace.ends.with_columns(share=share).sort("share", descending=True, maintain_order=True)
    wanted = (pl.int_range(pl.len()) < most) | pl.col("account").is_in(list(drawn))
    return [
        {
            "Account": end["account"] + (f" ({end['name']})" if end["name"] else ""),
            "Amount": amount_text(end["amount"], end["asset"]),
            "Share": percent(end["share"]),
            "End": _ENDS[end["end"]],
        }
        for end in ends.filter(wanted).rows(named=True)
    ]


def rings_page(found: Rings, file: str, notes: tuple[str, ...]) -> str:
    table = rings_table(found, _MOST_RINGS)
    links = found.transfers.filter(pl.col("ring") <= _MOST_RINGS).partition_by("ring")
    views = [
        _view(
            f"Ring {row['Ring']}: {row['What shows it']}",
            ring_scene(row["Pattern"], own),
            own.drop("ring"),
        )
        for row, own in zip(table, links, strict=True)
    ]
    if len(found.rings) > _MOST_RINGS:
        notes += (f"This page has the first {_MOST_RINGS} rings. The tables beside it have all.",)
    return _page("Rings", rings_headline(found), file, notes, table, views)


def trace_page(trace: Trace, named: pl.DataFrame, file: str, notes: tuple[str, ...]) -> str:
    view = _view("The trail", trail_scene(trace, named), trace.transfers)
    table = ends_table(trace, _MOST_ROWS, _drawn(view))
    if len(table) < len(trace.ends):
        notes += (
            f"This page lists {len(table):,} of the {len(trace.ends):,} ends. The tables beside "
            "it have all.",
        )
    title = "Where it came from" if trace.back else "Where it went"
    return _page(title, trace_headline(trace), file, notes, table, [view])


def _drawn(scene: Scene) -> list[str]:
    return [node["accounts"][0] for node in scene["nodes"] if node["kind"] != "group"]


def _view(title: str, scene: Scene, transfers: pl.DataFrame) -> Scene:
    """A picture with its table: the largest transfers, and a few of each account that is drawn."""
    amount = pl.col("traced" if "traced" in transfers else "amount")
    rank = (amount / amount.max().over("asset")).fill_null(0).rank("ordinal", descending=True)
    ranked, wanted = transfers.with_columns(rank=rank), pl.col("rank") <= _MOST_ROWS
    for party in {"sender", "receiver", "shared", "bridged_to"} & set(transfers.columns):
        largest = pl.col("rank").rank("ordinal").over(party) <= _ROWS_AN_ACCOUNT
        wanted |= pl.col(party).is_in(_drawn(scene)) & largest
    listed = ranked.filter(wanted).drop("rank") if len(transfers) > _MOST_ROWS else transfers
    if len(listed) < len(transfers):
        scene["left_out"].append(
            f"The table below has {len(listed):,} of the {len(transfers):,} rows. The tables "
            "beside this page have all."
        )
    return scene | _listing(listed) | {"title": title}


def _story(pattern: str, links: pl.DataFrame) -> str:
    if pattern == CLUSTER:
        kinds = links["shared"].unique().str.split(": ").list.first().value_counts().sort("shared")
        return "they share " + ", ".join(f"{count} × {kind}" for kind, count in kinds.rows())
    amount, asset = links["amount"], links["asset"][0]
    if pattern == CYCLE:
        hops = links["sender"].n_unique()
        rounds = f", {len(links) // hops} times" if len(links) > hops else ""
        return f"{amount_text(amount[0], asset) or 'money'} goes round in {hops} hops{rounds}"
    hub = pl.concat([links["sender"], links["receiver"]]).mode().min()
    sides = []
    for own, other, word in (("receiver", "sender", "from"), ("sender", "receiver", "to")):
        side = links.filter(pl.col(own) == hub)
        total = amount_text(float(side["amount"].sum()), asset)
        sides.append(f"{total} {word} {side[other].n_unique()}")
    first, then = ("gathers", "passes on") if pattern == GATHER else ("receives", "scatters")
    return f"{first} {sides[0]}, {then} {sides[1]}"


def _listing(transfers: pl.DataFrame) -> dict[str, Any]:
    """Transfers as text, without the columns that are blank throughout."""
    shown = transfers.drop("row")
    time, sums = pl.col("time"), [name for name in ("amount", "traced") if name in shown]
    is_date = shown["time"].dtype.is_temporal()
    shown = shown.select(name for name in shown.columns if shown[name].count()).with_columns(
        time.dt.to_string("%Y-%m-%d %H:%M:%S").str.strip_suffix(" 00:00:00")
        if is_date
        else time.cast(pl.String).str.strip_suffix(".0")
    )
    rows = [
        [amount_text(value) if name in sums else str(value or "") for name, value in row.items()]
        for row in shown.rows(named=True)
    ]
    return {"columns": shown.columns, "rows": rows}


def _page(
    title: str,
    headline: str,
    file: str,
    notes: tuple[str, ...],
    table: list[dict[str, str]],
    views: list[dict[str, Any]],
) -> str:
    return fill(
        "network.html",
        title=title,
        headline=headline,
        file=file,
        notes=notes,
        table=table,
        views=views,
        style=static("report.css") + static("network.css"),
        script=static("network.js"),
    )
