"""LightGBM's trees in compiled loops, which score and explain several times as fast as it does.

Margins are summed in LightGBM's order, and so agree with it bit for bit. No row's result depends
on which other rows come with it.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from frauddesk.arrays import Floats, Ints, Matrix, compiled
from frauddesk.features.live.ledger import kernel

# The bits of a split's `decision_type`.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_ZERO = float(np.float32(1e-35))
# The columns of `CompiledTrees.splits`. The last two bound its categories in `bits`.
_FEATURE, _KIND, _LEFT, _RIGHT, _FIRST_WORD, _END_WORD = range(6)
MANY_ROWS = 32  # from which they are scored in blocks
_SCORED_BLOCK, _EXPLAINED_BLOCK = 512, 128  # rows whose working arrays fit the processor's cache


@dataclass(frozen=True, eq=False)
class CompiledTrees:
    """All the trees' nodes in flat arrays. Each tree has its splits first, parents before their
    children, and then its leaves."""

    roots: Ints  # and the number of nodes at the end
    splits: Ints  # a leaf has -1 for its feature
    values: Floats  # a split's threshold, or a leaf's value
    covers: Floats  # how many training rows reached the node
    bits: Ints  # of the categories that go left

    @classmethod
    def parse(cls, text: str) -> Self:
        """From LightGBM's own text format."""
        roots, splits, values, covers, bits = [0], [], [], [], list[str]()
        for block in text.partition("\nend of trees")[0].split("\nTree=")[1:]:
            tree = {k: v for k, _, v in (line.partition("=") for line in block.splitlines())}
            own = [float(v) for v in f"{tree['threshold']} {tree['leaf_value']}".split()]
            splits.append(_splits(tree, own, roots[-1], len(bits)))
            roots.append(roots[-1] + len(own))
            values += own
            covers += f"{tree['internal_count']} {tree['leaf_count']}".split() or ["1"]
            bits += tree.get("cat_threshold", "").split()
        return cls(
            np.array(roots, np.int64),
            np.concatenate([np.empty((0, 6), np.int64), *splits]),
            np.array(values, float),
            np.array(covers, float).clip(min=1e-9),
            np.array(bits, np.int64),
        )

    def margin(self, x: Matrix) -> Floats:
        walk = _walk_rows if len(x) < MANY_ROWS else _walk_blocks
        return walk(x, self.roots, self.splits, self.values, self.bits)

    def contributions(self, x: Matrix) -> Floats:
        """Exact SHAP values, as LightGBM defines them."""
        most_on_a_path = min(int(np.diff(self.roots).max(initial=0)) // 2, x.shape[1])
        rules = _gauss_rules(most_on_a_path // 2 + 1)
        return _shap(x, self.roots, self.splits, self.values, self.covers, self.bits, rules)


def _splits(tree: dict[str, str], values: list[float], root: int, first_word: int) -> Ints:
    columns = ("split_feature", "decision_type", "left_child", "right_child")
    given = np.array([tree[column].split() for column in columns], np.int64).T
    count, children = len(given), given[:, _LEFT:]
    splits = np.full((len(values), 6), -1)
    splits[:count, :_LEFT] = given[:, :_LEFT]
    splits[:count, _LEFT:_FIRST_WORD] = root + np.where(children < 0, count + ~children, children)
    bounds = [first_word + int(bound) for bound in tree.get("cat_boundaries", "").split()]
    for node in np.flatnonzero(given[:, _KIND] & _CATEGORICAL):
        splits[node, _FIRST_WORD:] = bounds[int(values[node]) : int(values[node]) + 2]
    return splits


@cache
def _gauss_rules(most: int) -> Floats:
    """`[n]` has the n points and weights that integrate degree 2n - 1 exactly from 0 to 1."""
    rules = np.zeros((most + 1, 2, most))
    for count in range(1, most + 1):
        points, weights = np.polynomial.legendre.leggauss(count)
        rules[count, :, :count] = (points + 1) / 2, weights / 2
    return rules


@compiled
def _goes_left(value: float, kind: int, threshold: float) -> bool:
    if np.isnan(value) and kind & _NAN_IS_MISSING:
        return kind & _DEFAULT_LEFT > 0
    if abs(value) > _ZERO:
        return value <= threshold
    # LightGBM takes it for 0, and NaN too.
    return kind & _DEFAULT_LEFT > 0 if kind & _ZERO_IS_MISSING else threshold >= 0


# Calling LightGBM for one row costs far more than this walk, and so would releasing the GIL.
@kernel
def _walk_rows(x: Matrix, roots: Ints, splits: Ints, values: Floats, bits: Ints) -> Floats:
    margin = np.zeros(len(x))
    for root in roots[:-1]:
        for row in range(len(x)):
            node = root
            while splits[node, _FEATURE] >= 0:
                value, kind = np.float64(x[row, splits[node, _FEATURE]]), splits[node, _KIND]
                if kind & _CATEGORICAL:
                    end = splits[node, _END_WORD]
                    word = splits[node, _FIRST_WORD] + int(value) // 32 if value >= 0 else end
                    left = word < end and (bits[word] >> (int(value) % 32)) & 1 == 1
                else:
                    left = _goes_left(value, kind, values[node])
                node = splits[node, _LEFT if left else _RIGHT]
            margin[row] += values[node]
    return margin


@compiled
def _by_column(x: Matrix, first: int, count: int) -> Matrix:
    block = np.empty((x.shape[1], count), np.float32)
    for row in range(count):
        for column in range(x.shape[1]):
            block[column, row] = x[first + row, column]
    return block


@compiled
def _turn(
    block: Matrix, splits: Ints, node: int, threshold: float, bits: Ints, left: Matrix
) -> None:
    """Sets `left` to 1 for each row that this split sends left, and to 0 for the others."""
    feature, kind = splits[node, _FEATURE], splits[node, _KIND]
    if kind & _CATEGORICAL:
        first, end = splits[node, _FIRST_WORD], splits[node, _END_WORD]
        known = np.float32(32 * (end - first))
        for row in range(len(left)):
            value = block[feature, row]
            listed = (value >= 0) & (value < known)
            level = np.uint32(value if listed else np.float32(0))
            left[row] = listed & ((bits[np.uint64(first + (level >> 5))] >> (level & 31)) & 1 == 1)
        return
    limit = np.float32(threshold)
    if limit > threshold:
        limit = np.nextafter(limit, np.float32(-np.inf))
    if_missing, if_zero = _goes_left(np.nan, kind, threshold), _goes_left(0.0, kind, threshold)
    for row in range(len(left)):
        value = block[feature, row]
        is_zero = abs(value) <= np.float32(_ZERO)
        left[row] = (if_zero if is_zero else value <= limit) | (if_missing & (value != value))


@compiled
def _walk_blocks(x: Matrix, roots: Ints, splits: Ints, values: Floats, bits: Ints) -> Floats:
    """Every split is put to every row of a block. That takes more comparisons than following each
    row's path, but they run side by side and leave the processor no branch to guess."""
    margin = np.zeros(len(x))
    for first in range(0, len(x), _SCORED_BLOCK):
        count = min(_SCORED_BLOCK, len(x) - first)
        block, own = _by_column(x, first, count), margin[first : first + count]
        at, left = np.empty(count, np.uint32), np.empty(count, np.float32)
        for tree in range(len(roots) - 1):
            at[:] = roots[tree]
            for node in range(roots[tree], (roots[tree] + roots[tree + 1]) // 2):
                _turn(block, splits, node, values[node], bits, left)
                here = np.uint32(node)
                one, other = np.uint32(splits[node, _LEFT]), np.uint32(splits[node, _RIGHT])
                for row in range(count):
                    onward = one if left[row] > 0 else other
                    at[row] = onward if at[row] == here else at[row]
            for row in range(count):
                own[row] += values[at[row]]
    return margin


@compiled
def _shap(
    x: Matrix, roots: Ints, splits: Ints, values: Floats, covers: Floats, bits: Ints, rules: Floats
) -> Floats:
    """A leaf's path asks something of each of its features. Let `share` be the part of the
    training rows that pass, and `passes` 1 if this row does. Then the leaf gives a feature

        value * (passes - share) * integral of the product, over the path's other features,
        of (share * (1 - t) + passes * t), for t from 0 to 1.

    That is a polynomial, which a few values of t integrate exactly. At each of them, one pass down
    the tree makes the products, and one pass up gives each split the sum over its leaves.
    """
    result, most = np.empty(x.shape), 1
    for tree in range(len(roots) - 1):
        most = max(most, roots[tree + 1] - roots[tree])
    parent, earlier, asked = np.zeros(most, np.int64), np.zeros(most, np.int64), np.zeros(most)
    share, feature = np.ones(most), np.zeros(most, np.int64)
    for first in range(0, len(x), _EXPLAINED_BLOCK):
        count = min(_EXPLAINED_BLOCK, len(x) - first)
        block, left = _by_column(x, first, count), np.empty(count, np.float32)
        passes, product = np.ones((most, count), np.float32), np.ones((most, count))
        total = np.zeros((x.shape[1], count))
        for tree in range(len(roots) - 1):
            root, nodes = roots[tree], roots[tree + 1] - roots[tree]
            for node in range(nodes // 2):
                _turn(block, splits, root + node, values[root + node], bits, left)
                same = node  # the last node that this feature led to, or else the root
                while same and feature[same] != splits[root + node, _FEATURE]:
                    same = parent[same]
                for side in (_LEFT, _RIGHT):
                    child = splits[root + node, side] - root
                    parent[child], earlier[child] = node, same
                    feature[child] = splits[root + node, _FEATURE]
                    asked[child] = asked[node] + (same == 0)
                    share[child] = share[same] * covers[root + child] / covers[root + node]
                    wanted = np.float32(side == _LEFT)
                    for row in range(count):
                        passes[child, row] = passes[same, row] * np.float32(left[row] == wanted)
            points = (int(asked[:nodes].max()) + 1) // 2
            for point in range(points):
                t, weight = rules[points, 0, point], rules[points, 1, point]
                for node in range(1, nodes):
                    above, same = parent[node], earlier[node]
                    before, now = share[same] * (1 - t) + t, share[node] * (1 - t)
                    value = values[root + node] if node >= nodes // 2 else 1.0
                    still, newly = value * (now + t) / before, value * now / before
                    already = value * share[node] / share[same]
                    for row in range(count):
                        failed = newly if passes[same, row] > 0 else already
                        factor = still if passes[node, row] > 0 else failed
                        product[node, row] = product[above, row] * factor
                product[1 : nodes // 2] = 0
                for node in range(nodes - 1, 0, -1):
                    above, same, column = parent[node], earlier[node], feature[node]
                    # What an earlier split on the same feature was given is taken back.
                    before = (1 - share[same]) / (share[same] * (1 - t) + t)
                    still = weight * ((1 - share[node]) / (share[node] * (1 - t) + t) - before)
                    newly = weight * (-1 / (1 - t) - before)
                    for row in range(count):
                        failed = newly if passes[same, row] > 0 else 0.0
                        factor = still if passes[node, row] > 0 else failed
                        total[column, row] += product[node, row] * factor
                    if above:
                        for row in range(count):
                            product[above, row] += product[node, row]
        for row in range(count):
            for column in range(x.shape[1]):
                result[first + row, column] = total[column, row]
    return result
