"""LightGBM's trees in a compiled loop. For a few rows, calling LightGBM costs far more than
walking them. The sums are made in its order, and so agree with it bit for bit."""

from functools import cached_property
from typing import TypeGuard

import numpy as np

from frauddesk.arrays import Floats, Ints, Matrix
from frauddesk.features.live.ledger import kernel
from frauddesk.models.inputs import Inputs
from frauddesk.models.scorer import Scorer
from frauddesk.models.trees import Trees

# The bits of a split's `decision_type`.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_ZERO = float(np.float32(1e-35))


def with_compiled_trees(scorer: Scorer) -> Scorer:
    if scorer.model is None:
        return scorer
    members = tuple(
        (weight, CompiledTrees(names=model.names, text=model.text) if _is_plain(model) else model)
        for weight, model in scorer.model.members
    )
    return scorer.model_copy(update={"model": scorer.model.model_copy(update={"members": members})})


def _is_plain(model: object) -> TypeGuard[Trees]:
    return type(model) is Trees and not any(
        w in model.text for w in ("average_output", "is_linear=1")
    )


class CompiledTrees(Trees, frozen=True):
    """LightGBM's trees, walked by a compiled loop."""

    def margin(self, inputs: Inputs) -> Floats:
        return _walk(inputs.columns(self.names).x, *self._tables)

    @cached_property
    def _tables(self) -> tuple[Ints, Ints, Floats, Floats, Ints]:
        """Roots; each split's feature, type, children and range of `bits`; thresholds; leaves;
        and the bits of the categories that go left. Leaf n is child `~n`."""
        roots: list[int] = []
        splits: list[tuple[int, ...]] = []
        thresholds: list[float] = []
        leaves: list[float] = []
        bits: list[int] = []
        for block in self.text.partition("\nend of trees")[0].split("\nTree=")[1:]:
            tree = {
                k: v.split() for k, _, v in (line.partition("=") for line in block.splitlines())
            }
            first = len(splits)
            roots.append(first if tree["split_feature"] else ~len(leaves))
            bounds = [len(bits) + int(bound) for bound in tree.get("cat_boundaries", ())]
            for node, feature in enumerate(tree["split_feature"]):
                kind, threshold = int(tree["decision_type"][node]), float(tree["threshold"][node])
                sides = (int(tree[side][node]) for side in ("left_child", "right_child"))
                children = [child + first if child >= 0 else child - len(leaves) for child in sides]
                span = (
                    bounds[int(threshold) : int(threshold) + 2] if kind & _CATEGORICAL else (0, 0)
                )
                splits.append((int(feature), kind, *children, *span))
                thresholds.append(threshold)
            leaves += map(float, tree["leaf_value"])
            bits += map(int, tree.get("cat_threshold", ()))
        return (
            np.array(roots, np.int64),
            np.array(splits, np.int64).reshape(-1, 6),
            np.array(thresholds, float),
            np.array(leaves, float),
            np.array(bits, np.int64),
        )


@kernel
def _walk(
    x: Matrix, roots: Ints, splits: Ints, thresholds: Floats, leaves: Floats, bits: Ints
) -> Floats:
    margin = np.zeros(len(x))
    for root in roots:
        for row in range(len(x)):
            node = root
            while node >= 0:
                value, kind = np.float64(x[row, splits[node, 0]]), splits[node, 1]
                if kind & _CATEGORICAL:
                    word = splits[node, 4] + int(value) // 32 if value >= 0 else splits[node, 5]
                    left = word < splits[node, 5] and (bits[word] >> (int(value) % 32)) & 1 == 1
                elif np.isnan(value) and kind & _NAN_IS_MISSING:
                    left = kind & _DEFAULT_LEFT > 0
                elif abs(value) > _ZERO:
                    left = value <= thresholds[node]
                elif kind & _ZERO_IS_MISSING:
                    left = kind & _DEFAULT_LEFT > 0
                else:  # LightGBM takes it for 0, and NaN too
                    left = thresholds[node] >= 0
                node = splits[node, 2 if left else 3]
            margin[row] += leaves[~node]
    return margin
