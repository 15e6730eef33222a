"""Rings and trails in words, and as an offline page with a picture."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import igraph
import polars as pl

from frauddesk import wording
from frauddesk.graph.rings import Rings
from frauddesk.graph.rings.candidates import CLUSTER, CYCLE, GATHER
from frauddesk.graph.tracer import Trace
from frauddesk.report.page import fill, static
from frauddesk.wording import counted, percent

Scene = dict[str, Any]
Places = dict[str, tuple[float, float]]

_MOST_ARROWS = 60
_COLUMN, _ROW = 230, 58
_TALLEST = 9  # accounts in a column of a trail
_TOKEN = 14  # characters: a longer asset is an address, and too long to go on an arrow

STRONG = 2  # a score: odds of 100 to 1
_MOST_RINGS, _MOST_ROWS, _MOST_ASSETS = 200, 300, 3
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


def amount_text(amount: float | None, asset: str | None = None) -> str:
    if amount is None:
        return ""
    text = f"{amount:,.2f}" if 1 <= amount < 1e12 else f"{amount:.4g}"
    return f"{text} {asset}" if asset else text


def ring_scene(pattern: str, links: pl.DataFrame) -> Scene:
    if pattern == CLUSTER:
        pairs = links.select("sender", "shared").head(4 * _MOST_ARROWS).rows()
        arrows = [{"from": one, "to": other, "plain": True} for one, other in pairs]
        return _scene(_spread(pairs), arrows, {shared: "shared" for _, shared in pairs}, {})
    arrows = _arrows(links, "amount")
    pairs = [(arrow["from"], arrow["to"]) for arrow in arrows]
    if pattern == CYCLE:
        turn, radius = 2 * math.pi / len(pairs), 100 + 16 * len(pairs)
        places = {
            name: (1.4 * radius * math.sin(n * turn), -radius * math.cos(n * turn))
            for n, (name, _) in enumerate(pairs)
        }
        return _scene(places, arrows, {pairs[0][0]: "start"}, {})
    hub = Counter(name for pair in pairs for name in pair).most_common(1)[0][0]
    payers = [one for one, other in pairs if other == hub]
    payees = [other for one, other in pairs if one == hub and other not in payers]
    return _scene(_columns([payers, [hub], payees]), arrows, {hub: "start"}, {})


def trail_scene(trace: Trace, named: pl.DataFrame) -> Scene:
    """Money runs from left to right, and each account stands where the trail first reaches it."""
    moves = trace.transfers.with_columns(step=2 * pl.int_range(pl.len()))
    crossings = moves.filter(pl.col("bridged_to") != pl.col("receiver")).with_columns(
        sender="receiver", receiver="bridged_to", step=pl.col("step") + (-1 if trace.back else 1)
    )
    arrows = _arrows(pl.concat([moves, crossings]).sort("step"), "traced")
    near, far = ("to", "from") if trace.back else ("from", "to")
    depth: dict[str, int] = {}
    children: dict[str, list[str]] = defaultdict(list)
    for arrow in arrows:
        level = depth.setdefault(arrow[near], 0)
        if arrow[far] not in depth:
            depth[arrow[far]] = level + 1
            children[arrow[near]].append(arrow[far])
    listed = named.filter(pl.col("account").is_in(list(depth))).rows(named=True)
    # Named accounts are never crowded out of their column.
    weight = Counter({one["account"]: len(arrows) for one in listed})
    for arrow in arrows:
        weight.update({arrow[far]: arrow["weight"]})
    layers = [[name for name in depth if not depth[name]]]
    while reached := [name for one in layers[-1] for name in children[one]]:
        largest = sorted(reached, key=lambda name: -weight[name])[:_TALLEST]
        layers.append([name for name in reached if name in largest])
    drawn = {name for layer in layers for name in layer}
    arrows = [arrow for arrow in arrows if {arrow["from"], arrow["to"]} <= drawn]
    starts = trace.transfers.filter(hop=1)["receiver" if trace.back else "sender"]
    kinds = {name: "start" for name in layers[0] if name in starts} | {
        one["account"]: "named" for one in listed
    }
    titles = {one["account"]: f"{one['name'] or ''} ({one['kind']})".strip() for one in listed}
    return _scene(_columns(layers[::-1] if trace.back else layers), arrows, kinds, titles)


def _arrows(links: pl.DataFrame, amount: str) -> list[dict[str, Any]]:
    """One for each pair of accounts and asset: the largest, in the order of the links."""
    pairs = links.group_by("sender", "receiver", "asset", maintain_order=True).agg(
        total=pl.when(pl.col(amount).count() > 0).then(pl.col(amount).sum()), count=pl.len()
    )
    weight = (pl.col("total") / pl.col("total").max().over("asset")).fill_null(0.3)
    pairs = pairs.with_columns(weight=weight)
    pairs = pairs.filter(pl.col("weight").rank("ordinal", descending=True) <= _MOST_ARROWS)
    return [
        {
            "from": sender,
            "to": receiver,
            "weight": weight,
            "label": amount_text(total, asset if len(asset or "") <= _TOKEN else None),
            "title": f"{wording.counted(count, 'transfer')} {amount_text(total, asset)}",
        }
        for sender, receiver, asset, total, count, weight in pairs.rows()
    ]


def _columns(columns: Sequence[Sequence[str]]) -> Places:
    return {
        name: (across * _COLUMN, (down - (len(column) - 1) / 2) * _ROW)
        for across, column in enumerate(columns)
        for down, name in enumerate(column)
    }


def _spread(pairs: Sequence[tuple[str, str]]) -> Places:
    graph = igraph.Graph.TupleList(pairs)
    layout = graph.layout_kamada_kawai()  # starts from a circle, so it is the same every time
    side = 110 * math.sqrt(graph.vcount())
    layout.fit_into((1.5 * side, side), keep_aspect_ratio=False)
    return dict(zip(graph.vs["name"], map(tuple, layout.coords), strict=True))


def _scene(
    places: Places, arrows: list[dict[str, Any]], kinds: dict[str, str], titles: dict[str, str]
) -> Scene:
    nodes = [
        {
            "id": name,
            "x": round(x),
            "y": round(y),
            "kind": kinds.get(name),
            "name": titles.get(name),
        }
        for name, (x, y) in places.items()
    ]
    return {"nodes": nodes, "arrows": arrows}


def rings_headline(found: Rings) -> str:
    if found.rings.is_empty():
        return "Found no rings."
    strong = found.rings.filter(pl.col("score") >= STRONG)
    patterns = strong["pattern"].value_counts().sort("pattern").rows()
    listed = f" ({', '.join(counted(n, name) for name, n in patterns)})" if patterns else ""
    return (
        f"Found {counted(len(strong), 'ring')} with odds of over {10**STRONG} to 1 against chance"
        f"{listed}, and {counted(len(found.rings) - len(strong), 'weaker one')}."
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


def ends_table(trace: Trace, most: int) -> list[dict[str, str]]:
    share = pl.col("amount") / pl.col("amount").sum().over("asset")
    ends = trace.ends.with_columns(share=share).sort("share", descending=True, maintain_order=True)
    return [
        {
            "Account": end["account"] + (f" ({end['name']})" if end["name"] else ""),
            "Amount": amount_text(end["amount"], end["asset"]),
            "Share": percent(end["share"]),
            "End": _ENDS[end["end"]],
        }
        for end in ends.head(most).rows(named=True)
    ]


def rings_page(found: Rings, file: str, notes: tuple[str, ...]) -> str:
    table = rings_table(found, _MOST_RINGS)
    links = found.transfers.filter(pl.col("ring") <= _MOST_RINGS).partition_by("ring")
    members = found.accounts.filter(pl.col("ring") <= _MOST_RINGS).partition_by("ring")
    views = [
        ring_scene(row["Pattern"], own)
        | _listing(own.drop("ring"))
        | {"title": f"Ring {row['Ring']}: {row['What shows it']}", "all": list(its["account"])}
        for row, own, its in zip(table, links, members, strict=True)
    ]
    if len(found.rings) > _MOST_RINGS:
        notes += (f"This page has the first {_MOST_RINGS} rings. The tables beside it have all.",)
    return _page("Rings", rings_headline(found), file, notes, table, views)


def trace_page(trace: Trace, named: pl.DataFrame, file: str, notes: tuple[str, ...]) -> str:
    part = pl.col("traced") / pl.col("traced").max().over("asset")
    largest = trace.transfers.filter(part.rank("ordinal", descending=True) <= _MOST_ROWS)
    view = trail_scene(trace, named) | _listing(largest) | {"title": "The trail"}
    if len(trace.transfers) > len(view["arrows"]):
        notes += (
            f"The picture adds up the largest flows, and each table here has up to {_MOST_ROWS} "
            "of the largest rows. The tables beside this page have all.",
        )
    title = "Where it came from" if trace.back else "Where it went"
    return _page(title, trace_headline(trace), file, notes, ends_table(trace, _MOST_ROWS), [view])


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
    shown = transfers.head(_MOST_ROWS).drop("row")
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
