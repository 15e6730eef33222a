"""The network's features, the slow and obvious way. Whole-graph measures come from igraph."""

import statistics
from collections import Counter, defaultdict
from fractions import Fraction
from functools import cache
from itertools import combinations

import igraph
import numpy as np
from features.reference import SECOND, amounts, divide, key, length, span


def is_fraud(row, delay, now, since):
    held = span(row, delay, now)
    return bool(held and held[0] and held[1] >= since)


def cycle(feature, row, transfers):
    """Tries every walk. The tests are too small to reach the bounds of the real search."""

    def alike(other):
        if feature.tolerance is None:
            return True
        known = None not in (row["amount"], other["amount"])
        return known and (
            abs(other["amount"] - row["amount"]) <= feature.tolerance * abs(row["amount"])
        )

    ends = {(row[feature.receiver], -np.inf)} if row[feature.receiver] else set()
    for hops in range(2, feature.hops + 1):
        ends = {
            (other[feature.receiver], other["time"])
            for account, since in ends
            for other in transfers
            if other[feature.sender] == account and other["time"] >= since and alike(other)
            if other[feature.receiver] is not None
        }
        if row[feature.sender] in {account for account, _ in ends} - {row[feature.receiver]}:
            return hops
    return 0


def of_flows(feature, row, rows, delay):
    account, now = row[getattr(feature, feature.end)], row["time"]
    if account is None:
        return None
    since = now - length(feature.window)
    moved = [one for one in rows if one[feature.sender] != one[feature.receiver]]
    recent = [one for one in moved if since <= one["time"] < now]
    own, other = feature.sender, feature.receiver
    if getattr(feature, "way", "out") == "in":
        own, other = other, own
    past = [one for one in recent if one[own] == account]
    received = [one for one in recent if one[feature.receiver] == account]
    match feature.kind:
        case "degree":
            return len(past)
        case "fan":
            return len({one[other] for one in past} - {None})
        case "flow":
            return sum(amounts(past))
        case "flow_frauds":
            return sum(is_fraud(one, delay, now, since) for one in moved if one[own] == account)
        case "since_transfer":
            return (now - past[-1]["time"]) / SECOND if past else None
        case "pass_through":
            sent = None if row["amount"] is None else sum(amounts([*past, row]))
            return divide(sent, round(sum(amounts(received)), 6))
        case "dormancy":
            ages = [now - one["time"] for one in past + received]
            return min((age / SECOND for age in ages if age > length(feature.short)), default=None)
        case "cycle":
            return cycle(feature, row, recent)
    raise NotImplementedError(feature.kind)


def page_rank(sources, targets):
    """In the whole units in which the product works, because communities depend on its ties."""
    rank = dict.fromkeys(sources, 2**24)
    for _ in range(20):
        given = {node: sum(rank[s] // len(targets[s]) for s in sources[node]) for node in rank}
        rank = {node: (15 * 2**24 + 85 * given[node]) // 100 for node in rank}
    return rank


class Graph:
    def __init__(self, nodes, links, hub):
        self.near = {node: set() for node in nodes}
        for one, other in links:
            if one != other:
                self.near[one].add(other)
                self.near[other].add(one)
        small = {node for node, near in self.near.items() if len(near) <= hub}
        self.joined = {n: near & small if n in small else set() for n, near in self.near.items()}
        self.nodes = list(self.near)
        self.igraph = self.of({(one, other) for one in small for other in self.joined[one]})

    def of(self, links):
        edges = [(self.nodes.index(one), self.nodes.index(other)) for one, other in links]
        return igraph.Graph(len(self.nodes), edges).simplify()

    def groups(self, graph):
        return [{self.nodes[index] for index in part} for part in graph.connected_components()]

    def component(self, node):
        return next(group for group in self.groups(self.igraph) if node in group)

    def community(self, node):
        rank, chosen = page_rank(self.near, self.near), set()
        for _ in range(4):
            groups = self.groups(self.of(chosen))
            for group in groups:
                ends = [other for member in group for other in self.joined[member]]
                pull = {
                    (next(iter(group)), next(iter(to))): Fraction(links, sum(map(rank.get, to)))
                    for to in groups
                    if to != group and (links := sum(end in to for end in ends))
                    if 2 * links >= sum(end in group for end in ends) / 2
                }
                chosen |= {link for link in pull if pull[link] == max(pull.values())}
        return next(group for group in self.groups(self.of(chosen)) if node in group)

    def hops(self, node, marked):
        distances = self.igraph.distances(self.nodes.index(node))[0]
        near = [d for n, d in zip(self.nodes, distances, strict=True) if n in marked and d <= 6]
        return min(near, default=None)

    def measure(self, kind, node):
        match kind:
            case "neighbours":
                return len(self.near[node])
            case "page_rank":
                return page_rank(self.near, self.near)[node] / 2**24
            case "coreness":
                return self.igraph.coreness()[self.nodes.index(node)]
            case "component_size":
                return len(self.component(node))
            case "community_size":
                return len(self.community(node))
        raise NotImplementedError(kind)


def of_the_graph(feature, row, rows, delay):
    every = length(feature.every)
    taken = row["time"] // every * every - every // 24
    since = taken - length(feature.window)

    def entity(one, parts):
        is_account = len(parts) == 1 and parts[0] in (feature.accounts or ())
        return key(one, parts) and ("account" if is_account else parts, key(one, parts))

    def entities(one):
        return [node for parts in feature.among if (node := entity(one, parts))]

    past = [one for one in rows if since <= one["time"] < taken]
    links = [pair for one in past for pair in combinations(entities(one), 2)]
    graph = Graph([node for one in past for node in entities(one)], links, feature.hub)
    if (node := entity(row, feature.per)) not in graph.near:
        return None
    frauds = {n for one in rows if is_fraud(one, delay, taken, since) for n in entities(one)}
    match feature.kind:
        case "fraud_hops":
            return graph.hops(node, frauds)
        case "fraud_share":
            return len(graph.component(node) & frauds) / len(graph.component(node))
        case "circle_size":
            uses = Counter(map(frozenset, links))
            again = {
                (a, b) for a, b in links if uses[frozenset((a, b))] > 1 and b in graph.joined[a]
            }
            circle = next(group for group in graph.groups(graph.of(again)) if node in group)
            return sum(other[0] == node[0] for other in circle)
        case "neighbour_mean":
            theirs = [one for one in past for n in entities(one) if n in graph.joined[node]]
            values = [one[feature.column or "amount"] for one in theirs]
            return summary("mean", values)
    return graph.measure(feature.kind, node)


def summary(statistic, values):
    known = [value for value in values if value is not None]
    ways = {"mean": statistics.fmean, "min": min, "max": max, "sum": sum}
    return ways[statistic](known) if known else None


def edges_of(rows):
    """A row is linked to every other whose `mark` is its `to`."""
    return {
        (first, second)
        for first, one in enumerate(rows)
        if "to" in one
        for second, other in enumerate(rows)
        if first != second and one["to"] == other["mark"]
    }


def of_edges(feature, row, rows, delay):
    edges = edges_of(rows)

    @cache
    def step(node):
        now, sources, targets = rows[node]["time"], defaultdict(set), defaultdict(set)
        times = {edge: sorted(rows[end]["time"] for end in edge) for edge in edges}
        own = [e for e, (a, b) in times.items() if b == now and now - a <= length(feature.window)]
        for first, second in own:
            targets[first].add(second)
            sources[second].add(first)
        graph = Graph([node, *(end for edge in own for end in edge)], own, feature.hub)
        ways = {"in": sources, "out": targets, "any": graph.near}
        return graph, {way: {n: near[n] for n in graph.nodes} for way, near in ways.items()}

    def own_value(node):
        if feature.kind == "edge_column":
            return rows[node][feature.column or "amount"]
        graph, ways = step(node)
        kind, _, way = feature.measure.rpartition("_")
        match kind:
            case "degree":
                return len(ways[way][node])
            case "page_rank":
                return page_rank(ways[way], ways["in" if way == "out" else "out"])[node] / 2**24
            case "chain":
                ends, links = {node}, 0
                while links < 100 and (ends := {n for end in ends for n in ways[way][end]}):
                    links += 1
                return links
        return graph.measure(feature.measure, node)

    def value(node, along):
        if not along:
            return own_value(node)
        near = step(node)[1][along[0]][node]
        return summary(feature.statistic, [value(other, along[1:]) for other in near])

    node = next(index for index, one in enumerate(rows) if one is row)
    if feature.kind != "edge_fraud_hops":
        return value(node, feature.along)
    frauds = {n for n, one in enumerate(rows) if is_fraud(one, delay, row["time"], -np.inf)}
    return step(node)[0].hops(node, frauds)


BY_GROUP = {"flows": of_flows, "graph": of_the_graph, "edges": of_edges}
