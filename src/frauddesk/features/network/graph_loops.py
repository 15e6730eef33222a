"""The compiled loops over a graph, whose node `n` has the `neighbours[starts[n]:starts[n + 1]]`.

They work in whole numbers and break no tie, so how nodes are numbered changes no result. Unlike
igraph they release the GIL, which lets the service answer while a snapshot is measured.
"""

import numpy as np

from frauddesk.arrays import Bools, Floats, Ints, compiled

RANK_UNIT = 2**24
_RANK_ROUNDS = 20


@compiled
def adjacency(size: int, first: Ints, second: Ints, both_ways: bool) -> tuple[Ints, Ints]:
    """Each node's distinct neighbours. A link to itself, or with a negative end, is left out."""
    place = np.zeros(size + 2, np.int64)
    for link in range(len(first)):
        if first[link] != second[link] and min(first[link], second[link]) >= 0:
            place[first[link] + 2] += 1
            place[second[link] + 2] += both_ways
    place = place.cumsum()
    neighbours = np.empty(place[-1], np.int64)
    for link in range(len(first)):
        one, other = first[link], second[link]
        if one != other and min(one, other) >= 0:
            neighbours[place[one + 1]] = other
            place[one + 1] += 1
            if both_ways:
                neighbours[place[other + 1]] = one
                place[other + 1] += 1
    starts, seen_by, kept = np.zeros(size + 1, np.int64), np.full(size, -1), 0
    for node in range(size):
        for other in neighbours[place[node] : place[node + 1]]:
            if seen_by[other] != node:
                seen_by[other], neighbours[kept] = node, other
                kept += 1
        starts[node + 1] = kept
    return starts, neighbours[:kept]


@compiled
def without(starts: Ints, neighbours: Ints, cut: Bools) -> tuple[Ints, Ints]:
    """The same graph with no link to or from the marked nodes."""
    new_starts, new_neighbours, kept = np.zeros_like(starts), np.empty_like(neighbours), 0
    for node in range(len(cut)):
        if not cut[node]:
            for other in neighbours[starts[node] : starts[node + 1]]:
                new_neighbours[kept] = other
                kept += not cut[other]
        new_starts[node + 1] = kept
    return new_starts, new_neighbours[:kept]


@compiled
def sums(starts: Ints, neighbours: Ints, values: Ints) -> Ints:
    total = np.zeros(len(values), np.int64)
    for node in range(len(values)):
        for link in range(starts[node], starts[node + 1]):
            total[node] += values[neighbours[link]]
    return total


@compiled
def sums_by(group: Ints, values: Ints, groups: int) -> Ints:
    """A negative group is none."""
    total = np.zeros(groups, np.int64)
    for item in range(len(group)):
        if group[item] >= 0:
            total[group[item]] += values[item]
    return total


@compiled
def page_rank(starts: Ints, sources: Ints, out_degree: Ints) -> Ints:
    """In `RANK_UNIT`s. It is not normalised, so other components have no bearing on it."""
    rank = np.full(len(out_degree), RANK_UNIT)
    for _ in range(_RANK_ROUNDS):
        rank = (
            15 * RANK_UNIT + 85 * sums(starts, sources, rank // np.maximum(out_degree, 1))
        ) // 100
    return rank


@compiled
def _root(parent: Ints, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@compiled
def _unite(parent: Ints, one: int, other: int) -> None:
    one, other = _root(parent, one), _root(parent, other)
    parent[max(one, other)] = min(one, other)


@compiled
def _roots(parent: Ints) -> Ints:
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]  # a parent is never later than its child
    return parent


@compiled
def components(starts: Ints, neighbours: Ints) -> Ints:
    parent = np.arange(len(starts) - 1)
    for node in range(len(parent)):
        for other in neighbours[starts[node] : starts[node + 1]]:
            if other < node:
                _unite(parent, node, other)
    return _roots(parent)


@compiled
def merged(starts: Ints, neighbours: Ints, group: Ints, weight: Ints) -> Ints:
    """One round of finding communities. A group may join one with which it has at least half as
    many links as within itself, and joins all of those that have most links for their weight."""
    size = len(group)
    weights, parent = sums_by(group, weight, size), group.copy()
    next_member = np.full(size, -1)
    for node in range(size):
        if group[node] != node:
            next_member[node], next_member[group[node]] = next_member[group[node]], node
    links, touched = np.zeros(size, np.int64), np.empty(size, np.int64)
    for own in range(size):
        member, count = own if group[own] == own else -1, 0
        while member >= 0:
            for other in neighbours[starts[member] : starts[member + 1]]:
                if not links[group[other]]:
                    touched[count] = group[other]
                    count += 1
                links[group[other]] += 1
            member = next_member[member]
        inside, best = links[own] // 2, 0.0
        for other in touched[:count]:
            if other == own or 2 * links[other] < inside:
                links[other] = 0
            best = max(best, links[other] / weights[other])
        for other in touched[:count]:
            if links[other] and links[other] / weights[other] == best:
                _unite(parent, own, other)
            links[other] = 0
    return _roots(parent)


@compiled
def coreness(starts: Ints, neighbours: Ints) -> Ints:
    """Peels off the nodes of least degree, level by level."""
    degree = starts[1:] - starts[:-1]
    left, stack, level = np.arange(len(degree)), np.empty(len(degree), np.int64), 0
    while len(left):
        depth = 0
        for node in left:
            if degree[node] == level:
                stack[depth] = node
                depth += 1
        while depth:
            depth -= 1
            node = stack[depth]
            for other in neighbours[starts[node] : starts[node + 1]]:
                if degree[other] > level:
                    degree[other] -= 1
                    if degree[other] == level:
                        stack[depth] = other
                        depth += 1
        left = left[degree[left] > level]
        level += 1
    return degree


@compiled
def hops_from(starts: Ints, neighbours: Ints, marked: Bools, most: int) -> Floats:
    """Links to the nearest marked node; NaN beyond the `most`."""
    hops, queue, end = np.full(len(marked), np.nan), np.empty(len(marked), np.int64), 0
    for node in np.flatnonzero(marked):
        hops[node], queue[end] = 0, node
        end += 1
    done = 0
    while done < end and hops[queue[done]] < most:
        node = queue[done]
        for other in neighbours[starts[node] : starts[node + 1]]:
            if np.isnan(hops[other]):
                hops[other], queue[end] = hops[node] + 1, other
                end += 1
        done += 1
    return hops


@compiled
def summaries(starts: Ints, neighbours: Ints, values: Floats) -> Floats:
    """Lines of the mean, least, greatest and sum of the neighbours' values that are not NaN."""
    result = np.full((4, len(values)), np.nan)
    for node in range(len(values)):
        count, total, least, greatest = 0, 0.0, np.inf, -np.inf
        for other in neighbours[starts[node] : starts[node + 1]]:
            value = values[other]
            if not np.isnan(value):
                count, total = count + 1, total + value
                least, greatest = min(least, value), max(greatest, value)
        if count:
            result[0, node], result[1, node] = total / count, least
            result[2, node], result[3, node] = greatest, total
    return result


@compiled
def longest_walks(starts: Ints, neighbours: Ints, most: int) -> Ints:
    """How many links can be followed from each node, up to the `most`."""
    length = np.zeros(len(starts) - 1, np.int64)
    going = np.arange(len(length))
    for step in range(most):
        for node in going:
            for other in neighbours[starts[node] : starts[node + 1]]:
                if length[other] >= step:
                    length[node] = step + 1
                    break
        going = going[length[going] > step]
    return length
