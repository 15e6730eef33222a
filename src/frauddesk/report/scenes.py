"""Lays out a ring or a trail as nodes and arrows, in pixels, for `network.js` to draw."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import igraph
import polars as pl

from frauddesk.evaluation import wording
from frauddesk.graph.rings.ring import CLUSTER, CYCLE
from frauddesk.graph.tracer import Trace

Scene = dict[str, Any]
Places = dict[str, tuple[float, float]]

_MOST_ARROWS = 60
_COLUMN, _ROW = 230, 58
_TALLEST = 9  # accounts in a column of a trail
_TOKEN = 14  # characters: a longer asset is an address, and too long to go on an arrow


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
