"""Lays out the pictures of rings and trails.

A picture has room for few accounts, so the lesser ones of a column are folded into a counted
group. The group keeps their arrows, so that the money can still be followed to its end.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import igraph
import polars as pl

from frauddesk.graph.rings.candidates import CLUSTER, CYCLE
from frauddesk.graph.tracer import Trace
from frauddesk.wording import counted, percent

Scene = dict[str, Any]

_COLUMN, _ROW = 225, 62
_TALLEST, _WIDEST = 12, 6  # places in a column, and columns
_LARGEST_ENDS, _MOST_NAMED = 8, 100
_MOST_ARROWS = 70
_MOST_LISTED = 5_000  # of a group's accounts, for the search
_TOKEN = 14  # characters: a longer asset is an address, and too long to go on an arrow


class _Flow(NamedTuple):
    """All that went from one account to another in one asset."""

    sender: str
    receiver: str
    asset: str | None
    total: float | None
    transfers: int
    weight: float  # against the asset's largest flow


@dataclass
class _Node:
    """An account, a value that accounts share, or a group of either."""

    accounts: list[str]  # the largest first
    label: str
    x: float
    y: float
    kind: str | None = None
    note: str = ""


def amount_text(amount: float | None, asset: str | None = None) -> str:
    if amount is None:
        return ""
    text = f"{amount:,.2f}" if 1 <= amount < 1e12 else f"{amount:.4g}"
    return f"{text} {asset}" if asset else text


def ring_scene(pattern: str, links: pl.DataFrame) -> Scene:
    if pattern == CLUSTER:
        return _cluster(links.select("sender", "shared").unique(maintain_order=True).rows())
    flows = _flows(links, "amount")
    if pattern == CYCLE:
        names = list(dict.fromkeys(name for flow in flows for name in flow[:2]))
        turn, radius = 2 * math.pi / len(names), 90 + 14 * len(names)
        nodes = [
            _Node([name], name, 1.4 * radius * math.sin(n * turn), -radius * math.cos(n * turn))
            for n, name in enumerate(names)
        ]
        nodes[0].kind = "start"
        return _scene(nodes, flows)
    hub = Counter(name for flow in flows for name in flow[:2]).most_common(1)[0][0]
    size: dict[str, float] = defaultdict(float)
    for flow in flows:
        size[flow.receiver if flow.sender == hub else flow.sender] += flow.weight
    payers = {flow.sender: None for flow in flows if flow.sender != hub}
    payees = {flow.receiver: None for flow in flows if flow.receiver != hub}
    return _scene(
        [
            *_column(0, list(payers), size),
            _Node([hub], hub, _COLUMN * 1.2, 0, "start"),
            *_column(2.4, [name for name in payees if name not in payers], size),
        ],
        flows,
    )


def _cluster(pairs: list[tuple[str, str]]) -> Scene:
    """What is shared stands between the accounts, in an order that keeps linked ones level."""
    graph = igraph.Graph.TupleList(pairs)
    names = graph.vs["name"]
    walk = [names[at] for at in graph.dfs(min(graph.vs, key=igraph.Vertex.degree).index)[0]]
    users = Counter(shared for _, shared in pairs)
    order = dict.fromkeys([*walk, *names])
    values = _column(1.2, [name for name in order if name in users], users, noun="shared value")
    drawn = {node.label for node in values if not node.kind}
    links = Counter(account for account, shared in pairs if shared in drawn)
    for node in values:
        node.kind = node.kind or "shared"
    people = [name for name in order if name not in users]
    accounts = _column(0, people, links, places=2 * _TALLEST)
    for place, node in enumerate(accounts):
        node.x, node.y = place % 2 * 2.4 * _COLUMN, node.y / 2
    flows = [_Flow(account, shared, None, None, 1, 0) for account, shared in pairs]
    scene = _scene([*accounts, *values], flows, most=len(flows))
    return scene | {
        "arrows": [{"from": a["from"], "to": a["to"], "plain": True} for a in scene["arrows"]]
    }


def trail_scene(trace: Trace, named: pl.DataFrame) -> Scene:
    """Money runs from left to right, and each account stands where the trail first reaches it."""
    moves = trace.transfers.with_columns(step=2 * pl.int_range(pl.len()))
    crossings = moves.filter(pl.col("bridged_to") != pl.col("receiver")).with_columns(
        sender="receiver", receiver="bridged_to", step=pl.col("step") + (-1 if trace.back else 1)
    )
    flows = _flows(pl.concat([moves, crossings]).sort("step"), "traced")
    steps = [flow[1::-1] if trace.back else flow[:2] for flow in flows]
    depth, size = _depths(steps), defaultdict[str, float](float)
    for (near, far), flow in zip(steps, flows, strict=True):
        size[far] += flow.weight
        size[near] += flow.weight * (not depth[near])

    share = (pl.col("amount") / pl.col("amount").sum().over("asset")).alias("share")
    ends = trace.ends.select("account", share).group_by("account", maintain_order=True).sum()
    ends = ends.sort("share", descending=True, maintain_order=True)
    ended: dict[str, float] = dict(ends.rows())
    listed = named.filter(pl.col("account").is_in(list(depth))).rows(named=True)
    titles = {one["account"]: f"{one['name'] or one['account']} ({one['kind']})" for one in listed}
    by_size = sorted(titles, key=lambda name: (-ended.get(name, 0), -size[name]))
    kept = {*ends["account"].head(_LARGEST_ENDS), *by_size[:_MOST_NAMED]}

    nodes = _trail_nodes(_layers(steps, depth), size, kept)
    starts = set(trace.transfers.filter(hop=1)["receiver" if trace.back else "sender"])
    one_asset = trace.ends["asset"].n_unique() == 1
    stretch = min((_WIDEST - 1) * _COLUMN / max(*(node.x for node in nodes), 1), 1.8)
    for node in nodes:
        node.x *= -stretch if trace.back else stretch
        if not node.kind and node.label in titles:
            node.kind, node.label = "named", titles[node.label]
        elif not node.kind and node.label in starts and not depth[node.label]:
            node.kind = "start"
        part = sum(ended.get(name, 0) for name in node.accounts)
        if one_asset and part and (part >= 0.01 or node.kind == "named"):
            node.note = f"{percent(min(part, 1))} {'came from' if trace.back else 'ends'} here"
    scene = _scene(nodes, flows)
    if folded := len(set(titles) - {n.accounts[0] for n in nodes if n.kind == "named"}):
        scene["left_out"].append(f"The groups include {counted(folded, 'smaller named account')}.")
    return scene


def _depths(steps: Sequence[tuple[str, ...]]) -> dict[str, int]:
    """An account that passes nothing on stands beyond all that pay it."""
    depth: dict[str, int] = {}
    for near, far in steps:
        depth.setdefault(far, depth.setdefault(near, 0) + 1)
    passing = {near for near, _ in steps}
    for near, far in steps:
        if far not in passing:
            depth[far] = max(depth[far], depth[near] + 1)
    return depth


def _layers(steps: Sequence[tuple[str, ...]], depth: Mapping[str, int]) -> list[list[str]]:
    """The accounts at each depth, each near the first that paid it."""
    payer = {far: near for near, far in reversed(steps) if depth[near] == depth[far] - 1}
    layers: list[list[str]] = [[] for _ in range(max(depth.values()) + 1)]
    for name, level in depth.items():
        layers[level].append(name)
    place: dict[str | None, int] = {}
    for layer in layers:
        layer.sort(key=lambda name: place.get(payer.get(name), 0))
        place.update({name: at for at, name in enumerate(layer)})
    return layers


def _trail_nodes(layers: list[list[str]], size: Mapping[str, float], kept: set[str]) -> list[_Node]:
    """The later hops of a long trail become one group, with the `kept` accounts beyond it."""
    shown = len(layers) if len(layers) <= _WIDEST else _WIDEST - 2
    nodes = [node for at in range(shown) for node in _column(at, layers[at], size, kept)]
    later = [name for layer in layers[shown:] for name in layer]
    between = [name for name in later if name not in kept]
    nodes += _column(shown, between, size, places=1)
    return nodes + _column(shown + bool(between), [n for n in later if n in kept], size, kept)


def _column(
    across: float,
    names: Sequence[str],
    size: Mapping[str, float],
    kept: Collection[str] = (),
    *,
    places: int = _TALLEST,
    noun: str = "account",
) -> list[_Node]:
    """In their order: the `kept` names, the largest others that fit, and a group of the rest."""
    others = sorted((name for name in names if name not in kept), key=lambda name: -size[name])
    room = max(places - (len(names) - len(others)), 1)
    folded = others[room - 1 :] if len(others) > room else []
    hidden = set(folded)
    nodes = [_Node([name], name, 0, 0) for name in names if name not in hidden]
    if folded:
        nodes.append(_Node(folded, counted(len(folded), f"more {noun}"), 0, 0, "group"))
    gap = _ROW * (1.6 if len(nodes) <= _TALLEST / 3 else 1)
    for down, node in enumerate(nodes):
        node.x, node.y = across * _COLUMN, (down - (len(nodes) - 1) / 2) * gap
    return nodes


def _flows(links: pl.DataFrame, amount: str) -> list[_Flow]:
    """In the order of the links."""
    pairs = links.group_by("sender", "receiver", "asset", maintain_order=True).agg(
        total=pl.when(pl.col(amount).count() > 0).then(pl.col(amount).sum()), count=pl.len()
    )
    weight = (pl.col("total") / pl.col("total").max().over("asset")).fill_nan(None).fill_null(0.3)
    return [_Flow(*row) for row in pairs.with_columns(weight=weight).rows()]


def _scene(nodes: list[_Node], flows: list[_Flow], most: int = _MOST_ARROWS) -> Scene:
    """Arrows name their nodes by position. `left_out` has sentences on what is not drawn."""
    place = {name: at for at, node in enumerate(nodes) for name in node.accounts}
    joined: dict[tuple[int, int, str | None], list[_Flow]] = defaultdict(list)
    for flow in flows:
        joined[place[flow.sender], place[flow.receiver], flow.asset].append(flow)
    inside = sum(f.transfers for key, own in joined.items() if key[0] == key[1] for f in own)
    arrows = [_arrow(*key, own) for key, own in joined.items() if key[0] != key[1]]
    arrows.sort(key=lambda arrow: -arrow["weight"])
    # However small, each node's largest way in and way out are drawn.
    needed = {
        (end, arrow[end]): at
        for at, arrow in reversed([*enumerate(arrows)])
        for end in ("from", "to")
    }
    drawn = [arrows[at] for at in sorted({*needed.values(), *range(min(most, len(arrows)))})]
    heaviest = drawn[0]["weight"] if drawn else 0

    left_out = []
    if groups := [node for node in nodes if node.kind == "group"]:
        folded = ", ".join(node.label.replace(" more", "", 1) for node in groups)
        left_out.append(f"Folded into grey groups, whose arrows add up theirs: {folded}.")
    if inside:
        left_out.append(f"Not drawn: {counted(inside, 'transfer')} within one group or account.")
    if len(drawn) < len(arrows):
        left_out.append(f"Not drawn: the {counted(len(arrows) - len(drawn), 'smallest arrow')}.")
    if any(len(node.accounts) > _MOST_LISTED for node in groups):
        left_out.append(f"The search knows only the {_MOST_LISTED:,} largest of a group.")
    return {
        "nodes": [
            vars(node)
            | {"accounts": node.accounts[:_MOST_LISTED], "x": round(node.x), "y": round(node.y)}
            for node in nodes
        ],
        "arrows": [arrow | {"weight": arrow["weight"] / max(heaviest, 1)} for arrow in drawn],
        "left_out": left_out,
    }


def _arrow(sender: int, receiver: int, asset: str | None, flows: list[_Flow]) -> dict[str, Any]:
    totals = [flow.total for flow in flows if flow.total is not None]
    total, transfers = math.fsum(totals) if totals else None, sum(flow.transfers for flow in flows)
    return {
        "from": sender,
        "to": receiver,
        "weight": sum(flow.weight for flow in flows),
        "label": amount_text(total, asset if len(asset or "") <= _TOKEN else None),
        "title": f"{counted(transfers, 'transfer')} {amount_text(total, asset)}",
    }
